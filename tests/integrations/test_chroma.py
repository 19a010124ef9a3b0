"""Chroma as it is run: embedded, as a real server, and under the quotas of its cloud."""

import asyncio
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import chromadb
import numpy as np
import pytest

from ebbing import Columns, DecayTable, Exponential, rerank
from ebbing.integrations.chroma import DecayCollection

pytestmark = pytest.mark.one_level

DAY, ROWS = 86_400, 1200
NOW = time.time() - DAY
FACT, SHARP = DecayTable().curves["fact"], Exponential(5, floor=0)
# The closer a row is to the query, the lower its number.
ANGLES = np.linspace(0.5, 1.5, ROWS) ** 0.5
VECTORS, QUERY = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1), [1.0, 0.0]
TIMES = (NOW - DAY * np.random.default_rng(0).uniform(0, 730, ROWS)).tolist()


def settings():
    return chromadb.Settings(anonymized_telemetry=False)


def new_collection(times=()):
    client = chromadb.EphemeralClient(settings())
    collection = client.create_collection(uuid.uuid4().hex, metadata={"hnsw:search_ef": ROWS})
    if times:
        metadatas = [{"created_at": at, "tier": "episodic"} for at in times]
        collection.add(list(map(str, range(len(times)))), VECTORS[: len(times)], metadatas)
    return collection


@pytest.fixture(scope="module")
def full():
    return new_collection(TIMES)


def found(collection, max_fetch=1000, **options):
    memories = DecayCollection(collection, record=False, max_fetch=max_fetch)
    hits = memories.search(QUERY, now=NOW, **options)
    return [int(hit.item["id"]) for hit in hits], hits.exact


def truth(k=10, **options):
    rows = {"id": np.arange(ROWS), "similarity": VECTORS[:, 0], "created_at": TIMES}
    return [hit.item["id"] for hit in rerank(rows, k=k, now=NOW, **options)]


class Hosted:
    """Refuses what Chroma Cloud's quotas refuse or, with `cuts`, cuts each answer short."""

    def __init__(self, collection, most=300, cuts=False):
        self.collection, self.most, self.cuts, self.refusals = collection, most, cuts, 0

    def __getattr__(self, name):
        return getattr(self.collection, name)

    def allowed(self, used, most=None):
        most = most or self.most
        if used > most and not self.cuts:
            self.refusals += 1
            raise Exception(f"Quota exceeded: current usage of {used} exceeds limit of {most}")
        return min(used, most)

    def query(self, n_results, **keywords):
        self.allowed(str(keywords.get("where")).count(": {'$"), 8)
        return self.collection.query(n_results=self.allowed(n_results), **keywords)

    def get(self, ids=None, limit=None, **keywords):
        return self.collection.get(ids, limit=self.allowed(limit or len(ids)), **keywords)

    def upsert(self, ids, **keywords):
        self.allowed(len(ids))
        self.collection.upsert(ids, **keywords)


@pytest.mark.parametrize("wrap", [lambda collection: collection, Hosted], ids=["embedded", "cloud"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3, "decay": FACT},
        {"decay": FACT, "baseline": 0.6},
        {"since": NOW - 9 * DAY},
        {"since": TIMES[-1], "until": TIMES[-1]},
        {"as_of": NOW - 720 * DAY},
        {"around": NOW - 300 * DAY, "baseline": 0},
    ],
    ids=" ".join,
)
def test_a_search_gives_the_ranking_of_the_whole_collection(full, wrap, options):
    assert found(wrap(full), max_fetch=400, **options) == (truth(**options), True)


def test_the_window_joins_the_caller_s_own_filter(full):
    week = {"since": NOW - 9 * DAY, "max_fetch": 60}
    assert found(full, where={"tier": "episodic"}, **week) == (truth(since=week["since"]), True)
    assert found(full, where={"tier": "semantic"}, **week) == ([], True)
    crowded = {"$and": [{"tier": {"$ne": str(n)}} for n in range(8)]}
    assert found(Hosted(full), where=crowded, **week)[1] is False


@pytest.mark.parametrize("odd", ["text", "milliseconds", "absent", "respelt"])
def test_the_window_hides_no_row_that_chroma_cannot_filter(odd):
    collection = new_collection([NOW - 99 * DAY] * 299 + [NOW])
    fields = {
        "text": {"created_at": str(NOW)},
        "milliseconds": {"created_at": NOW * 1000, "updated_at": NOW},
        "absent": {"created_at": None, "updated_at": NOW},
        "respelt": {"created_at": None, "Created_At": NOW},
    }
    collection.update(["150"], metadatas=[fields[odd]])
    assert found(collection, max_fetch=200, since=NOW - DAY) == ([150, 299], False)
    assert found(collection, max_fetch=200, since=NOW - DAY, k=1)[0] == [150]
    assert found(collection, since=NOW - DAY) == ([150, 299], True)


@pytest.mark.parametrize(("most", "cuts"), [(300, False), (100, False), (100, True)])
def test_a_limit_on_results_fails_nothing_and_is_not_taken_for_the_end(full, most, cuts):
    hosted = Hosted(full, most, cuts)
    memories = DecayCollection(hosted, record=False, decay=SHARP, baseline=0)
    first, second = (memories.search(QUERY, now=NOW) for _ in range(2))
    assert (first, len(first), first.exact, second.exact) == (second, 10, False, False)
    assert hosted.refusals == (not cuts)
    assert memories.sweep().counts["read"] == ROWS


