from datetime import datetime, timedelta
from operator import itemgetter

import ebbing
from benchmarks import data, peers
from benchmarks.harness import OURS, race, sizes
from benchmarks.inputs.records import FORMS

CURVES = {name: (curve.rate, curve.floor) for name, curve in data.TABLE.curves.items()}


def plain(hits, now):
    baseline = peers.baseline(sorted([hit["similarity"] for hit in hits], reverse=True)[:60])
    now = now.timestamp()
    scored = []
    for hit in hits:
        age = max(0.0, (now - datetime.fromisoformat(hit["created_at"]).timestamp()) / 86_400)
        rate, floor = CURVES[hit["memory_type"]]
        score = hit["similarity"]
        if score > baseline:
            score = baseline + (score - baseline) * max(floor, 1 - age / 365 * rate)
        scored.append((score, age, hit))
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
        "answer": scores,
    }


def plain_by_attribute(hits, now):
    baseline = peers.baseline(sorted([hit.similarity for hit in hits], reverse=True)[:60])
    now = now.timestamp()
    scored = []
    for hit in hits:
        age = max(0.0, (now - datetime.fromisoformat(hit.created_at).timestamp()) / 86_400)
        rate, floor = CURVES[hit.memory_type]
        score = hit.similarity
        if score > baseline:
            score = baseline + (score - baseline) * max(floor, 1 - age / 365 * rate)
        scored.append((score, age, hit))
    scored.sort(key=itemgetter(0), reverse=True)
    return scored


@race(
    "`rerank`, best 10 of {rows:,} {form}",
    {"Python": 2},
    cases=[{"rows": 200, "form": form} for form in FORMS],
)
def test_rerank_records(rows, form):
    hits = FORMS[form](
        [{"id": row, "text": "text"} | hit for row, hit in enumerate(best_first(rows))]
    )
    by_hand = plain_by_attribute if hasattr(hits[0], "similarity") else plain
    return {
        OURS: lambda: ebbing.rerank(hits, k=10, now=data.NOW),
        "Python": lambda: by_hand(hits, data.NOW)[:10],
        "answer": scores,
    }


def plain_with_state(hits, now):
    baseline = peers.baseline(sorted([hit["similarity"] for hit in hits], reverse=True)[:60])
    parse, now = datetime.fromisoformat, now.timestamp()
    newest, scored = {}, []
    for row, hit in enumerate(hits):
        if hit["evicted_at"] or hit["superseded"]:
            continue
        if hit["expires_at"] and parse(hit["expires_at"]).timestamp() <= now:
            continue
        created = parse(hit["created_at"]).timestamp()
        key = hit["subject"] or row
        if key not in newest or created > newest[key][0]:
            newest[key] = created, hit
    for created, hit in newest.values():
        age = max(0.0, (now - created) / 86_400)
        rate, floor = CURVES[hit["memory_type"]]
        score = hit["similarity"]
        if score > baseline and not hit["pinned"]:
            score = baseline + (score - baseline) * max(floor, 1 - age / 365 * rate)
        scored.append((score, age, hit))
    scored.sort(key=itemgetter(0), reverse=True)
    return scored


@race(
    "`rerank`, {rows:,} dicts with pins, tombstones, expiry, supersession and subjects",
    {"Python": 2},
    cases=[{"rows": 10, "peers": {"Python": None}}, {"rows": 50}, {"rows": 1000}],
)
def test_rerank_with_state(rows):
    past, future = ((data.NOW + timedelta(days)).isoformat() for days in (-3, 3))
    hits = [
        hit
        | {
            "pinned": row % 20 == 1,
            "evicted_at": past if row % 20 == 2 else None,
            "superseded": row % 20 == 3,
            "expires_at": {4: past, 5: future}.get(row % 20),
            "subject": f"subject {row // 10}" if row % 10 > 6 else None,
        }
        for row, hit in enumerate(best_first(rows))
    ]
    columns = ebbing.Columns(expires_at="expires_at", superseded="superseded", subject="subject")
    return {
        OURS: lambda: ebbing.rerank(hits, now=data.NOW, columns=columns),
        "Python": lambda: plain_with_state(hits, data.NOW),
        "answer": scores,
    }


@race("`retrieve`, best 10 of {rows:,} dicts", {"Python, on 1,000": 2}, cases=[{"rows": 1000}])
def test_retrieve(rows):
    hits = best_first(rows)
    return {
        OURS: lambda: ebbing.retrieve(lambda n: hits[:n], k=10, now=data.NOW),
        "Python, on 1,000": lambda: plain(hits, data.NOW)[:10],
        "answer": scores,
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


def scores(hits):
    return [hit[0] if type(hit) is tuple else hit.adjusted_similarity for hit in hits]


def best_first(rows):
    return sorted(dicts(rows), key=itemgetter("similarity"), reverse=True)


def dicts(rows):
    similarity, age, codes = data.hits(rows)
    return [
        {"similarity": s, "created_at": (data.NOW - timedelta(a)).isoformat(), "memory_type": name}
        for s, a, name in zip(similarity.tolist(), age, data.type_names(codes), strict=True)
    ]
