"""Putting the columns of one or more tables together as a Log."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.columns import Coded
from fastbandit.lists import Lists
from fastbandit.logs.log import Log
from fastbandit.logs.tabular.cells import Cells, joined
from fastbandit.logs.tabular.database import open_database
from fastbandit.logs.tabular.dates import dates_that_matter
from fastbandit.logs.tabular.features import read_contexts
from fastbandit.logs.tabular.ids import doubts, id_typer, merge, read_labels
from fastbandit.logs.tabular.lists import merge_lists, read_lists
from fastbandit.logs.tabular.numbers import read_numbers
from fastbandit.logs.tabular.roles import Request, listing
from fastbandit.logs.tabular.sheet import Sheet
from fastbandit.logs.tabular.times import doubts_on_unit, read_times
from fastbandit.logs.tabular.totals import (
    drop_sum_row,
    expand,
    holds_single_events,
    read_totals,
    refuse_unnamed_totals,
    require_sign_of_totals,
)
from fastbandit.progress import progress_bar

_AN_ID = "an id (text or an integer)"
_UNREAD_TIME = "; to leave it unread, pass time=False (--time '')"


def assemble(tables: Sequence[Any], request: Request) -> Log:
    with progress_bar("Reading"), open_database() as database:
        sheets = [Sheet(database, table, request) for table in tables]
        if request.columns["impressions"] is None and all(
            "impressions" in sheet.cells and holds_single_events(sheet) for sheet in sheets
        ):
            request = replace(request, columns={**request.columns, "impressions": False})
            sheets = [Sheet(database, table, request) for table in tables]
        notes = _keep_shared_features(sheets) if request.features is None else []
        for sheet in sheets[1:]:
            _require_columns_of(sheets[0], sheet)
            _require_columns_of(sheet, sheets[0])
        return _build_log(sheets, request, notes)


def _keep_shared_features(sheets: Sequence[Sheet]) -> list[str]:
    """A service's files may differ in features, which its policy need not have checked."""
    if not all("decision" in sheet.cells for sheet in sheets):
        return []
    names = dict.fromkeys(name for sheet in sheets for name in sheet.features)
    partial = [name for name in names if any(sheet.feature(name) is None for sheet in sheets)]
    for sheet in sheets:
        sheet.features = {n: cells for n, cells in sheet.features.items() if n not in partial}
    return [f"Features that some files lack are left out: {listing(partial, 8)}."] * bool(partial)


def _require_columns_of(model: Sheet, sheet: Sheet) -> None:
    absent = [cells for role, cells in model.cells.items() if role not in (*sheet.cells, "weight")]
    absent += [cells for name, cells in model.features.items() if sheet.feature(name) is None]
    if absent:
        raise ValueError(f"{sheet.label} lacks the column {absent[0].name!r} of {model.label}")


