"""Finds the events of a log that a policy has learnt from, which can't judge it.

A policy keeps fingerprints of a sample of what it learnt. Equal fingerprints prove little, since
users return and contexts repeat. But a new event's arm is drawn afresh, so it agrees with a
sampled one only as often as its propensity says. Far more agreement means the same events.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.evaluation.traffic import require_propensities, slate_numbers
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit_kernels import event_matching as matching
from fastbandit_kernels.event_matching import BY_ID, BY_ROW, BY_TIME, LABEL_MASK, REWARD_MASK
from fastbandit_kernels.training_sample import TrainingSample

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Matches: TypeAlias = tuple[Ints, Ints]  # places in the sample, and the rows of the same events

CONTEXT, OUTCOME, LABEL = range(3)
EVIDENCE = math.log(1e6)  # chance reaches this likelihood ratio once in a million logs
DISTINCT_CONTEXT = 0.5  # the evidence in one: little, since the same users may come in order again
MOST_REPEATS = 32  # of a context in the log, past which only the order of rows identifies them
SHORTEST_UNIQUE_ID = 16  # shorter decision ids may be counters, which start again in each log
FEWEST_TO_PROBE = 10_000
ENCODED_CELLS = 1 << 20


def without_training_events(targets: Mapping[str, Any], log: Log) -> tuple[Log, Mask | None]:
    """The events that no policy among the targets has learnt from, and their rows; None for all.

    The log's notes say what was left out.
    """
    learnt, trained, notes = np.zeros(len(log), bool), [], []
    for name, policy in targets.items():
        if not isinstance(policy, Policy):
            continue
        title = name or "the policy"
        if (own := training_rows(policy, log)).any():
            learnt |= own
            trained.append(title)
        if policy._training_sample.is_partial:
            notes.append(
                f"Versions before 0.4 kept no record of what {title} learnt: "
                "judge it only on later events."
            )
    who = " or ".join(trained)
    if trained and learnt.all():
        raise ValueError(
            f"{who} has learnt from events all through this log, which would flatter it: judge it "
            "on later events, or fit it on an earlier part of the log and judge it on the rest"
        )
    if trained:
        notes.append(f"Left out the {learnt.sum():,} events among which {who} has learnt.")
    if not notes:
        return log, None
    kept = log[~learnt]
    kept.notes = (*log.notes, *notes)
    return kept, ~learnt if trained else None


def training_rows(policy: Policy, log: Log) -> Mask:
    """The rows from the first that the policy has learnt to the last, with a margin."""
    exported = policy._training_sample.export().astype(np.int64)
    sample, numbers = exported[:-1], exported[:, 0]
    if not len(sample) or not len(log) or not _may_hold(log, policy, sample):
        return np.zeros(len(log), bool)
    rows = _fingerprints(log, policy, sample[:, 1 + LABEL])
    surprise = -np.log(require_propensities(log))
    # `fit` goes by time, but a user's own batches go by the rows as they stand.
    orders: list[Ints | slice] = [slice(None)]
    if (times := log.timestamps) is not None and (times[1:] < times[:-1]).any():
        orders.append(np.argsort(times, kind="stable"))
    found = []
    for order in orders:
        places, at = _match(sample, rows[order], surprise[order], _has_unique_ids(log))
        if not len(at):
            places, at = _match_by_row_number(sample, rows[order], surprise[order], log[order])
        if len(at):
            found.append(learnt := np.zeros(len(log), bool))
            learnt[np.arange(len(log))[order][_span(numbers, places, at)]] = True
    learnt = min(found, key=np.count_nonzero, default=np.zeros(len(log), bool))
    slates = slate_numbers(log) if found else None
    return learnt if slates is None else np.isin(slates, slates[learnt])


def label_batch(sample: TrainingSample, batch: Log) -> None:
    """Gives the events that it has just counted their decision ids, times or row numbers."""
    sample.label_since(sample.learnt - len(batch), lambda rows: _best_labels(batch[rows]))


def note_batch(sample: TrainingSample, batch: Log, contexts: Floats) -> None:
    """Counts every event of a log as learnt. `contexts` are encoded as the policy sees them."""
    offers, rewards = batch._offers, np.ascontiguousarray(batch.rewards)
    sample.note_rows(offers.ids, offers.place, rewards, contexts, None, offers)
    label_batch(sample, batch)


def _best_labels(log: Log) -> Ints:
    labels = _labels(log, {BY_ID, BY_TIME})
    return labels if labels.any() else _row_labels(log)


def _row_labels(log: Log) -> Ints:
    numbers = range(len(log)) if log._row_numbers is None else log._row_numbers
    if isinstance(numbers, range):
        numbers = np.arange(numbers.start, numbers.stop, numbers.step)
    return numbers * (LABEL_MASK + 1) + BY_ROW


def _labels(log: Log, kinds: set[int]) -> Ints:
    if BY_ID in kinds and (ids := log.decision_ids) is not None:
        return matching.id_labels(ids)
    if BY_TIME in kinds and log.timestamps is not None:
        return matching.time_labels(np.ascontiguousarray(log.timestamps))
    return np.zeros(len(log), np.int64)


def _has_unique_ids(log: Log) -> bool:
    ids = log[:1].decision_ids
    return ids is not None and len(str(ids[0])) >= SHORTEST_UNIQUE_ID


def _encoded(log: Log, policy: Policy) -> Iterator[Floats]:
    step = ENCODED_CELLS // (policy._schema.width if policy._schema else 1)
    for start in range(0, len(log), step):
        yield log[start : start + step]._encode(policy._schema)


def _may_hold(log: Log, policy: Policy, sample: Ints) -> bool:
    """A quick look, since a full search takes as long as a replay.

    It misses only an overlap of a few sampled events, which nothing but their ids could prove.
    """
    if len(log) < FEWEST_TO_PROBE or log.propensity_kind == "conditional":
        return True
    wanted = np.ascontiguousarray(sample[:, 1 + CONTEXT])
    return any(matching.probe_contexts(contexts, wanted) for contexts in _encoded(log, policy))


def _fingerprints(log: Log, policy: Policy, sampled_labels: Ints) -> Ints:
    rows, shown = np.empty((len(log), 3), np.int64), log._offers.shown()
    rows[:, CONTEXT] = np.concatenate(list(map(matching.context_hashes, _encoded(log, policy))))
    rewards = np.ascontiguousarray(log.rewards)
    rows[:, OUTCOME] = matching.outcome_hashes(shown.levels, shown.codes, rewards)
    rows[:, LABEL] = _labels(log, set((sampled_labels & LABEL_MASK).tolist()))
    return rows


def _match(sample: Ints, rows: Ints, surprise: Floats, has_unique_ids: bool) -> Matches:
    found = _match_in_order(sample, rows, surprise)
    is_left = np.ones(len(sample), bool)
    for places, _ in found:
        is_left[places] = False
    events, kind = sample[:, 1:], rows[0, LABEL] & LABEL_MASK
    is_comparable = (events[:, LABEL] & LABEL_MASK == kind) & (kind != 0)
    for by_label in True, False:
        if not len(group := np.flatnonzero(is_left & (is_comparable == by_label))):
            continue
        if by_label and kind == BY_ID and has_unique_ids:
            places, at = _pairs(_slot_keys(events[group]), _slot_keys(rows))
        else:
            places, at = _match_in_any_order(events[group], rows, surprise, by_label)
        found.append((group[places], at))
    places, at = np.hstack(found)
    return places, at


def _match_by_row_number(sample: Ints, rows: Ints, surprise: Floats, log: Log) -> Matches:
    """A last resort: the same event has another number in a log that was read afresh."""
    group = np.flatnonzero(sample[:, 1 + LABEL] & LABEL_MASK == BY_ROW)
    if not len(group):
        return group, group
    numbered = np.column_stack([rows[:, :LABEL], _row_labels(log)])
    places, at = _match_in_any_order(sample[group, 1:], numbered, surprise, True)
    return group[places], at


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
            places = np.arange(first, first + length)
            found.append((places, row + sample[places, 0] - sample[first, 0]))
    return found


def _match_in_any_order(events: Ints, rows: Ints, surprise: Floats, by_label: bool) -> Matches:
    """Pairs events with rows of the same context, and tests whether their arms agree too often."""
    keys = [each[:, CONTEXT] ^ each[:, LABEL] * by_label for each in (events, rows)]
    places, at = _pairs(*keys)
    learnt, logged = events[places, OUTCOME], rows[at, OUTCOME]
    same_arm = (learnt ^ logged) & ~REWARD_MASK == 0
    is_same = same_arm & ((learnt == logged) | (learnt & REWARD_MASK == 0))
    paired, row_of = np.unique(at, return_inverse=True)
    # For new events each ratio averages 1, so these products are e-values (Ville's inequality).
    ratios = np.bincount(row_of, same_arm) / np.bincount(row_of) * np.exp(surprise[paired])
    evidence = max(np.log1p(bet * (ratios - 1)).sum() for bet in (0.99, 0.5, 0.1, 0.01))
    is_proven = evidence > EVIDENCE and _rewards_agree(events, places[same_arm], places[is_same])
    return places[is_same & is_proven], at[is_same & is_proven]


def _rewards_agree(events: Ints, with_same_arm: Ints, with_same_reward: Ints) -> bool:
    """An A/B test gives a returning user the same arm, but seldom the same rare reward."""
    rewards = events[:, OUTCOME] & REWARD_MASK
    values, counts = np.unique(rewards, return_counts=True)
    is_rare = (rewards != 0) & (rewards != values[counts.argmax()])
    agreeing, compared = (is_rare[np.unique(at)].sum() for at in (with_same_reward, with_same_arm))
    return bool(agreeing >= 0.75 * compared)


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


def _span(numbers: Ints, places: Ints, at: Ints) -> slice:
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
