"""A race times Ebbing and its peers on the same input, and checks that their answers agree."""

import gc
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from ebbing import kernels

OURS = "Ebbing"
_current = {}


@dataclass
class Unchecked:
    """A contender that does some other job, such as only moving the bytes."""

    call: Any


@dataclass
class Fresh:
    """A contender that uses up its input. `setup` is not timed, and makes its argument."""

    setup: Any
    call: Any


def sizes(peers=None, largest=10_000_000, **more):
    """Cases from one row up. `peers` replaces the race's own at a million rows."""
    return [
        {"rows": rows, **more} | ({"peers": peers} if peers and rows == 1_000_000 else {})
        for rows in (1, 100, 10_000, 1_000_000, 10_000_000)
        if rows <= largest
    ]


def race(title, peers, *, cases=({},), levels=False, rounds=None):
    """Turn a function that builds contenders into one benchmark for each.

    `peers` maps each name to the ratio that Ebbing should reach against it, or None. `title` is
    formatted with each of `cases`, whose items are the function's arguments; a case may bring its
    own `peers`. With `levels`, a case that has a target is also timed on the slower levels.
    """
    slower = [f"{OURS} {level}" for level in kernels.available()[1:] if level != kernels.level]

    def has_target(case):
        return any(case.get("peers", peers).values())

    def decorate(build):
        entries = [
            pytest.param(case, name, id=f"{title.format(**case)}-{name}")
            for case in cases
            for name in [
                OURS,
                *(slower if levels and has_target(case) else []),
                *case.get("peers", peers),
            ]
        ]

        @pytest.mark.parametrize(("case", "name"), entries)
        def test(benchmark, request, case, name):
            arguments = {key: value for key, value in case.items() if key != "peers"}
            if request.config.getoption("quick") and "rows" in arguments:
                arguments["rows"] = min(arguments["rows"], 2000)
            benchmark.group = title.format(**arguments)
            benchmark.extra_info.update(name=name, target=case.get("peers", peers).get(name))
            if _current.get("key") != (build, arguments):
                _current.clear()
                gc.collect()
                _current.update(key=(build, arguments), contenders=build(**arguments))
            _time(benchmark, name, rounds, is_threaded=arguments.get("workers", 1) > 1)

        return test

    return decorate


def _time(benchmark, name, rounds, *, is_threaded):
    level = kernels.level
    is_ours = name not in _current["contenders"] or name == OURS
    contender = _current["contenders"][OURS if is_ours else name]
    if is_ours and name != OURS:
        kernels.use(name.split()[-1])
    try:
        call = getattr(contender, "call", contender)
        # A virtual machine is slow to give back an idle core, and memory that it has reclaimed.
        warm_until = time.monotonic() + is_threaded * min(2, 4 * benchmark._max_time)
        while time.monotonic() < warm_until:
            call()
        if isinstance(contender, Fresh):
            result = benchmark.pedantic(
                call, setup=lambda: ((contender.setup(),), {}), rounds=rounds
            )
        else:
            result = benchmark.pedantic(call, rounds=rounds) if rounds else benchmark(call)
    finally:
        kernels.use(level)
    if not isinstance(contender, Unchecked):
        answer = _current["contenders"].get("answer", lambda result: result)(result)
        expected = _current.setdefault("expected", answer)
        np.testing.assert_allclose(answer, expected, rtol=1e-5, atol=1e-6)
