"""What a log keeps, and the chances that it gives."""

import asyncio
import json
import pickle
import shutil
import uuid
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ebbing
from ebbing import Blend, Columns, DecayTable, Exponential, Linear, PowerLaw
from ebbing.backtest import Log
from ebbing.store import Store

pytestmark = pytest.mark.one_level

NOW, DAY = 1.8e9, 86_400
FACT = Linear(1, floor=0.5)
BY_IMPORTANCE = Blend(FACT, similarity_weight=1, recency_weight=1, importance_weight=1)
RNG = np.random.default_rng(0)
HITS = [
    {
        "id": f"secret-{row}",
        "text": "private words",
        "similarity": similarity,
        "created_at": NOW - RNG.exponential(90) * DAY,
        "memory_type": ["fact", "Preference", None][row % 3],
        "pinned": row % 11 == 4,
        "evicted_at": NOW - DAY if row % 13 == 2 else None,
        "trust": 1 - row % 4 / 20,
        "strength": 1 + row % 3,
    }
    for row, similarity in enumerate(np.linspace(0.9, 0.7, 300).tolist())
]
EVERY_ID = [hit["id"] for hit in HITS]
# The old hit is the closest. `fact` and the steep curve hide it, and the gentle one does not.
THREE = [
    {"id": "old", "similarity": 0.9, "created_at": NOW - 365 * DAY, "memory_type": "fact"},
    {"id": "new", "similarity": 0.6, "created_at": NOW, "memory_type": "status"},
    {"id": "far", "similarity": 0.1, "created_at": NOW, "memory_type": None},
]


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log.sqlite3", explore=0.6, seed=0)


def search(log, hits=THREE, k=1, **options):
    return ebbing.rerank(hits, k=k, log=log, **{"now": NOW, "decay": FACT} | options)


def ids(hits):
    return [hit.item["id"] for hit in hits]


def check_chances(log, search_once, key=lambda hit: hit.item["id"], runs=600):
    """Each hit is shown as often as the log says, and the log says so whatever was drawn."""
    counts, similarity_of, explored = Counter(), {}, 0
    for _ in range(runs):
        hits = search_once()
        log.needed(hits, list(map(key, hits)))
        counts.update(hit.similarity for hit in hits)
        similarity_of[hits.search_id] = {hit.similarity for hit in hits}
        explored += hits.explored
    table = pd.DataFrame(log.read().hits)
    assert explored / runs == pytest.approx(0.6, abs=0.06)
    assert table["shown"].equals(table["needed"])
    shown = table[table["shown"]].groupby("query")["similarity"].agg(set)
    assert shown.tolist() == list(similarity_of.values())
    chances = table.groupby("similarity")["chance"]
    assert (chances.nunique() == 1).all()
    assert (chances.size() == runs).all()
    for similarity, chance in chances.first().items():
        assert counts[similarity] / runs == pytest.approx(chance, abs=0.07 * (0 < chance < 1))
    assert chances.first().between(0.01, 0.99).any()
    return table


@pytest.mark.parametrize("way", ["rerank", "store", "rated store"])
def test_a_busy_log_keeps_every_explored_search_and_a_fair_sample_of_the_rest(
    tmp_path, monkeypatch, way
):
    monkeypatch.setattr("ebbing.backtest.log._SEARCHES_KEPT_IN_FULL", 20)
    log, runs, explored = Log(tmp_path / "log", explore=0.3, seed=0), 1500, 0
    with Store.open(tmp_path / "store") as store:
        for hit in THREE:
            vector = [hit["similarity"], np.sqrt(1 - hit["similarity"] ** 2)]
            store.write(hit["id"], "", vector, now=hit["created_at"])
        if way == "rated store":  # the index alone cannot answer then
            store.feedback("new", "not_helpful")
            store.feedback("old", "not_helpful")
        for _ in range(runs):
            if way == "rerank":
                shown = ids(hits := search(log))
            else:
                hits = store.search([1, 0], k=1, now=NOW, decay=FACT, actor=None, log=log)
                shown = [hit.key for hit in hits]
            assert hits.explored or shown == ["new"]
            assert len(hits.search_id) == 16
            log.needed(hits, shown)
            explored += hits.explored
    read = log.read()
    assert explored / runs == pytest.approx(0.3, abs=0.04)
    assert (read.searches - explored) / runs == pytest.approx(0.1, abs=0.03)
    assert read.unmatched == 0
    # Each hit was needed whenever it was shown, so its weights must add up to one for each search.
    table = pd.DataFrame(read.hits).query("similarity > 0.5")
    weights = (table["needed"] / table["chance"]).groupby(table["similarity"]).mean()
    assert weights.tolist() == pytest.approx([1, 1], abs=0.12)


