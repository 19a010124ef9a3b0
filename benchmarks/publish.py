"""Writes the tables and the picture of ratios from saved runs.

    python -m benchmarks.publish build/races/*.json

Where several files have the same race on the same level, the last one counts.
"""

import argparse
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import report
from benchmarks.harness import OURS

ROOT = Path(__file__).parents[1]
# By the folder or file in benchmarks/.
SECTIONS = {
    "retention": "Retention",
    "ranking": "Ranking",
    "inputs": "Inputs",
    "index": "Search",
    "sweep": "Planning a sweep",
    "sql": "SQL",
    "integrations": "Adapters",
    "store": "The store",
    "backtest": "Backtests",
    "test_start.py": "Starting",
}
# These only put a time in scale: nobody could use one in place of the call that it is raced with.
# A ratio under 1 against any other peer is published as a loss.
YARDSTICKS = {
    "moving the bytes",
    "reading the inputs",
    "copying the vectors",
    "only fetching",
    "fetching and parsing",
    "a bare paged read",
    "Ebbing on NumPy",
    "a new index",
    "without asking",
    "`Index.search`",
    "`Store.search`",
    "`import numpy`",
}


@dataclass
class Race:
    """The results of one race by contender: on the machine's best level, and held to AVX2."""

    section: str
    best: dict = field(default_factory=dict)
    avx2: dict = field(default_factory=dict)


@dataclass
class Headline:
    label: str
    title: str  # a shell pattern that matches the title of one race
    against: str
    calls: int = 1  # how many calls the race times at once
    peer: str | None = None  # by default, the fastest that is no yardstick

    def race_in(self, races):
        titles = [title for title in races if fnmatchcase(title, self.title)]
        if len(titles) != 1:
            raise SystemExit(f"{self.title!r} must match one race in these runs, not {titles}")
        return races[titles[0]]

    def ratio(self, results):
        peers = [self.peer] if self.peer else results.keys() - YARDSTICKS - {OURS}
        return min(report.ratio(results, peer) for peer in peers)


FAISS, FETCH, UPDATE = "faiss at 99% recall", "a fixed fetch and NumPy", "one UPDATE"
HEADLINES = [
    Headline("Rerank 50 hits", "`rerank`, 50 dicts with ISO*", "a Python loop"),
    Headline("Fuse and rerank 120 hits", "`fuse` and `rerank`*", "a Python loop"),
    Headline(
        "Score 1M memories", "`retention_score`, 1,000,000 rows, workers=1", "NumPy", peer="NumPy"
    ),
    Headline(
        "Search 300 vectors",
        "`Index.search`, 300 x 384 real, untyped, workers=1, 100 queries",
        "NumPy",
        calls=100,
        peer="NumPy",
    ),
    Headline(
        "Search 3,000 vectors",
        "`Index.search`, 3,000 x 384 real, untyped, workers=1, 100 queries",
        "NumPy",
        calls=100,
        peer="NumPy",
    ),
    Headline(
        "Search 100,000 vectors",
        "`Index.search`, 100,000 x 384 real, the untyped curve, * 100 queries",
        FAISS,
        calls=100,
    ),
    Headline(
        "Search 100,000, steep decay",
        "`Index.search`, 100,000 x 384 real, the `fact` curve, * 100 queries",
        FAISS,
        calls=100,
    ),
    Headline(
        "Search 1M vectors",
        "`Index.search`, 1,000,000 x 384 real, the untyped curve, * 100 queries",
        FAISS,
        calls=100,
    ),
    Headline(
        "Open a store of 100,000 and search",
        "`Store.open` and one search, 5 times, 100,000 x 384, untyped",
        "sqlite-vec",
        calls=5,
    ),
    Headline(
        "Search 20,000 in Chroma",
        "Chroma, 20,000 real: untyped searches, recording accesses",
        FETCH,
        calls=20,
    ),
    Headline(
        "Search 20,000 in pgvector",
        "`Table.search` on pgvector, 20,000 real, untyped, recording: 20 queries",
        FETCH,
        calls=20,
    ),
    Headline(
        "Plan a sweep of 1M", "`plan_sweep`, 1,000,000 rows of arrays with 1,000 owners", "NumPy"
    ),
    Headline("Sweep 1M on SQLite", "`Table.sweep` on SQLite, 1,000,000 *, no `due_at`", UPDATE),
    Headline(
        "Sweep 1M on PostgreSQL", "`Table.sweep` on PostgreSQL, 1,000,000 *, no `due_at`", UPDATE
    ),
    Headline(
        "The same, both with due_at",
        "`Table.sweep` on PostgreSQL, 1,000,000 *, indexed `due_at`",
        UPDATE,
    ),
]


