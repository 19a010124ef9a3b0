"""Searches one client's memories."""

import math
from collections.abc import Callable
from functools import partial
from sqlite3 import Cursor
from types import EllipsisType
from typing import Any, NamedTuple

from ebbing.index.index import Index
from ebbing.inputs.fields import Columns
from ebbing.inputs.times import as_datetime, read_now
from ebbing.inputs.vectors import read_query
from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Ranking
from ebbing.ranking._hits import Hit
from ebbing.ranking.briefing import Briefing
from ebbing.ranking.options import DEFAULT_COLUMNS
from ebbing.ranking.policy import Decay
from ebbing.ranking.rerank import Reranked, rank_table, rerank
from ebbing.ranking.retrieve import first_depth
from ebbing.ranking.search_log import Drawn, SearchLog
from ebbing.retention.feedback import SALIENCE_MIN
from ebbing.store import clients, due, records
from ebbing.store._connections import Connections, call_with_lock
from ebbing.store.accesses import DEFAULT_ACTOR, LAST_ACCESS, MemoryRef, due_an_access
from ebbing.store.briefings import brief
from ebbing.store.candidates import GROWTH, Candidates, Topic, rating_weight
from ebbing.store.due import CAN_GO_COLD
from ebbing.store.exploring import logged_hits
from ebbing.store.mirror import Mirrors
from ebbing.store.records import DAY, StoreHit, StoreHits
from ebbing.store.scanning import Scan

Actor = str | EllipsisType | None

# A search dated this far in the future, or before a hit was written, asks "what if" and records no
# access. The margin allows for clocks that differ, and for local times given without a zone.
_WHAT_IF_SECONDS = DAY
# A client's clock is read from each memory's last access, so a search that finds only memories
# that cannot go cold must leave one too. Few and spread out, they make the longest trail.
_TRAIL_STEP_SECONDS = 3 * DAY
_LEAST_CANDIDATES = 32
_ROWS = f"""
    SELECT memories.id, address, text, nullif(memory_type, ''), salience, pinned, {LAST_ACCESS},
        coalesce(last_accessed_at, 0), {CAN_GO_COLD}, :now > created_at - {_WHAT_IF_SECONDS}
    FROM json_each(:ids) AS hit CROSS JOIN memories ON memories.id = hit.value AND client = :client
    ORDER BY hit.rowid
"""
# Makes a named tuple in half the time that its class takes, which a plain search would notice.
_new_tuple = tuple.__new__


class _Row(NamedTuple):
    """What `_ROWS` gives for a hit."""

    id: int
    address: str
    text: str
    memory_type: str | None
    salience: float | None
    pinned: bool
    last_access_by_actor: float | None
    last_access_by_anyone: float
    can_go_cold: bool
    existed: bool


class Query(NamedTuple):
    """What a search or a briefing asks for."""

    client: str
    embedding: Any
    k: int | None
    now: float  # an instant
    keywords: dict[str, Any]  # those of `rerank` that an `Index` takes too, but for `now`
    extras: dict[str, Any]  # those that it does not take, if they are in use


def extras_in_use(**extras: Any) -> dict[str, Any]:
    return {name: v for name, v in extras.items() if v is not None and v is not DEFAULT_COLUMNS}


class SearchResult(NamedTuple):
    hits: StoreHits
    to_record: list[MemoryRef]  # the hits that are due an access
    extends_trail: bool  # whether one of those is there only for the client's clock


