"""A call that reads only some rows must decide as if it had read them all."""

from datetime import timedelta, timezone

import numpy as np
import pytest

import ebbing
from ebbing import Columns, sql
from ebbing.testing.rows import START, ago, row
from tests.sql.test_drivers import url_for
from tests.sql.test_sweep import TIME_FORMS

pytestmark = pytest.mark.one_level

FORMS = TIME_FORMS | {
    "mixed zones": (
        "TEXT",
        lambda t: t.astimezone(timezone(timedelta(hours=t.second % 3 * 11 - 11))).isoformat(),
        {},
    )
}


def tenants(rng):
    """Owners whose uses have gaps, most of them in rows that are not due."""
    rows = []
    for owner in range(8):
        owned = {"user_id": f"u{owner}"} if owner % 2 else {"tenant": owner or None}
        away, size, cold_share = rng.choice([0, 0, 0, 20]), rng.integers(30, 70), rng.random()
        for _ in range(size):
            used = round(away + rng.uniform(-1.5, 130), 4)
            if rng.random() < cold_share:
                age = round(rng.uniform(20, 130), 4)
                each = row(len(rows), age, due_at=ago(2), created_at=ago(age + 9))
            else:
                each = row(len(rows), used, due_at=ago(-9), last_accessed_at=ago(used))
                each["created_at"] = ago(used + rng.choice([0, 5, -3]))
            if rng.random() < 0.15:
                each["evicted_at"] = ago(round(rng.uniform(0, 1) ** 2 * 60, 4))
            rows.append({"user_id": None, "tenant": None} | each | owned)
    return rows


@pytest.mark.parametrize("uses", ["accesses", "writes"])
@pytest.mark.parametrize("form", FORMS)
def test_a_sweep_with_due_at_is_plan_sweep_of_the_same_rows(db, form, uses):
    time, spell, options = FORMS[form]
    rows = tenants(np.random.default_rng(list(FORMS).index(form)))
    kind = "TIMESTAMP" if db.is_sqlite and time == "TIMESTAMPTZ" else time
    more = f", created_at {kind}, user_id TEXT, tenant INTEGER"
    db.create(rows, time=time, spell=spell, more=more)
    db.run("CREATE INDEX due ON memories (due_at)")
    stored = [each._asdict() for each in db.run("SELECT * FROM memories")]
    accessed = "last_accessed_at" if uses == "accesses" else None
    columns = Columns(due_at="due_at", last_accessed_at=accessed, **options)
    for idle_days, driver in (
        (7, "psycopg2"),
        (2.5, "pg8000"),
        (0.5, "psycopg"),
        (None, "psycopg"),
    ):
        url = db.url if db.is_sqlite else url_for(db, f"postgresql+{driver}")
        given = {"now": START, "columns": columns, "idle_days": idle_days}
        plan, expected = (
            sql.sweep(url, "memories", **given),
            ebbing.plan_sweep(stored, **given),
        )
        assert (plan.counts["read"] < len(rows)) == (idle_days != 0.5)
        for name in ("evict", "purge", "held"):
            assert sorted(getattr(plan, name)) == sorted(getattr(expected, name))
        assert (plan.braked, plan.idle_owners) == (expected.braked, expected.idle_owners)
        assert set(plan.holds) == set(expected.holds)
        due = [each["id"] for each in rows if each["due_at"] < START][::10]
        ages = [[p.explain(id).explanation.age_days for id in due] for p in (plan, expected)]
        assert ages[0] == pytest.approx(ages[1], abs=1e-6)
        assert "taken from: user_id, tenant" in str(plan)


def test_tombstones_wait_on_a_clock_that_unread_rows_keep(db, caplog):
    used = [row(id, last_accessed_at=ago(id), tenant="daily") for id in range(1, 100)]
    gone = [
        row(100, evicted_at=ago(10), tenant="daily"),
        row(101, evicted_at=ago(9), tenant="away"),
    ]
    db.create(used + gone, more=", tenant TEXT")
    with caplog.at_level("DEBUG", "ebbing.sql"):
        listed = sql.tombstones(db.url, "memories", now=START)
    assert listed == [(101, ago(9), "cold", ago(-30)), (100, ago(10), "cold", ago(-20))]
    assert caplog.messages == ["read 2 rows"]


@pytest.mark.parametrize("due_at", [None, "due_at"])
def test_an_owner_that_some_documents_have_is_found_and_spares_no_row(db, due_at):
    ann = '{"User_Id": "ann"}'
    rows = [row(id, 1, last_accessed_at=ago(id), due_at=ago(-9), meta=ann) for id in range(1, 60)]
    rows += [row(id, 1, last_accessed_at=ago(id - 99), meta="{}") for id in range(100, 160)]
    rows += [row(200, meta="{}"), row(201, meta='{"user_id": "away"}'), row(202, tenant="away too")]
    db.create(rows, more=", meta TEXT, tenant TEXT")
    columns = Columns(pinned="meta.pinned", due_at=due_at)
    plan = sql.sweep(db.url, "memories", apply=True, columns=columns)
    assert (plan.evict.tolist(), plan.spared.tolist(), plan.idle_owners) == ([200], [], 2)
