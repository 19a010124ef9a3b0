"""Groups of verdicts, as the codes that a ledger holds. The table of verdicts defines them."""

from ebbing.kernels.verdicts import ACCESSED_BIT, ACTIVE_BIT, CODES, Action, Verdict

Group = frozenset[int]

USE_BITS = ACCESSED_BIT | ACTIVE_BIT
_USES = (0, ACCESSED_BIT, ACTIVE_BIT, USE_BITS)
# Added to the code of a row that a guard holds back, which takes it out of every group but HELD.
HELD_BIT = 0x80
VERDICTS = {
    code | use | held: verdict
    for verdict, code in CODES.items()
    for use in _USES
    for held in (0, HELD_BIT)
}


def group_of(*verdicts: Verdict) -> Group:
    return frozenset(CODES[verdict] | use for verdict in verdicts for use in _USES)


def _with_action(action: Action) -> Group:
    return group_of(*[verdict for verdict in Verdict if verdict.value.action == action])


EVICTED = _with_action("evict")
PURGED = _with_action("purge")
SKIPPED = _with_action("skip")
SPARED = _with_action("spare")
EVICTED_OR_PURGED = EVICTED | PURGED
HELD = frozenset(code | HELD_BIT for code in EVICTED_OR_PURGED)
LIVE = group_of(*[verdict for verdict in Verdict if verdict.value.live])
AT_RISK = group_of(*[verdict for verdict in Verdict if verdict.value.at_risk])
HELD_WHILE_IDLE = group_of(*[verdict for verdict in Verdict if verdict.value.held_while_idle])
ALL = group_of(*Verdict)
ACTIVE = frozenset(code for code in ALL if code & ACTIVE_BIT)
ACCESSED = frozenset(code for code in ALL if code & ACCESSED_BIT)
WARM = group_of(Verdict.WARM)
UNREADABLE = group_of(Verdict.UNREADABLE, Verdict.UNREADABLE_NOT_LIVE)


def action_of(code: int) -> str:
    return "hold" if code in HELD else VERDICTS[code].value.action
