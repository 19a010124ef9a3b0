"""The MongoDB adapter, on a real server."""

import ast
import asyncio
import importlib
from datetime import datetime
from pathlib import Path
from uuid import UUID

import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId, Regex
from pymongo import AsyncMongoClient, MongoClient, ReplaceOne, WriteConcern

from ebbing import Columns, days_since
from ebbing.backend import Adapter, blocking
from ebbing.integrations import mongodb
from ebbing.integrations.mongodb import DecayCollection
from ebbing.testing import StoreSuite
from ebbing.testing.rows import ago
from tests import mongodb as mongod
from tests.backend.dict_store import DictStore
from tests.test_docs import ROOT, blocks

pytestmark = pytest.mark.one_level

COLD = {"tier": "episodic", "created_at": ago(100)}


@pytest.fixture(scope="module")
def uri():
    with mongod.server() as uri:
        yield uri


@pytest.fixture(scope="module")
def client(uri):
    with MongoClient(uri, uuidRepresentation="standard") as client:
        yield client


@pytest.fixture
def collection(client):
    yield client.app.memories
    client.app.memories.delete_many({})


class TestBlocking(StoreSuite):
    """Its ids are ObjectIds, and its times are text."""

    @pytest.fixture
    def store(self, collection):
        self.collection = collection
        return mongodb._Documents(collection)

    def put(self, store, memories):
        writes = [ReplaceOne({"_id": each.id}, each.metadata, upsert=True) for each in memories]
        blocking(self.collection).bulk_write(writes)

    def make_id(self, number):
        return ObjectId(number.to_bytes(12))

    def make_filter(self, key, value):
        return {key: value}


class TestAsynchronous(TestBlocking):
    """Its ids are numbers, and its times are BSON dates."""

    is_asynchronous = True

    @pytest.fixture
    def store(self, collection, uri, runner):
        client = AsyncMongoClient(uri)
        self.collection = client.app.memories
        yield mongodb._Documents(self.collection)
        runner.run(client.close())

    def put(self, store, memories):
        for _, metadata, _ in memories:
            texts = {k: v for k, v in metadata.items() if k.endswith("_at") and isinstance(v, str)}
            metadata.update({key: datetime.fromisoformat(text) for key, text in texts.items()})
        super().put(store, memories)

    def make_id(self, number):
        return number


