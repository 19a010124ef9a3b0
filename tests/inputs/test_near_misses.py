"""A key that was probably meant for a field saves its row, and an innocent key changes nothing."""

from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest

from ebbing import Columns, plan_sweep
from ebbing.sweep.documents import DocumentReader
from tests.helpers import NOW, ago, memory

pytestmark = pytest.mark.one_level

COLUMNS = Columns(superseded="superseded")
FIELDS = ["pinned", "superseded", "last_accessed_at", "access_count", "updated_at", "salience"]
LATELY = ago(1).isoformat()
PROTECTING = [
    ("pinned", "is_pinned", True),
    ("pinned", "Pin", "yes"),
    ("pinned", "pinned_by", "alice"),
    ("pinned", "pinned_at", LATELY),
    ("superseded", "superseded_by", "m-7"),
    ("last_accessed_at", "lastAccessed", LATELY),
    ("last_accessed_at", "access_time", ago(1).timestamp()),
    ("access_count", "accessCount", 5),
    ("updated_at", "last_updated", LATELY),
    ("salience", "saliency", 3.0),
]
INNOCENT = {
    "access": "private",
    "accessed_by": "bob",
    "accesses": 3,
    "updated_by": 17,
    "update": True,
    "pinned_note": "ask first",
    "is_pinned": False,
    "pinned_by": [],
    "pinned_at": None,
    "unpinned_at": LATELY,
    "ping": 12,
    "supersedes": "m-3",
    "success_count": 9,
    "accessCount": 0,
    "valence": 0.4,
    "saliency": "high",
    "created": LATELY,
}
CONTAINERS = {
    "dicts": list,
    "objects": lambda rows: [SimpleNamespace(**row) for row in rows],
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


def plan(extra, container="dicts", without=None):
    rows = [memory(id, superseded=False, created_at=ago(100)) for id in range(3)]
    rows[1] = {key: value for key, value in rows[1].items() if key != without} | extra
    return plan_sweep(CONTAINERS[container](rows), now=NOW, columns=COLUMNS)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("field", "key", "value"), PROTECTING)
def test_a_row_is_skipped_if_what_protects_it_is_under_a_near_miss(field, key, value, container):
    found = plan({key: value}, container, without=field)
    assert (list(found.evict), list(found.skipped)) == ([0, 2], [1])
    assert f"{field} is not set, but '{key}' is " in str(found.explain(1))


@pytest.mark.parametrize("container", CONTAINERS)
def test_innocent_keys_do_not_stop_a_row_from_being_swept(container):
    assert list(plan(INNOCENT, container, without="updated_at").evict) == [0, 1, 2]


def test_a_default_of_false_or_0_does_not_outweigh_a_near_miss():
    assert list(plan({"is_pinned": True}).skipped) == [1]
    assert list(plan({"accessCount": 5}).skipped) == [1]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_row_is_skipped_while_a_near_miss_is_later_or_higher_than_its_field(container):
    found = plan({"access_count": 1, "accessCount": 50}, container)
    assert (list(found.evict), list(found.skipped)) == ([0, 2], [1])
    assert "access_count is 1, but 'accessCount' is 50" in str(found.explain(1))
    assert list(plan({"last_updated": LATELY}, container).skipped) == [1]


def test_a_field_is_believed_if_it_says_as_much_as_its_near_miss():
    assert list(plan({"updated_at": ago(400), "last_updated": ago(500)}).evict) == [0, 1, 2]
    assert list(plan({"access_count": 2, "accessCount": 2}).skipped) == []
    assert plan({"pinned": True, "is_pinned": True}).explain(1).cause == "pinned"


def test_only_keys_beside_the_field_skip_a_row():
    rows = [
        memory(0, meta='{"pinned": false, "source": {"pinned": true}}', is_pinned=True),
        memory(1, meta='{"is_pinned": true}'),
    ]
    for table in (rows, pd.DataFrame(rows)):
        found = plan_sweep(table, now=NOW, columns=Columns(pinned="meta.pinned"))
        assert (list(found.evict), list(found.skipped)) == ([0], [1])


def test_a_key_that_another_field_reads_is_no_near_miss():
    columns = Columns(created_at="last_updated")
    rows = [memory(0), memory(1, updated_at=None, Last_Updated=ago(100))]
    assert list(plan_sweep(rows, now=NOW, columns=columns).evict) == [0, 1]


@pytest.mark.parametrize(("field", "key", "value"), PROTECTING)
def test_a_whole_sweep_is_refused_only_if_no_document_has_the_field(field, key, value):
    reader = DocumentReader(COLUMNS, FIELDS)
    first, second = reader.read([INNOCENT, {key: value}])[field]
    assert first is None
    assert repr(second).startswith(f"not set, but '{key}' is ")
    with pytest.raises(ValueError, match=f"{field}='{key}'"):
        reader.refuse_near_misses()
    reader.read([{field: None}])
    reader.refuse_near_misses()


def test_innocent_keys_do_not_stop_a_store_from_being_swept():
    reader = DocumentReader(COLUMNS, FIELDS)
    assert reader.read([INNOCENT]) == {field: [None] for field in FIELDS}
    reader.refuse_near_misses()