def test_the_table_of_one_search(tmp_path):
    log = Log(tmp_path / "log", explore=0.3, seed=0)
    hits = search(log)
    log.needed(hits, "new")
    read = log.read()
    assert (ids(hits), hits.explored) == (["new"], False)
    assert (read.served, read.k, read.searches, read.unmatched) == (FACT, 1, 1, 0)
    table = {field: column.tolist() for field, column in read.hits.items()}
    assert table["chance"] == [0.2, 0.8, 0]
    assert table["shown"] == table["needed"] == [False, True, False]
    assert table["asked_at"] == [NOW] * 3
    for field in ("similarity", "created_at", "memory_type"):
        assert table[field] == [hit[field] for hit in THREE]


@pytest.mark.parametrize(
    "options",
    [
        {"decay": None},
        {"decay": FACT, "baseline": 0},
        {"decay": DecayTable(), "min_similarity": 0.87},
        {"decay": None, "columns": Columns(weight="trust")},
        {"decay": FACT, "columns": Columns(weight="trust", stability="strength")},
        {
            "decay": Blend(FACT, similarity_weight=1, recency_weight=0.1),
            "columns": Columns(weight="trust"),
        },
    ],
)
def test_chances_are_right_however_deep_each_decay_would_fetch(log, options):
    check_chances(
        log, lambda: ebbing.retrieve(lambda n: HITS[:n], k=5, now=NOW, log=log, **options)
    )


def test_chances_are_right_for_an_unsorted_frame_and_for_a_fusion(log, tmp_path):
    frame = {field: [hit[field] for hit in HITS[:20] + HITS[40:20:-1]] for field in HITS[0]}
    check_chances(log, lambda: search(log, frame, k=5))
    other = Log(tmp_path / "other", explore=0.6, seed=0)

    def fused(n):
        return ebbing.fuse([HITS[:n], HITS[3:n]])

    check_chances(other, lambda: ebbing.retrieve(fused, k=5, now=NOW, log=other))


@pytest.mark.parametrize("rated", [[], ["secret-22", "secret-11"], EVERY_ID[:12]])
@pytest.mark.parametrize("decay", [None, FACT])
def test_chances_are_right_in_a_store(log, tmp_path, decay, rated):
    vectors = [[hit["similarity"], (1 - hit["similarity"] ** 2) ** 0.5] for hit in HITS]
    fields = pd.DataFrame(HITS)
    with Store.open(tmp_path / "store") as store:
        store.write_many(
            EVERY_ID, fields["text"], vectors, memory_type="fact", now=fields["created_at"]
        )
        for key in fields["id"][fields["pinned"]]:
            store.pin(key)
        for key in rated:
            store.feedback(key, "not_helpful")
        options = {"k": 5, "now": NOW, "decay": decay, "actor": None}
        plain = store.search([1, 0], **options)

        def search_once():
            hits = store.search([1, 0], log=log, **options)
            assert hits.explored or (hits, hits.baseline) == (plain, plain.baseline)
            assert hits.exact != hits.explored
            assert hits[-1].explain().endswith(f"{hits[-1].adjusted_similarity:.3g}.")
            return hits

        table = check_chances(log, search_once, key=lambda hit: hit.key, runs=400)
        assert store.search([1, 0], log=log, client="nobody").search_id is None
    assert set(table["memory_type"]) == {"fact"}
    assert (table["weight"] < 1).any() == bool(rated)
    assert table["question"].nunique() == 1


