"""The tables whose cells have types: Parquet, JSON Lines and data frames."""

import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import numpy as np

from fastbandit.columns import is_categorical
from fastbandit.logs.files import MAX_LINE_BYTES
from fastbandit.logs.tabular.arrow_schema import duration_columns
from fastbandit.logs.tabular.database import Database, literal, literal_path, quoted
from fastbandit.logs.tabular.files import lines
from fastbandit.logs.tabular.source import DURATIONS, WIDE_DECIMALS, Source, numbered

_NULLABLE_TYPES = {"b": "boolean", "i": "Int64", "u": "UInt64", "f": "Float64"}


class Parquet(Source):
    def __init__(self, database: Database, label: str, path: Path) -> None:
        super().__init__(database, label)
        file = literal_path(path)
        self._scan = f"read_parquet({file}, hive_partitioning = false)"
        self._types = dict(database.describe(f"FROM {self._scan}"))
        self.names = list(self._types)
        [(wide, schema)] = database.run(
            f"""SELECT (SELECT list(name) FROM parquet_schema({file}) WHERE precision > 38),
            (SELECT first(value) FROM parquet_kv_metadata({file}) WHERE key = 'ARROW:schema')"""
        ).fetchall()
        try:
            durations = duration_columns(schema) if schema else ()
        except (ValueError, struct.error):
            raise ValueError(f"can't read {label}: its Arrow schema is damaged") from None
        self.misread = dict.fromkeys(wide or (), WIDE_DECIMALS) | dict.fromkeys(
            durations, DURATIONS
        )

    def query(self, names: Sequence[str]) -> str:
        return f"SELECT {numbered([quoted(name) for name in names])} FROM {self._scan}"

    def types(self, names: Sequence[str]) -> list[str]:
        return [self._types[name] for name in names]


