"""`AdapterSearch`: one search of an adapter, which finds the hits' vectors for `max_overlap`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, cast

from ebbing.ranking.fetched import Fetched
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.retrieve import Search

# Gives a vector or None for each of some items.
ReadVectors: TypeAlias = Callable[[list[Any]], Sequence[Any]]

# Few hits of a deep fetch are ever compared, so vectors are read on demand, this many at a time.
_BLOCK_ROWS = 32


def k_or_default(k: int | None, default: int, options: Keywords) -> int | None:
    """A budget takes the place of the default k, but not of one that was given."""
    return default if k is None and options.get("budget") is None else k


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

    def run(self, fetch: Callable[[int], Fetched]) -> Reranked:
        while (hits := self.offer(fetch(self.depth))) is None:
            pass
        return hits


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
