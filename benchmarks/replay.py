"""Compares the retention backtest with the real sweep: python -m benchmarks.replay"""

import numpy as np

from ebbing import DecayParams, backtest
from tests.backtest import tenants
from tests.backtest.workloads import DAY, START, access_log

DAYS, SEEDS = 365, 3
POLICIES = {
    "default": DecayParams(),
    "fast": DecayParams(lambda_=0.06, mu=0.12),
    "slow": DecayParams(lambda_=0.007, mu=0.014),
}


def compare(habits):
    """Print the shares stored and lost, as means over the seeds."""
    outcomes = {}
    for seed in range(SEEDS):
        history = tenants.history(habits, DAYS, seed)
        service = tenants.Service(history)
        for name, params in POLICIES.items():
            for tenant, real in service.swept(params).items():
                replay = tenants.replayed(history, params, tenant)
                calendar = tenants.replayed(history, params, tenant, idle_days=None)
                outcomes.setdefault((name, tenant or "all"), []).append([real, replay, calendar])
    print("stored and lost, by: the sweep, the replay, the replay with idle_days=None")
    for (name, tenant), each in outcomes.items():
        shares = "".join(f"{share:8.1%}" for share in np.mean(each, axis=0).ravel())
        print(f"{name:9}{tenant:12}{shares}", flush=True)


def fit_to_a_short_log():
    created, rows, times = access_log(2000, 20_000)
    is_logged = times < START + 60 * DAY
    short = backtest.retention(created, rows[is_logged], times[is_logged])
    params = short.recommended
    year = backtest.retention(created, rows, times, candidates=[params])
    print(f"fitted to 60 days: loses {short.lost(params):.1%}; in a year, {year.lost(params):.1%}")


if __name__ == "__main__":
    fit_to_a_short_log()
    compare(tenants.HABITS | tenants.ODD_HABITS)
