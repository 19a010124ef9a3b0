"""Decayed search, accesses and sweeps for a Qdrant collection."""

from functools import cached_property
from operator import attrgetter
from typing import Any, Unpack
from uuid import UUID

from ebbing.extras import needs

with needs("qdrant"):
    from qdrant_client import QdrantClient

from ebbing.inputs.column import to_list
from ebbing.inputs.errors import listed
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_id_argument
from ebbing.integrations._adapter import Adapter, AdapterOptions, refuse_async
from ebbing.integrations._metrics import QDRANT_DISTANCES
from ebbing.integrations.qdrant._payloads import QdrantPayloads
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.rerank import Reranked
from ebbing.ranking.retrieve import retrieve

__all__ = ["DecayCollection"]

_FUSION_FIELDS = ("fusion", "rrf", "dbsf")


class DecayCollection(Adapter):
    """Wraps a collection, whose payloads hold the fields. Keep writing through the client.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses.
    """

    _id_of = attrgetter("id")
    _metadata_of = attrgetter("payload")

    def __init__(self, client: QdrantClient, name: str, **options: Unpack[AdapterOptions]) -> None:
        refuse_async(client.query_points, "client", "QdrantClient")
        super().__init__(QdrantPayloads(client, name), **options)
        self.client = client
        self.name = name

    def search(
        self, embedding: Any, *, k: int = 10, now: Time | None = None, **keywords: Any
    ) -> Reranked:
        """Return the k best hits. Each item is a scored point.

        The other keywords are `rerank`'s, such as `since`, or reach ``client.query_points``, such
        as ``query_filter``, ``using`` and ``search_params``. For a hybrid search, pass a fusion
        query as the embedding, with ``prefetch``; `normalize` then defaults to ``"rank"``.
        """
        options, given = self._split_keywords(keywords)
        options["now"] = now
        if _is_fusion(embedding):
            options.setdefault("normalize", "rank")
        else:
            options["distance"] = self._distance(given.get("using") or "")

        def fetch(depth: int) -> Fetched:
            points = self.client.query_points(
                self.name, query=embedding, limit=depth, with_payload=True, **given
            ).points
            return self._fetched(points, [point.score for point in points], len(points) >= depth)

        hits = retrieve(fetch, k=k, max_fetch=self._max_fetch, **options)
        self._record(self._due_ids([hit.item for hit in hits], now), now)
        return hits

    def _read_ids(self, ids: Any) -> list[Any]:
        return [str(id) if isinstance(id, UUID) else id for id in to_list(read_id_argument(ids))]

    @cached_property
    def _metrics(self) -> dict[str, str]:
        """The metric of each named vector. The name of an unnamed one is empty."""
        params = self.client.get_collection(self.name).config.params
        dense = params.vectors if isinstance(params.vectors, dict | None) else {"": params.vectors}
        sparse = dict.fromkeys(params.sparse_vectors or (), "Dot")
        return sparse | {name: vector.distance.value for name, vector in (dense or {}).items()}

    def _distance(self, using: str) -> str | None:
        if using not in self._metrics:
            raise ValueError(f"pass using= with one of the vectors: {listed(list(self._metrics))}")
        if (metric := self._metrics[using]) not in QDRANT_DISTANCES:
            raise ValueError(
                f"{self.name} uses the {metric} distance, which gives no similarity to decay; "
                f"use one of: {', '.join(QDRANT_DISTANCES)}"
            )
        return QDRANT_DISTANCES[metric]


def _is_fusion(query: object) -> bool:
    """Look for a field and not a class, since older clients lack some of the classes."""
    return any(hasattr(query, field) for field in _FUSION_FIELDS)
