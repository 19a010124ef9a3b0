"""Places that hold memories, behind the few calls that the shared tests make of each.

put(rows)            adds rows, whose times are datetimes
change(id, **fields) edits one, as the application would
get(id, field)       reads a value back
state()              gives the live ids and the tombstones' ids, each in order
sweep, evict, restore, tombstones, explain
meanwhile(action)    runs `action` when the next sweep has read, and not yet written
"""

import logging

import sqlalchemy as sa

from ebbing import Columns, DecayParams, sql
from ebbing.inputs.documents import changes_for, patch_of, patched
from ebbing.inputs.times import as_datetime, read_now
from ebbing.kernels.sweep_fields import FIELDS, Kind
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import by_hand, tombstones
from ebbing.sweep._rows import as_rows
from ebbing.sweep.backend import Backend, by_field, is_unchanged
from ebbing.sweep.documents import DocumentReader
from ebbing.sweep.options import read_options
from ebbing.sweep.run import run_sweep


class DictBackend(Backend):
    """All that it takes to sweep a dict of dicts."""

    name = "memories"
    log = logging.getLogger("ebbing.dict")

    def __init__(self, memories, options):
        self._memories = memories
        self._columns = options.columns
        self._reader = DocumentReader(options.columns, options.fields)

    def pages(self):
        ids = sorted(self._memories)
        for start in range(0, len(ids), 50):
            yield by_field(self.rows(ids[start : start + 50]))

    def guessed_owner(self):
        return list(self._reader.owner_fields)

    def rows(self, ids):
        found = [self._memories[id] for id in ids if id in self._memories]
        return as_rows(self._reader.read(found), range(len(found)))

    def clock(self):
        return read_now(None)

    def update(self, rows, values, before_commit):
        new = {
            field: as_datetime(value) if value and FIELDS[field] is Kind.TIME else value
            for field, value in values.items()
        }

        def change(id):
            memory = self._memories[id]
            patch = patch_of(memory, changes_for(memory, self._columns, new))
            self._memories[id] = patched(memory, patch)

        return self._write(rows, change, before_commit)

    def delete(self, rows, before_commit):
        return self._write(rows, self._memories.pop, before_commit)

    def _write(self, rows, change, before_commit):
        now = {row["id"]: row for row in self.rows([row["id"] for row in rows])}
        done = [row["id"] for row in rows if is_unchanged(row, now.get(row["id"]))]
        if done:
            before_commit(done)
        for id in done:
            change(id)
        return dict.fromkeys({row["id"] for row in rows}.difference(done), Verdict.CHANGED)


class DictPlace:
    def __init__(self):
        self.memories, self._pending = {}, []

    def put(self, rows):
        self.memories.update({row["id"]: dict(row) for row in rows})

    def change(self, id, **fields):
        self.memories[id].update(fields)

    def get(self, id, field):
        return self.memories[id].get(field)

    def state(self):
        live = [id for id in sorted(self.memories) if not self.get(id, "evicted_at")]
        return live, sorted(self.memories.keys() - live)

    def meanwhile(self, action):
        self._pending.append(action)

    def sweep(self, *, apply=False, on_evict=None, on_purge=None, **options):
        backend, options = self._open(**options)
        pages = backend.pages

        def pages_and_then_the_action():
            yield from pages()
            while self._pending:
                self._pending.pop()()

        backend.pages = pages_and_then_the_action
        return run_sweep(backend, options, apply=apply, on_evict=on_evict, on_purge=on_purge)

    def evict(self, ids, **options):
        backend, options = self._open(**options)
        return by_hand.evict(backend, ids, options)

    def tombstones(self, **options):
        return tombstones.list_tombstones(*self._open(**options))

    def restore(self, ids, **options):
        backend, options = self._open(**options)
        return by_hand.restore(backend, ids, options)

    def explain(self, id, **options):
        backend, options = self._open(**options)
        return tombstones.explain(backend, id, options)

    def _open(self, now=None, params=DecayParams(), columns=Columns(), **limits):
        options = read_options(now, params, columns, **limits)
        return DictBackend(self.memories, options), options


class SqlPlace:
    def __init__(self, db):
        self.db, self._engine = db, db.engine
        self.put, self.state = db.insert, db.state
        more = ", created_at TIMESTAMPTZ, tenant TEXT, about TEXT, access TEXT, is_pinned BOOLEAN"
        db.create([], more=more)

    def change(self, id, **fields):
        changes = ", ".join(f"{name} = :{name}" for name in fields)
        values = {k: str(v) if k.endswith("_at") and v else v for k, v in fields.items()}
        with self.db.engine.begin() as connection:
            connection.execute(sa.text(f"UPDATE memories SET {changes} WHERE id = {id}"), values)

    def get(self, id, field):
        return self.db.run(f"SELECT {field} FROM memories WHERE id = {id}")[0][0]

    def meanwhile(self, action):
        self._engine = self.db.before_the_first_write(action)

    def sweep(self, **options):
        for name in options.keys() & {"on_evict", "on_purge"}:
            options[name] = lambda done, _, hook=options[name]: hook(done)
        return sql.sweep(self._engine, "memories", **options)

    def evict(self, ids, **options):
        return sql.evict(self.db.engine, "memories", ids, **options)

    def tombstones(self, **options):
        return sql.tombstones(self.db.engine, "memories", **options)

    def restore(self, ids, **options):
        return sql.restore(self.db.engine, "memories", ids, **options)

    def explain(self, id, **options):
        return sql.explain(self.db.engine, "memories", id, **options)

    def record_access(self, ids, **options):
        return sql.record_access(self.db.engine, "memories", ids, **options)
