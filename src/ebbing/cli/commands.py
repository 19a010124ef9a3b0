"""What each command does."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ebbing import kernels
from ebbing.cli.arguments import DEFAULT_CONFIG, URL_VARIABLE
from ebbing.cli.output import WORDING, as_json, as_text, printable_lines
from ebbing.cli.progress import progress_bar
from ebbing.cli.secrets import Secrets
from ebbing.cli.table import SqlTable
from ebbing.inputs.text import printable
from ebbing.settings import Settings, as_toml, decay_section
from ebbing.store import Store
from ebbing.store.schema import FILE_NAME
from ebbing.sweep.plan import SweepBraked
from ebbing.sweep.tombstones import Tombstone

OK, FAILED, BAD_USAGE, BRAKED, INTERRUPTED = 0, 1, 2, 3, 130
_SHOWN_TEXT = 60


class Session:
    """One command line, with its settings."""

    def __init__(self, args: argparse.Namespace, secrets: Secrets) -> None:
        self.args, self.secrets = args, secrets
        path = args.config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)
        if path:
            _refuse_url(path, "--config", "a settings file")
            secrets.learn_from(path)
        self.settings = Settings() if path is None else Settings.load(path)
        secrets.learn(v for v in self.settings.database.values() if isinstance(v, str))
        _refuse_url(args.store or self.settings.database.get("store", ""), "store", "a directory")
        self.database = _anchored(self.settings.database, Path(path or ".").parent)
        if args.url or args.store:
            self.database = {k: v for k, v in self.database.items() if k not in {"url", "store"}}
        elif "store" not in self.database and os.environ.get(URL_VARIABLE):
            self.database.setdefault("url", os.environ[URL_VARIABLE])
        self.database |= {key: v for key in ("url", "table", "store") if (v := getattr(args, key))}
        if match := self.database.get("match", {}) | dict(args.match):
            self.database["match"] = match

    @contextmanager
    def backend(self) -> Iterator[Store | SqlTable]:
        url, table, store = (self.database.get(key) for key in ("url", "table", "store"))
        if store is None:
            if not (url and table):
                raise ValueError(
                    f"give --url (or ${URL_VARIABLE}) and --table, or --store; "
                    "or put them under [database] in the settings file"
                )
            if self.args.client not in {None, "default"}:
                raise ValueError("--client is for a store; scope a table with --match")
            match = self.database.get("match", {})
            with closing(SqlTable(url, table, self.settings, match)) as own_table:
                yield own_table
            return
        plain, given = Settings(), self.settings
        sets_its_own = (given.params, given.columns) != (plain.params, plain.columns)
        if sets_its_own or self.database.keys() != {"store"}:
            raise ValueError(
                "a store keeps its own parameters and columns; of the settings, only "
                "[database] store and [sweep] apply to it"
            )
        if not Path(store, FILE_NAME).expanduser().is_file():
            raise FileNotFoundError(f"there is no store at {store}")
        with Store.open(store) as opened:
            yield opened

    def show(self, result: Any, text: str) -> None:
        print(as_json(result) if self.args.json else printable_lines(text), flush=True)

    def sweep(self) -> int:
        options: dict[str, Any] = {"apply": self.args.apply, "now": self.args.now}
        options |= self.settings.sweep
        if self.args.max_evict_fraction is not None:
            options["max_evict_fraction"] = self.args.max_evict_fraction
        with self.backend() as backend, progress_bar():
            if isinstance(backend, Store):
                options["client"] = self.args.client
            try:
                plan = backend.run_forget_sweep(**options)
            except SweepBraked as braked:
                plan = braked.plan
        text = plan.summary(WORDING)
        if not plan.applied:
            text += "\nNothing was changed."
            if not plan.braked:
                text += " Add --apply to do it."
            elif len(plan.evict) or len(plan.purge):
                text += " With --apply, only the expiries would go ahead."
        elif plan.braked:
            text += "\nOnly the expiries went ahead."
        self.show(plan.to_dict() if self.args.json else None, text)
        return BRAKED if plan.braked else OK

    def explain(self) -> int:
        args, limits = self.args, self.settings.sweep
        with self.backend() as backend:
            decision = backend.explain(args.id, client=args.client, now=args.now, **limits)
        self.show(decision.to_dict(), str(decision))
        return OK

    def tombstones(self) -> int:
        with self.backend() as backend:
            found = self._tombstones(backend, self.args.now)
        for each, text in found:
            name = as_json(each.id) if isinstance(each.id, tuple) else as_text(each.id)
            when, purge = f"{each.evicted_at:%Y-%m-%d %H:%M} UTC", _purge_text(each)
            line = f"{when}  {each.cause:<10}  {purge:<32}  {name}  {(text or '')[:_SHOWN_TEXT]}"
            self.show(
                _as_dict(each) | ({} if text is None else {"text": text}),
                printable(line.rstrip(" ")),
            )
        if not found and not self.args.json:
            whose = f" for --client {self.args.client!r}" if "store" in self.database else ""
            print(f"There are no tombstones{whose}.", file=sys.stderr)
        return OK

    def evict(self) -> int:
        done: list[tuple[str, Any, bool]] = []
        with self.backend() as backend:
            try:
                for key in self.args.ids:
                    if isinstance(backend, Store):
                        done.append((key, key, backend.evict(key, client=self.args.client)))
                    else:
                        done.append((key, *backend.evict(key)))
            finally:  # an unknown id must not hide what was evicted before it
                found = {each.id: each for each, _ in self._tombstones(backend)} if done else {}
                for key, id, was_live in done:
                    result = {"id": key, "evicted": was_live}
                    line = f"{printable(key)}: {'evicted' if was_live else 'already a tombstone'}"
                    if tombstone := found.get(id):  # someone may have restored it meanwhile
                        result["purge_after"] = _as_dict(tombstone)["purge_after"]
                        line += f"; {_purge_text(tombstone)}"
                    self.show(result, line)
        return OK

    def restore(self) -> int:
        with self.backend() as backend:
            for key in self.args.ids:
                restored = backend.restore(key, client=self.args.client, now=self.args.now)
                self.show(
                    {"id": key, "restored": restored},
                    f"{printable(key)}: {'restored' if restored else 'already live'}",
                )
        return OK

    def pin(self) -> int:
        pinned = self.args.command == "pin"
        with self.backend() as backend:
            if not isinstance(backend, Store):
                raise TypeError("pinning needs --store; in your own table, set the pinned column")
            for key in self.args.ids:
                (backend.pin if pinned else backend.unpin)(key, client=self.args.client)
                self.show(
                    {"id": key, "pinned": pinned},
                    f"{printable(key)}: {'pinned' if pinned else 'unpinned'}",
                )
        return OK

    unpin = pin

    def config(self) -> int:
        database = self._hidden(self.database)
        sections = self.settings.to_dict()
        if "store" in database:
            with self.backend() as store:
                assert isinstance(store, Store)
                sections = {"decay": decay_section(store.params), "sweep": sections["sweep"]}
        sections = {"database": database, **sections} if database else sections
        self.show(
            {"kernel_level": kernels.level, **sections},
            f"# kernel level: {kernels.level}\n{as_toml(sections)}",
        )
        return OK

    def _tombstones(
        self, backend: Store | SqlTable, now: str | None = None
    ) -> list[tuple[Tombstone, str | None]]:
        """Return each tombstone with its text, which only a store has."""
        limits = self.settings.sweep
        if isinstance(backend, SqlTable):
            return [(each, None) for each in backend.tombstones(now=now, **limits)]
        return [
            (Tombstone(each.key, each.evicted_at, each.cause, each.purge_after), each.text)
            for each in backend.tombstones(client=self.args.client, now=now, **limits)
            if each.evicted_at
        ]

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._hidden(each) for key, each in value.items()}
        return self.secrets.hide(value) if isinstance(value, str) else value


def _as_dict(tombstone: Tombstone) -> dict[str, Any]:
    return tombstone._asdict() | {
        "evicted_at": tombstone.evicted_at.isoformat(),
        "purge_after": tombstone.purge_after and tombstone.purge_after.isoformat(),
    }


def _purge_text(tombstone: Tombstone) -> str:
    if tombstone.purge_after is None:
        return "no sweep will purge it"
    return f"purge after {tombstone.purge_after:%Y-%m-%d %H:%M} UTC"


def _refuse_url(path: Path | str, name: str, wanted: str) -> None:
    if re.match(r"\s*[\w+]{2,}:/", Path(path).as_posix()):
        raise ValueError(
            f"{name} is a URL, but must be {wanted}; a database goes in --url, or in url under "
            "[database]"
        )


def _anchored(database: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Take a settings file's relative paths from its own folder: cron runs from anywhere."""
    anchored = dict(database)
    if "store" in database:
        anchored["store"] = str(folder / Path(database["store"]).expanduser())
    if file := re.fullmatch(
        r"(?i)(sqlite[+\w]*:///)(?!file:)(.+)", database.get("url", "").strip()
    ):
        anchored["url"] = file[1] + (folder / file[2]).as_posix()
    return anchored