class JsonLines(Source):
    """An object a line, or one array of objects. Values stay JSON, so that none is retyped.

    It is first read in one pass with the keys of its first row, where DuckDB refuses any other.
    """

    def __init__(self, database: Database, label: str, path: Path) -> None:
        super().__init__(database, label)
        self._original = self._path = path
        with path.open("rb") as file:
            self._is_array = file.read(4096).lstrip().startswith(b"[")
        self._knows_all_keys = False
        with suppress(duckdb.InvalidInputException, duckdb.BinderException):
            self.names = self._keys("LIMIT 1")
            if database.describe(f"FROM {self._records()}") == [(n, "JSON") for n in self.names]:
                return
        self.try_harder()

    def query(self, names: Sequence[str]) -> str:
        if self._knows_all_keys:
            paths = (literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
            cells = (
                f"SELECT json_extract(json, [{', '.join(paths)}]) AS cells FROM {self._objects()}"
            )
            chosen = numbered([f"cells[{at + 1}]" for at in range(len(names))])
            return f"SELECT {chosen} FROM ({cells})"
        # DuckDB looks out for new keys only while it reads all those that it knows.
        unused = [f"{quoted(name)} IS NULL" for name in self._unused(names)]
        return f"SELECT {numbered([*map(quoted, names), *unused])} FROM {self._records()}"

    def types(self, names: Sequence[str]) -> list[str]:
        return ["JSON"] * len(names) + ["BOOLEAN"] * len(self._unused(names))

    def try_harder(self) -> bool:
        if self._knows_all_keys:
            return False
        try:
            self.names = self._keys()
        except duckdb.InvalidInputException:
            if self._is_array:
                raise
            self._path = self._tidy_copy()
            self.names = self._keys()
        self._knows_all_keys = True
        return True

    def where(self, rowid: int) -> str:
        if self._is_array:
            return super().where(rowid)
        number, _ = next(islice(self._filled_lines(), rowid, None))
        return f"{self.label}, line {number} (row {rowid + 1})"

    def _unused(self, names: Sequence[str]) -> set[str]:
        return set() if self._knows_all_keys else set(self.names).difference(names)

    def _file(self) -> str:
        layout = "array" if self._is_array else "newline_delimited"
        return f"""{literal_path(self._path)}, format = '{layout}', compression = 'uncompressed',
            hive_partitioning = false, maximum_object_size = {MAX_LINE_BYTES}"""

    def _objects(self) -> str:
        return f"read_json_objects({self._file()})"

    def _records(self) -> str:
        return f"read_json({self._file()}, records = true, sample_size = 1, maximum_depth = 1)"

    def _keys(self, limit: str = "") -> list[str]:
        layouts = self.database.run(
            f"""SELECT keys, min(place) FROM (
                SELECT json_keys(json) AS keys, row_number() OVER () - 1 AS place
                FROM (FROM {self._objects()} {limit})) GROUP BY keys ORDER BY 2"""
        ).fetchall()
        if not layouts:
            raise ValueError(f"{self.label} is empty")
        for keys, row in layouts:
            if not keys or len(set(keys)) < len(keys):
                raise ValueError(f"{self.where(row)}: expected a JSON object with distinct keys")
        return list(dict.fromkeys(key for keys, _ in layouts for key in keys))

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

    LABEL = "the data frame"

    def __init__(self, database: Database, frame: Any) -> None:
        super().__init__(database, self.LABEL)
        if not (hasattr(frame, "iloc") or hasattr(frame, "__arrow_c_stream__")) or not any(
            hasattr(type(frame), attribute) for attribute in ("columns", "column_names")
        ):
            raise TypeError(f"expected paths or a data frame, got {type(frame).__name__}")
        self._frame = frame
        is_arrow = hasattr(type(frame), "column_names")
        self.names = [str(name) for name in (frame.column_names if is_arrow else frame.columns)]
        self._from_pandas = cache(lambda name: _from_pandas(frame.iloc[:, self.names.index(name)]))
        self.categorical = frozenset(
            name
            for name, kind in zip(
                self.names, frame.schema.types if is_arrow else frame.dtypes, strict=True
            )
            if is_categorical(kind)
        )

    def where(self, rowid: int) -> str:
        return f"{self.label}, row {rowid} (counting from 0)"

    def query(self, names: Sequence[str]) -> str:
        """Each query has a view of its own, since an Arrow stream can be read only once."""
        distinct, view = list(dict.fromkeys(names)), self.database.new_name()
        if hasattr(self._frame, "iloc"):
            columns, casts = zip(*map(self._from_pandas, distinct), strict=True)
            # A copy, since DuckDB 1.5 misreads strided columns.
            chosen = type(self._frame)({f"f{at}": column for at, column in enumerate(columns)})
        else:
            # Given the frame itself, DuckDB would import pyarrow.
            chosen, casts = self._frame.select(distinct).__arrow_c_stream__(), ("",) * len(distinct)
        self.database.connection.register(view, chosen)
        expressions = {name: f"#{at + 1}{casts[at]}" for at, name in enumerate(distinct)}
        return f"SELECT {numbered([expressions[name] for name in names])} FROM {view}"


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
    texts = levels.tolist()
    is_text = all(type(level) is str for level in texts)
    if not is_text and any(isinstance(level, timedelta | np.timedelta64) for level in texts):
        return column.astype(str).astype(object), "::VARCHAR::INTERVAL"
    texts = texts if is_text else list(map(_as_json, texts))
    cells = type(column)(np.array([*texts, None], object)[codes], dtype=object, copy=False)
    return cells, "::VARCHAR" if is_text else "::JSON"


def _as_json(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if type(value) is list and set(map(type, value)) <= {int, str}:  # there may be one a row
        with suppress(UnicodeError):
            return msgspec.json.encode(value).decode()
    return json.dumps(value, default=_plain_value)


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.tolist()
    if isinstance(value, Decimal):  # as database drivers return numbers
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)
