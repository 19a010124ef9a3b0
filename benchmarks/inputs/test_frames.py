import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import ebbing
from benchmarks import data
from benchmarks.harness import OURS, race

NAMES = ["age", "count", "since", "salience"]


def with_pandas(frame):
    accessed = 0.6 * np.log1p(frame["count"]) * np.exp(-0.04 * frame["since"])
    return frame["salience"].fillna(1.0) * np.exp(-0.02 * frame["age"]) + accessed.fillna(0.0)


def with_polars(frame):
    age, count, since, salience = map(pl.col, NAMES)
    accessed = 0.6 * count.log1p() * (-0.04 * since).exp()
    return frame.select(
        salience.fill_null(1.0) * (-0.02 * age).exp() + accessed.fill_null(0.0)
    ).to_series()


def with_arrow(table):
    age, count, since, salience = (table[name] for name in NAMES)
    accessed = pc.multiply(pc.multiply(pc.log1p(count), 0.6), pc.exp(pc.multiply(since, -0.04)))
    kept = pc.multiply(salience.fill_null(1.0), pc.exp(pc.multiply(age, -0.02)))
    return pc.add(kept, accessed.fill_null(0.0))


FORMS = {
    "pandas": (lambda table: table.to_pandas(), with_pandas),
    "nullable pandas": (lambda table: table.to_pandas().convert_dtypes(), with_pandas),
    "Polars": (pl.from_arrow, with_polars),
    "Arrow": (lambda table: table, with_arrow),
    "chunked Arrow": (lambda table: pa.Table.from_batches(table.to_batches(65_000)), with_arrow),
}


@race(
    "`retention_score`, {rows:,} rows of {form} with nulls",
    {"Ebbing on NumPy": 1 / 1.5, "its own expression": 2},
    cases=[{"rows": 1_000_000, "form": form} for form in FORMS],
)
def test_retention(rows, form):
    arrays = data.memories(rows)
    arrays[3][np.random.default_rng(0).random(rows) < 0.2] = np.nan
    convert, expression = FORMS[form]
    frame = convert(pa.table([pa.array(each, from_pandas=True) for each in arrays], NAMES))
    return {
        OURS: lambda: ebbing.retention_score(*[frame[name] for name in NAMES]),
        "Ebbing on NumPy": lambda: ebbing.retention_score(*arrays),
        "its own expression": lambda: expression(frame),
        "answer": lambda scores: np.asarray(scores, float),
    }


@race(
    "`adjusted_similarity`, {rows:,} rows of {form} types with nulls",
    {"Ebbing on NumPy": 1 / 1.5, "its own expression": 2},
    cases=[
        {"rows": 1_000_000, "form": "pandas categorical"},
        {"rows": 1_000_000, "form": "Polars enum"},
        {"rows": 1_000_000, "form": "pandas text", "peers": {"its own expression": 2}},
        {"rows": 1_000_000, "form": "Polars text", "peers": {"its own expression": 2}},
    ],
)
def test_types(rows, form):
    similarity, age, codes = data.hits(rows)
    names = [None if name == "fact" else name for name in data.type_names(codes)]
    table = ebbing.DecayTable(untyped=ebbing.Linear(1.0, 0.5))
    encoded = table.encode(names)
    fact = data.TYPES.index("fact")
    # Each expression turns the types into codes once, as Ebbing does.
    if form.startswith("pandas"):
        categories = pd.CategoricalDtype(data.TYPES)
        types = pd.Series(names, dtype="str" if "text" in form else categories)
        frame = pd.DataFrame({"s": similarity, "age": age, "type": types})
        rates, floors = (np.append(each, each[fact]) for each in (data.RATES, data.FLOORS))

        def expression():
            found = types.astype(categories).cat.codes.to_numpy()  # a null is -1, the last
            decayed = 1 - frame["age"].to_numpy() / 365 * rates.take(found)
            return frame["s"].to_numpy() * np.maximum(floors.take(found), decayed)
    else:
        enum = pl.Enum(data.TYPES)
        types = pl.Series(names, dtype=pl.String if "text" in form else enum)
        frame = pl.DataFrame({"s": similarity, "age": age, "type": types})

        def expression():
            found = types.cast(enum).to_physical().fill_null(fact)
            rate, floor = (pl.Series(each).gather(found) for each in (data.RATES, data.FLOORS))
            return frame.select(
                pl.col("s") * pl.max_horizontal(floor, 1 - pl.col("age") / 365 * rate)
            )["s"]

    return {
        OURS: lambda: ebbing.adjusted_similarity(
            frame["s"], frame["age"], frame["type"], decay=table
        ),
        "Ebbing on NumPy": lambda: ebbing.adjusted_similarity(
            similarity, age, encoded, decay=table
        ),
        "its own expression": expression,
        "answer": np.asarray,
    }
