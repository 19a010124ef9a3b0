"""Plans a forget-sweep."""

from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Table, Time
from ebbing.inputs.ids import read_ids, refuse_duplicates
from ebbing.inputs.tables import as_table, find_fields
from ebbing.retention.params import DecayParams
from ebbing.sweep.classify import classify
from ebbing.sweep.documents import skip_near_misses
from ebbing.sweep.judgement import judge
from ebbing.sweep.ledger import Ledger
from ebbing.sweep.options import SweepOptions, TierParams, read_options
from ebbing.sweep.owners import guess_owner
from ebbing.sweep.plan import SweepPlan


def plan_sweep(
    memories: Table,
    *,
    now: Time | None = None,
    params: TierParams = DecayParams(),
    columns: Columns = Columns(),
    protect_days: float = SweepOptions.protect_days,
    idle_days: float | None = SweepOptions.idle_days,
    max_live: int | None = SweepOptions.max_live,
    max_live_per_owner: int | None = SweepOptions.max_live_per_owner,
    max_age_days: float | None = SweepOptions.max_age_days,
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
    idle_days : float or None
        An owner's clock, on which every age is measured, runs for this long after each of its
        recorded accesses. None is the calendar.
    max_live, max_live_per_owner : int, optional
        Also evict the lowest scores above this many live rows. The largest owners lose first.
    max_age_days : float, optional
        Evict every unpinned row that was created longer ago than this, by the calendar.
    max_evict_fraction : float
        The share of rows above which the brakes hold a loss. 1 releases them.
    """
    options = read_options(
        now,
        params,
        columns,
        protect_days=protect_days,
        idle_days=idle_days,
        max_live=max_live,
        max_live_per_owner=max_live_per_owner,
        max_age_days=max_age_days,
        max_evict_fraction=max_evict_fraction,
    )
    table, names = as_table(memories), set[str]()
    required = [field for field in options.fields if field not in options.optional_fields]
    found = find_fields(table, columns, options.fields, required, seen=names)
    skip_near_misses(found, table, columns, options.fields, names)
    ids = read_ids(found["id"], "id")
    refuse_duplicates(ids, "id")
    ledger = Ledger()
    if (owner := guess_owner(table, columns, names)).column is not None:
        found["owner"], ledger.owners.guessed_from = owner.column, owner.names
    for page in classify(ids, found, ledger, options):
        ledger.append(page)
    return SweepPlan(judge(ledger, options))
