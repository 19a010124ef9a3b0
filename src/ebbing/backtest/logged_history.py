"""A history from a log that has a row for each hit of each search."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from ebbing.backtest.history import BATCH_HITS, HitBatch, Needs, numbered
from ebbing.inputs.column import ColumnData, shared_length, take_rows, to_floats, to_list, value_at
from ebbing.inputs.errors import bad_value, listed, located
from ebbing.inputs.fields import Place
from ebbing.inputs.flags import read_flags
from ebbing.inputs.hints import Table
from ebbing.inputs.ids import read_ids
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.parameters import FRACTION, Range
from ebbing.inputs.tables import Frame, Records, as_table, find_field, find_fields, find_name
from ebbing.inputs.times import read_instants
from ebbing.kernels.hit_fields import HitRules, JudgedHits, Standing
from ebbing.kernels.interface import UNREADABLE, Booleans, Floats, Integers
from ebbing.ranking.baseline import BASELINE_RANGE, baseline_of_scores
from ebbing.ranking.judging import judge_hits, read_facts, unreadable_error
from ebbing.ranking.options import Options
from ebbing.ranking.policy import Decay
from ebbing.ranking.scores import NORMALIZERS, read_similarities, reversed_scores
from ebbing.ranking.scoring import REQUIRED_FIELDS, read_factor

# Rows of one query that were logged further apart than this belong to separate searches.
_SAME_SEARCH_MICROS = 1e6
# If scores improve this often from one hit to the next, and never worsen, they are distances.
_SURELY_REVERSED = 10
_OPTIONAL_FIELDS = ("asked_by", "shown", "chance", "question", "baseline")


class LoggedHistory:
    """A `History` in which each query chooses among its logged hits, as `rerank` would."""

    def __init__(
        self, hits: Table, options: Options, places: Mapping[str, Place], baseline: float | None
    ) -> None:
        """`places` holds the arguments of `ranking` that say where the log's own fields are.

        If `baseline` is None, each query takes the one that was logged, or else an estimate.
        """
        table, columns = as_table(hits), options.columns
        fields = _find_fields(table, options, places)
        is_needed, scores = _read_needs_and_scores(fields)
        is_needed, self._chance = _read_chances(fields, is_needed, scores)
        times = read_instants(fields["asked_at"], "asked_at", columns.unit, columns.zone)
        asker = _numbered(fields, "asked_by") if "asked_by" in fields else np.zeros(len(times), int)
        words = _numbered(fields, "query")
        search, first_row = _searches(words, asker, times)
        asked = times[first_row][search]

        # A search that needed nothing has no recall. The others are numbered in order of time.
        kept = np.unique(search[is_needed])
        kept = kept[np.lexsort((first_row[kept], times[first_row[kept]]))]
        number = np.full(len(first_row), -1)
        number[kept] = np.arange(len(kept))
        query, first_row = number[search], first_row[kept]
        rows = np.argsort(query, kind="stable")[np.count_nonzero(query < 0) :]
        needed_rows, rows = rows[is_needed[rows]], rows[~np.isnan(scores[rows])]
        self._similarity = np.full(len(query), np.nan)
        self._similarity[rows] = _similarities(scores[rows], query[rows], options)
        # This is the baseline that every query was ranked with, unless each had its own estimate.
        self.fixed_baseline = baseline
        if baseline is not None:
            self.baselines = np.full(len(kept), baseline)
        else:
            self.baselines = _estimate_baselines(self._similarity[rows], query[rows], len(kept))
            if "baseline" in fields and len(rows):
                logged = _read_within(fields, "baseline", BASELINE_RANGE, rows)[rows]
                is_estimate = logged == self.baselines[query[rows]]
                if (logged == logged[0]).all() and not is_estimate.all():
                    self.fixed_baseline = float(logged[0])
                self.baselines[query[rows]] = logged

        judged = _judge(fields, self._similarity, query, asked, options)
        if (is_undated := is_needed & np.isnan(judged.age_days)).any():
            raise unreadable_error("created_at", int(np.argmax(is_undated)), fields, columns)
        counts = (judged.standing == Standing.COUNTS) & ~np.isnan(self._similarity)
        self._rows, self._age_days = rows[counts[rows]], judged.scored_age_days
        factors = {
            name: read_factor(table, fields, name, counts.astype(np.float64))
            for name in ("weight", "stability")
            if name in fields
        }
        self._weight = factors.get("weight")
        with np.errstate(over="ignore"):
            self._age_days = self._age_days / factors.get("stability", 1.0)
        self._offsets = np.searchsorted(query[self._rows], np.arange(len(kept) + 1))
        self._types = TypeCodes(fields.get("memory_type", [None] * len(query)))
        self._need = np.full(len(query), -1)
        self._need[needed_rows] = np.arange(len(needed_rows))
        self.needs = Needs(
            query[needed_rows],
            judged.age_days[needed_rows],
            self._types[needed_rows],
            None if self._chance is None else self._chance[needed_rows],
        )
        self.asked_by = asker[first_row]
        self.question = _questions(fields, words, first_row)
        self.max_hits = int(np.diff(self._offsets).max())
        self.importance: Floats | None = None
        if "importance" in fields:  # a hit that does not count needs no valid importance
            importance = to_floats(read_number_field(fields["importance"]))
            self.importance = np.where(counts, importance, 0.0)

    def keep_only(self, is_kept: Booleans) -> None:
        """Leave out the other queries, and number those that remain again."""
        sizes, is_need_kept = np.diff(self._offsets), is_kept[self.needs.query]
        self._rows = self._rows[is_kept.repeat(sizes)]
        self._offsets = np.append(0, sizes[is_kept].cumsum())
        self._need = np.append(is_need_kept.cumsum() - 1, -1)[self._need]
        needs = self.needs.take(is_need_kept)
        self.needs = needs._replace(query=is_kept.cumsum()[needs.query] - 1)
        self.asked_by, self.baselines = self.asked_by[is_kept], self.baselines[is_kept]
        self.question = numbered(self.question[is_kept].tolist())

    def batches(
        self, queries: Integers, k: int, type_groups: Integers, decays: Sequence[Decay] = ()
    ) -> Iterator[HitBatch]:
        sizes = np.diff(self._offsets)
        batch = sizes[queries].cumsum() // BATCH_HITS
        for some in np.split(queries, np.flatnonzero(np.diff(batch)) + 1):
            offsets = np.append(0, sizes[some].cumsum())
            shifts = (self._offsets[some] - offsets[:-1]).repeat(sizes[some])
            rows = self._rows[shifts + np.arange(offsets[-1])]
            yield HitBatch(
                queries=some,
                offsets=offsets,
                similarity=self._similarity[rows],
                baseline=self.baselines[some].repeat(sizes[some]),
                age_days=self._age_days[rows],
                types=self._types[rows],
                importance=None if self.importance is None else self.importance[rows],
                need=self._need[rows],
                weight=None if self._weight is None else self._weight[rows],
                chance=None if self._chance is None else self._chance[rows],
            )


def _find_fields(
    table: Records | Frame, options: Options, places: Mapping[str, Place]
) -> dict[str, ColumnData]:
    """Find the fields that `rerank` reads, and then those that only a log has."""
    if not len(table):
        raise ValueError("there are no hits")
    columns, names = options.columns, table.names()
    if columns.similarity == "similarity" and not find_name("similarity", names):
        columns = dataclasses.replace(columns, similarity=find_name("score", names) or "similarity")
    # Types that were named but not found would silently give one curve in place of a table.
    required = [*REQUIRED_FIELDS, *(["memory_type"] * (columns.memory_type != "memory_type"))]
    fields = find_fields(table, columns, ["similarity", *options.fields, "importance"], required)
    owner = "owner" if columns.owner is None else columns.owner
    if (owners := find_field(table, owner, "owner")) is not None:
        fields["memory_owner"] = owners
    if places["asked_by"] is None and not find_name("asked_by", names):
        places = {**places, "asked_by": columns.owner if owners is None else owner}
    for argument, given in {**places, "question": None, "baseline": None}.items():
        field = "query" if argument == "queries" else argument
        place = field if given is None else given
        if (column := find_field(table, place, argument)) is not None:
            fields[field] = column
        elif given is not None or field not in _OPTIONAL_FIELDS:
            raise ValueError(
                f"no hit has the field {place!r}. The fields there are: "
                f"{listed(names)}. Name the right one with {argument}=..."
            )
    shared_length(**fields)
    return fields


def _read_needs_and_scores(fields: dict[str, ColumnData]) -> tuple[Booleans, Floats]:
    """Only a needed memory may have no score, which says that the search missed it."""
    is_needed, scores = _read_flag(fields, "needed"), fields["similarity"]
    if not is_needed.any():
        raise ValueError("no hit was needed; recall needs queries that needed something")
    numbers = to_floats(read_number_field(scores))
    if (is_bad := np.isinf(numbers) | (np.isnan(numbers) & ~is_needed)).any():
        row = int(np.argmax(is_bad))
        raise bad_value("similarity", row, value_at(scores, row))
    return is_needed, numbers


def _read_chances(
    fields: dict[str, ColumnData], is_needed: Booleans, scores: Floats
) -> tuple[Booleans, Floats | None]:
    """Return the needs that count, and each hit's chance of being shown if the table tells it."""
    if "shown" not in fields and "chance" not in fields:
        return is_needed, None
    # Nothing says how likely a need was to be recorded without being shown, so it has no weight.
    is_shown = _read_flag(fields, "shown") if "shown" in fields else is_needed & ~np.isnan(scores)
    if not (is_needed & is_shown).any():
        raise ValueError("no needed hit was shown; check `shown`, or leave it out")
    if "chance" not in fields:
        return is_needed & is_shown, is_shown.astype(np.float64)
    chance = _read_within(fields, "chance", FRACTION, np.flatnonzero(is_shown | ~np.isnan(scores)))
    if (is_bad := is_shown & (chance == 0)).any():
        raise ValueError(f"chance[{np.argmax(is_bad)}] is 0, but that hit was shown")
    return is_needed & is_shown, chance


