"""All the kernels, as the level called `reference`."""
# ruff: noqa: F401

from ebbing.kernels.python.best import rank
from ebbing.kernels.python.compact import round_rows, store, store_sketches
from ebbing.kernels.python.decay import adjusted, adjusted_fast_path
from ebbing.kernels.python.hits import judge_hits
from ebbing.kernels.python.reader import read_floats
from ebbing.kernels.python.retention import retention, retention_fast_path
from ebbing.kernels.python.scan import search_stored
from ebbing.kernels.python.select import select
from ebbing.kernels.python.sweep import classify
from ebbing.kernels.python.times import read_times
from ebbing.kernels.python.vectors import similarities