class Searcher:
    """Threads take turns. Otherwise one could need an index as it was before another's update."""

    def __init__(self, connections: Connections, max_index_bytes: int) -> None:
        self._connections = connections
        self._mirrors = Mirrors(max_index_bytes)
        # The clients whose trail was extended on this day. Once is enough, and spares writes.
        self._day, self._trailed = 0.0, set[str]()

    def search(
        self, query: Query, memory_types: Any, actor: Actor, log: SearchLog | None
    ) -> SearchResult:
        client, now = query.client, query.now

        def search(db: Cursor) -> SearchResult:
            keywords, topic = _keywords(db, query), self._topic(db, query)
            hits, rows = None, list[_Row]()

            def make_hits(best: Ranking, decay: Decay, weights: Floats | None) -> StoreHits:
                rows.extend(_read_rows(db, query, best.ids.tolist(), actor))
                return _plain_hits(best, rows, now, decay, weights)

            # The draw comes first, so that a search that the log leaves out does no work for it.
            keeper, search_id = log, None
            if log is not None and query.k and not query.extras:
                draw = log.draw(keywords["decay"])
                keeper, search_id = (Drawn(log, draw), None) if draw else (None, log.add(None))

            if isinstance(keeper, Drawn) and query.k:
                rank = partial(topic.search, memory_types=memory_types)
                hits = logged_hits(
                    db,
                    keeper,
                    rank,
                    make_hits,
                    client=client,
                    k=query.k,
                    now=now,
                    keywords=keywords,
                )
            elif not query.extras:
                ranking = topic.search(k=query.k, memory_types=memory_types, **keywords)
                rows = _read_rows(db, query, ranking.ids.tolist(), actor)
                # A rating only lowers a score, so it matters only to a memory among the best k.
                if not _any_is_rated_down(db, rows):
                    hits = _plain_hits(ranking, rows, now, keywords["decay"])
            if hits is None:
                candidates = Candidates(
                    db, client, topic, keywords | query.extras | {"log": keeper}
                )
                hits = _ranked_hits(candidates, query.k, memory_types)
                rows = []
                if actor is not None and "as_of" not in query.extras:
                    ids = records.column_by_address(db, client, [hit.key for hit in hits], "id")
                    rows = _read_rows(db, query, list(ids.values()), actor)
            if search_id is not None:
                hits.search_id = search_id

            if (day := now / 1e6 // DAY) != self._day:
                self._day, self._trailed = day, set()
            found = _with_accesses(hits, rows, now, actor, client not in self._trailed)
            if found.extends_trail:
                self._trailed.add(client)
            return found

        return call_with_lock(self._connections.search_lock, self._connections.read, search)

    def briefing(self, query: Query, completed_days: float) -> Briefing:
        def read(db: Cursor) -> Briefing:
            topic = None if query.embedding is None else self._topic(db, query)
            candidates = Candidates(db, query.client, topic, _keywords(db, query) | query.extras)
            return brief(db, query.client, candidates, query.k, completed_days)

        return call_with_lock(self._connections.search_lock, self._connections.read, read)

    def drop(self, client: str) -> None:
        call_with_lock(self._connections.search_lock, self._mirrors.drop, client)
        self._trailed.discard(client)

    def close(self) -> None:
        call_with_lock(self._connections.search_lock, self._mirrors.clear)

    def _topic(self, db: Cursor, query: Query) -> Topic:
        search: Callable[..., Ranking] = partial(self._rank, db, query)
        if extent := self._mirrors.turn_to_scan(db, query.client):
            search = Scan(db, extent, query.embedding, search).search
        return Topic(query.embedding, search)

    def _rank(self, db: Cursor, query: Query, **options: Any) -> Ranking:
        client, embedding = query.client, query.embedding
        mirror = self._mirrors.take(db, client)
        try:
            # An empty index still checks the arguments.
            index = mirror.index if mirror else Index(len(read_query(embedding, None, "embedding")))
            return index.search(embedding, **options)
        finally:
            if mirror:
                self._mirrors.put_back(client, mirror)


def _keywords(db: Cursor, query: Query) -> Any:
    own = {"now": as_datetime(query.now), "decay": clients.decay_table(db, query.client)}
    return own | query.keywords


def _read_rows(db: Cursor, query: Query, ids: list[int], actor: Actor) -> list[_Row]:
    values = {"ids": str(ids), "client": query.client, "now": query.now / 1e6}
    found = db.execute(_ROWS, values | {"actor": DEFAULT_ACTOR if actor is ... else actor})
    return [_new_tuple(_Row, row) for row in found]


def _any_is_rated_down(db: Cursor, rows: list[_Row]) -> bool:
    rated = [row.salience for row in rows if row.salience is not None]
    return bool(rated) and rating_weight(min(rated), due.load_params(db).salience_default) < 1


def _plain_hits(
    ranking: Ranking, rows: list[_Row], now: float, decay: Decay, weights: Floats | None = None
) -> StoreHits:
    """Take the index's answer as it is. A hit is ranked again only to explain it."""
    baseline = ranking.baseline

    def as_ranked(hit: StoreHit, pinned: bool = False, weight: float = 1.0) -> Hit:
        created_at = as_datetime(now - hit.age_days * MICROS_PER_DAY)
        fields = hit._asdict() | {"created_at": created_at, "pinned": pinned}
        columns = Columns(weight=lambda _: weight) if weight < 1 else DEFAULT_COLUMNS
        at = as_datetime(now)
        return rerank([fields], now=at, decay=decay, baseline=baseline, columns=columns)[0]

    hits = StoreHits()
    hits.baseline = baseline
    for row, similarity, adjusted, age in zip(
        rows,
        ranking.similarity.tolist(),
        ranking.adjusted_similarity.tolist(),
        ranking.age_days.tolist(),
        strict=True,
    ):
        key = records.key_of(row.address)
        hit = _new_tuple(StoreHit, (key, row.text, row.memory_type, similarity, adjusted, age))
        hit._as_ranked = partial(as_ranked, pinned=True) if row.pinned else as_ranked  # noqa: SLF001
        hits.append(hit)
    if weights is not None:
        for hit, row, weight in zip(hits, rows, weights.tolist(), strict=True):
            hit._as_ranked = partial(as_ranked, pinned=row.pinned, weight=weight)  # noqa: SLF001
    return hits


def _ranked_hits(candidates: Candidates, k: int | None, memory_types: Any) -> StoreHits:
    """Rank more and more candidates, until no other memory could change the result."""
    options = candidates.options
    count = max(2 * (k or 0), _LEAST_CANDIDATES) if options.log is None else first_depth(k or 0)

    def is_final(ranked: Reranked) -> bool:
        # With fewer than k hits, `exact` says that the budget is spent.
        return found.settles(ranked, is_full=len(ranked) == k or ranked.exact)

    while True:
        found = candidates.nearest(count, memory_types=memory_types)
        ranked = rank_table(candidates.table(found.similarity), k, options, is_final=is_final)
        if ranked.explored or is_final(ranked):
            break
        count *= GROWTH
    hits = StoreHits(map(_as_store_hit, ranked))
    hits.baseline, hits._dropped = ranked.baseline, ranked._dropped  # noqa: SLF001
    hits.search_id, hits.explored = ranked.search_id, ranked.explored
    hits.exact = not ranked.explored or found.ceiling == -math.inf
    return hits


def _as_store_hit(ranked: Hit) -> StoreHit:
    memory = ranked.item
    scores = ranked.similarity, ranked.adjusted_similarity, ranked.age_days
    hit = StoreHit(memory.key, memory.text, memory.memory_type, *scores)
    hit._as_ranked = lambda _: ranked  # noqa: SLF001
    return hit


def _with_accesses(
    hits: StoreHits, rows: list[_Row], now: float, actor: Actor, may_extend_trail: bool
) -> SearchResult:
    """Choose the hits that get an access. Being found must not keep a wrong memory alive."""
    if not actor or now > read_now(None) + _WHAT_IF_SECONDS * 1e6:
        return SearchResult(hits, [], extends_trail=False)
    last_access: dict[MemoryRef, float | None] = {}
    lasting: dict[MemoryRef, float] = {}  # the last access to each hit that cannot go cold
    for row in rows:
        if row.existed and (row.salience is None or row.salience > SALIENCE_MIN):
            if row.can_go_cold or actor is not ...:
                last_access[MemoryRef(row.id, row.address)] = row.last_access_by_actor
            elif may_extend_trail:
                lasting[MemoryRef(row.id, row.address)] = row.last_access_by_anyone
    extends_trail = bool(lasting) and max(lasting.values()) <= now / 1e6 - _TRAIL_STEP_SECONDS
    if extends_trail:
        last_access[min(lasting, key=lasting.__getitem__)] = None
    return SearchResult(hits, due_an_access(last_access, now), extends_trail)
