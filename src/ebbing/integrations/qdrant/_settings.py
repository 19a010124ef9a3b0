"""`Settings`: a collection's vectors and indexes, and what its strict mode allows."""

import dataclasses
import sys
from typing import Any

from qdrant_client import models

NO_LIMIT = sys.maxsize


@dataclasses.dataclass(frozen=True)
class Settings:
    collection: str
    # By name. The name of an unnamed vector is empty.
    dense_vectors: dict[str, models.VectorParams]
    sparse_vectors: list[str]
    indexes: dict[str, models.PayloadIndexInfo]  # by the payload's key
    reads_need_indexes: bool
    writes_need_indexes: bool
    max_query_limit: int
    max_conditions: int
    max_condition_size: int
    max_upsert_points: int


def read_settings(client: Any, name: str) -> Settings:
    info = client.get_collection(name)
    params = info.config.params
    strict = getattr(info.config, "strict_mode_config", None)  # older clients lack it
    rules = vars(strict) if strict is not None and strict.enabled else {}
    vectors = params.vectors or {}
    return Settings(
        collection=name,
        dense_vectors=vectors if isinstance(vectors, dict) else {"": vectors},
        sparse_vectors=list(params.sparse_vectors or ()),
        indexes=info.payload_schema,
        reads_need_indexes=rules.get("unindexed_filtering_retrieve") is False,
        writes_need_indexes=rules.get("unindexed_filtering_update") is False,
        max_query_limit=rules.get("max_query_limit") or NO_LIMIT,
        max_conditions=rules.get("filter_max_conditions") or NO_LIMIT,
        max_condition_size=rules.get("condition_max_size") or NO_LIMIT,
        max_upsert_points=rules.get("upsert_max_batchsize") or NO_LIMIT,
    )
