"""`Decision`: what a sweep makes of one row, as data from which its text is made."""

import dataclasses
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.text import printable
from ebbing.kernels.sweep_fields import ScoreArguments
from ebbing.kernels.verdicts import Verdict
from ebbing.retention.explain import Explanation, explain
from ebbing.sweep import groups
from ebbing.sweep.aging import arguments_on_clock
from ebbing.sweep.classify import fault
from ebbing.sweep.clocks import Clocks
from ebbing.sweep.ledger import Evidence, LedgerPage
from ebbing.sweep.options import SweepOptions

# The cause of an eviction by hand, where a backend records it. No verdict has this name.
REQUESTED = "requested"


class Eviction(NamedTuple):
    """When a tombstone was made and, where that is known, its `Decision.cause` at the time."""

    at: datetime
    cause: str | None


@dataclasses.dataclass(frozen=True)
class Decision:
    """What a sweep makes of one row. Print it, or call `to_dict`.

    Attributes
    ----------
    id
    action : {"keep", "evict", "purge", "skip", "hold", "spare"}
    cause : str
        A fixed name for the rule that decided, such as ``"cold"`` or ``"pinned"``.
    explanation : Explanation or None
        The row's score, with its ages on its owner's clock, unless it was unreadable. If
        `eviction` has a cause, it is the score back then.
    fault : str or None
        What is wrong with an unreadable row.
    eviction : named tuple of `at` and `cause`, or None
        How a tombstone came about. A backend's `explain` gives it, and a plan's does not.
    calendar_age_days : float or None
        The age that `explanation.age_days` would be if the owner's clock had never stood still.
    """

    id: Any
    action: str
    cause: str
    explanation: Explanation | None
    fault: str | None = None
    eviction: Eviction | None = None
    calendar_age_days: float | None = None

    @property
    def reason(self) -> str:
        """The cause, the fault and the eviction, in words."""
        text = _reason(_verdict_named(self.cause), self.fault)
        if self.eviction:
            text += f"; evicted {self.eviction.at:%Y-%m-%d %H:%M} UTC"
            if (cause := self.eviction.cause) == REQUESTED:
                text += " on request"
            elif cause:
                text += f" as {_reason(_verdict_named(cause), None)}, with the score below"
        return text

    @property
    def score(self) -> float | None:
        """The row's retention score, unless it was unreadable."""
        return None if self.explanation is None else self.explanation.score

    def to_dict(self) -> dict[str, Any]:
        """Return the decision and its explanation as one dict of plain data."""
        values = {"id": self.id, "action": self.action, "cause": self.cause, "reason": self.reason}
        if self.eviction:
            values["eviction"] = {"at": self.eviction.at.isoformat(), "cause": self.eviction.cause}
        if self.explanation is None:
            return values
        return values | self.explanation.to_dict() | {"calendar_age_days": self.calendar_age_days}

    def __str__(self) -> str:
        head = printable(f"{self.id}: {self.action} ({self.reason})")
        if self.explanation is None:
            return head
        text, on_clock = f"{head}\n{self.explanation}", f"{self.explanation.age_days:.1f}"
        if self.calendar_age_days is not None and f"{self.calendar_age_days:.1f}" != on_clock:
            text += (
                f"\n  These days are on its owner's clock. By the calendar it was updated "
                f"{self.calendar_age_days:.1f} days ago."
            )
        return text


def decide(
    page: LedgerPage, positions: list[int], clocks: Clocks, options: SweepOptions
) -> list[Decision]:
    """Make the decisions on some rows of a page."""
    evidence, rows, decisions = page.evidence, np.array(positions), []
    arguments = arguments_on_clock(evidence, rows, page.owners_of(rows), clocks)
    for at, (row, id) in enumerate(zip(positions, page.ids[rows].tolist(), strict=True)):
        code = page.verdicts.item(row)
        action, cause = groups.action_of(code), groups.VERDICTS[code].name.lower()
        if row in evidence.unreadable:
            decisions.append(Decision(id, action, cause, None, str(fault(evidence, row, options))))
        else:
            score = explain_score(arguments, at, evidence.details.item(row), options)
            age = evidence.arguments.age_days.item(row)
            decisions.append(Decision(id, action, cause, score, calendar_age_days=age))
    return decisions


def explain_score(
    arguments: ScoreArguments, row: int, tier: int, options: SweepOptions
) -> Explanation:
    given = {name: values.item(row) for name, values in arguments.given().items()}
    return explain(**given, params=list(options.params.values())[tier])


def reason_for(code: int, evidence: Evidence, row: int, options: SweepOptions) -> str:
    """Return `Decision.reason`, without the cost of explaining the score."""
    problem = str(fault(evidence, row, options)) if row in evidence.unreadable else None
    return _reason(groups.VERDICTS[code], problem)


def _verdict_named(cause: str) -> Verdict:
    return Verdict[cause.upper()]


def _reason(verdict: Verdict, problem: str | None) -> str:
    return f"{verdict.value.reason}: {problem}" if problem else verdict.value.reason
