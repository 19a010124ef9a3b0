"""A LangGraph store that decays its searches, records accesses and can be swept."""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Unpack, cast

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
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.integrations._private import Overlay
from ebbing.integrations.langgraph._items import (
    GROWTH,
    NOTES,
    OWNER,
    Id,
    MemoryItems,
    NotedItems,
    Scope,
    drop_note,
    id_of,
    is_namespace,
    item_metadata,
    own_time_of,
)
from ebbing.integrations.langgraph._tables import PostgresItems, SqliteItems
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked, rank_table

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

    def __getattr__(self, name: str) -> Any:
        """Offer the rest of the store, such as `setup` and `index_config`."""
        if name == "store" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.store, name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, a batch's reads see none of its writes."""
        ops = list(ops)
        results: dict[int, Result] = {}
        for at, op in enumerate(ops):
            if isinstance(op, SearchOp):
                results[at] = self._search(_Request(op, self._ranking, op.offset + op.limit))
            elif isinstance(op, ListNamespacesOp):
                results[at] = self._list_namespaces(op)
        if gets := {at: op for at, op in enumerate(ops) if isinstance(op, GetOp)}:
            results.update(zip(gets, self._get(list(gets.values())), strict=True))
        if others := [op for at, op in enumerate(ops) if at not in results]:
            self._put(cast("list[PutOp]", others))
        return [results.get(at) for at in range(len(ops))]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As `batch`, without blocking."""
        return await self._awaited(partial(self.batch, list(ops)))

    def search(self, namespace_prefix: tuple[str, ...], /, **keywords: Any) -> list[SearchItem]:
        """As LangGraph's. It also takes `rerank`'s keywords, such as `since` and `budget`.

        `limit` is 10 unless there is a `budget`.
        """
        return self._search(self._request(namespace_prefix, keywords))

    async def asearch(
        self, namespace_prefix: tuple[str, ...], /, **keywords: Any
    ) -> list[SearchItem]:
        """As `search`, without blocking."""
        return await self._awaited(partial(self.search, namespace_prefix, **keywords))

    def hits(self, namespace_prefix: tuple[str, ...], /, **keywords: Any) -> Reranked:
        """As `search`, but return hits, for their `exact`, `dropped` and `explain()`."""
        return self._hits(self._request(namespace_prefix, keywords))

    async def ahits(self, namespace_prefix: tuple[str, ...], /, **keywords: Any) -> Reranked:
        """As `hits`, without blocking."""
        return await self._awaited(partial(self.hits, namespace_prefix, **keywords))

    def _read_ids(self, ids: Any) -> list[Any]:
        is_one = isinstance(ids, Item | str) or (isinstance(ids, tuple) and _is_id(ids))
        return list(map(_read_id, [ids] if is_one else ids))

    def _peek(self, ids: list[Id]) -> list[Item]:
        return self._items.with_notes(self._items.peek(ids))

    def _refresh_ttl(self, ids: list[Id]) -> None:
        if ids and self.store.supports_ttl:
            self._items.batch([GetOp(*id, refresh_ttl=True) for id in ids])

    def _get(self, ops: list[GetOp]) -> list[Item | None]:
        ids = [(op.namespace, op.key) for op in ops]
        items = self._current(self._peek(ids), self._columns)
        by_id = {id_of(item): item for item in items}
        asked = [id for id, op in zip(ids, ops, strict=True) if op.refresh_ttl]
        self._refresh_ttl([id for id in asked if id in by_id])
        self._record(self._due_ids(items, {}), {})
        return list(map(by_id.get, ids))

    def _put(self, ops: list[PutOp]) -> None:
        """A new value replaces the old one, but keeps the accesses that were recorded in it."""
        accesses = {}
        with self._never_failing():
            for item in self._peek([(op.namespace, op.key) for op in ops if op.value is not None]):
                if recorded := _accesses.recorded_in(item.value, self._columns):
                    accesses[id_of(item)] = recorded
        if isinstance(self._items, NotedItems):
            ops = ops + [drop_note((op.namespace, op.key)) for op in ops]
        self._items.batch(ops)
        with self._never_failing():
            _accesses.carry_over(self._items, accesses, self._columns)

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

    def _search(self, request: _Request) -> list[SearchItem]:
        hits = self._hits(request)
        items = [hit.item for hit in hits]
        if self._is_ranked(request.op):
            items = [_scored(hit.item, hit.adjusted_similarity) for hit in hits]
        return with_search_id(items, hits, request.options.get("log"))

    def _hits(self, request: _Request) -> Reranked:
        op, options = request.op, request.options
        if op.offset:  # a later page does not show the best hits, so a backtest cannot use it
            options = options | {"log": None}
        # Only what is returned may have its time to live refreshed.
        unrefreshing = _Request(op._replace(offset=0, refresh_ttl=False), options, request.end)
        hits = (self._ranked if self._is_ranked(op) else self._listed)(unrefreshing)
        hits[:] = hits[op.offset : request.end]
        if op.refresh_ttl and options.get("as_of") is None:
            self._refresh_ttl([id_of(hit.item) for hit in hits])
        self._record_hits(hits, options)
        return hits

    def _ranked(self, request: _Request) -> Reranked:
        distance, embedder = self._items.distance(), self._items.query_embedder()
        unscored: list[SearchItem] = []

        def fetch(depth: int, window: Window = ALL_TIME) -> Fetched:
            scope = Scope(self._columns, window, embedder)
            found = self._items.search(request.op._replace(limit=depth), scope)
            items: list[Any] = self._items.with_notes(found)
            unscored[:] = [item for item in items if item.score is None]
            items = [item for item in items if item.score is not None]
            scores = [item.score if distance is None else -item.score for item in items]
            return self._fetched(items, scores, len(found) >= depth)

        options = request.options | {"distance": distance}
        search = AdapterSearch(request.end, self._max_fetch, options, self._items.vectors)
        hits = search.run(fetch, fetch if self._items.takes_window else None)
        if unscored:
            # The hits go first, so that the items with no score get what is left of each limit.
            items = [hit.item for hit in hits] + unscored
            rest = self._in_order(items, 0.0, self._unscored_options(request))
            hits += [hit for hit in rest if hit.item.score is None]
        return hits

    def _listed(self, request: _Request) -> Reranked:
        """With no scores to decay, keep the store's order, unless `around` gives another."""
        options, depth = self._unscored_options(request), request.end or 0
        scope = Scope(self._columns, Window(options.since, options.until))
        # A replacement, a hit in the period or one that passes a limit may lie at any depth.
        if self._columns.subject is not None or options.around or options.limits:
            depth = max(self._max_fetch, depth)
        while True:
            found = self._items.search(request.op._replace(limit=depth), scope)
            hits = self._in_order(self._items.with_notes(found), 1.0, options, request.end)
            hits.exact |= len(found) < depth
            if len(hits) == request.end or len(found) < depth or options.limits:
                return hits
            depth *= GROWTH

    def _unscored_options(self, request: _Request) -> Options:
        rules: Any = {
            name: value for name, value in request.options.items() if name not in _SCORING
        }
        return Options(**rules | {"decay": None, "baseline": 0, "columns": self._unscored_columns})

    def _in_order(
        self, items: list[Any], score: float, options: Options, k: int | None = None
    ) -> Reranked:
        """Rank items that all have one score, so that those which pass keep their order."""
        vectors = VectorFinder(options, self._items.vectors)
        return rank_table(vectors.attach(self._fetched(items, [score] * len(items))), k, options)

    def _list_namespaces(self, op: ListNamespacesOp) -> Any:
        if not isinstance(self._items, NotedItems):
            return self._items.batch([op])[0]
        end = op.offset + op.limit
        (found,) = self._items.batch([op._replace(offset=0, limit=end + 1)])
        return [namespace for namespace in found if namespace != NOTES][op.offset : end]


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
