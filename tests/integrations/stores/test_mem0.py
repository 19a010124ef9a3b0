"""`DecayMemory` on what mem0 wrote itself."""

import hashlib
import json

import numpy as np
import pytest
from mem0 import Memory

import ebbing
from ebbing import Columns
from ebbing.integrations.mem0 import DecayMemory
from ebbing.testing.rows import ago, row, tombstone
from tests.integrations.stores import places
from tests.integrations.stores.places import COSINES, VECTORS

pytestmark = pytest.mark.one_level

ADA = {"user_id": "ada"}
OLD = {"tier": "episodic", "created_at": ago(100).isoformat()}


def add(memory, number, user_id="ada", **keywords):
    return memory.add(f"memory {number}", user_id=user_id, infer=False, **keywords)["results"][0][
        "id"
    ]


def texts(found):
    return [each["memory"] for each in found["results"]]


def test_results_have_mem0_s_form_and_the_cosine_on_either_store(mem0):
    for number in range(4):
        add(mem0.adapter, number, metadata={"odd": number % 2} if number else None)
    add(mem0.adapter, 4, "bob")
    theirs = mem0.memory.search("query", filters=ADA)["results"]
    ours = mem0.adapter.search("query", filters=ADA)["results"]
    assert [each.pop("score") for each in ours] == pytest.approx(-np.sort(-COSINES[:4]), abs=1e-5)
    lowest = [each.pop("score") for each in theirs][-1]
    assert ours == theirs
    assert len(texts(mem0.adapter.search("query", filters=ADA, threshold=lowest + 1e-4))) == 3
    found = mem0.adapter.search("query", filters=ADA | {"odd": 0}, explain=True)
    assert (texts(found), "score_details" in found["results"][0]) == (["memory 2"], True)
    assert texts(mem0.adapter.search("query", filters=ADA, top_k=0)) == []
    assert mem0.adapter.sweep(apply=True, now=ago(-0.5)).counts["evict"] == 0
    assert len(mem0.adapter.sweep(now=ago(-99), columns=Columns(tier=None)).evict) == 5
    with pytest.raises(ValueError, match="filters must contain"):
        mem0.adapter.search("query")


def test_a_deep_search_embeds_its_query_once_and_a_reranker_comes_last(mem0):
    class Backwards:
        def rerank(self, query, results, top_k):
            return results[::-1]

    mem0.put([row(id, tier=None, memory_type="fact") for id in range(200)])
    hits = mem0.wrap(baseline=0).search(3)
    assert mem0.embeddings.texts == ["query"]
    mem0.memory.reranker = Backwards()
    assert [id for id, _ in mem0.search(3, rerank=True)] == [id for id, _ in hits][::-1]
    mem0.memory.reranker.rerank = None  # mem0 goes on without a reranker that fails
    assert [id for id, _ in mem0.search(3, rerank=True)] == [id for id, _ in hits]


def test_a_purge_leaves_no_text_in_the_history_or_the_entities(mem0):
    gone, kept = (add(mem0.memory, number, metadata=OLD) for number in (1, 2))
    entity = {"data": "memory 1", "linked_memory_ids": [gone]} | ADA
    mem0.memory.entity_store.insert(vectors=[VECTORS[1].tolist()], ids=[gone], payloads=[entity])
    mem0.memory._entity_store = None  # as in a process that only sweeps
    mem0.adapter.record_access(kept)
    mem0.adapter.sweep(apply=True)
    assert [len(mem0.adapter.history(id)) for id in (gone, kept)] == [1, 1]
    at_once = ebbing.DecayParams(hard_delete_after_days=0)
    assert list(mem0.adapter.sweep(apply=True, params=at_once).purge) == [gone]
    assert (mem0.memory.get(gone), len(mem0.memory.history(kept))) == (None, 1)
    assert b"memory 1" not in mem0.memory.db.connection.serialize()
    assert mem0.memory.entity_store.list(ADA)[0] == []


def test_get_and_get_all_hide_tombstones_and_update_revives_one(mem0):
    mem0.put([tombstone(id) for id in range(30)] + [row(id) for id in range(30, 35)])
    memory = mem0.adapter
    assert texts(memory.get_all(filters=ADA, top_k=3)) == [f"memory {id}" for id in (30, 31, 32)]
    assert memory.get(mem0.id(0)) is None
    assert memory.get(mem0.id(30))["memory"] == "memory 30"
    assert [mem0.get(id, "access_count") for id in (30, 31)] == [1, None]
    memory.update(mem0.id(0), "memory 99")
    memory.update(mem0.id(30), metadata={"pinned": True})
    assert memory.get(mem0.id(0))["memory"] == "memory 99"
    assert (mem0.get(30, "access_count"), mem0.explain(30).cause) == (1, "pinned")


