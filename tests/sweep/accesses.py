"""The shipped suite for accesses. Subclass it with a `place` fixture to run it."""

import pytest

from ebbing.testing import accesses


@pytest.mark.one_level
class AccessBehaviour(accesses.AccessBehaviour):
    """Runs on one level of the kernels."""