def test_a_result_is_the_served_one_or_that_of_the_decay_that_it_names(log):
    decays = {"no decay": None, "=30.0": Exponential(30, 0.7), "=14.0": PowerLaw(14, 1, 0)}
    named = set()
    for _ in range(40):
        hits = search(log, HITS[:60], k=5)
        names = [name for name in decays if name in hits[0].explain()]
        assert hits.explored == bool(names)
        expected = search(None, HITS[:60], k=5, decay=decays[names[0]] if names else FACT)
        assert (hits, hits.exact, hits.dropped) == (expected, expected.exact, expected.dropped)
        named.update(names)
    assert named == set(decays)
    assert (expected.search_id, expected.explored) == (None, False)


def test_by_default_nothing_is_explored(tmp_path):
    log = Log(tmp_path / "log")

    async def fetch(n):
        return THREE[:n]

    for _ in range(30):
        log.needed(asyncio.run(ebbing.aretrieve(fetch, k=1, now=NOW, log=log)), ["new"])
    assert log.read().hits["chance"].tolist() == [0, 1, 0] * 30


def test_a_seed_repeats_the_draws_but_not_the_ids(log):
    again = pickle.loads(pickle.dumps(log))
    first, second = ([search(each) for _ in range(30)] for each in (log, again))
    assert list(map(ids, first)) == list(map(ids, second))
    assert len({hits.search_id for hits in first + second}) == 60


def test_repeats_share_a_question_though_time_passes_and_scores_wobble(log):
    def asked(similarity, id="old", user="ada", **options):
        hits = [each | {"user": user} for each in THREE]
        hits[0] |= {"similarity": similarity, "id": id}
        log.needed(search(log, hits, columns=Columns(owner="user"), **options), [])

    asked(0.9)
    asked(0.9002, now=NOW + 30 * DAY)
    asked(0.8)
    asked(0.9, id="another")
    asked(0.9, user="bob")
    table = log.read().hits
    assert pd.factorize(table["question"][::3])[0].tolist() == [0, 0, 1, 2, 3]
    assert pd.factorize(table["asked_by"][::3])[0].tolist() == [0, 0, 0, 0, 1]


def test_needs_add_up_and_a_search_with_no_call_is_left_out(log):
    first, _, third = (search(log, k=2) for _ in range(3))
    log.needed(first, ["old", "far"])
    log.needed(f" {first.search_id.upper()}\n", {"new"})
    log.needed(third, [])
    log.needed("0" * 16, ["old"])  # its search has left the file
    read = log.read()
    assert read.hits["needed"].tolist() == [True, True, False, False, False, False]
    assert (read.searches, read.unmatched) == (3, 1)


@pytest.mark.parametrize(
    ("own", "given"),
    [
        (7, "7"),
        ("7", np.array([7])),
        (7, pd.Series([7.0])),
        (uuid.UUID(int=7), str(uuid.UUID(int=7))),
        ((("users", "ada"), "k"), (("users", "ada"), "k")),
        ((("users", "ada"), "k"), json.loads('[[["users", "ada"], "k"]]')),
        ("\ud800é", iter(["\ud800é"])),
    ],
)
def test_an_id_matches_in_any_form(log, own, given):
    log.needed(search(log, [THREE[0] | {"id": own}]), given)
    assert log.read().hits["needed"].tolist() == [True]


def test_the_file_has_no_text_or_id(log, tmp_path):
    hits = search(log, HITS, k=5, columns=Columns(owner="text"))
    log.needed(hits, ids(hits))
    log.flush()
    written = (tmp_path / "log.sqlite3").read_bytes()
    assert b"preference" in written
    assert b"secret" not in written
    assert b"private" not in written


