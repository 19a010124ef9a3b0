"""Every kind of table and column gives the result of a plain list of dicts."""

import csv
import gc
import io
import sqlite3
from collections import defaultdict, namedtuple
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import pytz

import ebbing
from ebbing import Columns
from tests.helpers import NOW, TYPES, ago, memory, peak_bytes, python

ROWS = [
    memory(
        row,
        days_old=row % 70,
        created_at=ago(row * 3.5),
        similarity=row * 37 % 101 / 128,
        memory_type=TYPES[row % len(TYPES)],
        access_count=None if row % 5 == 0 else row % 3,
        last_accessed_at=ago(row % 20) if row % 4 == 1 else None,
        salience=None if row % 3 else 0.25,
        pinned=[False, None, True, False, False][row % 5],
        tier=["episodic", "episodic", None, "a tier with a long name"][row % 4],
        evicted_at=ago(31) if row % 7 == 0 else None,
    )
    for row in range(300)
]
NAMES = list(ROWS[0])
ARROW = pa.Table.from_pylist(ROWS)


def as_csv():
    file = io.StringIO()
    file.write("\ufeff" + ",".join(f"{name.title()} " for name in NAMES) + "\r\n")
    csv.writer(file).writerows(row.values() for row in ROWS)
    return list(csv.DictReader(io.StringIO(file.getvalue())))


def as_sqlite():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    db.execute(f"CREATE TABLE t ({', '.join(NAMES)})")
    values = [[str(v) if hasattr(v, "year") else v for v in row.values()] for row in ROWS]
    db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(NAMES))})", values)
    rows = db.execute("SELECT * FROM t").fetchall()
    db.close()
    return rows


def as_chunks(encode):
    batches = pa.concat_tables([ARROW.slice(0, 3), ARROW]).combine_chunks().slice(3).to_batches(41)
    columns = {name: [batch[name] for batch in batches] for name in NAMES}
    for name in ("memory_type", "tier"):
        columns[name] = [encode(chunk) for chunk in columns[name]]
    return pa.table({name: pa.chunked_array(chunks) for name, chunks in columns.items()})


TABLES = {
    "objects": lambda: (SimpleNamespace(**row) for row in ROWS),
    "named tuples": lambda: tuple(namedtuple("Row", NAMES)(**row) for row in ROWS),
    "sparse dicts": lambda: [
        defaultdict(list, {k: v for k, v in r.items() if v is not None}) for r in ROWS
    ],
    "CSV": as_csv,
    "sqlite3 rows": as_sqlite,
    "dict of lists": ARROW.to_pydict,
    "dict of arrays": lambda: {name: ARROW[name].to_numpy() for name in NAMES},
    "structured array": lambda: pd.DataFrame(ROWS).to_records(index=False),
    "pandas": lambda: pd.DataFrame(ROWS, index=range(300, 0, -1)),
    "pandas objects": lambda: pd.DataFrame(ROWS).astype(object),
    "pandas nullable": lambda: pd.DataFrame(ROWS).convert_dtypes(),
    "pandas categorical": lambda: pd.DataFrame(ROWS).astype("category"),
    "pandas on Arrow": lambda: ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda: pl.DataFrame(ROWS),
    "Polars categorical": lambda: pl.DataFrame(ROWS).cast(
        {"memory_type": pl.Categorical, "tier": pl.Categorical}
    ),
    "Arrow": lambda: ARROW,
    "Arrow batch": lambda: ARROW.to_batches()[0],
    "Arrow slices": lambda: as_chunks(lambda chunk: chunk.cast(pa.large_string())),
    "Arrow dictionaries": lambda: as_chunks(pa.Array.dictionary_encode),
}


@pytest.mark.parametrize("form", TABLES)
def test_every_table_form_gives_the_same_plan_and_order(form):
    def summary(make):
        plan = ebbing.plan_sweep(make(), now=NOW, max_evict_fraction=1)
        hits = ebbing.rerank(make(), now=NOW, k=50)
        return (
            str(plan),
            list(map(int, plan.evict)),
            [(h.adjusted_similarity, h.age_days) for h in hits],
        )

    assert summary(TABLES[form]) == summary(lambda: ROWS)


