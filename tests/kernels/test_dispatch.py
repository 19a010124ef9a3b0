import shutil
from pathlib import Path

import pytest

import ebbing
from ebbing import kernels
from tests.helpers import python

pytestmark = pytest.mark.one_level

SHOW = "import ebbing; ebbing.show_config()"


def test_the_fastest_level_is_the_default():
    assert f"kernel level: {kernels.available()[-1]}" in python(SHOW, EBBING_KERNELS="").stdout


@pytest.mark.parametrize("name", kernels.available())
def test_the_environment_forces_a_level(name):
    assert f"kernel level: {name}" in python(SHOW, EBBING_KERNELS=f" {name.upper()}").stdout


def test_a_level_that_cannot_run_is_a_clear_error():
    assert "can run only: reference, baseline" in python(SHOW, EBBING_KERNELS="avx1024").stderr


def test_missing_kernels_are_an_import_error_not_a_slow_path(tmp_path):
    without = shutil.ignore_patterns("_baseline.*", "_avx*")
    shutil.copytree(Path(ebbing.__file__).parent, tmp_path / "ebbing", ignore=without)
    result = python(SHOW, PYTHONPATH=str(tmp_path), EBBING_KERNELS="")
    assert "ModuleNotFoundError: No module named 'ebbing.kernels._baseline'" in result.stderr


def test_importing_loads_no_extra_and_starts_no_thread():
    result = python(
        "import sys, threading, ebbing;"
        "heavy = 'sqlalchemy pandas polars pyarrow matplotlib langchain_core concurrent logging';"
        "print(threading.active_count(), sys.modules.keys() & heavy.split())"
    )
    assert result.stdout.strip() == "1 set()"


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [
        ("sql", "sqlalchemy", "sql"),
        ("backtest.plot", "matplotlib", "plot"),
        ("integrations.langchain", "langchain_core", "langchain"),
        ("integrations.llamaindex", "llama_index", "llamaindex"),
    ],
)
def test_a_missing_extra_names_the_install_command(module, missing, extra):
    result = python(f"import sys; sys.modules[{missing!r}] = None; import ebbing.{module}")
    assert f'pip install ".[{extra}]"' in result.stderr
