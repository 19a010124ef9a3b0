"""What is no longer true never surfaces, in `rerank` and in `briefing`."""

import json
import uuid
from datetime import timedelta

import pytest

from ebbing import Columns, briefing, days_since, rerank
from tests.helpers import NOW, ago

STATE = Columns(expires_at="expires_at", superseded="superseded", subject="subject")


def hit(name, days=0, similarity=0.8, **fields):
    return {
        "text": name,
        "similarity": similarity,
        "created_at": ago(days),
        "memory_type": "decision",
        **fields,
    }


def names(hits, columns=STATE, now=NOW, **options):
    return [each.item["text"] for each in rerank(hits, now=now, columns=columns, **options)]


GONE = [
    hit("expired", expires_at=NOW),
    hit("replaced", superseded=ago(1)),
    hit("tombstone", evicted_at=ago(1)),
    hit("tombstone from a fast clock", evicted_at=ago(-1)),
    hit("pinned tombstone", evicted_at=ago(1), pinned=True),
    hit("old address", 400, subject="home"),
]
LIVE = [
    hit("not yet expired", 1, 0.5, expires_at=NOW + timedelta(microseconds=1)),
    hit("not yet replaced", 2, 0.5, superseded=ago(-1)),
    hit("new address", 200, 0.5, subject=" Home"),
]


def as_columns(rows):
    return {name: [row.get(name) for row in rows] for name in set().union(*rows)}


@pytest.mark.parametrize("table", [list, as_columns])
def test_dropped_hits_leave_room_before_the_cut(table):
    expected = [each["text"] for each in LIVE]
    assert names(table(GONE + LIVE), k=3) == expected
    found = briefing(table(GONE + LIVE), k=3, now=NOW, columns=STATE, completed_at=None)
    assert [entry.text for entry in found.key_decisions] == expected


def test_only_tombstones_and_pins_count_without_being_named():
    assert names(GONE, Columns()) == ["expired", "replaced", "old address"]
    assert len(names(GONE, Columns(evicted_at=None))) == len(GONE)
    flagged = [hit("a", evicted_at=False), hit("b", evicted_at=True), hit("c", evicted_at=0)]
    assert names(flagged) == ["a", "c"]


def test_a_field_that_no_hit_has_is_null_whatever_else_the_hits_hold():
    hits = [{"text": "a", "similarity": 1, "created_at": NOW, "type": "x", "is_pinned": True}]
    assert names(hits) == ["a"]


def test_a_bare_expiry_date_lasts_its_day_in_the_zone():
    hits = [hit("a", expires_at="2026-12-01")]
    tokyo = Columns(expires_at="expires_at", tz="Asia/Tokyo")
    assert names(hits, tokyo, "2026-12-01T14:59:59.999999Z") == ["a"]
    assert names(hits, tokyo, "2026-12-01T15:00Z") == []


def test_a_pinned_hit_scores_as_new_and_reports_its_true_age():
    hits = [hit("loose", 365), hit("pinned", 365, pinned="yes")]
    found = [(each.adjusted_similarity, each.age_days) for each in rerank(hits, now=NOW)]
    assert found == [(0.8, 365), (pytest.approx(0.56), 365)]
    with pytest.raises(ValueError, match="missing_age_days"):
        rerank([hit("undated", pinned=True) | {"created_at": None}])


@pytest.mark.parametrize("field", ["evicted_at", "superseded", "expires_at", "pinned"])
def test_unreadable_state_is_an_error_unless_the_hit_is_dropped_anyway(field):
    hits = [hit("a"), hit("b", 9, 0.1, **{field: "maybe"})]
    with pytest.raises(ValueError, match=rf"{field}\[1\] is 'maybe'"):
        names(hits)
    assert names(hits, min_similarity=0.5) == names(hits, since=ago(1)) == ["a"]


