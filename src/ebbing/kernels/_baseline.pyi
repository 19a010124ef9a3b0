"""The interface of every level. A kernel that takes `part` does that share of the rows."""

from typing import Any

from numpy.typing import NDArray

from ebbing.kernels._hits import judge_hits as judge_hits
from ebbing.kernels.interface import (
    Booleans,
    CosineTotals,
    Floats,
    Integers,
    Memories,
    Names,
    Policy,
    Ranking,
    Request,
    Selection,
    Source,
    Times,
    Weights,
)
from ebbing.kernels.stored import ScanOptions, Stored
from ebbing.kernels.sweep_fields import Criteria, Findings, Sources

def read_floats(source: Source, rows: int) -> Floats: ...
def read_times(times: Times, now: float | None, result: Floats, part: int, parts: int) -> int:
    """Write instants, or ages if given `now`. Return the first unreadable row, or -1."""

def retention(
    memories: Memories,
    weights: Weights,
    until_cold: bool,
    out: Floats,
    part: int,
    parts: int,
) -> None: ...
def retention_fast_path(
    age: object,
    count: object,
    since: object,
    salience: object,
    actors: object,
    weights: Weights,
    until_cold: bool,
    workers: object,
    /,
) -> float | Floats | None: ...
def classify(
    sources: Sources, rows: int, first_row: int, criteria: Criteria, findings: Findings
) -> None:
    """Fill `findings` for as many rows as it holds, from `first_row` on."""

def adjusted(
    similarity: Source,
    age_days: Source,
    types: Names,
    importance: Source,
    policy: Policy,
    baseline: float,
    result: Floats,
    part: int,
    parts: int,
) -> None: ...
def adjusted_fast_path(
    similarity: object,
    age_days: object,
    memory_type: object,
    importance: object,
    policy: Policy,
    baseline: float,
    workers: object,
    /,
) -> float | Floats | None: ...
def select(similarity: Source, rows: int, request: Request, part: int, parts: int) -> Selection:
    """Return matches that include this part's k best."""

def rank(selection: Selection, k: int, order: Integers | None, /) -> Ranking:
    """Sort a selection, which is used up. Ties go to the lower `order`, or the earlier row."""

def similarities(
    vectors: NDArray[Any],
    query: NDArray[Any],
    cosine: bool,
    where: Source,
    result: Floats,
    part: int,
    parts: int,
) -> CosineTotals:
    """Write each row's similarity to the query, or 0 for a row that `where` leaves out."""

def store(vectors: NDArray[Any], stored: Stored, first_row: int, part: int, parts: int) -> None:
    """Write vectors to the rows from `first_row` on."""

def round_rows(stored: Stored, start: int, stop: int, part: int, parts: int) -> None:
    """Write the 8-bit copies of these stored rows."""

def store_sketches(products: NDArray[Any], stored: Stored, first_row: int) -> None:
    """Sketch the rows from `first_row` on, given their vectors' products with the basis."""

def search_stored(
    stored: Stored,
    size: int,
    rows: Integers | Booleans | None,
    queries: NDArray[Any],
    baselines: list[float],
    options: ScanOptions,
    part: int,
    parts: int,
    /,
) -> list[Selection]:
    """Search the first `size` rows, or those that `rows` lists or flags, for each query."""

def bounds_of_run(
    stored: Stored, first_row: int, vector: NDArray[Any], baseline: float, options: ScanOptions
) -> list[dict[str, float]]:
    """Return each row's bounds, for tests. Only the compiled levels have bounds."""
