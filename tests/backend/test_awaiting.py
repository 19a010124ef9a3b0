"""An `Adapter` serves blocking and awaited calls, on blocking and asynchronous stores."""

import asyncio
import threading

import pytest

from ebbing import Columns
from ebbing.backend import Adapter, StoredMemory
from tests.helpers import NOW, ago


class AsyncStore:
    name = "memories"

    def __init__(self):
        self.rows = {"old": {"updated_at": ago(400)}, "new": {"updated_at": NOW}}
        self.threads = set()

    async def pages(self, within):
        for id in list(self.rows):
            yield await self.read([id])

    async def read(self, ids):
        self.threads.add(threading.current_thread())
        await asyncio.sleep(0)
        return [StoredMemory(id, dict(self.rows[id])) for id in ids if id in self.rows]

    async def write(self, edits):
        for edit in edits:
            self.rows[edit.memory.id] |= {keys[0]: value for keys, value in edit.values.items()}
        return [edit.memory.id for edit in edits]

    async def delete(self, edits):
        return [edit.memory.id for edit in edits if self.rows.pop(edit.memory.id)]


def adapter_of(store):
    return Adapter(store, columns=Columns.only("updated_at", "evicted_at"))


def test_the_store_and_the_hooks_run_on_the_callers_loop():
    store, archived = AsyncStore(), []

    async def archive(decisions):
        await asyncio.sleep(0)
        archived.extend(each.id for each in decisions)

    plan = asyncio.run(adapter_of(store).asweep(True, now=NOW, on_evict=archive))
    assert plan.evict.tolist() == archived == ["old"]
    assert store.rows["old"]["evicted_at"]
    assert store.threads == {threading.main_thread()}


def test_a_blocking_call_on_an_asynchronous_store_says_what_to_await():
    with pytest.raises(TypeError, match="asweep"):
        adapter_of(AsyncStore()).sweep()


def test_a_cancelled_sweep_writes_nothing_more():
    store = AsyncStore()

    async def cancel_in_hook():
        entered, left = asyncio.Event(), asyncio.Event()

        async def hang(_):
            entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                left.set()

        sweep = asyncio.create_task(adapter_of(store).asweep(True, now=NOW, on_evict=hang))
        await entered.wait()
        sweep.cancel()
        await asyncio.wait_for(left.wait(), 10)
        assert await adapter_of(store).atombstones(now=NOW) == []

    asyncio.run(cancel_in_hook())
