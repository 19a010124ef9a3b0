"""Finds the keys under which one document, a dict, holds a field. Reads and writes share them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ebbing.inputs.column import is_null
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns
from ebbing.inputs.text import fold_text
from ebbing.inputs.unreadable import AMBIGUOUS, Unreadable, parse_json

Document: TypeAlias = dict[str, Any]
Keys: TypeAlias = tuple[str, ...]  # the way to a value, through nested dicts

_ABSENT = object()


def matching_keys(name: Any, keys: Collection[Any]) -> list[Any]:
    """Return the key that equals `name` or, if there is none, every respelling of it.

    A respelling differs in letter case or outer spaces. With two of them, the name is ambiguous.
    """
    return [name] if name in keys else _spellings(name, keys)


def keys_to(document: Document, columns: Columns, field: str) -> Keys:
    """Return the keys from which a field is read or, if it is absent, those to write it under."""
    if not isinstance(place := getattr(columns, field), str):
        raise ValueError(f"{field} is {place!r}; to be written, it must be a key or a dotted path")
    followed = [_follow(document, path) for path in columns.paths_to(field)]
    present = [(keys, value) for keys, value in followed if value is not _ABSENT]
    filled = [(keys, value) for keys, value in present if not is_null(value)]
    keys, _ = (filled or present or followed)[0]
    return keys


def value_under(document: Document, keys: Sequence[str]) -> Any:
    """Return the value that the keys lead to, or None."""
    _, value = _follow(document, keys)
    return None if value is _ABSENT else value


def value_of(document: Document, columns: Columns, field: str) -> Any:
    """Return a field's value. It is None too if `columns` gives no key or path for the field."""
    has_keys = isinstance(getattr(columns, field), str)
    return value_under(document, keys_to(document, columns, field)) if has_keys else None


def changes_for(document: Document, columns: Columns, values: Mapping[str, Any]) -> dict[Keys, Any]:
    """Turn new values for fields into new values for the document's own keys.

    None clears every spelling of a field, since one that was left would be read in its place.
    """
    changes: dict[Keys, Any] = {}
    for field, value in values.items():
        targets = [keys_to(document, columns, field)]
        if value is None:
            paths = columns.paths_to(field)
            targets = [keys for path in paths for keys in _all_keys(document, path)] or targets
        for keys in targets:
            _require_dicts(document, keys, f"{field} is {getattr(columns, field)!r}")
            changes[keys] = value
    return changes


def patch_of(document: Document, changes: Mapping[Keys, Any]) -> Document:
    """Return new values for top-level keys. Nested dicts are copied, with their changes made."""
    patch: Document = {}
    for (key, *rest), value in changes.items():
        if rest:
            inner = patch.get(key, document.get(key)) or {}
            patch[key] = patched(inner, patch_of(inner, {tuple(rest): value}))
        else:
            patch[key] = value
    return patch


def patched(document: Document, patch: Document) -> Document:
    """Return a copy with the patch's values, and without the keys that it sets to None."""
    return {k: v for k, v in (document | patch).items() if v is not None or k not in patch}


def _spellings(name: Any, keys: Collection[Any]) -> list[str]:
    folded = fold_text(name) if isinstance(name, str) else None
    return [key for key in keys if isinstance(key, str) and fold_text(key) == folded]


def _parsed(value: Any) -> Any:
    return parse_json(value) if isinstance(value, str | bytes) else value


def _follow(document: Document, path: Sequence[Any]) -> tuple[Keys, Any]:
    """Return a path as the document spells it, and the value at its end."""
    keys = []
    value: Any = document
    for step in path:
        outer = _parsed(value)
        matches = matching_keys(step, outer) if isinstance(outer, Mapping) else []
        keys.append(matches[0] if len(matches) == 1 else step)
        if matches:
            value = AMBIGUOUS if matches[1:] else outer[matches[0]]
        else:
            value = outer if isinstance(outer, Unreadable) else _ABSENT
    return tuple(keys), value


def _all_keys(value: Any, path: Sequence[Any]) -> Iterator[Keys]:
    """Yield every spelling of a path that leads to a value."""
    if not path:
        yield ()
    elif isinstance(outer := _parsed(value), Mapping):
        for key in _spellings(path[0], outer):
            yield from ((key, *rest) for rest in _all_keys(outer[key], path[1:]))


def _require_dicts(document: Document, keys: Keys, start_of_error: str) -> None:
    for depth in range(1, len(keys)):
        if not isinstance(outer := value_under(document, keys[:depth]), dict | None):
            raise ValueError(
                f"{start_of_error}, but {keys[depth - 1]} is {shown(outer)}, not a dict; "
                "name a key of its own for it"
            )
