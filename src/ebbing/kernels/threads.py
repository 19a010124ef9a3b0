"""Runs a kernel in parts: across threads, and short enough that Ctrl-C gets through."""

import os
from collections.abc import Callable
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, TypeVar

from ebbing.kernels.interface import BadRow

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")

# Work is counted in rough nanoseconds of one fast core.
# Waking a thread takes tens of microseconds, so a smaller share would not repay it.
MIN_SHARE = 100_000
# Signals are handled between parts. The slowest level takes under half a second over this much.
MAX_PART = 30_000_000


def run(kernel: Callable[[int, int], T], work: int, workers: int = 1) -> list[T]:
    """Call `kernel(part, parts)` for every part, and raise the earliest bad row of them all."""
    threads = 1 if type(workers) is int and workers == 1 else _threads(workers, work)
    if threads == 1 and work < MAX_PART:
        return [kernel(0, 1)]
    return _run_in_parts(kernel, threads * (work // (threads * MAX_PART) + 1), threads)


def _run_in_parts(kernel: Callable[[int, int], T], parts: int, threads: int) -> list[T]:
    waiting = list(reversed(range(parts)))
    results: dict[int, T] = {}
    faults: list[BadRow] = []

    def take_parts() -> None:
        while True:
            try:
                part = waiting.pop()
            except IndexError:
                return
            try:
                results[part] = kernel(part, parts)
            except BadRow as fault:
                faults.append(fault)

    helpers = [_pool().submit(take_parts) for _ in range(threads - 1)]
    try:
        take_parts()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if faults:
        raise min(faults, key=lambda fault: fault.row)
    return [results[part] for part in range(parts)]


def _threads(workers: object, work: int) -> int:
    if not isinstance(workers, Integral) or isinstance(workers, bool):
        raise TypeError(f"workers is {workers!r}; it must be a whole number")
    wanted = int(workers)
    if wanted < 1 and wanted != -1:
        raise ValueError(f"workers is {workers}; it must be 1 or more, or -1 for all cores")
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min(cores if wanted == -1 else wanted, cores, work // MIN_SHARE))


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and most callers never ask

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="ebbing")


# A forked child inherits the pool but none of its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
