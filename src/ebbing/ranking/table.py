"""`DecayTable`: a curve for each memory type."""

import dataclasses
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from ebbing.inputs.hints import Many
from ebbing.inputs.names import UNREADABLE_NAME, TypeCodes, normalize_name
from ebbing.inputs.parameters import read_choice, read_keys
from ebbing.kernels.interface import Policy
from ebbing.ranking.curves import Curve, Exponential, HasPolicy, Linear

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
_DEFAULT_UNTYPED = Exponential(half_life_days=90, floor=0.9)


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
        ``Exponential(90, floor=0.9)``.
    """

    curves: Mapping[str, Curve]
    fallback: str
    untyped: Curve

    if TYPE_CHECKING:
        _overridden: frozenset[str] = dataclasses.field(init=False)

    def __init__(
        self,
        curves: Mapping[str, Curve] | None = None,
        fallback: str | None = None,
        *,
        untyped: Curve | None = None,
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
        shapes = {name: curve.policy.fallback for name, curve in normalized.items()}
        self._set(
            curves=MappingProxyType(normalized),
            fallback=fallback,
            untyped=untyped,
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
        table = type(self)(curves, self.fallback, untyped=untyped)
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
        marks = {"overridden": sorted(self._overridden)} if self._overridden else {}
        untyped = self.untyped.to_dict()
        return {"curves": curves, "fallback": self.fallback, "untyped": untyped, **marks}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Make a table from plain data. An unknown key is refused.

        Data that has `curves` or `fallback` but no `untyped` gives untyped memories the fallback's
        curve, since that is how versions 0.1.0 and 0.2.0 saved such a table.
        """
        given = read_keys(values, "DecayTable key", ["curves", "fallback", "untyped", "overridden"])
        curves = given.get("curves")
        if isinstance(curves, Mapping):
            curves = {name: Curve.from_dict(curve) for name, curve in curves.items()}
        untyped = None if given.get("untyped") is None else Curve.from_dict(given["untyped"])
        table = cls(curves, given.get("fallback"), untyped=untyped)
        if untyped is None and (curves is not None or given.get("fallback") is not None):
            table = cls(curves, table.fallback, untyped=table.curves[table.fallback])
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
        return f"DecayTable({curves}fallback={self.fallback!r}{untyped})"

    def __str__(self) -> str:
        rows = [*self.curves.items(), ("untyped", self.untyped)]
        width = max(len(name) for name, _ in rows)
        return "\n".join(
            f"{name:<{width}}  {curve!r}"
            + ("  (fallback)" if name == self.fallback else "")
            + ("  * overridden" if name in self._overridden else "")
            for name, curve in rows
        )
