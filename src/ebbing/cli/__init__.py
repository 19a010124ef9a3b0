"""The ``ebbing`` command, for cron and operators."""

import argparse
import json
import logging
import sys
import time
from collections.abc import Sequence

from ebbing.cli.arguments import UsageError, parser
from ebbing.cli.commands import BAD_USAGE, FAILED, INTERRUPTED, Session
from ebbing.cli.output import describe_error, printable_lines
from ebbing.cli.secrets import Secrets


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    words = sys.argv[1:] if argv is None else argv
    try:
        args = parser().parse_args(words)
    except UsageError as error:
        secrets = Secrets([*words, " ".join(words)])  # a shell splits a password at its spaces
        print(printable_lines(secrets.hide(str(error))), file=sys.stderr)
        return BAD_USAGE
    if args.verbose:
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("ebbing").setLevel(logging.INFO)
    try:
        while True:
            started = time.monotonic()
            code = _run_once(args, Secrets(words))
            if getattr(args, "every", None) is None:
                return code
            time.sleep(max(0.0, started + args.every - time.monotonic()))
    except KeyboardInterrupt:
        return INTERRUPTED


def _run_once(args: argparse.Namespace, secrets: Secrets) -> int:
    try:
        code: int = getattr(Session(args, secrets), args.command)()
    except Exception as error:  # noqa: BLE001 - a traceback could show the password
        message = secrets.hide(describe_error(error))
        if args.json:
            print(json.dumps({"error": message}), flush=True)
        print(f"ebbing: {printable_lines(message)}", file=sys.stderr, flush=True)
        return FAILED
    return code
