"""The adapter for MongoDB, which also stands for any that is built on `ebbing.backend`."""

from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest
from pymongo import MongoClient

from benchmarks import data
from benchmarks.harness import OURS, race
from ebbing.integrations.mongodb import DecayCollection
from tests import mongodb

READ, UPDATE = "a bare paged read", "one `update_many`"
CASES = [{"rows": 20_000}]
_resources = ExitStack()


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with _resources:
        yield


@cache
def filled(rows):
    client = _resources.enter_context(MongoClient(_resources.enter_context(mongodb.server())))
    collection = client["races"]["memories"]
    vectors = data.embeddings(rows, 384, 1)[0]
    times = (data.SECONDS - data.hits(rows)[1] * data.DAY).tolist()
    collection.insert_many(
        {"_id": row, "text": f"memory {row}", "embedding": vector.tobytes(), "tier": "episodic"}
        | {"created_at": at, "access_count": 1, "last_accessed_at": at}
        for row, (vector, at) in enumerate(zip(vectors, times, strict=True))
    )
    return collection


@race("MongoDB, {rows:,}: sweep preview", {READ: None}, cases=CASES)
def test_preview(rows):
    collection = filled(rows)
    adapter = DecayCollection(collection)
    return {
        OURS: lambda: adapter.sweep(now=data.NOW).counts["read"],
        READ: lambda: sum(1 for _ in collection.find({}, {"embedding": False})),
    }


@race("MongoDB, {rows:,}: `record_access` of 10 ids", {UPDATE: None}, cases=CASES)
def test_record_access(rows):
    collection, ids, minutes = filled(rows), list(range(0, 1000, 100)), count(data.SECONDS + 61, 61)
    adapter = DecayCollection(collection)

    def by_hand():
        now = next(minutes)
        due = {"_id": {"$in": ids}, "evicted_at": None, "last_accessed_at": {"$lte": now - 60}}
        change = {"$inc": {"access_count": 1}, "$set": {"last_accessed_at": now}}
        return collection.update_many(due, change).modified_count

    return {OURS: lambda: len(adapter.record_access(ids, now=next(minutes))), UPDATE: by_hand}
