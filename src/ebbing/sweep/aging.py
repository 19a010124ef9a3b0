"""Judges rows again on their owners' clocks.

A row is never older on a clock than by the calendar. So the kernel first judges every row by the
calendar, and only the rows that would then go need this second look.
"""

from typing import NamedTuple

import numpy as np

from ebbing.kernels.interface import Booleans, Floats, Integers
from ebbing.kernels.sweep_fields import ScoreArguments
from ebbing.kernels.verdicts import CODES, Verdict
from ebbing.retention.score import retention_score
from ebbing.sweep import groups
from ebbing.sweep._uses import rows_older_than
from ebbing.sweep.classify import verdicts_at_ages
from ebbing.sweep.clocks import Clocks, OwnerNumbers, by_owner
from ebbing.sweep.ledger import Evidence, Ledger, Positions
from ebbing.sweep.options import SweepOptions


class ScoredRows(NamedTuple):
    """The rows of a group, in the order in which the ledger finds them."""

    owners: OwnerNumbers
    scores: Floats
    colder_rows: Integers  # how many of the same owner's rows in the group have a lower score


def apply_clocks(ledger: Ledger, clocks: Clocks, options: SweepOptions) -> None:
    if clocks.is_calendar:
        return
    for page in ledger.pages:
        if not page.count(options.may_evict | groups.PURGED_BY_CLOCK):
            continue
        evidence, rows = page.evidence, page.rows(options.may_evict)
        ages = evidence.arguments.age_days, evidence.arguments.days_since_access
        if len(rows := rows_older_than(rows, page.owners, *ages, clocks.unbroken_days)):
            arguments = arguments_on_clock(evidence, rows, page.owners_of(rows), clocks)
            codes = verdicts_at_ages(arguments, evidence.details[rows], options)
            codes[codes == CODES[Verdict.RECENT]] = CODES[Verdict.UNSEEN]
            page.overrule(rows, codes)
        rows = page.rows(groups.PURGED_BY_CLOCK)
        waited = clocks.days(page.owners_of(rows), evidence.tombstone_days[rows])
        page.overrule(rows[waited < wait_days(evidence, rows, options)], Verdict.WAITING)


def wait_days(evidence: Evidence, rows: Positions, options: SweepOptions) -> Floats:
    """Return `hard_delete_after_days` for each row's tier."""
    by_tier = np.array([params.hard_delete_after_days for params in options.params.values()])
    return by_tier.take(evidence.details[rows], mode="clip")


def arguments_on_clock(
    evidence: Evidence, rows: Positions, owners: OwnerNumbers, clocks: Clocks
) -> ScoreArguments:
    taken = evidence.arguments.take(rows)
    return taken._replace(
        age_days=clocks.days(owners, taken.age_days),
        days_since_access=clocks.days(owners, taken.days_since_access),
    )


def score_rows(
    ledger: Ledger, group: groups.Group, of_owners: Booleans, clocks: Clocks, options: SweepOptions
) -> ScoredRows:
    """Score the rows that some owners have in a group. Of equal scores, the earlier is colder."""
    owners_by_page, scores_by_page = [np.empty(0, np.int32)], [np.empty(0)]
    for page, rows in ledger.find(group, of_owners):
        evidence, owners = page.evidence, page.owners_of(rows)
        arguments, scores = arguments_on_clock(evidence, rows, owners, clocks), np.empty(len(rows))
        for place, params in enumerate(options.params.values()):
            in_tier = np.flatnonzero(evidence.details[rows] == place)
            scores[in_tier] = retention_score(**arguments.take(in_tier).given(), params=params)
        owners_by_page.append(owners)
        scores_by_page.append(scores)
    owners, scores = np.concatenate(owners_by_page), np.concatenate(scores_by_page)
    order = np.argsort(scores)
    if not np.diff(scores[order]).all():  # a stable sort is much slower, and only ties need it
        order = np.argsort(scores, kind="stable")
    order, counts = by_owner(owners, order), np.bincount(owners)
    colder_rows = np.empty(len(order), np.int64)
    colder_rows[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return ScoredRows(owners, scores, colder_rows)
