"""Starts a throwaway MongoDB on a free local port."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

_START_SECONDS = 60


def program():
    """Return the mongod in the folder that EBBING_MONGODB names, or on the PATH. Skip if none."""
    found = shutil.which("mongod", path=os.environ.get("EBBING_MONGODB") or None)
    if not found:
        pytest.skip("MongoDB is not installed; set EBBING_MONGODB to the folder that has mongod")
    return found


@contextmanager
def server():
    """Yield the URI of a new server."""
    command = [program(), "--bind_ip", "127.0.0.1", "--nounixsocket"]
    environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="ebbing-mongod-") as folder:
        log = Path(folder, "log")
        command += ["--port", str(port), "--dbpath", folder, "--wiredTigerCacheSizeGB", "0.25"]
        with log.open("w") as out:
            process = subprocess.Popen(command, env=environment, stdout=out, stderr=out)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while "Waiting for connections" not in (said := log.read_text()):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"mongod did not start:\n{said[-2000:]}")
                time.sleep(0.05)
            yield f"mongodb://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()
