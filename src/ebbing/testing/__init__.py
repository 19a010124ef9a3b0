"""The tests that Ebbing's own adapters pass, to run with pytest on a store of yours."""

from ebbing.extras import needs

with needs("testing"):
    import pytest

# So that a failure shows the values that it compared.
pytest.register_assert_rewrite(
    *[f"{__name__}.{module}" for module in ("accesses", "edits", "protocol", "sweeps")]
)

from ebbing.testing.suite import StoreSuite  # noqa: E402

__all__ = ["StoreSuite"]
