"""The shipped suite for sweeps. Subclass `SweepBehaviour` with a `place` fixture to run it."""

import numpy as np
import pytest

import ebbing
from ebbing.sql import target
from ebbing.sweep import apply, ledger
from ebbing.testing import sweeps
from ebbing.testing.rows import START, ago, row, trail
from ebbing.testing.sweeps import DUE
from tests.sweep.places import DictPlace, SqlPlace


@pytest.mark.one_level
class SweepBehaviour(sweeps.SweepBehaviour):
    """Adds the test that changes private sizes."""

    @pytest.mark.parametrize("options", [{}, {"columns": DUE}, {"columns": DUE, "max_live": 70}])
    def test_batches_reach_the_plan_of_one_pass_in_memory(self, place, monkeypatch, options):
        monkeypatch.setattr(target, "PAGE_ROWS", 7)
        monkeypatch.setattr(apply, "BATCH_ROWS", 5)
        monkeypatch.setattr(ledger, "MEMORY_LIMIT", 2000)
        rng = np.random.default_rng(0)

        def some_time(*days):
            return None if rng.random() < 0.5 else ago(int(rng.choice(days)))

        rows = [
            row(
                id,
                int(rng.integers(0, 60)),
                access_count=0,
                last_accessed_at=None,
                salience=None,
                pinned=bool(rng.random() < 0.1),
                evicted_at=some_time(1, 31) if id % 3 == 0 else None,
                expires_at=some_time(-5, -5, 5),
                due_at=some_time(-5, 1, 2),
            )
            for id in range(200)
        ]
        rows += [
            rows[1] | each | {"expires_at": None} for each in trail(200, [*range(2, 40, 7), 55])
        ]
        place.put(rows)
        options = options | {"now": START, "max_evict_fraction": 1}
        expected = ebbing.plan_sweep(rows, **options)
        plan = place.sweep(apply=True, **options)
        assert plan.reasons == expected.reasons
        assert len(plan.evict) == len(expected.evict) > 20
        assert len(plan.purge) == len(expected.purge) > 0
        assert place.state()[0] == [
            r["id"] for r in rows if not r["evicted_at"] and r["id"] not in expected.evict
        ]


class TestDict(SweepBehaviour):
    @pytest.fixture
    def place(self):
        return DictPlace()


class TestSql(SweepBehaviour):
    @pytest.fixture
    def place(self, db):
        return SqlPlace(db)
