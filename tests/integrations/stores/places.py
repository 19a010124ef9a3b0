"""Each store behind its public adapter, as a place for the shared tests.

Beyond the calls of `ebbing.testing.place.Place`, `search(k)` gives the (id, score) of each hit for
QUERY.
"""

import asyncio
import json
import sqlite3
import uuid
from datetime import UTC

import numpy as np
from chromadb import Collection
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeListChatModel
from langgraph.store.base import BaseStore, PutOp
from mem0 import Memory
from qdrant_client import models

from ebbing.integrations import chroma, langgraph, mem0, qdrant
from ebbing.testing import place
from ebbing.testing.rows import ago, as_payload, as_stored

DIM = 8
VECTORS = np.random.default_rng(0).normal(1.5, 1, (401, DIM)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
VECTORS, QUERY = VECTORS[:-1], VECTORS[-1]
COSINES = VECTORS.astype(float) @ QUERY
NAMESPACE = ("memories", "ada")


class Lookup(Embeddings):
    """Gives "memory 7" the seventh vector, and any other text QUERY."""

    def __init__(self):
        self.texts = []

    def embed_query(self, text):
        self.texts.append(text)
        number = text.removeprefix("memory ")
        return (VECTORS[int(number)] if number.isdecimal() else QUERY).tolist()

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


class SqliteWithCosine(sqlite3.Connection):
    """Not every Python can load sqlite-vec, of which LangGraph calls only this function."""

    def enable_load_extension(self, _):
        self.execute("PRAGMA synchronous = OFF")

    def load_extension(self, _):
        def distance(*blobs):
            return 1 - float(np.dot(*[np.frombuffer(blob, np.float32) for blob in blobs]))

        self.create_function("vec_distance_cosine", 2, distance)


class Place(place.Place):
    def __init__(self):
        super().__init__()
        self.embeddings = Lookup()


def delete_during_queries(monkeypatch, id):
    """Have Chroma answer as it does when a row is deleted between finding it and reading it."""
    query = Collection.query

    def racing_query(collection, *arguments, **keywords):
        found = query(collection, *arguments, **keywords)
        if id in found["ids"][0]:
            at = found["ids"][0].index(id)
            for included in filter(None, (found["metadatas"], found["documents"])):
                included[0][at] = None
            collection.delete([id])
        return found

    monkeypatch.setattr(Collection, "query", racing_query)


class ChromaPlace(Place):
    def __init__(self, collection):
        super().__init__()
        self.collection = collection

    def _adapter(self, **options):
        return chroma.DecayCollection(self.collection, **options)

    def put(self, rows):
        ids = [row["id"] for row in rows]
        texts = [f"memory {id}" for id in ids]
        self.collection.add(self._ids(ids), VECTORS[ids], list(map(as_payload, rows)), texts)

    def overwrite(self, id, fields):
        self.collection.update([self.id(id)], metadatas=[fields])

    def everything(self):
        found = self.collection.get()
        rows = zip(found["ids"], found["metadatas"], found["documents"], strict=True)
        return {self.number(id): metadata | {"text": text} for id, metadata, text in rows}

    def search(self, k, **keywords):
        hits = self.adapter.search(QUERY, k=k, **keywords)
        return [(int(hit.item["id"]), hit.adjusted_similarity) for hit in hits]


class QdrantPlace(Place):
    has_conditional_write = True
    id = staticmethod(int)

    def __init__(self, client, name="memories"):
        super().__init__()
        self.client, self.name = client, name

    def _adapter(self, **options):
        return qdrant.DecayCollection(self.client, self.name, **options)

    def put(self, rows):
        ids = [row["id"] for row in rows]
        payloads = [as_payload(row) | {"text": f"memory {row['id']}"} for row in rows]
        batch = models.Batch(ids=ids, vectors=VECTORS[ids].tolist(), payloads=payloads)
        self.client.upsert(self.name, batch)

    def overwrite(self, id, fields):
        self.client.set_payload(self.name, fields, [id])

    def everything(self):
        points, _ = self.client.scroll(self.name, limit=len(VECTORS))
        return {point.id: point.payload for point in points}

    def search(self, k, **keywords):
        hits = self.adapter.search(QUERY, k=k, **keywords)
        return [(hit.item.id, hit.adjusted_similarity) for hit in hits]


class Mem0Place(Place):
    def __init__(self, provider, **config):
        super().__init__()
        self.has_conditional_write = provider != "chroma"
        self.model = FakeListChatModel(responses=["{}"])
        self.memory = Memory.from_config(
            {
                "vector_store": {"provider": provider, "config": config},
                "embedder": {"provider": "langchain", "config": {"model": self.embeddings}},
                "llm": {"provider": "langchain", "config": {"model": self.model}},
                "history_db_path": ":memory:",
            }
        )

    def _adapter(self, **options):
        return mem0.DecayMemory(self.memory, **options)

    def id(self, number):
        return str(uuid.UUID(int=number))

    def number(self, id):
        return uuid.UUID(id).int

    def put(self, rows):
        ids = [row["id"] for row in rows]
        payloads = [{"user_id": "ada", "data": f"memory {r['id']}"} | as_payload(r) for r in rows]
        self.memory.vector_store.insert(VECTORS[ids].tolist(), payloads, self._ids(ids))

    def overwrite(self, id, fields):
        self.memory.vector_store.update(self.id(id), payload=self.stored(id) | fields)

    def everything(self):
        points = self.memory.vector_store.list(top_k=len(VECTORS))[0]
        return {self.number(point.id): point.payload for point in points}

    def search(self, k, **keywords):
        found = self.adapter.search("query", filters={"user_id": "ada"}, top_k=k, **keywords)
        return [(self.number(each["id"]), each["score"]) for each in found["results"]]


class LangGraphPlace(Place):
    """Rows' `created_at` and `updated_at` become the items' own times."""

    has_conditional_write = True

    def __init__(self, make_store):
        super().__init__()
        fields = ["text", "content"]  # which the SQLite store reads under another name
        index = {"dims": DIM, "embed": self.embeddings, "fields": fields, "text_fields": fields}
        self.store = make_store(index)

    def _adapter(self, **options):
        return langgraph.DecayStore(self.store, **options)

    def id(self, number):
        return NAMESPACE, f"{number:03}"

    def number(self, id):
        return int(id[1])

    def put(self, rows):
        values = [as_stored(row | {"created_at": None, "updated_at": None}) for row in rows]
        self.store.batch(
            [
                PutOp(*self.id(row["id"]), {"text": f"memory {row['id']}"} | value)
                for row, value in zip(rows, values, strict=True)
            ]
        )
        self.backdate({r["id"]: (r.get("created_at", ago(1000)), r["updated_at"]) for r in rows})

    def change(self, id, updated_at=None, **fields):
        item = self.store.get(*self.id(id))
        self.store.put(*self.id(id), item.value | as_stored(fields), index=False)
        self.backdate({id: (item.created_at, updated_at or item.updated_at)})

    def overwrite(self, id, fields):
        self.store.put(*self.id(id), self.store.get(*self.id(id)).value | fields)

    def everything(self):
        return {
            int(item.key): {"created_at": item.created_at, "updated_at": item.updated_at}
            | item.value
            for item in self._items()
        }

    def search(self, k, **keywords):
        items = self.adapter.search(NAMESPACE, query="query", limit=k, **keywords)
        return [(int(item.key), item.score) for item in items]

    def backdate(self, times):
        for id, (created_at, updated_at) in times.items():
            item = self.store.get(*self.id(id))
            item.created_at, item.updated_at = created_at, updated_at

    def _items(self):
        return self.store.search(NAMESPACE, limit=len(VECTORS), refresh_ttl=False)


class TablePlace(LangGraphPlace):
    """`connection` is one of its own to the store's database."""

    def __init__(self, make_store, connection, mark):
        super().__init__(make_store)
        self.connection, self._mark = connection, mark

    def backdate(self, times):
        def written(moment):
            utc = moment.astimezone(UTC) if moment.tzinfo else moment
            return f"{utc:%Y-%m-%d %H:%M:%S}" + ("" if self._mark == "?" else "+00")

        self.connection.cursor().executemany(
            "UPDATE store SET created_at = ?, updated_at = ? WHERE key = ?".replace(
                "?", self._mark
            ),
            [(*map(written, pair), self.id(id)[1]) for id, pair in times.items()],
        )


class AsyncTablePlace(TablePlace):
    """The store's loop runs in another thread, and searches are awaited there."""

    def search(self, k, **keywords):
        search = self.adapter.asearch(NAMESPACE, query="query", limit=k, **keywords)
        items = asyncio.run_coroutine_threadsafe(search, self.store.loop).result(30)
        return [(int(item.key), item.score) for item in items]


class Opaque(BaseStore):
    """A store of which nothing but the interface can be known."""

    def __init__(self, inner):
        self.batch, self.abatch = inner.batch, inner.abatch

    batch = abatch = None


class NotedPlace(LangGraphPlace):
    has_conditional_write = False

    def _adapter(self, **options):
        return langgraph.DecayStore(Opaque(self.store), **options)

    def change(self, id, updated_at=None, **fields):
        """Put back what the adapter shows, as an application that uses it would."""
        shown = {k: v for k, v in self.stored(id).items() if k not in {"created_at", "updated_at"}}
        super().change(id, updated_at, **shown | fields)

    def everything(self):
        everything = super().everything()
        for note in self.store.search(("ebbing_notes",), limit=len(VECTORS)):
            id = self.number(json.loads(note.key))
            everything[id] = as_stored(everything[id] | note.value["patch"]) | {
                name: everything[id][name]
                for name in {"created_at", "updated_at"} - note.value["patch"].keys()
            }
        return everything
