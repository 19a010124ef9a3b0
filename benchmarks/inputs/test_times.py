from datetime import datetime, timedelta

import numpy as np

import ebbing
from benchmarks import data
from benchmarks.harness import OURS, race, sizes


@race(
    "`days_since`, {rows:,} {form}",
    {"NumPy": None},
    cases=[
        *sizes({"NumPy": 1}, form="float seconds"),
        {"rows": 1_000_000, "form": "integer seconds", "peers": {"NumPy": 1}},
        {"rows": 1_000_000, "form": "datetime64", "peers": {"NumPy": 1}},
    ],
)
def test_arrays(rows, form):
    seconds = data.SECONDS - data.hits(rows)[1] * data.DAY
    if form == "datetime64":
        times, now, day = (
            (seconds * 1e6).astype("M8[us]"),
            np.datetime64("2027-01-01"),
            np.timedelta64(1, "D"),
        )
    else:
        times, now, day = seconds.astype(float if "float" in form else int), data.SECONDS, data.DAY
    return {OURS: lambda: ebbing.days_since(times, now=now), "NumPy": lambda: (now - times) / day}


@race(
    "`days_since`, {rows:,} {form}",
    {"Python": None},
    cases=[
        {"rows": 100, "form": "ISO strings"},
        {"rows": 100_000, "form": "ISO strings", "peers": {"Python": 2}},
        {"rows": 100_000, "form": "datetimes", "peers": {"Python": 5}},
    ],
)
def test_objects(rows, form):
    times = [data.NOW - timedelta(age) for age in data.hits(rows)[1]]
    now, parse = data.SECONDS, datetime.fromisoformat
    if form == "datetimes":

        def plain():
            return [(now - time.timestamp()) / 86_400 for time in times]
    else:
        times = [time.isoformat() for time in times]

        def plain():
            return [(now - parse(time).timestamp()) / 86_400 for time in times]

    return {OURS: lambda: ebbing.days_since(times, now=data.NOW), "Python": plain}
