"""Decides which rows of a log are the very events of a policy's training sample.

Equal fingerprints prove little, since users return and contexts repeat. But a new event's arm is
drawn afresh, so it agrees with a sampled one only as often as its propensity says. Far more
agreement means the same events, unless the rewards differ: rotations, sorted rows and A/B tests
that keep a user's arm agree too.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit_kernels import event_matching as matching
from fastbandit_kernels.event_matching import BY_ID, BY_ROW, BY_TIME, LABEL_MASK, REWARD_MASK

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Matches: TypeAlias = tuple[Ints, Ints]  # places in the sample, and the rows of the same events

CONTEXT, OUTCOME, LABEL = range(3)
EVIDENCE = math.log(1e6)  # chance reaches this likelihood ratio once in a million logs
DISTINCT_CONTEXT = 0.5  # the evidence in one: little, since the same users may come in order again
MOST_REPEATS = 32  # of a context in the log, past which only the order of rows identifies them


def match(sample: Ints, rows: Ints, surprise: Floats, has_unique_ids: bool) -> Matches:
    """A row of `sample` is an event's number and its fingerprint; one of `rows`, a fingerprint.

    `surprise` is minus the logarithm of each row's propensity.
    """
    found = _match_in_order(sample, rows, surprise)
    is_left = np.ones(len(sample), bool)
    for places, _ in found:
        is_left[places] = False
    events, kind = sample[:, 1:], rows[0, LABEL] & LABEL_MASK
    is_comparable = (events[:, LABEL] & LABEL_MASK == kind) & (kind != 0)
    for by_label in True, False:
        if not len(group := np.flatnonzero(is_left & (is_comparable == by_label))):
            continue
        is_by_id = by_label and kind == BY_ID and has_unique_ids
        places, at = (is_by_id and _match_by_id(events[group], rows)) or _match_in_any_order(
            events[group], rows, surprise, by_label
        )
        found.append((group[places], at))
    places, at = np.hstack(found)
    return places, at


def match_by_row_number(sample: Ints, rows: Ints, surprise: Floats, labels: Ints) -> Matches:
    """A last resort: the same event has another number in a log that was read afresh."""
    group = np.flatnonzero(sample[:, 1 + LABEL] & LABEL_MASK == BY_ROW)
    if not len(group):
        return group, group
    numbered = np.column_stack([rows[:, :LABEL], labels])
    places, at = _match_in_any_order(sample[group, 1:], numbered, surprise, True)
    return group[places], at


def _match_by_id(events: Ints, rows: Ints) -> Matches | None:
    """None if equal ids often show other arms, as counters do that start again in each log."""
    places, at = _pairs(_slot_keys(events), _slot_keys(rows))
    with_same_id = np.unique(_pairs(events[:, LABEL], rows[:, LABEL])[0])
    return (places, at) if len(np.unique(places)) >= 0.99 * len(with_same_id) else None


def _slot_keys(events: Ints) -> Ints:
    return events[:, LABEL] ^ events[:, OUTCOME] & ~REWARD_MASK


def _match_in_order(sample: Ints, rows: Ints, surprise: Floats) -> list[Matches]:
    """Where events were learnt in the log's order, even common ones are known by their sequence."""
    found, needed = [], EVIDENCE + math.log(2 * (len(rows) + sample[-1, 0]))
    if len(np.unique(sample[:, 1 + CONTEXT])) > 0.9 * len(sample):
        surprise = surprise + DISTINCT_CONTEXT
    for backwards in False, True:
        runs = matching.best_runs(sample, rows, surprise, backwards)
        # Rows that are sorted, or dealt in turn, match in many places whatever their propensities.
        for _, first, length, row in runs[runs[:, 0] > max(needed, 2 * runs[-1, 0])].astype(int):
            places, at = np.arange(first, first + length), row + sample[:, 0] - sample[first, 0]
            if _rewards_confirm_run(sample[:, 1:], rows, at, places):
                found.append((places, at[places]))
    return found


def _rewards_confirm_run(events: Ints, rows: Ints, at: Ints, run: Ints) -> bool:
    """Not if it is only a stretch without clicks, among rows whose arms go on agreeing."""
    logged = rows[at.clip(0, len(rows) - 1)]
    same_arm, is_same = _compare(events[:, OUTCOME], logged[:, OUTCOME])
    goes_on = same_arm & (events[:, CONTEXT] == logged[:, CONTEXT]) & (at >= 0) & (at < len(rows))
    stretches = np.cumsum(~goes_on)
    differing = (goes_on & ~is_same)[stretches == stretches[run[0]]].sum()
    return bool(_has_rare_reward(events)[run].sum() >= 3 * differing)