@pytest.mark.parametrize("form", ["pandas", "Polars", "Arrow", "dict of lists"])
def test_a_frame_s_rows_come_back_as_dicts(form):
    best = ebbing.rerank(TABLES[form](), now=NOW, k=1)[0].item
    expected = ebbing.rerank(ROWS, now=NOW, k=1)[0].item
    assert [best[name] for name in ("id", "created_at")] == [expected["id"], expected["created_at"]]


@pytest.mark.parametrize("empty", [[], {}, pd.DataFrame(), pl.DataFrame(), ARROW.slice(0, 0)])
def test_empty_tables_give_empty_results(empty):
    assert ebbing.rerank(empty) == []
    assert len(ebbing.plan_sweep(empty).evict) == 0


@pytest.mark.parametrize(
    "column",
    [
        np.ma.masked_array([2, -9, 0.5], [0, 1, 0]),
        np.ma.masked_array([2, 2, -9, 0, 0.5], [0, 0, 1, 0, 0])[::2],
        np.array([48, "NaT", 12], "m8[h]"),
        [timedelta(2), pd.NA, timedelta(hours=12)],
        pd.Series([2, None, 0.5], dtype="Float32"),
        pd.Series([2, None, 0.5], dtype="category"),
        pd.to_timedelta([2, None, 0.5], unit="D"),
        pl.Series([timedelta(2), None, timedelta(0.5)]),
        pl.Series([Decimal(2), None, Decimal("0.5")]),
        pa.array([2, None, 0.5], pa.float16()),
        pa.array([Decimal(2), None, Decimal("0.5")]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_nulls_in_any_column(column):
    assert (
        ebbing.retention_score(9, 3, column).tolist()
        == ebbing.retention_score(9, 3, [2, None, 0.5]).tolist()
    )
    with pytest.raises(ValueError, match=r"age_days\[1\]"):
        ebbing.retention_score(column)


@pytest.mark.parametrize("nulls", [pa.nulls(2), pl.Series([None, None]), pd.Series([np.nan] * 2)])
def test_a_column_of_nothing_but_nulls_suits_any_field(nulls):
    untyped = 0.9 + 0.1 / (1 + 365 / 7)
    assert ebbing.adjusted_similarity(1, 365, nulls).tolist() == pytest.approx([untyped] * 2)
    assert np.isnan(ebbing.days_since(nulls)).all()
    assert len(ebbing.top_k([1, 1], 0, where=nulls)) == 0


def test_zoned_columns_ignore_tz_and_naive_ones_follow_it(host_zone):
    naive = pd.Series(pd.to_datetime(["2026-06-01 09:00", None]))
    zoned = naive.dt.tz_localize("Asia/Tokyo")
    for convert in (pd.Series, pd.Index, pl.from_pandas, pa.array, list):
        np.testing.assert_array_equal(
            ebbing.days_since(convert(naive), now=NOW, tz="Asia/Tokyo"), [0.5, np.nan]
        )
        np.testing.assert_array_equal(
            ebbing.days_since(convert(zoned), now=NOW, tz="-08:00"), [0.5, np.nan]
        )
    for dates in (pa.array([NOW.date(), None]), pl.Series(["2026-06-01", None])):
        np.testing.assert_array_equal(ebbing.days_since(dates, now=NOW), [0.5, np.nan])


def test_type_names_in_any_form():
    kind = Enum("Kind", {"A": "decision", "B": "commitment"})
    for names in (
        [" Decision", "COMMITMENT\n"],
        np.array(["decision", "commitment"]),
        np.array([b"decision", b"commitment"]),
        np.array(["decision", "commitment"], "T"),
        list(kind),
        pl.Series(["decision", "commitment"], dtype=pl.Enum(["commitment", "x", "decision"])),
    ):
        assert ebbing.adjusted_similarity(1, 9999, names).tolist() == [0.7, 0.3]


def test_many_distinct_names():
    names = [f"a long shared beginning {n % 500} and a long shared end" for n in range(2000)]
    table = ebbing.DecayTable(
        {name: ebbing.Linear(9, n / 500) for n, name in enumerate(names[:500])}, names[0]
    )
    for form in (names, np.array(names), pa.array(names), pl.Series(names), table.encode(names)):
        scores = ebbing.adjusted_similarity(1, 9999, form, decay=table)
        assert scores.tolist() == [n % 500 / 500 for n in range(2000)]


def test_fields_by_path_position_and_function():
    pairs = [(SimpleNamespace(metadata={"at": ago(365), "a.b": "decision"}), 0.5)]
    columns = Columns(
        similarity=1, created_at="0.metadata.at", memory_type=lambda p: p[0].metadata["a.b"]
    )
    assert ebbing.rerank(pairs, now=NOW, columns=columns)[0].adjusted_similarity == 0.35
    rows = [{"s.core": 0.5, "meta": {"at": ago(365)}}]
    columns = Columns(similarity="s.core", created_at="meta.at", memory_type=lambda row: "decision")
    for table in (rows, pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)):
        assert ebbing.rerank(table, now=NOW, columns=columns)[0].adjusted_similarity == 0.35


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (
            [{"score": 1, "meta": {"created": 1}}],
            "similarity.*created_at.*score, meta, meta.created.*Columns",
        ),
        ({"similarity": [1, 2], "created_at": [NOW], "memory_type": [None]}, "equal length"),
        ({"similarity": 1, "created_at": NOW}, r"pass \[record\]"),
        ("hits", "not a table"),
        (None, "not a table"),
    ],
)
def test_bad_tables_are_refused(table, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ebbing.rerank(table)


@pytest.mark.compiled
def test_plain_buffers_are_not_copied_and_are_released():
    values = np.ma.masked_array(np.ones(1_000_000), np.arange(1_000_000) % 3 == 0)
    before = pa.total_allocated_bytes()
    arrow = pa.array(values)
    for column in (
        arrow,
        pa.chunked_array([arrow[:7], arrow[7:]]),
        pl.Series(arrow),
        pd.Series(values, dtype="Float64"),
    ):
        assert peak_bytes(lambda c=column: ebbing.retention_score(1, 1, c)) < 8.1e6
    del arrow, column
    gc.collect()
    assert pa.total_allocated_bytes() <= before


@pytest.mark.one_level
def test_pandas_and_polars_need_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import datetime, ebbing, pandas, polars
at = datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC)
rows = [{"similarity": 1.0, "memory_type": "decision", "created_at": at}]
for frame in (pandas.DataFrame(rows).convert_dtypes(), polars.DataFrame(rows)):
    print(ebbing.rerank(frame)[0].adjusted_similarity)
