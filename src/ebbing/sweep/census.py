"""Counts each owner's rows."""

import numpy as np

from ebbing.kernels.interface import Integers
from ebbing.sweep._codes import add_by_owner
from ebbing.sweep.groups import Group
from ebbing.sweep.ledger import Ledger

# A handful of rows is no sign of a wrong clock, unit or import.
FEW_ROWS = 10
_MOST_GROUPS = 8  # that `add_by_owner` counts in one pass


def count_by_owner(ledger: Ledger, **groups: Group) -> dict[str, Integers]:
    """Return, for each named group, how many of the rows that were read each owner has in it."""
    is_in_group = np.zeros((256, _MOST_GROUPS), np.uint8)
    for column, group in enumerate(groups.values()):
        is_in_group[list(group), column] = 1
    totals = np.zeros((len(ledger.owners.numbers), _MOST_GROUPS), np.int64)
    for page in ledger.pages:
        if page.owners is None:
            totals[0] += np.array(list(page.counts.values())) @ is_in_group[list(page.counts)]
        else:
            add_by_owner(page.verdicts, page.owners, is_in_group, totals)
    return dict(zip(groups, totals.T[: len(groups)], strict=True))
