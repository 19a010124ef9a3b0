"""Fusion and the options that shape a prompt, each against the loop that a user would write."""

from collections import Counter
from datetime import datetime, timedelta
from operator import itemgetter

import numpy as np

import ebbing
from benchmarks import data, peers
from benchmarks.harness import OURS, Unchecked, race
from benchmarks.ranking.test_rerank import CURVES, best_first, plain, scores

K = 10
CASES = [{"rows": 60}]


def memories(rows):
    vectors = data.embeddings(rows, 384, 1)[0]
    return [
        hit
        | {
            "id": f"memory {row}",
            "text": "word " * (5 + row * 7 % 40),
            "confidence": 1 - row % 5 / 10,
            "uses": 1 + row % 4,
            "chat": f"chat {row // 5}",
            "vector": vectors[row],
            "evicted_at": (data.NOW - timedelta(row * 3)).isoformat() if row % 10 == 2 else None,
        }
        for row, hit in enumerate(best_first(rows))
    ]


def baseline_of(hits):
    return peers.baseline([hit["similarity"] for hit in hits[:60]])


def best(scored):
    scored.sort(key=itemgetter(0), reverse=True)
    return scored[:K]


def plain_fusion(lists, now):
    totals, firsts = {}, {}
    for hits in lists:
        worst = hits[-1]["similarity"]
        scale = 1 / (hits[0]["similarity"] - worst) / len(lists)
        for hit in hits:
            key = hit["id"]
            totals[key] = totals.get(key, 0.0) + (hit["similarity"] - worst) * scale
            firsts.setdefault(key, hit)
    baseline = peers.baseline(sorted(totals.values(), reverse=True)[:60])
    now, scored = now.timestamp(), []
    for key, score in totals.items():
        hit = firsts[key]
        age = max(0.0, (now - datetime.fromisoformat(hit["created_at"]).timestamp()) / 86_400)
        rate, floor = CURVES[hit["memory_type"]]
        if score > baseline:
            score = baseline + (score - baseline) * max(floor, 1 - age / 365 * rate)
        scored.append((score, age, hit))
    return best(scored)


