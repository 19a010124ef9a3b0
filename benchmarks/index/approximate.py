"""faiss's approximate indexes, used as a careful caller would: over-fetch, rescore and decay."""

import zlib
from functools import lru_cache
from pathlib import Path

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import ebbing
from benchmarks import data, peers
from benchmarks.index.by_numpy import adjusted

PEERS = ["HNSW32", "PQ96x4fs", "PQ192x4fs", "RaBitQfs"]
FACT, UNTYPED, NO_DECAY = "the `fact` curve", "the untyped curve", "no decay"
DECAYS = {FACT: data.TABLE.curves["fact"], UNTYPED: data.TABLE.untyped, NO_DECAY: None}
K, QUERIES, TRAINING_ROWS = 10, 100, 20_000


def build(name, vectors):
    index = faiss.index_factory(vectors.shape[1], name, faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[:TRAINING_ROWS])
    index.add(vectors)
    return index


class Corpus:
    """Real embeddings, with ages spread over two years in no order."""

    def __init__(self, rows):
        threadpool_limits(1)
        faiss.omp_set_num_threads(1)
        self.vectors, self.queries = data.real_embeddings(rows, QUERIES)
        _, self.age, _ = data.hits(rows)
        self.index = self.build_ours()
        self.mean = self.vectors.mean(axis=0)
        self._peers = {}

    def build_ours(self):
        index = ebbing.Index(384)
        index.add(range(len(self.age)), self.vectors, data.SECONDS - self.age * data.DAY, "fact")
        return index

    def peer(self, name):
        if name not in self._peers:
            self._peers[name] = (
                self._cached(name) if data.faiss_cache else build(name, self.vectors)
            )
        return self._peers[name]

    def _cached(self, name):
        digest = zlib.crc32(self.vectors[::1000].round(3).tobytes())
        path = Path(data.faiss_cache, f"{name}-{len(self.vectors)}-{digest:08x}.faiss")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            faiss.write_index(build(name, self.vectors), str(path))
        return faiss.read_index(str(path))


corpus = lru_cache(1)(Corpus)


class Task:
    """Finding the top 10 for each query of a corpus, under one decay.

    A peer is given each row's decay factor in advance, which `Index` works out in every search.
    """

    def __init__(self, corpus, decay):
        self.corpus, self.decay = corpus, decay
        self.factor = ebbing.adjusted_similarity(1.0, corpus.age, decay=decay).astype(np.float32)
        self.truth = self.with_ebbing()

    def with_ebbing(self):
        search = self.corpus.index.search
        return [search(query, now=data.NOW, decay=self.decay).ids for query in self.corpus.queries]

    def with_peer(self, name, fetched):
        index, vectors = self.corpus.peer(name), self.corpus.vectors
        if name.startswith("HNSW"):
            index.hnsw.efSearch = fetched
        found = []
        for query in self.corpus.queries:
            rows = index.search(query[None], fetched)[1][0]
            scores = vectors.take(rows, 0) @ query
            if self.decay is not None:
                scores = adjusted(scores, self.factor[rows], float(self.corpus.mean @ query))
            found.append(rows[peers.best(scores, K)])
        return found

    def recall(self, found):
        shared = [len({*ours} & {*theirs}) for ours, theirs in zip(self.truth, found, strict=True)]
        return sum(shared) / (K * len(shared))

    def least_to_fetch(self, name, recall=0.99):
        """Return, to within 10%, how many rows a peer must fetch to reach a recall."""

        def is_enough(fetched):
            return self.recall(self.with_peer(name, fetched)) >= recall

        low, high = K, 2 * K
        while high < len(self.factor) and not is_enough(high):
            low, high = high, 2 * high
        while high > 1.1 * low + 1:
            middle = (low + high) // 2
            low, high = (low, middle) if is_enough(middle) else (middle, high)
        return high
