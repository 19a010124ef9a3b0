"""Qdrant as it runs in production. `HostedQdrant` stands in for a server."""

import asyncio
import uuid
from datetime import timedelta, timezone

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, models

from ebbing import Columns
from ebbing.integrations.qdrant import DecayCollection, _conditions
from ebbing.testing.rows import START, ago, row, tombstone
from tests.integrations.stores.hosted_qdrant import CLOUD, HostedQdrant, Refused
from tests.integrations.stores.places import COSINES, DIM, QUERY, VECTORS, QdrantPlace

pytestmark = pytest.mark.one_level

BEST = np.argsort(-COSINES).tolist()
RRF = models.FusionQuery(fusion="rrf")
COSINE = models.VectorParams(size=DIM, distance="Cosine")
INDEXES = {"tier": "keyword", "pinned": "bool", "salience": "float", "access_count": "integer"}
INDEXES |= dict.fromkeys(["created_at", "updated_at", "last_accessed_at", "evicted_at"], "datetime")
TIGHT = {"max_query_limit": 7, "filter_max_conditions": 40, "condition_max_size": 2}


@pytest.fixture(autouse=True)
def forget_warnings():
    _conditions.warn_once.cache_clear()


def hosted(rows, **settings):
    server = HostedQdrant(**settings)
    place = QdrantPlace(server.local)
    place.put(rows)
    return server, place, DecayCollection(server, "memories")


def point(id, **payload):
    return models.PointStruct(id=id, vector=QUERY.tolist(), payload=payload)


def ids(hits):
    return [hit.item.id for hit in hits]


@pytest.mark.parametrize(
    "settings",
    [
        CLOUD,
        CLOUD | {"indexes": INDEXES},
        CLOUD | {"indexes": dict.fromkeys(INDEXES, "keyword")},
        TIGHT,
        {"condition_max_size": 3, **CLOUD},
        {"filter_max_conditions": 1},
        {"shard_of": lambda id: ["eu", "us", 0][id % 3]},
    ],
    ids=["cloud", "indexed", "keywords", "tight", "short lists", "one condition", "sharded"],
)
def test_a_whole_life_within_a_server_s_rules(settings):
    rows = [*map(row, range(9)), *map(tombstone, range(9, 14))]
    _, place, memories = hosted(rows + [row(id, 1) for id in range(14, 40)], **settings)
    plan = memories.sweep(apply=True, idle_days=None)
    assert (sorted(plan.evict), sorted(plan.purge)) == ([*range(9)], [*range(9, 14)])
    assert sorted(memories.restore(range(5))) == [*range(5)]
    live = [*range(5), *range(14, 40)]
    hits = memories.search(QUERY, k=40, decay=None)
    assert (ids(hits), hits.exact) == ([id for id in BEST if id in live], True)
    counts = {id: payload.get("access_count") for id, payload in place.everything().items()}
    assert counts == dict.fromkeys(live, 1) | dict.fromkeys(range(5, 9))


@pytest.mark.parametrize(
    "settings", [CLOUD | {"indexes": INDEXES}, TIGHT, {"enabled": False, **CLOUD}]
)
@pytest.mark.parametrize(
    "change", [{"pinned": True}, {"updated_at": START}, {"salience": 2}], ids=min
)
def test_an_edit_just_before_the_write_spares_the_point(settings, change, caplog):
    server, place, memories = hosted([row(id, salience=1) for id in range(3)], **settings)
    server.before_write = lambda: place.change(1, **change)
    plan = memories.sweep(apply=True)
    assert (sorted(plan.evict), list(plan.spared), caplog.text) == ([0, 2], [1], "")


def test_the_indexes_that_would_guard_a_write_are_named_once(caplog):
    indexes = {key: kind for key, kind in INDEXES.items() if key not in {"tier", "pinned"}}
    _, _, memories = hosted([row(1), row(2)], indexes=indexes, **CLOUD)
    assert [list(memories.evict([id])) for id in (1, 2)] == [[1], [2]]
    (message,) = caplog.messages
    assert message.endswith("payload indexes: pinned (any type), tier (keyword)")


