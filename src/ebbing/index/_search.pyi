from typing import Any

from numpy.typing import NDArray

from ebbing.index.arguments import SearchOptions
from ebbing.index.storage import Storage
from ebbing.kernels.interface import Ranking

def search(storage: Storage, queries: NDArray[Any], options: SearchOptions, /) -> list[Ranking]:
    """Answer one query, or each row of a matrix of them."""
