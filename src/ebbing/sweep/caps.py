"""The rules of `max_live` and `max_live_per_owner`."""

from bisect import bisect_right

import numpy as np

from ebbing.kernels.verdicts import Verdict
from ebbing.sweep import groups
from ebbing.sweep.aging import score_rows
from ebbing.sweep.census import count_by_owner
from ebbing.sweep.clocks import Clocks
from ebbing.sweep.ledger import Ledger
from ebbing.sweep.options import SweepOptions


def evict_over_caps(ledger: Ledger, clocks: Clocks, options: SweepOptions) -> None:
    """Give all owners one cap, and evict the coldest rows of each that is over it.

    An owner whose excess is protected stays over the cap, and no other owner pays for that.
    """
    live = count_by_owner(ledger, live=groups.LIVE - groups.EVICTED)["live"]
    cap = int(live.max())
    if options.max_live_per_owner is not None:
        cap = min(cap, options.max_live_per_owner)
    spare_places = 0
    if (total := options.max_live) is not None and np.minimum(live, cap).sum() > total:
        cap = bisect_right(range(cap), total, key=lambda each: np.minimum(live, each).sum()) - 1
        spare_places = total - np.minimum(live, cap).sum()

    is_over = live > cap
    rows = score_rows(ledger, groups.WARM, is_over, clocks, options)
    rows_over = live[rows.owners] - rows.colder_rows - cap
    goes = rows_over > 0
    # `max_live` seldom divides evenly, so the owners with the warmest next row keep one more.
    next_rows = np.flatnonzero(rows_over == 1)
    goes[next_rows[np.argsort(-rows.scores[next_rows], kind="stable")[:spare_places]]] = False
    for page, chosen in ledger.choose(groups.WARM, is_over, goes):
        page.overrule(chosen, Verdict.OVER_LIMIT)
