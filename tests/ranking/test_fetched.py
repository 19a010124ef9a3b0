"""A value that an adapter's store holds never fails a search."""

import uuid

import pytest

from ebbing import Blend, Columns, DecayTable, rerank
from ebbing.ranking.fetched import Fetched
from tests.helpers import NOW, ago

COLUMNS = Columns(expires_at="expires_at", superseded="superseded", subject="subject")


def fetched(*records, own_days=None):
    ids = [str(uuid.uuid4()) for _ in records]
    own_time_of = None if own_days is None else lambda item: ago(own_days)
    return Fetched(ids, list(records), [0.8] * len(ids), id_of=str, own_time_of=own_time_of)


def ages(hits, columns=COLUMNS, **options):
    return sorted(hit.age_days for hit in rerank(hits, now=NOW, columns=columns, **options))


@pytest.mark.parametrize("value", ["msg-17", ["a"], {"a": 1}, 7])
@pytest.mark.parametrize(
    "field", ["pinned", "evicted_at", "superseded", "expires_at", "memory_type", "subject"]
)
def test_a_bad_value_hides_nothing(field, value):
    assert ages(fetched({"created_at": ago(1)}, {"created_at": ago(2), field: value})) == [1, 2]


def test_it_is_logged_once_with_the_id(caplog):
    hits = fetched({"created_at": ago(1), "pinned": "msg-17"})
    assert ages(hits) == ages(hits) == [1]
    (message,) = caplog.messages
    assert hits.items[0] in message
    assert "pinned" in message


def test_readable_values_beside_a_bad_one_keep_their_meaning():
    hits = fetched({"created_at": ago(1), "pinned": "x", "evicted_at": ago(1)}, {"created_at": "x"})
    assert ages(hits) == [0]


@pytest.mark.parametrize("record", [{}, {"created_at": None}, {"created_at": "last spring"}])
def test_the_store_s_own_time_stands_in_for_a_bad_one(record):
    assert ages(fetched(record, own_days=9)) == [9]
    dated = {"created_at": ago(1)}
    assert ages(fetched(dated, record | {"updated_at": ago(5)})) == [1, 5]
    assert ages(fetched(dated, record), missing_age_days=7) == [1, 7]
    assert ages(fetched(dated, record)) == [0, 1]


def test_an_undated_hit_replaces_no_other():
    hits = fetched({"created_at": ago(3), "subject": "home"}, {"subject": "home"})
    assert ages(hits) == [0, 3]


def test_a_bad_importance_is_the_highest():
    blend = Blend(DecayTable(), similarity_weight=0, recency_weight=0, importance_weight=1)
    hits = fetched(*[{"created_at": NOW, "rank": rank} for rank in (0.5, "high", None)])
    found = rerank(hits, decay=blend, columns=Columns(importance="rank"))
    assert [hit.adjusted_similarity for hit in found] == [1, 1, 0.5]


def test_a_fault_in_the_options_is_still_an_error():
    with pytest.raises(ValueError, match="no row has: created_at"):
        ages(fetched({"made": ago(1)}))
    with pytest.raises(ValueError, match='unit="ms"'):
        ages(fetched({"created_at": 1.76e12}))


def test_the_current_rows_are_those_that_a_search_would_not_drop():
    states = [{"evicted_at": ago(1)}, {}, {"expires_at": ago(1)}, {"superseded": "maybe"}]
    assert fetched(*states).current_rows(COLUMNS, NOW.timestamp() * 1e6) == [1, 3]
