"""Runs the manual's LanceDB store through the suite, as the manual writes both."""

import pytest

from tests.test_docs import ROOT, blocks

pytestmark = pytest.mark.one_level

STORE, _, SUITE = [
    text for language, text in blocks(ROOT / "docs/own-store.md") if language == "python"
]
NAMES = {"__name__": __name__}
exec(STORE + "import lancedb\n" + SUITE, NAMES)

TestLanceStore = NAMES["TestLanceStore"]
