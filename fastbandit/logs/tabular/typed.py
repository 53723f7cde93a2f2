"""The tables whose cells have types: Parquet, JSON Lines and data frames."""

import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from fastbandit.columns import is_categorical
from fastbandit.logs.files import MAX_LINE_BYTES
from fastbandit.logs.tabular.database import Database, literal_path, quoted
from fastbandit.logs.tabular.files import lines
from fastbandit.logs.tabular.source import Source, numbered

_NULLABLE_TYPES = {"b": "boolean", "i": "Int64", "u": "UInt64", "f": "Float64"}


class Parquet(Source):
    _SCAN = "read_parquet(?, hive_partitioning = false)"

    def __init__(self, database: Database, label: str, path: Path) -> None:
        super().__init__(database, label)
        self._path = literal_path(path)
        with self.refusals():
            described = database.run(f"DESCRIBE FROM {self._SCAN}", self._path).fetchall()
        self.names = [row[0] for row in described]

    def load(self, names: Sequence[str]) -> str:
        chosen = numbered([quoted(name) for name in names])
        return self.database.store(f"SELECT {chosen} FROM {self._SCAN}", self._path)


class JsonLines(Source):
    """An object a line, or one array of objects. Values stay JSON, so that none is retyped."""

    def __init__(self, database: Database, label: str, path: Path) -> None:
        super().__init__(database, label)
        self._original = self._path = path
        with path.open("rb") as file:
            self._is_array = file.read(4096).lstrip().startswith(b"[")
        with self.refusals():
            try:
                layouts = self._layouts()
            except duckdb.InvalidInputException:
                if self._is_array:
                    raise
                self._path = self._tidy_copy()
                layouts = self._layouts()
        if not layouts:
            raise ValueError(f"{label} is empty")
        for keys, row in layouts:
            if not keys or len(set(keys)) < len(keys):
                raise ValueError(f"{self.where(row)}: expected a JSON object with distinct keys")
        self.names = list(dict.fromkeys(key for keys, _ in layouts for key in keys))

    def load(self, names: Sequence[str]) -> str:
        pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        chosen = numbered([f"cells[{at + 1}]" for at in range(len(names))])
        return self.database.store(
            f"SELECT {chosen} FROM (SELECT json_extract(json, ?) AS cells FROM {self._scan()})",
            pointers,
            literal_path(self._path),
        )

    def where(self, rowid: int) -> str:
        if self._is_array:
            return super().where(rowid)
        number, _ = next(islice(self._filled_lines(), rowid, None))
        return f"{self.label}, line {number} (row {rowid + 1})"

    def _scan(self) -> str:
        layout = "array" if self._is_array else "newline_delimited"
        return f"""read_json_objects(?, format = '{layout}', compression = 'uncompressed',
            hive_partitioning = false, maximum_object_size = {MAX_LINE_BYTES})"""

    def _layouts(self) -> list[tuple[Any, ...]]:
        """Each list of keys with its first row. A sample would miss keys that start late."""
        return self.database.run(
            f"""SELECT keys, min(place) FROM (
                SELECT json_keys(json) AS keys, row_number() OVER () - 1 AS place
                FROM {self._scan()}) GROUP BY keys ORDER BY 2""",
            literal_path(self._path),
        ).fetchall()

    def _filled_lines(self) -> Iterator[tuple[int, str]]:
        counted = enumerate(lines(self._original, self.label), 1)
        return ((number, line.strip()) for number, line in counted if line.strip())

    def _tidy_copy(self) -> Path:
        """Drops the byte-order mark and line ends that DuckDB refuses, or names the bad line."""
        copy = self.database.new_file()
        with copy.open("w", encoding="utf-8") as file:
            for number, line in self._filled_lines():
                try:
                    json.loads(line)
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", "too deep or too long")
                    raise ValueError(
                        f"{self.label}, line {number}: not JSON ({cause}): {line!r:.80}"
                    ) from None
                print(line, file=file)
        return copy


class Frame(Source):
    """A pandas or Polars frame, or an Arrow table."""

    def __init__(self, database: Database, frame: Any) -> None:
        super().__init__(database, "the data frame")
        if not (hasattr(frame, "iloc") or hasattr(frame, "__arrow_c_stream__")) or not any(
            hasattr(type(frame), attribute) for attribute in ("columns", "column_names")
        ):
            raise TypeError(f"expected paths or a data frame, got {type(frame).__name__}")
        self._frame = frame
        is_arrow = hasattr(type(frame), "column_names")
        self.names = [str(name) for name in (frame.column_names if is_arrow else frame.columns)]
        self.categorical = frozenset(
            name
            for name, kind in zip(
                self.names, frame.schema.types if is_arrow else frame.dtypes, strict=True
            )
            if is_categorical(kind)
        )

    def where(self, rowid: int) -> str:
        return f"{self.label}, row {rowid} (counting from 0)"

    def load(self, names: Sequence[str]) -> str:
        places = [self.names.index(name) for name in names]
        view = self.database.new_name()
        if hasattr(self._frame, "iloc"):
            columns, casts = zip(
                *(_from_pandas(self._frame.iloc[:, at]) for at in places), strict=True
            )
            chosen = type(self._frame)({f"f{at}": values for at, values in enumerate(columns)})
            expressions = [f"f{at}{cast}" for at, cast in enumerate(casts)]
        else:
            # Given the frame itself, DuckDB would import pyarrow.
            chosen = self._frame.select(list(names)).__arrow_c_stream__()
            expressions = [f"#{at + 1}" for at in range(len(names))]
        self.database.connection.register(view, chosen)
        return self.database.store(f"SELECT {numbered(expressions)} FROM {view}")


def _from_pandas(column: Any) -> tuple[Any, str]:
    """A column in a form that DuckDB reads faithfully, and the cast that it then needs.

    DuckDB types a column of objects from a sample, and needs pyarrow for Arrow-backed ones.
    """
    column = column.reset_index(drop=True)
    if column.dtype.kind in "biuf" and not isinstance(column.dtype, np.dtype):
        return column.astype(_NULLABLE_TYPES[column.dtype.kind]), ""
    if column.dtype.kind in "biufM":
        return column, ""
    try:
        codes, levels = column.factorize()
    except (TypeError, NotImplementedError):  # lists
        codes, levels = np.where(column.isna(), -1, np.arange(len(column))), column
    texts = [json.dumps(level, default=_plain_value) for level in levels]
    return type(column)(np.array([*texts, "null"], object)[codes], dtype=object), "::JSON"


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.tolist()
    if isinstance(value, Decimal):  # as database drivers return numbers
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)
