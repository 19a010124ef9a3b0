"""Applies the rules that need every row: the clocks, subjects, caps and brakes."""

from typing import NamedTuple

import numpy as np

from ebbing.inputs.times import instants_of
from ebbing.kernels.interface import MICROS_PER_DAY, Floats
from ebbing.kernels.sweep_fields import CLOCK_SKEW_MICROS, GRACE_MICROS
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep.aging import apply_clocks
from ebbing.sweep.backend import UnreadGroups
from ebbing.sweep.brakes import Brakes
from ebbing.sweep.caps import evict_over_caps
from ebbing.sweep.census import FEW_ROWS
from ebbing.sweep.classify import fault
from ebbing.sweep.clocks import Clocks, Uses
from ebbing.sweep.ledger import Ledger, UnreadCounts
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.subjects import keep_replacements


class Judgement(NamedTuple):
    """All that a sweep has decided, and what it decided from."""

    ledger: Ledger
    clocks: Clocks
    brakes: Brakes
    options: SweepOptions


def judge(ledger: Ledger, options: SweepOptions) -> Judgement:
    if ledger.count(groups.UNREADABLE) == len(ledger) > FEW_ROWS:
        raise fault(ledger.pages[0].evidence, 0, options, number=0)
    clocks = clocks_of(ledger, options)
    apply_clocks(ledger, clocks, options)
    keep_replacements(ledger, options)
    if options.has_cap:
        evict_over_caps(ledger, clocks, options)
    if options.requested_ids:
        _mark_requested(ledger, options)
    return Judgement(ledger, clocks, Brakes(ledger, clocks, options), options)


def _mark_requested(ledger: Ledger, options: SweepOptions) -> None:
    """The store makes a memory expire when it is evicted by hand, so its row alone cannot tell."""
    for page, rows in ledger.find(groups.group_of(Verdict.PURGE_EXPIRED)):
        is_requested = [id in options.requested_ids for id in page.ids[rows].tolist()]
        page.overrule(rows[is_requested], Verdict.PURGE_REQUESTED)


def clocks_of(ledger: Ledger, options: SweepOptions) -> Clocks:
    # A first trial on a few rows goes by the calendar, so that it follows the formula.
    is_trial = not options.is_scoped and len(ledger) + ledger.unread.rows.sum() <= FEW_ROWS
    return Clocks(ledger.uses, len(ledger.owners.numbers), None if is_trial else options.idle_days)


def add_unread(ledger: Ledger, unread: UnreadGroups, options: SweepOptions) -> None:
    """Note the rows that a backend did not read, so that the clocks and the brakes count them."""

    def days_since(times: list[object]) -> Floats:
        instants = instants_of(times, options.columns.unit, options.columns.zone)
        return np.where(np.isfinite(instants), (options.now - instants) / MICROS_PER_DAY, np.nan)

    owners, tombstone_days = ledger.owners.number(unread.owner), days_since(unread.evicted_at)
    ledger.unread = UnreadCounts(owners, np.array(unread.rows, np.int64), tombstone_days)
    for days in map(days_since, unread.uses):
        is_use = days >= -CLOCK_SKEW_MICROS / MICROS_PER_DAY
        if options.writes_are_uses:
            is_use &= ~(days <= tombstone_days + GRACE_MICROS / MICROS_PER_DAY)
        days = np.maximum(days[is_use], 0.0)
        ledger.uses.append(Uses(owners[is_use], days, days))
