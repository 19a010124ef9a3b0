"""Time zones: reading one, and applying it to a whole column of wall-clock times."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from ebbing.kernels.interface import MICROS_PER_DAY, YEAR_1, YEAR_10000, Floats

_EPOCH = datetime(1970, 1, 1)
_SECONDS_PER_DAY = 86_400


def read_zone(tz: object) -> tzinfo:
    """Read a tzinfo, a name such as ``Europe/Paris``, or an offset such as ``+02:00``."""
    if tz is UTC:
        return UTC
    if isinstance(tz, tzinfo):
        # pytz's zones raise at a clock change, so take the standard library's of the same name.
        key = getattr(tz, "zone", None) or getattr(tz, "key", None)
        if key is None or (type(tz).__module__ == "zoneinfo" and key != "UTC"):
            return tz
        tz = key
    if not isinstance(tz, str):
        raise TypeError(f"tz is {tz!r}; it must be a tzinfo or a name such as 'Europe/Paris'")
    name = tz.strip().lower()
    if name in {"utc", "z"}:
        return UTC
    from zoneinfo import ZoneInfo, available_timezones  # slow to import

    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(tz.strip())
    except (ValueError, LookupError, OSError):
        known = {key.lower(): key for key in available_timezones()}
    if name in known:
        return ZoneInfo(known[name])
    if not known and not name.startswith(("+", "-")):
        raise ValueError(f"tz is {tz!r}, but this system has no time zones: pip install tzdata")
    raise ValueError(f"tz is {tz!r}; it must be a zone such as 'UTC', 'Europe/Paris' or '+02:00'")


def zone_name(tz: tzinfo) -> str | tzinfo:
    """Return text from which `read_zone` gets this zone back, where there is any."""
    if tz is UTC:
        return "UTC"
    if key := getattr(tz, "key", None):
        return str(key)
    return tz if tz.utcoffset(None) is None else _EPOCH.replace(tzinfo=tz).strftime("%z")


def to_utc(wall: Floats, tz: tzinfo) -> Floats:
    """Convert wall-clock times in a zone to UTC. The zone is asked for each day, not each row."""

    def offset(second: int) -> float:
        delta = tz.utcoffset(_EPOCH + timedelta(seconds=second)) or timedelta()
        return delta / timedelta(microseconds=1)

    def change_within(seconds: range, later: float) -> int:
        return seconds[bisect_left(seconds, True, key=lambda second: offset(second) == later)]

    known = wall[np.isfinite(wall)].clip(YEAR_1, YEAR_10000 - MICROS_PER_DAY)
    if tz.utcoffset(None) is not None or not len(known):
        return wall - offset(0)

    changes: list[float] = []
    offsets: list[float] = []
    for day in np.unique(np.floor(known / MICROS_PER_DAY)).tolist():
        seconds = range(int(day) * _SECONDS_PER_DAY, (int(day) + 1) * _SECONDS_PER_DAY)
        first, last = offset(seconds[0]), offset(seconds[-1])
        if not offsets or offsets[-1] != first:
            changes.append(seconds[0] * 1e6)
            offsets.append(first)
        if first != last:
            changes.append(change_within(seconds, last) * 1e6)
            offsets.append(last)
    table: Floats = np.array(offsets)
    return wall - table[np.searchsorted(changes[1:], wall, side="right")]
