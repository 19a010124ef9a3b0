"""Sends one search to Qdrant at any depth, with its prefetches deepened to match."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

from qdrant_client import models

from ebbing.integrations.qdrant._conditions import listed_clause, read_filter
from ebbing.integrations.qdrant._settings import Settings
from ebbing.ranking.fetched import Rest

# Older clients lack some of the queries' classes, so a query is known by its field.
_FUSION_FIELDS = ("fusion", "rrf", "dbsf")


class Query:
    """A query, with the keywords that the caller gave for `query_points`."""

    def __init__(self, query: Any, keywords: dict[str, Any], settings: Settings) -> None:
        self._query = query
        self._settings = settings
        self._keywords = dict(keywords)
        self._offset = self._keywords.pop("offset", None) or 0
        self._filter = read_filter(self._keywords.pop("query_filter", None), "query_filter")
        self.prefetch = _stages(self._keywords.pop("prefetch", None))
        self.using: str = keywords.get("using") or ""
        self.scores_a_vector = not (_is_fusion(query) or hasattr(query, "formula"))
        if not self.scores_a_vector:
            self._keywords.pop("using", None)  # Qdrant refuses it

    def vector_names(self) -> list[str]:
        """Name the vectors that the query and its prefetches use, outermost first."""
        return [self.using, *[stage.using or "" for stage in _all_stages(self.prefetch)]]

    def points(self, client: Any, depth: int, narrow: Callable[[Any], Any]) -> list[Any]:
        """Return the best points, in as many pages as `max_query_limit` makes necessary.

        `narrow` rewrites the filter of each stage that searches the collection itself.
        """
        most = self._settings.max_query_limit
        prefetch = _deepened(self.prefetch, self._offset + depth, most)
        for stage in _all_stages(prefetch):
            if not stage.prefetch:
                stage.filter = narrow(stage.filter)
        filter = self._filter if prefetch else narrow(self._filter)
        found: dict[Any, models.ScoredPoint] = {}
        for start in range(0, depth, most):
            limit = min(most, depth - start)
            page = client.query_points(
                self._settings.collection,
                query=self._query,
                prefetch=prefetch or None,
                query_filter=filter,
                limit=limit,
                offset=self._offset + start,
                with_payload=True,
                **self._keywords,
            ).points
            found |= {point.id: point for point in page}
            if len(page) < limit:
                break
        return list(found.values())

    def rest_after(self, count: int, depth: int) -> Rest:
        """Say what lies beyond the `count` points that `points` gave."""
        most = self._settings.max_query_limit
        if count >= depth:
            return Rest.MORE
        if not self.prefetch:
            # Pages of an approximate search can overlap, so their points may add up to too few.
            return Rest.NOTHING if count < most else Rest.UNKNOWN
        if self._keeps_every_candidate() and self._offset + count < most:
            return Rest.NOTHING
        return Rest.MORE if depth < most else Rest.OUT_OF_REACH

    def _keeps_every_candidate(self) -> bool:
        """A fusion with no threshold does, so a short result proves that its prefetches ran out."""
        inner = [stage for stage in _all_stages(self.prefetch) if stage.prefetch]
        merges = [(stage.query, stage.score_threshold) for stage in inner]
        merges.append((self._query, self._keywords.get("score_threshold")))
        return all(_is_fusion(query) and threshold is None for query, threshold in merges)


def _is_fusion(query: object) -> bool:
    return any(hasattr(query, field) for field in _FUSION_FIELDS)


def _stages(prefetch: Any) -> list[models.Prefetch]:
    return [models.Prefetch(**s) if isinstance(s, dict) else s for s in listed_clause(prefetch)]


def _all_stages(stages: list[models.Prefetch]) -> Iterator[models.Prefetch]:
    for stage in stages:
        yield stage
        yield from _all_stages(_stages(stage.prefetch))


def _deepened(stages: list[models.Prefetch], depth: int, most: int) -> list[models.Prefetch]:
    """Return copies in which every limit is at least `depth`, as far as `most` allows."""
    copies = list(map(copy, stages))
    for stage in copies:
        stage.limit = min(max(stage.limit or 0, depth), most)
        stage.prefetch = _deepened(_stages(stage.prefetch), depth, most) or None
    return copies
