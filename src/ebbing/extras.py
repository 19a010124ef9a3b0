"""Names the install command when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error}. Install the extra: pip install ".[{extra}]" in a clone of Ebbing, '
            f'or "ebbing[{extra}]" from where you got it',
            name=error.name,
        ) from error
