"""The memories that the suites put into a store."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

Fields: TypeAlias = dict[str, Any]

START = datetime.now(UTC).replace(microsecond=0)


def ago(days: float) -> datetime:
    return START - timedelta(days=days)


def row(id: int, days_old: float = 100, **fields: Any) -> Fields:
    """Return a memory that may fade. At 100 days it is cold."""
    return {"id": id, "updated_at": ago(days_old), "tier": "episodic"} | fields


def tombstone(id: int, **fields: Any) -> Fields:
    """Return a tombstone that is old enough to purge."""
    return row(id, evicted_at=ago(40), **fields)


def trail(first_id: int, days: Iterable[int] = range(0, 105, 7)) -> list[Fields]:
    """Rows that never go, and whose accesses keep their owner's clock running."""
    fields: Fields = {"tier": "semantic", "access_count": 1, "due_at": ago(-999)}
    return [row(id, 200, last_accessed_at=ago(d), **fields) for id, d in enumerate(days, first_id)]


def of(tenant: str, rows: list[Fields]) -> list[Fields]:
    return [each | {"tenant": tenant} for each in rows]


def as_stored(fields: Fields) -> Fields:
    """Return a row as JSON would hold it, without its id."""
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in fields.items()
        if name != "id" and value is not None
    }


def as_payload(row: Fields) -> Fields:
    return as_stored({"created_at": ago(1000)} | row)
