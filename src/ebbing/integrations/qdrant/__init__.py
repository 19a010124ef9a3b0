"""Decayed search, accesses and sweeps for a Qdrant collection."""

from functools import cached_property
from operator import attrgetter
from typing import Any, Unpack
from uuid import UUID

from ebbing.extras import needs

with needs("qdrant"):
    from qdrant_client import QdrantClient

from ebbing.backend.adapter import Adapter, refuse_async
from ebbing.backend.base import AdapterOptions
from ebbing.backend.search import AdapterSearch, k_or_default, no_vectors
from ebbing.inputs.column import to_list
from ebbing.inputs.errors import listed
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_id_argument
from ebbing.integrations._metrics import QDRANT_DISTANCES
from ebbing.integrations.qdrant._payloads import QdrantPayloads
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.rerank import Reranked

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
        self, embedding: Any, *, k: int | None = None, now: Time | None = None, **keywords: Any
    ) -> Reranked:
        """Return the k best hits. Each item is a scored point. k is 10 unless there is a `budget`.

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

        def read_vectors(points: list[Any]) -> list[Any]:
            ids = [point.id for point in points]
            return QdrantPayloads(self.client, self.name).vectors(ids, self._compared(given))

        k = k_or_default(k, 10, options)
        hits = AdapterSearch(k, self._max_fetch, options, read_vectors).run(fetch)
        self._record_hits(hits, options)
        return hits

    def _read_ids(self, ids: Any) -> list[Any]:
        return [str(id) if isinstance(id, UUID) else id for id in to_list(read_id_argument(ids))]

    @cached_property
    def _config(self) -> Any:
        return self.client.get_collection(self.name).config.params

    @cached_property
    def _dense(self) -> dict[str, Any]:
        """The settings of each dense vector. The name of an unnamed one is empty."""
        vectors = self._config.vectors
        return (vectors or {}) if isinstance(vectors, dict | None) else {"": vectors}

    @cached_property
    def _metrics(self) -> dict[str, str]:
        sparse = dict.fromkeys(self._config.sparse_vectors or (), "Dot")
        return sparse | {name: vector.distance.value for name, vector in self._dense.items()}

    def _compared(self, given: dict[str, Any]) -> str:
        """Name the vector for `max_overlap`: a dense one that the query uses, or else any."""
        prefetch = given.get("prefetch") or []
        stages = prefetch if isinstance(prefetch, list) else [prefetch]
        for name in (given.get("using") or "", *[stage.using for stage in stages], *self._dense):
            if name in self._dense and not self._dense[name].multivector_config:
                return name
        raise no_vectors(f"{self.name}, with no single dense vector,")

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
