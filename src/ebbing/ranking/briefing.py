"""A briefing: what someone needs before a meeting, from any backend's hits."""

import dataclasses
import re
from itertools import islice
from math import isnan
from typing import Any, NamedTuple, Unpack

import numpy as np

from ebbing.inputs._labels import normalize_names
from ebbing.inputs.column import to_list, value_at
from ebbing.inputs.errors import listed, located
from ebbing.inputs.fields import Columns, Place
from ebbing.inputs.hints import Table
from ebbing.inputs.names import UNREADABLE_NAME, normalize_name, not_a_name
from ebbing.inputs.parameters import NOT_NEGATIVE, read_number
from ebbing.inputs.tables import Frame, Records, as_table, find_field, find_fields
from ebbing.inputs.text import printable
from ebbing.inputs.times import read_times, time_error, to_ages
from ebbing.inputs.unreadable import Unreadable
from ebbing.kernels.interface import Floats
from ebbing.ranking._hits import Hit
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import rank_table
from ebbing.ranking.top import read_k

SECTION_TYPES = ("decision", "commitment", "question", "campaign_outcome")

# What Markdown acts on anywhere in a line, and what it acts on at the start of one.
_MARKUP = r"[\\`*_\[\]<>&#|~$]|^[-+]|(?<=\d)[.)](?= |$)"


class Entry(NamedTuple):
    """One line of a briefing."""

    text: str
    item: Any
    similarity: float
    adjusted_similarity: float
    age_days: float


@dataclasses.dataclass(frozen=True)
class Briefing:
    """Lists of entries, best first. Printing gives Markdown.

    Each entry has `text`, the caller's own `item`, `similarity`, `adjusted_similarity` and
    `age_days`. `completed` is in order of completion, latest first, and has no decay.
    `baseline` is the one that the ranking used.
    """

    key_decisions: list[Entry]
    action_items: list[Entry]
    open_questions: list[Entry]
    campaign_context: list[Entry]
    completed: list[Entry]
    baseline: float = 0.0

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """Return each list as dicts of text and numbers, without the items."""
        return {
            section: [
                {k: v for k, v in entry._asdict().items() if k != "item"} for entry in entries
            ]
            for section, entries in vars(self).items()
            if section != "baseline"
        }

    def to_markdown(self) -> str:
        """Return a heading and a list for each section that has entries. Their text stays text."""
        sections = {
            "Key decisions": _bullets("-", self.key_decisions),
            "Action items": _bullets("- [ ]", self.action_items)
            + _bullets("- [x]", self.completed),
            "Open questions": _bullets("-", self.open_questions),
            "Campaign context": _bullets("-", self.campaign_context),
        }
        return "\n\n".join(
            "\n".join([f"## {title}", *lines]) for title, lines in sections.items() if lines
        )

    __str__ = to_markdown


def briefing(
    hits: Table,
    *,
    k: int = 5,
    text: Place = "text",
    completed_at: Place = "completed_at",
    completed_days: float = 14,
    **options: Unpack[Keywords],
) -> Briefing:
    """Sort hits into decisions, commitments, questions and campaign outcomes, each with decay.

    Parameters
    ----------
    k : int
        The most entries in a section. Fresher commitments push stale ones out.
    text, completed_at : str, callable or None
        Where those fields are, as in `Columns`.
    completed_days : float
        Commitments completed this recently follow the open ones. Other completed hits are left out.
    **options
        Those of `rerank`. What it drops is in no section.
    """
    k = read_k(k)
    recent_days = read_number(completed_days, "completed_days", NOT_NEGATIVE)
    checked = Options(**options)
    columns = checked.columns
    if columns.memory_type is None or text is None:
        raise ValueError("a briefing needs each hit's memory_type and text; neither may be None")
    table = as_table(hits)
    types = _types(table, columns)
    texts = _texts(table, text)
    days_done = _days_since_completed(table, completed_at, checked)
    items = table.records if isinstance(table, Records) else table.rows(range(len(table)))

    # Each hit's item is its row number.
    ranked = rank_table(Records(items, list(range(len(items)))), None, checked)

    def entry(hit: Hit, score: float) -> Entry:
        row = hit.item
        return Entry(_words(texts[row], row), items[row], hit.similarity, score, hit.age_days)

    def open_entries(name: str) -> list[Entry]:
        if name not in types:
            return []
        hits = (hit for hit in ranked if types[hit.item] == name and isnan(days_done[hit.item]))
        return [entry(hit, hit.adjusted_similarity) for hit in islice(hits, k)]

    recent = (days_done <= recent_days).nonzero()[0].tolist()
    done = {row for row in recent if types[row] == "commitment"}
    completed = [hit for hit in ranked if hit.item in done] if done else []
    completed.sort(key=lambda hit: days_done[hit.item])
    return Briefing(
        key_decisions=open_entries("decision"),
        action_items=open_entries("commitment"),
        open_questions=open_entries("question"),
        campaign_context=open_entries("campaign_outcome"),
        completed=[entry(hit, hit.similarity) for hit in completed[:k]],
        baseline=ranked.baseline,
    )


def _types(table: Records | Frame, columns: Columns) -> tuple[str, ...]:
    found = find_fields(table, columns, ("memory_type",))
    values = to_list(found.get("memory_type", [None] * len(table)))
    names = normalize_names(values, normalize_name)
    if UNREADABLE_NAME in names:
        row = names.index(UNREADABLE_NAME)
        raise not_a_name("memory_type", row, values[row])
    return names


def _days_since_completed(table: Records | Frame, place: Any, options: Options) -> Floats:
    column = None if place is None else find_field(table, place, "completed_at")
    if column is None:  # one user's hits may happen to hold nothing that is completed
        return np.full(len(table), np.nan)
    unit, zone = options.columns.unit, options.columns.zone
    days, bad_row = to_ages(read_times(column, unit, zone), options.now)
    if bad_row >= 0:
        raise time_error("completed_at", bad_row, value_at(column, bad_row), unit)
    return days


def _words(text: Any, row: int) -> str:
    if isinstance(text, Unreadable):
        raise ValueError(located("text", row, text))
    return "" if text is None else str(text)


def _texts(table: Records | Frame, place: Any) -> list[Any]:
    if (column := find_field(table, place, "text")) is not None:
        return to_list(column)
    if len(table):
        raise ValueError(
            f"no row has {place!r}. The fields there are: {listed(table.names())}. Pass text='...'"
        )
    return []


def _bullets(marker: str, entries: list[Entry]) -> list[str]:
    lines = (printable(" ".join(entry.text.split())) for entry in entries)
    return [f"{marker} " + re.sub(_MARKUP, r"\\\g<0>", line) for line in lines]
