import subprocess
import sys

from benchmarks.harness import OURS, race


def python(code):
    return lambda: (
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).returncode
    )


@race("starting Python and `import ebbing`", {"`import numpy`": None}, rounds=15)
def test_import():
    return {OURS: python("import ebbing"), "`import numpy`": python("import numpy")}


@race("the command `ebbing config`", {"`import numpy`": None}, rounds=5)
def test_command():
    return {
        OURS: python("import ebbing.cli; ebbing.cli.main(['config'])"),
        "`import numpy`": python("import numpy"),
    }
