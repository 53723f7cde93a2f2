"""Times, as seconds since 1970. Without a zone a time is UTC."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.logs.tabular.cells import Cells, joined
from fastbandit.logs.tabular.numbers import read_numbers
from fastbandit.logs.tabular.zones import to_utc

# %y comes before %Y, which would take 24 for the year 24.
_ORDERS = (["%d %m %y", "%d %m %Y"], ["%m %d %y", "%m %d %Y"], ["%y %m %d"])
_CLEAR_DATES = ["%Y %m %d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_PARTS = (
    r"^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(.*?)"
    r"(?:[ T,]+(\d\d?):(\d\d?)(?::(\d\d?(?:[.,]\d+)?))? ?(?:([AP])\.?M\b\.?)? ?(.*))?$"
)
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z| UTC|[-+](0\d|1[0-4])(:?[0-5]\d)?)?)?)?"
_DATE_LIKE = r"\d[-/]\w+[-/]\d|\d\.\d\d?\.\d|\d:\d|[A-Za-z]{3},? \d"
_EXAMPLE = "2024-01-31 09:30:00"


def read_times(parts: Sequence[Cells], advice: str) -> Floats:
    """One order of day and month must fit every file, so that one file can settle another."""
    by_part = [_readings(cells, advice) for cells in parts]
    best = min(
        range(len(_ORDERS)), key=lambda at: sum(np.isnan(part[at]).sum() for part in by_part)
    )
    for cells, readings in zip(parts, by_part, strict=True):
        cells.require(np.isfinite(readings[best]), f"a time such as {_EXAMPLE}{advice}")
    for other in range(len(_ORDERS)):
        if any(np.isnan(readings[other]).any() for readings in by_part):
            continue
        for cells, readings in zip(parts, by_part, strict=True):
            if (differ := readings[other] != readings[best]).any():
                problem = f"is ambiguous: which is the day and which the month? Write {_EXAMPLE}"
                cells.refuse(int(np.argmax(differ)), problem + advice)
    return joined([readings[best] for readings in by_part])


def doubts_on_unit(seconds: Floats, name: str) -> Iterator[str]:
    """A note where times that were read as seconds look like recent dates in another unit."""
    if len(seconds) and ((seconds > 36_000) & (seconds < 55_000)).all():
        yield f"{name!r} is read as seconds, but looks like a spreadsheet's day numbers."
    elif len(seconds) and any(_are_digits_of_dates(seconds, unit) for unit in (1, 1e4, 1e6)):
        yield f"{name!r} is read as seconds, but looks like dates such as 20240131."
    elif (seconds > 1e11).any():
        yield f"{name!r} is read as seconds, but looks like milliseconds or a finer unit."


def _are_digits_of_dates(values: Floats, unit: float) -> bool:
    return bool(values.min() >= 2e7 * unit and values.max() < 2.1e7 * unit) and bool(
        (values // unit % 10_000 <= 1231).all()
    )


def _readings(cells: Cells, advice: str) -> list[Floats]:
    """The column under each order of day, month and year, with NaN where that order fails."""
    if cells.holds_seconds:
        return [cells.plain_numbers] * len(_ORDERS)
    if not cells.is_number and np.isnan(cells.plain_numbers).any():
        iso = cells.floats(
            f"""if(regexp_full_match({cells.raw}, '{_ISO}'),
            epoch(try_cast({cells.raw} AS TIMESTAMPTZ)), NULL)"""
        )
        if not np.isnan(iso).any():
            return [iso] * len(_ORDERS)
        if (cells.floats(f"regexp_matches({cells.raw}, '{_DATE_LIKE}')") == 1).any():
            return _spelled_readings(cells)
    return [read_numbers(cells, f" of seconds or a time such as {_EXAMPLE}{advice}")] * len(_ORDERS)


def _spelled_readings(cells: Cells) -> list[Floats]:
    """DuckDB is given no zone, since it guesses at abbreviations and drops an offset's minutes."""
    database = cells.source.database
    split = database.store(
        f"""SELECT regexp_replace(p.day, '[-/., ]+', ' ', 'g') AS day, concat_ws(':', CASE
            WHEN p.half = '' THEN coalesce(try_cast(p.hour AS INTEGER), 0)
            WHEN p.hour::INTEGER > 12 THEN if(p.half = 'P', p.hour::INTEGER, 99)
            ELSE p.hour::INTEGER % 12 + if(p.half = 'P', 12, 0) END,
            lpad(p.minute, 2, '0'), if(p.second = '', '00', replace(p.second, ',', '.'))
        ) AS clock, p.zone FROM (SELECT regexp_extract(
            regexp_replace(upper({cells.text}), '[\\s\u00a0\u202f]+', ' ', 'g'), '{_PARTS}',
            ['day', 'hour', 'minute', 'second', 'half', 'zone']) AS p FROM {cells.table})"""
    )
    readings = [
        cells.floats(
            "if(year(day) BETWEEN 1000 AND 9999, epoch(try_cast(day || ' ' || clock AS TIMESTAMP)),"
            " NULL)",
            f"(SELECT try_strptime(day, {order + _CLEAR_DATES})::DATE AS day, clock FROM {split})",
        )
        for order in _ORDERS
    ]
    zones = cells.texts("coalesce(zone, '')", split)
    order = np.argsort(zones.codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(zones.codes[order])) + 1):
        zone, was_read = zones.levels[zones.codes[rows[0]]], _is_read(readings, rows)
        for reading in readings:
            reading[rows] = to_utc(reading[rows], zone)
        if (is_lost := was_read & ~_is_read(readings, rows)).any():
            cells.refuse(
                int(rows[is_lost.argmax()]),
                f"is no certain time: the zone {zone!r:.40} is unknown, or could mean more "
                "than one offset. Write the offset, as in +01:00",
            )
        if not was_read.all():  # it will be refused, however many more zones there are
            break
    return readings


def _is_read(readings: list[Floats], rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan([reading[rows] for reading in readings]).all(0))
