from datetime import datetime, timedelta
from operator import itemgetter

import ebbing
from benchmarks import data
from benchmarks.harness import OURS, race, sizes

CURVES = {name: (curve.rate, curve.floor) for name, curve in data.TABLE.curves.items()}


def plain(hits, now):
    now = now.timestamp()
    scored = []
    for hit in hits:
        age = max(0.0, (now - datetime.fromisoformat(hit["created_at"]).timestamp()) / 86_400)
        rate, floor = CURVES[hit["memory_type"]]
        scored.append((hit["similarity"] * max(floor, 1 - age / 365 * rate), age, hit))
    scored.sort(key=itemgetter(0), reverse=True)
    return scored


@race(
    "`rerank`, {rows:,} dicts with ISO times and type names",
    {"Python": 2},
    cases=[
        {"rows": 1, "peers": {"Python": None}},
        {"rows": 10, "peers": {"Python": 1}},
        {"rows": 50},
        {"rows": 1000},
        {"rows": 10_000, "peers": {"Python": None}},
        {"rows": 1_000_000, "peers": {"Python": None}},
    ],
)
def test_rerank(rows):
    hits = dicts(rows)
    return {
        OURS: lambda: ebbing.rerank(hits, now=data.NOW),
        "Python": lambda: plain(hits, data.NOW),
        "answer": lambda hits: [h[0] if type(h) is tuple else h.adjusted_similarity for h in hits],
    }


@race("`briefing`, {rows:,} dicts", {"Python": None}, cases=sizes(largest=10_000))
def test_briefing(rows):
    hits = [hit | {"text": "text", "completed_at": None} for hit in dicts(rows)]

    def in_python():
        sections = {name: [] for name in CURVES}
        for score, _, hit in plain([hit for hit in hits if not hit["completed_at"]], data.NOW):
            sections[hit["memory_type"]].append(score)
        return sections["decision"][:5]

    return {
        OURS: lambda: [
            e.adjusted_similarity for e in ebbing.briefing(hits, now=data.NOW).key_decisions
        ],
        "Python": in_python,
    }


def dicts(rows):
    similarity, age, codes = data.hits(rows)
    return [
        {"similarity": s, "created_at": (data.NOW - timedelta(a)).isoformat(), "memory_type": name}
        for s, a, name in zip(similarity.tolist(), age, data.type_names(codes), strict=True)
    ]
