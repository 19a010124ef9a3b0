"""Plans a forget-sweep."""

from collections.abc import Callable

from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Table, Time
from ebbing.inputs.ids import read_ids, refuse_duplicates
from ebbing.inputs.tables import as_table, find_fields
from ebbing.retention.params import DecayParams
from ebbing.sweep import groups
from ebbing.sweep.census import FEW_ROWS, Census
from ebbing.sweep.classify import classify, fault
from ebbing.sweep.documents import skip_near_misses
from ebbing.sweep.guards import Guards
from ebbing.sweep.ledger import Ledger
from ebbing.sweep.max_live import evict_lowest
from ebbing.sweep.options import SweepOptions, TierParams, read_options
from ebbing.sweep.plan import SweepPlan


def plan_sweep(
    memories: Table,
    *,
    now: Time | None = None,
    params: TierParams = DecayParams(),
    columns: Columns = Columns(),
    protect_days: float = SweepOptions.protect_days,
    idle_days: float = SweepOptions.idle_days,
    max_live: int | None = SweepOptions.max_live,
    max_evict_fraction: float = SweepOptions.max_evict_fraction,
) -> SweepPlan:
    """Choose which memories to tombstone and which tombstones to delete. Nothing is changed.

    Parameters
    ----------
    memories : table
        A list of dicts or objects, a dict of arrays, or a pandas, Polars or Arrow table.
    now : time, optional
    params : DecayParams, or a mapping of tiers to them
        One object is for the tier ``episodic``, or for every row with ``Columns(tier=None)``.
        Other tiers do not decay.
    columns : Columns
        Where the fields are. One that is named but absent is an error, never a default.
    protect_days : float
        A row updated or accessed this recently is not evicted, unless it has expired.
    idle_days : float
        Forgetting pauses for an owner with no row updated or accessed this recently.
    max_live : int, optional
        Also evict the lowest scores above this many live rows.
    max_evict_fraction : float
        The brake: an owner that would lose a larger share of its rows, and over 10, is held.
        1 releases the brake and the pause.
    """
    options = read_options(
        now,
        params,
        columns,
        protect_days=protect_days,
        idle_days=idle_days,
        max_live=max_live,
        max_evict_fraction=max_evict_fraction,
    )
    table, names = as_table(memories), set[str]()
    required = [field for field in options.fields if field not in options.optional_fields]
    found = find_fields(table, columns, options.fields, required, seen=names)
    skip_near_misses(found, table, columns, options.fields, names)
    ids = read_ids(found["id"], "id")
    refuse_duplicates(ids, "id")
    ledger = Ledger()
    for page in classify(ids, found, ledger.owners, options):
        ledger.append(page)
    return SweepPlan(ledger, conclude(ledger, options), options)


def conclude(
    ledger: Ledger, options: SweepOptions, count_unread: Callable[[Census], None] | None = None
) -> Guards:
    """Apply the rules that need every row, and then the guards."""
    if ledger.count(groups.UNREADABLE) == len(ledger) > FEW_ROWS:
        raise fault(ledger.pages[0].evidence, 0, options, number=0)
    if options.max_live is not None:
        evict_lowest(ledger, options.max_live, options)
    census = Census(ledger, options)
    if count_unread:
        count_unread(census)
    guards = Guards(census)
    guards.hold(ledger)
    return guards
