"""The log's file: an SQLite table in which each row is a batch of searches and needs."""

import json
import math
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.names import UNREADABLE_NAME, read_name_field
from ebbing.ranking.curves import Exponential, PowerLaw
from ebbing.ranking.policy import Decay
from ebbing.ranking.search_log import LoggedSearch

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"EbbL")
# No decay shows the old hits that a served curve hides. The gentle curve shows what is fairly new
# and close. The steep one has no floor, so it favours the newer of two hits at any age.
EXPLORED = (None, Exponential(30, floor=0.7), PowerLaw(14, exponent=1, floor=0))

SEARCH = np.dtype(
    [
        ("id", "<u8"),
        ("asked_at", "<f8"),  # an instant
        ("setting", "<u4"),  # a position in the batch's `settings`
        ("baseline", "<f8"),  # NaN is to be estimated from the hits
        ("owner", "<u4"),  # a hash
        ("closest", "<u4"),  # a hash of the most similar hit's id
        ("hits", "<u4"),  # how many rows of `hits` are its own
        ("shown", "<u4"),  # and how many of `shown`
    ]
)
# `days` is NaN for a hit that a rule dropped, and `type` is a position in the batch's `types`.
HIT = np.dtype([("similarity", "<f8"), ("days", "<f8"), ("type", "<u4")])
WEIGHT = np.dtype("<f8")
SHOWN = np.dtype([("row", "<u4"), ("memory", "<u4")])  # a row of its search, and a hash of its id
NEED = np.dtype([("search", "<u8"), ("memory", "<i8")])
# Each call of `needed` adds a need of this memory, so that a call with no ids leaves a trace.
NO_MEMORY = -1


class Batch(NamedTuple):
    """A row of the file. The bytes are arrays of the types above."""

    settings: str  # JSON: a list of {"k", "decays", "chances"}, with the served decay first
    types: str  # JSON: a list of names
    searches: bytes
    hits: bytes
    weights: bytes  # one for each hit, or none if no search has weights
    shown: bytes
    needs: bytes

    @property
    def size(self) -> int:
        return sum(map(len, self))


def other_decays(served: Decay) -> list[Decay]:
    """Return the decays among which an exploring search chooses evenly."""
    return [decay for decay in EXPLORED if decay != served]


def hashes(ids: Iterable[Any]) -> list[int]:
    """Hash ids by their text, so that one that has been through JSON or a URL still matches."""
    return [
        crc32((id if type(id) is str else _as_text(id)).encode("utf-8", "surrogatepass"))
        for id in ids
    ]


def _as_text(id: Any) -> str:
    if isinstance(id, tuple | list):
        return "\0".join(map(_as_text, id))
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def batch_of_needs(needs: list[tuple[int, int]]) -> Batch:
    return Batch("[]", "[]", b"", b"", b"", b"", np.array(needs, NEED).tobytes())


