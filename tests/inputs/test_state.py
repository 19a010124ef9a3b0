"""Expiry, supersession and windows, in every container."""

import math
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ebbing.inputs.containers import as_column
from ebbing.inputs.state import read_expiry, read_superseded
from ebbing.inputs.times import to_instants
from ebbing.inputs.window import read_window

pytestmark = pytest.mark.one_level

PARIS = ZoneInfo("Europe/Paris")
LONG_DAY = date(2026, 10, 25)  # 25 hours in Paris


def micros(text):
    return datetime.fromisoformat(text).timestamp() * 1e6


def expiry(values, tz=UTC):
    return to_instants(read_expiry(as_column(values, "expires_at"), "s", tz))


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-10-25", None],
        [" 2026-10-25\r\n", ""],
        [b"2026-10-25", "1970-01-01"],
        [LONG_DAY, date.min],
        [np.datetime64("2026-10-25"), np.datetime64("NaT")],
        np.array(["2026-10-25", "NaT"], "M8[D]"),
        np.array(["2026-10-25", "1970-01-01"], "M8[D]"),
        np.array(["2026-10-25", ""]),
        pa.array([LONG_DAY, None]),
        pa.array([LONG_DAY, None], pa.date64()),
        pa.array([LONG_DAY, None]).dictionary_encode(),
        pl.Series([LONG_DAY, None]),
        pl.Series(["2026-10-25", None]),
        pd.Series([LONG_DAY, pd.NaT]),
        pd.Series([LONG_DAY, None], dtype="category"),
        pd.Series([LONG_DAY, None], dtype="date32[pyarrow]"),
    ],
    ids=lambda dates: type(dates).__name__,
)
def test_a_bare_date_lasts_to_the_end_of_its_day(dates):
    np.testing.assert_array_equal(expiry(dates), [micros("2026-10-26T00:00Z"), np.nan])
    np.testing.assert_array_equal(expiry(dates, PARIS), [micros("2026-10-25T23:00Z"), np.nan])


def test_a_time_at_midnight_is_no_bare_date():
    start = micros("2026-10-25T00:00Z")
    assert expiry(["2026-10-25T00:00", datetime(2026, 10, 25), start / 1e6]).tolist() == [start] * 3
    assert expiry(np.array(["2026-10-25"], "M8[s]")).tolist() == [start]
    assert expiry(["9999-12-31"])[0] > micros("9999-01-01T00:00Z")


def test_a_memory_is_current_until_the_time_at_which_it_is_superseded():
    now = datetime(2026, 6, 1, tzinfo=UTC)
    cases = {
        1: [True, "Yes", 1, now, "2020-01-01", now.timestamp() - 1, str(int(now.timestamp()))],
        0: [
            False,
            "f",
            now + timedelta(microseconds=1),
            "2030-01-01",
            "infinity",
            2e9,
            None,
            "",
            pd.NaT,
            pd.NA,
        ],
        -math.inf: ["maybe", 2, "2026-13-01", [1]],
    }
    for expected, values in cases.items():
        flags = read_superseded(values, "s", UTC, now.timestamp() * 1e6)
        np.testing.assert_array_equal(flags, [expected] * len(values))
    times = [datetime(2020, 1, 1), datetime(2030, 1, 1), None]
    for column in (pl.Series(times), pd.Series(times), pa.array(["true", "2030-01-01", None])):
        flags = read_superseded(as_column(column, "superseded"), "s", UTC, now.timestamp() * 1e6)
        np.testing.assert_array_equal(flags, [1, 0, 0])


def test_a_window_holds_both_ends_and_the_whole_of_a_bare_last_day():
    assert read_window(None, None, "s", UTC) == (-math.inf, math.inf)
    assert read_window(LONG_DAY, "2026-10-25", "s", PARIS) == (
        micros("2026-10-24T22:00Z"),
        micros("2026-10-25T23:00Z") - 1,
    )
    assert read_window(1.8e12, 1.8e12, "ms", UTC) == (1.8e15, 1.8e15)
    with pytest.raises(ValueError, match="since is '2026-10-26', which is after until"):
        read_window("2026-10-26", "2026-10-25", "s", UTC)
    with pytest.raises(ValueError, match="until is '01/02/2026'"):
        read_window(None, "01/02/2026", "s", UTC)
