"""A LangGraph store that decays its searches, records accesses and can be swept."""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Unpack, cast

from numpy.typing import NDArray

from ebbing.extras import needs

with needs("langgraph"):
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        Item,
        ListNamespacesOp,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
    )
    from langgraph.store.memory import InMemoryStore

from ebbing.backend import accesses as _accesses
from ebbing.backend.adapter import Adapter
from ebbing.backend.base import AdapterOptions
from ebbing.backend.search import AdapterSearch, VectorFinder, with_search_id
from ebbing.inputs.errors import shown
from ebbing.integrations._private import Overlay
from ebbing.integrations.langgraph._calls import AsyncCalls, Calls, run_without_loop
from ebbing.integrations.langgraph._items import (
    NOTES,
    OWNER,
    Id,
    MemoryItems,
    NotedItems,
    drop_note,
    id_of,
    is_namespace,
    item_metadata,
    own_time_of,
)
from ebbing.integrations.langgraph._tables import PostgresItems, SqliteItems
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked, rank_table
from ebbing.sweep.decision import Decision
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.tombstones import Tombstone

__all__ = ["DecayStore"]

# The options that say how to score. They mean nothing for items that have no score.
_SCORING = ("decay", "baseline", "normalize", "min_similarity", "log")


class _Request(NamedTuple):
    op: SearchOp
    options: Keywords
    end: int | None  # the offset plus the limit, or None if only a budget limits the search


