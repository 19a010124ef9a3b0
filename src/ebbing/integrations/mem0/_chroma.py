"""mem0's store on Chroma, kept within Chroma Cloud's quota."""

from functools import partial
from typing import Any

from ebbing.integrations._private import Overlay, require_names
from ebbing.integrations.chroma._metadata import ChromaMetadata
from ebbing.integrations.chroma._quota import Quota
from ebbing.integrations.mem0._providers import Found, Provider, Scope, found_of


class ChromaProvider(Provider):
    """It takes no window, since mem0 writes its times as text, which Chroma cannot compare."""

    def __init__(self, store: Any) -> None:
        require_names("mem0ai", store, "_generate_where_clause")
        super().__init__(store)
        self.payloads = ChromaMetadata(store.collection)
        self._query_quota, self._get_quota = Quota(), Quota()

    def search(self, scope: Scope, top_k: int, **keywords: Any) -> Found:
        def query(count: int) -> Any:
            return self.store.search(top_k=count, **keywords)

        rows, asked = self._query_quota.ask(query, top_k)
        # A memory that is being deleted is still found, with no payload.
        return found_of(rows, asked)._replace(rows=[row for row in rows if row.payload])

    def first_rows(self, filters: Any, top_k: int) -> list[Any]:
        rows: list[Any] = []

        def get(count: int) -> Any:
            collection = self.store.collection
            later = Overlay(collection, get=partial(collection.get, offset=len(rows)))
            return Overlay(self.store, collection=later).list(filters=filters, top_k=count)[0]

        while len(rows) < top_k:
            page, asked = self._get_quota.ask(get, top_k - len(rows))
            rows += page
            if len(page) < asked:
                break
        return rows

    def own_filter(self, filters: Any) -> Any:
        return self.store._generate_where_clause(filters)
