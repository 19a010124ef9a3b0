"""Runs the races on this machine's best kernel level, and then some again on AVX2.

    python -m benchmarks.run [PART ...] [--out FOLDER] [--OPTION=VALUE ...]

A part is a folder of benchmarks/, or test_start.py. Each runs in a process of its own, and its
results replace PART.json and PART-avx2.json. Other options go to pytest: see conftest.py.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ebbing import kernels

HERE = Path(__file__).parent
PARTS = sorted({path.relative_to(HERE).parts[0] for path in HERE.rglob("test_*.py")})
# Each library reads these when it is imported, so a level needs a process of its own.
AVX2 = {
    "EBBING_KERNELS": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "FAISS_OPT_LEVEL": "AVX2",  # for builds with a library for each level
    "FAISS_SIMD_LEVEL": "AVX2",  # for builds with one library, which ignore the line above
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
}
# Without these, glibc can make a peer pay for new pages whenever it needs a temporary array.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
HAS_AVX512 = "avx512" in kernels.available()
TIMING = ["--benchmark-max-time=0.2", "--benchmark-min-time=0.0001", "--benchmark-min-rounds=3"]


def is_held_to_avx2():
    return AVX2.items() <= os.environ.items()


def run(part, out, options, *, on_avx2):
    """Return whether every race of a part passed."""
    name = Path(part).stem + ("-avx2" if on_avx2 else "")
    saved = out / f"{name}.json"
    # A setting left in the shell would slow the peers alone.
    unset = {*AVX2, "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS"}
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment |= KEEP_MEMORY
    command = [sys.executable, "-m", "pytest", "-q", HERE / part, f"--benchmark-json={saved}"]
    command += [*TIMING, f"--faiss-cache={out / 'faiss'}", *options]
    if on_avx2:
        command.append("--avx2")
        environment |= AVX2
    elif HAS_AVX512:
        # The OpenBLAS inside faiss takes a CPU that it does not know for one without AVX.
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    start = time.monotonic()
    code = subprocess.run(command, env=environment, check=False).returncode
    print(f"{name} took {time.monotonic() - start:.0f} s\n", flush=True)
    if saved.exists() and not saved.stat().st_size:
        saved.unlink()
    return code in {pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--out", type=Path, default=Path("build/races"))
    given, options = parser.parse_known_args()
    if unknown := sorted(set(given.parts) - set(PARTS)):
        parser.error(f"{unknown} are not parts. Write an option for pytest as --option=value.")
    given.out.mkdir(parents=True, exist_ok=True)
    levels = (False, True) if HAS_AVX512 else (False,)
    failed = [
        part + " on AVX2" * on_avx2
        for part in given.parts
        for on_avx2 in levels
        if not run(part, given.out, options, on_avx2=on_avx2)
    ]
    sys.exit(f"Races failed in {', '.join(failed)}" if failed else 0)