@pytest.mark.parametrize("rules", [{}, CLOUD], ids=["open", "strict"])
@pytest.mark.parametrize("kind", ["integer", "float", "datetime", "keyword"])
def test_a_time_that_its_index_leaves_out_is_swept(kind, rules):
    old = ago(100)
    times = [old.timestamp() + 0.5, int(old.timestamp()), old, f"{old:%Y-%m-%d %H:%M} UTC"]
    rows = [row(id, updated_at=time) for id, time in enumerate(times)]
    _, _, memories = hosted(rows, indexes={"updated_at": kind}, **rules)
    assert sorted(memories.sweep(apply=True).evict) == [0, 1, 2, 3]


def test_replicas_are_asked_for_an_order_and_a_majority():
    server, _, memories = hosted([row(1), tombstone(2)])
    memories.sweep(apply=True)
    assert (server.orderings, server.consistencies) == ({"strong"}, {"majority"})


def test_a_point_that_is_deleted_just_before_its_access_costs_the_others_nothing():
    server, place, memories = hosted([row(id, access_count=id) for id in range(3)])
    server.before_write = lambda: place.client.delete("memories", [0])
    assert sorted(memories.record_access([0, 1, 2])) == [1, 2]
    assert {id: each["access_count"] for id, each in place.everything().items()} == {1: 2, 2: 3}


def test_any_other_failure_to_write_is_raised():
    def refuse():
        raise Refused("read only")

    server, _, memories = hosted([row(1)])
    server.before_write = refuse
    with pytest.raises(Refused, match="read only"):
        memories.record_access([1])


def test_a_search_records_its_accesses_without_reading_again():
    server, place, memories = hosted([row(1)])
    memories.search(QUERY)
    assert (place.get(1, "access_count"), server.calls) == (1, {"query_points": 1})


class TestWindow:
    """The worst matches alone are inside, so only Qdrant's filter brings them within reach."""

    def search(self, outside, inside, columns=Columns(), settings=(), **keywords):
        rows = [row(id, created_at=outside, odd=id % 2) for id in BEST[:100]]
        wanted = BEST[-len(inside) :]
        rows += [
            row(id, 0, odd=id % 2) | {"created_at": t} for id, t in zip(wanted, inside, strict=True)
        ]
        server, _, _ = hosted(rows, **dict(settings))
        memories = DecayCollection(server, "memories", max_fetch=80, columns=columns, decay=None)
        return memories.search(QUERY, **keywords), wanted

    @pytest.mark.parametrize("rules", [{}, CLOUD], ids=["open", "strict"])
    @pytest.mark.parametrize(
        ("kind", "spell"),
        [
            ("datetime", lambda time: time),
            ("float", lambda time: time.timestamp()),
            ("integer", lambda time: int(time.timestamp())),
        ],
    )
    @pytest.mark.parametrize("days_outside", [30, -30])
    def test_every_spelling_that_is_inside_comes(self, kind, spell, rules, days_outside):
        edge, seconds = ago(7), ago(1).timestamp()
        inside = [edge, edge.timestamp(), seconds + 0.5, int(seconds), str(seconds), ago(-1)]
        inside += [None, 0, "1970-01-01", "last spring", seconds * 1000]  # these count as new
        settings = rules | {"indexes": {"created_at": kind}} if rules else {}
        hits, wanted = self.search(
            spell(ago(days_outside)), inside, settings=settings, k=11, since=edge, until=ago(-1)
        )
        assert (ids(hits), hits.exact) == (wanted, True)

    def test_a_time_with_no_zone_is_read_in_the_columns_zone(self):
        zone = timezone(timedelta(hours=-9))
        inside = [ago(6.9).astimezone(zone).replace(tzinfo=None)]
        hits, wanted = self.search(ago(30), inside, Columns(tz=zone), since=ago(7))
        assert ids(hits) == wanted

    def test_as_of_and_the_unit(self):
        outside, inside = (ago(days).timestamp() * 1000 for days in (1, 9))
        hits, wanted = self.search(outside, [inside], Columns(unit="ms"), as_of=ago(5))
        assert (ids(hits), hits.exact) == (wanted, True)

    def test_around_finds_its_period(self):
        hits, wanted = self.search(ago(300), [ago(50)], k=1, around=ago(50), baseline=0)
        assert (ids(hits), hits.exact) == (wanted, True)

    def test_the_caller_s_filter_holds_and_is_left_as_it_was(self):
        odd = models.FieldCondition(key="odd", match=models.MatchValue(value=1))
        filter = models.Filter(must_not=[odd])
        hits, wanted = self.search(ago(30), [ago(1)] * 8, since=ago(7), query_filter=filter)
        assert (ids(hits), filter.must_not) == ([id for id in wanted if id % 2 == 0], [odd])

    def test_a_fusion_gets_it_too(self):
        rows = [row(id, created_at=ago(30)) for id in BEST[:100]]
        server, _, _ = hosted([*rows, row(BEST[-1], created_at=ago(1))])
        prefetch = models.Prefetch(query=QUERY.tolist())
        memories = DecayCollection(server, "memories", max_fetch=80)
        assert ids(memories.search(RRF, prefetch=prefetch, since=ago(7))) == BEST[-1:]

    @pytest.mark.parametrize("settings", [CLOUD, {"filter_max_conditions": 1}], ids=min)
    def test_a_search_answers_where_the_filter_is_not_allowed(self, settings, caplog):
        hits, _ = self.search(ago(30), [ago(1)], settings=settings, since=ago(7))
        assert (hits, hits.exact) == ([], False)
        assert ("until created_at has a payload index" in caplog.text) == (settings is CLOUD)


