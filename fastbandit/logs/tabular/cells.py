"""One column of one table, held in DuckDB, and errors that point at its cells."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.columns import Coded
from fastbandit.logs.tabular.source import Source

_NUMBER_TYPES = ("DOUBLE", "FLOAT", "DECIMAL", "BOOLEAN")


@dataclass
class Cells:
    source: Source
    name: str
    table: str
    column: str
    type: str

    @property
    def is_list(self) -> bool:
        return self.type.endswith("]")

    @property
    def is_number(self) -> bool:
        whole = self.type.endswith(("INT", "INTEGER"))
        return not self.is_list and (whole or self.type.startswith(_NUMBER_TYPES))

    @property
    def raw(self) -> str:
        """SQL for the cell as text, which is enough for a cast to a number or a time."""
        text = f"{self.column}::VARCHAR"
        if self.type != "JSON":
            return text
        return f"""if(starts_with({text}, '"'), {self.column} ->> '$', nullif({text}, 'null'))"""

    @property
    def text(self) -> str:
        """SQL for the cell as text without the spaces around it."""
        return f"trim({self.raw})"

    @cached_property
    def plain_numbers(self) -> Floats:
        """NaN wherever a cell is not a number as programs write them."""
        if self.is_number:
            return self.floats(self.column)
        # DuckDB would take the age band 18_24 for 1824.
        return self.floats(f"if(contains({self.raw}, '_'), NULL, try_cast({self.raw} AS DOUBLE))")

    def floats(self, expression: str, rows: str = "") -> Floats:
        """An expression's value in each row, with NaN for NULL."""
        query = f"SELECT coalesce(({expression})::DOUBLE, 'nan') AS v FROM {rows or self.table}"
        return np.asarray(self.source.database.run(query).fetchnumpy()["v"], float)

    def any(self, condition: str) -> bool:
        query = f"SELECT 1 FROM {self.table} WHERE {condition} LIMIT 1"
        return bool(self.source.database.run(query).fetchall())

    def distinct(self) -> Coded:
        """The cells as Python values, each distinct one made once."""
        database, column = self.source.database, self.column
        levels = database.store(f"SELECT DISTINCT {column} AS level FROM {self.table} ORDER BY 1")
        pairs = database.run(
            f"""SELECT cells.rowid AS place, levels.rowid::INTEGER AS code FROM {self.table} cells
            JOIN {levels} levels ON {column} IS NOT DISTINCT FROM level"""
        ).fetchnumpy()
        codes = np.asarray(pairs["code"], np.int32)[np.argsort(pairs["place"], kind="stable")]
        native = self.is_number or self.is_list
        query = f"SELECT level{'' if native else '::VARCHAR'} FROM {levels}"
        values = [value for (value,) in database.run(query).fetchall()]
        database.run(f"DROP TABLE {levels}")
        if self.type == "JSON":
            values = json.loads(f"[{','.join(value or 'null' for value in values)}]")
        return Coded(values, codes)

    def require(self, holds: NDArray[np.bool_], expected: str) -> None:
        if not holds.all():
            self.refuse(int(np.argmin(holds)), f"is not {expected}")

    def require_levels(self, column: Coded, holds: Sequence[bool], expected: str) -> None:
        self.require(np.array(holds, bool)[column.codes], expected)

    def refuse(self, row: int, problem: str) -> NoReturn:
        where, text = self.locate(row)
        cause = f"{text!r:.60} {problem}" if text else "the cell is empty"
        raise ValueError(f"{where}, column {self.name!r}: {cause}")

    def locate(self, row: int) -> tuple[str, Any]:
        """Where a row stands in its file, and the text of its cell."""
        query = f"SELECT rowid, {self.text} FROM {self.table} LIMIT 1 OFFSET {row}"
        [(rowid, text)] = self.source.database.run(query).fetchall()
        return self.source.where(rowid), text


def load_cells(source: Source, names: Sequence[str]) -> dict[str, Cells]:
    with source.refusals():
        table = source.load(names)
    described = source.database.run(f"DESCRIBE {table}").fetchall()
    for name, (_, kind, *_) in zip(names, described, strict=True):
        if kind.startswith(("STRUCT", "MAP", "UNION")) or kind.endswith(("][]", "ZONE[]")):
            raise ValueError(f"{source.label}, column {name!r}: can't use values of {kind:.60}")
    return {
        name: Cells(source, name, table, column, kind)
        for name, (column, kind, *_) in zip(names, described, strict=True)
    }
