"""A real table of memories, on either database."""

import re
from datetime import datetime

import sqlalchemy as sa


class Database:
    def __init__(self, url):
        self.url = url
        self.engine = sa.create_engine(url)
        self.is_sqlite = self.engine.name == "sqlite"

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None

    def create(self, rows, *, time="TIMESTAMPTZ", spell=str, id="id INTEGER PRIMARY KEY", more=""):
        """Make the table `memories`. `spell` turns each datetime into what is stored."""
        time = "TIMESTAMP" if self.is_sqlite and time == "TIMESTAMPTZ" else time
        times = ", ".join(
            f"{name}_at {time}"
            for name in ("updated", "last_accessed", "evicted", "expires", "due")
        )
        self.run(
            f"CREATE TABLE memories ({id}, {times}, access_count INTEGER, salience REAL,"
            f" pinned BOOLEAN, tier TEXT{more})"
        )
        if rows:
            self.insert(rows, spell)

    def insert(self, rows, spell=str):
        names = list(dict.fromkeys(name for each in rows for name in each))
        marks = ", ".join(["?" if self.is_sqlite else "%s"] * len(names))
        values = [
            tuple(spell(v) if isinstance(v, datetime) else v for v in map(each.get, names))
            for each in rows
        ]
        with self.engine.begin() as connection:
            connection.exec_driver_sql(
                f"INSERT INTO memories ({', '.join(names)}) VALUES ({marks})", values
            )

    def ids(self, where="1 = 1"):
        return [id for (id,) in self.run(f"SELECT id FROM memories WHERE {where} ORDER BY id")]

    def state(self):
        """Return the live ids and the tombstones' ids."""
        return self.ids("evicted_at IS NULL"), self.ids("evicted_at IS NOT NULL")

    def before_the_first_write(self, action):
        """Return an engine on which `action` runs when a sweep has read and not yet written."""
        engine, pending = sa.create_engine(self.url, poolclass=sa.NullPool), [action]

        @sa.event.listens_for(engine, "before_cursor_execute")
        def interfere(connection, cursor, statement, *_):
            if pending and re.search(r"^BEGIN|\b(UPDATE|DELETE)\b(?!')", statement):
                pending.pop()()

        return engine
