"""PostgreSQL, through psycopg, psycopg2, pg8000 or asyncpg."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import starmap
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import CITEXT, JSONB

from ebbing.inputs.flags import read_flags
from ebbing.inputs.times import read_now
from ebbing.sql.dialects.base import Condition, Dialect, Expression, Raw, TableIndex, TableName

# One query covers every schema, where reflection would take several for each.
_FOREIGN_KEYS = """
    SELECT ps.nspname, p.relname, cs.nspname, c.relname, k.confdeltype = 'c', k.oid,
        ca.attname, pa.attname
    FROM pg_constraint k
    CROSS JOIN unnest(k.conkey, k.confkey) pair(child, parent)
    JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace ps ON ps.oid = p.relnamespace
    JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace cs ON cs.oid = c.relnamespace
    JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = pair.parent
    JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = pair.child
    WHERE k.contype = 'f' AND k.conparentid = 0
        AND (k.confdeltype = 'c' OR k.confdeltype = 'a' AND k.condeferred)
    ORDER BY k.oid
"""
# A table, with its partitions, the tables that inherit from it, and its own parents.
_FAMILY = """
    WITH RECURSIVE family(member) AS (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relname = :name
            AND (nspname = :schema OR :schema = '' AND pg_table_is_visible(c.oid))
        UNION SELECT CASE WHEN inhrelid = member THEN inhparent ELSE inhrelid END
        FROM pg_inherits, family WHERE member IN (inhrelid, inhparent)
    )
    SELECT nspname, relname FROM family
    JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace
"""
# A function can set a column without naming it, so any trigger on updates is suspect.
_TRIGGERS = """
    SELECT 1 FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    WHERE relname = :name AND NOT tgisinternal AND tgtype & 16 > 0
