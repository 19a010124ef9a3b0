"""The table of ratios."""

from collections import namedtuple

import numpy as np

from benchmarks import data
from benchmarks.harness import OURS
from ebbing import kernels

# One contender's best time in one race, and the ratio that Ebbing should reach against it.
Result = namedtuple("Result", "work name seconds target")
COLUMNS = "work", "Ebbing", "peer's time over Ebbing's (target)"


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def by_race(results):
    """Return each race's results by contender, if Ebbing ran in it."""
    races = {}
    for each in results:
        races.setdefault(each.work, {})[each.name] = each
    return {work: race for work, race in races.items() if OURS in race}


def ratio(race, name):
    return race[name].seconds / race[OURS].seconds


def misses(race, name):
    return race[name].target is not None and ratio(race, name) < race[name].target


def times(value):
    return f"{value:.{0 if value > 20 else 1 if value > 4 else 2 if value > 0.03 else 3}f}x"


def ratios(race, peers=None):
    """Return a cell of Markdown: how many times longer each peer took."""
    names = race if peers is None else peers
    return "; ".join(_cell(race, name) for name in names if name != OURS and name in race)


def row(*cells):
    return f"| {' | '.join(cells)} |"


def header(*names):
    return [row(*names), "|" + "---|" * len(names)]


def table(benchmarks):
    races = by_race(
        Result(each.group, each.extra_info["name"], each.stats.min, each.extra_info["target"])
        for each in benchmarks
        if each.stats.data
    )
    title = f"Kernel level {kernels.level}, NumPy {np.__version__}, embeddings: {data.source()}."
    rows = [row(work, duration(race[OURS].seconds), ratios(race)) for work, race in races.items()]
    return "\n".join([title, "", *header(*COLUMNS), *rows])


def _cell(race, name):
    text, target = f"{name} {times(ratio(race, name))}", race[name].target
    if target is None:
        return text
    return f"**{text} ({target:.3g}, missed)**" if misses(race, name) else f"{text} ({target:.3g})"