def test_it_imports_only_public_names():
    private = {name for name in dir(Adapter(DictStore())) if name.startswith("_")}
    for node in ast.walk(ast.parse(Path(mongodb.__file__).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            assert not any(each.name.startswith("ebbing") for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("ebbing"):
            assert node.module in {"ebbing", "ebbing.backend"}
            public = importlib.import_module(node.module).__all__
            assert {each.name for each in node.names} <= set(public)
        elif isinstance(node, ast.Attribute):
            assert node.attr == "__init__" or node.attr not in private


def test_an_object_id_may_be_given_as_its_text(collection):
    real, text = ObjectId(), str(ObjectId())
    collection.insert_many([COLD | {"_id": real}, COLD | {"_id": text}])
    memories = DecayCollection(collection)
    assert set(memories.evict([str(real), text, str(ObjectId()), "nobody"])) == {real, text}
    assert memories.explain(str(real)).id == real
    assert memories.restore(real).tolist() == [real]


def test_ids_of_every_type_share_a_sweep(collection):
    ids = [ObjectId(), "a", 7, Int64(2**40), UUID(int=1), b"b", "$ne"]
    collection.insert_many([COLD | {"_id": id} for id in ids])
    assert set(DecayCollection(collection).sweep(apply=True).evict) == set(ids)
    assert collection.count_documents({"evicted_at": {"$type": "date"}}) == len(ids)


@pytest.mark.parametrize(
    ("created_at", "kind"),
    [(ago(100), datetime), (ago(100).isoformat(), str), (ago(100).timestamp(), float)],
    ids=["date", "text", "number"],
)
def test_times_are_written_as_the_document_has_them(collection, created_at, kind):
    collection.insert_one(COLD | {"_id": 1, "created_at": created_at})
    memories = DecayCollection(collection, columns=Columns(tz="Asia/Tokyo"))
    assert memories.explain(1, now=ago(0)).explanation.age_days == 100
    memories.record_access(1, now=ago(2))
    memories.evict(1)
    document = collection.find_one()
    assert (type(document["last_accessed_at"]), type(document["evicted_at"])) == (kind, kind)
    assert days_since(document["last_accessed_at"], now=ago(0)) == 2


def test_an_object_id_can_date_a_memory(collection):
    id = ObjectId.from_datetime(ago(100))
    collection.insert_one({"_id": id, "tier": "episodic"})
    columns = Columns(created_at=lambda document: document["_id"].generation_time)
    assert DecayCollection(collection, columns=columns).sweep(apply=True).evict.tolist() == [id]
    assert isinstance(collection.find_one()["evicted_at"], datetime)


def test_every_other_value_is_kept_and_vectors_are_not_read(collection):
    others = {
        "embedding": [0.5] * 64,
        "packed": Binary(bytes(64), 128),
        "tags": ["a"] * 99,
        "a.b": "$tier",
        "price": Decimal128("1.10"),
        "big": Int64(1),
        "pattern": Regex("^a"),
        "state": None,
    }
    collection.insert_one(COLD | {"_id": 1} | others)
    (memory,) = mongodb._Documents(collection).read([1])
    assert others.keys() - memory.metadata.keys() == {"embedding", "packed"}
    memories = DecayCollection(collection, columns=Columns(evicted_at="state.evicted_at"))
    assert memories.sweep(apply=True).evict.tolist() == memories.restore(1).tolist() == [1]
    document = collection.find_one()
    assert repr({key: document[key] for key in others}) == repr(others | {"state": {}})


def test_a_nan_or_a_date_beyond_python_s_stops_no_sweep(collection):
    far = DatetimeMS(2**60)
    odd = [{"score": float("nan")}, {"seen": far}, {"created_at": far}]
    collection.insert_many([COLD | {"_id": id} | each for id, each in enumerate(odd)])
    plan = DecayCollection(collection).sweep(apply=True)
    assert plan.evict.tolist() == [0, 1]
    assert collection.count_documents({"seen": far}) == 1


def test_writes_are_acknowledged_whatever_the_collection_asks(collection):
    collection.insert_one(COLD | {"_id": 1})
    unacknowledged = collection.with_options(write_concern=WriteConcern(w=0))
    assert DecayCollection(unacknowledged).evict(1).tolist() == [1]


def test_a_collation_widens_no_id(client):
    folded = client.app.create_collection("folded", collation={"locale": "en", "strength": 1})
    folded.insert_one(COLD | {"_id": "ada"})
    assert [DecayCollection(folded).evict(id).tolist() for id in ("ADA", "ada")] == [[], ["ada"]]


def test_mistakes_are_named(client, collection):
    collection.insert_one(COLD | {"_id": {"user": "ada"}})
    memories = DecayCollection(collection)
    with pytest.raises(TypeError, match="collection is a Database"):
        DecayCollection(client.app)
    with pytest.raises(TypeError, match="is not an id"):
        memories.evict([{"$ne": None}])
    with pytest.raises(TypeError, match="it must be a query"):
        memories.sweep(within="ada")
    with pytest.raises(TypeError, match="an _id must be a single value"):
        memories.sweep()


def test_an_asynchronous_collection_is_awaited(collection, uri):
    collection.insert_one(COLD | {"_id": (id := ObjectId())})

    async def main():
        async with AsyncMongoClient(uri) as client:
            memories = DecayCollection(client.app.memories)
            with pytest.raises(TypeError, match="is asynchronous"):
                memories.sweep()
            plan = await memories.asweep(apply=True)
            return plan.evict.tolist(), (await memories.arestore(str(id))).tolist()

    assert asyncio.run(main()) == ([id], [id])


def test_the_manual_s_examples_run(collection, uri, monkeypatch, capsys):
    """They need a server, so they are marked `py`, which the other pages' test passes over."""
    monkeypatch.setenv("MONGODB_URI", uri)
    names = {}
    for language, text in blocks(ROOT / "docs/mongodb.md"):
        if language == "py":
            exec(text, names)
        else:
            assert capsys.readouterr().out == text
    names["client"].close()
