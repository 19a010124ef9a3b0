"""The progress bar."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ebbing.extras import needs


class _BarHandler(logging.Handler):
    """Draws the progress that `ebbing.sql` logs."""

    def __init__(self) -> None:
        super().__init__()
        with needs("sql"):
            from tqdm import tqdm

        self.bar = tqdm(unit=" rows", leave=False, desc="reading")

    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            stage, done, total = progress
            if stage != self.bar.desc:
                self.bar.set_description_str(stage, refresh=False)
                self.bar.reset(total)
            self.bar.update(done - self.bar.n)


@contextmanager
def progress_bar() -> Iterator[None]:
    logger = logging.getLogger("ebbing.sql")
    if not sys.stderr.isatty() or logger.isEnabledFor(logging.INFO):
        yield
        return
    handler = _BarHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
        handler.bar.close()
