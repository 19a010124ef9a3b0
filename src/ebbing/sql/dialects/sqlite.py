"""SQLite, where any column can hold any value, and one writer locks the whole file."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from ebbing.inputs.flags import read_flags
from ebbing.inputs.times import read_now
from ebbing.sql.dialects.base import Condition, Dialect, Expression, Raw, TableIndex, TableName

# Room for a batch of scattered rows, which are read, read again and written. The default is 2 MB.
_CACHE_KIB = 32_768
# A writer that finds the file locked looks again only every 100 ms. So we rest that long after
# each half second of writing, or we would always take the lock first.
_WORK_SECONDS, _REST_SECONDS = 0.5, 0.11
_FIRST_WITH_JSONB = (3, 45)
_ONLY_JSONB = 8  # the flag under which json_valid accepts binary JSON and nothing else

# SQLAlchemy's reflection reads keys and indexes from their SQL text, and misses some spellings.
_INDEXES = """
    SELECT l.name, l."unique", i.name
    FROM pragma_index_list(:name, :schema) l, pragma_index_info(l.name, :schema) i
    WHERE NOT l.partial
"""
_FOREIGN_KEYS = """
    SELECT NULL, parent.name, NULL, child.name, k.on_delete = 'CASCADE', k.id, k."from", coalesce(
        (SELECT name FROM pragma_table_info(parent.name) WHERE name = k."to" COLLATE NOCASE),
        (SELECT name FROM pragma_table_info(parent.name) WHERE pk = k.seq + 1))
    FROM sqlite_master child, pragma_foreign_key_list(child.name) k, sqlite_master parent
    WHERE child.type = 'table' AND parent.type = 'table' AND parent.name = k."table" COLLATE NOCASE
        AND k.on_delete NOT LIKE 'SET %'
        AND (k.on_delete = 'CASCADE' OR (SELECT * FROM pragma_foreign_keys))
    ORDER BY child.name, k.id
"""
_TRIGGERS = """
    SELECT 1 FROM sqlite_master
    WHERE type = 'trigger' AND tbl_name = :name COLLATE NOCASE AND instr(lower(sql), lower(:column))
