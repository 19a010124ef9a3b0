"""The ``ebbing`` command, for cron and operators."""

import argparse
import json
import logging
import os
import sys
import time
from collections.abc import Sequence

from ebbing.cli.arguments import URL_VARIABLE, parser
from ebbing.cli.commands import FAILED, INTERRUPTED, Session
from ebbing.cli.secrets import without_password


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    args = parser().parse_args(argv)
    if args.verbose:
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("ebbing").setLevel(logging.INFO)
    try:
        while True:
            started = time.monotonic()
            code = _run_once(args)
            if getattr(args, "every", None) is None:
                return code
            time.sleep(max(0.0, started + args.every - time.monotonic()))
    except KeyboardInterrupt:
        return INTERRUPTED


def _run_once(args: argparse.Namespace) -> int:
    urls = [args.url, os.environ.get(URL_VARIABLE)]
    try:
        session = Session(args)
        urls.append(session.database.get("url"))
        code: int = getattr(session, args.command)()
    except Exception as error:  # noqa: BLE001 - a traceback could show the password
        cause = getattr(error, "orig", None) or error
        words = cause.args[0] if isinstance(cause, KeyError) else cause
        message = without_password(str(words).strip(), [url for url in urls if url])
        if args.json:
            print(json.dumps({"error": message}), flush=True)
        print(f"ebbing: {message}", file=sys.stderr, flush=True)
        return FAILED
    return code