@race("`fuse` and `rerank`, best 10 of two lists of {rows:,} dicts", {"Python": 2}, cases=CASES)
def test_fuse(rows):
    """A third of each list's hits are in the other too."""
    pool = [
        hit | {"id": f"memory {row}"} for row, hit in enumerate(best_first(2 * rows - rows // 3))
    ]
    order = np.random.default_rng(0).permutation(rows) + len(pool) - rows
    words = [pool[row] | {"similarity": 20 / (1 + rank / 9)} for rank, row in enumerate(order)]
    lists = [pool[:rows], words]
    return {
        OURS: lambda: ebbing.rerank(ebbing.fuse(lists), k=K, now=data.NOW),
        "Python": lambda: plain_fusion(lists, data.NOW),
        "answer": scores,
    }


@race("`rerank` with `around`, best 10 of {rows:,} dicts", {"Python": 1}, cases=CASES)
def test_around(rows):
    hits = best_first(rows)
    period = data.NOW - timedelta(120), data.NOW - timedelta(90)

    def in_python():
        baseline, scored = baseline_of(hits), []
        start, end = period[0].timestamp(), period[1].timestamp()
        for hit in hits:
            created = datetime.fromisoformat(hit["created_at"]).timestamp()
            days = max(start - created, created - end, 0.0) / 86_400
            score = hit["similarity"]
            if score > baseline:
                score = baseline + (score - baseline) * max(0.1, 0.5 ** (days / 3))
            scored.append((score, hit))
        return best(scored)

    return {
        OURS: lambda: ebbing.rerank(hits, k=K, now=data.NOW, around=period),
        "Python": in_python,
        "answer": scores,
    }


@race("`rerank` with `as_of`, best 10 of {rows:,} dicts", {"Python": 1}, cases=CASES)
def test_as_of(rows):
    hits, then = memories(rows), data.NOW - timedelta(90)

    def in_python():
        baseline, scored = baseline_of(hits), []
        parse, now = datetime.fromisoformat, then.timestamp()
        for hit in hits:
            age = (now - parse(hit["created_at"]).timestamp()) / 86_400
            if age < 0 or (hit["evicted_at"] and parse(hit["evicted_at"]) <= then):
                continue
            rate, floor = CURVES[hit["memory_type"]]
            score = hit["similarity"]
            if score > baseline:
                score = baseline + (score - baseline) * max(floor, 1 - age / 365 * rate)
            scored.append((score, hit))
        return best(scored)

    return {
        OURS: lambda: ebbing.rerank(hits, k=K, as_of=then),
        "Python": in_python,
        "answer": scores,
    }


def live(rows):
    return [hit | {"evicted_at": None} for hit in memories(rows)]


@race(
    "`rerank` with a `weight` and a `stability`, best 10 of {rows:,} dicts",
    {"Python": 1},
    cases=CASES,
)
def test_weight(rows):
    hits, columns = live(rows), ebbing.Columns(weight="confidence", stability="uses")

    def in_python():
        baseline, scored, now = baseline_of(hits), [], data.NOW.timestamp()
        for hit in hits:
            age = max(0.0, (now - datetime.fromisoformat(hit["created_at"]).timestamp()) / 86_400)
            rate, floor = CURVES[hit["memory_type"]]
            score = hit["similarity"]
            if score > baseline:
                factor = max(floor, 1 - age / hit["uses"] / 365 * rate) * hit["confidence"]
                score = baseline + (score - baseline) * factor
            scored.append((score, hit))
        return best(scored)

    return {
        OURS: lambda: ebbing.rerank(hits, k=K, now=data.NOW, columns=columns),
        "Python": in_python,
        "answer": scores,
    }


@race("`rerank` with `max_per_group`, best 10 of {rows:,} dicts", {"Python": 1}, cases=CASES)
def test_max_per_group(rows):
    hits, columns = live(rows), ebbing.Columns(group="chat")

    def in_python():
        kept, counts = [], Counter()
        for entry in plain(hits, data.NOW):
            counts[entry[2]["chat"]] += 1
            if counts[entry[2]["chat"]] <= 2:
                kept.append(entry)
                if len(kept) == K:
                    break
        return kept

    return {
        OURS: lambda: ebbing.rerank(hits, k=K, now=data.NOW, columns=columns, max_per_group=2),
        "Python": in_python,
        "answer": scores,
    }


@race("`rerank` with `max_overlap`, best 10 of {rows:,} dicts", {"NumPy": 1}, cases=CASES)
def test_max_overlap(rows):
    hits, columns = live(rows), ebbing.Columns(embedding="vector")

    def with_numpy():
        kept, directions = [], np.zeros((K, 384), np.float32)
        for entry in plain(hits, data.NOW):
            direction = entry[2]["vector"] / np.linalg.norm(entry[2]["vector"])
            if (directions @ direction).max() <= 0.52:
                directions[len(kept)] = direction
                kept.append(entry)
                if len(kept) == K:
                    break
        return kept

    return {
        OURS: lambda: ebbing.rerank(hits, k=K, now=data.NOW, columns=columns, max_overlap=0.52),
        "NumPy": with_numpy,
        "answer": scores,
    }


@race("`rerank` with a `budget`, {rows:,} dicts", {"Python": 1}, cases=CASES)
def test_budget(rows):
    hits = live(rows)

    def tokens(hit):
        return len(hit["text"]) // 4

    def in_python():
        kept, left = [], 400
        for entry in plain(hits, data.NOW):
            if (cost := tokens(entry[2])) <= left:
                kept.append(entry)
                left -= cost
        return kept

    return {
        OURS: lambda: ebbing.rerank(hits, now=data.NOW, budget=400, cost=tokens),
        "Python": in_python,
        "answer": scores,
    }


@race(
    "`rerank` and then `dropped` and one `explain()`, {rows:,} dicts",
    {"without asking": None},
    cases=CASES,
)
def test_reasons(rows):
    hits = memories(rows)

    def with_reasons():
        ranked = ebbing.rerank(hits, k=K, now=data.NOW)
        return ranked.dropped, ranked[0].explain()

    return {
        OURS: Unchecked(with_reasons),
        "without asking": Unchecked(lambda: ebbing.rerank(hits, k=K, now=data.NOW)),
    }
