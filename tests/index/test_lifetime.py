"""Windows of time, pins, expiry, and UUIDs."""

import pickle
from datetime import date, timedelta
from uuid import UUID

import numpy as np
import pytest

from ebbing import Blend, Exponential, Index
from tests.helpers import NOW, ago


def found(index, **options):
    options = {"now": NOW} | options
    (batched,) = index.search_batch([[1, 0]], **options)
    ids = index.search([1, 0], **options).ids.tolist()
    assert batched.ids.tolist() == ids
    return ids


@pytest.fixture
def by_day():
    """Ids are days before NOW, which is noon on 2026-06-01. The newest is the best match."""
    index = Index(2)
    index.add(range(600), [[1, day / 600] for day in range(600)], list(map(ago, range(600))))
    return index


@pytest.mark.parametrize(
    ("window", "ids"),
    [
        ({"since": ago(1)}, [0, 1]),
        ({"since": ago(1) + timedelta(microseconds=1)}, [0]),
        ({"until": ago(400)}, [400, 401, 402]),
        ({"until": ago(400) - timedelta(microseconds=1)}, [401, 402, 403]),
        ({"since": ago(5), "until": ago(5)}, [5]),
        ({"since": " 2026-05-29 ", "until": "2026-05-30"}, [2, 3]),
        ({"since": np.datetime64("2026-05-29"), "until": date(2026, 5, 30)}, [2, 3]),
        ({"since": ago(3).timestamp(), "until": "2026-05-30T13:59:59+02:00"}, [3]),
        ({"since": "2030-01-01"}, []),
        ({"until": ago(10), "ids": [3, 10, 599]}, [10, 599]),
    ],
)
def test_a_window_applies_before_the_cut_and_includes_its_ends(by_day, window, ids):
    assert found(by_day, k=3, **window) == ids


@pytest.mark.parametrize(
    ("window", "words"),
    [
        ({"since": NOW, "until": ago(1)}, "which is after until"),
        ({"since": "last week"}, "since is 'last week'"),
        ({"until": 1.7e12}, "must be in seconds here"),
    ],
)
def test_a_bad_window_is_refused(by_day, window, words):
    with pytest.raises(ValueError, match=words):
        by_day.search([1, 0], **window)


def test_a_pinned_row_scores_as_new_and_keeps_its_age():
    index = Index(2)
    index.add(["pinned", "plain"], [[3, 4], [4, 3]], ago(300), "fact", pinned=["yes", None])
    ranking = index.search([1, 0], now=NOW)
    assert ranking.ids.tolist() == ["pinned", "plain"]
    assert ranking.adjusted_similarity == pytest.approx([0.6, 0.4])
    assert ranking.age_days.tolist() == [300, 300]
    blend = Blend(Exponential(300, 0), similarity_weight=1, recency_weight=1)
    assert index.search([1, 0], now=NOW, decay=blend).adjusted_similarity == pytest.approx(
        [1.6, 1.3]
    )
    assert found(index, since=ago(1)) == []

    index.add("pinned", [3, 4], ago(300), "fact")
    assert found(index) == ["plain", "pinned"]


def test_an_expired_row_is_left_out_for_each_querys_own_now(by_day):
    by_day.add([0, 1], [[1, 0], [1, 0]], ago(1), expires_at=[NOW, "2026-06-01"])
    midnight = NOW + timedelta(hours=12)
    assert found(by_day, k=2, now=NOW - timedelta(microseconds=1)) == [0, 1]
    assert found(by_day, k=2) == found(by_day, k=2, now=midnight - timedelta(seconds=1)) == [1, 2]
    assert found(by_day, k=2, now=midnight) == [2, 3]
    assert (0 in by_day, len(by_day)) == (True, 600)

    by_day.add(0, [1, 0], ago(1))
    assert found(by_day, k=2, now=midnight) == [0, 2]


def test_uuids_come_back_as_uuids():
    a, b, c = (UUID(int=2**127 + number) for number in range(3))
    index = Index(2)
    index.add(np.array([a, b]), [[1, 1], [1, 0]], NOW)
    index.add(c, [0, 1], NOW)
    assert found(index) == found(pickle.loads(pickle.dumps(index))) == [b, a, c]
    assert found(index, ids={UUID(str(a)), c}) == [a, c]
    assert [each in index for each in (a, str(a), 1, UUID(int=1))] == [True, False, False, False]
    with pytest.raises(TypeError, match="are UUIDs; it cannot take strings"):
        index.remove(str(a))
    assert index.remove([a, b, c]) == 3
    index.add("text", [1, 0], NOW)
    assert found(index) == ["text"]
