"""Decayed search, accesses and sweeps for mem0."""

import dataclasses
import math
from collections.abc import Callable
from operator import itemgetter, methodcaller
from typing import Any, ClassVar, Unpack

import numpy as np

from ebbing.extras import needs

with needs("mem0"):
    from mem0 import Memory

from ebbing.backend.adapter import Adapter, refuse_async
from ebbing.backend.base import AdapterOptions
from ebbing.backend.metadata import Metadata
from ebbing.backend.search import AdapterSearch, k_or_default
from ebbing.backend.sweeping import log
from ebbing.inputs.column import value_at
from ebbing.inputs.parameters import read_count
from ebbing.inputs.state import read_expiry_instants
from ebbing.inputs.tables import Records, find_fields
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations._private import Overlay
from ebbing.integrations.mem0._payloads import WRITABLE_PROVIDERS, Mem0Payloads
from ebbing.ranking.baseline import baseline_of_scores
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.scores import read_similarities

__all__ = ["DecayMemory"]

_EXPIRY = "expiration_date"
_MEM0_OVERFETCH = 4  # mem0 asks its vector store for this many rows for each result


def _owner_of(payload: Metadata) -> Any:
    """Return a user's id, or else a pair such as ("agent_id", id), which no user's id equals."""
    for key in ("user_id", "agent_id", "run_id"):
        if (id := payload.get(key)) not in (None, ""):
            return id if key == "user_id" else (key, id)
    return None


