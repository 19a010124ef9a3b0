import asyncio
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
        {"rows": 10, "peers": {"Python": 1}},
        {"rows": 50},
        {"rows": 1000},
    ],
)
def test_rerank(rows):
    hits = dicts(rows)
    return {
        OURS: lambda: ebbing.rerank(hits, now=data.NOW),
        "Python": lambda: plain(hits, data.NOW),
        "answer": scores,
    }


@race(
    "`rerank`, best 10 of {rows:,} untyped dicts, {scale}",
    {"Python": None},
    cases=[
        {"rows": 60, "scale": scale} for scale in ("ordinary scores", "crowded scores", "by rank")
    ],
)
def test_untyped(rows, scale):
    is_by_rank = scale == "by rank"
    least, spread = (0.75, 0.1) if scale == "crowded scores" else (0, 1)
    hits = [
        {"similarity": least + spread * hit["similarity"], "created_at": hit["created_at"]}
        for hit in best_first(rows)
    ]
    options = {"normalize": "rank"} if is_by_rank else {}

    def in_python():
        if is_by_rank:
            similarities, baseline = [1 / (2 + rank) for rank in range(1, rows + 1)], 0.0
        else:
            similarities = [hit["similarity"] for hit in hits]
            baseline = peers.baseline(similarities)
        now, scored = data.NOW.timestamp(), []
        for score, hit in zip(similarities, hits, strict=True):
            age = max(0.0, (now - datetime.fromisoformat(hit["created_at"]).timestamp()) / 86_400)
            if score > baseline:
                score = baseline + (score - baseline) * (0.9 + 0.1 / (1 + age / 7))
            scored.append((score, age, hit))
        scored.sort(key=itemgetter(0), reverse=True)
        return scored[:10]

    return {
        OURS: lambda: ebbing.rerank(hits, k=10, now=data.NOW, **options),
        "Python": in_python,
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


FIXED = "a fixed fetch and Python"


@race(
    "`{call}`, best 10 of {rows:,} dicts in a list, 100 times",
    {FIXED: None},
    cases=[{"rows": 1000, "call": call} for call in ("retrieve", "aretrieve")],
)
def test_retrieve(rows, call):
    """The peer is told how deep the best 10 lie, and a fetch costs neither side anything."""
    hits = best_first(rows)
    depth = max(60, *(hits.index(hit) + 1 for *_, hit in plain(hits, data.NOW)[:10]))

    def fetch(n):
        return hits[:n]

    async def afetch(n):
        return hits[:n]

    async def ours_awaited():
        return [await ebbing.aretrieve(afetch, k=10, now=data.NOW) for _ in range(100)]

    async def peer_awaited():
        return [plain(await afetch(depth), data.NOW)[:10] for _ in range(100)]

    blocking = {
        OURS: lambda: [ebbing.retrieve(fetch, k=10, now=data.NOW) for _ in range(100)],
        FIXED: lambda: [plain(fetch(depth), data.NOW)[:10] for _ in range(100)],
    }
    awaited = {
        OURS: lambda: asyncio.run(ours_awaited()),
        FIXED: lambda: asyncio.run(peer_awaited()),
    }
    return (blocking if call == "retrieve" else awaited) | {"answer": lambda each: scores(each[0])}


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
