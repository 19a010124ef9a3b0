"""Finds the caller's table, and describes its columns."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sa

from ebbing.inputs.errors import listed
from ebbing.inputs.tables import find_name
from ebbing.sql.dialects.base import Dialect, Expression, Raw, TableIndex, TableName


class Location(NamedTuple):
    """Where a field is kept: in a column, or at a path into the JSON that the column holds."""

    column: str
    path: tuple[str, ...] = ()


class Catalog:
    """What is read once about a table, and the connection through which it is now used."""

    def __init__(self, dialect: Dialect, table: Any) -> None:
        self.dialect = dialect
        inspector = sa.inspect(dialect.connection)
        table = getattr(table, "__table__", table)
        self._declared = {c.name: c.type for c in table.c} if isinstance(table, sa.Table) else {}
        self.table_name = schema, name = self._find_table(inspector, table)
        # A type such as pgvector's. `catch_warnings` is not safe among threads or tasks.
        warnings.filterwarnings("ignore", "Did not recognize type", module=__name__)
        self.described = {column["name"]: column for column in inspector.get_columns(name, schema)}
        self.table = raw_table(self.table_name, self.described)
        self.indexes = list(dialect.indexes(self.table_name))
        if primary := inspector.get_pk_constraint(name, schema)["constrained_columns"]:
            self.indexes.append(TableIndex(primary, is_unique=True))
        # Queries that are sent often and are slow to build, under keys of their builders' choice.
        self.statements: dict[object, Any] = {}

    def on(self, dialect: Dialect) -> Self:
        """Return this catalog for use through another connection."""
        other = copy.copy(self)
        other.dialect = dialect
        return other

    def locate(self, name: str) -> Location | None:
        """Read a name as a column's or else, if it has dots, as a path into a column of JSON."""
        if column := find_name(name, self.described):
            return Location(column)
        first, *path = name.split(".")
        if not path or (column := find_name(first, self.described)) is None:
            return None
        if not isinstance(self.kind(column), self.dialect.json_kinds):
            raise ValueError(f"{name!r} is a path into JSON, but {column} is neither JSON nor text")
        return Location(column, tuple(path))

    def kind(self, name: str) -> Any:
        """Return a column's type, or the one beneath it if that is a domain."""
        kind = self.described[name]["type"]
        while hasattr(kind, "data_type"):
            kind = kind.data_type
        return kind

    def is_generated(self, name: str) -> bool:
        return "computed" in self.described[name]

    def readable(self, name: str, *, is_key: bool = False) -> Expression:
        return self.dialect.readable(self.table.c[name], self.kind(name), is_key=is_key)

    def plain(self, name: str, values: list[Any]) -> list[Any]:
        """psycopg2 gives a binary column's values as views, which cannot be pickled."""
        if not isinstance(self.kind(name), sa.LargeBinary):
            return values
        return [bytes(value) if isinstance(value, memoryview) else value for value in values]

    def spellings(self, name: str, value: Any, *, in_json: bool = False) -> list[Any]:
        """Return the values that a column may hold for one that a caller, or a shell, gave."""
        kind = sa.Text() if in_json else self.kind(name)
        return self.dialect.spellings(self._for_driver(name, value), kind)

    def value_at(self, location: Location) -> Expression:
        """Select a column, or a key in its JSON."""
        name, path = location
        column = self.table.c[name]
        return self.dialect.json_value(column, self.kind(name), path) if path else column

    def how_to_add_evicted_at(self) -> str:
        table = self.dialect.connection.dialect.identifier_preparer.format_table(self.table)
        return f"run ALTER TABLE {table} ADD COLUMN evicted_at {self.dialect.timestamp_type}"

    def _for_driver(self, name: str, value: Any) -> Any:
        """Convert a NumPy scalar, or an enum or the like in a column that the caller declared."""
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) in {str, int, float, bool, bytes} or name not in self._declared:
            return value
        dialect = self.dialect.connection.dialect
        process = self._declared[name].dialect_impl(dialect).bind_processor(dialect)
        return process(value) if process else value

    def _find_table(self, inspector: sa.Inspector, table: Any) -> TableName:
        if isinstance(table, sa.Table):
            schema, name = table.schema, table.name
        elif not isinstance(table, str):
            raise TypeError(f"table is {table!r}; it must be a name or a SQLAlchemy Table")
        else:
            prefix, _, rest = table.strip().rpartition(".")
            is_qualified = prefix and prefix in inspector.get_schema_names()
            schema, name = (prefix, rest) if is_qualified else (None, table)
        execution = self.dialect.connection.get_execution_options()
        schema = (execution.get("schema_translate_map") or {}).get(schema, schema)
        # Views are left out on purpose: what a deletion from one takes with it cannot be seen.
        names = inspector.get_table_names(schema)
        if (found := find_name(name, names)) is None:
            raise ValueError(f"there is no table {name!r}. The tables are: {listed(names)}")
        return TableName(schema, found)


def raw_table(table: TableName, columns: Iterable[str]) -> sa.TableClause:
    """Describe a table with every name quoted: SQLAlchemy does not know every keyword."""
    return sa.table(
        sa.quoted_name(table.name, True),
        *[sa.column(sa.quoted_name(column, True), Raw()) for column in columns],
        schema=table.schema and sa.quoted_name(table.schema, True),
    )
