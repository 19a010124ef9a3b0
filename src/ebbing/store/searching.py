"""Searches one client's memories, and makes briefings of them."""

from functools import partial
from sqlite3 import Cursor
from threading import RLock
from types import EllipsisType
from typing import Any, NamedTuple

from ebbing.index.index import Index
from ebbing.inputs.times import as_datetime, read_now
from ebbing.inputs.vectors import read_query
from ebbing.kernels.interface import Ranking
from ebbing.ranking.baseline import Baseline, read_baseline
from ebbing.ranking.briefing import SECTION_TYPES, Briefing, briefing
from ebbing.store import clients, records
from ebbing.store._connections import Connections, call_with_lock
from ebbing.store.accesses import DEFAULT_ACTOR, LAST_ACCESS, MemoryRef, due_an_access
from ebbing.store.due import CAN_GO_COLD
from ebbing.store.mirror import Mirrors
from ebbing.store.records import DAY, StoreHit, StoreHits

Actor = str | EllipsisType | None

# A search dated this far in the future, or before a hit was written, asks "what if" and records no
# access. The margin allows for clocks that differ, and for local times given without a zone.
_WHAT_IF_SECONDS = DAY
# A client's clock is read from each memory's last access, so a search that finds only memories
# that cannot go cold must leave one too. Few and spread out, they make the longest trail.
_TRAIL_STEP_SECONDS = 3 * DAY
_HITS = f"""
    SELECT address, text, nullif(memory_type, ''), {LAST_ACCESS},
        coalesce(last_accessed_at, 0), {CAN_GO_COLD}, :now > created_at - {_WHAT_IF_SECONDS}
    FROM json_each(:ids) AS hit CROSS JOIN memories ON memories.id = hit.value AND client = :client
    ORDER BY hit.rowid
"""


class SearchResult(NamedTuple):
    hits: StoreHits
    to_record: list[MemoryRef]  # the hits that are due an access
    extends_trail: bool  # whether one of those is there only for the client's clock


class Searcher:
    """Threads take turns. Otherwise one could need an index as it was before another's update."""

    def __init__(self, connections: Connections, max_index_bytes: int) -> None:
        self._connections = connections
        self._mirrors = Mirrors(max_index_bytes)
        self._lock = RLock()
        # The clients whose trail was extended on this day. Once is enough, and spares writes.
        self._day, self._trailed = 0.0, set[str]()

    def search(
        self, client: str, embedding: Any, now: float, actor: Actor, options: dict[str, Any]
    ) -> SearchResult:
        """`now` is an instant, and the options are those of `Index.search`."""

        def search(db: Cursor) -> SearchResult:
            ranking = self._rank(db, client, embedding, now, options)
            if (day := now / 1e6 // DAY) != self._day:
                self._day, self._trailed = day, set()
            found = _fetch(db, client, ranking, now, actor, client not in self._trailed)
            if found.extends_trail:
                self._trailed.add(client)
            return found

        return call_with_lock(self._lock, self._connections.read, search)

    def briefing(
        self,
        client: str,
        embedding: Any,
        now: float,
        k: int,
        completed_days: float,
        baseline: Baseline,
    ) -> Briefing:
        read_baseline(baseline)  # a bad one is refused even with no topic

        def brief(db: Cursor) -> Briefing:
            if embedding is None:  # only age ranks, so the best are the newest or the pinned
                used = 0.0
                chosen = [
                    (memory, 1.0)
                    for name in SECTION_TYPES
                    for only in (
                        "pinned AND completed_at ISNULL",
                        "NOT pinned AND completed_at ISNULL",
                    )
                    for memory in records.newest(db, client, name, now, k, only)
                ]
            else:
                rank = partial(self._rank, db, client, embedding, now)
                sections = [
                    rank({"k": k, "memory_types": [name], "baseline": baseline})
                    for name in SECTION_TYPES
                ]
                used = sections[0].baseline  # an index's baseline does not depend on the filters
                chosen = [
                    (records.with_id(db, id), score)
                    for best in sections
                    for id, score in zip(best.ids.tolist(), best.similarity.tolist(), strict=True)
                ]
            chosen += [(each, 1.0) for each in records.last_completed(db, client, now, k)]
            items = [memory._asdict() | {"similarity": similarity} for memory, similarity in chosen]
            decay, at = clients.decay_table(db, client), as_datetime(now)
            return briefing(
                items, k=k, now=at, decay=decay, baseline=used, completed_days=completed_days
            )

        return call_with_lock(self._lock, self._connections.read, brief)

    def drop(self, client: str) -> None:
        call_with_lock(self._lock, self._mirrors.drop, client)
        self._trailed.discard(client)

    def close(self) -> None:
        call_with_lock(self._lock, self._mirrors.clear)

    def _rank(
        self, db: Cursor, client: str, embedding: Any, now: float, options: dict[str, Any]
    ) -> Ranking:
        shared: dict[str, Any] = {"now": as_datetime(now), "decay": clients.decay_table(db, client)}
        mirror = self._mirrors.take(db, client)
        try:
            # An empty index still checks the arguments.
            index = mirror.index if mirror else Index(len(read_query(embedding, None, "embedding")))
            return index.search(embedding, **shared | options)
        finally:
            if mirror:
                self._mirrors.put_back(client, mirror)


def _fetch(
    db: Cursor, client: str, ranking: Ranking, now: float, actor: Actor, may_extend_trail: bool
) -> SearchResult:
    """Read the hits' keys and texts, and choose those that get an access."""
    ids, hits, last_access = ranking.ids.tolist(), StoreHits(), {}
    hits.baseline = ranking.baseline
    values = {"ids": str(ids), "client": client, "now": now / 1e6}
    lasting: dict[MemoryRef, float] = {}  # the last access to each hit that cannot go cold
    for id, row, similarity, adjusted, age in zip(
        ids,
        db.execute(_HITS, values | {"actor": DEFAULT_ACTOR if actor is ... else actor}),
        ranking.similarity.tolist(),
        ranking.adjusted_similarity.tolist(),
        ranking.age_days.tolist(),
        strict=True,
    ):
        address, text, memory_type, by_actor, by_anyone, can_go_cold, existed = row
        hits.append(StoreHit(records.key_of(address), text, memory_type, similarity, adjusted, age))
        if actor and existed:
            if can_go_cold or actor is not ...:
                last_access[MemoryRef(id, address)] = by_actor
            elif may_extend_trail:
                lasting[MemoryRef(id, address)] = by_anyone
    if now > read_now(None) + _WHAT_IF_SECONDS * 1e6:
        return SearchResult(hits, [], extends_trail=False)
    extends_trail = bool(lasting) and max(lasting.values()) <= now / 1e6 - _TRAIL_STEP_SECONDS
    if extends_trail:
        last_access[min(lasting, key=lasting.__getitem__)] = None
    return SearchResult(hits, due_an_access(last_access, now), extends_trail)
