"""Spreads Ebbing's work over a Dask cluster, with the same result as one process.

    pip install ".[sql]" "dask[dataframe,distributed]" "psycopg[binary]"
    python examples/dask_cluster.py [postgresql://user@host/database]

It scores partitioned Parquet. Scores are the same to the bit wherever a row lies, so partitions
need only agree on `now`. That lists cold rows, and evicts none.

Given a URL, it also makes a table called `cluster_memories` and sweeps it. A clock and a brake
belong to one owner, so a worker can sweep an owner alone. `max_live` is about a whole table, and so
cannot be split; use `max_live_per_owner`.
"""

import sys
import tempfile
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import sqlalchemy as sa
from dask.distributed import Client, LocalCluster

import ebbing
import ebbing.sql

NOW = "2026-12-01T00:00:00Z"
TABLE = "cluster_memories"
COLUMNS = ebbing.Columns.only(
    "updated_at", "access_count", "last_accessed_at", "evicted_at", owner="user_id"
)
# Each of 8 users has 200 memories, of up to 60 days old. A third are in use.
SCHEMA = f"""
    CREATE TABLE {TABLE} AS SELECT id, mod(id, 8) AS user_id,
        now() - mod(id * 7, 61) * interval '1 day' AS updated_at,
        CASE WHEN mod(id, 3) = 0 THEN 5 END AS access_count,
        CASE WHEN mod(id, 3) = 0 THEN now() - mod(id * 7, 61) * interval '20 hours' END
            AS last_accessed_at,
        CAST(NULL AS timestamptz) AS evicted_at
    FROM generate_series(1, 1600) id;
    ALTER TABLE {TABLE} ADD PRIMARY KEY (id);
    CREATE INDEX ON {TABLE} (user_id, id)
"""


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


def score_parquet() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        paths = write_partitions(Path(folder), count=6, rows=50_000)
        parts = [dask.delayed(pd.read_parquet)(path) for path in paths]
        cold, best = dask.compute(
            [dask.delayed(cold_ids)(part) for part in parts],
            [dask.delayed(best_rows)(part) for part in parts],
        )
        # The top 10 of the partitions' top 10s, in partition order, which keeps ties in row order.
        cold, best = np.concatenate(cold), best_rows(pd.concat(best))
        whole = pd.concat(map(pd.read_parquet, paths))

    print(f"{len(cold):,} cold rows; best ids {best['id'].tolist()}")
    return np.array_equal(cold, cold_ids(whole)) and best.equals(best_rows(whole))


def sweep_owners(url: str, owners: list[int], now: pd.Timestamp) -> list[int]:
    """Runs on a worker, with connections of its own. If the worker dies, it can just run again."""
    evicted = []
    with ebbing.sql.Table(url, TABLE, columns=COLUMNS) as table:
        for owner in owners:
            try:
                plan = table.sweep(apply=True, match={"user_id": owner}, now=now)
            except ebbing.SweepBraked as braked:  # one owner's brake must not stop the others
                print(f"user {owner} was held back by the brake")
                plan = braked.plan
            evicted += plan.evict.tolist() if plan.applied else []
    return evicted


def sweep_postgresql(url: str) -> bool:
    engine = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
    with engine.begin() as connection:
        connection.exec_driver_sql(SCHEMA)
        owners = connection.scalars(sa.text(f"SELECT DISTINCT user_id FROM {TABLE}")).all()
    now, tasks = pd.Timestamp.now("UTC"), 4
    preview = ebbing.sql.sweep(engine, TABLE, columns=COLUMNS, now=now)
    engine.dispose()

    shares = [dask.delayed(sweep_owners)(url, owners[task::tasks], now) for task in range(tasks)]
    evicted = [id for share in dask.compute(*shares) for id in share]
    print(f"{len(evicted):,} rows of {len(owners)} users were evicted")
    return sorted(evicted) == sorted(preview.evict)


if __name__ == "__main__":
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster):
        is_same = score_parquet()
        if sys.argv[1:]:
            is_same &= sweep_postgresql(sys.argv[1])
    print("same as one process:", is_same)