class TestSubjects:
    def test_a_null_subject_competes_with_nothing(self):
        hits = [
            hit(str(n), n, subject=s) for n, s in enumerate([None, None, "", " ", float("nan")])
        ]
        assert names(hits) == list("01234")

    def test_any_id_can_be_a_subject(self):
        subjects = [0, uuid.UUID(int=1), ["a", 1]]
        hits = [hit(f"{days}", days, subject=each) for each in subjects for days in (9, 1)]
        assert names(hits) == ["1"] * 3
        with pytest.raises(ValueError, match=r"subject\[0\] is \{\}"):
            names([hit("a", subject={})])

    def test_of_equally_new_hits_the_closer_match_stays(self):
        assert names([hit("a", 5, 0.5, subject="s"), hit("b", 5, 0.6, subject="s")]) == ["b"]

    def test_future_dates_are_still_told_apart(self):
        assert names([hit("a", -1, subject="s"), hit("b", -2, subject="s")]) == ["b"]

    def test_a_weak_replacement_still_counts_and_a_superseded_one_does_not(self):
        old, new = hit("old", 400, subject="s"), hit("new", 9, 0.1, subject="s")
        assert names([old, new], min_similarity=0.5) == []
        assert names([old, new], until=ago(100)) == ["old"]
        assert names([old, new | {"superseded": True}]) == ["old"]

    @pytest.mark.parametrize("field", ["evicted_at", "expires_at"])
    def test_an_evicted_or_expired_hit_still_replaces_older_ones(self, field):
        old, new = hit("old", 400, subject="s"), hit("new", 9, subject="s", **{field: ago(1)})
        assert names([old, new]) == []
        assert names([old, new], until=ago(100)) == ["old"]
        assert names([new, hit("twin", 9, 0.1, subject="s")]) == ["twin"]

    def test_an_undated_hit_has_the_age_that_it_is_given(self):
        hits = [hit("dated", 10, subject="s"), hit("undated", subject="s") | {"created_at": None}]
        assert names(hits, missing_age_days=5) == ["undated"]
        assert names(hits, missing_age_days=float("inf")) == ["dated"]

    def test_owners_do_not_replace_each_other_s_memories(self):
        hits = [hit(who, n, subject="home", user=who) for n, who in enumerate(["a", "A", "a"])]
        assert names(hits, Columns(subject="subject", owner="user")) == ["a", "A"]


def test_the_window_includes_both_ends():
    hits = [hit(str(days), days) for days in range(5)]
    assert names(hits, since=ago(3), until=ago(1)) == ["1", "2", "3"]
    assert names(hits, until=ago(3).date(), k=1) == ["3"]
    with pytest.raises(ValueError, match=r"created_at\[0\] is 'soon'"):
        names([hit("a") | {"created_at": "soon"}], since=ago(3))


def by_column(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.mark.one_level
@pytest.mark.parametrize("container", [list, by_column])
@pytest.mark.parametrize("pack", [dict, json.dumps])
def test_pins_and_tombstones_count_in_metadata_without_being_named(container, pack):
    def scores(extra=None, **places):
        old = {"created_at": "2001-01-01", "type": "fact"}
        states = [{"evicted_at": "2002-01-01"}, {"pinned": True}, {}]
        hits = [{"similarity": 1, "meta": pack(old | state), **(extra or {})} for state in states]
        columns = Columns(created_at="meta.created_at", memory_type="meta.type", **places)
        return [hit.adjusted_similarity for hit in rerank(container(hits), columns=columns)]

    assert scores() == [1, 0.5]
    assert scores({"pinned": False}) == [0.5, 0.5]
    assert scores(pinned=None, evicted_at="gone") == [0.5, 0.5, 0.5]


def test_a_subject_must_be_a_key_unless_its_hit_is_dropped():
    hit = {"similarity": 0.9, "created_at": "2001-01-01", "about": {"a": 1}}
    assert rerank([hit | {"evicted_at": "2002-01-01"}], columns=Columns(subject="about")) == []
    with pytest.raises(ValueError, match=r"subject\[0\] is \{'a': 1\}"):
        rerank([hit], columns=Columns(subject="about"))


def test_ages_are_those_of_days_since():
    times = [ago(days) for days in (-1, 0, 1e-6, 0.1, 333.3, 20_000)]
    hits = rerank([{"similarity": 1, "created_at": at} for at in times], now=NOW, decay=None)
    assert [each.age_days for each in hits] == days_since(times, now=NOW).tolist()


def test_the_parts_of_a_subject_match_in_any_case():
    hits = [
        {"similarity": 0.9, "created_at": "2001-01-01", "about": ("Ann", "home")},
        {"similarity": 0.8, "created_at": "2002-01-01", "about": ["ann", "Home "]},
    ]
    assert [hit.item for hit in rerank(hits, columns=Columns(subject="about"))] == hits[1:]
