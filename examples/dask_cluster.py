"""Scores partitioned Parquet on a Dask cluster, with the same result as one process.

pip install . "dask[dataframe,distributed]"

Scores are the same to the bit wherever a row lies, so partitions need only agree on `now`. The
brake and `max_live` are about a whole table: this lists cold rows, and evicts none.
"""

import tempfile
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import ebbing

NOW = "2026-12-01T00:00:00Z"


def cold_ids(table: pd.DataFrame) -> np.ndarray:
    age = ebbing.days_since(table["updated_at"], now=NOW)
    idle = ebbing.days_since(table["last_accessed_at"], now=NOW)
    scores = ebbing.retention_score(age, table["access_count"], idle)
    return table["id"].to_numpy()[scores < ebbing.DecayParams().cold_threshold]


def best_rows(table: pd.DataFrame) -> pd.DataFrame:
    age = ebbing.days_since(table["updated_at"], now=NOW)
    return table.iloc[ebbing.top_k(table["similarity"], age, table["memory_type"], k=10).ids]


def write_partitions(folder: Path, count: int, rows: int) -> list[Path]:
    rng, now = np.random.default_rng(0), pd.Timestamp(NOW)
    paths = [folder / f"part-{part}.parquet" for part in range(count)]
    for part, path in enumerate(paths):
        age = pd.to_timedelta(rng.integers(0, 120, rows), "D")
        columns = {
            "id": np.arange(rows) + part * rows,
            "updated_at": now - age,
            "last_accessed_at": (now - age / 2).where(rng.random(rows) < 0.6),
            "access_count": rng.integers(1, 9, rows),
            "memory_type": rng.choice(["fact", "decision", "commitment"], rows),
            "similarity": rng.random(rows).round(2),
        }
        pd.DataFrame(columns).to_parquet(path)
    return paths


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        paths = write_partitions(Path(folder), count=6, rows=50_000)
        parts = [dask.delayed(pd.read_parquet)(path) for path in paths]
        with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster):
            cold, best = dask.compute(
                [dask.delayed(cold_ids)(part) for part in parts],
                [dask.delayed(best_rows)(part) for part in parts],
            )
        # The top 10 of the partitions' top 10s, in partition order, which keeps ties in row order.
        cold, best = np.concatenate(cold), best_rows(pd.concat(best))
        whole = pd.concat(map(pd.read_parquet, paths))

    print(f"{len(cold):,} cold rows; best ids {best['id'].tolist()}")
    print(
        "same as one process:",
        np.array_equal(cold, cold_ids(whole)) and best.equals(best_rows(whole)),
    )
