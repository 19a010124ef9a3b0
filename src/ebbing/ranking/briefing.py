"""A briefing: what someone needs before a meeting, from any backend's hits."""

import dataclasses
import re
from collections.abc import Iterable
from datetime import datetime
from math import isfinite, isnan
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
from ebbing.inputs.times import as_datetime, instants_of, time_error
from ebbing.inputs.unreadable import Unreadable
from ebbing.kernels.interface import MICROS_PER_DAY, UNREADABLE, Floats
from ebbing.ranking._hits import Hit, hits_of
from ebbing.ranking.explaining import Dropped, dropped_hits
from ebbing.ranking.fusion import Fused
from ebbing.ranking.limiting import Limiter
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.scoring import score_hits
from ebbing.ranking.top import read_k

SECTION_TYPES = ("decision", "commitment", "question", "campaign_outcome")
_USUAL_K = 5

# What Markdown acts on anywhere in a line, and what it acts on at the start of one.
_MARKUP = r"[\\`*_\[\]<>&#|~$]|^[-+]|(?<=\d)[.)](?= |$)"


class _EntryFields(NamedTuple):
    text: str
    item: Any
    similarity: float
    adjusted_similarity: float
    age_days: float


class Entry(_EntryFields):
    """One line of a briefing."""

    created_at: datetime | None = None  # in the zone of the `Columns`
    _hit: Hit | None = None

    def explain(self) -> str:
        """As `Hit.explain`."""
        if self._hit is None:
            return f"Similarity {self.similarity:.3g}. It is completed, so it does not decay."
        return self._hit.explain()


@dataclasses.dataclass(frozen=True)
class Briefing:
    """Lists of entries, best first. Printing gives Markdown.

    Each entry has `text`, the caller's own `item`, `similarity`, `adjusted_similarity`,
    `age_days`, `created_at` and `explain()`. `completed` is in order of completion, latest first,
    and has no decay. `baseline` is the one that the ranking used.
    """

    key_decisions: list[Entry]
    action_items: list[Entry]
    open_questions: list[Entry]
    campaign_context: list[Entry]
    completed: list[Entry]
    baseline: float = 0.0

    @property
    def dropped(self) -> list[Dropped]:
        """As `Reranked.dropped`."""
        removed: Iterable[Dropped] = vars(self).get("_dropped", ())
        return list(removed)

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """Return each list as dicts of text and numbers, without the items."""
        return {
            section: [
                {k: v for k, v in entry._asdict().items() if k != "item"} for entry in entries
            ]
            for section, entries in vars(self).items()
            if section not in {"baseline", "_dropped"}
        }

    def to_markdown(self, *, dates: bool = False) -> str:
        """Return a heading and a list for each section that has entries. Their text stays text.

        With `dates`, each entry starts with the day on which it was created.
        """
        sections = {
            "Key decisions": _bullets("-", self.key_decisions, dates),
            "Action items": _bullets("- [ ]", self.action_items, dates)
            + _bullets("- [x]", self.completed, dates),
            "Open questions": _bullets("-", self.open_questions, dates),
            "Campaign context": _bullets("-", self.campaign_context, dates),
        }
        return "\n\n".join(
            "\n".join([f"## {title}", *lines]) for title, lines in sections.items() if lines
        )

    __str__ = to_markdown


