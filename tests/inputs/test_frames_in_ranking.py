"""Frames as hits and ids. These are kept apart from the core tests, which run without pandas."""

from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ebbing import Index, fuse
from tests.helpers import NOW, ago
from tests.index.test_lifetime import found
from tests.ranking.test_fusion import scores
from tests.ranking.test_limiting import VECTORS, ids, table


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_frame_s_vectors_push_out_near_copies(make):
    assert ids(make(table(vector=VECTORS)), max_overlap=0.9) == [0, 2, 3, 4]


def test_pandas_null_is_a_missing_vector():
    assert ids(table(vector=[pd.NA, [1, 0], pd.NA, [1, 0]]), max_overlap=0.9) == [0, 1, 2]


def test_a_field_that_only_a_later_frame_has_still_counts():
    bare = [{"id": id, "similarity": 1.0} for id in "ab"]
    full = [
        {"id": "a", "similarity": 1.0, "created_at": ago(900), "pinned": True},
        {"id": "b", "similarity": 1.0, "created_at": NOW, "evicted_at": NOW},
    ]
    assert scores(fuse([bare, pd.DataFrame(full)])) == {"a": 1}


@pytest.mark.one_level
def test_an_index_reads_uuids_from_frames():
    uuids = [UUID(int=1), UUID(int=2)]
    for column in (pd.Series(uuids), pa.array([each.bytes for each in uuids], pa.uuid())):
        index = Index(2)
        index.add(column, np.eye(2), NOW)
        assert found(index) == uuids
