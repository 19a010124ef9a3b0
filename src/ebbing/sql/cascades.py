"""Finds the foreign keys through which deleting one memory would delete another."""

from itertools import groupby
from typing import NamedTuple, TypeAlias

import sqlalchemy as sa

from ebbing.sql.database import fetch, is_sqlite
from ebbing.sql.target import Condition, Target, raw_table

Name: TypeAlias = tuple[str | None, str]


class Cascade(NamedTuple):
    parent: Name
    child: Name
    pairs: list[tuple[str, str]]  # the child's column, and the parent's


# SQLAlchemy's reflection misses ON DELETE in a column's own REFERENCES clause.
_SQLITE = """
    SELECT NULL, parent.name, NULL, child.name, k.id, k."from", coalesce(
        (SELECT name FROM pragma_table_info(parent.name) WHERE name = k."to" COLLATE NOCASE),
        (SELECT name FROM pragma_table_info(parent.name) WHERE pk = k.seq + 1))
    FROM sqlite_master child, pragma_foreign_key_list(child.name) k, sqlite_master parent
    WHERE child.type = 'table' AND parent.type = 'table'
        AND parent.name = k."table" COLLATE NOCASE AND k.on_delete = 'CASCADE'
    ORDER BY child.name, k.id
"""
# One query covers every schema, where reflection would take several for each.
_POSTGRESQL = """
    SELECT ps.nspname, p.relname, cs.nspname, c.relname, k.oid, ca.attname, pa.attname
    FROM pg_constraint k
    CROSS JOIN unnest(k.conkey, k.confkey) pair(child, parent)
    JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace ps ON ps.oid = p.relnamespace
    JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace cs ON cs.oid = c.relnamespace
    JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = pair.parent
    JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = pair.child
    WHERE k.contype = 'f' AND k.confdeltype = 'c'
    ORDER BY k.oid
"""
_VISIBLE_SCHEMA = """
    SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = :name AND pg_table_is_visible(c.oid)
"""


def takes_another_memory(target: Target) -> Condition | None:
    """Return a test of whether deleting a row cascades to another of its table, if any can."""
    connection, schema = target.connection, target.schema
    if is_sqlite(connection):
        if schema not in {None, "main"}:
            raise ValueError("to purge an attached SQLite database, connect to it directly")
        schema = None
    elif schema is None:
        [(schema,)] = fetch(connection, sa.text(_VISIBLE_SCHEMA).bindparams(name=target.name))
    rows = fetch(connection, sa.text(_SQLITE if is_sqlite(connection) else _POSTGRESQL))
    cascades = [
        Cascade(key[0:2], key[2:4], [row[5:] for row in pairs])
        for key, pairs in groupby(rows, lambda row: row[:5])
    ]
    home = (schema, target.name)
    leads_home = {home}
    while more := {each.parent for each in cascades if each.child in leads_home} - leads_home:
        leads_home |= more
    cascades = [each for each in cascades if each.child in leads_home]
    if not any(each.parent == home for each in cascades):
        return None
    return _reaches(cascades, home, target.table, [home])


def _reaches(
    cascades: list[Cascade], name: Name, rows: sa.FromClause, path: list[Name]
) -> Condition:
    tests: list[Condition] = []
    for _, child_name, pairs in (each for each in cascades if each.parent == name):
        columns = {
            column for each in cascades if each.child == child_name for column, _ in each.pairs
        }
        columns |= {
            column for each in cascades if each.parent == child_name for _, column in each.pairs
        }
        child = raw_table(*child_name, sorted(columns)).alias()
        linked = [child.c[own] == rows.c[theirs] for own, theirs in pairs]
        if child_name == name == path[0]:  # a row that points at itself takes no other
            linked.append(sa.or_(*[child.c[key].is_distinct_from(rows.c[key]) for _, key in pairs]))
        elif child_name not in path:  # past a loop, any row is taken to lead home
            linked.append(_reaches(cascades, child_name, child, [*path, child_name]))
        tests.append(sa.exists().where(*linked).correlate_except(child))
    return sa.or_(*tests)
