"""`Log`: keeps searches and what they needed, and has a share of them try another decay."""

import os
import sqlite3
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from ebbing.backtest import log_format
from ebbing.backtest.log_table import LoggedHits, logged_hits
from ebbing.backtest.log_writer import LOCK_WAIT_SECONDS, Writer, flush_file, patiently
from ebbing.inputs.column import is_null
from ebbing.inputs.errors import shown
from ebbing.inputs.parameters import FRACTION, read_count, read_number
from ebbing.ranking.policy import Decay
from ebbing.ranking.search_log import Draw, LoggedSearch, SearchLog

_LEAST_BYTES = 100_000
_ID_DIGITS = 16
# Explored searches are the scarce ones. So once a `Log` has kept this many searches, it keeps only
# some of the unexplored: this share of all searches, or as many as each other decay gets.
_SEARCHES_KEPT_IN_FULL = 10_000
_LEAST_UNEXPLORED_SHARE = 0.05
_NEVER_EXPLORED = Draw(explore=0.0, is_explored=False, decay=None)

# Apart from the `random` module's own, which a program may seed alike in every process.
_RANDOM = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_RANDOM.seed)


class Log(SearchLog):
    """A file of searches and of what they needed, for `ranking` to fit a decay to.

    Pass it as ``log=`` to a search, and then call `needed`. It keeps no text or vector, and only
    hashes of ids. Threads and processes may share it, and a search never waits for the file or
    fails because of it.

    Parameters
    ----------
    path : path
        An SQLite file of the log's own, which the first write makes.
    explore : float
        The share of searches that rank by another decay, chosen at random. With 0 no result
        changes, but the log cannot tell whether another decay would do better.
    max_bytes : int
        The oldest searches are deleted to keep the file within this size.
    seed : int, optional
        Makes the same searches explore on every run, for tests.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        explore: float = 0.0,
        max_bytes: int = 100_000_000,
        seed: int | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or path in {"", ":memory:"}:
            raise TypeError(f'path is {shown(path)}; it must name a file, such as "log.sqlite3"')
        self._path = Path(path).expanduser().resolve()
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise ValueError(f"path is {self._path}; it must name a file in a folder that exists")
        self._explore = read_number(explore, "explore", FRACTION)
        self._keep(1.0)
        self._seed = None if seed is None else read_count(seed, "seed")
        self._random = _RANDOM if seed is None else Random(self._seed)
        self._writer = Writer(self._path, read_count(max_bytes, "max_bytes", least=_LEAST_BYTES))
        self._searches_kept = 0

    def needed(self, hits: Any, ids: Any) -> None:
        """Note which of a search's hits were needed: those that were cited or rated helpful.

        Parameters
        ----------
        hits : the search's result, or its `search_id`
            The id works later, and from any process. If the search was not logged, its id is None
            and nothing is noted.
        ids : an id, or a collection of them
            Calls for one search add up. An id that the search did not show is ignored.
        """
        search_id, memories = _read_search_id(hits), log_format.hashes(_read_memory_ids(ids))
        if search_id is None:
            return
        writer = self._writer
        writer.needs.extend([(search_id, each) for each in memories or [log_format.NO_MEMORY]])
        if not self._searches_kept:  # a worker that only takes ratings is often killed when done
            writer.flush(wait=0)
        if not writer.is_started:
            writer.start()

    def flush(self) -> None:
        """Write what is waiting. That also happens within a second, and when the process ends."""
        self._writer.flush(LOCK_WAIT_SECONDS)

    def read(self) -> LoggedHits:
        """Return the table of `hits` that `ranking` reads, with the `served` decay and `k`."""
        flush_file(self._path)
        try:
            batches = patiently(partial(log_format.read, self._path), LOCK_WAIT_SECONDS)
        except sqlite3.Error as error:
            raise ValueError(f"{self._path} cannot be read as a log: {error}") from None
        return logged_hits(batches, str(self._path))

    def __repr__(self) -> str:
        return f"Log({str(self._path)!r}, explore={self._explore})"

    def __reduce__(self) -> tuple[Any, ...]:
        explore, max_bytes = self._explore, self._writer.max_bytes
        return partial(Log, explore=explore, max_bytes=max_bytes, seed=self._seed), (self._path,)

    def draw(self, served: Decay) -> Draw | None:
        """:meta private:"""
        if self._writer.is_failing:  # exploring would cost recall and teach nothing
            return _NEVER_EXPLORED
        if (number := self._random.random()) >= self._explore:
            return self._unexplored if number < self._kept_share else None
        decay = self._random.choice(log_format.other_decays(served))
        return Draw(self._unexplored.explore, is_explored=True, decay=decay)

    def add(self, search: LoggedSearch | None) -> str:
        """:meta private:"""
        number, writer = _RANDOM.getrandbits(4 * _ID_DIGITS), self._writer
        if search is not None:
            writer.searches.append((number, search))
            if not writer.is_started:
                writer.start()
            self._searches_kept += 1
            if self._searches_kept >= _SEARCHES_KEPT_IN_FULL and self._kept_share == 1:
                unexplored = max(self._explore / len(log_format.EXPLORED), _LEAST_UNEXPLORED_SHARE)
                self._keep(min(self._explore + unexplored, 1.0))
        return number.to_bytes(_ID_DIGITS // 2).hex()

    def pass_over(self, reason: str) -> None:
        """:meta private:"""
        self._writer.warn(f"some searches are neither logged nor explored, since {reason}")

    def _keep(self, share: float) -> None:
        """Keep this share of searches, with every explored one among them.

        To a backtest they are a random sample of the searches, in which more of them explored.
        """
        self._kept_share = share
        self._unexplored = Draw(self._explore / share, is_explored=False, decay=None)


def _read_search_id(hits: Any) -> int | None:
    text = getattr(hits, "search_id", hits)
    if type(text) is dict:  # as mem0's search returns
        text = text.get("search_id", text)
    if text is None:
        return None
    if not isinstance(text, str):
        raise TypeError(
            f"hits is a {type(hits).__name__} with no search_id; pass the search's own result, "
            "not a copy or a slice, or else its search_id"
        )
    digits = text.strip().lower()
    if len(digits) != _ID_DIGITS or digits.strip("0123456789abcdef"):
        raise ValueError(f"{shown(text)} is not a search_id, which has {_ID_DIGITS} hex digits")
    return int(digits, 16)


def _read_memory_ids(ids: Any) -> list[Any]:
    if type(ids) is list and {str, int}.issuperset(map(type, ids)):
        return ids
    if hasattr(ids, "to_pylist"):
        ids = ids.to_pylist()
    is_one = isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable)
    if isinstance(ids, tuple) and len(ids) == 2:  # LangGraph's id is a namespace and a key
        is_one = isinstance(ids[0], tuple) and isinstance(ids[1], str)
    values = [ids] if is_one else list(ids)
    for id in values:
        is_hit = isinstance(id, Mapping) or hasattr(id, "adjusted_similarity")
        if is_hit or is_null(id):
            raise TypeError(f"ids holds {shown(id)}; it must list the ids of the needed hits")
    return values
