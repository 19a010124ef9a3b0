"""Logs a search that the index can answer alone, without reading its candidates' whole rows."""

from collections.abc import Callable
from sqlite3 import Cursor
from typing import Any

import numpy as np

from ebbing.kernels.interface import Floats, Ranking
from ebbing.ranking.baseline import uses_baseline
from ebbing.ranking.exploring import best_under
from ebbing.ranking.options import FOCUS
from ebbing.ranking.policy import Decay, policy_of
from ebbing.ranking.retrieve import first_depth
from ebbing.ranking.scoring import take
from ebbing.ranking.search_log import Drawn, LoggedSearch
from ebbing.store import due
from ebbing.store.candidates import rating_weight
from ebbing.store.records import StoreHits, key_of

_CANDIDATES = "json_each(?) AS hit CROSS JOIN memories ON memories.id = hit.value"
_TYPES = f"SELECT memory_type FROM {_CANDIDATES} ORDER BY hit.rowid"
# Each value that SQLite hands to Python takes time, so the other fields are read only where needed.
_MARKED = f"""SELECT hit.key, address, pinned, salience FROM {_CANDIDATES}
    WHERE pinned OR salience NOTNULL OR hit.key = ?"""


def logged_hits(
    db: Cursor,
    log: Drawn,
    search: Callable[..., Ranking],
    make_hits: Callable[[Ranking, Decay, Floats | None], StoreHits],
    *,
    client: str,
    k: int,
    now: float,
    keywords: dict[str, Any],
) -> StoreHits | None:
    """The candidates are the best under the served decay, whichever decay is then drawn.

    `make_hits` is given what to show, the decay that ranked it, and perhaps its weights. Return
    None, having logged nothing, if nothing is found or a rating lowers one of the best k.
    """
    served, depth = keywords["decay"], first_depth(k)
    found = search(k=depth, **keywords)
    if not (count := len(found.ids)):
        return None
    ids, closest = str(found.ids.tolist()), int(found.similarity.argmax())
    days, ones, key_at = found.age_days.copy(), np.ones(count), {}
    weight = default = None
    for row, address, pinned, salience in db.execute(_MARKED, [ids, closest]).fetchall():
        key_at[row] = key_of(address)
        if pinned:
            days[row] = 0.0
        if salience is not None:
            if weight is None or default is None:
                weight, default = ones.copy(), due.load_params(db).salience_default
            weight[row] = rating_weight(salience, default)
    if weight is not None and weight[:k].min() < 1:
        return None
    baseline = found.baseline
    if not uses_baseline(policy_of(served)):  # an explored curve needs one
        baseline = search(k=0, decay=FOCUS, baseline=keywords["baseline"]).baseline

    draw = log.draw(served)
    if draw.is_explored:
        best = best_under(draw.decay, k, baseline, found.similarity, days, weight=weight)
        shown = best.ids
        best.ids, best.age_days, best.baseline = found.ids[shown], found.age_days[shown], baseline
        hits = make_hits(best, draw.decay, None if weight is None else weight[shown])
        hits.explored, hits.exact = True, count < depth
    else:
        best = take(found, shown := np.arange(min(k, count)))
        best.baseline = found.baseline
        hits = make_hits(best, served, None)
    logged = LoggedSearch(
        asked_at=now,
        served=served,
        explore=draw.explore,
        k=k,
        baseline=baseline,
        owner=client,
        similarity=found.similarity.tobytes(),
        days=days.tobytes(),
        standing=ones.tobytes(),
        weight=None if weight is None else weight.tobytes(),
        types=[name for (name,) in db.execute(_TYPES, [ids])],
        shown_rows=shown.tobytes(),
        shown_ids=[hit.key for hit in hits],
        closest_id=key_at[closest],
    )
    hits.search_id = log.add(logged)
    return hits
