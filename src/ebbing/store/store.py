"""`Store`: the public face of the reference backend."""

import json
import sys
from collections.abc import Callable, Collection, Mapping
from os import PathLike
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, Unpack

from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Many, Number, Period, Time
from ebbing.inputs.ids import read_ids
from ebbing.inputs.names import normalize_name
from ebbing.inputs.parameters import read_count
from ebbing.inputs.times import read_now
from ebbing.inputs.vectors import read_query
from ebbing.ranking.baseline import Baseline
from ebbing.ranking.briefing import Briefing
from ebbing.ranking.options import DEFAULT_COLUMNS
from ebbing.ranking.policy import Decay
from ebbing.ranking.search_log import SearchLog, read_log
from ebbing.ranking.top import read_k
from ebbing.retention.params import DecayParams, weights_of
from ebbing.store import accesses, clients, due, erasing, records, schema, tombstones, writes
from ebbing.store._connections import Connections
from ebbing.store.batch import read_batch, read_seconds
from ebbing.store.records import (
    Memory,
    StoreHits,
    StoreTombstone,
    Version,
    prefix_of,
    read_key_or_keys,
    read_text,
)
from ebbing.store.searching import Query, Searcher, extras_in_use
from ebbing.store.sweeper import Sweeper
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.run import require_hooks

# If the file is locked, `close` waits this long to save the accesses of searches.
_CLOSE_WAIT_SECONDS = 1


