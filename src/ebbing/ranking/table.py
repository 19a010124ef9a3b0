"""`DecayTable`: a curve for each memory type."""

import dataclasses
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from ebbing.inputs.errors import listed
from ebbing.inputs.hints import Many
from ebbing.inputs.names import UNREADABLE_NAME, TypeCodes, normalize_name
from ebbing.inputs.parameters import read_choice, read_keys
from ebbing.kernels.interface import Policy
from ebbing.ranking.curves import Curve, HasPolicy, Linear, PowerLaw

_DEFAULT_CURVES = {
    "preference": Linear(rate=0.2, floor=0.8),
    "decision": Linear(rate=0.3, floor=0.7),
    "stakeholder": Linear(rate=0.3, floor=0.7),
    "campaign_outcome": Linear(rate=0.5, floor=0.6),
    "fact": Linear(rate=1.0, floor=0.5),
    "commitment": Linear(rate=2.0, floor=0.3),
    "question": Linear(rate=2.0, floor=0.3),
}
# With no type to say that a memory goes stale, age should do little more than break near ties.
_DEFAULT_UNTYPED = PowerLaw(half_life_days=7, exponent=1, floor=0.9, soft_floor=True)
# Frameworks write these as a memory's type, but they do not say whether it goes stale.
_DEFAULT_UNTYPED_NAMES = ("episodic", "message", "procedural", "semantic")


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class DecayTable(HasPolicy):
    """A decay curve for each memory type.

    Parameters
    ----------
    curves : mapping of type names to curves, optional
        By default, a `Linear` for each of seven types: print ``DecayTable()`` to see them.
    fallback : str, optional
        The type whose curve an unknown type takes. By default, ``"fact"``.
    untyped : curve, optional
        The curve of a memory whose type is null, blank or not given. By default,
        ``PowerLaw(7, exponent=1, floor=0.9, soft_floor=True)``.
    untyped_names : names, optional
        Types that take the untyped curve, unless `curves` has them. In a table with the seven
        default types these are episodic, message, procedural and semantic. Other tables have none.
    """

    curves: Mapping[str, Curve]
    fallback: str
    untyped: Curve
    untyped_names: tuple[str, ...]

    if TYPE_CHECKING:
        _overridden: frozenset[str] = dataclasses.field(init=False)

    def __init__(
        self,
        curves: Mapping[str, Curve] | None = None,
        fallback: str | None = None,
        *,
        untyped: Curve | None = None,
        untyped_names: Iterable[str] | None = None,
    ) -> None:
        untyped = _DEFAULT_UNTYPED if untyped is None else untyped
        if not isinstance(untyped, Curve):
            raise TypeError(f"untyped is {untyped!r}; it must be a curve")
        curves = _DEFAULT_CURVES if curves is None else curves
        if not isinstance(curves, Mapping):
            raise TypeError(f"curves is {curves!r}; it must map each memory type to a curve")
        for name, curve in curves.items():
            if normalize_name(name) in {"", UNREADABLE_NAME} or not isinstance(curve, Curve):
                raise TypeError(f"{name!r}: {curve!r} must be a type's name and a curve")
        normalized = read_keys(curves, "memory type", map(normalize_name, curves))
        fallback = read_choice("fact" if fallback is None else fallback, "fallback", normalized)
        names = _read_untyped_names(untyped_names, normalized)
        by_name = dict.fromkeys(names, untyped) | normalized
        shapes = {name: curve.policy.fallback for name, curve in by_name.items()}
        self._set(
            curves=MappingProxyType(normalized),
            fallback=fallback,
            untyped=untyped,
            untyped_names=names,
            policy=Policy(shapes=shapes, fallback=shapes[fallback], untyped=untyped.policy.untyped),
            _overridden=frozenset(),
        )

    def with_overrides(self, overrides: Mapping[str, Mapping[str, float]]) -> Self:
        """Return a new table with some numbers changed, as in ``{"fact": {"floor": 0.6}}``.

        The key ``"untyped"`` changes the `untyped` curve, unless a type has that name.
        """
        curves = self._overridable()
        changes = read_keys(overrides, "memory type", curves)
        for name, values in changes.items():
            keys = [field.name for field in dataclasses.fields(curves[name])]
            try:
                curves[name] = dataclasses.replace(curves[name], **read_keys(values, "key", keys))
            except (TypeError, ValueError) as error:
                raise type(error)(f"the override of {name}: {error}") from None
        untyped = self.untyped if "untyped" in self.curves else curves.pop("untyped")
        table = type(self)(curves, self.fallback, untyped=untyped, untyped_names=self.untyped_names)
        overridden = self._overridden | {name for name in changes if changes[name]}
        return table._marked(overridden)  # noqa: SLF001

    @classmethod
    def from_config(cls, config: Mapping[str, Any] | None) -> Self:
        """Apply one client's ``config["memory_config"]["decay_overrides"]``, if it has any."""
        found: Any = config
        for key in ("memory_config", "decay_overrides"):
            if found is None:
                break
            if not isinstance(found, Mapping):
                raise TypeError(f"{found!r} must be a mapping, in which to look for {key!r}")
            found = next((found[name] for name in found if normalize_name(name) == key), None)
        return cls().with_overrides({} if found is None else found)

    def encode(self, types: Many) -> TypeCodes:
        """Read a column of type names once, for calls that would otherwise each read it."""
        return TypeCodes(types)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `from_dict` turns into an equal object."""
        curves = {name: curve.to_dict() for name, curve in self.curves.items()}
        values = {"curves": curves, "fallback": self.fallback, "untyped": self.untyped.to_dict()}
        lists = {"untyped_names": list(self.untyped_names), "overridden": sorted(self._overridden)}
        return values | {key: names for key, names in lists.items() if names}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Make a table from plain data. An unknown key is refused.

        Data that has `curves` or `fallback` is a whole table, and takes no default for untyped
        memories: without `untyped` they take the fallback's curve, as when 0.2.0 saved it.
        """
        keys = [*(field.name for field in dataclasses.fields(cls)), "overridden"]
        given = read_keys(values, "DecayTable key", keys)
        curves, fallback, names = map(given.get, ("curves", "fallback", "untyped_names"))
        if isinstance(curves, Mapping):
            curves = {name: Curve.from_dict(curve) for name, curve in curves.items()}
        untyped = None if given.get("untyped") is None else Curve.from_dict(given["untyped"])
        table = cls(curves, fallback, untyped=untyped, untyped_names=names)
        if curves is not None or fallback is not None:
            untyped = untyped or table.curves[table.fallback]
            table = cls(curves, fallback, untyped=untyped, untyped_names=names or ())
        return table._marked(given.get("overridden", ()))

    def _overridable(self) -> dict[str, Curve]:
        return {**self.curves, "untyped": self.curves.get("untyped", self.untyped)}

    def _marked(self, overridden: Iterable[str]) -> Self:
        names = [read_choice(name, "memory type", self._overridable()) for name in overridden]
        self._set(_overridden=frozenset(names))
        return self

    def __hash__(self) -> int:
        return hash((frozenset(self.curves.items()), self.fallback, self.untyped))

    def __repr__(self) -> str:
        if self == DecayTable():
            return "DecayTable()"
        curves = "" if self.curves == _DEFAULT_CURVES else f"{dict(self.curves)!r}, "
        untyped = "" if self.untyped == _DEFAULT_UNTYPED else f", untyped={self.untyped!r}"
        if self.untyped_names != _read_untyped_names(None, self.curves):
            untyped += f", untyped_names={self.untyped_names!r}"
        return f"DecayTable({curves}fallback={self.fallback!r}{untyped})"

    def __str__(self) -> str:
        rows = [*self.curves.items(), ("untyped", self.untyped)]
        also = f"  (also {listed(self.untyped_names)})" if self.untyped_names else ""
        width = max(len(name) for name, _ in rows)
        return "\n".join(
            f"{name:<{width}}  {curve!r}"
            + ("  (fallback)" if name == self.fallback else "")
            + (also if curve is self.untyped and name == "untyped" else "")
            + ("  * overridden" if name in self._overridden else "")
            for name, curve in rows
        )


def _read_untyped_names(names: Any, curves: Mapping[str, Curve]) -> tuple[str, ...]:
    if names is None:
        names = _DEFAULT_UNTYPED_NAMES if _DEFAULT_CURVES.keys() <= curves.keys() else ()
    as_list = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    found = set(map(normalize_name, as_list))
    if found & {"", UNREADABLE_NAME}:
        raise TypeError(f"untyped_names is {names!r}; it must list the names of types")
    return tuple(sorted(found - curves.keys()))