"""
    assert python(code).stdout.split() == ["0.7", "0.7"]


def test_columns_that_are_not_scored_come_back_whole():
    scored = {
        "similarity": [0.5, 0.9],
        "created_at": ["2026-01-01"] * 2,
        "memory_type": ["fact"] * 2,
    }
    item = ebbing.rerank({"query": "hello", **scored, "vector": np.eye(2), "none": None})[0].item
    assert (item["query"], item["vector"].tolist(), item["none"]) == ("hello", [0, 1], None)
    assert ebbing.rerank(pa.table(pl.DataFrame(scored)))[0].item["memory_type"] == "fact"
    assert ebbing.rerank(pd.DataFrame(scored, pd.Index(["a", "b"], name="id")))[0].item["id"] == "b"
    with pytest.raises(ValueError, match="id has 1 rows"):
        ebbing.rerank(scored | {"id": ["a"]})


def test_other_libraries_zones():
    times = np.array(["2026-03-29T12:00", "2026-10-25T02:30"], "M8[s]")
    expected = ebbing.days_since(times, now="2027-01-01T00:00Z", tz="Europe/Paris").tolist()
    for tz in (pytz.timezone("Europe/Paris"), dateutil.tz.gettz("Europe/Paris")):
        for form in (times, times.tolist()):
            assert ebbing.days_since(form, now="2027-01-01T00:00Z", tz=tz).tolist() == expected
        assert {Columns(tz=tz)} == {Columns.from_dict(Columns(tz=tz).to_dict())}


def test_a_category_that_no_row_has_is_not_judged():
    ratings = pd.Categorical(["helpful"], categories=["helpful", "skipped"])
    assert ebbing.salience_after_feedback(1, ratings).tolist() == [1.25]
