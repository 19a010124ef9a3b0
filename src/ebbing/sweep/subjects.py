"""Keeps a subject's newest row while an older one lives, since it is what hides the older one."""

import numpy as np

from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep.ledger import Ledger
from ebbing.sweep.options import SweepOptions


def keep_replacements(ledger: Ledger, options: SweepOptions) -> None:
    pages = [(page, page.subjects) for page in ledger.pages if page.subjects is not None]
    if not pages:
        return
    keys = np.concatenate([subjects.keys for _, subjects in pages])
    created = np.concatenate([subjects.created for _, subjects in pages])
    codes = np.concatenate([page.verdicts for page, _ in pages])
    rows = np.flatnonzero((keys >= 0) & np.isfinite(created) & ~_is_in(codes, groups.SUPERSEDED))
    distinct, subject = np.unique(keys[rows], return_inverse=True)
    newest, oldest_live = np.full(len(distinct), -np.inf), np.full(len(distinct), np.inf)
    is_live = _is_in(codes[rows], groups.LIVE)
    np.maximum.at(newest, subject, created[rows])
    np.minimum.at(oldest_live, subject[is_live], created[rows][is_live])

    replaces = np.zeros(len(keys), np.bool_)
    replaces[rows] = (created[rows] == newest[subject]) & (oldest_live < newest)[subject]
    start = 0
    for page, _ in pages:
        for group, verdict in (
            (options.may_evict, Verdict.NEWEST),
            (groups.PURGED_BY_CLOCK, Verdict.NEWEST_TOMBSTONE),
        ):
            at_risk = page.rows(group)
            page.overrule(at_risk[replaces[start + at_risk]], verdict)
        start += len(page.verdicts)


def _is_in(codes: np.ndarray, group: groups.Group) -> np.ndarray:
    return np.isin(codes, list(group), kind="table")
