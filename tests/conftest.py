import logging
import os
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ebbing import kernels

# These are read when the packages are imported.
os.environ.update(MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False", LANGSMITH_TRACING="false")
os.environ["MEM0_DIR"] = str(Path(tempfile.gettempdir(), "ebbing-mem0"))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EBBING_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "compiled: too large for the pure-Python level")
    config.addinivalue_line("markers", "one_level: slow, or switches levels itself")


def pytest_generate_tests(metafunc):
    """Run every test on every kernel level that this CPU has, unless it is marked otherwise."""
    if not metafunc.definition.get_closest_marker("one_level"):
        skip = 1 if metafunc.definition.get_closest_marker("compiled") else 0
        metafunc.parametrize("level", kernels.available()[skip:], indirect=True)


@pytest.fixture(autouse=True)
def level(request):
    before = kernels.level
    kernels.use(getattr(request, "param", before))
    yield kernels.level
    kernels.use(before)


@pytest.fixture(autouse=True)
def _forget_the_commands_log_level():
    yield
    logging.getLogger("ebbing").setLevel(logging.NOTSET)


@pytest.fixture
def caplog(caplog):
    """Hold Ebbing's records alone. Other libraries log from threads and finalizers, in any test."""
    with caplog.filtering(logging.Filter("ebbing")):
        yield caplog


@pytest.fixture(params=["UTC", "America/Los_Angeles", "Asia/Kathmandu", "Pacific/Kiritimati"])
def host_zone(request):
    if not hasattr(time, "tzset"):
        pytest.skip("this platform cannot change its zone")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()
