"""What every kind of table offers: its column names, and a copy of chosen columns in DuckDB."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from fastbandit.logs.tabular.database import Database, first_line, was_interrupted


class Source(ABC):
    names: list[str]
    typed = True  # False where a cell does not say whether it is a number or text
    semicolons = False  # the separator that goes with decimal commas
    categorical: frozenset[str] = frozenset()  # the columns declared to be categories

    def __init__(self, database: Database, label: str) -> None:
        self.database, self.label = database, label

    @abstractmethod
    def load(self, names: Sequence[str]) -> str:
        """The name of a new table that holds these columns as c0, c1, ..."""

    def where(self, rowid: int) -> str:
        return f"{self.label}, row {rowid + 1}"

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """Turns whatever DuckDB can't read into the user's kind of error."""
        try:
            yield
        except duckdb.Error as error:
            if was_interrupted(error) or isinstance(error, duckdb.OutOfMemoryException):
                raise
            raise ValueError(f"can't read {self.label}: {first_line(error)}") from None


def numbered(expressions: Sequence[str]) -> str:
    return ", ".join(f"{expression} AS c{at}" for at, expression in enumerate(expressions))