def _read_flag(fields: dict[str, ColumnData], name: str) -> Booleans:
    flags = read_flags(fields[name])[0]
    if (is_bad := flags == UNREADABLE).any():
        row = int(np.argmax(is_bad))
        value = located(name, row, value_at(fields[name], row))
        raise ValueError(f"{value}; it must be true or false")
    return np.equal(flags, 1)


def _read_within(
    fields: dict[str, ColumnData], name: str, allowed: Range, checked: Integers
) -> Floats:
    numbers = to_floats(read_number_field(fields[name]))
    is_good = (numbers[checked] >= allowed.low) & (numbers[checked] <= allowed.high)
    if not is_good.all():
        row = int(checked[np.argmin(is_good)])
        value = located(name, row, value_at(fields[name], row))
        raise ValueError(f"{value}; it must be {allowed.words}")
    return numbers


def _questions(fields: dict[str, ColumnData], query: Integers, first_row: Integers) -> Integers:
    """Give one number to searches that put the same question to the same owner's memories."""
    asked = (_numbered(fields, "question") if "question" in fields else query)[first_row].tolist()
    if "memory_owner" not in fields:
        return numbered(asked)
    owners = to_list(take_rows(fields["memory_owner"], first_row))
    return numbered(list(zip(asked, map(str, owners), strict=True)))


