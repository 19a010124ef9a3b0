"""Reads a table's constraints: whether its ids are unique, and what a deletion would touch."""

from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa

from ebbing.inputs.errors import shown
from ebbing.sql.catalog import raw_table
from ebbing.sql.dialects.base import Condition, TableName
from ebbing.sql.target import Target
from ebbing.sweep.backend import RepeatedIds


class ForeignKey(NamedTuple):
    """A foreign key that cascades a deletion, or else forbids it."""

    parent: TableName
    child: TableName
    cascades: bool
    pairs: list[tuple[str, str]]  # the child's column, and the parent's


def has_unique_ids(target: Target) -> bool:
    """Return whether an index makes the ids unique within `match`."""
    fixed = {column.name for column in target.ids.columns} | target.match.fixed_columns
    return any(index.is_unique and set(index.columns) <= fixed for index in target.catalog.indexes)


def refuse_duplicate_ids(target: Target) -> None:
    if has_unique_ids(target):
        return
    key = target.ids.columns
    twice = sa.select(*key).where(*target.scope).group_by(*key).having(sa.func.count() > 1)
    if rows := target.dialect.fetch(twice.limit(1)):
        found = [
            f"{column.name} {shown(value)}" for column, value in zip(key, rows[0], strict=True)
        ]
        raise RepeatedIds(" and ".join(found))


def indexed_columns(target: Target) -> set[str | None]:
    """Return the first column of each index, not counting the columns that `match` fixes."""
    fixed = target.match.fixed_columns
    return {
        next((name for name in index.columns if name not in fixed), None)
        for index in target.catalog.indexes
    }


def is_needed(target: Target) -> Condition | None:
    """Return a test of whether a row must stay for the sake of others, if any row can have to.

    It must if its deletion would cascade to another memory. It must too if a key would forbid the
    deletion, which a deferred key says only at the commit: after `on_purge` has run.
    """
    family = target.dialect.family(target.catalog.table_name)
    rows = target.dialect.fetch(sa.text(target.dialect.foreign_keys_query))
    links = [
        ForeignKey(TableName(*key[:2]), TableName(*key[2:4]), key[4], [row[6:] for row in pairs])
        for key, pairs in groupby(rows, lambda row: row[:6])
    ]
    # Keep only the keys along which a deletion could reach a memory, or be forbidden.
    matters = family | {link.parent for link in links if not link.cascades}
    while more := {link.parent for link in links if link.child in matters} - matters:
        matters |= more
    links = [link for link in links if link.child in matters or not link.cascades]
    first = [link for link in links if link.parent in family]
    if not all(theirs in target.catalog.described for link in first for _, theirs in link.pairs):
        raise ValueError(f"a foreign key points at a column that only a child of {target.name} has")
    return _any_row(first, target.catalog.table, links, family) if first else None


def _any_row(
    first: list[ForeignKey], rows: sa.FromClause, links: list[ForeignKey], ends: set[TableName]
) -> Condition:
    """Follow keys until one forbids a deletion, or comes to a memory or round in a loop."""
    tests: list[Condition] = []
    for link in first:
        onward = [each for each in links if each.parent == link.child]
        columns = {own for own, _ in link.pairs} | {key for each in onward for _, key in each.pairs}
        child = raw_table(link.child, sorted(columns)).alias()
        # The parent's column comes first, so that SQLite uses its collation, as the key does.
        linked = [rows.c[theirs] == child.c[own] for own, theirs in link.pairs]
        if link.child == link.parent:  # a row that points at itself does not block its deletion
            linked.append(
                sa.or_(*[rows.c[key].is_distinct_from(child.c[key]) for _, key in link.pairs])
            )
        if link.cascades and link.child not in ends:
            linked.append(_any_row(onward, child, links, ends | {link.child}))
        tests.append(sa.exists().where(*linked).correlate_except(child))
    return sa.or_(*tests)
