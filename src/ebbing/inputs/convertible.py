"""Gets a datetime from an object that offers one, as Neo4j's and protobuf's times do."""

import re
from collections.abc import Callable
from datetime import UTC, date
from functools import lru_cache
from inspect import signature
from operator import attrgetter, methodcaller
from typing import Any

# Matched in lower case without underscores: to_pydatetime, ToDatetime, datetime, to_native.
_CONVERSION = r"(to|as)?(py)?datetime|tonative|tostdlib|aspy"


def offered_time(value: Any) -> date | None:
    """Return the datetime or date that a value converts itself to, if it does."""
    kind: type = type(value)
    if (convert := _conversion(kind)) is None:
        return None
    try:
        result = convert(value)
    except Exception:  # noqa: BLE001 - each library has its own error for a time out of range
        return None
    return result if isinstance(result, date) else None


@lru_cache(64)
def _conversion(kind: type) -> Callable[[Any], Any] | None:
    for name in dir(kind):
        if name.startswith("_") or not re.fullmatch(_CONVERSION, name.replace("_", "").lower()):
            continue
        method = getattr(kind, name)
        if not callable(method):
            return attrgetter(name)
        # A method that can be given a zone would, without one, drop the zone that it knows.
        takes_zone = hasattr(method, "__code__") and "tzinfo" in signature(method).parameters
        return methodcaller(name, tzinfo=UTC) if takes_zone else methodcaller(name)
    return None