def _match_in_any_order(events: Ints, rows: Ints, surprise: Floats, by_label: bool) -> Matches:
    """Pairs events with rows of the same context, and tests whether their arms agree too often."""
    keys = [each[:, CONTEXT] ^ each[:, LABEL] * by_label for each in (events, rows)]
    places, at = _pairs(*keys)
    same_arm, is_same = _compare(events[places, OUTCOME], rows[at, OUTCOME])
    paired, row_of = np.unique(at, return_inverse=True)
    # For new events each ratio averages 1, so these products are e-values (Ville's inequality).
    ratios = np.bincount(row_of, same_arm) / np.bincount(row_of) * np.exp(surprise[paired])
    evidence = max(np.log1p(bet * (ratios - 1)).sum() for bet in (0.99, 0.5, 0.1, 0.01))
    label = rows[0, LABEL] & LABEL_MASK if by_label else 0
    is_proven = evidence > EVIDENCE and _rewards_agree(
        events, places[same_arm], places[is_same], label
    )
    return places[is_same & is_proven], at[is_same & is_proven]


def _compare(learnt: Ints, logged: Ints) -> tuple[Mask, Mask]:
    """Where outcomes have the same arm, and where also the same reward, as far as it is known."""
    same_arm = (learnt ^ logged) & ~REWARD_MASK == 0
    return same_arm, same_arm & ((learnt == logged) | (learnt & REWARD_MASK == 0))


def _has_rare_reward(events: Ints) -> Mask:
    rewards = events[:, OUTCOME] & REWARD_MASK
    values, counts = np.unique(rewards, return_counts=True)
    is_rare: Mask = (rewards != 0) & (rewards != values[counts.argmax()])
    return is_rare


def _rewards_agree(events: Ints, with_same_arm: Ints, with_same_reward: Ints, label: int) -> bool:
    """An A/B test gives a returning user the same arm, but seldom the same rare reward."""
    compared, agreeing = np.unique(with_same_arm), np.unique(with_same_reward)
    if (is_rare := _has_rare_reward(events))[compared].any():
        return bool(is_rare[agreeing].sum() >= 0.75 * is_rare[compared].sum())
    if label in (BY_ID, BY_TIME) or not (events[compared, OUTCOME] & REWARD_MASK).all():
        return True
    # With no click to tell by, only a whole stretch of the sample is more than returning users.
    return len(agreeing) == len(compared) and len(agreeing) > 0.9 * int(np.ptp(agreeing))


def _pairs(sampled: Ints, logged: Ints) -> Matches:
    """Every pair of places that hold the same key, but for keys that the log holds too often."""
    bits = (1 << 20) - 1
    may_match = np.zeros(bits + 1, bool)
    may_match[sampled & bits] = True
    at = np.flatnonzero(may_match[logged & bits])
    order = np.argsort(sampled)
    firsts = np.searchsorted(sampled[order], logged[at]).clip(max=len(order) - 1)
    is_found = sampled[order][firsts] == logged[at]
    at, firsts = at[is_found], firsts[is_found]
    is_rare = np.bincount(firsts)[firsts] <= MOST_REPEATS
    at, firsts = at[is_rare], firsts[is_rare]
    sizes = np.searchsorted(sampled[order], logged[at], "right") - firsts
    places = np.arange(sizes.sum()) + np.repeat(firsts - (sizes.cumsum() - sizes), sizes)
    return order[places], np.repeat(at, sizes)


def span(numbers: Ints, places: Ints, at: Ints) -> slice:
    """From the first matched row to the last, and as far beyond as unsampled events may lie."""
    order = np.argsort(at)
    places, at = places[order], at[order]
    # Events learnt in the log's order keep their distances, and then the margin is exact.
    shifts, low, high = at - numbers[places], places.min(), places.max()
    before = (numbers[low] - numbers[low - 1] - 1 if low else 0) + np.ptp(shifts[:16])
    after = numbers[high + 1] - numbers[high] - 1 + np.ptp(shifts[-16:])
    if len(at) >= 16:
        widest = 3 * np.diff(at).max()
        before, after = min(before, widest), min(after, widest)
    return slice(max(at[0] - before, 0), at[-1] + after + 1)
