"""`Index`: exact decayed search over vectors that are searched again and again."""

from collections.abc import Collection, Hashable, Set
from datetime import UTC, tzinfo
from typing import Any, TypeAlias

from ebbing.index import pickling
from ebbing.index._search import search
from ebbing.index.arguments import SearchOptions, read_new_rows
from ebbing.index.storage import Storage
from ebbing.inputs.hints import Many, Number, Time
from ebbing.inputs.ids import read_index_ids
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.parameters import read_count
from ebbing.inputs.vectors import read_dim, read_matrix, read_metric, read_query
from ebbing.kernels.interface import Ranking
from ebbing.ranking.baseline import Baseline
from ebbing.ranking.policy import Decay
from ebbing.ranking.table import DecayTable

# An integer, a string or a UUID, whose module is too slow to import for an annotation.
Id: TypeAlias = Hashable


class Index:
    """Vectors in memory, searched exactly as `search` would but several times faster.

    Rounded copies with rigorous error bounds pick the few rows to score in full. Many threads may
    search while one writes, and a change that is interrupted happens whole or not at all. An index
    pickles, and owns no files.

    Parameters
    ----------
    dim : int
        From 1 to 4,096.
    metric : {"cosine", "dot"}
    """

    def __init__(self, dim: int, metric: str = "cosine") -> None:
        self._storage = Storage(read_dim(dim), read_metric(metric))

    @property
    def dim(self) -> int:
        """The number of components in a vector."""
        return self._storage.dim

    @property
    def metric(self) -> str:
        """``"cosine"`` or ``"dot"``."""
        return self._storage.metric

    @property
    def nbytes(self) -> int:
        """The memory that the index takes, with its ids and its spare rows."""
        return self._storage.lock.read(self._storage.count_bytes)

    def __len__(self) -> int:
        return len(self._storage.ids)

    def __contains__(self, id: Id) -> bool:
        ids, keys = self._storage.ids, read_index_ids([id])
        return self._storage.lock.read(lambda: ids.accepts(keys) and len(ids.rows_of(keys)) > 0)

    def __repr__(self) -> str:
        return f"<Index: {len(self)} vectors of {self.dim} dimensions, {self.metric}>"

    def add(
        self,
        ids: Id | Many,
        vectors: Many,
        created_at: Time | Many,
        memory_type: str | Many | TypeCodes | None = None,
        *,
        importance: Number | Many | None = None,
        pinned: bool | Many | None = None,
        expires_at: Time | Many | None = None,
        unit: str = "s",
        tz: tzinfo | str = UTC,
    ) -> None:
        """Add vectors. A known id is replaced, and keeps its place in ties.

        Parameters
        ----------
        ids : id or column
            Integers, strings or UUIDs, but only one kind in an index.
        vectors : array of shape (rows, dim), or one vector for one id
            Copied, as float32.
        created_at, memory_type, importance : value or column
        pinned : flag or column, optional
            A pinned vector scores as if it were brand new.
        expires_at : time or column, optional
            A search whose `now` is this time or later leaves the vector out. A null is never.
        unit, tz
            How to read the times, as in `days_since`.

        If anything is refused, nothing changes.
        """
        new = read_new_rows(
            self.dim,
            ids=ids,
            vectors=vectors,
            created_at=created_at,
            memory_type=memory_type,
            importance=importance,
            pinned=pinned,
            expires_at=expires_at,
            unit=unit,
            tz=tz,
        )
        self._storage.lock.write(self._storage.insert, new)

    def reserve(self, rows: int) -> None:
        """Make room for this many vectors in all, so that adding them in batches copies nothing."""
        self._storage.lock.write(self._storage.reserve, read_count(rows, "rows"))

    def remove(self, ids: Id | Many | Set[Any]) -> int:
        """Remove vectors, and return how many there were. Unknown ids are passed over."""
        return self._storage.lock.write(self._storage.remove, read_index_ids(ids))

    def search(
        self,
        query: Many,
        *,
        k: int = 10,
        now: Time | None = None,
        decay: Decay = DecayTable(),
        baseline: Baseline = "auto",
        ids: Id | Many | Set[Any] | None = None,
        memory_types: str | Collection[str | None] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        min_similarity: float | None = None,
        workers: int = 1,
    ) -> Ranking:
        """Return the k vectors with the highest adjusted similarity to a query.

        Parameters
        ----------
        now : time, optional
            An epoch number is in seconds, and a time with no zone is in UTC.
        baseline : float or "auto"
            As in `search`, but it is estimated from all the vectors, whatever the filters keep.
        ids, memory_types : collection, optional
            Search only these. An empty one matches nothing.
        since, until : time, optional
            Search only what was created from `since` up to and including `until`. They are read
            like `now`, and a bare date as `until` includes its whole day.

        The other arguments are those of `top_k`. Ties go to the id that was added first.
        """
        storage = self._storage
        asked = read_query(query, storage.dim)
        options = SearchOptions(
            k, now, decay, baseline, ids, memory_types, since, until, min_similarity, workers
        )
        return storage.lock.read(search, storage, asked, options)[0]

    def search_batch(
        self,
        queries: Many,
        *,
        k: int = 10,
        now: Time | None = None,
        decay: Decay = DecayTable(),
        baseline: Baseline = "auto",
        ids: Id | Many | Set[Any] | None = None,
        memory_types: str | Collection[str | None] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        min_similarity: float | None = None,
        workers: int = 1,
    ) -> list[Ranking]:
        """Return what `search` would for each row of `queries`, reading the index once for all."""
        storage = self._storage
        asked = read_matrix(queries, "queries", storage.dim)
        options = SearchOptions(
            k, now, decay, baseline, ids, memory_types, since, until, min_similarity, workers
        )
        return storage.lock.read(search, storage, asked, options)

    def __getstate__(self) -> dict[str, Any]:
        return self._storage.lock.read_as_writer(pickling.to_state, self._storage)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._storage = pickling.from_state(state)
