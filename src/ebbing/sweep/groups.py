"""Groups of verdicts, as the codes that a ledger holds. The table of verdicts defines them."""

from ebbing.kernels.verdicts import CODES, Action, Verdict

Group = frozenset[int]

# Added to the code of a row that a brake holds back, which takes it out of every group but HELD.
HELD_BIT = 0x80
VERDICTS = {code | held: verdict for verdict, code in CODES.items() for held in (0, HELD_BIT)}


def group_of(*verdicts: Verdict) -> Group:
    return frozenset(CODES[verdict] for verdict in verdicts)


def _with_action(action: Action) -> Group:
    return group_of(*[verdict for verdict in Verdict if verdict.value.action == action])


ALL = group_of(*Verdict)
EVICTED = _with_action("evict")
PURGED = _with_action("purge")
SKIPPED = _with_action("skip")
SPARED = _with_action("spare")
EVICTED_OR_PURGED = EVICTED | PURGED
HELD = frozenset(code | HELD_BIT for code in EVICTED_OR_PURGED)
LIVE = group_of(*[verdict for verdict in Verdict if verdict.value.live])
BY_CALENDAR = group_of(*[verdict for verdict in Verdict if verdict.value.by_calendar])
EVICTED_BY_CLOCK = EVICTED - BY_CALENDAR
PURGED_BY_CLOCK = PURGED - BY_CALENDAR
# What the brakes count and may hold. A purge that the user asked for is no sign of a fault.
BRAKED = EVICTED_OR_PURGED - group_of(Verdict.PURGE_REQUESTED)
WARM = group_of(Verdict.WARM)
SUPERSEDED = group_of(Verdict.SUPERSEDED)
UNREADABLE = group_of(Verdict.UNREADABLE, Verdict.UNREADABLE_NOT_LIVE)


def action_of(code: int) -> str:
    return "hold" if code in HELD else VERDICTS[code].value.action