class TestPrefetch:
    def collection(self, count, evicted=(), **rules):
        euclid = models.VectorParams(size=DIM, distance="Euclid")
        server = HostedQdrant(vectors={"title": euclid, "body": euclid}, **rules)
        points = [
            models.PointStruct(
                id=id,
                vector=dict.fromkeys(["title", "body"], VECTORS[id].tolist()),
                payload={"created_at": START.isoformat(), "evicted_at": id in evicted or None},
            )
            for id in BEST[:count]
        ]
        server.local.upsert("memories", points)
        return DecayCollection(server, "memories")

    def stage(self, using="title", **keywords):
        return models.Prefetch(query=QUERY.tolist(), using=using, **keywords)

    def test_a_fusion_is_ranked_by_rank_and_reaches_past_tombstones(self):
        prefetch = [self.stage(), self.stage("body", limit=10)]
        hits = self.collection(30, BEST[:3]).search(RRF, prefetch=prefetch, using="body")
        assert (ids(hits), hits.exact) == (BEST[3:13], True)
        assert [hit.similarity for hit in hits] == pytest.approx([1 / n for n in range(6, 16)])
        assert prefetch == [self.stage(), self.stage("body", limit=10)]

    def test_inner_prefetches_are_deepened_too(self):
        memories = self.collection(150, BEST[:70])
        rescored = self.stage("body", prefetch=self.stage(limit=5), limit=3)
        assert ids(memories.search(RRF, prefetch=[rescored, self.stage()])) == BEST[70:80]
        assert ids(memories.search(QUERY, using="body", prefetch=rescored)) == BEST[70:80]

    def test_a_result_is_not_exact_while_a_prefetch_has_more(self):
        for rules in ({}, {"max_query_limit": 12}):
            hits = self.collection(150, **rules).search(RRF, prefetch=[self.stage()])
            assert (ids(hits), hits.exact) == (BEST[:10], False)

    def test_a_short_result_is_not_exact_when_the_limit_cut_it(self):
        memories = self.collection(30, BEST[:3], max_query_limit=10)
        hits = memories.search(RRF, prefetch=[self.stage()])
        assert (ids(hits)[:7], hits.exact) == (BEST[3:10], False)


