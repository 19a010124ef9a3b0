"""`Place`: a store behind its adapter, with the calls that the suites make of it.

The suites' ids are small integers, which a place turns into the store's own and back.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeAlias

import numpy as np

from ebbing import Decision, SweepPlan
from ebbing.backend import Adapter, Edit, StoredMemory
from ebbing.sweep.tombstones import Tombstone
from ebbing.testing.rows import Fields, as_stored

Action: TypeAlias = Callable[[], object]
Write: TypeAlias = Callable[[list[Edit]], list[Any]]


class Place(ABC):
    has_conditional_write = False

    def __init__(self) -> None:
        self._after_reading: list[Action] = []
        self._before_write: list[Action] = []

    @abstractmethod
    def _adapter(self, **options: Any) -> Adapter: ...

    @abstractmethod
    def put(self, rows: list[Fields]) -> None:
        """Add rows, whose times are datetimes."""

    @abstractmethod
    def overwrite(self, id: int, fields: Fields) -> None:
        """Set some keys exactly as they are given."""

    @abstractmethod
    def everything(self) -> dict[int, Fields]:
        """Return all that the store holds for each memory."""

    def id(self, number: int) -> Any:
        return str(number)

    def number(self, id: Any) -> int:
        return int(id)

    def wrap(self, **options: Any) -> Self:
        """Make the adapter anew."""
        self.adapter = self._adapter(**options)
        store: Any = self.adapter._metadata_store
        pages = store.pages

        def pages_and_then_the_action(within: Any) -> Iterator[list[StoredMemory]]:
            yield from pages(within)
            while self._after_reading:
                self._after_reading.pop()()

        def after_the_action(write: Write) -> Write:
            def call(edits: list[Edit]) -> list[Any]:
                while self._before_write:
                    self._before_write.pop()()
                return write(edits)

            return call

        store.pages = pages_and_then_the_action
        store.write, store.delete = map(after_the_action, (store.write, store.delete))
        return self

    def meanwhile(self, action: Action) -> None:
        """Run an action when the next sweep has read its pages, and not yet written."""
        self._after_reading.append(action)

    def before_write(self, action: Action) -> None:
        """Run an action between the adapter's last reading and its next write."""
        self._before_write.append(action)

    def change(self, id: int, **fields: Any) -> None:
        """Edit a memory, as the application would."""
        self.overwrite(id, as_stored(fields))

    def stored(self, id: int) -> Fields:
        return self.everything()[id]

    def get(self, id: int, field: str) -> Any:
        return self.stored(id).get(field)

    def state(self) -> tuple[list[int], list[int]]:
        """Return the live ids and the tombstones' ids, each in order."""
        everything = self.everything()
        live = sorted(id for id, fields in everything.items() if not fields.get("evicted_at"))
        return live, sorted(everything.keys() - live)

    def sweep(self, **options: Any) -> "_NumberedPlan":
        if on_purge := options.get("on_purge"):
            options["on_purge"] = lambda ids: on_purge(list(map(self.number, ids)))
        if on_evict := options.get("on_evict"):
            options["on_evict"] = lambda decisions: on_evict(list(map(self._numbered, decisions)))
        return _NumberedPlan(self.call(self.adapter.sweep, **options), self)

    def restore(self, ids: Iterable[Any], **options: Any) -> list[int]:
        return list(map(self.number, self.call(self.adapter.restore, self._ids(ids), **options)))

    def evict(self, ids: Iterable[Any], **options: Any) -> list[int]:
        return list(map(self.number, self.call(self.adapter.evict, self._ids(ids), **options)))

    def record_access(self, ids: Iterable[Any], **options: Any) -> list[int]:
        counted = self.call(self.adapter.record_access, self._ids(ids), **options)
        return list(map(self.number, counted))

    def tombstones(self, **options: Any) -> list[Tombstone]:
        found = self.call(self.adapter.tombstones, **options)
        return [each._replace(id=self.number(each.id)) for each in found]

    def explain(self, id: int, **options: Any) -> Any:
        return self._numbered(self.call(self.adapter.explain, self.id(id), **options))

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call something that reaches the store. An asynchronous place overrides this."""
        return function(*arguments, **keywords)

    def _ids(self, numbers: Iterable[Any]) -> list[Any]:
        return [self.id(int(number)) for number in numbers]

    def _numbered(self, decision: Decision) -> Decision:
        return dataclasses.replace(decision, id=self.number(decision.id))


class _NumberedPlan:
    def __init__(self, plan: SweepPlan, place: Place) -> None:
        self._plan, self._place, number = plan, place, place.number
        for name in ("evict", "purge", "skipped", "held", "spared"):
            setattr(self, name, np.array(sorted(map(number, getattr(plan, name))), int))
        self.reasons = {number(id): reason for id, reason in plan.reasons.items()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plan, name)

    def explain(self, number: int) -> Decision:
        return self._plan.explain(self._place.id(number))

    def __str__(self) -> str:
        return str(self._plan)
