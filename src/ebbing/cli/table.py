"""`SqlTable`: a SQL table with the methods of a `Store`, so that one command serves both."""

import json
from contextlib import suppress
from typing import Any

from ebbing.extras import needs
from ebbing.settings import Settings
from ebbing.sweep.decision import Decision
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.tombstones import Tombstone


class SqlTable:
    def __init__(self, url: str, name: str, settings: Settings, match: dict[str, Any]) -> None:
        with needs("sql"):
            from ebbing.sql import calls

        self._sql = calls
        self._params = settings.params
        self._where: dict[str, Any] = {
            "url_or_engine": url,
            "table": name,
            "match": match,
            "columns": settings.columns,
        }

    def run_forget_sweep(self, **options: Any) -> SweepPlan:
        return self._sql.sweep(**self._where, params=self._params, **options)

    def explain(self, key: str, *, client: str, **options: Any) -> Decision:
        return self._sql.explain(**self._where, id=self._id(key), params=self._params, **options)

    def evict(self, key: str) -> tuple[Any, bool]:
        """Return the row's id as the table has it, and whether the row was live."""
        evicted = self._sql.evict(**self._where, ids=[self._id(key)]).tolist()
        return (evicted[0], True) if evicted else (self._stored_id(key), False)

    def restore(self, key: str, *, now: str | None, client: str) -> bool:
        if len(self._sql.restore(**self._where, ids=[self._id(key)], now=now, params=self._params)):
            return True
        self._stored_id(key)
        return False

    def tombstones(self, **options: Any) -> list[Tombstone]:
        return self._sql.tombstones(**self._where, params=self._params, **options)

    def _stored_id(self, key: str) -> Any:
        """An id that is not there is an error."""
        return self.explain(key, client="default").id

    def _id(self, text: str) -> Any:
        if not isinstance(self._where["columns"].id, tuple):
            return text
        with suppress(ValueError):
            if isinstance(parts := json.loads(text), list):
                return tuple(map(str, parts))
        raise ValueError(
            f"""{text!r} is no id here; give its parts as a list, such as '["a", "b"]'"""
        )
