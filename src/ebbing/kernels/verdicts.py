"""The table of verdicts: all that a sweep can make of a row, and what follows from each."""

import dataclasses
from enum import Enum
from typing import Literal

Action = Literal["keep", "evict", "purge", "skip", "spare"]


@dataclasses.dataclass(frozen=True)
class Meaning:
    action: Action
    reason: str
    _: dataclasses.KW_ONLY
    live: bool = False  # neither a tombstone nor superseded
    by_calendar: bool = False  # a loss that does not wait for the owner's clock or brake


class Verdict(Enum):
    WARM = Meaning("keep", "not cold", live=True)
    RECENT = Meaning("keep", "updated or accessed within protect_days", live=True)
    UNSEEN = Meaning("keep", "used within protect_days on its owner's clock", live=True)
    OWNER_AWAY = Meaning("keep", "due to drain, but its owner's clock stands still", live=True)
    NEWEST = Meaning("keep", "it replaces an older row of its subject", live=True)
    NEWEST_TOMBSTONE = Meaning("keep", "it replaces an older row of its subject")
    NOT_DUE = Meaning("keep", "not due", live=True)
    NOT_EXPIRED = Meaning("keep", "its tier does not decay, and it has not expired", live=True)
    COLD = Meaning("evict", "cold", live=True)
    EXPIRED = Meaning("evict", "expired", live=True, by_calendar=True)
    TOO_OLD = Meaning("evict", "older than max_age_days", live=True, by_calendar=True)
    OVER_LIMIT = Meaning("evict", "over max_live", live=True)
    KEPT_TIER = Meaning("keep", "its tier does not decay", live=True)
    PINNED = Meaning("keep", "pinned", live=True)
    UNREADABLE = Meaning("skip", "unreadable", live=True)
    UNREADABLE_NOT_LIVE = Meaning("skip", "unreadable")
    SUPERSEDED = Meaning("keep", "superseded")
    PINNED_TOMBSTONE = Meaning("keep", "a pinned tombstone")
    WAITING = Meaning("keep", "a tombstone that can still be restored")
    TOUCHED = Meaning("skip", "updated or accessed after its eviction")
    NOT_SWEPT = Meaning("skip", "evicted_at is set, but no sweep could have set it")
    PURGE = Meaning("purge", "a tombstone past hard_delete_after_days")
    PURGE_EXPIRED = Meaning("purge", "a tombstone past hard_delete_after_days", by_calendar=True)
    PURGE_REQUESTED = Meaning("purge", "evicted on request, and past its wait", by_calendar=True)
    CHANGED = Meaning("spare", "changed during the sweep")
    LOCKED = Meaning("spare", "locked by another transaction")
    UNWRITABLE = Meaning("spare", "its JSON, a trigger or a policy does not allow the change")
    NEEDED = Meaning("spare", "other rows depend on it")


# The byte that stands for each verdict in an array. No stored format holds it.
CODES = {verdict: code for code, verdict in enumerate(Verdict)}
