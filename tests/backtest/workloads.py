"""Generated histories."""

import numpy as np

DAY = 86_400.0
START = 1.7e9


def changing_facts(*, newest_is_needed=True, topics=40, versions=40, queries=600, seed=0):
    """Each topic is restated through two years, and a query needs its latest statement or any."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(topics, 48))
    topic = np.arange(topics).repeat(versions)
    created = START + rng.uniform(0, 730, len(topic)) * DAY
    created[::versions] = START
    vectors = centres[topic] + 0.5 * rng.normal(size=(len(topic), 48))
    asked = START + rng.uniform(200, 730, queries) * DAY
    about = rng.integers(0, topics, queries)
    known = [
        np.flatnonzero((topic == t) & (created <= at)) for t, at in zip(about, asked, strict=True)
    ]
    needed = [
        [rows[created[rows].argmax()] if newest_is_needed else rng.choice(rows)] for rows in known
    ]
    aim = centres[about] if newest_is_needed else vectors[np.ravel(needed)]
    return vectors, created, aim + rng.normal(size=(queries, 48)), asked, needed


def access_log(memories, accesses, *, seed=0, days=365, tail=1.5):
    """Memories arrive all year, some far more popular, and are mostly needed while young."""
    rng = np.random.default_rng(seed)
    created = rng.uniform(0, days, memories)
    popularity = rng.lognormal(0, 1, memories)
    rows = rng.choice(memories, 2 * accesses, p=popularity / popularity.sum())
    times = created[rows] + 15 * rng.pareto(tail, len(rows))
    kept = np.flatnonzero(times < days)[:accesses]
    kept = kept[np.argsort(times[kept])]
    return START + created * DAY, rows[kept], START + times[kept] * DAY