def batch_of_searches(ids: Sequence[int], searches: Sequence[LoggedSearch]) -> Batch:
    """Work on whole fields at a time, since this time counts against the searches."""
    field = dict(zip(LoggedSearch._fields, zip(*searches, strict=True), strict=True))
    keys = list(zip(map(id, field["served"]), field["explore"], field["k"], strict=True))
    examples = dict(zip(keys, searches, strict=True))
    number = {key: position for position, key in enumerate(examples)}
    sizes = [len(each) // 8 for each in field["similarity"]]

    rows = np.empty(len(ids), SEARCH)
    rows["id"], rows["asked_at"], rows["baseline"] = ids, field["asked_at"], field["baseline"]
    rows["setting"] = [number[key] for key in keys]
    rows["owner"], rows["closest"] = hashes(field["owner"]), hashes(field["closest_id"])
    rows["hits"], rows["shown"] = sizes, list(map(len, field["shown_ids"]))

    hits = np.zeros(sum(sizes), HIT)
    hits["similarity"] = _joined(field["similarity"])
    hits["days"] = np.where(_joined(field["standing"]) > 0, _joined(field["days"]), math.nan)
    names = [""]
    if any(field["types"]):
        labels: list[Any] = []
        for types, size in zip(field["types"], sizes, strict=True):
            labels += types or [None] * size
        codes, found = read_name_field(labels)
        names += ["" if name == UNREADABLE_NAME else name for name in found]
        hits["type"] = np.asarray(codes) + 1
    weights = b""
    if any(field["weight"]):
        pairs = zip(field["weight"], sizes, strict=True)
        given = _joined([each or np.ones(size).tobytes() for each, size in pairs])
        weights = given.astype(WEIGHT).tobytes()

    shown = np.empty(int(rows["shown"].sum()), SHOWN)
    shown["row"] = _joined(field["shown_rows"], np.int64)
    shown["memory"] = hashes(chain.from_iterable(field["shown_ids"]))
    return Batch(
        settings=json.dumps(list(map(_setting, examples.values()))),
        types=json.dumps(names),
        searches=rows.tobytes(),
        hits=hits.tobytes(),
        weights=weights,
        shown=shown.tobytes(),
        needs=b"",
    )


def _joined(arrays: Iterable[bytes], dtype: Any = np.float64) -> NDArray[Any]:
    return np.frombuffer(b"".join(arrays), dtype)


def _setting(search: LoggedSearch) -> dict[str, Any]:
    others = other_decays(search.served) if search.explore else []
    return {
        "k": search.k,
        "decays": [decay and decay.to_dict() for decay in [search.served, *others]],
        "chances": [1 - search.explore, *[search.explore / len(others) for _ in others]],
    }


def append(path: Path, batches: Sequence[Batch], max_bytes: int) -> None:
    """Add batches, making the file if need be, and delete the oldest until it fits `max_bytes`."""
    with _connected(path, "rwc") as db:
        if not _pragma(db, "page_count"):
            db.execute("PRAGMA auto_vacuum = FULL")  # so that the file can shrink
        db.execute("BEGIN IMMEDIATE")
        if _is_new(db, path):
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")
            db.execute(f"CREATE TABLE batches (id INTEGER PRIMARY KEY, {', '.join(Batch._fields)})")
        max_pages = max_bytes // _pragma(db, "page_size")
        for batch in batches:
            db.execute(f"INSERT INTO batches VALUES (NULL{', ?' * len(batch)})", batch)
            while _pragma(db, "page_count") - _pragma(db, "freelist_count") > max_pages:
                oldest = "DELETE FROM batches WHERE id = (SELECT min(id) FROM batches)"
                if not db.execute(oldest).rowcount:
                    break
        db.execute("COMMIT")


def read(path: Path) -> list[Batch]:
    """Return every batch, oldest first."""
    if not path.exists():
        return []
    with _connected(path, "rw") as db:  # SQLite falls back to reading if it may not write
        db.execute("BEGIN")
        if _is_new(db, path):
            return []
        rows = db.execute(f"SELECT {', '.join(Batch._fields)} FROM batches ORDER BY id")
        return list(map(Batch._make, rows))


def is_locked(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _is_new(db: sqlite3.Connection, path: Path) -> bool:
    """Refuse a file that is neither empty nor a log of this version."""
    if _pragma(db, "application_id") != _APPLICATION_ID:
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise ValueError(f"{path} is some other database; give the log a file of its own")
        return True
    if (version := _pragma(db, "user_version")) != VERSION:
        raise ValueError(f"{path} is a log of version {version}; upgrade Ebbing to use it")
    return False


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


# A child that inherited an open connection would find the file locked for ever, so a fork waits
# until none is open. For that reason a connection gives up quickly on a locked file.
_NO_FORK = threading.RLock()
_BUSY_SECONDS = 0.05
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_NO_FORK.acquire,
        after_in_parent=_NO_FORK.release,
        after_in_child=_NO_FORK.release,
    )


@contextmanager
def _connected(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Open the file afresh each time, so that one that was deleted or replaced is noticed."""
    uri = f"{path.as_uri()}?mode={mode}"
    with (
        _NO_FORK,
        closing(sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)) as db,
    ):
        yield db
