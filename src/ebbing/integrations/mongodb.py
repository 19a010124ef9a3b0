"""Accesses, sweeps and restores for a MongoDB collection.

It imports only Ebbing's public names, as an adapter in any other package would.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

try:
    import bson
    from bson.codec_options import DatetimeConversion
    from bson.raw_bson import RawBSONDocument
    from pymongo import DeleteOne, ReadPreference, UpdateOne, WriteConcern
    from pymongo.asynchronous.collection import AsyncCollection
    from pymongo.collection import Collection
except ModuleNotFoundError as error:
    # The package that is called bson is another one, and breaks pymongo.
    raise ModuleNotFoundError(f"{error}. Install the mongodb extra, which is pymongo") from error

from ebbing import Columns, DecayParams
from ebbing.backend import Adapter, Edit, StoredMemory, blocking

__all__ = ["DecayCollection"]

_PAGE_ROWS = 5000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_WITH_ZONE = "+00:00", "Z"

# A list of this many numbers, or binary data of this many bytes, is taken for an embedding.
_VECTOR_SIZE = 64
_IS_VECTOR = {
    "$switch": {
        "branches": [
            {
                "case": {"$isArray": "$$this.v"},
                "then": {"$isNumber": {"$arrayElemAt": ["$$this.v", _VECTOR_SIZE - 1]}},
            },
            {
                "case": {"$eq": [{"$type": "$$this.v"}, "binData"]},
                "then": {"$gte": [{"$binarySize": "$$this.v"}, _VECTOR_SIZE]},
            },
        ],
        "default": False,
    }
}
_WITHOUT_VECTORS = {
    "$arrayToObject": {
        "$filter": {"input": {"$objectToArray": "$$ROOT"}, "cond": {"$not": [_IS_VECTOR]}}
    }
}


class DecayCollection(Adapter):
    """Wraps a collection, whose documents hold the fields. Keep writing to the collection itself.

    Parameters
    ----------
    collection : Collection or AsyncCollection
        From pymongo. With an asynchronous one, await the calls whose names start with ``a``.
    columns, params
        As in `plan_sweep`. A memory's id is always its ``_id``.
    """

    def __init__(
        self,
        collection: Collection[Any] | AsyncCollection[Any],
        *,
        columns: Columns = Columns(),
        params: DecayParams | Mapping[str, DecayParams] = DecayParams(),
    ) -> None:
        if not isinstance(collection, Collection | AsyncCollection):
            raise TypeError(
                f"collection is a {type(collection).__name__}; pass a collection of pymongo's "
                "MongoClient or AsyncMongoClient, as in client['app']['memories']"
            )
        super().__init__(_Documents(collection), columns=columns, params=params)
        self.collection = collection


class _Documents:
    """A memory's version is its document as it was read, which a write must still match."""

    def __init__(self, collection: Collection[Any] | AsyncCollection[Any]) -> None:
        self.name = collection.full_name
        self._codec = collection.codec_options.with_options(
            document_class=dict,
            tz_aware=True,  # or a BSON date would be read in the zone of `Columns`
            tzinfo=UTC,
            datetime_conversion=DatetimeConversion.DATETIME_CLAMP,  # to the year 9999
        )
        self._raw_codec = self._codec.with_options(document_class=RawBSONDocument)
        concern = collection.write_concern
        self._collection = blocking(
            collection.with_options(
                codec_options=self._codec,
                read_preference=ReadPreference.PRIMARY,
                write_concern=concern if concern.acknowledged else WriteConcern(w=1),
            )
        )

    def normalize_ids(self, ids: list[Any]) -> list[Any]:
        """Read 24 hexadecimal digits as an ObjectId, unless a document has that text as its id."""
        if queries := [id for id in ids if isinstance(id, Mapping | list)]:
            raise TypeError(f"{queries[0]!r} is not an id; pass the _id of each document")
        texts = [id for id in ids if isinstance(id, str) and bson.ObjectId.is_valid(id)]
        batches = [texts[at : at + _PAGE_ROWS] for at in range(0, len(texts), _PAGE_ROWS)]
        spelled = set(texts) - {memory.id for batch in batches for memory in self.read(batch)}
        return [bson.ObjectId(id) if id in spelled else id for id in ids]

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        if not isinstance(within, Mapping | None):
            raise TypeError(f"within is {within!r}; it must be a query, as in {{'user_id': 'ada'}}")
        stages = [{"$match": within or {}}, {"$replaceWith": _WITHOUT_VECTORS}]
        for batch in self._collection.aggregate_raw_batches(stages, batchSize=_PAGE_ROWS):
            documents = bson.decode_all(batch, self._codec)
            pairs = zip(documents, bson.decode_all(batch, self._raw_codec), strict=True)
            yield [StoredMemory(self._id_of(document), document, raw) for document, raw in pairs]

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        wanted, pages = set(ids), self.pages({"_id": {"$in": ids}})
        # Under a collation, "Ada" also finds "ada".
        return [memory for page in pages for memory in page if memory.id in wanted]

    def write(self, edits: list[Edit]) -> list[Any]:
        changes = {edit.memory.id: _with_dates(edit) for edit in edits}
        updates = [
            UpdateOne(_if_unchanged(each.memory), _stages(each)) for each in changes.values()
        ]
        if self._collection.bulk_write(updates, ordered=False).matched_count == len(edits):
            return list(changes)
        # MongoDB does not say which documents matched, so look for the new values.
        return [
            memory.id
            for memory in self.read(list(changes))
            if changes[memory.id].apply_to(memory.metadata) == memory.metadata
        ]

    def delete(self, edits: list[Edit]) -> list[Any]:
        ids = [edit.memory.id for edit in edits]
        deletes = [DeleteOne(_if_unchanged(edit.memory)) for edit in edits]
        if self._collection.bulk_write(deletes, ordered=False).deleted_count == len(edits):
            return ids
        left = {memory.id for memory in self.read(ids)}
        return [id for id in ids if id not in left]

    def _id_of(self, document: dict[str, Any]) -> Any:
        if isinstance(id := document["_id"], dict):
            raise TypeError(
                f"{self.name} has a document whose _id is {id!r}; an _id must be a single value, "
                "so leave such documents out with within="
            )
        return id


