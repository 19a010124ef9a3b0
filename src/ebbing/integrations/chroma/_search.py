"""One search of a Chroma collection: how deep it reads, and when it filters by time."""

import math
from typing import Any

import numpy as np

from ebbing.backend.search import AdapterSearch
from ebbing.inputs.times import MICROS_PER_UNIT
from ebbing.inputs.window import Window
from ebbing.integrations.chroma._matches import Matches
from ebbing.integrations.chroma._quota import is_over_quota
from ebbing.kernels.interface import YEAR_1971, YEAR_10000, Floats
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import baseline_of_scores
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.scores import read_similarities

# On 20,000 rows, a filter on the time costs Chroma more than reading this many.
_FILTER_COST_ROWS = 600
_OLD_DAYS = 3650.0
# A curve that leaves an old row less of its score than this seldom settles in the usual depth.
_GENTLE_SHARE = 0.8
_GROWTH = 3
# Finding rows is cheap, so this many are found for each that is about to be read.
_FOUND_PER_READ = 3


class ChromaSearch(AdapterSearch):
    """In an embedded collection, it reads only the rows whose distances show they could win."""

    def __init__(self, matches: Matches, k: int | None, max_fetch: int, keywords: Keywords) -> None:
        def read_vectors(items: list[Any]) -> list[Any]:
            return matches.source.metadata.vectors([item["id"] for item in items])

        super().__init__(k, max_fetch, keywords, read_vectors)
        self._matches = matches
        self._narrowed: Matches | None = None
        self._has_gaps = False
        # A log keeps the rows that lost as well, and a Blend's scores are not similarities.
        is_plain = self.options.log is None and self.options.policy.weights is None
        self._reads_few = matches.source.is_embedded and is_plain

    def hits(self) -> Reranked:
        if self._reads_few:
            self._choose_first_depth()
        can_filter = isinstance(self.options.columns.created_at, str)
        hits = self.run(self._fetch, self._fetch_within if can_filter else None, _FILTER_COST_ROWS)
        hits.exact &= not self._has_gaps
        return hits

    def _fetch(self, depth: int) -> Fetched:
        if self._reads_few:
            self._find_for(depth)
        return self._matches.page(depth)

    def _choose_first_depth(self) -> None:
        """Read enough to settle the search if the closest k rows are untyped and old."""
        options = self.options
        share_kept = adjusted_similarity(1.0, _OLD_DAYS, decay=options.decay)
        most = min(2 * self.depth, self.limit)
        if share_kept < _GENTLE_SHARE:
            self._find_for(most)
        else:
            self._matches.find(self.depth)
        similarities = self._similarities(most)
        if (baseline := options.baseline) is None:
            baseline = options.baseline = baseline_of_scores(similarities)
        if self.k and len(similarities) >= self.k:
            kth = similarities.item(self.k - 1)
            score = adjusted_similarity(kth, _OLD_DAYS, decay=options.decay, baseline=baseline)
            self.depth = max(_rows_to_pass(score, similarities) or most, self.k)

    def _find_for(self, depth: int) -> None:
        if depth > len(self._matches.ids):
            self._matches.find(min(_FOUND_PER_READ * depth, self.limit))

    def _deeper(self, so_far: Reranked) -> int:
        if not self._reads_few:
            return super()._deeper(so_far)
        depth = min(_GROWTH * self.depth, self.limit)
        if len(so_far) == self.k and so_far:
            enough = _rows_to_pass(so_far[-1].adjusted_similarity, self._similarities(depth))
            if enough is not None and enough > self.depth:
                return enough
        return depth

    def _similarities(self, count: int) -> Floats:
        distances = (self._narrowed or self._matches).distances[:count]
        return read_similarities(distances, self.options.distance, self.options.normalize)[0]

    def _fetch_within(self, depth: int, window: Window) -> Fetched:
        """Chroma's filter passes only numbers, so alone it serves only if every time is one."""
        if self._narrowed is None:
            narrowed = self._matches.narrowed(self._conditions(window))
            try:
                narrowed.find(self.limit if self._reads_few else depth)
            except Exception as error:  # Chroma Cloud limits the conditions of a filter too
                if not is_over_quota(error):
                    raise
                return self._last_page(None)
            if not self._are_all_times_numbers():
                return self._last_page(narrowed)
            self._narrowed = narrowed
        return self._narrowed.page(depth)

    def _last_page(self, narrowed: Matches | None) -> Fetched:
        """Fetch as deep as allowed with no filter, and add any deeper rows that it does find."""
        self.depth = self.limit
        page = self._matches.page(self.limit)
        if narrowed is None or page.rest is Rest.NOTHING:
            return page
        joined = self._joined(page, narrowed.page(self.limit))
        joined.rest = page.rest
        self._has_gaps = len(joined) > len(page)
        return joined

    def _are_all_times_numbers(self) -> bool:
        """Whether as many rows have a number that is a usable time as there are rows."""
        collection = self._matches.source.collection
        usable = self._conditions(Window(YEAR_1971, YEAR_10000), margin=-1)
        count = collection.count()
        last = collection.get(where={"$and": usable}, offset=max(count - 1, 0), limit=1, include=[])
        return bool(last["ids"]) and collection.count() == count

    def _conditions(self, window: Window, margin: int = 1) -> list[dict[str, Any]]:
        """Chroma rounds a bound to compare it with an integer, so each is moved out by a margin."""
        columns = self.options.columns
        micros_per_unit = MICROS_PER_UNIT[columns.unit]
        micros = margin * max(micros_per_unit, 1000)
        bounds = {"$gte": window.since - micros, "$lte": window.until + micros}
        return [
            {str(columns.created_at): {operator: bound / micros_per_unit}}
            for operator, bound in bounds.items()
            if math.isfinite(bound)
        ]


def _rows_to_pass(score: float, best_first: Floats) -> int | None:
    """Count the rows down to the first whose similarity is no higher than a score, if one is."""
    higher = int(np.count_nonzero(best_first > score))
    return higher + 1 if higher < len(best_first) else None