class DecayStore(Adapter, BaseStore):
    """Wraps any LangGraph store, and is one. A memory's id is ``(namespace, key)``.

    The fields are keys of an item's value; `created_at` and `updated_at` are the item's own unless
    the value has them. The owner is the namespace.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses.
    """

    _OWN_FIELDS: ClassVar = {"owner": OWNER}
    _id_of = staticmethod(id_of)
    _metadata_of = staticmethod(item_metadata)
    _own_time_of = staticmethod(own_time_of)

    def __init__(self, store: BaseStore, **options: Unpack[AdapterOptions]) -> None:
        if not isinstance(store, BaseStore) or isinstance(store, DecayStore):
            raise TypeError(f"store is {shown(store)}; it must be a BaseStore, not yet wrapped")
        self.store = store
        self._items = _items_of(store)
        super().__init__(self._items, **options)
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config
        self._unscored_columns = dataclasses.replace(self._columns, importance=None, weight=None)
        self._blocking = Calls(self._items)
        self._awaiting = AsyncCalls(self._items)

    def __getattr__(self, name: str) -> Any:
        """Offer the rest of the store, such as `setup` and `index_config`."""
        if name == "store" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.store, name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run_without_loop(self._batch(list(ops), self._blocking))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._batch(list(ops), self._awaiting)

    def search(self, namespace_prefix: tuple[str, ...], /, **keywords: Any) -> list[SearchItem]:
        """As LangGraph's. It also takes `rerank`'s keywords, such as `around` and `budget`.

        `limit` is 10 unless there is a `budget`.
        """
        request = self._request(namespace_prefix, keywords)
        return run_without_loop(self._search(request, self._blocking))

    async def asearch(
        self, namespace_prefix: tuple[str, ...], /, **keywords: Any
    ) -> list[SearchItem]:
        """As `search`, without blocking."""
        return await self._search(self._request(namespace_prefix, keywords), self._awaiting)

    def hits(self, namespace_prefix: tuple[str, ...], /, **keywords: Any) -> Reranked:
        """As `search`, but return hits, for their `dropped` and `explain()`."""
        request = self._request(namespace_prefix, keywords)
        return run_without_loop(self._hits(request, self._blocking))

    async def ahits(self, namespace_prefix: tuple[str, ...], /, **keywords: Any) -> Reranked:
        """As `hits`, without blocking."""
        return await self._hits(self._request(namespace_prefix, keywords), self._awaiting)

    async def arecord_access(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `record_access`, without blocking."""
        return await self._awaiting.call(partial(self.record_access, ids, **keywords))

    async def asweep(self, apply: bool = False, **keywords: Any) -> SweepPlan:
        """As `sweep`, without blocking. The hooks are plain functions."""
        return await self._awaiting.call(partial(self.sweep, apply, **keywords))

    async def aevict(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `evict`, without blocking."""
        return await self._awaiting.call(partial(self.evict, ids, **keywords))

    async def arestore(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `restore`, without blocking."""
        return await self._awaiting.call(partial(self.restore, ids, **keywords))

    async def aexplain(self, id: Any, **keywords: Any) -> Decision:
        """As `explain`, without blocking."""
        return await self._awaiting.call(partial(self.explain, id, **keywords))

    async def atombstones(self, **keywords: Any) -> list[Tombstone]:
        """As `tombstones`, without blocking."""
        return await self._awaiting.call(partial(self.tombstones, **keywords))

    def _read_ids(self, ids: Any) -> list[Any]:
        is_one = isinstance(ids, Item | str) or (isinstance(ids, tuple) and _is_id(ids))
        return list(map(_read_id, [ids] if is_one else ids))

    async def _batch(self, ops: list[Op], calls: Calls) -> list[Result]:
        """As in LangGraph's own stores, a batch's reads see none of its writes."""
        results: dict[int, Result] = {}
        for at, op in enumerate(ops):
            if isinstance(op, SearchOp):
                request = _Request(op, self._ranking, op.offset + op.limit)
                results[at] = await self._search(request, calls)
            elif isinstance(op, ListNamespacesOp):
                results[at] = await self._list_namespaces(op, calls)
        if gets := {at: op for at, op in enumerate(ops) if isinstance(op, GetOp)}:
            results.update(zip(gets, await self._get(list(gets.values()), calls), strict=True))
        if others := [op for at, op in enumerate(ops) if at not in results]:
            await self._put(cast("list[PutOp]", others), calls)
        return [results.get(at) for at in range(len(ops))]

    async def _get(self, ops: list[GetOp], calls: Calls) -> list[Item | None]:
        found = await calls.batch(ops)
        items = self._current(await calls.with_notes(found), self._columns)
        await self._record_items(items, {}, calls)
        by_id = {id_of(item): item for item in items}
        return [item and by_id.get(id_of(item)) for item in found]

    async def _put(self, ops: list[PutOp], calls: Calls) -> None:
        """A new value replaces the old one, but keeps the accesses that were recorded in it."""
        accesses = {}
        gets = [
            GetOp(op.namespace, op.key, refresh_ttl=False) for op in ops if op.value is not None
        ]
        with self._never_failing():
            for item in await calls.with_notes(await calls.batch(gets) if gets else []):
                if recorded := _accesses.recorded_in(item.value, self._columns):
                    accesses[id_of(item)] = recorded
        if isinstance(self._items, NotedItems):
            ops = ops + [drop_note((op.namespace, op.key)) for op in ops]
        await calls.batch(ops)
        if accesses:
            with self._never_failing():
                await calls.call(
                    partial(_accesses.carry_over, self._items, accesses, self._columns)
                )

    def _request(self, prefix: tuple[str, ...], keywords: dict[str, Any]) -> _Request:
        options, given = self._split_keywords(keywords)
        if given.get("limit") is None:
            given.pop("limit", None)
        # LangGraph's own method checks the keywords and fills in its defaults. Given a `batch`
        # that hands back its operations, it returns the one that it made.
        op: Any = BaseStore.search(cast("Any", Overlay(self, batch=list)), prefix, **given)
        is_cut = "limit" in given or options.get("budget") is None
        return _Request(op, options, op.offset + op.limit if is_cut else None)

    def _is_ranked(self, op: SearchOp) -> bool:
        return bool(op.query and getattr(self.store, "index_config", True))

    async def _search(self, request: _Request, calls: Calls) -> list[SearchItem]:
        hits = await self._hits(request, calls)
        items = [hit.item for hit in hits]
        if self._is_ranked(request.op):
            items = [_scored(hit.item, hit.adjusted_similarity) for hit in hits]
        return with_search_id(items, hits, request.options.get("log"))

    async def _hits(self, request: _Request, calls: Calls) -> Reranked:
        op, options = request.op, request.options
        if op.offset:  # a later page does not show the best hits, so a backtest cannot use it
            options = options | {"log": None}
        # Only what is returned may have its time to live refreshed.
        unrefreshing = _Request(op._replace(offset=0, refresh_ttl=False), options, request.end)
        hits = await (self._ranked if self._is_ranked(op) else self._listed)(unrefreshing, calls)
        hits[:] = hits[op.offset : request.end]
        items = [hit.item for hit in hits]
        if items and op.refresh_ttl and self.store.supports_ttl and options.get("as_of") is None:
            await calls.batch([GetOp(item.namespace, item.key) for item in items])
        await self._record_items(items, options, calls)
        return hits

    async def _ranked(self, request: _Request, calls: Calls) -> Reranked:
        op, distance = request.op, self._items.distance()
        limit = max(self._max_fetch, request.end or 0)
        unscored: list[SearchItem] = []
        fetches = 0

        async def fetch(depth: int) -> Fetched:
            nonlocal unscored, fetches
            # The store embeds the query anew for each fetch, so a second one goes all the way.
            depth, fetches = limit if fetches else depth, fetches + 1
            (found,) = await calls.batch([op._replace(limit=depth)], self._items.deepened(depth))
            items = await calls.with_notes(found)
            unscored = [item for item in items if item.score is None]
            items = [item for item in items if item.score is not None]
            scores = [item.score if distance is None else -item.score for item in items]
            fetched = self._fetched(items, scores, len(found) >= depth)
            if len(found) >= limit:
                fetched.rest = Rest.OUT_OF_REACH
            return fetched

        options = request.options | {"distance": distance}
        search = AdapterSearch(request.end, limit, options, self._items.vectors)
        hits = None
        while hits is None:
            offer = partial(search.offer, await fetch(search.depth))
            hits = await calls.call(offer) if search.vectors.is_needed else offer()
        if unscored:
            # The hits go first, so that the items with no score get what is left of each limit.
            items = [hit.item for hit in hits] + unscored
            rest = await self._in_order(items, 0.0, self._unscored_options(request), calls)
            hits += [hit for hit in rest if hit.item.score is None]
        return hits

    async def _listed(self, request: _Request, calls: Calls) -> Reranked:
        """With no scores to decay, keep the store's order, unless `around` gives another."""
        options, depth = self._unscored_options(request), request.end or 0
        # A replacement, a hit in the period or one that passes a limit may lie at any depth.
        if self._columns.subject is not None or options.around or options.limits:
            depth = max(self._max_fetch, depth)
        while True:
            (found,) = await calls.batch([request.op._replace(limit=depth)])
            items = await calls.with_notes(found)
            hits = await self._in_order(items, 1.0, options, calls, request.end)
            hits.exact |= len(found) < depth
            if len(hits) == request.end or len(found) < depth or options.limits:
                return hits
            depth *= 4

    def _unscored_options(self, request: _Request) -> Options:
        rules: Any = {
            name: value for name, value in request.options.items() if name not in _SCORING
        }
        return Options(**rules | {"decay": None, "baseline": 0, "columns": self._unscored_columns})

    async def _in_order(
        self, items: list[Any], score: float, options: Options, calls: Calls, k: int | None = None
    ) -> Reranked:
        """Rank items that all have one score, so that those which pass keep their order."""
        vectors = VectorFinder(options, self._items.vectors)
        fetched = vectors.attach(self._fetched(items, [score] * len(items)))
        rank = partial(rank_table, fetched, k, options)
        return await calls.call(rank) if vectors.is_needed else rank()

    async def _list_namespaces(self, op: ListNamespacesOp, calls: Calls) -> Any:
        if not isinstance(self._items, NotedItems):
            return (await calls.batch([op]))[0]
        end = op.offset + op.limit
        (found,) = await calls.batch([op._replace(offset=0, limit=end + 1)])
        return [namespace for namespace in found if namespace != NOTES][op.offset : end]

    async def _record_items(self, items: list[Any], options: Keywords, calls: Calls) -> None:
        if due := self._due_ids(items, options):
            await calls.call(partial(self._record, due, options))


def _scored(item: SearchItem, score: float) -> SearchItem:
    if item.score is None:
        return item
    return SearchItem(item.namespace, item.key, item.value, item.created_at, item.updated_at, score)


def _items_of(store: BaseStore) -> MemoryItems | SqliteItems | PostgresItems | NotedItems:
    if isinstance(store, InMemoryStore):
        return MemoryItems(store)
    # These come in packages of their own, which need not be installed.
    modules = {kind.__module__ for kind in type(store).__mro__}
    if "langgraph.store.sqlite.base" in modules:
        return SqliteItems(store)
    if "langgraph.store.postgres.base" in modules:
        return PostgresItems(store)
    return NotedItems(store)


def _is_id(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and is_namespace(value[0]) and isinstance(value[1], str)


def _read_id(id: Any) -> Id:
    if isinstance(id, Item):
        return id_of(id)
    if not _is_id(id):
        raise TypeError(
            f'an id is {shown(id)}; it must be an item, or a pair such as (("users", "ada"), "key")'
        )
    return tuple(id[0]), id[1]
