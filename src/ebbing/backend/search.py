"""`AdapterSearch`: one search of an adapter, which finds the hits' vectors for `max_overlap`."""

import math
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias, cast

from ebbing.inputs.window import ALL_TIME, Window
from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import FOCUS, Keywords, Options
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.retrieve import Search

# Gives a vector or None for each of some items.
ReadVectors: TypeAlias = Callable[[list[Any]], Sequence[Any]]

# Few hits of a deep fetch are ever compared, so vectors are read on demand, this many at a time.
_BLOCK_ROWS = 32
# Under `around`, every memory that is further than this from the period is at the curve's floor.
_FOCUS_MICROS = math.ceil(FOCUS.half_life_days * -math.log2(FOCUS.floor)) * MICROS_PER_DAY


def k_or_default(k: int | None, default: int, options: Keywords) -> int | None:
    """A budget takes the place of the default k, but not of one that was given."""
    return default if k is None and options.get("budget") is None else k


class LoggedItems(list[Any]):
    """A framework's own list of results, with the `search_id` and `explored` of a `Reranked`."""

    search_id: str | None
    explored: bool


def with_search_id(items: list[Any], hits: Reranked, log: object) -> list[Any]:
    """Let `Log.needed` take the list that a framework's own call returns."""
    if log is None:
        return items
    logged = LoggedItems(items)
    logged.search_id, logged.explored = hits.search_id, hits.explored
    return logged


class VectorFinder:
    """Remembers the vectors of one search, so that a deeper fetch reads none of them again."""

    def __init__(self, options: Options, read: ReadVectors) -> None:
        compares = options.limits is not None and options.limits.max_overlap is not None
        # Ranking then waits for the store or the model, so it must not run on an event loop.
        self.is_needed = compares and options.columns.embedding is None
        self._read = read
        self._known: dict[Hashable, Any] = {}

    def attach(self, fetched: Fetched) -> Fetched:
        if self.is_needed:
            fetched.embeddings = cast("list[Any]", _Vectors(fetched, self._read, self._known))
        return fetched


class AdapterSearch(Search):
    def __init__(
        self, k: int | None, max_fetch: int, keywords: Keywords, read: ReadVectors
    ) -> None:
        super().__init__(k, max_fetch, keywords)
        self.vectors = VectorFinder(self.options, read)

    def offer(self, fetched: Fetched) -> Reranked | None:
        """Return the answer, or None to have `depth` hits fetched."""
        return self.settle(self.vectors.attach(fetched))

    def run(
        self,
        fetch: Callable[[int], Fetched],
        fetch_within: Callable[[int, Window], Fetched] | None = None,
        filter_cost_rows: int = 0,
    ) -> Reranked:
        """Fetch deeper until the result is exact.

        ``fetch_within(depth, window)`` is `fetch` under the store's own filter on `created_at`. It
        may give rows from outside the window, but must keep every row that could be read as
        inside. The first fetch has no such filter, since it sets the baseline and is often enough,
        and nor has one of up to `filter_cost_rows`.
        """
        first_depth = self.depth
        while True:
            page = fetch(self.depth)
            page.rest = self._rest_after(page)
            can_filter = fetch_within is not None and page.rest is not Rest.NOTHING
            is_last = page.rest is not Rest.MORE or self.depth == self.limit
            if can_filter and is_last and self._window() != ALL_TIME:
                break  # offering this page would end the search
            if (hits := self.offer(page)) is not None:
                return hits
            is_due = self.options.baseline is not None and self.depth > filter_cost_rows
            if can_filter and is_due and self._window() != ALL_TIME:
                break

        assert fetch_within is not None
        window, self._page_length = self._window(), None
        if self.options.columns.subject is None:  # a replacement may lie at any depth
            self.depth = first_depth
        while (hits := self.offer(self._joined(page, fetch_within(self.depth, window)))) is None:
            pass
        return hits

    def _window(self) -> Window:
        """Return the times of creation outside which no unfetched row can enter the result."""
        options, columns = self.options, self.options.columns
        if options.normalize == "rank":  # a filter would change the ranks
            return ALL_TIME
        # A row at the floor cannot overtake k closer matches, unless something else counts too.
        is_plain = options.limits is None and options.policy.weights is None
        is_plain &= columns.subject is columns.weight is None
        if options.around is not None and is_plain and self.found == self.k:
            since = max(options.since, options.around.since - _FOCUS_MICROS)
            until = min(options.until, options.around.until + _FOCUS_MICROS)
            if since <= until:
                return Window(since, until)
        return Window(options.since, options.until)

    def _joined(self, unfiltered: Fetched, page: Fetched) -> Fetched:
        """Add the hits of an unfiltered page to those of a filtered one, best first."""
        id_of = page.id_of or id
        hits = {
            id_of(item): (score, item, record)
            for each in (unfiltered, page)
            for score, item, record in zip(each.scores, each.items, each.records, strict=True)
        }
        is_similarity = self.options.distance is None
        best_first = sorted(hits.values(), key=itemgetter(0), reverse=is_similarity)
        scores, items, records = ([hit[at] for hit in best_first] for at in range(3))
        rest = self._rest_after(page)
        return Fetched(items, records, scores, rest, id_of=page.id_of, own_time_of=page.own_time_of)


class _Vectors(Sequence[Any]):
    def __init__(self, fetched: Fetched, read: ReadVectors, known: dict[Hashable, Any]) -> None:
        self._items, self._read, self._known = fetched.items, read, known
        ids = map(fetched.id_of, fetched.items) if fetched.id_of else [None] * len(fetched)
        # An item with no id cannot be recognised in a later fetch, so it gets a key of its own.
        self._keys = [object() if id is None else id for id in ids]

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, row: Any) -> Any:
        keys, known = self._keys, self._known
        if keys[row] not in known:
            start = row - row % _BLOCK_ROWS
            block = range(start, min(start + _BLOCK_ROWS, len(keys)))
            unknown = {keys[each]: self._items[each] for each in block if keys[each] not in known}
            known.update(zip(unknown, self._read(list(unknown.values())), strict=True))
        return known[keys[row]]


def no_vectors(source: str) -> ValueError:
    return ValueError(
        f"max_overlap needs each hit's vector, which {source} does not give; "
        "pass Columns(embedding=...)"
    )