def _similarities(scores: Floats, query: Integers, options: Options) -> Floats:
    """Convert scores, which are in order of query, as `rerank` converts those of one search."""
    if options.distance is not None:
        scores, _ = read_similarities(scores, options.distance, None)
    is_same_query = query[1:] == query[:-1]
    steps = np.diff(scores)[is_same_query]
    if np.count_nonzero(steps > 0) >= _SURELY_REVERSED and not (steps < 0).any():
        raise reversed_scores(options.distance)
    if options.normalize is not None and len(scores):
        for of_one_query in np.split(scores, np.flatnonzero(~is_same_query) + 1):
            of_one_query[:] = NORMALIZERS[options.normalize](of_one_query)
    return scores


def _estimate_baselines(similarity: Floats, query: Integers, queries: int) -> Floats:
    """Like `rerank`, read every hit that a search returned, even one that is then dropped."""
    spans = pairwise(np.searchsorted(query, np.arange(queries + 1)).tolist())
    return np.array([baseline_of_scores(np.sort(similarity[i:j])[::-1]) for i, j in spans])


def _judge(
    fields: dict[str, ColumnData],
    similarity: Floats,
    query: Integers,
    asked: Floats,
    rules: Options,
) -> JudgedHits:
    """Judge every search in one call, by measuring each hit's times from when it was asked."""
    facts = read_facts(fields, rules.columns, len(query))
    for name in ("created_at", "superseded", "expires_at"):
        if (instants := getattr(facts, name)) is not None:
            setattr(facts, name, instants - asked)
    if (subject := facts.subject) is not None:
        # A hit can replace only the hits of its own search, and only if that search returned it.
        subject[np.isnan(similarity)] = np.nan
        subject += query * float(len(query))
    at_time_0 = HitRules(
        now=0.0, min_similarity=rules.min_similarity, missing_age_days=rules.missing_age_days
    )
    return judge_hits(facts, similarity, at_time_0, fields, rules.columns)


def _numbered(fields: dict[str, ColumnData], name: str) -> Integers:
    ids = read_ids(fields[name], name)
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))  # equal ids tend to be adjacent
    return numbered(ids[starts].tolist()).repeat(np.diff(starts, append=len(ids)))


def _searches(query: Integers, asker: Integers, times: Floats) -> tuple[Integers, Integers]:
    """Return the number of each row's search, and each search's earliest row."""
    order = np.lexsort((times, query, asker))
    is_other = (np.diff(query[order]) != 0) | (np.diff(asker[order]) != 0)
    is_first = np.append(True, is_other | (np.diff(times[order]) > _SAME_SEARCH_MICROS))
    search = np.empty(len(order), np.int64)
    search[order] = is_first.cumsum() - 1
    return search, order[is_first]