class TestUpsert:
    def test_a_point_in_daily_use_survives_its_edit(self):
        used = {"access_count": 40, "last_accessed_at": ago(1)}
        _, place, memories = hosted([row(1, created_at=ago(1000), **used)])
        edited = point(1, tier="episodic", text="new")
        memories.upsert([edited], now=START)
        times = {"created_at": ago(1000), "updated_at": START, "last_accessed_at": ago(1)}
        times = {field: time.isoformat() for field, time in times.items()}
        assert place.everything() == {1: edited.payload | used | times}
        assert edited.payload == {"tier": "episodic", "text": "new"}
        assert list(memories.sweep().evict) == []

    def test_a_tombstone_is_revived_even_from_a_copy_of_itself(self):
        _, place, memories = hosted([tombstone(1), tombstone(2)])
        memories.upsert([point(1), point(2, **place.everything()[2])])
        assert sorted(ids(memories.search(QUERY))) == [1, 2]
        assert list(memories.sweep().evict) == []

    def test_a_uuid_in_another_spelling_is_the_same_point(self, on_qdrant):
        id, memories = uuid.UUID(int=0xABC), on_qdrant.wrap().adapter
        memories.upsert([point(str(id), access_count=3)])
        memories.upsert([point(id.hex.upper())])
        assert on_qdrant.everything()[str(id)]["access_count"] == 3

    @pytest.mark.parametrize(
        ("kind", "expected"),
        [
            ("datetime", START.isoformat()),
            ("integer", int(START.timestamp())),
            ("float", START.timestamp()),
        ],
        ids=["datetime", "integer", "float"],
    )
    def test_a_new_time_suits_its_index(self, kind, expected):
        server = HostedQdrant(indexes={"created_at": kind})
        DecayCollection(server, "memories").upsert(point(1), now=START)
        stored = QdrantPlace(server.local).everything()[1]["created_at"]
        assert (stored, type(stored)) == (expected, type(expected))

    def test_a_batch_with_named_vectors_a_shard_key_and_a_size_limit(self):
        server = HostedQdrant(
            vectors={"a": COSINE}, shard_of=lambda _: "eu", upsert_max_batchsize=2
        )
        memories, best = DecayCollection(server, "memories"), BEST[:5]
        batch = models.Batch(ids=best, vectors={"a": VECTORS[best].tolist()})
        memories.upsert(batch, shard_key_selector="eu")
        assert ids(memories.search(QUERY, using="a")) == best

    def test_bad_points_are_refused_before_any_is_written(self, on_qdrant):
        memories = on_qdrant.wrap().adapter
        with pytest.raises(TypeError, match="pass a list of PointStruct"):
            memories.upsert([point(1), "text"])
        with pytest.raises(ValueError, match="as many vectors"):
            memories.upsert(models.Batch(ids=[1, 2], vectors=[QUERY.tolist()]))
        assert on_qdrant.everything() == {}


def test_a_whole_life_on_an_async_client():
    client = AsyncQdrantClient(":memory:")
    memories = DecayCollection(client, "memories")

    async def live():
        await client.create_collection("memories", COSINE)
        await memories.aupsert([point(id, tier="episodic") for id in (1, 2)], now=ago(100))
        (used,) = ids(await memories.asearch(QUERY, k=1, max_overlap=0.9))
        assert list((await memories.asweep(apply=True)).evict) == [3 - used]
        assert ids(await memories.asearch(QUERY)) == [used]
        assert list(await memories.arestore([1, 2])) == [3 - used]

    asyncio.run(live())
    with pytest.raises(TypeError, match="asynchronous, so await"):
        memories.search(QUERY)


def test_a_filter_may_be_a_dict_in_qdrant_s_own_form():
    _, _, memories = hosted([row(1, user_id="ana"), row(2, user_id="ben")])
    ana = {"must": [{"key": "user_id", "match": {"value": "ana"}}]}
    assert memories.sweep(within=ana, idle_days=None).evict.tolist() == [1]
    assert ids(memories.search(QUERY, query_filter=ana)) == [1]
    with pytest.raises(TypeError, match="within has the key 'user_id'; it must be a Qdrant Filter"):
        memories.sweep(within={"user_id": "ana"})
