"""`Adapter`: accesses, sweeps and restores on any `MetadataStore`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from numpy.typing import NDArray

from ebbing.backend import accesses
from ebbing.backend.awaiting import wait
from ebbing.backend.base import AdapterOptions, BaseAdapter
from ebbing.backend.metadata import MetadataStore
from ebbing.backend.sweeping import MetadataBackend
from ebbing.backend.wrapped import WrappedStore
from ebbing.inputs.column import to_list
from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_id_argument, read_ids
from ebbing.inputs.times import read_now
from ebbing.sweep.by_hand import evict, restore
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, TierParams
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.run import require_hooks, run_sweep
from ebbing.sweep.tombstones import Tombstone, explain, list_tombstones


class Adapter(BaseAdapter):
    """Gives a `MetadataStore` its accesses, sweeps and restores, each blocking or awaited.

    Parameters
    ----------
    store : MetadataStore
        Its methods may be blocking or asynchronous.
    **options
        `columns` and `params`, as in `plan_sweep`.
    """

    def __init__(self, store: MetadataStore, **options: Unpack[AdapterOptions]) -> None:
        self._metadata_store = WrappedStore(store)
        super().__init__(self._metadata_store.name, **options)

    def record_access(self, ids: Any, *, now: Time | None = None) -> NDArray[Any]:
        """Note a use of some memories, and return the ids of those for which it counted.

        It passes over tombstones, unknown ids, and memories that were accessed under a minute ago.
        """
        columns = self._columns
        if columns.last_accessed_at is None:
            raise ValueError("recording an access needs the last_accessed_at field")
        instant = read_now(now, columns.unit, columns.zone)
        return read_ids(self._write_accesses(self._read_ids(ids), instant), "ids")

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
            Limits the sweep by a filter in the store's own form: a namespace prefix in LangGraph,
            ``filters`` in mem0, a ``where`` in Chroma, a ``Filter`` in Qdrant, a query in MongoDB.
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
        on_evict = partial(wait, on_evict) if callable(on_evict) else on_evict
        on_purge = partial(wait, on_purge) if callable(on_purge) else on_purge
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
        return self._metadata_store.normalize_ids(to_list(read_id_argument(ids)))

    def _write_accesses(self, ids: list[Any], now: float) -> list[Any]:
        return accesses.record(self._metadata_store, ids, self._columns, now)
