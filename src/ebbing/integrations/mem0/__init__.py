"""Decayed search, accesses and sweeps for mem0."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from inspect import iscoroutinefunction
from operator import itemgetter, methodcaller
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from ebbing.extras import needs

with needs("mem0"):
    from mem0 import AsyncMemory, Memory

from ebbing.backend.adapter import Adapter
from ebbing.backend.awaiting import wait
from ebbing.backend.base import AdapterOptions
from ebbing.backend.metadata import Metadata
from ebbing.backend.search import AdapterSearch, k_or_default
from ebbing.backend.sweeping import log
from ebbing.inputs.column import value_at
from ebbing.inputs.errors import shown
from ebbing.inputs.parameters import read_count
from ebbing.inputs.state import read_expiry_instants
from ebbing.inputs.tables import Records, find_fields
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.integrations._metrics import chroma_distance
from ebbing.integrations._private import Overlay, require_names
from ebbing.integrations.mem0._payloads import Mem0Payloads
from ebbing.integrations.mem0._providers import Found, Scope
from ebbing.integrations.mem0._purges import owner_entry
from ebbing.ranking.baseline import baseline_of_scores
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.scores import read_similarities
from ebbing.sweep.plan import SweepPlan

__all__ = ["DecayMemory"]

_EXPIRY = "expiration_date"
_DEFAULT_TOP_K = 20
# The calls of mem0's that the adapter changes. An `AsyncMemory` has them under the same names.
_WRAPPED_CALLS = ("search", "get", "get_all", "add", "update")


def _owner_of(payload: Metadata) -> Any:
    """Return a user's id, or else a pair such as ("agent_id", id), which no user's id equals."""
    key, id = owner_entry(payload)
    return id if key in (None, "user_id") else (key, id)


class DecayMemory(Adapter):
    """Wraps a mem0 `Memory` or `AsyncMemory`, and is used in its place.

    Each call has a twin to await, such as `asearch`. With an `AsyncMemory`, the calls that mem0
    has are awaited under their own names too, as they were before it was wrapped.

    A memory's owner is the first of ``user_id``, ``agent_id`` and ``run_id`` that it has.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses.
    """

    _OWN_FIELDS: ClassVar = {"owner": _owner_of, "expires_at": _EXPIRY}
    _id_of = itemgetter("id")
    _own_time_of = methodcaller("get", "created_at")

    def __init__(self, memory: Memory | AsyncMemory, **options: Unpack[AdapterOptions]) -> None:
        if isinstance(memory, DecayMemory) or not hasattr(memory, "vector_store"):
            raise TypeError(
                f"memory is {shown(memory)}; it must be a Memory or an AsyncMemory, not yet wrapped"
            )
        require_names("mem0ai", memory, "_search_vector_store")
        self.memory = memory
        self._payloads = Mem0Payloads(memory)
        super().__init__(self._payloads, **options)
        self._is_recording &= self._payloads.is_writable
        self._unexpiring = dataclasses.replace(self._columns, expires_at=None)
        self._expiring = self._columns
        if self._columns.expires_at != _EXPIRY:
            self._expiring = dataclasses.replace(self._columns, expires_at=self._either_expiry)
        is_chroma = self._payloads.kind == "chroma"
        self._distance = chroma_distance(memory.vector_store.collection) if is_chroma else None
        if iscoroutinefunction(memory.search):
            vars(self).update({name: getattr(self, f"a{name}") for name in _WRAPPED_CALLS})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.memory.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.memory.close()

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
        mem0 adds to that. Beside `results`, `exact` says whether they are surely the best.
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
        found = {"results": results, "exact": hits.exact}
        if keywords.get("log", self._ranking.get("log")) is None:
            return found
        return found | {"search_id": hits.search_id, "explored": hits.explored}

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

        k = None if top_k is None else read_count(top_k, "top_k")
        # mem0 prints a notice for a large top_k, so it is told the caller's and not the depth.
        given["top_k"] = _DEFAULT_TOP_K if k is None else k
        k = k_or_default(k, _DEFAULT_TOP_K, options)
        search = AdapterSearch(k, self._max_fetch, options, self._payloads.vectors)
        needs_baseline = search.options.normalize is None

        def fetch(depth: int, window: Window = ALL_TIME) -> Fetched:
            nonlocal needs_baseline
            scope = Scope(depth, self._columns, window)
            results, rest = self._search_deep(query, given, embedder, scope)
            if self._distance is not None and all(map(_is_unit, embedded.values())):
                results = _rescored(results, self._distance)
            if results and needs_baseline:
                search.options.baseline = _combined_baseline(results, search.options.baseline)
                needs_baseline = False
            fetched = self._fetched(results, [each["score"] for each in results])
            fetched.rest = rest
            return fetched

        hits = search.run(fetch, fetch if self._payloads.provider.takes_window else None)
        self._record_hits(hits, options)
        return hits

    def get(self, memory_id: str) -> dict[str, Any] | None:
        """As mem0's, with None for a tombstone. It records an access, as a search does."""
        id = self._payloads.stored_id(memory_id)
        result = id and wait(self.memory.get, id)
        found = self._current([result] if result else [], self._unexpiring)
        self._record(self._due_ids(found, {}), {})
        return found[0] if found else None

    def get_all(self, **keywords: Any) -> dict[str, Any]:
        """As mem0's, without tombstones. It records no access."""
        provider = self._payloads.provider

        def list_live(*, filters: Any, top_k: int) -> list[list[Any]]:
            return [self._first_live(partial(provider.first_rows, filters), top_k)]

        memory = Overlay(self.memory, vector_store=Overlay(provider.store, list=list_live))
        return dict(wait(memory.get_all, **keywords))

    def add(self, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's, except that a new memory is not dropped as the duplicate of a tombstone."""
        provider = self._payloads.provider

        def search_live(*, top_k: int, **given: Any) -> list[Any]:
            def fetch(depth: int) -> list[Any]:
                return provider.search(Scope(depth, self._columns), depth, **given).rows

            return self._first_live(fetch, top_k)

        memory = Overlay(self.memory, vector_store=Overlay(provider.store, search=search_live))
        return wait(memory.add, *arguments, **keywords)

    def update(self, memory_id: str, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's, and a tombstone that is updated is restored."""
        if (id := self._payloads.stored_id(memory_id)) is None:
            raise ValueError(f"memory_id is {shown(memory_id)}; no memory has it, as it is no UUID")
        result = wait(self.memory.update, id, *arguments, **keywords)
        if self._payloads.is_writable and self._columns.evicted_at is not None:
            self.restore([id])
        return result

    def sweep(self, apply: bool = False, **keywords: Any) -> SweepPlan:
        """As any adapter's. Applying it also finishes the purges of one that was interrupted."""
        try:
            return super().sweep(apply, **keywords)
        finally:
            if apply and self._payloads.is_writable:
                self._payloads.purges.finish()

    async def asearch(self, query: str, **keywords: Any) -> dict[str, Any]:
        """As `search`, without blocking."""
        return await self._awaited(partial(type(self).search, self, query, **keywords))

    async def ahits(self, query: str, **keywords: Any) -> Reranked:
        """As `hits`, without blocking."""
        return await self._awaited(partial(self.hits, query, **keywords))

    async def aget(self, memory_id: str) -> dict[str, Any] | None:
        """As `get`, without blocking."""
        return await self._awaited(partial(type(self).get, self, memory_id))

    async def aget_all(self, **keywords: Any) -> dict[str, Any]:
        """As `get_all`, without blocking."""
        return await self._awaited(partial(type(self).get_all, self, **keywords))

    async def aadd(self, *arguments: Any, **keywords: Any) -> Any:
        """As `add`, without blocking."""
        return await self._awaited(partial(type(self).add, self, *arguments, **keywords))

    async def aupdate(self, *arguments: Any, **keywords: Any) -> Any:
        """As `update`, without blocking."""
        return await self._awaited(partial(type(self).update, self, *arguments, **keywords))

    async def adelete(self, memory_id: str) -> Any:
        """As mem0's `delete`, without blocking."""
        return await self._awaited(partial(wait, self.memory.delete, memory_id))

    async def adelete_all(self, *arguments: Any, **keywords: Any) -> Any:
        """As mem0's `delete_all`, without blocking."""
        return await self._awaited(partial(wait, self.memory.delete_all, *arguments, **keywords))

    async def ahistory(self, memory_id: str) -> Any:
        """As mem0's `history`, without blocking."""
        return await self._awaited(partial(wait, self.memory.history, memory_id))

    async def areset(self) -> Any:
        """As mem0's `reset`, without blocking."""
        return await self._awaited(partial(wait, self.memory.reset))

    def _search_deep(
        self, query: str, keywords: dict[str, Any], embedder: Any, scope: Scope
    ) -> tuple[list[Metadata], Rest]:
        """Run mem0's search for `scope.needed` results, and say what lies beyond them."""
        provider = self._payloads.provider
        found = unsearched = Found([], Rest.UNKNOWN)

        def search_store(**given: Any) -> list[Any]:
            nonlocal found
            found = provider.search(scope, **given)
            return found.rows

        def search_to_depth(query: str, filters: Any, _limit: int, *rest: Any, **more: Any) -> Any:
            store = Overlay(provider.store, search=search_store)
            memory = Overlay(self.memory, embedding_model=embedder, vector_store=store)
            return memory._search_vector_store(query, filters, scope.needed, *rest, **more)  # noqa: SLF001

        memory = Overlay(self.memory, _search_vector_store=search_to_depth)
        results = wait(memory.search, query, **keywords)["results"]
        if found is unsearched:  # `search` was replaced on the instance, so it saw no overlay
            keywords = keywords | {"top_k": scope.needed}
            results = wait(self.memory.search, query, **keywords)["results"]
        if len(results) >= scope.needed:
            return results, Rest.MORE
        # mem0 dropped some rows for its threshold, so deeper ones would not pass either.
        return results, Rest.NOTHING if len(results) < len(found.rows) else found.rest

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

    def _first_live(self, fetch: Callable[[int], list[Any]], wanted: int) -> list[Any]:
        """Fetch deeper until enough rows are not tombstones. mem0 itself hides expired memories."""
        depth = wanted
        while True:
            found = [{"id": row.id, "metadata": row.payload, "row": row} for row in fetch(depth)]
            live = self._current(found, self._unexpiring)
            if len(live) >= wanted or len(found) < depth:
                return [each["row"] for each in live[:wanted]]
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
