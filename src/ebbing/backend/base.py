"""`BaseAdapter`: an adapter's options, its awaited calls, and what its searches share."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, TypeVar, Unpack

from numpy.typing import NDArray

from ebbing.backend import accesses
from ebbing.backend.awaiting import in_thread
from ebbing.backend.metadata import Metadata, MetadataStore, StoredMemory
from ebbing.backend.sweeping import log
from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Time
from ebbing.inputs.parameters import read_count
from ebbing.inputs.times import read_now
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked
from ebbing.retention.params import DecayParams
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, SweepOptions, TierParams, read_options
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.tombstones import Tombstone

T = TypeVar("T")


class AdapterOptions(Keywords, total=False):
    """The keywords that every adapter is made with."""

    params: TierParams
    max_fetch: int
    record: bool


class BaseAdapter(ABC):
    """Holds the options that a search and a sweep must agree on."""

    # Fields that the framework itself keeps, for when `columns` names none.
    _OWN_FIELDS: ClassVar[Mapping[str, Any]] = {}
    # Keywords of the store's own query that a search sets itself, each with what to do instead.
    _RESERVED_KEYWORDS: ClassVar[Mapping[str, str]] = {}
    # Each of these reads an item: the object that the store's search gives for one memory.
    _id_of: Callable[[Any], Any]
    _metadata_of: Callable[[Any], Metadata]
    _own_time_of: Callable[[Any], Any] | None = None

    # A subclass has these, and each gets an awaited twin here.
    record_access: Callable[..., NDArray[Any]]
    sweep: Callable[..., SweepPlan]
    evict: Callable[..., NDArray[Any]]
    restore: Callable[..., NDArray[Any]]
    explain: Callable[..., Decision]
    tombstones: Callable[..., list[Tombstone]]

    def __init__(
        self,
        name: str,
        *,
        params: TierParams = DecayParams(),
        max_fetch: int = 1000,
        record: bool = True,
        **ranking: Unpack[Keywords],
    ) -> None:
        if named := ranking.keys() & {"distance", "now", "since", "until", "around", "as_of"}:
            raise TypeError(
                f"an adapter is made with no {min(named)}: the metric is read from the store, and "
                "now, since, until, around and as_of belong to one search"
            )
        if not isinstance(record, bool):
            raise TypeError(f"record is {record!r}; it must be True or False")
        self._name = name
        self._columns = self._with_own_fields(ranking.get("columns", Columns()))
        self._params = params
        read_options(None, params, Columns(tier=self._columns.tier))  # to refuse bad params now
        self._max_fetch = read_count(max_fetch, "max_fetch", least=1)
        self._is_recording = record and self._columns.last_accessed_at is not None
        self._ranking: Keywords = ranking | {"columns": self._columns}
        Options(**self._ranking)

    async def arecord_access(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `record_access`, without blocking."""
        return await self._awaited(partial(self.record_access, ids, **keywords))

    async def asweep(self, apply: bool = False, **keywords: Any) -> SweepPlan:
        """As `sweep`, without blocking. A hook may be asynchronous too."""
        return await self._awaited(partial(self.sweep, apply, **keywords))

    async def aevict(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `evict`, without blocking."""
        return await self._awaited(partial(self.evict, ids, **keywords))

    async def arestore(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `restore`, without blocking."""
        return await self._awaited(partial(self.restore, ids, **keywords))

    async def aexplain(self, id: Any, **keywords: Any) -> Decision:
        """As `explain`, without blocking."""
        return await self._awaited(partial(self.explain, id, **keywords))

    async def atombstones(self, **keywords: Any) -> list[Tombstone]:
        """As `tombstones`, without blocking."""
        return await self._awaited(partial(self.tombstones, **keywords))

    async def _awaited(self, call: Callable[[], T]) -> T:
        return await in_thread(call)

    @abstractmethod
    def _write_accesses(self, ids: list[Any], now: float) -> list[Any]:
        """Write an access to each of the memories that is due one, and return their ids."""

    def _with_own_fields(self, columns: Columns) -> Columns:
        require_columns(columns)
        own = {
            field: key for field, key in self._OWN_FIELDS.items() if getattr(columns, field) is None
        }
        # A search takes its scores from the store, so `Columns.only` need not name them.
        return dataclasses.replace(columns, similarity="similarity", **own)

    def _sweep_options(
        self,
        now: Time | None,
        params: TierParams | None,
        columns: Columns | None,
        limits: Limits,
        within: Any = None,
    ) -> SweepOptions:
        columns = self._columns if columns is None else self._with_own_fields(columns)
        params = self._params if params is None else params
        return read_options(now, params, columns, is_scoped=bool(within), **limits)

    def _split_keywords(self, keywords: Mapping[str, Any]) -> tuple[Keywords, dict[str, Any]]:
        """Return a search's options for ranking, and its keywords for the store."""
        refused = {
            "distance": "the metric is read from the store",
            "columns": "it is given to the adapter",
            "max_fetch": "it is given to the adapter",
            **self._RESERVED_KEYWORDS,
        }
        if named := keywords.keys() & refused:
            raise TypeError(f"a search takes no {min(named)}: {refused[min(named)]}")
        options: Any = self._ranking.copy()
        others: dict[str, Any] = {}
        for name, value in keywords.items():
            (options if name in Keywords.__optional_keys__ else others)[name] = value
        return options, others

    def _fetched(self, items: list[Any], scores: list[Any], has_more: bool = False) -> Fetched:
        metadatas = list(map(self._metadata_of, items))
        rest = Rest.MORE if has_more else Rest.NOTHING
        return Fetched(
            items, metadatas, scores, rest, id_of=self._id_of, own_time_of=self._own_time_of
        )

    def _current(self, items: list[Any], columns: Columns) -> list[Any]:
        """Leave out the items that are evicted, expired or superseded."""
        rows = self._fetched(items, []).current_rows(columns, read_now(None)) if items else []
        return [items[row] for row in rows]

    def _due_ids(self, items: list[Any], options: Keywords) -> list[Any]:
        """Return the ids of the items to which a search should record an access."""
        if self._is_recording and items and options.get("as_of") is None:
            with self._never_failing():
                hits, instant = list(map(self._metadata_of, items)), self._time_of_search(options)
                rows = accesses.due_hits(hits, self._columns, instant)
                return [self._id_of(items[row]) for row in rows]
        return []

    def _record(self, ids: list[Any], options: Keywords) -> None:
        with self._never_failing():
            self._write_accesses(ids, self._time_of_search(options))

    def _record_hits(self, hits: Reranked, options: Keywords) -> None:
        self._record(self._due_ids([hit.item for hit in hits], options), options)

    def _record_as_read(
        self, store: MetadataStore, hits: list[StoredMemory], options: Keywords
    ) -> None:
        """Record accesses from the metadata that a search has just read, which saves a trip.

        It suits a store whose `write` changes only the keys that it is given, or checks a version.
        """
        if self._is_recording and hits and options.get("as_of") is None:
            with self._never_failing():
                accesses.record_hits(store, hits, self._columns, self._time_of_search(options))

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """Log a failure to record, so that a search still answers on a read-only store."""
        try:
            yield
        except Exception:  # noqa: BLE001
            log.warning("%s: accesses were not recorded", self._name, exc_info=True)

    def _time_of_search(self, options: Keywords) -> float:
        """Never later than the clock, since an access in the future would block later ones."""
        columns = self._columns
        return min(read_now(options.get("now"), columns.unit, columns.zone), read_now(None))
