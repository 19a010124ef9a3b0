"""The compiled rules for hits against their Python twin."""

import math

import numpy as np
import pytest
from hypothesis import given, settings

from ebbing.kernels import _hits
from ebbing.kernels.hit_fields import HitFacts, HitRules, UnreadableHit
from ebbing.kernels.interface import MICROS_PER_DAY, UNREADABLE
from ebbing.kernels.python import hits
from tests.helpers import rngs

pytestmark = pytest.mark.one_level

NOW = 1.8e15


def outcome(judge, *arguments):
    try:
        judged = judge(*arguments)
    except UnreadableHit as bad:
        return bad.field, bad.row
    return [repr(getattr(judged, name).tolist()) for name in judged.__slots__]


@settings(max_examples=400)
@given(rngs)
def test_both_give_the_same_standings_ages_and_errors(rng):
    rows = rng.integers(12)
    times = NOW + MICROS_PER_DAY * np.array([-9, -2, -1, 0, 1])

    def column(values, nulls):
        chosen = rng.choice(values, rows).astype(float)
        chosen[rng.random(rows) < nulls] = math.nan
        chosen[rng.random(rows) < 0.01] = UNREADABLE
        return chosen

    def sometimes(value):
        return value if rng.random() < 0.6 else None

    facts = HitFacts(
        created_at=column(times, 0.05),
        evicted_at=sometimes(column(times, 0.8)),
        superseded=sometimes(column(times, 0.8)),
        expires_at=sometimes(column(times, 0.8)),
        pinned=sometimes(column([0, 1], 0.3)),
        subject=sometimes(column([0, 1], 0.3)),
    )
    rules = HitRules(
        now=NOW,
        since=rng.choice([-math.inf, times[1]]),
        until=rng.choice([math.inf, times[2]]),
        min_similarity=rng.choice([-math.inf, 0.5]),
        missing_age_days=rng.choice([math.nan, 2.0, math.inf]),
    )
    arguments = facts, rng.choice([0.2, 0.5, 0.9], rows), rules
    assert outcome(_hits.judge_hits, *arguments) == outcome(hits.judge_hits, *arguments)
