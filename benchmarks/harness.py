"""A race times Ebbing and its peers on the same input, and checks that their answers agree."""

import gc
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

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


def sizes(peers=None, largest=1_000_000, **more):
    """A request's worth of rows, a tenant's and a table's. `peers` is for a million rows."""
    return [
        {"rows": rows, **more} | ({"peers": peers} if peers and rows == 1_000_000 else {})
        for rows in (100, 10_000, 1_000_000)
        if rows <= largest
    ]


def race(title, peers, *, cases=({},), levels=False, rounds=None):
    """Turn a function that builds contenders into one benchmark for each.

    `peers` maps each name to the ratio that Ebbing should reach against it, or None. `title` is
    formatted with each of `cases`, whose items are the function's arguments; a case may bring its
    own `peers`. With `levels`, a peer that has a target on one thread is raced again on AVX2.
    """

    def entries_of(case):
        targets = case.get("peers", peers)
        on_both_levels = levels and case.get("workers", 1) == 1
        again = {name for name, target in targets.items() if on_both_levels and target}
        for name in [OURS, *targets]:
            is_run_again = bool(again) if name == OURS else name in again
            marks = [pytest.mark.avx2] if is_run_again else []
            yield pytest.param(case, name, id=f"{title.format(**case)}-{name}", marks=marks)

    def decorate(build):
        entries = [entry for case in cases for entry in entries_of(case)]

        @pytest.mark.parametrize(("case", "name"), entries)
        def test(benchmark, request, case, name):
            arguments = {key: value for key, value in case.items() if key != "peers"}
            is_quick = request.config.getoption("quick")
            if is_quick and "rows" in arguments:
                arguments["rows"] = min(arguments["rows"], 2000)
            benchmark.group = title.format(**arguments)
            benchmark.extra_info.update(
                name=name,
                target=case.get("peers", peers).get(name),
                on_avx2=request.config.getoption("avx2"),
            )
            if _current.get("key") != (build, arguments):
                _current.clear()
                gc.collect()
                _current.update(key=(build, arguments), contenders=build(**arguments))
            is_threaded = arguments.get("workers", 1) > 1
            _time(benchmark, name, 1 if is_quick else rounds, is_threaded=is_threaded)

        return test

    return decorate


def _time(benchmark, name, rounds, *, is_threaded):
    contender = _current["contenders"][name]
    call = getattr(contender, "call", contender)
    # A virtual machine is slow to give back an idle core, and memory that it has reclaimed.
    warm_until = time.monotonic() + is_threaded * min(2, 5 * benchmark._max_time)
    while time.monotonic() < warm_until:
        call()
    if isinstance(contender, Fresh):
        result = benchmark.pedantic(call, setup=lambda: ((contender.setup(),), {}), rounds=rounds)
    else:
        result = benchmark.pedantic(call, rounds=rounds) if rounds else benchmark(call)
    if not isinstance(contender, Unchecked):
        answer = _current["contenders"].get("answer", lambda result: result)(result)
        expected = _current.setdefault("expected", answer)
        np.testing.assert_allclose(answer, expected, rtol=1e-5, atol=1e-6)
