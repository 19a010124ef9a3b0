import math

import jax
import jax.numpy as jnp
import numba
import numexpr
import numpy as np

import ebbing
from benchmarks import data, peers
from benchmarks.harness import OURS, Unchecked, race, sizes
from ebbing import reference

jax.config.update("jax_enable_x64", True)


def loop(age, count, since, salience):
    out = np.empty(len(age))
    for i in numba.prange(len(age)):
        out[i] = salience[i] * math.exp(-0.02 * age[i])
        if not math.isnan(since[i]):
            out[i] += 0.6 * math.log1p(count[i]) * math.exp(-0.04 * since[i])
    return out


def move(age, count, since, salience):
    out = np.empty(len(age))
    for i in numba.prange(len(age)):
        out[i] = age[i] + count[i] + since[i] + salience[i]
    return out


@jax.jit
def with_jax(age, count, since, salience):
    accessed = 0.6 * jnp.log1p(count.astype(float)) * jnp.exp(-0.04 * since)
    return salience * jnp.exp(-0.02 * age) + jnp.where(jnp.isnan(since), 0.0, accessed)


def with_numexpr(age, count, since, salience):
    return numexpr.evaluate(
        "salience * exp(-0.02 * age)"
        " + where(since != since, 0, 0.6 * log1p(count) * exp(-0.04 * since))",
        {"age": age, "count": count, "since": since, "salience": salience},
    )


ONE = {"NumPy": 3, "numexpr": None, "numba": None, "moving the bytes": 1 / 2}
TWO = {"numexpr": 2, "numba": 2, "JAX on its own arrays": 2, "moving the bytes": 1 / 2}
# Every liberty but that of assuming there is no NaN, which here means "never accessed".
FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}


@race(
    "`retention_score`, {rows:,} rows, workers={workers}",
    ONE,
    cases=[
        {"rows": 100, "workers": 1, "peers": {"NumPy": 3, "numba": None}},
        {"rows": 10_000, "workers": 1, "peers": {"NumPy": None, "numba": None}},
        {"rows": 1_000_000, "workers": 1},
        {"rows": 10_000_000, "workers": 2, "peers": TWO},
    ],
    levels=True,
)
def test_arrays(rows, workers):
    columns = data.memories(rows)
    numexpr.set_num_threads(workers)
    numba.set_num_threads(workers)
    compiled, moving = (
        numba.njit(parallel=workers > 1, fastmath=FAST_MATH)(f) for f in (loop, move)
    )
    on_device = [jnp.asarray(column) for column in columns]
    return {
        OURS: lambda: ebbing.retention_score(*columns, workers=workers),
        "NumPy": lambda: peers.retention(*columns),
        "numexpr": lambda: with_numexpr(*columns),
        "numba": lambda: compiled(*columns),
        "JAX on its own arrays": lambda: with_jax(*on_device).block_until_ready(),
        "moving the bytes": Unchecked(lambda: moving(*columns)),
    }


def plain(age, count=0, since=None, salience=1.0):
    score = salience * math.exp(-0.02 * max(age, 0.0))
    if since is not None:
        score += 0.6 * math.log1p(count) * math.exp(-0.04 * max(since, 0.0))
    return score


def bare(age, count, since, salience):
    return salience * math.exp(-0.02 * age) + 0.6 * math.log1p(count) * math.exp(-0.04 * since)


@race("`retention_score`, one scalar call", {"Python": 1, "Python without clamps": None})
def test_scalar():
    score = ebbing.retention_score
    return {
        OURS: lambda: score(45.0, 12, 3.0, 0.8),
        "Python": lambda: plain(45.0, 12, 3.0, 0.8),
        "Python without clamps": lambda: bare(45.0, 12, 3.0, 0.8),
    }


@race(
    "`retention_score`, {rows:,} rows as {form}",
    {"NumPy": None},
    cases=[
        {"rows": 100, "form": "lists"},
        {"rows": 1_000_000, "form": "float32"},
        {"rows": 1_000_000, "form": "strided arrays"},
    ],
)
def test_other_forms(rows, form):
    convert = {
        "lists": np.ndarray.tolist,
        "float32": lambda column: column.astype(np.float32),
        "strided arrays": lambda column: column.repeat(2)[::2],
    }[form]
    columns = [convert(column) for column in data.memories(rows)]
    return {
        OURS: lambda: ebbing.retention_score(*columns),
        "NumPy": lambda: peers.retention(*map(np.asarray, columns)),
    }


def newton(age, count, since, salience):
    first = salience * np.exp(-0.02 * age)
    second = np.where(np.isnan(since), 0.0, 0.6 * np.log1p(count) * np.exp(-0.04 * since))
    days = np.zeros(len(age))
    warm = np.flatnonzero(first + second >= 0.5)
    first, second = first[warm], second[warm]
    t = np.log((first + second) / 0.5) / 0.04
    while True:
        a, b = first * np.exp(-0.02 * t), second * np.exp(-0.04 * t)
        step = (a + b - 0.5) / (0.02 * a + 0.04 * b)
        t += step
        if step.max(initial=0) < 1e-4:
            days[warm] = t
            return days


@race(
    "`days_until_cold`, {rows:,} rows",
    {"Newton in NumPy": None},
    cases=sizes({"Newton in NumPy": 4}),
    levels=True,
)
def test_days_until_cold(rows):
    columns = data.memories(rows)
    return {
        OURS: lambda: ebbing.days_until_cold(*columns),
        "Newton in NumPy": lambda: newton(*columns),
    }


@race(
    "`salience_after_feedback`, {rows:,} rows",
    {"NumPy": None},
    cases=sizes(),
)
def test_feedback(rows):
    salience = data.memories(rows)[3]
    return {
        OURS: lambda: ebbing.salience_after_feedback(salience, "helpful"),
        "NumPy": lambda: (np.where(np.isnan(salience), 1.0, salience) + 0.25).clip(0.25, 2),
    }


@race("`explain`, one memory", {"the reference": None})
def test_explain():
    memory = 120.0, 35, 3.0
    return {
        OURS: lambda: (found := ebbing.explain(*memory)).score + found.days_until_cold,
        "the reference": lambda: (
            reference.retention_score(*memory) + reference.days_until_cold(*memory)
        ),
    }
