"""`Match`: the values that a caller asks some columns, or keys in their JSON, to have."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from ebbing.inputs.errors import listed, shown
from ebbing.sql.catalog import Catalog, Location
from ebbing.sql.dialects.base import Condition, Raw


class Match:
    """A statement that was built with one match serves any of that `shape`, given `parameters`."""

    def __init__(self, catalog: Catalog, match: Any) -> None:
        if match is not None and not isinstance(match, Mapping):
            raise TypeError(f"match is {match!r}; it must map column names to values")
        self._catalog = catalog
        self.parameters: dict[str, Any] = {}
        # The parameters that hold the spellings of each value. A null has none.
        self._names: dict[Location, tuple[str, ...]] = {}
        for given, value in (match or {}).items():
            location = self._locate(given)
            if isinstance(value, list | tuple | set | Mapping | sa.ClauseElement):
                raise TypeError(f"match[{given!r}] is {shown(value)}; it must be one value")
            in_json = bool(location.path)
            forms = (
                [] if value is None else catalog.spellings(location.column, value, in_json=in_json)
            )
            named = {
                f"ebbing_match_{n}": form for n, form in enumerate(forms, len(self.parameters))
            }
            self._names[location] = tuple(named)
            self.parameters |= named
        self.shape = tuple(self._names.items())

    @property
    def fixed_columns(self) -> set[str]:
        """The columns that have one value in all the rows that match."""
        return {at.column for at, names in self._names.items() if names and not at.path}

    def conditions(self) -> list[Condition]:
        conditions: list[Condition] = []
        for location, names in self._names.items():
            stored = self._catalog.value_at(location)
            # Each is bound alone, since a bound list cannot be in a statement run for many rows.
            forms = [sa.bindparam(name, self.parameters[name], Raw()) for name in names]
            conditions.append(stored.in_(forms) if forms else stored.is_(None))
        return conditions

    def _locate(self, given: Any) -> Location:
        if not isinstance(given, str):
            raise TypeError(f"a key of match is {given!r}; it must be a column's name, or a path")
        if (location := self._catalog.locate(given)) is None or location in self._names:
            raise ValueError(
                f"match names {given!r}; name each once, of: {listed(self._catalog.described)}"
            )
        return location