def _if_unchanged(memory: StoredMemory) -> dict[str, Any]:
    is_same = {"$eq": [_WITHOUT_VECTORS, {"$literal": memory.version}]}
    return {"_id": {"$eq": memory.id}, "$expr": is_same}


def _stages(edit: Edit) -> list[dict[str, Any]]:
    return [{"$replaceWith": _set("$$ROOT", keys, value)} for keys, value in edit.values.items()]


def _set(document: Any, keys: Sequence[str], value: Any) -> dict[str, Any]:
    """Unlike `$set`, this takes a key that has a dot in it, or that lies under a null."""
    place = {"field": {"$literal": keys[0]}, "input": document}
    new: Any = "$$REMOVE" if value is None else {"$literal": value}
    if keys[1:]:
        new = _set({"$ifNull": [{"$getField": place}, {}]}, keys[1:], value)
    return {"$setField": place | {"value": new}}


def _with_dates(edit: Edit) -> Edit:
    """Turn the edit's times into BSON dates, unless the document keeps its times as text.

    The only text that an adapter writes is a time.
    """
    held = dict(_leaves(edit.memory.metadata))
    has_dates = any(isinstance(value, datetime) for value in held.values())
    if not has_dates and any(isinstance(v, str) and _ISO_DATE.match(v) for v in held.values()):
        return edit
    dates = {
        keys: _as_date(value)
        for keys, value in edit.values.items()
        if isinstance(value, str)
        and value.endswith(_WITH_ZONE)
        and not isinstance(held.get(keys), str)
    }
    return edit._replace(values={**edit.values, **dates})


def _as_date(text: str) -> datetime:
    """Drop the microseconds, as BSON will, so that the date equals the one that is read back."""
    moment = datetime.fromisoformat(text)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    else:
        yield keys, value
