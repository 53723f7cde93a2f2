"""Reads Vowpal Wabbit's files into a Log."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fastbandit.columns import Coded, trimmed
from fastbandit.lists import Lists
from fastbandit.logs.lines import Lines, located
from fastbandit.logs.log import Log
from fastbandit.logs.sparse import Sparse, Vocabulary
from fastbandit.logs.vw.actions import NAMINGS, Actions, hashing_notes
from fastbandit.logs.vw.json_lines import JsonParser
from fastbandit.logs.vw.kinds import CB, JSON
from fastbandit.progress import progress_bar
from fastbandit.schema import MAX_WIDTH
from fastbandit.settings import whole_number
from fastbandit_kernels.vw import Parser
from fastbandit_kernels.vw_events import Events
from fastbandit_kernels.vw_features import SLACK

USUAL_WIDTH = 1024  # a linear policy of this width takes 4 MiB an arm


def read_vw(paths: list[Path], kind: str, features: Any, options: dict[str, Any]) -> Log:
    """`options` are those of `read_log` that were given."""
    _check_options(paths[0], kind, options)
    width = USUAL_WIDTH
    if features is not None:
        width = whole_number("features (a Vowpal Wabbit log's width)", features, 1, MAX_WIDTH)
    events, actions = Events(), Actions(options.get("arm", "position"))
    parser = (
        JsonParser(events, actions, reads_times="time" not in options)
        if kind == JSON
        else Parser(events, None if kind == CB else actions)
    )
    _parse(paths, parser, events)

    _refuse_if_mostly_faulty(events)
    notes = _notes(parser, events)
    if not events.shown:
        raise ValueError(" ".join([f"{paths[0]} has no labelled events to learn from.", *notes]))
    contexts = _contexts(events, width)
    notes += hashing_notes("The features", contexts.vocabulary)
    log = Log(
        Coded(list(events.arms), np.asarray(events.shown)),
        np.asarray(events.rewards),
        contexts,
        candidates=_candidates(events, isinstance(parser, Parser) and parser.is_eval),
        propensities=np.asarray(events.probabilities),
        **(_times_and_weights(parser) if isinstance(parser, JsonParser) else {}),
    )
    if kind != CB:
        log.arm_features, on_actions = actions.describe(log.arm_ids, events.originals, width)
        notes += on_actions
    log.notes = tuple(notes)
    return log


def _check_options(path: Path, kind: str, options: dict[str, Any]) -> None:
    for option, value in options.items():
        if option == "arm" and kind != CB:
            if value not in NAMINGS:
                raise ValueError(f"for {kind}, arm must be one of {NAMINGS}, got {value!r:.60}")
        elif (option, value) != ("time", False):
            raise ValueError(
                f"{path} is Vowpal Wabbit's {kind}, with no column for {option} to name"
            )


def _parse(paths: list[Path], parser: Parser | JsonParser, events: Events) -> None:
    lines = Lines(paths, SLACK)
    with progress_bar("Reading") as report:
        for path in paths:
            events.path = path
            # A blank line closes the file's last event.
            ending = bytearray(b"\n" * (SLACK + 1)), 0, 1
            for piece in chain(lines.of(path, events), [ending]):
                try:
                    parser.feed(*piece)
                except ValueError as error:
                    raise located(error, path, events.line - (piece is ending)) from None
                report(lines.share_read)


def _refuse_if_mostly_faulty(events: Events) -> None:
    """Then the log was written wrongly, and what Vowpal Wabbit makes of it is not what it means."""
    skipped, malformed = events.skipped, events.malformed
    faulty, total = skipped.count + malformed.count, skipped.count + len(events.shown)
    first = (skipped if skipped.count >= malformed.count else malformed).first
    if first and 2 * faulty > total:
        cause, path, line = first
        raise located(f"{cause} ({faulty:,} of {total:,} events are malformed)", path, line)


def _contexts(events: Events, width: int) -> Sparse:
    rows = events.rows
    names, bounds = Coded(rows.names, np.asarray(rows.codes)), np.asarray(rows.bounds)
    if events.unlabelled or events.others or events.skipped.count:  # with names of their own
        names = trimmed(names)
    vocabulary = Vocabulary(names.levels, width)
    return Sparse(vocabulary, bounds[:-1], bounds[1:], names.codes, np.asarray(rows.values))


def _candidates(events: Events, is_eval: bool) -> Lists | None:
    """A --cb line that lists no actions has the empty pool, and offers all that the log names."""
    pools = events.pools
    if pools == [()]:
        return None
    everything = sorted({*events.arms, *chain(*pools)})
    if is_eval:
        return Lists.of([everything], np.zeros_like(events.offered))
    offered = [pool or everything for pool in pools]
    used = trimmed(Coded(offered, np.asarray(events.offered)))
    return Lists.of(used.levels, used.codes)


def _times_and_weights(parser: JsonParser) -> dict[str, Any]:
    times, weights = np.asarray(parser.times), np.asarray(parser.weights)
    return {
        "timestamps": times if len(times) == len(weights) else None,
        "weights": weights if (weights > 1).any() else None,
    }


def _notes(parser: Parser | JsonParser, events: Events) -> list[str]:
    counts = {
        "Events without a label are left out": events.unlabelled,
        "Lines that hold no event are left out": events.others,
        "Feature values that are NaN or empty count as absent": events.rows.missing,
    }
    if isinstance(parser, JsonParser):
        untimed = len(parser.weights) - len(parser.times) if parser.has_times else 0
        counts["Events marked _skipLearn are left out"] = parser.not_to_learn
        counts["Times are left out, since some events have no ISO 8601 Timestamp"] = untimed
    else:
        counts["Costs of actions other than the logged one are left out"] = parser.other_costs
    notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
    for what, faults in (
        ("Events that Vowpal Wabbit would skip are left out", events.skipped),
        ("Malformed events are read as Vowpal Wabbit reads them", events.malformed),
    ):
        if faults.first:
            notes.append(f"{what}: {faults.count:,}. The first is at {located(*faults.first)}.")
    if isinstance(parser, Parser) and parser.is_eval:
        notes.append(
            "The action before each label is another policy's, for --eval: it is left out."
        )
    return notes