def test_a_fact_that_is_told_again_is_not_dropped_as_its_tombstone_s_duplicate(mem0):
    mem0.put([tombstone(1, hash=hashlib.md5(b"memory 1").hexdigest())])
    mem0.model.responses = [json.dumps({"memory": [{"text": "memory 1"}]})]
    assert texts(mem0.memory.add("Once more", user_id="ada")) == []
    assert texts(mem0.adapter.add("Once more", user_id="ada")) == ["memory 1"]
    assert texts(mem0.adapter.add("Once more", user_id="ada")) == []


def test_an_add_passes_over_a_memory_that_chroma_is_deleting(on_mem0_chroma, monkeypatch):
    place = on_mem0_chroma.wrap()
    place.put([row(1), row(2)])
    places.delete_during_queries(monkeypatch, place.id(1))
    place.model.responses = [json.dumps({"memory": [{"text": "memory 3"}]})]
    assert texts(place.adapter.add("Something new", user_id="ada")) == ["memory 3"]


def test_mem0_s_own_time_stands_in_and_odd_metadata_fails_no_call(mem0):
    odd = {"memory_type": "fact", "said_at": "last spring", "evicted_at": "no", "type": "note"}
    id = add(mem0.memory, 1, metadata=OLD | odd)
    memory = mem0.wrap(columns=Columns(created_at="said_at")).adapter
    (found,) = memory.search("query", filters=ADA)["results"]
    assert found["score"] == pytest.approx(COSINES[1] * (1 - 100 / 365), abs=1e-4)
    assert texts(memory.get_all(filters=ADA)) == [memory.get(id)["memory"]] == ["memory 1"]


def test_mem0_s_own_expiry_is_the_expiry(mem0):
    past, today = (f"{ago(days):%Y-%m-%d}" for days in (1, -0.1))
    gone = add(mem0.memory, 1, expiration_date=past)
    add(mem0.memory, 2, expiration_date=today)
    memory = mem0.adapter
    assert texts(memory.search("query", filters=ADA)) == ["memory 2"]
    assert len(texts(memory.search("query", filters=ADA, show_expired=True))) == 2
    assert list(memory.sweep(apply=True).evict) == [gone]
    assert texts(memory.get_all(filters=ADA, show_expired=True)) == ["memory 2"]
    memory.restore(gone)
    assert len(texts(mem0.memory.get_all(filters=ADA))) == 2


@pytest.mark.parametrize("columns", [{}, {"expires_at": "until"}], ids=str)
def test_porto_replaces_lisbon_after_mem0_s_own_expiry(mem0, columns):
    add(mem0.memory, 1, metadata=OLD | {"about": "home"})
    add(mem0.memory, 2, metadata={"about": "home"}, expiration_date=f"{ago(2):%Y-%m-%d}")
    add(mem0.memory, 3, expiration_date=f"{ago(-9):%Y-%m-%d}")
    memory = mem0.wrap(columns=Columns(subject="about", **columns)).adapter
    assert texts(memory.search("query", filters=ADA)) == ["memory 3"]


def test_a_sweep_can_keep_to_one_user(mem0):
    mem0.put([row(id, user_id="bob" if id < 6 else "ada") for id in range(12)])
    assert list(mem0.sweep(within={"user_id": "bob"}, idle_days=None).evict) == list(range(6))


def test_an_absent_agent_or_run_loses_nothing_though_a_user_has_its_id(mem0):
    mem0.put([row(id, agent_id="ada", last_accessed_at=ago(5 * id)) for id in range(12)])
    absent = [{"agent_id": "ada"}, {"agent_id": "ada", "run_id": "x"}, {"run_id": "ada"}]
    added = [add(mem0.memory, 99, user_id=None, metadata=OLD, **owner) for owner in absent]
    plan = mem0.sweep(apply=True)
    assert (plan.counts["read"], plan.idle_owners, plan.evict.max()) == (15, 2, 11)
    assert set(added) <= set(mem0.adapter.sweep(idle_days=None).evict)


def test_vectors_that_are_not_of_unit_length_keep_mem0_s_score_in_a_subclass(on_mem0_chroma):
    class Subclass(Memory):
        def search(self, query, **keywords):
            return super().search(query, **keywords)

    memory = on_mem0_chroma.memory
    memory.__class__ = Subclass
    memory.embedding_model.embed = lambda text, _: [len(text), 0.0]
    memory.add("short", user_id="ada", infer=False)
    (found,) = DecayMemory(memory).search("longest", filters=ADA)["results"]
    assert found["score"] == pytest.approx(1 / (1 + 2**2))


def test_on_another_vector_store_only_searches_work(tmp_path, caplog):
    place = places.Mem0Place(
        "faiss", path=str(tmp_path), embedding_model_dims=places.DIM, distance_strategy="cosine"
    ).wrap()
    add(place.adapter, 1, metadata=OLD | {"memory_type": "fact"})
    caplog.clear()
    assert place.search(1)[0][1] == pytest.approx(COSINES[1] * (1 - 100 / 365), abs=1e-4)
    assert "not recorded" not in caplog.text
    with pytest.raises(NotImplementedError, match="faiss.*needs one of: qdrant, chroma"):
        place.sweep()