def briefing(
    hits: Table,
    *,
    k: int | None = None,
    text: Place = "text",
    completed_at: Place = "completed_at",
    completed_days: float = 14,
    **options: Unpack[Keywords],
) -> Briefing:
    """Sort hits into decisions, commitments, questions and campaign outcomes, each with decay.

    Parameters
    ----------
    k : int, optional
        The most entries in a section: by default 5, or no limit under a `budget`. Fresher
        commitments push stale ones out.
    text, completed_at : str, callable or None
        Where those fields are, as in `Columns`.
    completed_days : float
        Commitments completed this recently follow the open ones. Other completed hits are left out.
    **options
        Those of `rerank`. What it drops is in no section. The sections share one `budget`,
        `max_per_group` and `max_overlap`, and open entries come before completed ones.
    """
    if k is not None:
        k = read_k(k)
    elif options.get("budget") is None:
        k = _USUAL_K
    recent_days = read_number(completed_days, "completed_days", NOT_NEGATIVE)
    if isinstance(hits, Fused):
        options.setdefault("columns", hits.columns)
    checked = Options(**options)
    if checked.log is not None:
        checked.log.pass_over("they are briefings")
    columns = checked.columns
    if columns.memory_type is None or text is None:
        raise ValueError("a briefing needs each hit's memory_type and text; neither may be None")
    table = as_table(hits)
    types = _types(table, columns)
    texts = _texts(table, text)
    days_done = _days_since_completed(
        table, completed_at, checked, options.get("as_of") is not None
    )
    if isinstance(table, Frame):
        table = Records(table.rows(range(len(table))))
    ranked, scoring = score_hits(table, None, checked)
    hit_of = dict(zip(ranked.ids.tolist(), hits_of(table.items, ranked, scoring), strict=True))

    recent = (days_done <= recent_days).nonzero()[0].tolist()
    done = {row for row in recent if types[row] == "commitment"}
    days = days_done.tolist()
    candidates = [row for row in hit_of if types[row] in SECTION_TYPES and isnan(days[row])]
    candidates += sorted([row for row in hit_of if row in done], key=days.__getitem__)

    standing, limits = scoring.judged.standing, checked.limits
    limiter = None if limits is None else Limiter(table, limits, columns, standing)
    sections: dict[str, list[Entry]] = {name: [] for name in (*SECTION_TYPES, "completed")}
    for row in candidates:
        section = sections["completed" if row in done else types[row]]
        if len(section) != k and (limiter is None or limiter.admit(row)):
            hit = hit_of[row]
            score = hit.similarity if row in done else hit.adjusted_similarity
            entry = Entry(_words(texts[row], row), hit.item, hit.similarity, score, hit.age_days)
            entry._hit = None if row in done else hit  # noqa: SLF001
            if isfinite(created := scoring.facts.created_at.item(row)):
                entry.created_at = as_datetime(created).astimezone(columns.zone)
            section.append(entry)
    result = Briefing(
        key_decisions=sections["decision"],
        action_items=sections["commitment"],
        open_questions=sections["question"],
        campaign_context=sections["campaign_outcome"],
        completed=sections["completed"],
        baseline=scoring.baseline,
    )
    vars(result)["_dropped"] = dropped_hits(table, standing)
    return result


def _types(table: Records | Frame, columns: Columns) -> tuple[str, ...]:
    found = find_fields(table, columns, ("memory_type",))
    values = to_list(found.get("memory_type", [None] * len(table)))
    names = normalize_names(values, normalize_name)
    if UNREADABLE_NAME in names:
        row = names.index(UNREADABLE_NAME)
        raise not_a_name("memory_type", row, values[row])
    return names


def _days_since_completed(
    table: Records | Frame, place: Any, options: Options, is_as_of: bool
) -> Floats:
    """Return NaN for a hit that is open or, under `as_of`, was still open then."""
    column = None if place is None else find_field(table, place, "completed_at")
    if column is None:  # one user's hits may happen to hold nothing that is completed
        return np.full(len(table), np.nan)
    unit, zone = options.columns.unit, options.columns.zone
    instants = instants_of(column, unit, zone)
    for row in np.flatnonzero(instants == UNREADABLE).tolist():
        raise time_error("completed_at", row, value_at(column, row), unit)
    days = (options.now - instants) / MICROS_PER_DAY
    return np.where(days < 0, np.nan if is_as_of else 0.0, days)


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


def _bullets(marker: str, entries: list[Entry], dates: bool) -> list[str]:
    lines = []
    for entry in entries:
        day = f"{entry.created_at.date()}: " if dates and entry.created_at else ""
        line = printable(" ".join(entry.text.split()))
        lines.append(f"{marker} {day}" + re.sub(_MARKUP, r"\\\g<0>", line))
    return lines
