"""Reads a LangChain store's metric and makes it search deep, which differs for each store."""

from collections.abc import Callable
from functools import lru_cache, partial
from inspect import signature
from typing import Any

from ebbing.integrations._metrics import QDRANT_DISTANCES, chroma_distance
from ebbing.integrations._private import require_names

# A reader gives this if the scores are similarities already, and None if it cannot tell.
_SIMILARITY = "similarity"
_PGVECTOR_DISTANCES = {"l2": "l2", "cosine": "cosine", "inner": "negative"}


def _faiss(store: Any) -> str | None:
    # The index decides; the wrapper's distance_strategy="COSINE" still builds an L2 index.
    inner_product, l2 = 0, 1  # faiss.METRIC_INNER_PRODUCT and faiss.METRIC_L2
    return {inner_product: _SIMILARITY, l2: "squared_l2"}.get(store.index.metric_type)


def _qdrant(store: Any) -> str | None:
    if store.retrieval_mode != "dense":
        return _SIMILARITY
    if store.distance not in QDRANT_DISTANCES:
        return None
    return QDRANT_DISTANCES[store.distance] or _SIMILARITY


_METRIC_READERS: dict[str, Callable[[Any], str | None]] = {
    "Chroma": lambda store: chroma_distance(store._collection),
    "FAISS": _faiss,
    "PGVector": lambda store: _PGVECTOR_DISTANCES.get(store._distance_strategy),
    "QdrantVectorStore": _qdrant,
}
# These two stores have no public way to their metric.
_PRIVATE_NAMES = {"Chroma": "_collection", "PGVector": "_distance_strategy"}


def check_store(store: Any) -> Any:
    if (base := known_base(store.__class__)) and base.__name__ in _PRIVATE_NAMES:
        require_names(base.__module__.partition(".")[0], store, _PRIVATE_NAMES[base.__name__])
    return store


def distance_of(store: Any, declared: str | None) -> str | None:
    """Return the distance that a store shows, or else the declared one. They must agree."""
    base = known_base(store.__class__)
    if base is None or (shown := _METRIC_READERS[base.__name__](store)) is None:
        return declared
    distance = None if shown == _SIMILARITY else shown
    if declared is not None and declared.strip().lower() != distance:
        scores = "similarities, not distances" if distance is None else f'"{distance}" distances'
        raise ValueError(
            f"distance is {declared!r}, but this {type(store).__name__} returns {scores}; "
            "leave distance out, and it is read from the store"
        )
    return distance


def is_fused(store: Any) -> bool:
    """Whether the store's scores come from fusing two rankings, and so are no similarities."""
    base = known_base(store.__class__)
    is_qdrant = base is not None and base.__name__ == "QdrantVectorStore"
    return is_qdrant and store.retrieval_mode == "hybrid"


def search_arguments(store: Any, given: dict[str, Any], depth: int, limit: int) -> dict[str, Any]:
    """Return the keywords with which a store's search gives its best `depth` documents."""
    arguments = given | {"k": depth}
    parameters = _search_parameters(store.__class__)
    if "fetch_k" in parameters:  # FAISS filters only this many, by default 20
        arguments.setdefault("fetch_k", limit if "filter" in given else depth)
    if "custom_query" in parameters:  # Elasticsearch refuses a k above its 50 candidates
        arguments["custom_query"] = partial(_with_candidates, depth, given.get("custom_query"))
    return arguments


def within_quota(store: Any, find: Callable[[int], Any], depth: int) -> Any:
    """Return ``find(depth)`` or, if Chroma Cloud refuses so many, as many as it allows."""
    if (base := known_base(store.__class__)) is None or base.__name__ != "Chroma":
        return find(depth)
    from ebbing.integrations.chroma._quota import Quota  # needs chromadb

    return Quota().ask(find, depth)[0]


def _with_candidates(depth: int, custom_query: Any, body: Any, query: str | None) -> Any:
    if "num_candidates" in (knn := body.get("knn", {})):
        body = body | {"knn": knn | {"num_candidates": max(depth, knn["num_candidates"])}}
    return body if custom_query is None else custom_query(body, query)


@lru_cache(64)
def known_base(kind: type) -> type | None:
    """Return the LangChain class that a store derives from, if its metric can be read."""
    bases = (base for base in kind.__mro__ if base.__module__.startswith("langchain"))
    return next((base for base in bases if base.__name__ in _METRIC_READERS), None)


@lru_cache(64)
def _search_parameters(kind: Any) -> frozenset[str]:
    return frozenset(signature(kind.similarity_search_with_score).parameters)