class Store:
    """Memories in SQLite, with decayed search, briefings and a forget-sweep.

    Open one with `Store.open`. Threads may share it, processes may each open the same path, and a
    signal handler may call it at any time. A write that is interrupted happens whole or not at all.
    A call that names a key which is not there raises KeyError. Each `now` is a time in any form
    that `days_since` reads, with epoch numbers in seconds; the default is the clock.
    """

    def __init__(self, file: Path, max_index_bytes: int) -> None:
        self._connections = Connections(file)
        self._searcher = Searcher(self._connections, max_index_bytes)
        self._backlog = accesses.Backlog(self._connections)
        self._sweeper = Sweeper(self._connections)

    @classmethod
    def open(cls, path: str | PathLike[str], *, max_index_bytes: int = 2**30) -> Self:
        """Open the store in a directory, making both if need be.

        A client's second search loads its vectors into memory, as does the first if it has few.
        Past `max_index_bytes`, those of the clients that were searched longest ago are dropped,
        though never those of the last.
        """
        max_index_bytes = read_count(max_index_bytes, "max_index_bytes")
        directory = Path(path).expanduser().resolve()
        if directory.is_file():
            raise ValueError(f"{directory} is a file, not an Ebbing store; pass a directory")
        directory.mkdir(parents=True, exist_ok=True)
        return cls(directory / schema.FILE_NAME, max_index_bytes)

    def close(self) -> None:
        """Close the file. Every write that returned is on disk already."""
        try:
            self._backlog.close(_CLOSE_WAIT_SECONDS)
        finally:
            self._connections.close()
            self._searcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(
        self,
        key: str,
        text: str,
        embedding: Many,
        *,
        memory_type: str | None = None,
        tier: str = "semantic",
        client: str = "default",
        now: Time | None = None,
        expires_at: Time | None = None,
    ) -> None:
        """Save a memory. Only those with ``tier="episodic"`` ever go cold.

        With no `memory_type`, a new memory is untyped and a stored one keeps its type.

        A rewrite makes a new version and keeps the old ones. An identical one makes none, but
        counts as an update. One whose `now` is before the key's last write only joins the history.
        Writing to a tombstoned key revives it, with its history.

        From `expires_at` on, the memory is left out of searches and briefings, and a sweep evicts
        it. A bare date lasts to the end of its day, in UTC. Each rewrite sets the expiry anew.
        """
        self.write_many(
            [read_text(key, "key")],
            [read_text(text, "text", may_be_empty=True)],
            read_query(embedding, None, "embedding")[None],
            memory_type=memory_type,
            tier=tier,
            client=client,
            now=now,
            expires_at=expires_at,
        )

    def write_many(
        self,
        keys: Many,
        texts: Many,
        embeddings: Many,
        *,
        memory_type: str | Many | None = None,
        tier: str | Many = "semantic",
        client: str = "default",
        now: Time | Many | None = None,
        expires_at: Time | Many | None = None,
    ) -> None:
        """`write` each row, all or none. Every argument but `client` may be a column."""
        batch = read_batch(
            client,
            keys,
            texts,
            embeddings,
            memory_type=memory_type,
            tier=tier,
            now=now,
            expires_at=expires_at,
        )
        if batch.addresses:
            self._connections.write(writes.write, client, batch)

    def get(self, key: str, *, client: str = "default") -> Memory:
        """Return a key's current state, even if it has expired or is a tombstone."""
        return self._connections.read(records.memory, client, key)

    def versions(self, key: str, *, client: str = "default") -> list[Version]:
        """Return every version of a key, oldest first."""
        return self._connections.read(records.versions, client, key)

    def history(
        self, memory_type: str | None, *, client: str = "default", k: int | None = None
    ) -> list[Memory]:
        """List the live memories of a type, or with None the untyped, newest first."""
        client = read_text(client, "client")
        name = "" if memory_type is None else read_text(memory_type, "memory_type")
        k = sys.maxsize if k is None else read_count(k, "k")
        now = read_now(None)
        return self._connections.read(records.newest, client, normalize_name(name), now, k)

    def tombstones(
        self, *, client: str = "default", now: Time | None = None, **limits: Unpack[Limits]
    ) -> list[StoreTombstone]:
        """List the memories that were evicted and can still be restored, latest eviction first.

        Each has its `cause`, and its `purge_after` under a sweep with these limits.
        """
        client = read_text(client, "client")
        return self._connections.read(tombstones.listed, client, read_now(now), limits)

    def search(
        self,
        embedding: Many,
        *,
        k: int | None = None,
        client: str = "default",
        now: Time | None = None,
        memory_types: Collection[str | None] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        decay: Decay | EllipsisType = ...,
        baseline: Baseline = "auto",
        actor: str | EllipsisType | None = ...,
        min_similarity: float | None = None,
        around: Period | None = None,
        as_of: Time | None = None,
        columns: Columns = DEFAULT_COLUMNS,
        max_per_group: int | None = None,
        max_overlap: float | None = None,
        budget: Number | None = None,
        cost: Callable[[Memory], Number] | None = None,
        log: SearchLog | None = None,
    ) -> StoreHits:
        """Return one client's best live memories, by adjusted cosine similarity.

        `k` is 10 by default, or has no limit if there is a `budget`. A bad rating lowers a score.
        `baseline`, `since`, `until` and `min_similarity` are as in `Index.search`. A None among
        `memory_types` keeps untyped memories. `decay` stands in for the client's own table.

        `around`, `as_of` and the options after them are as in `rerank`. `as_of` finds the versions
        of that time, while `now` only sets the clock for today's. `columns` may name `group`,
        `weight` and `stability`, each as a field or a function of a `Memory`. `cost` takes one too.

        By default an access is recorded to each hit that could go cold, once a minute at most.
        Every few days one other hit gets one too, which keeps the client's clock running. With an
        `actor`, one is recorded to every hit in that name, and with None to none. None is recorded
        under `as_of`, or to a memory at the minimum salience.
        """
        if actor is not None and actor is not ...:
            read_text(actor, "actor")
        keywords: dict[str, Any] = {} if decay is ... else {"decay": decay}
        keywords |= {"baseline": baseline, "min_similarity": min_similarity}
        keywords |= {"since": since, "until": until}
        extras = extras_in_use(
            around=around,
            as_of=as_of,
            columns=columns,
            max_per_group=max_per_group,
            max_overlap=max_overlap,
            budget=budget,
            cost=cost,
        )
        client, k, instant = read_text(client, "client"), _read_k(k, 10, budget), read_now(now)
        query = Query(client, embedding, k, instant, keywords, extras)
        log = None if log is None else read_log(log)
        found = self._searcher.search(query, memory_types, actor, log)
        if as_of is not None:
            return found.hits
        if actor is ...:
            self._backlog.add(found.to_record, instant)
        elif actor and found.to_record:
            self._connections.write(accesses.record, found.to_record, actor, instant)
        return found.hits

    def briefing(
        self,
        embedding: Many | None = None,
        *,
        k: int | None = None,
        client: str = "default",
        now: Time | None = None,
        completed_days: float = 14,
        baseline: Baseline = "auto",
        around: Period | None = None,
        as_of: Time | None = None,
        columns: Columns = DEFAULT_COLUMNS,
        max_per_group: int | None = None,
        max_overlap: float | None = None,
        budget: Number | None = None,
        cost: Callable[[Memory], Number] | None = None,
    ) -> Briefing:
        """Brief on the topic of `embedding` or, without one, on what is newest or pinned.

        Each entry's `item` is a dict with the memory's `key`. No access is recorded. See
        `ebbing.briefing`.

        All sections have the baseline that `search` has for the topic. With no topic it is 0.
        `k` is 5 by default, or has no limit if there is a `budget`. Ratings, `around` and the
        options after it are as in `search`.
        """
        extras = extras_in_use(
            around=around,
            as_of=as_of,
            columns=columns,
            max_per_group=max_per_group,
            max_overlap=max_overlap,
            budget=budget,
            cost=cost,
        )
        client, k = read_text(client, "client"), _read_k(k, 5, budget)
        query = Query(client, embedding, k, read_now(now), {"baseline": baseline}, extras)
        return self._searcher.briefing(query, completed_days)

    def record_access(
        self,
        key: str | Many,
        *,
        actor: str = accesses.DEFAULT_ACTOR,
        client: str = "default",
        now: Time | None = None,
    ) -> Any:
        """Note a use of a memory, and return whether it counted: once a minute for each actor.

        Given a list, it passes over unknown keys and returns an array of those that counted.
        """
        key, actor = read_key_or_keys(key), read_text(actor, "actor")
        instant = round(read_seconds(now).item() * 1e6)
        counted = self._connections.write(accesses.record_keys, client, key, actor, instant)
        return bool(counted) if isinstance(key, str) else read_ids(counted, "key")

    def feedback(self, key: str, feedback: str, *, client: str = "default") -> float:
        """Rate a memory with a `Feedback`, and return its new salience."""
        return self._connections.write(writes.rate, client, key, read_text(feedback, "feedback"))

    def pin(self, key: str, *, client: str = "default") -> None:
        """Keep a memory from decaying in searches and briefings, and from being swept."""
        self._connections.write(writes.set_column, client, key, "pinned", True)

    def unpin(self, key: str, *, client: str = "default") -> None:
        """Undo `pin`."""
        self._connections.write(writes.set_column, client, key, "pinned", False)

    def complete(self, key: str, *, client: str = "default", now: Time | None = None) -> None:
        """Mark a commitment done. It leaves searches, and briefings tick it off for a while."""
        self._connections.write(writes.complete, client, key, read_seconds(now).item())

    def set_decay_overrides(
        self, overrides: Mapping[str, Mapping[str, float]], *, client: str = "default"
    ) -> None:
        """Replace a client's overrides, given as `DecayTable.with_overrides` takes them."""
        self._connections.write(clients.save_overrides, read_text(client, "client"), overrides)

    def decay_overrides(self, *, client: str = "default") -> dict[str, dict[str, float]]:
        """Return what `set_decay_overrides` saved."""
        saved = self._connections.read(clients.load_overrides, read_text(client, "client"))
        return dict(json.loads(saved))

    @property
    def params(self) -> DecayParams:
        """The retention parameters. Assigning saves them, and they apply from the next sweep."""
        return self._connections.read(due.load_params)

    @params.setter
    def params(self, params: DecayParams) -> None:
        weights_of(params)
        self._connections.write(due.save_params, params)

    def forget(self, key: str | Many, *, client: str = "default") -> None:
        """Delete a memory, or a list of them, for good: pinned or not, with every version.

        The file is then rewritten, so that no copy of the text is left in it or its log. That
        takes time in proportion to the whole store.

        Raises
        ------
        OSError
            If the memory is deleted but its text is not yet erased, as on a full disk. It is a
            `TimeoutError` if another connection has a transaction open. Call again later.
        """
        try:
            self._connections.write(erasing.delete, client, read_key_or_keys(key))
        except KeyError:
            erasing.erase(self._connections)  # an earlier call may have deleted but not erased
            raise
        erasing.erase(self._connections)

    def forget_client(self, client: str) -> int:
        """`forget` all of a client's memories, and its settings. Returns how many there were."""
        deleted = self._connections.write(erasing.delete_client, read_text(client, "client"))
        self._searcher.drop(client)
        erasing.erase(self._connections)
        return deleted

    def run_forget_sweep(
        self,
        *,
        apply: bool = False,
        client: str | None = None,
        now: Time | None = None,
        params: DecayParams | None = None,
        on_evict: Callable[[list[Decision]], object] | None = None,
        on_purge: Callable[[list[str]], object] | None = None,
        **limits: Unpack[Limits],
    ) -> SweepPlan:
        """Preview or apply a sweep of one `client` or of all. The plan's ids read ``client/key``.

        Each client has its own clock and brake. A tombstone keeps the reason, score and parameters
        of its eviction. A purge deletes and erases as `forget` does.

        `params` stands in for the store's own in this call, and the limits are `plan_sweep`'s.
        ``on_evict(decisions)`` and ``on_purge(ids)`` run before each batch's commit, and an error
        undoes the batch. They run on the sweep's own thread, and must not write to the store.
        """
        require_hooks(on_evict, on_purge)
        match = None if client is None else {"client": read_text(client, "client")}
        self._backlog.save(schema.LOCK_WAIT_SECONDS if apply else 0)
        options = {"apply": apply, "match": match, "now": now, **limits}
        try:
            plan = self._sweeper.sweep(params, on_evict, on_purge, options)
        except Exception:  # it may have purged some memories first
            if apply:
                erasing.erase_or_warn(self._connections)
            raise
        if apply:
            erasing.erase_or_warn(self._connections)
        return plan

    def evict(self, key: str | Many, *, client: str = "default", now: Time | None = None) -> Any:
        """Make a memory of any tier a tombstone. Returns false if it was one already.

        `restore` undoes it. Unless it is pinned, a sweep purges it once `hard_delete_after_days`
        have passed by the calendar; a `now` in the past does not shorten that wait. Given a list,
        it passes over unknown keys and returns an array of those that it evicted.
        """
        key, seconds = read_key_or_keys(key), read_seconds(now).item()
        evicted = self._connections.write(tombstones.evict, client, key, seconds)
        return bool(evicted) if isinstance(key, str) else read_ids(evicted, "key")

    def restore(self, key: str | Many, *, client: str = "default", now: Time | None = None) -> Any:
        """Bring a tombstone back, without a past expiry. Returns false if it was live already.

        Given a list, it passes over unknown keys and returns an array of those that it restored.
        """
        key, seconds = read_key_or_keys(key), read_seconds(now).item()
        restored = self._connections.write(tombstones.restore, client, key, seconds)
        return bool(restored) if isinstance(key, str) else read_ids(restored, "key")

    def explain(
        self,
        key: str,
        *,
        client: str = "default",
        now: Time | None = None,
        params: DecayParams | None = None,
        **limits: Unpack[Limits],
    ) -> Decision:
        """Say when a memory will be forgotten, or why it was.

        This previews a sweep of every client, and takes the same options.
        """
        memory = self.get(key, client=client)
        return self._sweeper.explain(prefix_of(client) + key, memory, now, params, limits)


def _read_k(k: Any, default: int, budget: Any) -> int | None:
    if k is None:
        return default if budget is None else None
    return read_k(k)
