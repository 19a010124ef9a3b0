"""What reaches the terminal: errors in the command's own terms, and no control characters."""

import json

from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.parameters import without_non_finite
from ebbing.inputs.text import printable
from ebbing.inputs.times import WrongUnit
from ebbing.settings import as_toml
from ebbing.sweep.backend import RepeatedIds
from ebbing.sweep.summary import Wording


def describe_error(error: Exception) -> str:
    if isinstance(error, AbsentFields):
        section = ", ".join(as_toml({"columns": error.guesses()}).splitlines()[1:])
        return error.message(
            f"Under [columns] in the settings file, put {section}", nothing="false"
        )
    if isinstance(error, WrongUnit):
        return f'{error.problem}; under [columns] in the settings file, put unit = "{error.unit}"'
    if isinstance(error, RepeatedIds):
        return error.message(id_with_parts='id = ["tenant", "id"]', match="--match")
    cause = getattr(error, "orig", None) or error  # SQLAlchemy's wrapper quotes the statement
    return str(cause.args[0] if isinstance(cause, KeyError) else cause).strip()


WORDING = Wording(
    release="--max-evict-fraction 1",
    calendar="idle_days = false under [sweep] in the settings file",
    error=describe_error,
)


def as_text(value: object) -> str:
    """Spell an id so that it can be given back. Bytes are spelled as PostgreSQL does."""
    return rf"\x{value.hex()}" if isinstance(value, bytes) else str(value)


def as_json(value: object) -> str:
    """JSON has no infinity, so an endless wait is null."""
    return json.dumps(without_non_finite(value), default=as_text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
