"""Keeps the events that a policy has learnt from out of the logs that judge it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.same_events import (
    CONTEXT,
    LABEL,
    OUTCOME,
    Ints,
    Mask,
    match,
    match_by_row_number,
    span,
)
from fastbandit.evaluation.traffic import require_propensities, slate_numbers
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit_kernels import event_matching as matching
from fastbandit_kernels.event_matching import BY_ID, BY_ROW, BY_TIME, LABEL_MASK
from fastbandit_kernels.training_sample import TrainingSample

SHORTEST_UNIQUE_ID = 16  # shorter decision ids may be counters, which start again in each log
FEWEST_TO_PROBE = 10_000
ENCODED_CELLS = 1 << 22


def without_training_events(targets: Mapping[str, Any], log: Log) -> tuple[Log, Mask | None]:
    """The events that no policy among the targets has learnt from, and their rows; None for all.

    The log's notes say what was left out.
    """
    found, trained, notes = [], [], []
    for name, policy in targets.items():
        if not isinstance(policy, Policy):
            continue
        title = name or "the policy"
        if (own := training_rows(policy, log)).any():
            found.append(own)
            trained.append(title)
        if policy._training_sample.is_partial:
            notes.append(
                f"Versions before 0.4 kept no record of what {title} learnt: "
                "judge it only on later events."
            )
    learnt, who = np.any(found, 0), " or ".join(trained)
    if trained and learnt.all():
        raise ValueError(
            f"{who} has learnt from events all through this log, which would flatter it: judge it "
            "on later events, or fit it on an earlier part of the log and judge it on the rest"
        )
    if trained:
        notes.append(f"Left out the {learnt.sum():,} events among which {who} has learnt.")
    if not notes:
        return log, None
    kept = log[~learnt] if trained else log[:]
    kept.notes = (*log.notes, *notes)
    return kept, ~learnt if trained else None


def training_rows(policy: Policy, log: Log) -> Mask:
    """The rows from the first that the policy has learnt to the last, with a margin."""
    if not len(log) or not len(policy._training_sample) or not _may_hold(log, policy):
        return np.zeros(len(log), bool)
    exported = policy._training_sample.export().astype(np.int64)
    sample, numbers = exported[:-1], exported[:, 0]
    rows = _fingerprints(log, policy, sample[:, 1 + LABEL])
    surprise = -np.log(require_propensities(log))
    # `fit` goes by time, but a user's own batches go by the rows as they stand.
    orders: list[Ints | slice] = [slice(None)]
    if (times := log.timestamps) is not None and (times[1:] < times[:-1]).any():
        orders.append(np.argsort(times, kind="stable"))
    found = []
    for order in orders:
        places, at = match(sample, rows[order], surprise[order], _has_unique_ids(log))
        if not len(at):
            numbered = _labels(log, {BY_ROW}, order)
            places, at = match_by_row_number(sample, rows[order], surprise[order], numbered)
        if len(at):
            found.append(learnt := np.zeros(len(log), bool))
            learnt[np.arange(len(log))[order][span(numbers, places, at)]] = True
    learnt = min(found, key=np.count_nonzero, default=np.zeros(len(log), bool))
    slates = slate_numbers(log) if found else None
    return learnt if slates is None else np.isin(slates, slates[learnt])


def label_batch(sample: TrainingSample, batch: Log) -> None:
    """Gives the events that it has just counted their decision ids, times or row numbers."""
    sample.label_since(
        sample.learnt - len(batch), partial(_labels, batch, {BY_ID, BY_TIME, BY_ROW})
    )


def note_batch(sample: TrainingSample, batch: Log, contexts: Floats) -> None:
    """Counts every event of a log as learnt. `contexts` are encoded as the policy sees them."""
    offers, rewards = batch._offers, np.ascontiguousarray(batch.rewards)
    sample.note_rows(offers.ids, offers.place, rewards, contexts, None, offers)
    label_batch(sample, batch)


def _labels(log: Log, kinds: set[int], rows: Ints | slice = slice(None)) -> Ints:
    """Of the first of these kinds that the log has, or zeros."""
    if BY_ID in kinds and (ids := log._columns.get("decision_ids")) is not None:
        return matching.id_labels(ids[rows].tolist())
    if BY_TIME in kinds and log.timestamps is not None:
        return matching.time_labels(np.ascontiguousarray(log.timestamps[rows]))
    rows = np.arange(len(log))[rows] if isinstance(rows, slice) else rows
    if BY_ROW not in kinds:
        return np.zeros_like(rows)
    numbers = range(len(log)) if log._row_numbers is None else log._row_numbers
    own = numbers.start + numbers.step * rows if isinstance(numbers, range) else numbers[rows]
    return own * (LABEL_MASK + 1) + BY_ROW


def _has_unique_ids(log: Log) -> bool:
    ids = log[:1].decision_ids
    return ids is not None and len(str(ids[0])) >= SHORTEST_UNIQUE_ID


def _encoded(log: Log, policy: Policy) -> Iterator[Floats]:
    step = ENCODED_CELLS // (policy._schema.width if policy._schema else 1)
    for start in range(0, len(log), step):
        yield log[start : start + step]._encode(policy._schema)


def _may_hold(log: Log, policy: Policy) -> bool:
    """A quick look, since a full search takes as long as a replay.

    It misses only an overlap of a few sampled events, which nothing but their ids could prove.
    """
    if len(log) < FEWEST_TO_PROBE or log.propensity_kind == "conditional":
        return True
    sample = policy._training_sample
    return any(matching.probe_contexts(contexts, sample) for contexts in _encoded(log, policy))


def _fingerprints(log: Log, policy: Policy, sampled_labels: Ints) -> Ints:
    rows, shown = np.empty((len(log), 3), np.int64), log._offers.shown()
    rows[:, CONTEXT] = np.concatenate(list(map(matching.context_hashes, _encoded(log, policy))))
    rewards = np.ascontiguousarray(log.rewards)
    rows[:, OUTCOME] = matching.outcome_hashes(shown.levels, shown.codes, rewards)
    rows[:, LABEL] = _labels(log, set((sampled_labels & LABEL_MASK).tolist()) - {BY_ROW})
    return rows
