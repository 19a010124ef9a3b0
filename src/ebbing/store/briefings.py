"""Makes a briefing of one client's memories."""

import math
from collections.abc import Callable
from sqlite3 import Cursor
from typing import Any

from ebbing.inputs.parameters import NOT_NEGATIVE, read_number
from ebbing.inputs.tables import Records
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.briefing import SECTION_TYPES, Briefing, briefing
from ebbing.store.candidates import GROWTH, Candidates, Found
from ebbing.store.past import NOT_YET_EVICTED, REWRITTEN
from ebbing.store.records import DAY, Memory

_EXISTED = f"client = :client AND created_at <= :at AND {NOT_YET_EVICTED}"
_OPEN = f"{_EXISTED} AND memory_type = :type AND coalesce(completed_at > :at, true)"
_COMPLETED = f"SELECT id FROM memories WHERE {_EXISTED} AND completed_at BETWEEN :since AND :at"
_NEWEST_FIRST = "ORDER BY created_at DESC, id DESC"
_ALL_OF_TYPE = f"""SELECT id, created_at FROM memories WHERE {_OPEN} UNION ALL
    SELECT id, old.created_at FROM {REWRITTEN} AND client = :client AND old.memory_type = :type
    {_NEWEST_FIRST}"""
# More than any client has memories.
_NO_LIMIT = 2**56


def brief(
    db: Cursor, client: str, candidates: Candidates, k: int | None, completed_days: float
) -> Briefing:
    """Take more candidates for each section until no other memory could enter it."""
    days = read_number(completed_days, "completed_days", NOT_NEGATIVE)
    values = {"client": client, "at": candidates.as_of_seconds}
    since = candidates.options.now / 1e6 - days * DAY - 1  # `briefing` makes the exact cut
    completed = {id: 1.0 for (id,) in db.execute(_COMPLETED, values | {"since": since})}

    def find(memory_type: str, count: int) -> Found:
        if candidates.has_topic:
            return candidates.nearest(count, memory_types=[memory_type])
        return _newest(db, candidates, values | {"type": memory_type}, count)

    k = _NO_LIMIT if k is None else k
    count, unsettled, found = max(k, 1), list(SECTION_TYPES), dict[str, Found]()
    while True:
        found |= {name: find(name, count) for name in unsettled}
        similarity = {id: score for each in found.values() for id, score in each.similarity.items()}
        result = _briefing(candidates.table(similarity | completed), candidates, k, days)
        sections = {
            "decision": result.key_decisions,
            "commitment": result.action_items,
            "question": result.open_questions,
            "campaign_outcome": result.campaign_context,
        }
        unsettled = [
            name
            for name, entries in sections.items()
            if not found[name].settles(entries, is_full=len(entries) == k)
        ]
        if not unsettled:
            return result
        count *= GROWTH


def _newest(db: Cursor, candidates: Candidates, values: dict[str, Any], count: int) -> Found:
    """With no topic every similarity is 1, so the best of a type are its newest or its pinned."""
    if not candidates.fades_by_age or candidates.as_of_seconds < math.inf:
        return Found({id: 1.0 for id, _ in db.execute(_ALL_OF_TYPE, values)})
    options, similarity, ceiling = candidates.options, dict[int, float](), -math.inf
    for only in ("pinned", "NOT pinned"):
        query = f"SELECT id, created_at FROM memories WHERE {_OPEN} AND {only} {_NEWEST_FIRST}"
        rows = db.execute(f"{query} LIMIT :count", values | {"count": count}).fetchall()
        similarity |= {id: 1.0 for id, _ in rows}
        if len(rows) == count:
            _, oldest = rows[-1]
            age = 0.0 if only == "pinned" else (options.now / 1e6 - oldest) / DAY
            score = adjusted_similarity(1.0, age, values["type"], decay=options.decay)
            ceiling = max(ceiling, score)
    return Found(similarity, ceiling)


def _briefing(table: Records, candidates: Candidates, k: int, completed_days: float) -> Briefing:
    """An entry's item is a dict, but `cost` is given the `Memory`, as it is in a search."""
    items = [
        memory._asdict() | {"similarity": row["similarity"]}
        for memory, row in zip(table.items, table.records, strict=True)
    ]
    keywords = candidates.keywords.copy()
    cost: Callable[[Memory], Any] | None = keywords.get("cost")
    if cost is not None:
        by_key = {memory.key: memory for memory in table.items}
        keywords["cost"] = lambda item: cost(by_key[item["key"]])
    return briefing(Records(table.records, items), k=k, completed_days=completed_days, **keywords)
