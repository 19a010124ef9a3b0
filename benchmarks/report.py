"""The table of ratios."""

import numpy as np

from benchmarks import data
from benchmarks.harness import OURS
from ebbing import kernels


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def table(benchmarks):
    """Return Markdown with a row for each race: how many times longer each peer took."""
    races = {}
    for each in benchmarks:
        if each.stats.data:
            races.setdefault(each.group, {})[each.extra_info["name"]] = each
    lines = [
        f"Kernel level {kernels.level}, NumPy {np.__version__}, embeddings: {data.source()}.",
        "",
        "| work | Ebbing | peer's time over Ebbing's (target) |",
        "|---|---|---|",
    ]
    for work, entries in races.items():
        if OURS in entries:
            ours = entries.pop(OURS).stats.min
            peers = "; ".join(_ratio(name, each, ours) for name, each in entries.items())
            lines.append(f"| {work} | {duration(ours)} | {peers} |")
    return "\n".join(lines)


def _ratio(name, entry, ours):
    ratio, target = entry.stats.min / ours, entry.extra_info["target"]
    text = f"{name} {ratio:.{0 if ratio > 20 else 1 if ratio > 4 else 2}f}x"
    if target is None:
        return text
    return f"{text} ({target:.3g})" if ratio >= target else f"**{text} ({target:.3g}, missed)**"
