"""Tables of totals, as ad platforms export them: a row holds impressions, and how many paid."""

import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.columns import Coded, fold
from fastbandit.lists import Lists
from fastbandit.logs.log import Log
from fastbandit.logs.offers import Offers
from fastbandit.logs.shares import count_arms, fits
from fastbandit.logs.tabular.cells import Cells
from fastbandit.logs.tabular.numbers import read_counts, read_numbers
from fastbandit.logs.tabular.sheet import Sheet

MAX_EVENTS = 250_000_000
MAX_CELLS = 2_000_000_000  # events times columns read
_SUM_LABEL = re.compile(r"(grand |sub)?totals?( ?:.*)?", re.IGNORECASE)
_SUM_WORD = re.compile(r"\b(sub)?total", re.IGNORECASE)
_TRIALS = re.compile(
    r"impres|views|^(n|count|total)$|(^|[\W_])(sen[dt]s?|delivered|recipients|sessions|visit(or)?s"
    r"|users|reach|trials|exposures|displays|shown|served)($|[\W_])"
)
_UNLESS_EVENTS = "; if each row is one event, pass impressions=False (--impressions '')"


def read_totals(sheet: Sheet, is_named: bool, notes: list[str]) -> tuple[Floats, Floats]:
    """Each row's impressions and clicks. Rows that hold no events of their own leave the sheet."""
    shown, paid = sheet.cells["impressions"], sheet.cells["reward"]
    advice = "" if is_named else _UNLESS_EVENTS
    impressions = read_counts(shown)
    shown.require(~np.isnan(impressions), f"a whole number of impressions{advice}")
    clicks = read_counts(paid)
    is_sum = _sum_rows(sheet.cells["arm"], impressions, clicks)
    if is_sum.any():
        rows_sum = "a row that sums" if is_sum.sum() == 1 else f"{is_sum.sum():,} rows that sum"
        notes.append(f"Left out {rows_sum} up others: {shown.where(int(is_sum.argmax()))}.")
    clicks = np.where(is_sum, 0, clicks)
    shown.require((impressions > 0) | ~(clicks > 0), f"enough for the row's {paid.name!r}{advice}")
    paid.require(
        clicks <= impressions,
        f"a count from 0 to the row's {shown.name!r}. In a table of totals the reward is how many "
        f"impressions paid, such as clicks, and not a rate or a sum of money{advice}",
    )
    rows = np.flatnonzero((impressions > 0) & ~is_sum)
    impressions, clicks = impressions[rows], clicks[rows]
    sheet.keep(rows)
    return impressions, clicks


def holds_single_events(sheet: Sheet) -> bool:
    """Whether its column of impressions says that each row is one."""
    return bool((sheet.cells["impressions"].plain_numbers == 1).all())


def require_sign_of_totals(sheet: Sheet, totals: Sequence[tuple[Floats, Floats]]) -> None:
    """Single events have rewards of 0 and 1 too, and may count the user's earlier impressions."""
    if max(clicks.max(initial=0) for _, clicks in totals) == 1:
        name = sheet.cells["impressions"].name
        raise ValueError(
            f"{sheet.label} has a column {name!r}, but no reward is above 1{_ask(name)}"
        )


def refuse_unnamed_totals(sheet: Sheet, rewards: Floats) -> None:
    """Where the rewards could be counts out of an unused column, such as clicks out of views."""
    if "decision" in sheet.cells or sheet.details or rewards.max(initial=0) <= 1:
        return
    used = sheet.feature_columns
    names = [name for name in sheet.unused if name not in used and _TRIALS.search(fold(name))]
    if names and rewards.min() >= 0 and (rewards == np.rint(rewards)).all():
        for name in names:
            trials = np.zeros(1)
            with suppress(ValueError):
                trials = read_counts(sheet.load_column(name))
            if (rewards <= trials).all():
                raise ValueError(f"{sheet.label} has rewards that may count {name!r}{_ask(name)}")


def _ask(name: str) -> str:
    return f": if its rows are totals, pass impressions={name!r} (--impressions){_UNLESS_EVENTS}"


def drop_sum_row(sheet: Sheet, notes: list[str]) -> None:
    """In a table of single events: a last row that names no arm and adds up the rewards."""
    column = sheet.cells["arm"].distinct()
    if len(column) < 2 or "decision" in sheet.cells or sheet.details:
        return
    label, rows = _label(column.levels[column.codes[-1]]), len(column) - 1
    if (label and not _SUM_LABEL.fullmatch(label)) or column.codes[-1] in column.codes[:-1]:
        return
    rewards = np.full(rows + 1, np.nan)
    with suppress(ValueError):
        rewards = read_numbers(sheet.cells["reward"])
    if np.isclose(rewards[-1], rewards[:-1].sum()) and (label or np.count_nonzero(rewards) > 2):
        notes.append(f"Left out a row of totals: {sheet.cells['arm'].where(rows)}.")
        sheet.keep(np.arange(rows))
    elif label:
        notes.append("The last row is read as an event, but looks like a row of totals.")


