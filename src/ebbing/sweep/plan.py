"""`SweepPlan`: what a sweep will do or has done, and why."""

from functools import cached_property
from typing import Any

from ebbing.inputs.errors import shown
from ebbing.inputs.times import as_datetime
from ebbing.sweep import groups, summary
from ebbing.sweep.brakes import Hold
from ebbing.sweep.decision import Decision, decide, reason_for
from ebbing.sweep.judgement import Judgement
from ebbing.sweep.ledger import LedgerPage

# A plan's arrays of ids.
_ARRAYS = {
    "evict": groups.EVICTED,
    "purge": groups.PURGED,
    "skipped": groups.SKIPPED,
    "held": groups.HELD,
    "spared": groups.SPARED,
}
# `explain` scans the ids for this many calls, and then builds a dict, since more are likely.
_SCANS = 10


class SweepPlan:
    """What a sweep will do or, once applied, has done. Print it for a summary.

    Attributes
    ----------
    evict, purge : ndarray
        The ids to tombstone and to delete. Once applied, those that really were.
    skipped : ndarray
        Unreadable rows, and tombstones that were used after their eviction or that no sweep made.
    held : ndarray
        What `evict` and `purge` would also have listed, but for the brakes. See `holds`.
    spared : ndarray
        Rows left alone while applying: they had changed or were locked, or others depend on them.
    braked : bool
        Whether the sweep's brake is on, which stays so until it is released.
    owners, idle_owners : int
        How many owners there are, and how many have no recent access, so that their clocks stand.
    applied : bool
    now : datetime
    """

    def __init__(self, judgement: Judgement, *, applied: bool = False) -> None:
        self._judgement = judgement
        self._ledger = ledger = judgement.ledger
        self._options = judgement.options
        self._lookups = 0
        self.now = as_datetime(self._options.now)
        self.applied = applied
        self.braked = judgement.brakes.is_braked
        self.owners = judgement.brakes.owner_count
        self.idle_owners = judgement.brakes.idle_owners
        self.evict = ledger.ids(groups.EVICTED)
        self.purge = ledger.ids(groups.PURGED)
        self.skipped = ledger.ids(groups.SKIPPED)
        self.held = ledger.ids(groups.HELD)
        self.spared = ledger.ids(groups.SPARED)

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows that were read, and of ids in each array."""
        return {"read": len(self._ledger)} | {name: len(getattr(self, name)) for name in _ARRAYS}

    @cached_property
    def holds(self) -> list[Hold]:
        """The owners whose rows are held, those that would lose most first."""
        return self._judgement.brakes.holds()

    @cached_property
    def reasons(self) -> dict[Any, str]:
        """The reason for each id in the five arrays."""
        reasons = {}
        for page, rows in self._ledger.find(groups.Group().union(*_ARRAYS.values())):
            evidence, ids, codes = page.evidence, page.ids[rows], page.verdicts[rows]
            for row, key, code in zip(rows.tolist(), ids.tolist(), codes.tolist(), strict=True):
                reasons[key] = reason_for(code, evidence, row, self._options)
        return reasons

    def explain(self, id: Any) -> Decision:
        """Explain any row that was read, from the very values that the sweep used."""
        if (found := self._locate(id)) is None:
            hint = "; it may not be due yet" if "due_at" in self._options.fields else ""
            raise KeyError(f"this sweep read no row with the id {shown(id)}{hint}")
        page, row = found
        return decide(page, [row], self._judgement.clocks, self._options)[0]

    def to_dict(self) -> dict[str, Any]:
        """Return the counts, and each array as a list of ids with their reasons."""
        return {
            "now": self.now.isoformat(),
            "applied": self.applied,
            "braked": self.braked,
            "owners": self.owners,
            "idle_owners": self.idle_owners,
            "counts": self.counts,
            "holds": [hold._asdict() for hold in self.holds],
            **{
                name: [
                    {"id": key, "reason": self.reasons[key]} for key in getattr(self, name).tolist()
                ]
                for name in _ARRAYS
            },
        }

    def summary(self, wording: summary.Wording = summary.IN_PYTHON) -> str:
        """Return what printing shows."""
        title = "Swept" if self.applied else "Sweep preview"
        return "\n".join(
            [
                f"{title} at {self.now:%Y-%m-%d %H:%M} UTC. Rows read: {len(self._ledger):,}",
                *summary.verdict_lines(self._ledger, self._options, wording),
                *summary.owner_lines(self._judgement, wording),
                *summary.hold_lines(self.holds, self._judgement, wording),
            ]
        )

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<SweepPlan: {', '.join(f'{name} {n}' for name, n in self.counts.items())}>"

    def _locate(self, id: Any) -> tuple[LedgerPage, int] | None:
        self._lookups += 1
        if self._lookups <= _SCANS:
            return self._ledger.locate(id)
        if id not in self._places:
            return None
        number, row = divmod(self._places[id], 2**32)
        return self._ledger.pages[number], row

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {
            key: place
            for number, page in enumerate(self._ledger.pages)
            for place, key in enumerate(page.ids.tolist(), number * 2**32)
        }


class SweepBraked(Exception):
    """A sweep was to be applied, but the sweep's brake is on. At most, expiries went ahead.

    Attributes
    ----------
    plan : SweepPlan
    """

    def __init__(self, plan: SweepPlan) -> None:
        super().__init__(plan)
        self.plan = plan

    def __str__(self) -> str:
        done = "only expiries went ahead" if self.plan.applied else "nothing was changed"
        return f"{done}.\n{self.plan}"
