"""CSV and other delimited text.

DuckDB's sniffer is not used, as it passes over the rows above a ragged one without a word. The
header is instead the line that names the wanted columns, which also settles the separator.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import duckdb

from fastbandit.logs.files import MAX_LINE_BYTES
from fastbandit.logs.tabular.database import Database, literal_path
from fastbandit.logs.tabular.files import lines
from fastbandit.logs.tabular.source import Source, numbered

SEPARATORS = ",\t;| "
MAX_HEADER_ROW = 100


class Delimited(Source):
    typed = False

    def __init__(
        self, database: Database, label: str, path: Path, is_header: Callable[[list[str]], bool]
    ) -> None:
        super().__init__(database, label)
        self._path = path
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self._separator, self._above, self._header = self._find_header(is_header)
        self.names = [name.strip() for name in self._header]
        self.semicolons = self._separator == ";"

    def load(self, names: Sequence[str]) -> str:
        places = [self.names.index(name) for name in names]
        with suppress(duckdb.InvalidInputException):
            if self._agrees_on_header():
                return self._load(self._path, self._above + 1, places)
        return self._load(self._tidy_copy(), 0, places)

    def where(self, rowid: int) -> str:
        line, _ = next(islice(self._rows(strict=False), rowid, None))
        return f"{self.label}, line {line} (row {rowid + 1})"

    def _find_header(self, is_header: Callable[[list[str]], bool]) -> tuple[str, int, list[str]]:
        """The separator, the number of records above the header, and the header."""
        tried: list[tuple[str, int, list[str]]] = []
        for separator in SEPARATORS:
            for above, (_, fields) in enumerate(islice(self._records(separator), MAX_HEADER_ROW)):
                if is_header(fields):
                    self._require_titles(separator, above, fields)
                    return separator, above, fields
                if _filled(fields):
                    tried.append((separator, above, fields))
        if not tried:
            raise ValueError(f"{self.label} is empty")
        # For the error that lists the columns: the first line that is too wide for a title.
        return min(tried, key=lambda t: (-min(_filled(t[2]), 1.5 if t[0] == " " else 3), t[1]))

    def _require_titles(self, separator: str, above: int, header: list[str]) -> None:
        for line, fields in islice(self._records(separator), above):
            if _filled(fields) >= _filled(header):
                raise ValueError(f"{self.label}, line {line}: a full row stands above the header")

    def _records(self, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        text = lines(self._path, self.label)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for fields in reader:
                yield line, fields
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"{self.label}, line {line}: a stray quote ({error})") from None

    def _rows(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """The records that DuckDB counts: those below the header, less empty lines."""
        below = islice(self._records(self._separator, strict), self._above + 1, None)
        return ((line, fields) for line, fields in below if fields)

    def _scan(self, path: Path, skip: int) -> tuple[str, str, str]:
        """A table function that reads every field as text, and its parameters."""
        columns = ", ".join(f"f{at}: 'VARCHAR'" for at in range(len(self.names)))
        call = f"""read_csv(?, delim = ?, quote = '"', escape = '"', skip = {skip},
            columns = {{{columns}}}, auto_detect = false, header = false, compression = 'none',
            hive_partitioning = false, max_line_size = {MAX_LINE_BYTES},
            buffer_size = {2 * MAX_LINE_BYTES})"""
        return call, literal_path(path), self._separator

    def _agrees_on_header(self) -> bool:
        """Whether DuckDB counts the lines of a title as we do, and so skips no data with them."""
        if not self._above:
            return True
        call, *parameters = self._scan(self._path, self._above)
        first = self.database.run(f"FROM {call} LIMIT 1", *parameters).fetchone() or ()
        return [(name or "").strip() for name in first] == self.names

    def _load(self, path: Path, skip: int, places: Sequence[int]) -> str:
        call, *parameters = self._scan(path, skip)
        chosen = numbered([f"f{at}" for at in places])
        table = self.database.store(f"SELECT {chosen} FROM {call}", *parameters)
        # Only a second look at every field tells an empty row from a row with empty cells.
        if self.database.run(f"FROM {table} WHERE {_blank('c0')} LIMIT 1").fetchall():
            everything = ", ".join(f"f{at}" for at in range(len(self.names)))
            self.database.run(
                f"""DELETE FROM {table} WHERE rowid IN (SELECT place FROM (
                    SELECT row_number() OVER () - 1 AS place, concat({everything}) AS joined
                    FROM {call}) WHERE {_blank("joined")})""",
                *parameters,
            )
        return table

    def _tidy_copy(self) -> Path:
        """Evens out line ends and spare separators, which DuckDB refuses, or names the bad line."""
        copy, width = self.database.new_file(), len(self.names)
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=self._separator)
            for line, fields in self._rows(strict=True):
                unmatched = fields[width:] + self.names[len(fields) :]
                if _filled(unmatched) and _filled(fields):
                    raise ValueError(
                        f"{self.label}, line {line}: {len(fields)} fields, but the header has "
                        f"{width}: {self._separator.join(fields)!r:.80}"
                    )
                writer.writerow(fields[:width] + [""] * (width - len(fields)))
        return copy


def _filled(fields: Sequence[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _blank(column: str) -> str:
    return f"regexp_full_match(coalesce({column}, ''), '\\s*')"
