"""Two handles on one store, against a model made of dicts."""

import math
import sqlite3
import tempfile
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from ebbing import DecayParams, reference
from ebbing.store import Store
from ebbing.store.schema import FILE_NAME

DAY = 86_400
CLIENTS = ["a", "b"]
handles = st.integers(0, 1)


@dataclass
class Modelled:
    versions: list
    created: float
    updated: float
    accesses: dict = field(default_factory=dict)
    count: int = 0
    salience: float | None = None
    pinned: bool = False
    done: bool = False
    evicted: float | None = None
    expires: float = math.inf


class StoreMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.params, self.model = 1.7e9, DecayParams(), {}
        self.folder = tempfile.TemporaryDirectory()
        self.stores = [Store.open(self.folder.name) for _ in range(2)]
        self.backup, self.saved = sqlite3.connect(":memory:"), None
        self.clock = patch("time.time_ns", lambda: int(self.now) * 10**9)
        self.clock.start()

    def teardown(self):
        self.clock.stop()
        self.backup.close()
        for store in self.stores:
            store.close()
        self.folder.cleanup()

    @rule(
        handle=handles,
        client=st.sampled_from(CLIENTS),
        key=st.sampled_from("xyz"),
        version=st.tuples(
            st.sampled_from(["one", "two"]),
            st.sampled_from([(1, 0), (3, 4)]),
            st.sampled_from(["commitment", "decision", None]),
            st.sampled_from(["episodic", "episodic", "semantic"]),
        ),
        days_left=st.sampled_from([None, None, 20]),
    )
    def write(self, handle, client, key, version, days_left):
        text, embedding, memory_type, tier = version
        expires = days_left and self.now + days_left * DAY
        self.stores[handle].write(
            key,
            text,
            embedding,
            memory_type=memory_type,
            tier=tier,
            client=client,
            expires_at=expires,
        )
        memory = self.model.setdefault((client, key), Modelled([version], self.now, self.now))
        version = text, embedding, memory_type or memory.versions[-1][2], tier
        is_new = version != memory.versions[-1]
        if is_new:
            memory.versions.append(version)
            memory.created, memory.done = self.now, False
        if is_new or memory.evicted:
            memory.salience = memory.salience if (memory.salience or 0) > 1 else None
        memory.updated, memory.evicted, memory.expires = self.now, None, expires or math.inf

    @rule(handle=handles, client=st.sampled_from(CLIENTS))
    def search(self, handle, client):
        for hit in self.stores[handle].search([1, 0], k=1, client=client):
            memory = self.model[client, hit.key]
            can_go_cold = memory.versions[-1][3] == "episodic" and not memory.pinned
            if memory.salience == 0.25:
                assert self.stores[handle].get(hit.key, client=client).access_count == memory.count
            elif can_go_cold and self.now >= memory.accesses.get("default", 0) + 60:
                memory.accesses["default"], memory.count = self.now, memory.count + 1
            elif self.stores[handle].get(hit.key, client=client).access_count > memory.count:
                assert self.now >= max(memory.accesses.values(), default=0) + 3 * DAY
                memory.accesses["default"], memory.count = self.now, memory.count + 1

    @precondition(lambda self: self.model)
    @rule(handle=handles, pick=st.integers(0, 5), everything=st.booleans())
    def forget(self, handle, pick, everything):
        client, key = list(self.model)[pick % len(self.model)]
        gone = [each for each in self.model if each[0] == client and (everything or each[1] == key)]
        if everything:
            assert self.stores[handle].forget_client(client) == len(gone)
        else:
            self.stores[handle].forget(key, client=client)
        for address in gone:
            del self.model[address]

    @rule(is_restore=st.booleans())
    def back_up_or_restore(self, is_restore):
        with closing(sqlite3.connect(Path(self.folder.name, FILE_NAME))) as file:
            if is_restore and self.saved:
                self.backup.backup(file)
                self.params, self.model = self.saved[0], deepcopy(self.saved[1])
            else:
                file.backup(self.backup)
                self.saved = self.params, deepcopy(self.model)

    @precondition(lambda self: self.model)
    @rule(
        handle=handles,
        pick=st.integers(0, 5),
        action=st.sampled_from(
            ["ann", "bob", "helpful", "wrong", "pin", "unpin", "done", "evict", "restore"]
        ),
    )
    def act(self, handle, pick, action):
        (client, key), memory = list(self.model.items())[pick % len(self.model)]
        store = self.stores[handle]
        if action in {"ann", "bob"}:
            counts = not memory.evicted and self.now >= memory.accesses.get(action, 0) + 60
            assert store.record_access(key, actor=action, client=client) == counts
            if counts:
                memory.accesses[action], memory.count = self.now, memory.count + 1
        elif action in {"helpful", "wrong"}:
            memory.salience = min(2, (memory.salience or 1) + 0.25) if action == "helpful" else 0.25
            assert store.feedback(key, action, client=client) == memory.salience
        elif action in {"pin", "unpin"}:
            getattr(store, action)(key, client=client)
            memory.pinned = action == "pin"
        elif action == "done" and memory.versions[-1][2] == "commitment":
            store.complete(key, client=client)
            memory.done = True
        elif action == "evict":
            assert store.evict(key, client=client) == (not memory.evicted)
            memory.evicted = memory.evicted or self.now
        elif action == "restore":
            assert store.restore(key, client=client) == bool(memory.evicted)
            if memory.evicted:
                memory.evicted, memory.updated = None, self.now
                memory.salience = memory.salience and max(memory.salience, 1)
                memory.expires = memory.expires if memory.expires > self.now else math.inf

    @rule(
        threshold=st.sampled_from([0.1, 0.5, 0.9]), breadth=st.sampled_from([0, 2]), handle=handles
    )
    def change_params(self, threshold, breadth, handle):
        self.params = DecayParams(cold_threshold=threshold, breadth_weight=breadth)
        self.stores[handle].params = self.params

    @rule(handle=handles)
    def reopen(self, handle):
        self.stores[handle].close()
        self.stores[handle] = Store.open(self.folder.name)

    @rule(
        seconds=st.sampled_from([30, 8 * DAY, 31 * DAY, 90 * DAY]),
        handle=handles,
        sweep=st.booleans(),
    )
    def wait(self, seconds, handle, sweep):
        self.now += seconds
        if sweep:
            self.stores[handle].run_forget_sweep(apply=True)
            for address, memory in list(self.model.items()):
                if memory.evicted and not memory.pinned and memory.evicted <= self.now - 30 * DAY:
                    del self.model[address]
                elif self.should_go(memory):
                    memory.evicted = self.now

    def should_go(self, memory):
        age = (self.now - memory.updated) / DAY
        since = (self.now - max(memory.accesses.values(), default=math.nan)) / DAY
        score = reference.retention_score(
            age,
            memory.count,
            since,
            memory.salience,
            distinct_actors=len(memory.accesses),
            params=self.params,
        )
        is_safe = age < 7 or since < 7 or memory.versions[-1][3] != "episodic"
        is_cold = not is_safe and score < self.params.cold_threshold
        return not (memory.evicted or memory.pinned) and (is_cold or memory.expires <= self.now)

    @invariant()
    def searches_agree(self):
        for client in CLIENTS:
            expected = {}
            for (owner, key), memory in self.model.items():
                text, embedding, memory_type, _ = memory.versions[-1]
                is_hidden = memory.evicted or memory.done or memory.expires <= self.now
                if owner == client and not is_hidden:
                    cosine, age = (
                        embedding[0] / math.hypot(*embedding),
                        0 if memory.pinned else (self.now - memory.created) / DAY,
                    )
                    score = reference.adjusted_similarity(cosine, age, memory_type)
                    expected[key, text] = score * min(memory.salience or 1, 1)
            for store in self.stores:
                hits = store.search([1, 0], client=client, actor=None)
                assert {(h.key, h.text): h.adjusted_similarity for h in hits} == pytest.approx(
                    expected
                )

    @invariant()
    def the_due_column_hides_nothing(self):
        expected = {
            "/".join(address) for address, memory in self.model.items() if self.should_go(memory)
        }
        assert set(self.stores[0].run_forget_sweep().evict) == expected

    @invariant()
    def histories_agree(self):
        for client in CLIENTS:
            for key in "xyz":
                try:
                    texts = [
                        version.text for version in self.stores[1].versions(key, client=client)
                    ]
                except KeyError:
                    texts = None
                memory = self.model.get((client, key))
                assert texts == (memory and [version[0] for version in memory.versions])


TestStore = pytest.mark.one_level(StoreMachine.TestCase)
_EXAMPLES = min(settings().max_examples // 2, 200)  # each takes most of a second
TestStore.settings = settings(max_examples=_EXAMPLES, stateful_step_count=40)
