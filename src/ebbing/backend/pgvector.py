"""Has pgvector's indexes look deep enough to fill a page."""

import math

# pgvector refuses a larger `hnsw.ef_search`.
_MOST_EF_SEARCH = 1000
# A test of `pg_extension`. Hosts add to the version, as in AlloyDB's 0.8.0.google-3.
HAS_ITERATIVE_SCANS = "extname = 'vector' AND extversion !~ '^0[.][0-7][.]'"


def deepen_indexes(depth: int, *, hnsw_order: str = "strict_order") -> str:
    """Return a SELECT of one value, with no parameters, that readies a search for `depth` rows.

    By default HNSW looks at 40 rows and ivfflat at one list, and only then is a filter applied.
    From pgvector 0.8, this also has both go on until they have enough rows. ivfflat may then give
    them a little out of order, so sort them. So may HNSW with ``hnsw_order="relaxed_order"``, under
    which it misses fewer.

    The settings end with the transaction. So run this in the search's own transaction, opening one
    under autocommit, or put it in the search itself: ``WHERE (SELECT ...) IS NOT NULL``.
    """
    ef_search = _at_least("hnsw.ef_search", min(depth, _MOST_EF_SEARCH), default=40)
    probes = _at_least("ivfflat.probes", math.isqrt(depth), default=1)
    return (
        f"SELECT concat({ef_search}, {probes},"
        f" (SELECT set_config('hnsw.iterative_scan', '{hnsw_order}', true)"
        " || set_config('ivfflat.iterative_scan', 'relaxed_order', true)"
        f" FROM pg_extension WHERE {HAS_ITERATIVE_SCANS}))"
    )


def _at_least(setting: str, least: int, *, default: int) -> str:
    """Raise a setting, which is null or empty until the session has loaded pgvector."""
    current = f"CAST(nullif(current_setting('{setting}', true), '') AS int)"
    value = f"greatest({current}, {max(least, default):d})"
    return f"set_config('{setting}', CAST({value} AS text), true)"
