"""`Columns`: where a table keeps each field."""

import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from ebbing.inputs._records import Finder
from ebbing.inputs.parameters import Parameters, read_choice, read_keys
from ebbing.inputs.text import fold_text
from ebbing.inputs.times import read_unit
from ebbing.inputs.zones import read_zone, zone_name

# A place is how a user says where a field is, and a path is the steps that are followed to it.
Place: TypeAlias = str | int | Callable[[Any], Any] | None
Path: TypeAlias = tuple[str | int, ...]

MAX_STEPS = 32


class Wanted:
    """Some fields, made ready to be looked for in any table."""

    def __init__(self, paths: Mapping[str, Sequence[Path]]) -> None:
        self.fields = tuple(paths)
        self.paths = paths
        self.finder = Finder(paths)
        # These have no path: they are functions, or ids of several parts.
        self.indirect = tuple(field for field in paths if not paths[field])

    @staticmethod
    @lru_cache(256)
    def one_field(field: str, *paths: Path) -> "Wanted":
        return Wanted({field: paths})


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Columns(Parameters):
    """Where each field lives, and how to read times.

    A field is a key, an attribute, a position, a dotted path such as ``"metadata.created"``, or
    a function of one row. ``None`` says that there is no such field.

    Parameters
    ----------
    id : place, or tuple of places
        Several places, such as ``("prefix", "key")``, give tuples as ids.
    owner : place, optional
        The tenant or user to whom a memory belongs.
    subject : place, optional
        What a memory is about. Of the hits that share a subject, ranking keeps the newest.
    weight : place, optional
        A number from 0 to 1 that multiplies a hit's score above the baseline. A null is 1.
    stability : place, optional
        A number above 0 that divides a hit's age. A null is 1.
    group : place, optional
        The conversation or document that a hit comes from, for `max_per_group`.
    embedding : place, optional
        A hit's vector, for `max_overlap`.
    unit : {"s", "ms", "us", "ns"}
        The unit of epoch numbers.
    tz : tzinfo or str
        The zone of times that carry none.
    """

    id: Place | tuple[Place, ...] = "id"
    similarity: Place = "similarity"
    memory_type: Place = "memory_type"
    created_at: Place = "created_at"
    updated_at: Place = "updated_at"
    access_count: Place = "access_count"
    last_accessed_at: Place = "last_accessed_at"
    salience: Place = "salience"
    pinned: Place = "pinned"
    tier: Place = "tier"
    evicted_at: Place = "evicted_at"
    importance: Place = None
    distinct_actors: Place = None
    expires_at: Place = None
    superseded: Place = None
    due_at: Place = None
    owner: Place = None
    subject: Place = None
    weight: Place = None
    stability: Place = None
    group: Place = None
    embedding: Place = None
    unit: str = "s"
    tz: tzinfo | str = dataclasses.field(default=UTC, hash=False)  # Not every zone hashes.

    if TYPE_CHECKING:
        zone: tzinfo = dataclasses.field(init=False)
        paths: dict[str, Path] = dataclasses.field(init=False)
        claimed: frozenset[str] = dataclasses.field(init=False)  # every path, dotted and folded
        _wanted: dict[tuple[str, ...], Wanted] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        paths: dict[str, Path] = {}
        places = {field: getattr(self, field) for field in FIELDS}
        if isinstance(places["id"], tuple | list):
            self._set(id=_read_parts(places.pop("id")))
        for field, place in places.items():
            if possible := possible_paths(place, field):
                paths[field] = possible[0]
        zone = read_zone(self.tz)
        self._set(unit=read_unit(self.unit), tz=zone, zone=zone, paths=paths, _wanted={})
        every_path = [path for field in paths for path in self.paths_to(field)]
        self._set(claimed=frozenset(fold_text(".".join(map(str, path))) for path in every_path))

    @classmethod
    def only(cls, *fields: str, **places: Any) -> Self:
        """Describe a table that has `id` and just these fields. Every other field is None.

        `fields` lie under their own names, and `places` are the keywords of `Columns`, as in
        ``Columns.only("updated_at", pinned="is_pinned", unit="ms")``.
        """
        named = [read_choice(field, "field", FIELDS) for field in ("id", *fields)]
        given = read_keys(places, "field", [*FIELDS, *sorted(_SETTINGS)])
        return cls.from_dict(dict.fromkeys(FIELDS) | {field: field for field in named} | given)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `from_dict` turns into an equal object."""
        parts = {"id": list(self.id)} if isinstance(self.id, tuple) else {}
        return super().to_dict() | parts | {"tz": zone_name(self.zone)}

    def paths_to(self, field: str) -> list[Path]:
        """Return the paths along which a field may lie. A row takes the first that is not null.

        A field that is left at its default name may also lie beside a nested `created_at` or
        `memory_type`, since backends keep a memory's own fields together in its metadata.
        """
        if field not in self.paths:
            return []
        if getattr(self, field) != field or field in {"id", "similarity"}:
            return possible_paths(getattr(self, field), field)
        parents = [self.paths.get(other, ())[:-1] for other in ("created_at", "memory_type")]
        return [(*parent, field) for parent in dict.fromkeys([(), *parents])]

    def wanted(self, fields: tuple[str, ...]) -> Wanted:
        """Return those of `fields` that are not None, ready to be looked for in a table."""
        if (wanted := self._wanted.get(fields)) is None:
            paths = {f: self.paths_to(f) for f in fields if getattr(self, f) is not None}
            wanted = self._wanted[fields] = Wanted(paths)
        return wanted

    def __repr__(self) -> str:
        defaults = Columns().to_dict()
        changed = [f"{k}={v!r}" for k, v in self.to_dict().items() if v != defaults[k]]
        return f"Columns({', '.join(changed)})"


_SETTINGS = {"unit", "tz"}
FIELDS = tuple(field.name for field in dataclasses.fields(Columns) if field.name not in _SETTINGS)


def possible_paths(place: object, field: str) -> list[Path]:
    """Return the paths that a place may mean, since its dots may be part of one name.

    A function has none, and nor has None.
    """
    if isinstance(place, str) and place:
        if place.count(".") >= MAX_STEPS:
            raise ValueError(f"{field} is a path of over {MAX_STEPS} steps, which is the limit")
        steps = tuple(sys.intern(step) for step in place.split("."))
        return [steps, (place,)] if steps[1:] else [steps]
    if type(place) is int:
        return [(place,)]
    if place is None or callable(place):
        return []
    raise TypeError(f"{field} is {place!r}; it must be a name, a position, a function or None")


def _read_parts(parts: Any) -> tuple[Place, ...]:
    if not parts or None in parts:
        raise ValueError(f"id is {parts!r}; it must list one place or more, and no None")
    for part in parts:
        possible_paths(part, "id")
    return tuple(parts)


def require_columns(columns: object) -> Columns:
    if not isinstance(columns, Columns):
        raise TypeError(f"columns is {columns!r}; it must be a Columns(...)")
    return columns
