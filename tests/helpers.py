"""Awkward inputs, and a few shared values."""

import os
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
from hypothesis import strategies as st

from ebbing import (
    Blend,
    DecayParams,
    DecayTable,
    Exponential,
    Gaussian,
    Linear,
    PowerLaw,
    kernels,
)
from ebbing.kernels.interface import CurveKind

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
COMPILED = kernels.available()[1:]
TYPES = [*DecayTable().curves, "gossip", None]
# Around the edges of each level's lanes, of a block and of a stretch.
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 127, 128, 129, 255, 256, 257, 4097]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]


def ago(days):
    return NOW - timedelta(days=days)


def layouts(array):
    """Yield the same values as NumPy may hold them."""
    yield array
    yield array.repeat(3, axis=0)[::3]
    yield array[::-1].copy()[::-1]
    yield array.astype(array.dtype.newbyteorder())
    unaligned = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    yield unaligned
    frozen = array.copy()
    frozen.flags.writeable = False
    yield frozen
    yield np.ma.masked_array(array)


def on(level, call):
    """Return what a call gives on a level, or its error's type and words."""
    before = kernels.level
    kernels.use(level)
    try:
        return call()
    except (ValueError, TypeError) as error:
        return type(error), str(error)
    finally:
        kernels.use(before)


def python(code, *args, **environment):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, args)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def peak_bytes(call):
    """The less of two tries, since one of Python's own tables may happen to grow during either."""
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        call()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return min(peaks)


def memory(id, days_old=100, **fields):
    """A row with every default field of a sweep. At 100 days it is cold."""
    return {
        "id": id,
        "updated_at": ago(days_old),
        "access_count": 0,
        "last_accessed_at": None,
        "salience": None,
        "pinned": False,
        "tier": "episodic",
        "evicted_at": None,
    } | fields


def _sizes(ordinary, largest):
    return st.one_of(st.floats(0, ordinary), st.floats(0, largest), st.sampled_from([0.0, 1e-300]))


days = st.one_of(st.floats(-10, 2000), st.floats(30_000, 40_000), st.floats(allow_nan=False))
counts = st.one_of(st.integers(0, 5000), _sizes(100, 1e308), st.just(np.nan))
saliences = st.one_of(_sizes(2, 1e300), st.just(np.nan))
params = st.builds(
    DecayParams,
    lambda_=_sizes(0.1, 1e100),
    sigma=_sizes(1, 1e3),
    mu=_sizes(0.1, 1e100),
    salience_default=st.floats(0, 2),
    breadth_weight=_sizes(1, 1e3),
)

_scales = st.one_of(st.floats(0.01, 1000), st.floats(5e-324, 1e308))
_shared = {
    "floor": st.sampled_from([0, 0, 0.3, 1]),
    "grace_days": st.sampled_from([0, 0, 9.5]),
    "soft_floor": st.booleans(),
}
curves_by_kind = {
    CurveKind.LINEAR: st.builds(Linear, _scales, **_shared),
    CurveKind.EXPONENTIAL: st.builds(Exponential, _scales, **_shared),
    CurveKind.GAUSSIAN: st.builds(Gaussian, _scales, **_shared),
    CurveKind.POWER_LAW: st.builds(
        PowerLaw, _scales, st.floats(0.01, 10).filter(lambda x: x != 1), **_shared
    ),
    CurveKind.HYPERBOLIC: st.builds(PowerLaw, _scales, st.just(1), **_shared),
}
curves = st.one_of(*curves_by_kind.values())
tables = st.just(DecayTable()) | st.builds(
    DecayTable,
    st.fixed_dictionaries(dict.fromkeys(["fact", "decision", "question"], curves)),
    untyped=st.none() | curves,
)
_weights = st.sampled_from([0, 0.2, 0.5, 3])
decays = st.one_of(
    st.none(),
    curves,
    tables,
    st.builds(
        Blend,
        curves | tables,
        similarity_weight=_weights,
        recency_weight=_weights,
        importance_weight=_weights,
    ),
)
rngs = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def columns(draw, *elements):
    """Arrays of one awkward length, each filled from a few drawn values."""
    rng, length = draw(rngs), draw(st.sampled_from(LENGTHS[:-1]))
    pools = [draw(st.lists(each, min_size=1, max_size=12)) for each in elements]
    return [rng.choice(np.array(pool, np.float64), length) for pool in pools]
