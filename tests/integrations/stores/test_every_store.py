"""What holds on every store, through its public adapter."""

import logging

import numpy as np
import pytest

import ebbing
from ebbing import Columns, DecayParams
from ebbing.backend import metadata as _metadata
from ebbing.ranking import fetched
from ebbing.testing import edits
from ebbing.testing.rows import START, ago, row, tombstone
from tests.integrations.stores.places import COSINES, delete_during_queries
from tests.sweep import accesses, test_backends

pytestmark = pytest.mark.one_level

BEST = np.argsort(-COSINES[:9]).tolist()  # the first nine ids, by similarity
SUBJECTS = Columns(subject="about", expires_at="expires_at")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_metadata, "PAGE_ROWS", 37)
    monkeypatch.setattr(_metadata, "WRITE_ROWS", 4)


def ids(hits):
    return [id for id, _ in hits]


def counts(place):
    return {id: n for id, each in place.everything().items() if (n := each.get("access_count"))}


class TestSweeps(test_backends.SweepBehaviour):
    @pytest.fixture(autouse=True)
    def _guessing_only_where_there_is_no_owner(self, request, place):
        if request.node.name.endswith("-guessed]") and "owner" in place.adapter._OWN_FIELDS:
            pytest.skip("LangGraph and mem0 have owners of their own")


class TestAccesses(accesses.AccessBehaviour):
    pass


class TestEdits(edits.EditBehaviour):
    pass


def test_a_search_goes_deep_enough_to_match_brute_force(place):
    """Only the least similar of the best 150 are new, and some of those are no longer true."""
    order = np.argsort(-COSINES).tolist()
    ages = {id: 900 if rank < 140 or rank > 150 else rank - 139 for rank, id in enumerate(order)}
    states = {
        order[140]: {"evicted_at": ago(1)},
        order[141]: {"expires_at": ago(1)},
        order[142]: {"expires_at": ago(-1)},
        order[3]: {"pinned": True},
    }
    place.put([row(id, created_at=ago(age), **states.get(id, {})) for id, age in ages.items()])
    decay = ebbing.Exponential(30, floor=0.1)
    place.wrap(decay=decay, baseline=0, columns=Columns(expires_at="expires_at"))
    expected = [order[3], *order[142:151]]
    scores = {id: COSINES[id] * 0.5 ** (ages[id] / 30) for id in expected[1:]}
    hits = place.search(10, now=ago(0))
    assert ids(hits) == expected
    assert dict(hits) == pytest.approx({order[3]: COSINES[order[3]]} | scores, abs=1e-4)


def test_a_search_records_an_access_to_the_hits_that_have_a_tier(place):
    first, pinned, kept, untiered, gone, last, missed = BEST[:7]
    place.wrap(decay=None).put(
        [
            row(first, tier=" Episodic"),
            row(pinned, pinned=True),
            row(kept, tier="semantic"),
            row(untiered, tier=None),
            tombstone(gone),
            row(last),
            row(missed),
        ]
    )
    assert ids(place.search(5)) == ids(place.search(5)) == [first, pinned, kept, untiered, last]
    assert counts(place) == {first: 1, pinned: 1, kept: 1, last: 1}
    assert list(place.sweep().evict) == [missed]


@pytest.mark.parametrize(
    ("options", "evicted", "recorded"),
    [
        ({"columns": Columns(tier=None)}, 3, 3),
        ({"params": {"episodic": DecayParams(), "working": DecayParams()}}, 2, 2),
        ({"record": False}, 1, 0),
    ],
)
def test_the_user_says_which_tiers_decay(place, options, evicted, recorded):
    place.put([row(BEST[0]), row(BEST[1], tier="working"), row(BEST[2], tier=None)])
    assert len(place.wrap(**options).sweep().evict) == evicted
    place.search(3)
    assert len(counts(place)) == recorded


@pytest.mark.parametrize("hit", [{}, {"pinned": True}, {"tier": "semantic"}], ids=str)
def test_a_search_sets_its_owner_s_clock_running(place, hit):
    place.put([row(BEST[0], **hit), *[row(id) for id in np.argsort(COSINES)[:11].tolist()]])
    assert place.wrap(decay=None).sweep().idle_owners == 1
    assert ids(place.search(1)) == BEST[:1]
    assert place.sweep(now=ago(-6)).idle_owners == 0


def test_writing_changes_nothing_else_and_embeds_nothing(place):
    place.put([row(id, colour="red", created_at=ago(100)) for id in BEST[:2]])
    place.wrap(record=False)
    before, hits, embedded = place.everything(), place.search(2), len(place.embeddings.texts)
    place.record_access(BEST[:1])
    place.sweep(apply=True)
    after = place.everything()
    assert after[BEST[0]].pop("access_count") == 1
    assert after[BEST[0]].pop("last_accessed_at")
    assert after[BEST[1]].pop("evicted_at")
    assert after == before
    assert place.restore(BEST[:2]) == [BEST[1]]
    assert len(place.embeddings.texts) == embedded
    assert dict(place.search(2)) == pytest.approx(dict(hits))
    assert place.explain(BEST[1]).cause == "recent"


