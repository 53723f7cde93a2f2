"""What replay and compare return, and how it prints."""

import html
import math
import os
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, TypeAlias

Estimator: TypeAlias = Literal["ips", "snips", "dm", "dr", "switch", "shrinkage"]
Verdict: TypeAlias = Literal["better", "worse", "inconclusive"]


@dataclass(frozen=True, repr=False)
class Result:
    """One policy on one log. Counts and `total_reward` are means over the runs."""

    value: float  # mean reward a decision; NaN if nothing matched
    interval: tuple[float, float]
    baseline: float  # the log's own mean reward
    lift: float | None  # (value - baseline) / |baseline|; None where the baseline is 0
    lift_interval: tuple[float, float] | None
    verdict: Verdict
    reason: str
    n_events: int
    n_survived: int  # rows left after rejection sampling
    n_matched: int
    total_reward: float
    level: float
    binary: bool  # every reward is 0 or 1, so values are click rates
    events_per_second: float = field(compare=False)  # of one run on one core
    notes: tuple[str, ...]
    policies: list[Any] = field(compare=False)  # each run's trained copy, or the frozen target
    estimator: str = "replay"
    effective_size: float | None = None  # of importance weights: as many equal rows would do
    _origin: Any = field(default=None, compare=False)
    _findings: Any = field(default=None, compare=False)  # its own and the logger's

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON can hold them: None stands for NaN and for an open end."""
        names = [f.name for f in fields(self) if f.name != "policies" and f.name[0] != "_"]
        figures = {name: as_plain(getattr(self, name)) for name in names}
        return {**figures, "runs": len(self.policies)}

    def plot(self, name: str | None = None) -> Any:
        """One of the report's figures, or a dict of all that the log allows."""
        return self._alone().plot(name)

    def __repr__(self) -> str:
        return repr(self._alone())

    def _repr_html_(self) -> str:
        return self._alone()._repr_html_()

    def _alone(self) -> "Comparison":
        return Comparison(
            {type(self.policies[0]).__name__ if self.policies else "target": self}, {}
        )


@dataclass(frozen=True)
class Difference:
    """A policy's value less the first policy's, paired on the same events and seeds."""

    value: float
    interval: tuple[float, float]
    verdict: Verdict
    reason: str | None = None  # why there is no verdict, if not for noise


@dataclass(frozen=True, repr=False)
class Comparison(Mapping[str, Result]):
    """A Result for each name, and in `differences` each later policy against the first."""

    results: dict[str, Result]
    differences: dict[str, Difference]

    def __getitem__(self, name: str) -> Result:
        return self.results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_dict(self) -> dict[str, Any]:
        return {
            "results": {name: result.to_dict() for name, result in self.items()},
            "differences": {name: as_plain(asdict(gap)) for name, gap in self.differences.items()},
        }

    def plot(self, name: str | None = None) -> Any:
        """One of the report's figures, or a dict of all that the log allows."""
        from fastbandit.report import plot

        return plot(self, name)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained HTML page: the verdict, the tables and every figure."""
        from fastbandit.report import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        blocks = [self._heading(), *map(aligned, self._tables())]
        remarks = "\n".join(textwrap.fill(remark, 96) for remark in self._remarks())
        return "\n\n".join(block for block in (*blocks, remarks) if block)

    def _repr_html_(self) -> str:
        def tag(name: str, texts: list[str]) -> str:
            return "".join(f"<{name}>{html.escape(text)}</{name}>" for text in texts)

        parts = [tag("p", [self._heading()])]
        for header, *rows in self._tables():
            body = "".join(f"<tr>{tag('td', row)}</tr>" for row in rows)
            parts.append(f"<table><tr>{tag('th', header)}</tr>{body}</table>")
        return "".join([*parts, tag("p", self._remarks())])

    def _heading(self) -> str:
        first = next(iter(self.values()))
        runs, events = len(first.policies), first.n_events
        method = f"{runs} run{'s' * (runs > 1)}" if first.estimator == "replay" else first.estimator
        return (
            f"{events:,} event{'s' * (events > 1)}, {method}; "
            f"the logger's own {_measure(first)} was {_amount(first.baseline, first.binary)}"
        )

    def _tables(self) -> list[list[list[str]]]:
        first_name, first = next(iter(self.items()))
        binary, interval = first.binary, f"{100 * first.level:g}% interval"
        last = "events/s" if first.effective_size is None else "effective"
        table = [["policy", _measure(first), interval, "lift", "verdict", "matched", last]]
        for name, result in self.items():
            lift = "n/a" if result.lift is None else f"{result.lift:+.1%}"
            figures = [*_with_interval(result, binary), lift] if result.n_matched else ["n/a"] * 3
            size = result.effective_size
            counts = (
                result.n_matched,
                float(f"{result.events_per_second:.2g}") if size is None else size,
            )
            table.append([str(name), *figures, result.verdict, *(f"{n:,.0f}" for n in counts)])
        paired = [[f"against {first_name}", "difference", interval, "verdict"]]
        for name, gap in self.differences.items():
            if first.n_matched and self[name].n_matched:
                paired.append([str(name), *_with_interval(gap, binary, "+"), gap.verdict])
        return [table, paired] if paired[1:] else [table]

    def _remarks(self) -> list[str]:
        """Each reason and note once, with the policies that it concerns unless that is all."""
        concerned: dict[str, list[str]] = {}
        for name, result in self.items():
            reason = [f"Inconclusive: {result.reason}"] if result.verdict == "inconclusive" else []
            for remark in (*reason, *result.notes):
                concerned.setdefault(remark, []).append(str(name))
        reasons, first = {result.reason for result in self.values()}, next(iter(self))
        for name, gap in self.differences.items():
            if gap.reason and gap.reason not in reasons:
                concerned.setdefault(f"Against {first}: {gap.reason}", []).append(str(name))
        return [
            remark if len(names) == len(self) else f"[{', '.join(names)}] {remark}"
            for remark, names in concerned.items()
        ]


def _measure(result: Result) -> str:
    return "CTR" if result.binary else "mean reward"


def _amount(value: float, binary: bool, sign: str = "") -> str:
    if not math.isfinite(value):
        return "n/a"
    return f"{value:{sign}.2%}" if binary else f"{value:{sign}.4g}"


def _with_interval(figure: Result | Difference, binary: bool, sign: str = "") -> tuple[str, str]:
    value, low, high = (_amount(v, binary, sign) for v in (figure.value, *figure.interval))
    return value, "n/a" if low == "n/a" else f"{low} to {high}"


def aligned(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )


def as_plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [as_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
