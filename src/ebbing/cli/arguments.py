"""The command line."""

import argparse
import re
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

URL_VARIABLE = "EBBING_DATABASE_URL"
DEFAULT_CONFIG = Path("ebbing.toml")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _interval(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", text.strip().lower())
    if not found or not float(found[1]):
        raise argparse.ArgumentTypeError("give a number and a unit, such as 90s, 30m, 24h or 7d")
    return float(found[1]) * _SECONDS[found[2]]


def _fraction(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text)) <= 1:
            return number
    raise argparse.ArgumentTypeError("give a number between 0 and 1")


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("give a column and its value, such as tenant=7")
    return name.strip(), value


class UsageError(Exception):
    """argparse would print this itself, with stray arguments quoted, and one may be a URL."""

    def __init__(self, parser: argparse.ArgumentParser, message: str) -> None:
        super().__init__(f"{parser.format_usage()}{parser.prog}: error: {message}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(self, message)


def parser() -> argparse.ArgumentParser:
    shared = _Parser(add_help=False)
    add = shared.add_argument
    add(
        "-c",
        "--config",
        type=Path,
        help=f"a TOML settings file (default: {DEFAULT_CONFIG}, if there)",
    )
    add("--url", help=f"a SQLAlchemy URL; ${URL_VARIABLE} keeps a password off the command line")
    add("--table")
    add(
        "--match",
        type=_pair,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="only these rows",
    )
    add("--store", metavar="DIRECTORY", help="an Ebbing store, in place of a table")
    add("--json", action="store_true", help="print a line of JSON")
    add("-v", "--verbose", action="store_true", help="log counts and timings")

    top = _Parser(
        prog="ebbing",
        description="Sweep cold memories out of a table or a store.",
        epilog="Exit codes: 0 done, 1 failed, 2 bad usage, 3 the sweep's brake is on.",
    )
    top.set_defaults(client="default")
    commands = top.add_subparsers(dest="command", required=True)
    summaries = {
        "sweep": "preview a sweep, or apply it",
        "explain": "say when a memory will be forgotten, or why it was",
        "tombstones": "list what can be restored, latest first",
        "evict": "forget memories now, in a way that restore undoes",
        "restore": "bring tombstones back",
        "pin": "keep a store's memories for good",
        "unpin": "undo pin",
        "config": "print the effective settings and the kernel level",
    }
    made = {
        name: commands.add_parser(
            name, parents=[shared], help=summary, description=summary, allow_abbrev=False
        )
        for name, summary in summaries.items()
    }
    made["sweep"].add_argument("--apply", action="store_true", help="change the data")
    made["sweep"].add_argument("--max-evict-fraction", type=_fraction, help="1 releases the brakes")
    made["sweep"].add_argument("--client", default=None, help="only this client of a store")
    when = made["sweep"].add_mutually_exclusive_group()
    when.add_argument("--every", type=_interval, help="repeat, as in 24h, going on after a failure")
    for each in (when, made["explain"], made["tombstones"], made["restore"]):
        each.add_argument("--now", help="an ISO 8601 time, in place of the clock")
    made["explain"].add_argument(
        "id", help="an id (as a JSON list, if it has parts), or a store's key"
    )
    for name in ("evict", "restore", "pin", "unpin"):
        made[name].add_argument("ids", nargs="+", help="ids, or a store's keys")
    for name in ("explain", "tombstones", "evict", "restore", "pin", "unpin"):
        made[name].add_argument("--client", default="default", help="the store's client")
    return top
