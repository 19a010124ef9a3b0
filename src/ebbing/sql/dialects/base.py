"""`Dialect`: a connection, with the operations that each database does in its own way."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, ClassVar, NamedTuple, TypeAlias

import sqlalchemy as sa
from sqlalchemy.util import await_only

Expression: TypeAlias = sa.ColumnElement[Any]
Condition: TypeAlias = sa.ColumnElement[bool]


class Raw(sa.types.UserDefinedType[Any]):
    """Passes values to and from the driver untouched, so that what was read compares equal."""

    cache_ok = True


class TableName(NamedTuple):
    schema: str | None
    name: str


class TableIndex(NamedTuple):
    """An ordered index that covers every row. A column that is an expression is None."""

    columns: Sequence[str | None]
    is_unique: bool


class Dialect(ABC):
    """Throughout, `kind` is a column's type as SQLAlchemy reflects it."""

    enforces_types: ClassVar[bool]
    timestamp_type: ClassVar[str]
    json_kinds: ClassVar[tuple[type, ...]]  # the types of column that may hold JSON
    # Lists the foreign keys that cascade a deletion or forbid it, a row for each pair of columns.
    foreign_keys_query: ClassVar[str]

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.is_joined = False

    @contextmanager
    def joining(self) -> Iterator[None]:
        """Work inside the caller's transaction, and never end it."""
        self.is_joined = True
        with self.in_one_transaction():
            yield

    @contextmanager
    def in_one_transaction(self) -> Iterator[None]:
        """Under autocommit, open a transaction and end it. Otherwise use the current one."""
        connection = self.connection
        if not connection.in_transaction():
            connection.begin()
        is_alone = self._commits_each_statement()
        if is_alone:
            connection.exec_driver_sql("BEGIN")
        try:
            yield
        except BaseException:
            if is_alone and not connection.invalidated:
                connection.exec_driver_sql("ROLLBACK")
            raise
        if is_alone:
            connection.exec_driver_sql("COMMIT")

    def pause(self, seconds: float) -> None:
        """Sleep. An asynchronous connection is used on the event loop, which must go on."""
        if self.connection.dialect.is_async:
            await_only(asyncio.sleep(seconds))
        else:
            time.sleep(seconds)

    def fetch(self, query: sa.Executable) -> list[Any]:
        """Return the driver's own rows, and keep no lock or snapshot afterwards."""
        if self.is_joined:
            return self.fetch_within(query)
        try:
            self._ask_for_exact_text()
            return self._driver_rows(query)
        finally:
            self.connection.rollback()

    def fetch_groups(self, query: sa.Executable) -> list[Any]:
        """As `fetch`, for a query that puts many rows into far fewer groups."""
        # PostgreSQL expects as many periods as there are times, and would sort rather than hash.
        self.set_local({"enable_sort": "off", "jit": "off", "work_mem": "64MB"})
        return self.fetch(query)

    def fetch_within(self, query: sa.Executable) -> list[Any]:
        """As `fetch`, in a transaction whose triggers and hooks must see the session's settings."""
        before = self._ask_for_exact_text()
        rows = self._driver_rows(query)
        self.set_local(before)
        return rows

    def bindable(self, value: Any, kind: Any) -> Any:
        """Return a value, which may be the text of one, as the driver takes it for a column."""
        return value

    def json_text(self, column: Expression, readable: Expression) -> Expression:
        """Select a column of JSON as text, given what `readable` made of it."""
        return readable

    def json_like(self, column: Expression, text: Expression) -> Expression:
        """Return JSON text in the form that the row's column has now."""
        return text

    def has_row_security(self, table: TableName) -> bool:
        return False

    @abstractmethod
    def prepare(self, undo: ExitStack) -> None:
        """Set the connection up, and push onto `undo` whatever puts it back as it was."""

    @abstractmethod
    def transaction(self, *, snapshot: bool = False) -> AbstractContextManager[None]:
        """Write all or nothing, even through an engine that is set to autocommit.

        With `snapshot`, a deletion fails rather than cascade to a row that we could not see.
        """

    @abstractmethod
    def set_local(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Change PostgreSQL's settings until the transaction ends, and return what they were."""

    @abstractmethod
    def clock(self) -> float:
        """Return the database's own time, as an instant."""

    @abstractmethod
    def readable(self, column: Expression, kind: Any, *, is_key: bool) -> Expression:
        """Select a column so that every value can be fetched, and comes back exactly."""

    @abstractmethod
    def spellings(self, value: Any, kind: Any) -> list[Any]:
        """Return the forms in which a column, or `json_value`, may hold a caller's value."""

    @abstractmethod
    def is_in(self, column: Expression, values: list[Any]) -> Condition:
        """Test for any of many values that were read from the column."""

    @abstractmethod
    def json_value(self, column: Expression, kind: Any, path: Sequence[str]) -> Expression:
        """Select the value of a key in the JSON that a column holds, for `match` to test."""

    @abstractmethod
    def may_be_by(self, column: Expression, time: Any) -> list[Condition]:
        """Return ranges that an index can serve, and that cover every time up to `time`."""

    @abstractmethod
    def exact_keys(self, column: Expression, kind: Any) -> list[Expression]:
        """Return what to group by so that a column's values stay apart, whatever their case."""

    @abstractmethod
    def by_storage(
        self, column: Expression, kind: Any, *, text: Expression, other: Expression
    ) -> Expression:
        """Select `text` where a column holds text, and `other` where it does not."""

    @abstractmethod
    def floor(self, number: Expression) -> Expression:
        """Round down, for grouping. Negative numbers need only stay negative, and null may be 0."""

    @abstractmethod
    def indexes(self, table: TableName) -> Iterator[TableIndex]:
        """Yield a table's indexes, though perhaps not its primary key."""

    @abstractmethod
    def family(self, table: TableName) -> set[TableName]:
        """Return the table and those that share its rows, named as in `foreign_keys_query`."""

    @abstractmethod
    def may_have_trigger(self, table: TableName, column: str) -> bool:
        """Return whether some trigger on the table could set a column."""

    @abstractmethod
    def _commits_each_statement(self) -> bool:
        """Return whether the connection is under autocommit, with no transaction opened by hand."""

    def _ask_for_exact_text(self) -> dict[str, str]:
        """Whatever the session's settings, times and floats must come back whole, in ISO 8601."""
        return self.set_local({"DateStyle": "ISO", "TimeZone": "UTC", "extra_float_digits": "3"})

    def _driver_rows(self, query: sa.Executable) -> list[Any]:
        with self.connection.execute(query) as result:
            rows: list[Any] = list(result.cursor.fetchall())
        return rows if not rows or type(rows[0]) is tuple else list(map(tuple, rows))
