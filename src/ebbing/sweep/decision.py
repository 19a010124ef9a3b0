"""`Decision`: what a sweep makes of one row, as data from which its text is made."""

import dataclasses
from datetime import datetime
from typing import Any, NamedTuple

from ebbing.inputs.text import printable
from ebbing.kernels.verdicts import Verdict
from ebbing.retention.explain import Explanation, explain
from ebbing.sweep import groups
from ebbing.sweep.classify import fault
from ebbing.sweep.ledger import Evidence
from ebbing.sweep.options import SweepOptions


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
        The row's score, unless it was unreadable. If `eviction` has a cause, the score back then.
    fault : str or None
        What is wrong with an unreadable row.
    eviction : named tuple of `at` and `cause`, or None
        How a tombstone came about. A backend's `explain` gives it, and a plan's does not.
    """

    id: Any
    action: str
    cause: str
    explanation: Explanation | None
    fault: str | None = None
    eviction: Eviction | None = None

    @property
    def reason(self) -> str:
        """The cause, the fault and the eviction, in words."""
        text = _reason(_verdict_named(self.cause), self.fault)
        if self.eviction:
            text += f"; evicted {self.eviction.at:%Y-%m-%d %H:%M} UTC"
            if cause := self.eviction.cause:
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
        return values | ({} if self.explanation is None else self.explanation.to_dict())

    def __str__(self) -> str:
        head = printable(f"{self.id}: {self.action} ({self.reason})")
        return head if self.explanation is None else f"{head}\n{self.explanation}"


def decide(id: Any, code: int, evidence: Evidence, row: int, options: SweepOptions) -> Decision:
    """Make the decision on a row, given its code in the ledger."""
    verdict = groups.VERDICTS[code]
    action = groups.action_of(code)
    if row in evidence.unreadable:
        return Decision(id, action, verdict.name.lower(), None, str(fault(evidence, row, options)))
    given = {
        name: values.item(row)
        for name, values in evidence.arguments._asdict().items()
        if values is not None
    }
    params = list(options.params.values())[evidence.details[row]]
    return Decision(id, action, verdict.name.lower(), explain(**given, params=params))


def reason_for(code: int, evidence: Evidence, row: int, options: SweepOptions) -> str:
    """Return `Decision.reason`, without the cost of explaining the score."""
    problem = str(fault(evidence, row, options)) if row in evidence.unreadable else None
    return _reason(groups.VERDICTS[code], problem)


def _verdict_named(cause: str) -> Verdict:
    return Verdict[cause.upper()]


def _reason(verdict: Verdict, problem: str | None) -> str:
    return f"{verdict.value.reason}: {problem}" if problem else verdict.value.reason
