"""One column of one table, and errors that point at its cells."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Codes, Floats
from fastbandit.columns import Coded, trimmed
from fastbandit.lists import Lists
from fastbandit.logs.tabular.source import DURATIONS, Source
from fastbandit_kernels.codes import code_arms
from fastbandit_kernels.collecting import Packed

Array = TypeVar("Array", bound=NDArray[Any])

_ID_ROLES = ("arm", "candidates", "decision", "details")
_FLOATS = ("DOUBLE", "FLOAT")
_SHORT = ("TINYINT", "SMALLINT", "INTEGER")
_INTEGERS = ("BOOLEAN", "BIGINT", *_SHORT, *("U" + kind for kind in _SHORT))
_LONG_NUMBERS = ("DECIMAL", "UBIGINT", "HUGEINT", "UHUGEINT", "VARINT", "BIGNUM")


@dataclass
class Cells:
    """Work on a column goes by its levels, which for most columns are far fewer than its rows."""

    source: Source
    name: str
    type: str  # DuckDB's
    values: Floats | Packed
    beside: Sequence[Any]  # all the columns that were loaded with it
    rows: NDArray[np.intp] | None = None  # those kept, if not all

    @property
    def is_list(self) -> bool:
        return self.type.endswith("]")

    @property
    def is_number(self) -> bool:
        return not self.is_list and self.type.startswith((*_FLOATS, *_INTEGERS, *_LONG_NUMBERS))

    @property
    def holds_seconds(self) -> bool:
        return not self.is_number and not isinstance(self.values, Packed)

    def keep(self, rows: NDArray[np.intp]) -> None:
        self.rows = rows if self.rows is None else self.rows[rows]
        vars(self).pop("plain_numbers", None)

    @cached_property
    def plain_numbers(self) -> Floats:
        """NaN wherever a cell is not a number as programs write them."""
        return self.numbers(may_be_quoted=self.type == "JSON")

    def numbers(self, may_be_quoted: bool = False, with_comma: bool = False) -> Floats:
        if isinstance(self.values, Packed):
            return self.values.numbers(may_be_quoted, with_comma).take(self._codes)
        return self.values if self.rows is None else self.values[self.rows]

    def distinct(self, decoded: bool = True) -> Coded:
        """The cells as Python values. Outside the columns of ids, a level may stand twice."""
        if not isinstance(self.values, Packed):
            levels, codes = np.unique(self.plain_numbers, return_inverse=True)
            values = [None if np.isnan(level) else level for level in levels.tolist()]
            return Coded(values, codes.astype(np.int32))
        values = self._levels()
        column = Coded(_decoded(values, self.type) if decoded else values, self._codes)
        return column if self.rows is None else trimmed(column)

    def lists(self) -> Lists:
        assert isinstance(self.values, Packed)
        (offsets, members), kind = self.values.lists(), self.type.rpartition("[")[0]
        if kind in _INTEGERS:
            return Lists(Coded(*code_arms(members, self.name)), offsets, self._codes)
        return Lists(Coded(_decoded(self._levels(), kind), members), offsets, self._codes)

    @cached_property
    def table(self) -> str:
        """The name of a table with a row for each level of text, in the column `cell`."""
        database = self.source.database
        return database.store(f"FROM {database.register_texts(self._levels())}")

    @property
    def raw(self) -> str:
        """SQL for the cell as text, which is enough for a cast to a number or a time."""
        if self.type != "JSON":
            return "cell"
        return """if(starts_with(cell, '"'), cell ->> '$', nullif(cell, 'null'))"""

    @property
    def text(self) -> str:
        """SQL for the cell as text without the spaces around it."""
        return f"trim({self.raw})"

    def floats(self, expression: str, levels: str = "") -> Floats:
        """An expression's value in each row, with NaN for NULL."""
        query = f"SELECT coalesce(({expression})::DOUBLE, 'nan') AS v FROM {levels or self.table}"
        found = np.asarray(self.source.database.run(query).fetchnumpy()["v"], float)
        return found.take(self._codes)

    def texts(self, expression: str, levels: str) -> Coded:
        """An expression's text in each row."""
        [found] = self.source.database.collect(f"SELECT {expression} FROM {levels}", [True])
        assert isinstance(found, Packed)
        return Coded(found.levels(), found.codes.take(self._codes))

    def require(self, holds: NDArray[np.bool_], expected: str) -> None:
        if not holds.all():
            self.refuse(int(np.argmin(holds)), f"is not {expected}")

    def refuse(self, row: int, problem: str) -> NoReturn:
        cells = f"SELECT c0::VARCHAR AS cell FROM ({self.source.query([self.name])})"
        query = f"SELECT {self.text} FROM ({cells} LIMIT 1 OFFSET {self._rowid(row)})"
        [(text,)] = self.source.database.run(query).fetchall()
        cause = f"{text!r:.60} {problem}" if text else "the cell is empty"
        raise ValueError(f"{self.where(row)}, column {self.name!r}: {cause}")

    def where(self, row: int) -> str:
        return self.source.where(self._rowid(row))

    def _levels(self) -> list[Any]:
        assert isinstance(self.values, Packed)
        try:
            return self.values.levels()
        except UnicodeError:  # DuckDB trusts Arrow's text
            raise ValueError(f"{self.source.label}, column {self.name!r}: not UTF-8") from None

    def _rowid(self, row: int) -> int:
        return row if self.rows is None else int(self.rows[row])

    @property
    def _codes(self) -> Codes:
        assert isinstance(self.values, Packed)
        return self.values.codes if self.rows is None else self.values.codes[self.rows]


