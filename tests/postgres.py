"""Starts a throwaway PostgreSQL that listens on a Unix socket only."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def programs():
    on_path = shutil.which("initdb")
    found = (
        [Path(on_path).resolve()]
        if on_path
        else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    )
    if not found:
        raise RuntimeError("PostgreSQL's initdb was not found; `make test` installs it")
    return found[-1].parent


@contextmanager
def server(*settings):
    """Yield the URL of a new server."""
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
    with tempfile.TemporaryDirectory(prefix="ebbing-pg-", dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(
                command,
                user=user,
                cwd=folder,
                env=environment,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        run(
            "initdb",
            "--auth=trust",
            "--username=ebbing",
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
        )
        options = ["listen_addresses=", f"unix_socket_directories={folder}", *settings]
        run(
            "pg_ctl",
            "-w",
            "-l",
            f"{folder}/log",
            "-o",
            " ".join(f"-c {each}" for each in options),
            "start",
        )
        try:
            yield f"postgresql+psycopg://ebbing@/postgres?host={folder}"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
