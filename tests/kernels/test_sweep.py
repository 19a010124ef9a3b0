"""The sweep's kernel, on every level."""

import pytest

from ebbing import plan_sweep
from tests.helpers import NOW, ago, memory


def decision(**fields):
    return plan_sweep([memory(1, **fields)], now=NOW).explain(1)


@pytest.mark.parametrize(
    ("updated_days_ago", "created_days_ago", "age_days", "cause"),
    [(50, 1, 1, "recent"), (1, 50, 1, "recent"), (90, 20, 20, "warm"), (90, 50, 50, "cold")],
)
def test_age_runs_from_the_later_of_the_two_times(
    updated_days_ago, created_days_ago, age_days, cause
):
    found = decision(updated_at=ago(updated_days_ago), created_at=ago(created_days_ago))
    assert (found.cause, found.explanation.age_days) == (cause, age_days)


@pytest.mark.parametrize("field", ["updated_at", "created_at"])
def test_a_readable_time_does_not_make_up_for_an_unreadable_one(field):
    found = decision(**{"updated_at": ago(90), "created_at": ago(90), field: "last spring"})
    assert found.cause == "unreadable"
    assert field in found.reason
