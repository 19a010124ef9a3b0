"""Tests a wheel as cibuildwheel does, with the settings in pyproject.toml.

The wheel and its test groups go into a new environment of the Python that runs this script. The
test command then runs in a folder that has only the test sources.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["cibuildwheel"]


def install(wheel, requirements, environment):
    """Return the environment's folder of programs. This needs pip 25.1, for `--group`."""
    venv.create(environment, symlinks=True)
    groups = [f"--group={ROOT / 'pyproject.toml'}:{name}" for name in SETTINGS["test-groups"]]
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    subprocess.run([*pip, "install", "-q", wheel, *requirements, *groups], check=True)
    return environment / "bin"


def copy_sources(folder):
    folder.mkdir()
    for name in SETTINGS["test-sources"]:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / name)


def run_tests(wheel, requirements):
    with tempfile.TemporaryDirectory(prefix="ebbing-wheel-") as temporary:
        programs = install(wheel, requirements, Path(temporary, "environment"))
        folder = Path(temporary, "sources")
        copy_sources(folder)
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        variables["PATH"] = f"{programs}{os.pathsep}{variables['PATH']}"
        command = SETTINGS["test-command"]
        return subprocess.run(command, shell=True, cwd=folder, env=variables).returncode


def ignore_options():
    """Return the options that make pytest leave out what the test command runs."""
    words = shlex.split(SETTINGS["test-command"])
    return " ".join(f"--ignore={word}" for word in words if word.startswith("tests/"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("wheel", nargs="?")
    task.add_argument("--ignore-options", action="store_true", help=ignore_options.__doc__)
    parser.add_argument("requirements", nargs="*", help="more to install, such as numpy==2.0.0")
    arguments = parser.parse_args()
    if arguments.ignore_options:
        print(ignore_options())
    else:
        sys.exit(run_tests(arguments.wheel, arguments.requirements))
