"""Decayed search, accesses and sweeps for a Qdrant collection."""

import math
import time
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Unpack

from ebbing.extras import needs

with needs("qdrant"):
    from qdrant_client import AsyncQdrantClient, QdrantClient

from ebbing.backend.adapter import Adapter
from ebbing.backend.awaiting import blocking
from ebbing.backend.base import AdapterOptions
from ebbing.backend.search import AdapterSearch, k_or_default, no_vectors
from ebbing.inputs.errors import listed
from ebbing.inputs.hints import Time
from ebbing.inputs.times import read_now
from ebbing.inputs.window import ALL_TIME, Window
from ebbing.integrations._metrics import QDRANT_DISTANCES
from ebbing.integrations.qdrant._payloads import QdrantPayloads, memories_of
from ebbing.integrations.qdrant._queries import Query
from ebbing.integrations.qdrant._settings import Settings, read_settings
from ebbing.integrations.qdrant._upsert import upsert_points
from ebbing.integrations.qdrant._window import with_window
from ebbing.ranking.fetched import Fetched, Rest
from ebbing.ranking.rerank import Reranked

__all__ = ["DecayCollection"]

# A new index or limit is noticed this soon, without a request for the settings in every search.
_SETTINGS_SECONDS = 60


class DecayCollection(Adapter):
    """Wraps a collection, whose payloads hold the fields. Write through its `upsert`.

    It takes the options of `retrieve`, such as `decay` and `baseline`, but no `distance` or times.
    `params` is as in `plan_sweep`. With ``record=False``, searches record no accesses. With an
    ``AsyncQdrantClient``, await the methods whose names start with a.
    """

    _RESERVED_KEYWORDS: ClassVar = {
        "limit": "pass k for the number of hits",
        "with_payload": "each hit has its whole payload, which holds its fields",
    }
    _id_of = attrgetter("id")
    _metadata_of = attrgetter("payload")

    def __init__(
        self, client: QdrantClient | AsyncQdrantClient, name: str, **options: Unpack[AdapterOptions]
    ) -> None:
        self._payloads = QdrantPayloads(client, name)
        super().__init__(self._payloads, **options)
        self.client = client
        self.name = name
        self._client = blocking(client)
        self._settings_read_at = -math.inf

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
        settings = self._settings()
        query = Query(embedding, given, settings)
        if query.scores_a_vector:
            options["distance"] = _distance(query.using, settings)
        else:
            options.setdefault("normalize", "rank")
        has_every_point = False

        def fetch(depth: int, window: Window = ALL_TIME) -> Fetched:
            nonlocal has_every_point
            narrow = partial(with_window, window=window, columns=self._columns, settings=settings)
            points = query.points(self._client, depth, narrow)
            fetched = self._fetched(points, [point.score for point in points])
            fetched.rest = query.rest_after(len(points), depth)
            has_every_point = fetched.rest is Rest.NOTHING
            return fetched

        def read_vectors(points: list[Any]) -> list[Any]:
            return self._payloads.vectors([each.id for each in points], _compared(query, settings))

        search = AdapterSearch(k_or_default(k, 10, options), self._max_fetch, options, read_vectors)
        if query.prefetch:
            # The scores and the candidates depend on the filter and on the depth. So every fetch
            # has the same filter, and a result is exact only if the prefetches ran out.
            window = Window(search.options.since, search.options.until)
            hits = search.run(partial(fetch, window=window))
            hits.exact &= has_every_point
        else:
            hits = search.run(fetch, fetch)
        as_read = memories_of([hit.item for hit in hits])
        self._record_as_read(self._metadata_store, as_read, options)
        return hits

    def upsert(self, points: Any, *, now: Time | None = None, **keywords: Any) -> None:
        """Add or replace points, keeping their accesses, setting their times and reviving them.

        `points` is a list of ``PointStruct`` or a ``Batch``. The other keywords reach
        ``client.upsert``, such as ``shard_key_selector``.
        """
        instant = read_now(now, self._columns.unit, self._columns.zone)
        upsert_points(self.client, points, self._settings(), self._columns, instant, keywords)

    async def asearch(self, embedding: Any, **keywords: Any) -> Reranked:
        """As `search`, without blocking."""
        return await self._awaited(partial(self.search, embedding, **keywords))

    async def aupsert(self, points: Any, **keywords: Any) -> None:
        """As `upsert`, without blocking."""
        await self._awaited(partial(self.upsert, points, **keywords))

    def _settings(self) -> Settings:
        if time.monotonic() - self._settings_read_at > _SETTINGS_SECONDS:
            self._last_settings = read_settings(self._client, self.name)
            self._settings_read_at = time.monotonic()
        return self._last_settings


def _compared(query: Query, settings: Settings) -> str:
    """Name the vector for `max_overlap`: a dense one that the query uses, or else any."""
    dense = settings.dense_vectors
    for name in (*query.vector_names(), *dense):
        if name in dense and not dense[name].multivector_config:
            return name
    raise no_vectors(f"{settings.collection}, with no single dense vector,")


def _distance(using: str, settings: Settings) -> str | None:
    metrics = dict.fromkeys(settings.sparse_vectors, "Dot")
    metrics |= {name: vector.distance.value for name, vector in settings.dense_vectors.items()}
    if using not in metrics:
        raise ValueError(f"pass using= with one of the vectors: {listed(list(metrics))}")
    if (metric := metrics[using]) not in QDRANT_DISTANCES:
        raise ValueError(
            f"{settings.collection} uses the {metric} distance, which gives no similarity to "
            f"decay; use one of: {', '.join(QDRANT_DISTANCES)}"
        )
    return QDRANT_DISTANCES[metric]