@pytest.mark.parametrize(("most", "cuts"), [(300, False), (100, True)])
def test_a_whole_life_within_a_limit(most, cuts):
    memories = DecayCollection(Hosted(new_collection(), most, cuts))
    ids = list(map(str, range(320)))
    memories.upsert(ids, VECTORS[:320], [{"tier": "episodic"}] * 320, now=NOW - 400 * DAY)
    assert len(memories.sweep(True, idle_days=None, max_evict_fraction=1).evict) == 320
    assert len(memories.restore(ids)) == len(memories.record_access(ids)) == 320


def test_a_row_that_a_server_is_deleting_is_left_out():
    class Deleting(Hosted):
        def query(self, **keywords):
            found = super().query(**keywords)
            found["metadatas"][0][0] = None
            self.collection.delete(["0"])
            return found

    assert found(Deleting(new_collection([NOW] * 3))) == ([1, 2], True)


def test_an_upsert_keeps_accesses_sets_the_times_and_revives():
    collection = new_collection()
    memories = DecayCollection(collection, columns=Columns(expires_at="until"))

    def stored():
        return collection.get("a")["metadatas"][0]

    memories.upsert("a", QUERY, {"tier": "episodic", "until": 1.6e9}, "Lisbon", now=1.5e9)
    assert stored() == {
        "tier": "episodic",
        "until": 1.6e9,
        "created_at": 1.5e9,
        "updated_at": 1.5e9,
    }
    memories.record_access("a", now=1.51e9)
    stale = stored()
    memories.record_access("a", now=1.52e9)
    memories.evict("a")
    memories.upsert("a", QUERY, stale | {"city": "Porto"}, "Porto", now=1.7e9)
    times = {"created_at": 1.5e9, "updated_at": 1.7e9, "last_accessed_at": 1.52e9}
    assert stored() == {"tier": "episodic", "city": "Porto", "access_count": 2} | times
    assert memories.search(QUERY)[0].item["document"] == "Porto"


def test_an_upsert_keeps_the_times_that_it_is_given_and_their_form():
    collection = new_collection()
    memories = DecayCollection(collection)
    memories.upsert([1, 2], VECTORS[:2], [{"created_at": "2020-01-01T00:00:00Z"}, {}], now=1.6e9)
    assert [each["updated_at"] for each in collection.get()["metadatas"]] == [
        "2020-01-01T00:00:00Z",
        1.6e9,
    ]
    memories.upsert(1, QUERY, now="2021-01-01")
    assert collection.get("1")["metadatas"][0]["updated_at"] == "2021-01-01T00:00:00Z"


def test_each_hit_s_access_is_written_in_its_own_spelling_and_form():
    collection = new_collection([1.5e9, 1.4e9, 1_500_000_000, "2020-01-01T00:00:00Z", 1.5e9])
    collection.update(["1", "4"], metadatas=[{"access_count": 7}, {"Access_Count": 2}])
    DecayCollection(collection).search(QUERY, now=1.6e9 + 0.5)
    written = [
        (each["last_accessed_at"], each.get("access_count"), each.get("Access_Count"))
        for each in collection.get()["metadatas"]
    ]
    assert written == [
        (1.6e9 + 0.5, 1, None),
        (1.6e9 + 0.5, 8, None),
        (1_600_000_000, 1, None),
        ("2020-09-13T12:26:40Z", 1, None),
        (1.6e9 + 0.5, None, 3),
    ]


def test_a_bad_upsert_writes_nothing():
    collection, ids = new_collection(), list(map(str, range(300)))
    with pytest.raises(ValueError, match="Unequal lengths"):
        DecayCollection(collection).upsert(ids, VECTORS[:299])
    with pytest.raises(chromadb.errors.DuplicateIDError):
        DecayCollection(collection).upsert([*ids, "0"], VECTORS[:301])
    assert collection.count() == 0


@pytest.fixture
def server_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", tmp_path]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 60
            while server.poll() is None and time.monotonic() < deadline:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


def test_both_clients_of_a_real_server(server_port):
    week = {"since": NOW - 9 * DAY}

    async def live():
        client = await chromadb.AsyncHttpClient("127.0.0.1", server_port, settings=settings())
        collection = await client.create_collection("memories", metadata={"hnsw:search_ef": ROWS})
        memories = DecayCollection(collection)
        metadatas = [{"created_at": at, "tier": "episodic"} for at in TIMES]
        await memories.aupsert(range(ROWS), VECTORS, metadatas)
        searches = [{"decay": FACT}, week, {"max_overlap": 1}]
        results = await asyncio.gather(*(memories.asearch(QUERY, now=NOW, **o) for o in searches))
        ids = [[int(hit.item["id"]) for hit in hits] for hits in results]
        assert ids == [truth(decay=FACT), truth(**week), truth()]
        best = results[0][0].item["id"]
        assert (await collection.get(best))["metadatas"][0]["access_count"] == 1
        plan = await memories.asweep(True, idle_days=None, max_evict_fraction=1)
        assert best not in plan.evict
        assert len(await memories.arestore(plan.evict)) == len(plan.evict) > 0
        with pytest.raises(TypeError, match="asearch"):
            memories.search(QUERY)

    asyncio.run(live())
    client = chromadb.HttpClient("127.0.0.1", server_port, settings=settings())
    assert found(client.get_collection("memories"), **week) == (truth(**week), True)
