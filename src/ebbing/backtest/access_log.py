"""Reads the memories and the access log that the retention backtest replays."""

import numbers
from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from ebbing.backtest._gaps import are_recorded
from ebbing.backtest.history import read_row_numbers
from ebbing.inputs._labels import Encoder
from ebbing.inputs.column import ColumnData, is_null, shared_length, to_floats, to_list, value_at
from ebbing.inputs.containers import as_column
from ebbing.inputs.errors import located
from ebbing.inputs.fields import Columns
from ebbing.inputs.flags import FLAG_WORDS, read_flags
from ebbing.inputs.ids import read_id_argument, read_ids, refuse_duplicates
from ebbing.inputs.names import read_name_field
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.tables import as_table, find_fields
from ebbing.inputs.times import read_instants
from ebbing.kernels.interface import UNREADABLE, Booleans, Floats, Integers
from ebbing.retention.score import retention_score
from ebbing.sweep.accesses import MICROS_BETWEEN_ACCESSES
from ebbing.sweep.clocks import OwnerNumbers
from ebbing.sweep.options import DECAYING_TIER
from ebbing.sweep.owners import Owners, guess_owner

_FIELDS = ("id", "created_at", "salience", "owner", "pinned", "tier")


class Memories(NamedTuple):
    ids: list[Any] | None  # None if the log names memories by their row numbers
    created: Floats
    salience: Floats
    owners: OwnerNumbers
    decays: Booleans  # false if it is pinned, or of a tier that a sweep keeps


class Accesses(NamedTuple):
    """Accesses in order of time. Each of `rows` is a position in `Memories`."""

    rows: Integers
    times: Floats
    is_new_actor: Booleans  # whether this is its actor's first access to the memory

    def take(self, which: Booleans | slice) -> "Accesses":
        return Accesses(self.rows[which], self.times[which], self.is_new_actor[which])


def read_memories(source: Any, salience: Any, owner: Any, columns: Columns) -> Memories:
    """Read a table, or a column of creation times. `salience` and `owner` override its fields."""
    found: dict[str, Any] = (
        _find_fields(source, columns) if _is_table(source) else {"created_at": source}
    )
    created = read_instants(found["created_at"], "created_at", columns.unit, columns.zone)
    salience = found.get("salience") if salience is None else salience
    saliences = to_floats(read_numbers(salience, "salience"), len(created))
    owner = found.get("owner") if owner is None else as_column(owner, "owner")
    owners = np.zeros(len(created), np.int32) if owner is None else Owners().number(owner)
    shared_length(created_at=created, salience=saliences, owner=owners)
    retention_score(0.0, salience=saliences)  # raises an error that names a bad salience's row
    ids = None
    if "id" in found:
        refuse_duplicates(id_array := read_ids(found["id"], "id"), "id")
        ids = id_array.tolist()
    return Memories(ids, created, saliences, owners, _which_decay(found, len(created)))


def read_accesses(
    memories: Memories, accessed: Any, accessed_at: Any, actor: Any, columns: Columns
) -> Accesses:
    """Return the accesses that a recorder would count. As in the store, it counts by actor."""
    times = read_instants(accessed_at, "accessed_at", columns.unit, columns.zone)
    rows = _read_rows(accessed, memories)
    actors = None
    if actor is not None:  # a null is encoded as -1, and counts as one more actor
        actors = Encoder().encode_list(to_list(as_column(actor, "actor"))) + np.int64(1)
    if not shared_length(accessed=rows, accessed_at=times, actor=actors):
        raise ValueError("the log is empty; with no needs there is nothing to lose")
    order = np.argsort(times) if (times[1:] < times[:-1]).any() else slice(None)
    log = Accesses(rows[order], times[order], np.zeros(len(rows), np.bool_))

    keys, opens_at = log.rows, memories.created
    if actors is not None:
        pairs = log.rows * (actors.max() + 1) + actors[order]
        _, firsts, keys = np.unique(pairs, return_index=True, return_inverse=True)
        log.is_new_actor[firsts] = True
        opens_at = memories.created[log.rows[firsts]]
    is_recorded = are_recorded(keys, log.times, opens_at, MICROS_BETWEEN_ACCESSES)
    passed_over = np.flatnonzero(~is_recorded)
    if (log.times[passed_over] < memories.created[log.rows[passed_over]]).any():
        at = int(np.argmax(times < memories.created[rows]))
        memory = int(rows[at]) if memories.ids is None else memories.ids[rows[at]]
        raise ValueError(f"accessed_at[{at}] is before memory {memory!r} was created")
    return log.take(is_recorded) if len(passed_over) else log


def _is_table(source: Any) -> bool:
    if isinstance(source, list | tuple):
        time_types = (str, numbers.Number, date, np.generic)
        return bool(source) and not (isinstance(source[0], time_types) or is_null(source[0]))
    is_structured = isinstance(source, np.ndarray) and source.dtype.names is not None
    return is_structured or isinstance(source, Mapping) or hasattr(source, "columns")


def _find_fields(source: Any, columns: Columns) -> dict[str, ColumnData]:
    if columns.id is None or columns.created_at is None:
        raise ValueError("a table of memories needs an id and created_at; they cannot be left out")
    table, names = as_table(source), set[str]()
    found = find_fields(table, columns, _FIELDS, required=_FIELDS, seen=names)
    if (guessed := guess_owner(table, columns, names).column) is not None:
        found["owner"] = guessed
    return found


def _which_decay(found: dict[str, ColumnData], count: int) -> Booleans:
    decays = np.ones(count, np.bool_)
    if "tier" in found:
        tiers = read_name_field(found["tier"])
        codes = [code for code, name in enumerate(tiers.names) if name == DECAYING_TIER]
        decays &= np.isin(to_floats(tiers.codes), codes)
    if "pinned" in found:
        flags, unreadable = read_flags(found["pinned"])
        if unreadable is not None:
            place = located("pinned", int(np.argmax(flags == UNREADABLE)), value_at(unreadable, 0))
            raise ValueError(f"{place}; it must be {FLAG_WORDS}")
        decays &= flags != 1
    return decays


def _read_rows(accessed: Any, memories: Memories) -> Integers:
    if memories.ids is None:
        return read_row_numbers(accessed, "accessed", len(memories.created))
    row_of = {id: row for row, id in enumerate(memories.ids)}
    ids = read_id_argument(accessed, "accessed").tolist()
    rows = np.array([row_of.get(id, -1) for id in ids], np.int64)
    if (rows < 0).any():
        at = int(np.argmax(rows < 0))
        raise ValueError(
            f"{located('accessed', at, ids[at])}, which is no memory's id; "
            "the table must hold every memory that the log names, deleted ones too"
        )
    return rows