class DecayMemory(Adapter):
    """Wraps a mem0 `Memory`, and is used in its place.

    A memory's owner is the first of ``user_id``, ``agent_id`` and ``run_id`` that it has.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses.
    """

    _OWN_FIELDS: ClassVar = {"owner": _owner_of, "expires_at": _EXPIRY}
    _id_of = itemgetter("id")
    _own_time_of = methodcaller("get", "created_at")

    def __init__(self, memory: Memory, **options: Unpack[AdapterOptions]) -> None:
        refuse_async(memory.search, "memory", "mem0.Memory")
        self.memory = memory
        payloads = Mem0Payloads(memory)
        super().__init__(payloads, **options)
        self._provider, self._read_vectors = payloads.provider, payloads.vectors
        self._is_recording &= self._provider in WRITABLE_PROVIDERS
        self._unexpiring = dataclasses.replace(self._columns, expires_at=None)
        self._expiring = self._columns
        if self._columns.expires_at != _EXPIRY:
            self._expiring = dataclasses.replace(self._columns, expires_at=self._either_expiry)
        is_chroma = self._provider == "chroma"
        self._distance = chroma_distance(memory.vector_store.collection) if is_chroma else None

    def __getattr__(self, name: str) -> Any:
        if name == "memory":  # it is not yet set while the object is being copied
            raise AttributeError(name)
        return getattr(self.memory, name)

    def search(
        self,
        query: str,
        *,
        top_k: int | None = None,
        rerank: bool = False,
        explain: bool = False,
        **keywords: Any,
    ) -> dict[str, Any]:
        """As mem0's, by adjusted similarity, which is each result's `score`.

        It also takes `rerank`'s keywords, such as `now` and `since`. `top_k` is 20 unless there is
        a `budget`. A `baseline` is on the scale of the vector search's similarity, whatever boosts
        mem0 adds to that.
        """
        hits = self.hits(query, top_k=top_k, **keywords)
        results = [hit.item | {"score": hit.adjusted_similarity} for hit in hits]
        if not explain:
            for each in results:
                each.pop("score_details", None)
        if rerank and self.memory.reranker and results:
            try:
                results = self.memory.reranker.rerank(query, results, len(results))
            except Exception:  # noqa: BLE001 - as mem0 does
                log.warning("%s: the reranker failed", self._metadata_store.name, exc_info=True)
        if keywords.get("log", self._ranking.get("log")) is None:
            return {"results": results}
        return {"results": results, "search_id": hits.search_id, "explored": hits.explored}

    def hits(
        self, query: str, *, top_k: int | None = None, show_expired: bool = False, **keywords: Any
    ) -> Reranked:
        """As `search` with no reranker, but return hits, for their `dropped` and `explain()`."""
        options, given = self._split_keywords(keywords)
        options["columns"] = self._unexpiring if show_expired else self._expiring
        # Ranking hides the expired memories. If mem0 dropped them, they would replace no older
        # ones, and its short result would look like the store's end.
        given["show_expired"] = True
        given["explain"] = True
        embedded: dict[str, Any] = {}

        def embed(text: str, *action: str) -> Any:
            """A deeper fetch need not embed the query again."""
            if text not in embedded:
                embedded[text] = self.memory.embedding_model.embed(text, *action)
            return embedded[text]

        embedder = Overlay(self.memory.embedding_model, embed=embed)

        def fetch(depth: int) -> Fetched:
            memory = Overlay(
                self.memory, embedding_model=embedder, vector_store=self._vectors(depth)
            )
            results = memory.search(query, top_k=depth, **given)["results"]
            if self._distance is not None and all(map(_is_unit, embedded.values())):
                results = _rescored(results, self._distance)
            return self._fetched(
                results, [each["score"] for each in results], len(results) >= depth
            )

        k = k_or_default(None if top_k is None else read_count(top_k, "top_k"), 20, options)
        search = AdapterSearch(k, self._max_fetch, options, self._read_vectors)
        fetched = fetch(search.depth)
        if fetched.items and search.options.normalize is None:
            search.options.baseline = _combined_baseline(fetched.items, search.options.baseline)
        while (hits := search.offer(fetched)) is None:
            fetched = fetch(search.depth)
        self._record_hits(hits, options)
        return hits

    def get(self, memory_id: str) -> dict[str, Any] | None:
        """As mem0's, with None for a tombstone. It records an access, as a search does."""
        result = self.memory.get(memory_id)
        found = self._current([result] if result else [], self._unexpiring)
        self._record(self._due_ids(found, {}), {})
        return found[0] if found else None

    def get_all(self, *, top_k: int = 20, **keywords: Any) -> dict[str, Any]:
        """As mem0's, without tombstones. It records no access."""

        def fetch(depth: int) -> Any:
            return self.memory.get_all(top_k=depth, **keywords)["results"]

        return {"results": self._first_live(fetch, top_k)}

    def add(self, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's, except that a new memory is not dropped as the duplicate of a tombstone."""
        vectors = self.memory.vector_store

        def search(*, top_k: int, **given: Any) -> list[Any]:
            def fetch(depth: int) -> list[Metadata]:
                points = vectors.search(top_k=depth, **given)
                # On Chroma, a memory that is being deleted is still found, with no payload.
                return [
                    {"id": p.id, "metadata": p.payload, "point": p} for p in points if p.payload
                ]

            return [each["point"] for each in self._first_live(fetch, top_k)]

        memory = Overlay(self.memory, vector_store=Overlay(vectors, search=search))
        return memory.add(*arguments, **keywords)

    def update(self, memory_id: str, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's, and a tombstone that is updated is restored."""
        result = self.memory.update(memory_id, *arguments, **keywords)
        if self._provider in WRITABLE_PROVIDERS and self._columns.evicted_at is not None:
            self.restore([memory_id])
        return result

    def _either_expiry(self, metadata: Metadata) -> Any:
        """Return the earlier of mem0's own expiry and the one that `Columns` names."""
        columns, own = self._columns, metadata.get(_EXPIRY)
        found = find_fields(Records([metadata]), columns, ("expires_at",))
        named = value_at(found["expires_at"], 0) if found else None
        if not own:
            return named
        own_at, named_at = read_expiry_instants([own, named], columns.unit, columns.zone)
        is_named_first = math.isfinite(named_at) and named_at < own_at
        return named if is_named_first or not math.isfinite(own_at) else own

    def _vectors(self, depth: int) -> Any:
        """Return the vector store, set up so that a search of it can give `depth` results."""
        vectors = self.memory.vector_store
        if self._provider != "pgvector":
            return vectors
        from ebbing.integrations.mem0._pgvector import deepened  # needs a driver

        return deepened(vectors, _MEM0_OVERFETCH * depth)

    def _first_live(self, fetch: Callable[[int], list[Metadata]], wanted: int) -> list[Metadata]:
        """Fetch deeper until enough are not tombstones. mem0 itself hides expired memories."""
        depth = wanted
        while True:
            found = fetch(depth)
            live = self._current(found, self._unexpiring)
            if len(live) >= wanted or len(found) < depth:
                return live[:wanted]
            depth *= 4

    @staticmethod
    def _metadata_of(result: Metadata) -> Metadata:
        """In a result, mem0 has moved most keys of the payload into `metadata`."""
        return result | (result.get("metadata") or {})


def _is_unit(vector: Any) -> bool:
    """A distance can be turned into the cosine only if the vectors have length 1."""
    return math.isclose(math.hypot(*vector), 1, abs_tol=0.01)


def _boosts(detail: Metadata) -> Any:
    """mem0's score is (similarity + boosts) / max_possible_score, which varies with the query."""
    return detail["bm25_score"] + detail["entity_boost"]


def _combined_baseline(results: list[Metadata], baseline: float | None) -> float:
    """Return the score that mem0 gives a memory that is at the baseline and has no boosts.

    An automatic baseline is estimated without the boosts, which would hide the crowding.
    """
    scale: float = results[0]["score_details"]["max_possible_score"]
    if baseline is None:
        similarities = [each["score"] * scale - _boosts(each["score_details"]) for each in results]
        # Taking a boost off leaves a rounding error, which would make equal scores differ.
        baseline = baseline_of_scores(np.sort(np.round(similarities, 12))[::-1])
    return baseline / scale


def _rescored(results: list[Metadata], distance: str) -> list[Metadata]:
    """On Chroma mem0 scores 1 / (1 + distance); put the cosine there, as it is on Qdrant."""
    details = [each["score_details"] for each in results]
    distances = [1 / each["semantic_score"] - 1 for each in details]
    similarities, _ = read_similarities(distances, distance, None)
    for result, detail, similarity in zip(results, details, similarities.tolist(), strict=True):
        result["score"] = (similarity + _boosts(detail)) / detail["max_possible_score"]
    return sorted(results, key=itemgetter("score"), reverse=True)