def expand(table: Log, impressions: Floats) -> Log:
    """An event for each impression, from a log with a row's clicks as its reward."""
    events, notes = int(impressions.sum()), list(table.notes)
    contexts = table._contexts
    columns = len(table._columns) + 1 + (len(contexts) if isinstance(contexts, dict) else 0)
    columns += contexts.shape[1] if isinstance(contexts, np.ndarray) else 0
    if events > min(MAX_EVENTS, MAX_CELLS // columns):
        raise ValueError(
            f"the totals add up to {events:,} impressions; the limit is {MAX_EVENTS:,}, and "
            f"{MAX_CELLS:,} over all the columns read: read fewer rows or features"
        )
    if table._uniform and len(table) and not table._lists_candidates:
        _offer_by_time(table)
    if table._uniform and len(table) and (shares := _uneven_shares(table, impressions)) is not None:
        table._uniform, table._columns["propensities"] = False, shares
        notes.append(
            "The arms had uneven shares of the impressions, so those shares are the propensities. "
            "That holds only if the platform chose without regard to anything that is not read."
        )

    # Totals have no order, and a learning policy would be misled by any but a random one.
    times = np.zeros(len(table)) if table.timestamps is None else table.timestamps
    rows = np.argsort(times, kind="stable").astype(np.int32)
    counts = np.column_stack([impressions - table.rewards, table.rewards]).astype(np.int64)[rows]
    outcomes = np.column_stack([2 * rows, 2 * rows + 1]).astype(np.int32)  # a row, and if it paid
    codes = np.repeat(outcomes.ravel(), counts.ravel())
    cuts = np.flatnonzero(np.diff(times[rows]) > 0) + 1
    periods = np.split(codes, counts.sum(1).cumsum()[cuts - 1])
    # Seeded by its own figures, a period reads the same in every export, and unlike any other.
    for period, figures in zip(periods, np.split(counts, cuts), strict=True):
        if len(period) > 1:
            np.random.default_rng(zlib.crc32(figures.astype("<i8").tobytes())).shuffle(period)
    del table._columns["rewards"]
    log = table._with_rows(codes >> 1)
    log._columns["rewards"] = (codes & 1).astype(float)
    order = "a random order" + " within each time" * (table.timestamps is not None)
    log.notes = f"{len(table):,} rows of totals are read as {events:,} events, in {order}.", *notes
    return log


def _label(arm: object) -> str:
    return "" if arm is None else str(arm).strip(" -")


def _sum_rows(arms: Cells, impressions: Floats, clicks: Floats) -> NDArray[np.bool_]:
    column, counts = arms.distinct(), np.column_stack([impressions, clicks])
    labels = list(map(_label, column.levels))

    def where(test: Callable[[str], object]) -> NDArray[np.bool_]:
        return np.array([bool(test(text)) for text in labels], bool)[column.codes]

    is_dash = np.array(["-" in str(level) for level in column.levels], bool)[column.codes]
    is_blank = where(lambda text: not text)
    is_sum: NDArray[np.bool_] = where(_SUM_LABEL.fullmatch) | (is_blank & is_dash)

    # "Spring total" is a subtotal and "Total Gym" an ad: only the figures tell them apart.
    may_be_sum = (where(_SUM_WORD.search) | is_blank) & ~is_sum
    if may_be_sum.any():
        sums = np.vstack([[0, 0], np.cumsum(counts * ~(is_sum | may_be_sum)[:, None], axis=0)])
        before = sums[1:] - counts
        adds_up = (sums[np.searchsorted(sums[:, 0], before[:, 0])] == before).all(1)
        is_sum |= may_be_sum & ~np.isin(column.codes, column.codes[~adds_up])
    rest = impressions[~is_sum & ~is_blank].sum()
    is_sum |= is_blank & (impressions >= rest) & (rest > 0)

    # In any language, a first or last row that is exactly the sum of all the others.
    rows = np.flatnonzero(~is_sum & (impressions > 0))
    for row in rows[[-1, 0]] if len(rows) > 2 else ():
        is_alone = np.count_nonzero(column.codes == column.codes[row]) == 1
        is_sum[row] = is_alone and (2 * counts[row] == counts[rows].sum(0)).all()
    return is_sum


def _offer_by_time(table: Log) -> None:
    """Where ads came and went, the candidates are those with impressions at that time."""
    if table.timestamps is None:
        return
    shown = table._offers.shown()
    periods = _group([table.timestamps])
    own_periods, members = np.unique(np.column_stack([periods, shown.codes]), axis=0).T
    sizes = np.bincount(own_periods)
    if sizes.min() < len(shown.levels) and np.median(sizes[periods]) > 1:
        listed = Coded(shown.levels, members.astype(np.int32))
        pools = Lists(listed, np.append(0, sizes.cumsum()), periods.astype(np.int32))
        table._offers, table._lists_candidates = Offers.build(shown, pools), True


def _uneven_shares(table: Log, impressions: Floats) -> Floats | None:
    """None if the arms shared evenly. Otherwise each row's arm's share: of all impressions if it
    was steady, and else of those with the same time and features."""
    offers, contexts = table._offers, table._contexts
    arms = offers.shown().codes
    features = contexts.values() if isinstance(contexts, dict) else getattr(contexts, "T", ())
    groups = _group([offers.pool, table.timestamps, table.positions, *features])
    cells = _group([groups, arms])
    in_group, in_cell = np.bincount(groups, impressions), np.bincount(cells, impressions)
    firsts = np.unique(cells, return_index=True)[1]

    def explain(shares: Floats) -> bool:
        return fits(in_cell.astype(float), (in_group[groups] * shares)[firsts])

    counts, expected = count_arms(offers, None, impressions)
    if fits(counts, expected) and explain(1 / offers.sizes()):
        return None
    overall = counts[arms] / counts.sum()
    return overall if explain(overall) else in_cell[cells] / in_group[groups]


def _group(columns: Sequence[Any]) -> NDArray[np.intp]:
    """Numbers the rows, so that those equal in every column get one number."""
    keys = [c.codes if isinstance(c, Coded) else c for c in columns if c is not None]
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