def _build_log(sheets: Sequence[Sheet], request: Request, notes: list[str]) -> Log:
    totals = []
    if "impressions" in sheets[0].cells:
        is_named = request.columns["impressions"] is not None
        totals = [read_totals(sheet, is_named, notes) for sheet in sheets]
        if not is_named:
            require_sign_of_totals(sheets[0], totals)
    else:
        for sheet in sheets:
            drop_sum_row(sheet, notes)
    roles = [role for role in sheets[0].cells if role != "weight"]
    parts = {role: [sheet.cells[role] for sheet in sheets] for role in roles}
    is_written = any(sheet.details for sheet in sheets)
    shown = [read_labels(cells, is_written, _AN_ID) for cells in parts["arm"]]
    offered = [read_lists(cells, is_written) for cells in parts.get("candidates", ())]
    arms, candidates = _type_arms(shown, offered)
    rewards = joined([clicks for _, clicks in totals] or list(map(read_numbers, parts["reward"])))
    if not totals and request.columns["impressions"] is None:
        refuse_unnamed_totals(sheets[0], rewards[: len(shown[0])])
    impressions = joined([counts for counts, _ in totals]) if totals else None
    if (
        impressions is not None
        and "time" not in parts
        and request.columns["time"] is None
        and (dates := dates_that_matter(sheets, arms.codes, impressions, rewards))
    ):
        parts["time"] = dates
        sheets[0].unused.remove(name := dates[0].name)
        notes.append(f"{name!r} is read as the time, since some arms ran on better days.")
    notes.extend(doubts(arms.levels, parts["arm"][0].name))

    optional: dict[str, Any] = {}
    if "propensity" in parts:
        stated = joined([_propensities(cells) for cells in parts["propensity"]])
        was_uniform = all(sheet.details.get("uniform") for sheet in sheets)
        uniform = was_uniform and (stated == 1 / _pool_sizes(arms, candidates)).all()
        optional["propensities"] = "uniform" if uniform else stated
    else:
        optional["propensities"] = request.stated_propensity
    if any("weight" in sheet.cells for sheet in sheets):
        optional["weights"] = joined(list(map(_weights, sheets, map(len, shown))))
    if "position" in parts:
        optional["positions"] = joined([_positions(cells) for cells in parts["position"]])
    if "time" in parts:
        optional["timestamps"] = read_times(parts["time"], _UNREAD_TIME)
        notes.extend(doubts_on_unit(optional["timestamps"], parts["time"][0].name))
    if "decision" in parts:
        ids = [read_labels(cells, is_written, _AN_ID) for cells in parts["decision"]]
        optional["decision_ids"] = merge(ids, id_typer(ids))
    described = _latest_arm_features(sheets, shown, optional.get("timestamps"))
    contexts = read_contexts(sheets, request, notes)

    try:
        log = Log(
            arms, rewards, contexts, candidates=candidates, arm_features=described, **optional
        )
    except ValueError as error:
        raise _located(error, parts["arm"], shown) from None
    log.notes += tuple(notes)
    if impressions is not None:
        log = expand(log, impressions)
    if "propensity" not in parts:
        log._check_shares()
    return log


def _latest_arm_features(
    sheets: Sequence[Sheet], shown: Sequence[Coded], times: Floats | None
) -> dict[Any, Any]:
    """An arm may be described anew, and the files may be given in any order."""
    tables = [sheet.details.get("arm_features", {}) for sheet in sheets]
    if times is not None and any(tables):
        by_file = np.split(times, np.cumsum([len(arms) for arms in shown])[:-1])
        ends = [part.max(initial=-np.inf) for part in by_file]
        tables = [tables[at] for at in np.argsort(ends, kind="stable")]
    return dict(chain.from_iterable(table.items() for table in tables))


def _type_arms(shown: Sequence[Coded], offered: Sequence[Lists]) -> tuple[Coded, Lists | None]:
    typed = id_typer([*shown, *(part.members for part in offered)])
    return merge(shown, typed), merge_lists(offered, typed) if offered else None


def _pool_sizes(arms: Coded, candidates: Lists | None) -> Any:
    return max(len(arms.levels), 1) if candidates is None else candidates.sizes()


def _propensities(cells: Cells) -> Floats:
    values = read_numbers(cells)
    cells.require((values > 0) & (values <= 1), "a probability above 0 and at most 1")
    return values


def _weights(sheet: Sheet, rows: int) -> Floats:
    if "weight" not in sheet.cells:
        return np.ones(rows)
    values = read_numbers(sheet.cells["weight"])
    sheet.cells["weight"].require(values > 0, "a weight above 0")
    return values


def _positions(cells: Cells) -> Floats:
    advice = "; to leave it unread, pass position=False (--position '')"
    values = read_numbers(cells, advice)
    is_whole = (values == np.rint(values)) & (values >= 0) & (values < 2**31)
    cells.require(is_whole, f"a whole number from 0{advice}")
    return values


def _located(error: ValueError, parts: Sequence[Cells], shown: Sequence[Coded]) -> ValueError:
    """A Log's complaint about an event, with the event's file and line in place of its number."""
    if event := re.search(r"event (\d+)", str(error)):
        row = int(event[1])
        for cells, column in zip(parts, shown, strict=True):
            if row < len(column):
                complaint = str(error).replace(event[0], "this row", 1)
                return ValueError(f"{cells.where(row)}: {complaint}")
            row -= len(column)
    return error
