"""Which column of a table holds what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

from fastbandit.columns import fold
from fastbandit.logs.tabular.source import Source

DETAILS = "fastbandit"  # a written log's column for whatever rows can't hold
DETAILS_FORMAT = 2
WEIGHT = "fastbandit_weight"  # in other people's tables, `weight` may mean anything
FEATURE_PREFIX = "x_"
# Our own name, then the Open Bandit Dataset's.
USUAL_NAMES = {
    "arm": ("arm", "item_id"),
    "reward": ("reward", "click"),
    "propensity": ("propensity", "propensity_score"),
    "candidates": ("candidates",),
    "position": ("position",),
    "time": ("timestamp",),
    "decision": ("decision_id",),
    "weight": (WEIGHT,),
    "details": (DETAILS,),
    "impressions": (
        *("impressions", "impr.", "impr", "imps", "impression_count", "impressions_count"),
        *("n_impressions", "num_impressions", "total_impressions", "metrics.impressions"),
    ),
}
REQUIRED = ("arm", "reward")
_FULL_FEEDBACK = (
    ". If instead each arm has a column of rewards, play it with `fastbandit simulate --table FILE`"
)
_NUMBER = re.compile(r"[-+]?[\d.,]+")


@dataclass(frozen=True)
class Request:
    """The options of `read_log`."""

    columns: Mapping[str, Any]
    features: Any
    required: Sequence[str] = REQUIRED

    def __post_init__(self) -> None:
        for role, name in self.columns.items():
            skipped = name is False and role not in REQUIRED
            is_stated = role == "propensity" and self.stated_propensity is not None
            if not (name is None or skipped or is_stated or isinstance(name, str)):
                raise TypeError(f"{role} must be a column's name, got {name!r:.60}")
        listed = self.features if isinstance(self.features, Iterable) else [self.features]
        if self.features is not None and not all(isinstance(name, str) for name in listed):
            raise TypeError(
                f"features must be column names, patterns or a schema, got {self.features!r:.60}"
            )

    @property
    def stated_propensity(self) -> Any:
        """The word "uniform", a number or a split, if given in place of a column."""
        given = self.columns.get("propensity")
        is_value = isinstance(given, Real | Mapping) and not isinstance(given, bool)
        return given if is_value or (isinstance(given, str) and given == "uniform") else None

    def kind_of(self, feature: str) -> Any:
        """What a schema forces the feature to be, or None."""
        return self.features.get(feature) if isinstance(self.features, Mapping) else None

    def wanted(self, role: str) -> Sequence[str]:
        name = self.columns.get(role)
        return USUAL_NAMES[role] if name is None else (name,) if isinstance(name, str) else ()

    def is_header(self, names: list[str]) -> bool:
        present = set(map(fold, names))
        if not self.required:  # then it is the first line of several cells, none of them a number
            return len(present - {""}) > 1 and not any(map(_NUMBER.fullmatch, present))
        return all(
            any(fold(name) in present for name in self.wanted(role)) for role in self.required
        )


class Roles:
    """A request matched to one table's columns."""

    def __init__(self, source: Source, request: Request) -> None:
        self.source = source
        self._by_fold: dict[str, list[str]] = {}
        for name in source.names:
            self._by_fold.setdefault(fold(name), []).append(name)
        self.columns: dict[str, str] = {}
        # Named columns come first, so that none of them also takes its usual role.
        for role in sorted(USUAL_NAMES, key=lambda role: request.columns.get(role) is None):
            self._assign(role, request)
        self.unused = [n for n in source.names if n.strip() and n not in self.columns.values()]
        self.features = self._usual_features() if request.features is None else {}
        named = request.features or ()
        for name in [named] if isinstance(named, str) else named:
            self.features |= self._named_features(name, request.kind_of(name) is None)
        # In a log of single events, a user's earlier impressions may well be a column.
        is_of_events = "decision" in self.columns or "details" in self.columns
        is_feature = self.columns.get("impressions") in self.features.values()
        if request.columns.get("impressions") is None and (is_of_events or is_feature):
            self.columns.pop("impressions", None)
        if "impressions" in self.columns:
            self.columns.pop("decision", None)

    def _assign(self, role: str, request: Request) -> None:
        given = request.columns.get(role)
        for name in request.wanted(role):
            column = self._find(name)
            if column is not None and (given or column not in self.columns.values()):
                self.columns[role] = column
                return
        if isinstance(given, str) and (role, given) != ("propensity", "uniform"):
            raise self._lacks(f"no column {given!r} (given as {role})", "")
        if role in request.required:
            advice = f"; name it with the {role} option (--{role})"
            if not any(map(self._find, [*request.wanted("arm"), *request.wanted("reward")])):
                advice += _FULL_FEEDBACK
            raise self._lacks(f"no {role} column", advice)

    def _find(self, name: str) -> str | None:
        alike = self._by_fold.get(fold(name), [])
        matches = [column for column in alike if column == name] or alike
        if len(matches) > 1:
            raise ValueError(f"{self.source.label} has {len(matches)} columns named {name!r}")
        return matches[0] if matches else None

    def _lacks(self, what: str, advice: str) -> ValueError:
        return ValueError(
            f"{self.source.label} has {what}: its columns are {listing(self.source.names, 40)}"
            + advice
        )

    def _usual_features(self) -> dict[str, str]:
        if found := self._matching("user_feature_*"):
            in_order = sorted(found, key=lambda name: (len(name), fold(name)))  # 2 before 10
            return {fold(name): found[name] for name in in_order}
        found = self._matching(FEATURE_PREFIX + "*")
        return {name[len(FEATURE_PREFIX) :]: column for name, column in found.items()}

    def _named_features(self, name: str, may_be_pattern: bool) -> dict[str, str]:
        column = self._find(name) or self._find(FEATURE_PREFIX + name)
        for role in "arm", "reward", "propensity":
            if column and column == self.columns.get(role):
                raise ValueError(
                    f"{column!r} is the {role}, which no policy knows when it chooses: "
                    "leave it out of the features"
                )
        found = {name: column} if column else self._matching(name) if may_be_pattern else {}
        if not found:
            raise self._lacks(f"no column for the feature {name!r}", "")
        return found

    def _matching(self, pattern: str) -> dict[str, str]:
        """Only among unused columns, so that `*` does not hand the reward to the policy."""
        columns = [name for name in self.unused if fnmatchcase(fold(name), fold(pattern))]
        return {name.strip(): self._find(name) or name for name in columns}


def is_bare_array(names: Iterable[str]) -> bool:
    listed = set(names)
    return listed == set(map(str, range(len(listed))))


def listing(names: Sequence[str], limit: int) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(f"{name!r:.60}" for name in names[:limit]) + more
