"""Time zones as files spell them. One that could mean two offsets is refused."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from fastbandit.aliases import Floats

# Hours east of UTC. Left out are such as BST, CST, IST and PST, which several regions use.
_ABBREVIATIONS = {
    **{"": 0, "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9},
    **{"AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9},
    **{"AKDT": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4},
}
# After an offset, Go, Java and JavaScript add the zone's name.
_OFFSET = re.compile(
    r"(?:UTC?|GMT)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d)(?::([0-5]\d))?)?"
    r"(?: [A-Z]+| \(.*\)|\[.*\])?"
)


def to_utc(local: Floats, zone: str) -> Floats:
    """Seconds since 1970 from a clock's, with NaN where the zone (in capitals) leaves doubt."""
    if zone in _ABBREVIATIONS:
        return local - 3600 * _ABBREVIATIONS[zone]
    if offset := _OFFSET.fullmatch(zone):
        hours, minutes, seconds = (int(part or 0) for part in offset.groups()[1:])
        return local - int(offset[1] + "1") * (3600 * hours + 60 * minutes + seconds)
    name = next((name for name in available_timezones() if name.upper() == zone), None)
    if name is None:
        return np.full(len(local), np.nan)
    quarters, places = np.unique(local // 900, return_inverse=True)  # clocks change on these
    offsets: Floats = np.array([_offset(ZoneInfo(name), 900 * at) for at in quarters.tolist()])
    return local - offsets[places]


def _offset(zone: ZoneInfo, local: float) -> float:
    """NaN in the hour that a change of the clocks repeats or skips."""
    if np.isnan(local):
        return np.nan
    clock = datetime(1970, 1, 1) + timedelta(seconds=local)
    first, second = zone.utcoffset(clock), zone.utcoffset(clock.replace(fold=1))
    return first.total_seconds() if first is not None and first == second else np.nan
