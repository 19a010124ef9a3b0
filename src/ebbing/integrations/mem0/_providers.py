"""What the adapter needs of mem0's vector stores: deep searches, filters and payloads."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

from ebbing.backend.metadata import MetadataStore
from ebbing.inputs.fields import Columns
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.integrations._private import Overlay, require_names
from ebbing.integrations.qdrant._payloads import QdrantPayloads
from ebbing.integrations.qdrant._settings import read_settings
from ebbing.integrations.qdrant._window import with_window
from ebbing.ranking.fetched import Rest


class Payloads(MetadataStore, Protocol):
    def vectors(self, ids: list[Any]) -> list[Any]: ...


class Scope(NamedTuple):
    """What a search of the vector store needs beyond mem0's own keywords."""

    needed: int  # mem0 asks for more rows than this, so that its boosts have some to lift
    columns: Columns
    window: Window = ALL_TIME  # rows that were created outside it may be left out


class Found(NamedTuple):
    rows: list[Any]
    rest: Rest  # what lies beyond them, if they are fewer than were needed


class Provider:
    """A vector store of which only mem0's interface is known."""

    payloads: Payloads | None = None
    takes_window = False
    has_uuids = False

    def __init__(self, store: Any) -> None:
        self.store = store

    def search(self, scope: Scope, top_k: int, **keywords: Any) -> Found:
        return Found(self.store.search(top_k=top_k, **keywords), Rest.UNKNOWN)

    def first_rows(self, filters: Any, top_k: int) -> list[Any]:
        """Some stores list their rows as they are, and others as the first item of a sequence."""
        listed = self.store.list(filters=filters, top_k=top_k)
        return list(listed[0] if listed and isinstance(listed[0], list | tuple) else listed or [])

    def own_filter(self, filters: Any) -> Any:
        """Turn filters, as mem0 hands them to the store, into a `within` for `payloads`."""
        return filters


class QdrantProvider(Provider):
    takes_window = has_uuids = True

    def __init__(self, store: Any) -> None:
        require_names("mem0ai", store, "_create_filter")
        super().__init__(store)
        self.payloads = QdrantPayloads(store.client, store.collection_name)

    def search(self, scope: Scope, top_k: int, **keywords: Any) -> Found:
        def create_filter(filters: Any) -> Any:
            settings = read_settings(store.client, store.collection_name)
            return with_window(self.own_filter(filters), scope.window, scope.columns, settings)

        store, asked = self.store, min(top_k, self._max_query_limit)
        if scope.window != ALL_TIME:
            store = Overlay(store, _create_filter=create_filter)
        return found_of(store.search(top_k=asked, **keywords), asked)

    def own_filter(self, filters: Any) -> Any:
        return self.store._create_filter(filters)

    @cached_property
    def _max_query_limit(self) -> int:
        return read_settings(self.store.client, self.store.collection_name).max_query_limit


def found_of(rows: list[Any], asked: int) -> Found:
    """Return the answer of a store that fills a page if it can, but limits what may be asked."""
    return Found(rows, Rest.NOTHING if len(rows) < asked else Rest.OUT_OF_REACH)