"""


class Postgresql(Dialect):
    enforces_types = True
    timestamp_type = "TIMESTAMPTZ"
    json_kinds = (sa.JSON, sa.String, sa.types.NullType)
    foreign_keys_query = _FOREIGN_KEYS

    def prepare(self, undo: ExitStack) -> None:
        driver: Any = self.connection.connection.dbapi_connection
        # SQLAlchemy's own reset would turn off an autocommit that was asked of the driver.
        was = "AUTOCOMMIT" if driver.autocommit else self.connection.default_isolation_level
        undo.callback(self._isolate, driver, was)
        self._isolate(driver, "READ COMMITTED")
        # psycopg prepares what it runs often, and PgBouncer may hand the next run elsewhere.
        own: Any = self.connection.connection.driver_connection
        if hasattr(own, "prepare_threshold"):
            undo.callback(setattr, own, "prepare_threshold", own.prepare_threshold)
            own.prepare_threshold = None

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        if self.is_joined:
            timeout = self.set_local({"lock_timeout": "0"})
            try:
                with self.connection.begin_nested():
                    yield
            finally:
                if not self.connection.invalidated:
                    self.set_local(timeout)
            return
        self.connection.rollback()
        with self.connection.begin():
            if snapshot:
                self.connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                # A cascade ignores row security, so a policy must not hide rows from us.
                self.connection.exec_driver_sql("SET LOCAL row_security = off")
            yield

    def set_local(self, settings: Mapping[str, str]) -> dict[str, str]:
        values = {f"name_{at}": name for at, name in enumerate(settings)}
        values |= {f"value_{at}": value for at, value in enumerate(settings.values())}
        row = self.connection.execute(_swap_settings(len(settings)), values).one()
        return dict(zip(settings, row, strict=False))

    def clock(self) -> float:
        seconds = sa.extract("epoch", sa.func.clock_timestamp())
        return read_now(self.connection.scalar(sa.select(seconds)))

    def readable(self, column: Expression, kind: Any, *, is_key: bool) -> Expression:
        if is_key:
            return column
        if isinstance(kind, sa.DateTime | sa.Date | sa.JSON):  # drivers cannot load 'infinity'
            return sa.cast(column, sa.Text)
        return sa.cast(column, sa.Double) if isinstance(kind, sa.REAL) else column

    def spellings(self, value: Any, kind: Any) -> list[Any]:
        # PostgreSQL converts text to any type, but nothing to text.
        if isinstance(kind, sa.String) and type(value) in {bool, int, float, UUID}:
            return [str(value).lower()]
        return [self.bindable(value, kind)]

    def bindable(self, value: Any, kind: Any) -> Any:
        # The other drivers leave it to the server to read text.
        if not isinstance(value, str) or self.connection.dialect.driver != "asyncpg":
            return value
        if isinstance(kind, sa.DateTime | sa.Date):
            time = datetime if isinstance(kind, sa.DateTime) else date
            ends = {"infinity": time.max, "-infinity": time.min}
            return ends.get(value) or time.fromisoformat(value)
        if isinstance(kind, sa.Boolean) and (flag := read_flags([value])[0].item()) >= 0:
            return bool(flag)
        if isinstance(kind, sa.LargeBinary) and value.startswith("\\x"):
            return bytes.fromhex(value[2:])
        if isinstance(kind, sa.Integer):
            return int(value)
        return Decimal(value) if isinstance(kind, sa.Numeric | sa.Float) else value

    def has_row_security(self, table: TableName) -> bool:
        return bool(self.connection.scalar(sa.select(sa.func.row_security_active(quoted(table)))))

    def is_in(self, column: Expression, values: list[Any]) -> Condition:
        # psycopg2 sends text[], which does not compare with an enum, nor with CHAR's padding.
        if self.connection.dialect.driver == "psycopg2":
            return column.in_(values)
        # One parameter for them all, since binding each would take as long as the query.
        return column == sa.any_(sa.bindparam(None, values, Raw()))

    def json_value(self, column: Expression, kind: Any, path: Sequence[str]) -> Expression:
        document = sa.cast(
            column if isinstance(kind, sa.JSON) else sa.func.nullif(column, ""), JSONB
        )
        steps = [sa.cast(sa.literal(step, Raw()), sa.Text) for step in path]
        return sa.func.jsonb_extract_path_text(document, *steps, type_=Raw())

    def may_be_by(self, column: Expression, time: Any) -> list[Condition]:
        return [column <= time]

    def exact_keys(self, column: Expression, kind: Any) -> list[Expression]:
        return [column, sa.cast(column, sa.Text)] if isinstance(kind, CITEXT) else [column]

    def by_storage(
        self, column: Expression, kind: Any, *, text: Expression, other: Expression
    ) -> Expression:
        return text if isinstance(kind, sa.String) else other

    def floor(self, number: Expression) -> Expression:
        return sa.func.floor(number)

    def indexes(self, table: TableName) -> Iterator[TableIndex]:
        partial_or_unordered = {"postgresql_where", "postgresql_using"}
        for index in sa.inspect(self.connection).get_indexes(table.name, table.schema):
            if partial_or_unordered.isdisjoint(index.get("dialect_options", {})):
                yield TableIndex(index["column_names"], index["unique"])

    def family(self, table: TableName) -> set[TableName]:
        query = sa.text(_FAMILY).bindparams(name=table.name, schema=table.schema or "")
        return set(starmap(TableName, self.fetch(query)))

    def may_have_trigger(self, table: TableName, column: str) -> bool:
        return bool(self.fetch(sa.text(_TRIGGERS).bindparams(name=table.name)))

    def _commits_each_statement(self) -> bool:
        driver: Any = self.connection.connection.dbapi_connection
        if not driver.autocommit:
            return False
        # Each driver shows an open transaction differently, but a local setting lasts only in one.
        self.connection.exec_driver_sql("SELECT set_config('ebbing.in_transaction', 'on', true)")
        return self.connection.exec_driver_sql("SHOW ebbing.in_transaction").scalar() != "on"

    def _isolate(self, driver: Any, level: Any) -> None:
        """End any transaction, and set the level of the next ones."""
        if not self.connection.invalidated:
            self.connection.rollback()
            self.connection.dialect.set_isolation_level(driver, level)


def quoted(table: TableName) -> str:
    """Return a table's name as PostgreSQL's own functions take it, in a parameter."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in table if part)


@cache
def _swap_settings(count: int) -> sa.TextClause:
    """The subquery reads each setting before the outer query changes any."""
    old = ", ".join(f"current_setting(:name_{at}) AS old_{at}" for at in range(count))
    new = ", ".join(f"set_config(:name_{at}, :value_{at}, true)" for at in range(count))
    return sa.text(f"SELECT was.*, {new} FROM (SELECT {old} OFFSET 0) was")
