"""What a search hands to `log=`. The log itself, `ebbing.backtest.Log`, lies in a higher layer."""

from typing import Any, NamedTuple

from ebbing.inputs.errors import shown
from ebbing.ranking.policy import Decay


class LoggedSearch(NamedTuple):
    """One search. Arrays are handed over as bytes, the quickest copy that can be made of them.

    The candidates must not depend on the decay that was drawn. Only then do they tell what each
    of the other decays would have shown, and so the chance that a hit had.
    """

    asked_at: float  # an instant
    served: Decay  # the caller's own, whichever was drawn
    explore: float  # the chance that another was drawn
    k: int
    baseline: float  # NaN is to be estimated from `similarity`
    owner: Any
    # These have an entry for each candidate, and the arrays are of float64.
    similarity: bytes
    days: bytes  # at which its curve is read: 0 if it is pinned, and divided by its stability
    standing: bytes
    weight: bytes | None
    types: list[Any] | None
    # These have an entry for each hit that was shown.
    shown_rows: bytes  # int64
    shown_ids: list[Any]
    closest_id: Any  # of the most similar candidate, by which a repeated question is known


class Draw(NamedTuple):
    """Which decay a search is to rank by, if the log keeps it."""

    explore: float  # the chance of exploring that it had, given that it is kept
    is_explored: bool
    decay: Decay  # if it is explored


class SearchLog:
    """The side of a log that searches use. No method raises or waits."""

    def draw(self, served: Decay) -> Draw | None:
        """Choose, once for each search, whether it explores. None leaves it out of the log."""
        raise NotImplementedError

    def add(self, search: LoggedSearch | None) -> str:
        """Keep a search, and return its new id. One that `draw` left out is given as None."""
        raise NotImplementedError

    def pass_over(self, reason: str) -> None:
        """Warn, once for each reason, that some searches are served as if there were no log."""
        raise NotImplementedError


class Drawn(SearchLog):
    """A log for one search, whose draw has been made already."""

    def __init__(self, log: SearchLog, draw: Draw) -> None:
        self._log, self._draw = log, draw

    def draw(self, served: Decay) -> Draw:
        return self._draw

    def add(self, search: LoggedSearch | None) -> str:
        return self._log.add(search)

    def pass_over(self, reason: str) -> None:
        self._log.pass_over(reason)


def read_log(log: object) -> SearchLog:
    if not isinstance(log, SearchLog):
        raise TypeError(f"log is {shown(log)}; it must be an ebbing.backtest.Log(path)")
    return log