def test_a_search_survives_a_failure_to_record(place, caplog):
    def refuse():
        raise PermissionError("the store is read-only")

    place.put([row(BEST[0])])
    place.before_write(refuse)
    with caplog.at_level(logging.WARNING, "ebbing"):
        assert ids(place.search(1)) == BEST[:1]
    assert "the store is read-only" in caplog.text
    assert counts(place) == {}


def test_a_key_that_resembles_a_field_stops_no_search_and_no_access(place):
    others = [{"access": "private"}, {"type": "preference"}, {"last_access": "web"}, {"pin": 1234}]
    place.put([row(id, **other) for id, other in enumerate(others)])
    assert sorted(ids(place.search(9))) == [0, 1, 2, 3]
    assert counts(place) == {0: 1, 1: 1, 2: 1, 3: 1}
    assert sorted(place.record_access(range(4), now=ago(-1))) == [0, 1, 2, 3]


def test_a_memory_with_a_key_named_access_is_kept_by_its_searches(place):
    place.put([row(id, access="private") for id in BEST[:2]])
    place.wrap(decay=None).search(1)
    assert BEST[0] not in place.sweep(apply=True).evict
    assert place.explain(BEST[0]).explanation.access_count == 1


def test_a_stored_value_that_cannot_be_read_fails_no_search(place, caplog):
    odd = [
        {"created_at": None},
        {"created_at": "last spring"},
        {"pinned": "msg-17"},
        {"memory_type": ["fact", "preference"]},
        {"evicted_at": "no"},
        {"expires_at": "when the lease ends"},
        {"tier": ["episodic"]},
        {"access_count": "often"},
    ]
    place.put([row(id, 1) for id in range(len(odd) + 1)])
    for id, fields in enumerate(odd):
        place.overwrite(id, fields)
    place.wrap(columns=Columns(expires_at="expires_at"))
    fetched._log_once.cache_clear()
    with caplog.at_level(logging.WARNING, "ebbing"):
        for _ in range(2):
            assert sorted(ids(place.search(20))) == list(range(len(odd) + 1))
    assert place.get(len(odd), "access_count") == 1
    (logged,) = [message for message in caplog.messages if "msg-17" in message]
    assert repr(place.id(2)) in logged
    assert "not recorded" not in caplog.text


@pytest.mark.parametrize("place", ["chroma", "mem0_chroma"], indirect=True)
@pytest.mark.parametrize("options", [{}, {"missing_age_days": 0}], ids=str)
def test_a_hit_that_chroma_is_deleting_is_left_out(place, monkeypatch, options):
    place.put([row(id) for id in BEST])
    delete_during_queries(monkeypatch, place.id(BEST[0]))
    assert ids(place.wrap(**options).search(3)) == BEST[1:4]


@pytest.mark.parametrize("gone", [{"evicted_at": ago(1)}, {"expires_at": ago(1)}], ids=min)
def test_porto_replaces_lisbon_even_when_it_is_hidden(place, gone):
    lisbon, other, porto = BEST[0], BEST[1], BEST[-1]
    place.put([row(lisbon, about="home"), row(other)])
    place.put([row(porto, 50, created_at=ago(50), about="Home", **gone)])
    assert ids(place.wrap(columns=SUBJECTS).search(9)) == [other]


def test_a_sweep_keeps_porto_while_lisbon_lives(place):
    lisbon = row(1, about="home", access_count=99, last_accessed_at=ago(1))
    place.put([lisbon, row(2, 50, created_at=ago(50), about="home"), row(3, 50, about="work")])
    assert list(place.wrap(columns=SUBJECTS, record=False).sweep(apply=True).evict) == [3]
    assert (place.explain(2).cause, ids(place.search(9))) == ("newest", [2])
    assert place.evict([2]) == [2]
    assert list(place.sweep(now=ago(-31)).purge) == [3]
    assert place.search(9) == []


@pytest.mark.parametrize("place", ["chroma", "qdrant"], indirect=True)
def test_a_guessed_owner_is_reported_and_its_rows_are_written(place):
    here = [row(id, user_id="here", last_accessed_at=ago(5 * id)) for id in range(12)]
    place.put([*here, row(20, user_id="away"), row(21), tombstone(22, user_id="here")])
    plan = place.sweep(apply=True)
    assert "owner is taken from: user_id" in str(plan).replace("'", "")
    assert (plan.idle_owners, list(plan.purge), list(plan.spared)) == (2, [22], [])
    assert 11 in plan.evict
    assert {20, 21} <= set(place.state()[0])
    assert place.restore(place.evict([20, 21])) == [20, 21]


def test_an_empty_store_gives_empty_answers(place):
    assert (place.search(3), place.sweep(apply=True).counts["read"]) == ([], 0)
    assert (place.restore([1]), place.record_access([1]), place.adapter.tombstones()) == (
        [],
        [],
        [],
    )


@pytest.mark.parametrize("place", ["mem0_qdrant", "chroma", "qdrant"], indirect=True)
def test_a_search_at_another_time_records_no_access_in_the_future(place):
    place.put([row(BEST[0], created_at=START, memory_type="fact")])
    ((_, score),) = place.search(1, now=ago(-9999))
    assert score == pytest.approx(0.5 * COSINES[BEST[0]], abs=1e-5)
    assert ebbing.days_since(place.get(BEST[0], "last_accessed_at"), now=ago(-9)) > 8.9
    assert place.search(1, until=ago(1)) == []