"""


class Sqlite(Dialect):
    enforces_types = False
    timestamp_type = "TIMESTAMP"
    # SQLAlchemy reads a type that it does not know, such as JSONB, as NUMERIC.
    json_kinds = (sa.JSON, sa.String, sa.types.NullType, sa.NUMERIC)
    foreign_keys_query = _FOREIGN_KEYS

    def prepare(self, undo: ExitStack) -> None:
        self._writing_since = math.inf
        ((size,),) = self._ask_driver("PRAGMA cache_size")
        reset = f"PRAGMA cache_size = {size}"
        undo.callback(lambda: self.connection.invalidated or self._ask_driver(reset))
        self._ask_driver(f"PRAGMA cache_size = -{_CACHE_KIB}")

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        connection = self.connection
        driver: Any = connection.connection.driver_connection
        if self.is_joined:
            if not driver.in_transaction:  # sqlite3 puts off the caller's BEGIN until a write
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            with connection.begin_nested():
                yield
            return
        connection.rollback()
        self._writing_since = min(self._writing_since, time.monotonic())
        if time.monotonic() - self._writing_since > _WORK_SECONDS:
            self.pause(_REST_SECONDS)
            self._writing_since = time.monotonic()
        with connection.begin():
            if not driver.in_transaction:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            # Under sqlite3's autocommit=True, commit() and rollback() do nothing.
            is_manual = getattr(driver, "autocommit", None) is True
            try:
                yield
            except BaseException:
                if is_manual and driver.in_transaction:
                    driver.execute("ROLLBACK")
                raise
            if is_manual:
                connection.exec_driver_sql("COMMIT")

    def set_local(self, settings: Mapping[str, str]) -> dict[str, str]:
        return {}

    def clock(self) -> float:
        return read_now(None)  # SQLite runs in this process

    def readable(self, column: Expression, kind: Any, *, is_key: bool) -> Expression:
        # sqlite3 applies the application's converters to a bare column, but not to +column.
        return sa.UnaryExpression(column, operator=sa.sql.operators.custom_op("+"))

    def spellings(self, value: Any, kind: Any) -> list[Any]:
        if isinstance(value, UUID):
            return [str(value), value.hex, value.bytes]
        if not isinstance(value, str):
            return [value]
        if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
            return [value, int(value)]  # a column with no type converts neither to the other
        if re.fullmatch(r"\\x([0-9a-fA-F]{2})+", value):
            return [value, bytes.fromhex(value[2:])]
        return [value, *(read_flags([value])[0].tolist() if isinstance(kind, sa.Boolean) else [])]

    def is_in(self, column: Expression, values: list[Any]) -> Condition:
        if set(map(type, values)) != {int}:
            return column.in_(values)
        # One parameter for them all, since binding each would take as long as the query.
        return column.in_(sa.select(sa.func.json_each(json.dumps(values)).table_valued("value")))

    def json_value(self, column: Expression, kind: Any, path: Sequence[str]) -> Expression:
        if any('"' in step for step in path):
            raise ValueError(f"{path} has a double quote, which SQLite's JSON paths cannot spell")
        text = self.json_text(column, column)
        document = sa.case((sa.func.json_valid(text) == 1, text))
        steps = "$" + "".join(f'."{step}"' for step in path)
        return sa.func.json_extract(document, steps, type_=Raw())

    def json_text(self, column: Expression, readable: Expression) -> Expression:
        return self._if_jsonb(column, sa.func.json(column), otherwise=readable)

    def json_like(self, column: Expression, text: Expression) -> Expression:
        return self._if_jsonb(column, sa.func.jsonb(text), otherwise=text)

    def may_be_by(self, column: Expression, time: Any) -> list[Condition]:
        if not isinstance(time, str):  # text sorts after every number, and a column may hold both
            return [column <= time, column >= ""]
        time += "~"  # so that a longer spelling of this very moment is included
        if "-" in time:
            return [column <= time]
        # These are epoch numbers kept as text, and any ISO dates among them sort later.
        return [column <= time, (column > time) & column.like("%-%")]

    def exact_keys(self, column: Expression, kind: Any) -> list[Expression]:
        # The plus keeps the planner off an index, through which a scan of every row is slower.
        return [sa.collate(self.readable(column, kind, is_key=True), "BINARY")]

    def by_storage(
        self, column: Expression, kind: Any, *, text: Expression, other: Expression
    ) -> Expression:
        return sa.case((column >= "", text), else_=other)  # text sorts after every number

    def floor(self, number: Expression) -> Expression:
        # Not every build has floor(), and SQLite sorts fastest by integers with no nulls.
        return sa.func.coalesce(sa.cast(number + 1, sa.Integer) - 1, 0)

    def indexes(self, table: TableName) -> Iterator[TableIndex]:
        query = sa.text(_INDEXES).bindparams(name=table.name, schema=table.schema or "main")
        for (_, is_unique), rows in groupby(self.fetch(query), lambda row: row[:2]):
            yield TableIndex([column for _, _, column in rows], is_unique)

    def family(self, table: TableName) -> set[TableName]:
        if table.schema not in {None, "main"}:
            raise ValueError("to purge an attached SQLite database, connect to it directly")
        return {TableName(None, table.name)}

    def may_have_trigger(self, table: TableName, column: str) -> bool:
        return bool(self.fetch(sa.text(_TRIGGERS).bindparams(name=table.name, column=column)))

    def _commits_each_statement(self) -> bool:
        driver: Any = self.connection.connection.driver_connection
        is_automatic = driver.isolation_level is None or getattr(driver, "autocommit", None) is True
        return is_automatic and not driver.in_transaction

    def _if_jsonb(
        self, column: Expression, value: Expression, *, otherwise: Expression
    ) -> Expression:
        if (self.connection.dialect.server_version_info or ()) < _FIRST_WITH_JSONB:
            return otherwise
        return sa.case((sa.func.json_valid(column, _ONLY_JSONB) == 1, value), else_=otherwise)

    def _ask_driver(self, statement: str) -> list[Any]:
        """Run a statement without having SQLAlchemy begin a transaction."""
        with closing(self.connection.connection.cursor()) as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())
