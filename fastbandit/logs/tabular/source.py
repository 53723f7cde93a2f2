"""What every kind of table offers: its column names, and a query for chosen columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from fastbandit.logs.tabular.database import Database

DURATIONS = "durations: convert them to numbers in the unit that you mean, such as seconds"
WIDE_DECIMALS = "decimals of over 38 digits: save them as floats"


class Source(ABC):
    names: list[str]
    typed = True  # False where a cell does not say whether it is a number or text
    semicolons = False  # the separator that goes with decimal commas
    categorical: frozenset[str] = frozenset()  # the columns declared to be categories

    def __init__(self, database: Database, label: str) -> None:
        self.database, self.label = database, label
        self.misread: dict[str, str] = {}  # columns that DuckDB would get wrong, and what they hold

    @abstractmethod
    def query(self, names: Sequence[str]) -> str:
        """SQL for these columns, as c0, c1, ..."""

    def types(self, names: Sequence[str]) -> list[str]:
        return [kind for _, kind in self.database.describe(self.query(names))]

    def try_harder(self) -> bool:
        """After DuckDB has refused the table, turns to a slower way to read it, if one is left."""
        return False

    def where(self, rowid: int) -> str:
        return f"{self.label}, row {rowid + 1}"


def numbered(expressions: Sequence[str]) -> str:
    return ", ".join(f"{expression} AS c{at}" for at, expression in enumerate(expressions))
