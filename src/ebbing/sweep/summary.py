"""A plan in words."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ebbing.inputs.errors import listed, shown
from ebbing.sweep import groups
from ebbing.sweep.brakes import DRAIN_PER_DAY, Hold
from ebbing.sweep.classify import fault
from ebbing.sweep.judgement import Judgement
from ebbing.sweep.ledger import Ledger
from ebbing.sweep.options import SweepOptions

_ACTIONS = ("evict", "purge", "hold", "skip", "spare", "keep")
_MOST_OWNERS = 10
_ADVICE = {
    "backlog": "That is so on a first sweep, after an import or a long gap between sweeps, and "
    "when the parameters are wrong.",
    "max_live": "Most are over a cap, so check max_live and max_live_per_owner.",
    "expiries": "Most have expired, so check expires_at and max_age_days.",
    "short_wait": "Most are tombstones, so check hard_delete_after_days. A large eviction has the "
    "same effect when its wait ends.",
}


class Wording(NamedTuple):
    """How to put advice for a reader, who by default writes Python."""

    release: str = "max_evict_fraction=1"
    calendar: str = "idle_days=None"
    error: Callable[[Exception], str] = str


IN_PYTHON = Wording()


def verdict_lines(ledger: Ledger, options: SweepOptions, wording: Wording) -> Iterator[str]:
    totals: dict[str, Counter[str]] = {action: Counter() for action in _ACTIONS}
    counts = ledger.counts()
    for code, verdict in groups.VERDICTS.items():
        if counts[code]:
            totals[groups.action_of(code)][verdict.value.reason] += counts[code]
    for action, reasons in totals.items():
        yield from (f"  {action:<5} {count:>9,}  {reason}" for reason, count in reasons.items())
    for page, rows in ledger.find(groups.UNREADABLE):
        problem = wording.error(fault(page.evidence, rows[0], options))
        yield f"The first unreadable row has id {shown(page.ids[rows[0]])}: {problem}"
        break


def owner_lines(judgement: Judgement, wording: Wording) -> Iterator[str]:
    ledger, clocks, brakes, options = judgement
    if fields := ledger.owners.guessed_from:
        yield f"No owner is named, so each row's owner is taken from: {listed(fields)}."
    if clocks.is_calendar:
        if not clocks.has_uses and len(ledger):
            yield (
                "No access is being recorded, so the score is only an expiry by age. Record "
                "accesses to keep what is used."
            )
    elif brakes.idle_owners:
        use = "write" if options.writes_are_uses else "access"
        counted = f"{brakes.idle_owners:,} of {brakes.owner_count:,}"
        yield f"Owners whose clocks stand still, with no {use} within idle_days: {counted}."
        if brakes.idle_owners == brakes.owner_count:
            yield (
                f"No {use} is being recorded, so no memory is ageing. Check that your application "
                f"records them or, to forget by the calendar, pass {wording.calendar}."
            )


def hold_lines(holds: list[Hold], judgement: Judgement, wording: Wording) -> Iterator[str]:
    limit = f"over max_evict_fraction={judgement.options.max_evict_fraction:g}"
    if judgement.brakes.is_braked:
        causes: Counter[str] = Counter()
        for hold in holds:
            causes[hold.likely_cause] += hold.rows
        yield (
            f"Braked: {causes.total():,} rows would go, which is {limit} of all the rows and of "
            f"most owners' rows. {_ADVICE[causes.most_common()[0][0]]}"
        )
        yield f"If that is meant, pass {wording.release} for one run."
        return
    for hold in holds[:_MOST_OWNERS]:
        yield (
            f"Draining the owner {shown(hold.owner)}: {hold.rows:,} of its {hold.of:,} live rows "
            f"would go, which is {limit}. It loses {DRAIN_PER_DAY:.0%} of its rows a day instead."
        )
    if rest := holds[_MOST_OWNERS:]:
        yield f"Other owners that are draining: {len(rest):,}."
