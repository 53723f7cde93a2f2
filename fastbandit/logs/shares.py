"""Propensities that a user states, such as "uniform", checked against the arms' logged shares."""

import math
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Arm, Floats
from fastbandit.logs.offers import Offers
from fastbandit.settings import number

FALSE_ALARM = 1e-4  # at most this share of true statements is refused
TOLERANCE = 0.02  # relative, so that 0.33 passes for a third
SAMPLE = 1 << 15  # rows of a first look, which is all that most logs need
LONG_GAP = 10  # times the 90th percentile of rows between an arm's showings


def stated_chances(stated: Any, offers: Offers) -> Floats:
    """The probability of each of `offers.ids`, from one number or a dict by arm."""
    if not isinstance(stated, Mapping):
        return np.full(len(offers.ids), _probability("the propensity", stated))
    split = {arm: _probability(f"the propensity of {arm!r:.60}", p) for arm, p in stated.items()}
    if abs(sum(split.values()) - 1) > TOLERANCE:
        raise ValueError(f"a split's probabilities must add up to 1, got {sum(split.values()):g}")
    split = {str(arm): p for arm, p in split.items()} | split  # a command line has only text
    chances = np.array([split.get(arm, split.get(str(arm), 0)) for arm in offers.ids], float)
    shown = offers.shown().codes
    if len(unnamed := np.flatnonzero(chances[shown] == 0)):
        raise ValueError(
            f"event {unnamed[0]} shows arm {offers.ids[shown[unnamed[0]]]!r:.60}, which the split "
            f"lacks: it names {list(stated)!r:.100}"
        )
    return chances


