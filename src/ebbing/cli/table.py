"""`SqlTable`: a SQL table with the methods of a `Store`, so that one command serves both."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from ebbing.extras import needs
from ebbing.settings import Settings
from ebbing.sweep.decision import Decision


class SqlTable:
    def __init__(self, url: str, name: str, settings: Settings, match: dict[str, Any]) -> None:
        with needs("sql"):
            from ebbing.sql import Table

        self._table = Table(url, name, columns=settings.columns, params=settings.params)
        self._match, self._has_id_parts = match, isinstance(settings.columns.id, tuple)
        self.run_forget_sweep = partial(self._table.sweep, match=match)
        self.tombstones = partial(self._table.tombstones, match=match)
        self.close = self._table.close

    def explain(self, key: str, *, client: str, **options: Any) -> Decision:
        return self._table.explain(self._id(key), match=self._match, **options)

    def evict(self, key: str) -> tuple[Any, bool]:
        """Return the row's id as the table has it, and whether the row was live."""
        evicted = self._table.evict([self._id(key)], match=self._match).tolist()
        return (evicted[0], True) if evicted else (self._stored_id(key), False)

    def restore(self, key: str, *, now: str | None, client: str) -> bool:
        if len(self._table.restore([self._id(key)], match=self._match, now=now)):
            return True
        self._stored_id(key)
        return False

    def _stored_id(self, key: str) -> Any:
        """An id that is not there is an error."""
        return self.explain(key, client="default").id

    def _id(self, text: str) -> Any:
        if not self._has_id_parts:
            return text
        with suppress(ValueError):
            if isinstance(parts := json.loads(text), list):
                return tuple(map(str, parts))
        raise ValueError(
            f"""{text!r} is no id here; give its parts as a list, such as '["a", "b"]'"""
        )