def test_what_the_caller_changes_afterwards_is_not_logged(log):
    frame = {field: [hit[field] for hit in THREE] for field in THREE[0]}
    frame["similarity"] = np.array(frame["similarity"])
    log.needed(search(log, frame, k=2, decay=DecayTable()), ["old"])
    for column in frame.values():
        column[:] = column[::-1]
    table = log.read().hits
    assert table["similarity"].tolist() == [0.9, 0.6, 0.1]
    assert table["memory_type"].tolist() == ["fact", "status", None]
    assert table["needed"].tolist() == [True, False, False]


def test_a_type_that_is_no_name_counts_as_none_where_the_decay_reads_no_types(log):
    odd = [hit | {"memory_type": each} for hit, each in zip(THREE, [3, ["a"], "X"], strict=True)]
    log.needed(search(log, odd), [])
    assert log.read().hits["memory_type"].tolist() == [None, None, "x"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"k": None}, "no k"),
        ({"around": NOW - 365 * DAY}, "around"),
        ({"budget": 1, "cost": lambda _: 1}, "budget"),
        ({"decay": BY_IMPORTANCE, "columns": Columns(importance="similarity")}, "Blend"),
        ({"columns": Columns(id=None)}, "no id"),
        ({"columns": Columns(id=lambda hit: hit["key"])}, "KeyError"),
    ],
)
def test_a_search_that_cannot_be_replayed_is_served_as_usual(log, caplog, options, reason):
    for _ in range(10):
        hits = search(log, **options)
        assert (hits, hits.search_id) == (search(None, **options), None)
        log.needed(hits, ["old"])
    assert [reason in message for message in caplog.messages] == [True]
    with pytest.raises(ValueError, match="holds no searches"):
        log.read()


def test_a_briefing_says_that_it_is_not_logged(log, caplog):
    ebbing.briefing(HITS[:9], now=NOW, log=log)
    assert "briefings" in caplog.text


def test_mistakes_are_named(log, tmp_path):
    hits = search(log)
    with pytest.raises(ValueError, match=r"no needs; call log\.needed"):
        log.read()
    log.needed(hits, [0])
    for call, message in [
        (log.read, "none of the ids"),
        (lambda: log.needed(hits[:1], ["old"]), "not a copy or a slice"),
        (lambda: log.needed("old", ["old"]), "not a search_id"),
        (lambda: log.needed(hits, hits), "must list the ids"),
        (lambda: log.needed(hits, None), "must list the ids"),
        (lambda: search("log.sqlite3"), r"must be an ebbing\.backtest\.Log"),
        (lambda: Log(tmp_path / "log", explore=10), "explore"),
        (lambda: Log(tmp_path / "log", max_bytes=10), "max_bytes"),
        (lambda: Log(tmp_path), "must name a file"),
        (lambda: Log(tmp_path / "absent" / "log"), "folder that exists"),
        (lambda: Log(":memory:"), "must name a file"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_a_file_of_version_1_opens_and_takes_more(tmp_path):
    """It holds two searches of THREE at explore=0.3. The second has weights of 0.5, 1 and 1."""
    log = Log(shutil.copy(Path(__file__).with_name("log_version_1.sqlite3"), tmp_path))
    log.needed(search(log), ["new"])
    read = log.read()
    assert read.hits["chance"].tolist() == [0.2, 0.8, 0, 0, 1, 0, 0, 1, 0]
    assert read.hits["needed"].tolist() == [False, True, False] * 3
    assert read.hits["weight"].tolist() == [1, 1, 1, 0.5, 1, 1, 1, 1, 1]
    assert read.hits["memory_type"].tolist() == ["fact", "status", None] * 3
    assert read.hits["created_at"].tolist() == [NOW - 365 * DAY, NOW, NOW] * 3
    assert read.hits["question"].tolist() == [0] * 9