def check_shares(
    offers: Offers,
    chances: Floats | None,
    weights: Floats | None,
    times: Floats | None,
    lists_candidates: bool,
) -> bool:
    """Refuses shares that the chances (None for uniform) can't explain. Returns whether they fit
    only because arms came and went, which a log that names no candidates may hide."""
    if not len(offers):
        return False
    if (step := len(offers) // SAMPLE) > 1:
        # One row at random from each stretch, since a fixed step could fall in with a rotation.
        rows = np.arange(SAMPLE) * step + np.random.default_rng(0).integers(step, size=SAMPLE)
        sampled = count_arms(offers[rows], chances, None if weights is None else weights[rows])
        if fits(*sampled, tolerance=0, false_alarm=0.1):  # any doubt is for all rows to settle
            return False
    counts, expected = count_arms(offers, chances, weights)
    if fits(counts, expected):
        return False
    if not lists_candidates and _fits_while_on_offer(offers, chances, weights, times):
        return True
    raise ValueError(_refusal(offers, chances is None, counts, expected))


def count_arms(
    offers: Offers, chances: Floats | None, weights: Floats | None
) -> tuple[Floats, Floats]:
    """How often each arm was shown, and how often it should have been."""
    units = _units(weights)
    counts = np.bincount(offers.shown().codes, units, len(offers.ids)).astype(float)
    events = np.bincount(offers.pool, units)
    members, sizes = offers.members_of(pools := np.flatnonzero(events))
    each = events[pools] / (sizes if chances is None else 1)
    expected = np.bincount(members, np.repeat(each, sizes), len(offers.ids))
    return counts, _times(expected, chances)


def fits(
    counts: Floats, expected: Floats, tolerance: float = TOLERANCE, false_alarm: float = FALSE_ALARM
) -> bool:
    """By Chernoff's bounds on the Poisson deviance of each count, and of all together."""
    deviances = _deviances(counts, expected, tolerance)
    size, total = np.count_nonzero(counts + expected), float(deviances.sum())
    if not total:
        return True
    # Logarithms of the chance of a deviance this large.
    of_one = math.log(2 * size) - deviances.max()
    of_all = size * (1 + math.log(total / size)) - total if total > size else 0
    return bool(min(of_one, of_all) > math.log(false_alarm))


def rare_arms(counts: Floats) -> NDArray[np.bool_]:
    """Those shown so seldom beside the others that they may be slips."""
    return (counts > 0) & (counts <= float(np.median(counts[counts >= counts.mean()])) / 20)


def describe_stray(ids: Sequence[Arm], counts: Floats) -> str:
    """Names the rarest arm, and a common one that is spelled much like it."""
    stray = int(np.argmin(np.where(counts > 0, counts, np.inf)))
    alike = _lookalike(ids, counts, stray)
    guess = f"a misspelling of {alike!r:.60}" if alike else "a stray value"
    share = _percent(counts[stray] / counts.sum())
    return f"{ids[stray]!r:.60} is in only {share} of the rows, and may be {guess}"


def _lookalike(ids: Sequence[Arm], counts: Floats, rare: int) -> Arm | None:
    """A commoner arm with much the same letters and the same digits: ad10 is no slip for ad1."""
    text = str(ids[rare]).casefold()[:200]
    common = (ids[code] for code in np.argsort(-counts)[:1000] if counts[code] > counts[rare])
    spellings = {
        str(arm).casefold(): arm
        for arm in common
        if re.findall(r"\d", str(arm)) == re.findall(r"\d", text)
    }
    return next((spellings[near] for near in get_close_matches(text, spellings, 1, 0.8)), None)


def _probability(name: str, value: Any) -> float:
    if not 0 < (chance := number(name, value, -math.inf, math.inf)) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, got {chance:g}")
    return chance


def _times(counts: NDArray[Any], chances: Floats | None) -> Floats:
    return (counts if chances is None else counts * chances).astype(float)


def _units(weights: Floats | None) -> Floats | None:
    """The bounds hold for rows that count at most 1."""
    return None if weights is None else weights / weights.max()


def _deviances(counts: Floats, expected: Floats, tolerance: float = TOLERANCE) -> Floats:
    slack = 1 + tolerance * expected  # an arm is known only once it has been shown
    nearest = np.clip(counts, expected - slack, expected + slack)
    ratios = np.maximum(counts, 1e-300) / np.maximum(nearest, 1e-300)
    deviances: Floats = counts * np.log(ratios) - counts + nearest
    return deviances


def _fits_while_on_offer(
    offers: Offers, chances: Floats | None, weights: Floats | None, times: Floats | None
) -> bool:
    """Takes an arm to be on offer between two of its showings, unless they are far apart."""
    size, arm_count = len(offers), len(offers.ids)
    order = np.arange(size)
    if times is not None:  # a file may be sorted by arm within a day
        order = np.lexsort((np.random.default_rng(0).random(size), times))
    shown = offers.shown().codes[order]
    rows = np.argsort(shown, kind="stable")  # each arm's in turn
    gaps, is_linked = np.diff(rows), shown[rows[1:]] == shown[rows[:-1]]
    if not is_linked.any():
        return False
    is_linked &= gaps <= LONG_GAP * np.percentile(gaps[is_linked], 90)
    starts, ends = rows[np.append(True, ~is_linked)], rows[np.append(~is_linked, True)]
    offered = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size))

    # The rows that start and end a spell on offer are no evidence: they were picked as its arm's.
    units = np.ones(size) if weights is None else weights[order] / weights.max()
    inner = units.copy()
    inner[starts] = inner[ends] = 0
    if np.count_nonzero((offered > 1) & (inner > 0)) < size / 20:  # one arm after another
        return False
    sums = np.cumsum(inner / np.maximum(offered, 1) if chances is None else units)
    spells = sums[np.maximum(ends - 1, starts)] - sums[starts]
    expected = _times(np.bincount(shown[starts], spells, arm_count), chances)
    counts = np.bincount(shown, inner, arm_count).astype(float)

    # Where all the other arms stay throughout, a lone showing is a slip, unless a new arm came
    # at the very end or left at the very start.
    margin, is_lone = 20 * np.count_nonzero(counts), counts[shown[starts]] == 0
    is_early, is_late = starts < margin, ends >= size - margin
    # An arm that turns up alone again and again was on offer all along, as in a ramp-up.
    is_scattered = np.bincount(shown[starts[starts == ends]], minlength=arm_count) >= 10
    if 0 < is_scattered.sum() <= arm_count / 2:
        return False
    if is_lone.any() and (is_early & is_late)[~is_lone].all():
        is_inside = (is_lone & ~is_early & ~is_late).any()
        showings = np.bincount(shown).astype(float)
        if is_inside or _lookalike(offers.ids, showings, shown[starts[is_lone][0]]):
            return False
    return fits(counts, expected)


def _refusal(offers: Offers, is_uniform: bool, counts: Floats, expected: Floats) -> str:
    ids, total, is_rare = offers.ids, counts.sum(), rare_arms(counts)
    worst = np.argsort(-_deviances(counts, expected), kind="stable")[: min(3, len(ids))]
    shares = "; ".join(
        f"{ids[code]!r:.60} has {_percent(counts[code] / total)} of the events, "
        f"not {_percent(expected[code] / total)}"
        for code in sorted(worst, key=lambda code: -counts[code])
    )
    claim = "logging was not uniform" if is_uniform else "the stated propensities do not fit"
    others = expected * ~is_rare
    if is_rare.any() and fits(counts * ~is_rare, others * counts[~is_rare].sum() / others.sum()):
        stray = describe_stray(ids, counts)
        return f"{claim}: {stray}. Correct or drop those rows, or give the true split"
    advice = "name the column of propensities, or of the candidates if they varied"
    if len(offers.offsets) == 2 and len(ids) <= 4:
        split = ",".join(f"{arm!s:.40}={n / total:.2g}" for arm, n in zip(ids, counts, strict=True))
        advice = (
            f"give the true split, as in --propensity {split!r} (a dict in Python), or {advice}"
        )
    return f"{claim}: {shares}. {advice[0].upper()}{advice[1:]}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
