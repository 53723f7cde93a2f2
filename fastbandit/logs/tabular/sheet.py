"""One file or frame of a log, with the columns that the log uses loaded."""

import json
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from fastbandit.columns import fold
from fastbandit.logs.files import extensions, read_start
from fastbandit.logs.tabular.cells import Cells, load_cells
from fastbandit.logs.tabular.database import Database, refusals, was_interrupted
from fastbandit.logs.tabular.delimited import Delimited
from fastbandit.logs.tabular.files import JSON_EXTENSIONS, decompress, require_short_lines
from fastbandit.logs.tabular.roles import DETAILS, DETAILS_FORMAT, Request, Roles
from fastbandit.logs.tabular.source import Source
from fastbandit.logs.tabular.typed import Frame, JsonLines, Parquet

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".feather", ".arrow", ".pkl")


class Sheet:
    def __init__(self, database: Database, table: Any, request: Request) -> None:
        with refusals(str(table) if isinstance(table, Path) else Frame.LABEL):
            source = _open(database, table, request)
            try:
                self._load(source, request)
            except duckdb.InvalidInputException as error:
                if was_interrupted(error) or not source.try_harder():
                    raise
                self._load(source, request)
        if isinstance(source, Delimited) and any(map(_has_blank, self._telling())):
            self.keep(source.filled_rows())
        self.details = self._read_details() if "details" in self.cells else {}

    def _load(self, source: Source, request: Request) -> None:
        try:
            roles = Roles(source, request)
        except ValueError:
            if not (isinstance(source, JsonLines) and source.try_harder()):
                raise
            roles = Roles(source, request)  # a later row may have the key
        self.label, self.unused = source.label, roles.unused
        features = [(name, "feature") for name in roles.features.values()]
        wanted = [*zip(roles.columns.values(), roles.columns, strict=True), *features]
        self._all = load_cells(source, wanted) if wanted else []
        self.cells = dict(zip(roles.columns, self._all, strict=False))
        self.features = dict(zip(roles.features, self._all[len(self.cells) :], strict=True))

    def _telling(self) -> list[Cells]:
        """One column, which is blank in any empty row."""
        return [self.cells["arm"]] if "arm" in self.cells else self._all[:1]

    def keep(self, rows: NDArray[np.intp]) -> None:
        for cells in self._all:
            cells.keep(rows)

    @property
    def feature_columns(self) -> set[str]:
        return {cells.name for cells in self.features.values()}

    def load_column(self, name: str, role: str = "feature") -> Cells:
        """A column that the request did not ask for, in the rows that were kept."""
        arm = self.cells["arm"]
        with refusals(self.label):
            cells = load_cells(arm.source, [(name, role)])[0]
        if arm.rows is not None:
            cells.keep(arm.rows)
        return cells

    def feature(self, name: str) -> Any:
        """A feature's cells, by this sheet's spelling of its name or another's."""
        if name in self.features:
            return self.features[name]
        return next(
            (cells for own, cells in self.features.items() if fold(own) == fold(name)), None
        )

    def _read_details(self) -> dict[str, Any]:
        cells, arm = self.cells.pop("details"), self.cells["arm"]
        texts = [text for text in cells.distinct().levels if text]
        if not texts:  # the first row was filtered away
            return {}
        try:
            [text] = texts
            stated = json.loads(text)
            version = int(stated["format"])
            details = {
                "format": version,
                "uniform": bool(stated.get("uniform")),
                "arm_features": dict(stated.get("arm_features", ())),
                "sparse": [str(label) for label in stated.get("sparse", ())],
                "features": {
                    name: float if levels is None else list(dict.fromkeys(levels))
                    for name, levels in dict(stated.get("features", ())).items()
                },
            }
        except (ValueError, TypeError, KeyError, RecursionError):
            raise ValueError(
                f"{self.label}: the {DETAILS!r} column is not as log.write left it; "
                "remove it, or read joined files as a list"
            ) from None
        if version > DETAILS_FORMAT:
            raise ValueError(f"{self.label} was written by a later fastbandit; upgrade to read it")
        if stated.get("empty"):  # its one row is there to carry the details
            shown = arm.distinct()
            self.keep(np.flatnonzero([level is not None for level in shown.tolist()]))
        return details


def _has_blank(cells: Cells) -> bool:
    return not all(text and not text.isspace() for text in cells.distinct().levels)


def _open(database: Database, table: Any, request: Request) -> Source:
    if not isinstance(table, Path):
        return Frame(database, table)
    extension, compression = extensions(table)
    if extension in _OTHER_FORMATS:
        raise ValueError(f"can't read {table}: save it as CSV, TSV, Parquet or JSON Lines")
    path, is_parquet = table, extension in (".parquet", ".pq")
    is_array = extension in JSON_EXTENSIONS and read_start(table).lstrip().startswith(b"[")
    has_lines = not (is_parquet or is_array)
    if compression:
        path = database.new_file()
        decompress(table, path, has_lines)
    if has_lines:
        require_short_lines(path, str(table))
    if is_parquet:
        return Parquet(database, str(table), path)
    if extension in JSON_EXTENSIONS:
        return JsonLines(database, str(table), path)
    return Delimited(database, str(table), path, request.is_header)
