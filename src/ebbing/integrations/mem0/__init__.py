"""Decayed search, accesses and sweeps for mem0."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from operator import attrgetter, itemgetter
from typing import Any, ClassVar, Unpack

from ebbing.extras import needs

with needs("mem0"):
    from mem0 import Memory

from ebbing.inputs.parameters import read_count
from ebbing.inputs.times import read_now
from ebbing.integrations._adapter import Adapter, AdapterOptions, refuse_async
from ebbing.integrations._backend import log
from ebbing.integrations._metadata import Metadata
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations._private import Overlay
from ebbing.integrations.mem0._payloads import WRITABLE_PROVIDERS, Mem0Payloads
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.retrieve import retrieve
from ebbing.ranking.scores import read_similarities

__all__ = ["DecayMemory"]

_EXPIRY = "expiration_date"
_MEM0_OVERFETCH = 4  # mem0 asks its vector store for this many rows for each result


class DecayMemory(Adapter):
    """Wraps a mem0 `Memory`, and is used in its place. The owner is the ``user_id``.

    Parameters
    ----------
    memory : mem0.Memory
    decay, columns, min_similarity, missing_age_days, max_fetch
        As in `retrieve`. The id and the similarity are always the store's own.
    params : DecayParams, or a mapping of tiers to them
        As in `plan_sweep`.
    record : bool
        Whether a search records an access to the hits that can be swept. By default it does.
    """

    _OWN_PLACES: ClassVar[Mapping[str, Any]] = {"owner": "user_id", "expires_at": _EXPIRY}

    def __init__(self, memory: Memory, **options: Unpack[AdapterOptions]) -> None:
        refuse_async(memory.search, "memory", "mem0.Memory")
        self.memory = memory
        payloads = Mem0Payloads(memory)
        super().__init__(payloads, **options)
        self._provider = payloads.provider
        self._is_recording &= self._provider in WRITABLE_PROVIDERS
        self._unexpiring = dataclasses.replace(self._columns, expires_at=None)
        is_chroma = self._provider == "chroma"
        self._distance = chroma_distance(memory.vector_store.collection) if is_chroma else None

    def __getattr__(self, name: str) -> Any:
        if name == "memory":  # while being copied
            raise AttributeError(name)
        return getattr(self.memory, name)

    def search(
        self,
        query: str,
        *,
        top_k: int = 20,
        rerank: bool = False,
        explain: bool = False,
        show_expired: bool = False,
        **keywords: Any,
    ) -> dict[str, Any]:
        """As mem0's, by adjusted similarity, which is each result's `score`.

        It also takes `rerank`'s keywords, such as `now` and `since`.
        """
        options, given = self._split_keywords(keywords)
        if show_expired:
            options["columns"] = self._unexpiring
        # mem0 drops expired memories after its own cut, so that a short page would prove nothing.
        given["show_expired"] = show_expired or self._columns.expires_at == _EXPIRY
        given["explain"] = explain or self._distance is not None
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
            rest = Rest.NOTHING if len(results) < depth else Rest.MORE
            return _fetched(results, rest)

        k = read_count(top_k, "top_k")
        hits = retrieve(fetch, k=k, max_fetch=self._max_fetch, **options)
        results = [hit.item | {"score": hit.adjusted_similarity} for hit in hits]
        if not explain:
            for each in results:
                each.pop("score_details", None)
        self._record_results(results, options.get("now"))
        if rerank and self.memory.reranker and results:
            try:
                results = self.memory.reranker.rerank(query, results, top_k)
            except Exception:  # noqa: BLE001 - as mem0 does
                log.warning("%s: the reranker failed", self._metadata.name, exc_info=True)
        return {"results": results}

    def get(self, memory_id: str) -> dict[str, Any] | None:
        """As mem0's, with None for a tombstone. It records an access, as a search does."""
        result = self.memory.get(memory_id)
        found = self._live(_fetched([result])) if result else []
        self._record_results(found, None)
        return found[0] if found else None

    def get_all(self, *, top_k: int = 20, **keywords: Any) -> dict[str, Any]:
        """As mem0's, without tombstones. It records no access."""

        def fetch(depth: int) -> Fetched:
            return _fetched(self.memory.get_all(top_k=depth, **keywords)["results"])

        return {"results": self._first_live(fetch, top_k)}

    def add(self, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's, except that a new memory is not dropped as the duplicate of a tombstone."""
        vectors = self.memory.vector_store

        def search(*, top_k: int, **given: Any) -> list[Any]:
            def fetch(depth: int) -> Fetched:
                # On Chroma, a memory that is being deleted is still found, with no payload.
                points = [each for each in vectors.search(top_k=depth, **given) if each.payload]
                payloads, scores = [each.payload for each in points], [1.0] * len(points)
                return Fetched(points, payloads, scores, id_of=attrgetter("id"))

            return self._first_live(fetch, top_k)

        memory = Overlay(self.memory, vector_store=Overlay(vectors, search=search))
        return memory.add(*arguments, **keywords)

    def update(self, memory_id: str, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's, and a tombstone that is updated is restored."""
        result = self.memory.update(memory_id, *arguments, **keywords)
        if self._provider in WRITABLE_PROVIDERS and self._columns.evicted_at is not None:
            self.restore([memory_id])
        return result

    def _vectors(self, depth: int) -> Any:
        """Return the vector store, set up so that a search of it can give `depth` results."""
        vectors = self.memory.vector_store
        if self._provider != "pgvector":
            return vectors
        from ebbing.integrations.mem0._pgvector import deepened  # needs a driver

        return deepened(vectors, _MEM0_OVERFETCH * depth)

    def _record_results(self, results: list[Metadata], now: Any) -> None:
        ids = [each["id"] for each in results]
        self._record_hits(self._due_ids(ids, list(map(_payload, results)), now), now)

    def _live(self, found: Fetched) -> list[Any]:
        """Leave out tombstones. mem0 itself decides whether to show expired memories."""
        return [found.items[at] for at in found.current_rows(self._unexpiring, read_now(None))]

    def _first_live(self, fetch: Callable[[int], Fetched], wanted: int) -> list[Any]:
        depth = wanted
        while True:
            found = fetch(depth)
            live = self._live(found)
            if len(live) >= wanted or len(found) < depth:
                return live[:wanted]
            depth *= 4


def _fetched(results: list[Metadata], rest: Rest | None = None) -> Fetched:
    payloads, scores = list(map(_payload, results)), [each.get("score") for each in results]
    id_of, own_time_of = itemgetter("id"), itemgetter("created_at")
    return Fetched(results, payloads, scores, rest, id_of=id_of, own_time_of=own_time_of)


def _payload(result: Metadata) -> Metadata:
    """In a result, mem0 has moved most keys of the payload into `metadata`."""
    return result | (result.get("metadata") or {})


def _is_unit(vector: Any) -> bool:
    """A distance can be turned into the cosine only if the vectors have length 1."""
    return math.isclose(math.hypot(*vector), 1, abs_tol=0.01)


def _rescored(results: list[Metadata], distance: str) -> list[Metadata]:
    """On Chroma mem0 scores 1 / (1 + distance); put the cosine there, as it is on Qdrant."""
    details = [each["score_details"] for each in results]
    distances = [1 / each["semantic_score"] - 1 for each in details]
    similarities, _ = read_similarities(distances, distance, None)
    for result, detail, similarity in zip(results, details, similarities.tolist(), strict=True):
        boosts = detail["bm25_score"] + detail["entity_boost"]
        result["score"] = (similarity + boosts) / detail["max_possible_score"]
    return sorted(results, key=itemgetter("score"), reverse=True)
