"""Says which hits count, and at what age."""

import math

import numpy as np

from ebbing.kernels.hit_fields import HitFacts, HitRules, JudgedHits, Standing, UnreadableHit
from ebbing.kernels.interface import MICROS_PER_DAY, UNREADABLE, YEAR_1, Booleans, Floats


def judge_hits(facts: HitFacts, similarity: Floats, rules: HitRules, /) -> JudgedHits:
    nulls = np.full(len(similarity), np.nan)
    stored = {name: getattr(facts, name) for name in facts.__slots__}
    known = {
        name: nulls if values is None else np.where(values == UNREADABLE, np.nan, values)
        for name, values in stored.items()
    }

    is_undated = np.isnan(facts.created_at) & ~np.isnan(rules.missing_age_days)
    assumed = max(rules.now - rules.missing_age_days * MICROS_PER_DAY, YEAR_1)
    created = np.where(is_undated, assumed, known["created_at"])
    age_days = np.maximum((rules.now - created) / MICROS_PER_DAY, 0.0)
    age_days[is_undated] = rules.missing_age_days

    # The first rule that applies gives the reason. No comparison with a null is true.
    reasons = {
        Standing.EVICTED: known["evicted_at"] <= rules.evicted_by,
        Standing.SUPERSEDED: known["superseded"] <= rules.now,
        Standing.EXPIRED: known["expires_at"] <= rules.now,
        Standing.OUTSIDE_WINDOW: (created < rules.since) | (created > rules.until),
    }
    # An old address must not come back because the new one was evicted or has expired.
    competes = ~(reasons[Standing.SUPERSEDED] | reasons[Standing.OUTSIDE_WINDOW])
    is_gone = reasons[Standing.EVICTED] | reasons[Standing.EXPIRED]
    subject = np.where(competes, known["subject"], np.nan)
    reasons[Standing.REPLACED] = _is_replaced(subject, created, is_gone, similarity)
    reasons[Standing.LOW_SIMILARITY] = similarity < rules.min_similarity
    standing = np.select(list(reasons.values()), list(reasons), Standing.COUNTS).astype(float)

    for row in np.flatnonzero(standing == Standing.COUNTS).tolist():
        if math.isnan(age_days[row]):
            raise UnreadableHit("created_at", row)
        for name, values in stored.items():
            if values is not None and values[row] == UNREADABLE:
                raise UnreadableHit(name, row)
    return JudgedHits(standing, age_days, np.where(known["pinned"] == 1, 0.0, age_days))


def _is_replaced(subject: Floats, created: Floats, is_gone: Booleans, score: Floats) -> Booleans:
    """Of the hits about one subject the newest stays, then one that is live, then the closest."""
    rivals = np.flatnonzero(~np.isnan(subject) & ~np.isnan(created))
    best_first = rivals[np.lexsort((-score[rivals], is_gone[rivals], -created[rivals]))]
    _, firsts = np.unique(subject[best_first], return_index=True)
    is_replaced = np.zeros(len(subject), np.bool_)
    is_replaced[np.delete(best_first, firsts)] = True
    return is_replaced