def load(files):
    """Return the races by title."""
    races = {}
    for file in files:
        results = defaultdict(list)
        for each in json.loads(file.read_text(encoding="utf-8"))["benchmarks"]:
            folder, info = re.split("/|::", each["fullname"])[1], each["extra_info"]
            results[SECTIONS[folder], info["on_avx2"]].append(
                report.Result(each["group"], info["name"], each["stats"]["min"], info["target"])
            )
        for (section, on_avx2), some in results.items():
            for title, by_name in report.by_race(some).items():
                race = races.setdefault(title, Race(section))
                setattr(race, "avx2" if on_avx2 else "best", by_name)
    return {title: race for title, race in races.items() if race.best}


def headline_table(races):
    yield from report.header("work", "Ebbing", "peer", "peer's time over Ebbing's", "on AVX2")
    for line in HEADLINES:
        race = line.race_in(races)
        yield report.row(
            line.label,
            report.duration(race.best[OURS].seconds / line.calls),
            line.against,
            report.times(line.ratio(race.best)),
            report.times(line.ratio(race.avx2)) if race.avx2 else "",
        )


def is_loss(results, peer):
    is_slower = report.ratio(results, peer) < 1 and peer not in YARDSTICKS
    return is_slower or report.misses(results, peer)


def lost_to(race):
    """Return the peers that win, or against which a target is missed, on either level."""
    levels = race.best, race.avx2
    return [
        peer for peer in race.best if any(peer in each and is_loss(each, peer) for each in levels)
    ]


def tables(races, heading, peers_of):
    """Yield a table for each section. A race is left out if `peers_of` gives no names."""
    for section in SECTIONS.values():
        rows = [
            report.row(
                title,
                report.duration(race.best[OURS].seconds),
                report.ratios(race.best, peers),
                report.ratios(race.avx2, peers),
            )
            for title, race in races.items()
            if race.section == section and (peers := peers_of(race))
        ]
        if rows:
            yield from (f"{heading} {section}", "", *report.header(*report.COLUMNS, "on AVX2"))
            yield from (*rows, "")


def picture(races):
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Ebbing's speed over the peer's", xscale="log")
    shown = [1]
    for line in HEADLINES:
        race = line.race_in(races)
        ratio = line.ratio(race.best)
        both = [ratio]
        axes.barh(line.label, ratio - 1, left=1, color="C0" if ratio >= 1 else "C3")
        if race.avx2:
            both.append(line.ratio(race.avx2))
            (marker,) = axes.plot(both[-1], line.label, "kD", markersize=4)
            axes.legend([marker], ["both held to AVX2"], loc="lower right")
        label = f"{report.times(ratio)} {line.against}"
        axes.text(1.12 * max(1, *both), line.label, label, va="center")
        shown += both
    ticks = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xlim(min(shown) / 1.2, 4 * max(shown))
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def fill(page, name, lines):
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    before, found, rest = page.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
    assert found, f"{page} has no place for {name}"
    after = rest[rest.index("<!-- end -->") :]
    page.write_text(
        "\n\n".join([before + found, "\n".join(lines).strip(), after]), encoding="utf-8"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    races = load(parser.parse_args().runs)
    headlines, docs, readme = list(headline_table(races)), ROOT / "docs", ROOT / "README.md"
    fill(docs / "benchmarks.md", "headlines", headlines)
    fill(docs / "benchmarks.md", "losses", tables(races, "###", lost_to))
    fill(docs / "all-benchmarks.md", "races", tables(races, "##", lambda race: list(race.best)))
    if "<!-- headlines -->" in readme.read_text(encoding="utf-8"):
        fill(readme, "headlines", headlines)
    picture(races).savefig(docs / "speed.png")
