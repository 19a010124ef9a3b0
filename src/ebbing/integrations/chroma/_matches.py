"""The closest rows to one query. No row's metadata is read twice, or before it is needed."""

import dataclasses
from operator import itemgetter
from typing import Any

from chromadb import Collection

from ebbing.backend.awaiting import blocking
from ebbing.integrations.chroma._metadata import ChromaMetadata, may_be_cut
from ebbing.integrations.chroma._quota import Quota
from ebbing.ranking.fetched import Fetched, Rest


class Source:
    """A collection, with what all its searches share."""

    def __init__(self, collection: Any) -> None:
        self.collection = blocking(collection)
        self.metadata = ChromaMetadata(collection)
        self.query_quota = Quota()
        # In this process a call is cheap, and a row's metadata costs five times its distance.
        # On a server each call is a round trip, so a query brings the metadata along.
        client = getattr(collection, "_client", None) if type(collection) is Collection else None
        self.is_embedded = type(client).__name__ == "RustBindingsAPI"


@dataclasses.dataclass
class Matches:
    source: Source
    embedding: Any
    keywords: dict[str, Any]  # for Chroma's query
    items: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # those read, by id
    ids: list[str] = dataclasses.field(default_factory=list)  # closest first
    distances: list[float] = dataclasses.field(default_factory=list)
    rest: Rest = Rest.MORE  # beyond `ids`

    def narrowed(self, conditions: list[dict[str, Any]]) -> "Matches":
        """Return the same query under more conditions. The two share the items that they read."""
        every = [*filter(None, [self.keywords.get("where")]), *conditions]
        where = {"$and": every} if every[1:] else every[0]
        return Matches(self.source, self.embedding, self.keywords | {"where": where}, self.items)

    def find(self, count: int) -> None:
        """Find the ids and distances of the closest `count` rows, as far as Chroma gives them."""
        if count <= len(self.ids) or self.rest is not Rest.MORE:
            return
        source = self.source
        include = ["distances"] if source.is_embedded else ["distances", "metadatas", "documents"]

        def query(rows: int) -> Any:
            return source.collection.query(
                query_embeddings=[self.embedding], n_results=rows, include=include, **self.keywords
            )

        found, asked = source.query_quota.ask(query, count)
        self.ids, self.distances = found["ids"][0], found["distances"][0]
        if len(self.ids) >= asked:
            self.rest = Rest.MORE if asked == count else Rest.OUT_OF_REACH
        else:
            self.rest = Rest.OUT_OF_REACH if self._was_cut(asked) else Rest.NOTHING
        if not source.is_embedded:
            rows = zip(self.ids, found["documents"][0], found["metadatas"][0], strict=True)
            # Chroma finds a row that is being deleted without its metadata, so that is read again.
            self._keep(filter(itemgetter(2), rows))

    def page(self, depth: int) -> Fetched:
        """Return the closest `depth` rows, without any that were deleted since they were found."""
        self.find(depth)
        ids, known = self.ids[:depth], self.items
        unread = [id for id in ids if id not in known]
        self._keep(self.source.metadata.rows(unread, "documents", "metadatas"))
        items = [known[id] for id in ids if id in known]
        distances = [each for id, each in zip(ids, self.distances, strict=False) if id in known]
        rest = self.rest if depth >= len(self.ids) else Rest.MORE
        metadatas = [item["metadata"] for item in items]
        return Fetched(items, metadatas, distances, rest, id_of=itemgetter("id"))

    def _keep(self, rows: Any) -> None:
        for id, document, metadata in rows:
            self.items[id] = {"id": id, "document": document, "metadata": metadata}

    def _was_cut(self, asked: int) -> bool:
        if self.source.is_embedded or not may_be_cut(len(self.ids), asked):
            return False
        beyond = self.source.collection.get(
            offset=len(self.ids), limit=1, include=[], **self.keywords
        )
        return bool(beyond["ids"])
