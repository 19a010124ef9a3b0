"""`StoreSuite`: every test, for a store that has the four methods."""

import asyncio
from collections.abc import Iterator
from typing import Any

import pytest

from ebbing.backend import MetadataStore, StoredMemory
from ebbing.testing.accesses import AccessBehaviour
from ebbing.testing.edits import EditBehaviour
from ebbing.testing.protocol import ProtocolRules
from ebbing.testing.store_place import StorePlace
from ebbing.testing.sweeps import SweepBehaviour


class StoreSuite(ProtocolRules, EditBehaviour, AccessBehaviour, SweepBehaviour):
    """Subclass this under a name that starts with ``Test``, with `put` and a fixture `store`.

    The fixture gives each test an empty `MetadataStore`, whose metadata may have any keys.

    Attributes
    ----------
    has_conditional_write : bool
        Set it to False if `write` and `delete` cannot skip a memory that has changed.
    is_asynchronous : bool
        Set it to True if the store or its client must be awaited.
    """

    has_conditional_write = True
    is_asynchronous = False

    def put(self, store: Any, memories: list[StoredMemory]) -> object:
        """Add or replace memories, as your application would. This may be asynchronous."""
        raise NotImplementedError(f"{type(self).__name__} needs put(self, store, memories)")

    def make_id(self, number: int) -> Any:
        """Return the id of the memory that the tests know by a number. The default is its text."""
        return str(number)

    def make_filter(self, key: str, value: str) -> Any:
        """Return a `within` for the memories whose key has this value. None skips that test."""
        return None

    @pytest.fixture
    def runner(self) -> Iterator[asyncio.Runner]:
        """A fixture that runs the test's event loop, for opening and closing a client on it."""
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            yield runner

    @pytest.fixture
    def place(self, store: MetadataStore, runner: asyncio.Runner) -> StorePlace:
        return self._place_for(store, runner if self.is_asynchronous else None)

    def _place_for(self, store: MetadataStore, runner: asyncio.Runner | None) -> StorePlace:
        return StorePlace(
            store,
            put=self.put,
            make_id=self.make_id,
            make_filter=self.make_filter,
            has_conditional_write=self.has_conditional_write,
            runner=runner,
        ).wrap()
