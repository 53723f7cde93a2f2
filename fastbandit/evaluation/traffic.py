"""A log made ready for replay: in time order, in stretches, with what its logger makes possible."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.columns import category_column
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader
from fastbandit.logs.shares import describe_stray, rare_arms
from fastbandit.logs.sparse import Sparse
from fastbandit.schema import Schema
from fastbandit_kernels.codes import code_arms, number_slates
from fastbandit_kernels.encoder import level_offset

STRETCH_NUMBERS = 1 << 23  # of context, so that encoding a log never takes much memory
WHOLE = 0.995  # a share that is all of it, but for rounding


@dataclass(frozen=True)
class Stretch:
    log: Log
    share_done: float  # of the whole log, once this stretch is through
    survival: Floats | None = None
    slates: NDArray[np.int64] | None = None


@dataclass
class Findings:
    """What a log shows of its logger."""

    notes: list[str] = field(default_factory=list)
    floor: float = 1.0  # rejection sampling shows each candidate with chance `floor / pool size`
    support: float = 1.0  # the share of the candidates that the logger ever shows
    pools_unknown: bool = False
    misstated: str | None = None  # why no verdict can rest on the stated propensities
    has_long_tail: bool = False  # its chances trail off towards 0, as Thompson sampling's do


class Traffic:
    """Streamed R6 files are uniform and list their candidates, so they need none of the checks."""

    def __init__(self, source: Log | R6Reader) -> None:
        self.findings = Findings()
        self._source = source
        self._survival: Floats | None = None
        self.is_streamed = not isinstance(source, Log)
        if not isinstance(source, Log):
            return
        self._source = source = in_time_order(source)
        self.findings = examine(source)
        if not source._uniform or source.weights is not None:
            relative = require_propensities(source) * source._offers.sizes()  # 1 if uniform
            relative /= 1 if source.weights is None else source.weights
            self.findings.floor = floor = float(relative.min())
            if relative.max() > floor * 1.001:  # more than a rounded 1/3 and 1/7 differ by
                self._survival = floor / relative

    def check_categories(self, schema: Schema) -> None:
        if isinstance(self._source, Log):
            check_categories(self._source, schema)

    def stretches(self, width: int) -> Iterator[Stretch]:
        source = self._source
        if isinstance(source, Log):
            slates, step = slate_numbers(source), STRETCH_NUMBERS // max(width, 2)
            for start in range(0, len(source), step):
                rows, share = slice(start, start + step), min((start + step) / len(source), 1)
                yield Stretch(source[rows], share, _part(self._survival, rows), _part(slates, rows))
            self.findings.notes += source.notes
        else:
            for log in source.stretches():
                if len(log):
                    yield Stretch(log, source.share_read)
            self.findings.notes += log.notes


def check_categories(log: Log, schema: Schema) -> None:
    """Refuses a category that the log spells otherwise, which would encode as all zeros."""
    sparse, columns = log._contexts, log._columns_for(schema)
    if (
        isinstance(sparse, Sparse)
        and schema.fields
        and not sparse.mentions(schema)
        and log.features
    ):
        raise ValueError(
            f"the log mentions none of the policy's features, {list(schema.fields)!r:.60}"
        )
    for name, (_, levels) in schema.fields.items():
        if levels and name in columns:
            found = category_column(columns[name], name).levels
            is_unmatched = all(level_offset(levels, level) is None for level in found)
            if is_unmatched and set(map(_spelling, levels)) & set(map(_spelling, found)):
                raise ValueError(
                    f"the policy's categories of {name!r} are {list(levels)!r:.60}, "
                    f"but the log's are {list(found)!r:.60}"
                )


def in_time_order(log: Log) -> Log:
    times = log.timestamps
    is_late = times is not None and (times[1:] < times[:-1]).any()
    return log[np.argsort(times, kind="stable")] if times is not None and is_late else log


def require_propensities(log: Log) -> Floats:
    if (propensities := log.propensities) is None:
        raise ValueError(
            "the log has no propensities, and fastbandit never assumes them: name their column "
            "(propensity=, --propensity) or give Log its propensities; pass 'uniform' only if "
            "the logger chose evenly among each event's candidates"
        )
    return propensities


def examine(log: Log) -> Findings:
    """Unless it lists its candidates, the log must be in time order."""
    if not len(log):
        raise ValueError("the log has no events")
    findings = Findings()
    try:
        shares_shifted = log._check_shares()
    except ValueError as error:
        if not log._lists_candidates:
            raise
        # Rows that were picked or made in code, pools and all, still have figures worth seeing.
        findings.misstated = f"The figures may be wrong, since {error}."
        shares_shifted = False
    if not log._uniform:
        relative = require_propensities(log) * log._offers.sizes()
        inverse = 1 / np.maximum(relative, 1e-100)
        if log.weights is not None:
            inverse *= log.weights / log.weights.mean()
        is_low = inverse.mean() + 4 * inverse.std() / np.sqrt(len(log)) < WHOLE
        if is_low and relative.max() > 1.1:  # 0.17 for a sixth is only rounding
            findings.support = float(inverse.mean())
            rarest = relative.min()  # an epsilon would give many rows that same chance
            findings.has_long_tail = rarest < 0.1 and (relative < 2 * rarest).sum() < 30
    if log._lists_candidates:
        return findings
    if findings.support < 1 and (stray := _stray_arm(log, findings.support)):
        findings.pools_unknown = True
        findings.notes.append(
            f"The arm {stray}. It counts as on offer throughout: correct or drop its rows."
        )
    elif shares_shifted or (log.timestamps is not None and _arms_come_and_go(log)):
        # A logger that never explores also moves from arm to arm; its propensities are 1.
        findings.pools_unknown = bool(np.median(require_propensities(log)) < 1)
        findings.notes.append(
            "The log names no candidates, so every logged arm counts as on offer throughout; "
            "but its rows show that arms came and went. Log the candidates."
        )
    return findings


def _stray_arm(log: Log, support: float) -> str | None:
    """Describes a rare arm, if the logger explored everything but such arms."""
    counts = np.bincount(log._offers.shown().codes).astype(float)
    others = 1 - rare_arms(counts).sum() / len(log._offers.ids)
    if others < 1 and support > 0.95 * others and np.median(require_propensities(log)) < 1:
        return describe_stray(log._offers.ids, counts)
    return None


def _spelling(category: object) -> str:
    return str(category).casefold().strip()


def _part(column: Any, rows: slice) -> Any:
    return None if column is None else column[rows]


def slate_numbers(log: Log) -> NDArray[np.int64] | None:
    """A number for each row's slate: its decision, or a run of distinct positions at one time."""
    if "decision_ids" in log._columns:
        return log._columns["decision_ids"].codes.astype(np.int64)  # type: ignore[no-any-return]
    if log.positions is None:
        return None
    times = np.zeros(len(log)) if log.timestamps is None else np.ascontiguousarray(log.timestamps)
    distinct, positions = code_arms(log.positions, "positions")
    return number_slates(positions, len(distinct), times)


def _arms_come_and_go(log: Log) -> bool:
    """Whether some arm is absent from either end of the log for far longer than chance allows."""
    shown, rows = log._offers.shown(), np.arange(len(log))
    counts = np.bincount(shown.codes)
    first, last = np.full(len(counts), len(log)), np.zeros(len(counts), int)
    np.minimum.at(first, shown.codes, rows)
    np.maximum.at(last, shown.codes, rows)
    seen = counts > 0
    # An arm on offer throughout has all its rows within such a span with about this probability.
    log_chance = (counts[seen] - 2) * np.log((last - first + 1)[seen] / len(log))
    return bool(log_chance.min() < -20 - np.log(len(counts)))