def load_cells(source: Source, wanted: Sequence[tuple[str, str]]) -> list[Cells]:
    """In one pass over the table, a column for each pair of a name and its role."""
    names, roles = zip(*wanted, strict=True)
    types = source.types(names)
    for name, kind in zip(names, types, strict=False):
        if held := DURATIONS if kind == "INTERVAL" else source.misread.get(name):
            raise ValueError(f"{source.label}, column {name!r} holds {held}")
        if kind.startswith(("STRUCT", "MAP", "UNION")) or kind.endswith(("][]", "ZONE[]")):
            raise ValueError(f"{source.label}, column {name!r}: can't use values of {kind:.60}")
    roles += ("",) * (len(types) - len(roles))  # a source may need to read further columns
    chosen, kinds = zip(*map(_collected, range(len(types)), types, roles), strict=True)
    columns = source.database.collect(
        f"SELECT {', '.join(chosen)} FROM ({source.query(names)})",
        [role in _ID_ROLES for role in roles],
    )
    return [Cells(source, *each, columns) for each in zip(names, kinds, columns, strict=False)]


def joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)  # type: ignore[return-value]


def from_json(text: str | None) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(text or "null")
    except (ValueError, RecursionError):
        return None


def _collected(place: int, kind: str, role: str) -> tuple[str, str]:
    """SQL for a column in a form that can be collected, and the type that it then stands for."""
    column = f"c{place}"
    if kind.endswith("]"):
        if role != "candidates":
            return f"to_json({column})::VARCHAR", "JSON"
        item = kind.rpartition("[")[0]
        exact = f"{column}::DOUBLE[]" if item in _FLOATS else column
        return f"{exact}::{'BIGINT' if item in _INTEGERS else 'VARCHAR'}[]", kind
    if role == "time" and kind.startswith(("TIMESTAMP", "DATE")):
        return f"epoch({column})", kind
    form = "DOUBLE" if kind in _FLOATS else "BIGINT" if kind in _INTEGERS else "VARCHAR"
    return f"{column}::{form}", kind


def _decoded(levels: list[Any], kind: str) -> list[Any]:
    if kind == "JSON":
        try:
            return list(json.loads(f"[{','.join(level or 'null' for level in levels)}]"))
        except ValueError:  # DuckDB lets nan and inf through
            return list(map(from_json, levels))
    if kind.startswith((*_FLOATS, *_LONG_NUMBERS)):
        return [level and (float if kind in _FLOATS else Decimal)(level) for level in levels]
    return levels
