"""`Adapter`: the calls that are the same on every store."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import Any, ClassVar, Unpack

from numpy.typing import NDArray

from ebbing.inputs.column import to_list
from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_id_argument, read_ids
from ebbing.inputs.parameters import read_count
from ebbing.inputs.times import read_now
from ebbing.integrations import _accesses
from ebbing.integrations._backend import MetadataBackend, log
from ebbing.integrations._metadata import Metadata, MetadataStore
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked
from ebbing.retention.params import DecayParams
from ebbing.sweep.by_hand import evict, restore
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, SweepOptions, TierParams, read_options
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.run import require_hooks, run_sweep
from ebbing.sweep.tombstones import Tombstone, explain, list_tombstones


class AdapterOptions(Keywords, total=False):
    """The keywords that every adapter is made with."""

    params: TierParams
    max_fetch: int
    record: bool


class Adapter:
    """Holds the options that a search and a sweep must agree on."""

    # Fields that the framework itself keeps, for when `columns` names none.
    _OWN_FIELDS: ClassVar[Mapping[str, Any]] = {}
    # Each of these reads an item: the object that the store's search gives for one memory.
    _id_of: Callable[[Any], Any]
    _metadata_of: Callable[[Any], Metadata]
    _own_time_of: Callable[[Any], Any] | None = None

    def __init__(
        self,
        metadata_store: MetadataStore,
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
        self._metadata_store = metadata_store
        self._columns = self._with_own_fields(ranking.get("columns", Columns()))
        self._params = params
        read_options(None, params, Columns(tier=self._columns.tier))  # to refuse bad params now
        self._max_fetch = read_count(max_fetch, "max_fetch", least=1)
        self._is_recording = record and self._columns.last_accessed_at is not None
        self._ranking: Keywords = ranking | {"columns": self._columns}
        Options(**self._ranking)

    def record_access(self, ids: Any, *, now: Time | None = None) -> NDArray[Any]:
        """Note a use of some memories, and return the ids of those for which it counted.

        It passes over tombstones, unknown ids, and memories that were accessed under a minute ago.
        """
        columns = self._columns
        if columns.last_accessed_at is None:
            raise ValueError("recording an access needs the last_accessed_at field")
        instant = read_now(now, columns.unit, columns.zone)
        counted = _accesses.record(self._metadata_store, self._read_ids(ids), columns, instant)
        return read_ids(counted, "ids")

    def sweep(
        self,
        apply: bool = False,
        *,
        within: Any = None,
        on_evict: Callable[[list[Decision]], object] | None = None,
        on_purge: Callable[[list[Any]], object] | None = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
        **limits: Unpack[Limits],
    ) -> SweepPlan:
        """Preview a forget-sweep or, with ``apply=True``, carry it out.

        A memory that is read, edited, pinned or restored meanwhile is spared.

        Parameters
        ----------
        within : optional
            Limits the sweep to a namespace prefix in LangGraph, to ``filters`` in mem0, to a
            ``where`` in Chroma or to a ``Filter`` in Qdrant.
        on_evict, on_purge : callable, optional
            Are given each batch's decisions or ids before it is written. If one raises, those
            memories stay and the error reaches you.
        now, params, columns, **limits
            As in `plan_sweep`. `params` and `columns` default to the adapter's.

        Raises
        ------
        SweepBraked
            If the plan is to be applied but the sweep's brake is on.
        """
        require_hooks(on_evict, on_purge)
        options = self._sweep_options(now, params, columns, limits, within)
        backend = MetadataBackend(
            self._metadata_store,
            options,
            within=within,
            will_write=apply,
            has_hooks=on_evict is not None or on_purge is not None,
        )
        return run_sweep(backend, options, apply=apply, on_evict=on_evict, on_purge=on_purge)

    def evict(
        self, ids: Any, *, now: Time | None = None, columns: Columns | None = None
    ) -> NDArray[Any]:
        """Turn memories of any tier into tombstones, and return the ids of those that were evicted.

        `restore` undoes it, and `tombstones` says when each may be purged. Tombstones and unknown
        ids are passed over.
        """
        options = self._sweep_options(now, None, columns, {})
        backend = MetadataBackend(self._metadata_store, options, will_write=True)
        return evict(backend, self._read_ids(ids), options)

    def restore(
        self,
        ids: Any,
        *,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
    ) -> NDArray[Any]:
        """Bring tombstones back, and return the ids of those that were restored.

        This clears the tombstone and a past expiry, sets `updated_at` to now, and lifts salience to
        at least the default. Live memories and unknown ids are passed over.
        """
        options = self._sweep_options(now, params, columns, {})
        backend = MetadataBackend(self._metadata_store, options, will_write=True)
        return restore(backend, self._read_ids(ids), options)

    def explain(
        self,
        id: Any,
        *,
        within: Any = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
        **limits: Unpack[Limits],
    ) -> Decision:
        """Say what a sweep would make of a memory and, for a tombstone, how it stood when evicted.

        It previews the sweep that these keywords describe. An id that is unknown, or lies outside
        `within`, is a KeyError.
        """
        options = self._sweep_options(now, params, columns, limits, within)
        (id,) = self._read_ids([id])
        return explain(MetadataBackend(self._metadata_store, options, within=within), id, options)

    def tombstones(
        self,
        *,
        within: Any = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
        **limits: Unpack[Limits],
    ) -> list[Tombstone]:
        """List every tombstone, latest first, with its cause and its earliest purge date.

        Those depend on the sweep, so pass the keywords that you pass to `sweep`.
        """
        options = self._sweep_options(now, params, columns, limits, within)
        backend = MetadataBackend(self._metadata_store, options, within=within)
        return list_tombstones(backend, options)

    def _read_ids(self, ids: Any) -> list[Any]:
        """Return ids in the form in which the store gives them."""
        return list(map(str, to_list(read_id_argument(ids))))

    def _with_own_fields(self, columns: Columns) -> Columns:
        require_columns(columns)
        own = {
            field: key for field, key in self._OWN_FIELDS.items() if getattr(columns, field) is None
        }
        return dataclasses.replace(columns, **own)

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
        if named := keywords.keys() & {"distance", "columns"}:
            raise TypeError(
                f"a search takes no {min(named)}: the metric is read from the store, and columns "
                "is given to the adapter"
            )
        options: Any = self._ranking.copy()
        others: dict[str, Any] = {}
        for name, value in keywords.items():
            (options if name in Keywords.__optional_keys__ else others)[name] = value
        return options, others

    def _fetched(self, items: list[Any], scores: list[Any], has_more: bool = False) -> Fetched:
        metadatas, rest = (
            list(map(self._metadata_of, items)),
            Rest.MORE if has_more else Rest.NOTHING,
        )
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
                rows = _accesses.due_hits(hits, self._columns, instant)
                return [self._id_of(items[row]) for row in rows]
        return []

    def _record(self, ids: list[Any], options: Keywords) -> None:
        with self._never_failing():
            instant = self._time_of_search(options)
            _accesses.record(self._metadata_store, ids, self._columns, instant)

    def _record_hits(self, hits: Reranked, options: Keywords) -> None:
        self._record(self._due_ids([hit.item for hit in hits], options), options)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """Log a failure to record, so that a search still answers on a read-only store."""
        try:
            yield
        except Exception:  # noqa: BLE001
            log.warning("%s: accesses were not recorded", self._metadata_store.name, exc_info=True)

    def _time_of_search(self, options: Keywords) -> float:
        """Never later than the clock, since an access in the future would block later ones."""
        columns = self._columns
        return min(read_now(options.get("now"), columns.unit, columns.zone), read_now(None))


def refuse_async(method: Callable[..., Any], name: str, wanted: str) -> None:
    if iscoroutinefunction(method):
        raise TypeError(f"{name} is asynchronous; pass a {wanted}, and call it in a thread")
