"""Reads what is stored about hits, and has the kernel say which of them count and at what age."""

from collections.abc import Mapping

import numpy as np

from ebbing import kernels
from ebbing.inputs.column import ColumnData, to_list, value_at
from ebbing.inputs.errors import located
from ebbing.inputs.fields import Columns
from ebbing.inputs.flags import FLAG_WORDS, read_flags
from ebbing.inputs.state import read_expiry_instants, read_flags_or_times
from ebbing.inputs.times import instants_of, time_error
from ebbing.kernels.hit_fields import HitFacts, HitRules, JudgedHits, UnreadableHit
from ebbing.kernels.interface import Floats
from ebbing.ranking._groups import number_groups

_REQUIREMENTS = {
    "pinned": f"it must be {FLAG_WORDS}",
    "superseded": f"it must be {FLAG_WORDS}, or a time",
    "subject": "it and its owner must each be text, a number or an id",
}


def read_facts(fields: Mapping[str, ColumnData], columns: Columns, rows: int) -> HitFacts:
    """Read the fields that decide whether a hit counts. What cannot be read is UNREADABLE."""
    unit, zone = columns.unit, columns.zone
    created = fields.get("created_at")
    facts = HitFacts(np.full(rows, np.nan) if created is None else instants_of(created, unit, zone))
    if "evicted_at" in fields:
        facts.evicted_at = read_flags_or_times(fields["evicted_at"], unit, zone)
    if "superseded" in fields:
        facts.superseded = read_flags_or_times(fields["superseded"], unit, zone)
    if "expires_at" in fields:
        facts.expires_at = read_expiry_instants(fields["expires_at"], unit, zone)
    if "pinned" in fields:
        facts.pinned = read_flags(fields["pinned"])[0]
    if "subject" in fields:
        owners = to_list(fields["owner"]) if "owner" in fields else None
        facts.subject = number_groups(to_list(fields["subject"]), owners)
    return facts


def judge_hits(
    facts: HitFacts,
    similarity: Floats,
    rules: HitRules,
    fields: Mapping[str, ColumnData],
    columns: Columns,
) -> JudgedHits:
    """Judge the hits of one search, by the rules that `kernels/python/hits.py` states.

    `fields` and `columns` are what the facts were read from, and serve only to word an error.
    """
    try:
        return kernels.active.judge_hits(facts, similarity, rules)
    except UnreadableHit as bad:
        raise unreadable_error(bad.field, bad.row, fields, columns) from None


def unreadable_error(
    field: str, row: int, fields: Mapping[str, ColumnData], columns: Columns
) -> Exception:
    value = value_at(fields[field], row) if field in fields else None
    if field in _REQUIREMENTS:
        return ValueError(f"{located(field, row, value)}; {_REQUIREMENTS[field]}")
    return time_error(field, row, value, columns.unit, ", or pass missing_age_days")
