import json
import os
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from ebbing import kernels
from ebbing.cli import main
from ebbing.store import Store
from ebbing.testing.rows import ago, row, tombstone
from tests.sql.tables import Database

pytestmark = pytest.mark.one_level

# A shell starts background jobs with Ctrl-C ignored, so it is turned back on.
MAIN = """
import signal, sys, ebbing.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(ebbing.cli.main())
"""
COMMAND = [sys.executable, "-c", MAIN]


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EBBING_DATABASE_URL", raising=False)
    (tmp_path / "ebbing.toml").write_text(
        '[database]\nurl = "sqlite:///m.db"\ntable = "memories"\n'
    )
    database = Database(f"sqlite:///{tmp_path}/m.db")
    database.create([row(1), row(2, 1), tombstone(3)])
    yield database
    database.engine.dispose()


def add_settings(text):
    with Path("ebbing.toml").open("a") as file:
        file.write(text)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        return code, "".join(capsys.readouterr())

    return run


def test_preview_apply_explain_and_restore(db, run):
    code, text = run("sweep")
    assert (code, db.state()) == (0, ([1, 2], [3]))
    assert "Add --apply" in text
    code, text = run("sweep", "--apply", "--json")
    assert (code, json.loads(text)["evict"], db.state()) == (
        0,
        [{"id": 1, "reason": "cold"}],
        ([2], [1]),
    )
    assert "as cold" in run("explain", 1)[1]
    assert json.loads(run("explain", 2, "--json")[1])["days_until_cold"] == pytest.approx(
        33.66, abs=0.1
    )
    assert run("restore", 1, 2) == (0, "1: restored\n2: already live\n")
    assert run("restore", 3) == (1, "ebbing: memories has no row with the id '3'\n")


def test_exit_codes_tell_a_braked_run_from_a_failed_one(db, run):
    db.insert([row(id) for id in range(10, 40)])
    code, text = run("sweep")
    assert (code, "pass idle_days = false under [sweep]" in text) == (0, True)
    add_settings("[sweep]\nidle_days = false")
    code, text = run("sweep", "--apply")
    assert text.endswith("Nothing was changed.\n")
    assert (code, run("sweep")[0]) == (3, 3)
    assert "--max-evict-fraction 1" in text
    assert run("sweep", "--table", "typo")[0] == run("sweep", "--config", "typo.toml")[0] == 1
    assert run("sweep", "--every", "24")[0] == run("sweep", "--app")[0] == 2
    assert db.state()[1] == [3]
    assert run("sweep", "--apply", "--max-evict-fraction", 1, "--match", "tier=episodic")[0] == 0
    assert db.state()[0] == [2]


def test_settings_apply_and_paths_start_at_their_file(db, run, tmp_path, monkeypatch):
    with (tmp_path / "ebbing.toml").open("a") as file:
        file.write("[decay]\ncold_threshold = 0.1\n")
    monkeypatch.chdir(tmp_path.parent)
    options = "--json", "--config", tmp_path / "ebbing.toml"
    assert json.loads(run("sweep", *options)[1])["counts"]["evict"] == 0
    config = json.loads(run("config", *options)[1])
    assert (config["kernel_level"], config["decay"]["cold_threshold"]) == (kernels.level, 0.1)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://me:hunter2@/db?host={folder}",
        "postgresql+psycopg://me@/db?host={folder}&password=hunter2",
        "postgresql+psycopg://me:x@hunter2@localhost/db",
        "postgresql+psycopg://me:a/hunter2@/db?host={folder}",
        "postgresql+psycopg:/me:hunter2@localhost/db",
        "nosuchdatabase://me:hunter2@localhost/db",
        "host=localhost password=hunter2",
        "host=localhost password='my hunter2' user=me",
        "host=localhost password='my\thunter2' user=me",
        "postgresql+psycopg://me:my hunter2 too@/db?host={folder}",
        "postgresql+psycopg://me:a//hunter2@/db?host={folder}",
        "postgresql+psycopg://me@/db?host={folder}&password=my hunter2",
    ],
)
def test_a_password_is_never_printed(db, run, url, tmp_path, monkeypatch):
    url = url.format(folder=tmp_path)
    outputs = [
        run("sweep", "--url", url, "--json", "-v"),
        run("config", "--url", url),
        run("sweep", url),
        run(url),
    ]
    (tmp_path / "ebbing.toml").write_text(f'[database]\nurl = "{url}"\ntable = "t"\n')
    outputs += [run("explain", 1), run("config", "--json")]
    (tmp_path / "ebbing.toml").write_text(f'database = "{url}"')
    monkeypatch.setenv("EBBING_DATABASE_URL", url)
    outputs.append(run("config"))
    assert [code for code, _ in outputs] == [1, 0, 2, 2, 1, 0, 1]
    (tmp_path / "ebbing.toml").unlink()
    monkeypatch.delenv("EBBING_DATABASE_URL")
    where = "--url", db.url, "--table", "memories"
    for command in ("sweep", "config"):
        outputs += [run(command, flag, url) for flag in ("--store", "--config")]
        outputs += [run(command, "--url", *url.split()), run(command, *where, "--table", url)]
        for section, key in [("database", "store"), ("database", "table"), ("columns", "tz")]:
            (tmp_path / "other.toml").write_text(f'[{section}]\n{key} = "{url}"')
            outputs.append(run(command, "--config", "other.toml"))
    outputs += [run("explain", url, *where), run("sweep", *where, "--now", url)]
    assert [text for _, text in outputs if "hunter2" in text] == []


def test_control_and_bidirectional_characters_never_reach_the_terminal(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key = "\x1b]0;owned\x07\x9b2J\u202eevil\nebbing: fine"
    with Store.open("data") as store:
        store.write(key, key, [1, 0], tier="episodic", client=key, now=ago(100))
    where = "--store", "data", "--client", key
    outputs = [run("sweep", "--store", "data", "--apply", "--json"), run("tombstones", *where)]
    outputs += [run(command, key, *where) for command in ("explain", "restore", "pin", "unpin")]
    outputs += [run("explain", key * 2, *where), run("config", "--table", key), run(key)]
    assert [code for code, _ in outputs] == [0, 0, 0, 0, 0, 0, 1, 0, 2]
    for _, text in outputs:
        assert "evil" in text
        assert text.replace("\n", "").isprintable()
        assert "\nebbing: fine" not in text


def test_tombstones_are_listed_latest_first(db, run):
    db.insert([row(4, evicted_at=ago(2))])
    assert run("tombstones")[1].splitlines() == [
        f"{ago(days):%F %R} UTC  cold        purge after {ago(days - 30):%F %R} UTC  {id}"
        for id, days in [(4, 2), (3, 40)]
    ]
    assert json.loads(run("tombstones", "--json")[1].splitlines()[1]) == {
        "id": 3,
        "evicted_at": ago(40).isoformat(),
        "cause": "cold",
        "purge_after": ago(10).isoformat(),
    }
    assert run("tombstones", "--match", "id=1") == (0, "There are no tombstones.\n")


def test_exit_code_3_is_for_the_sweep_s_brake_and_not_an_owner_s(db, run, tmp_path):
    db.run("ALTER TABLE memories ADD tenant")
    db.insert([row(4, 1)])
    db.insert([row(id, tenant="imported") for id in range(10, 40)])
    with (tmp_path / "ebbing.toml").open("a") as file:
        file.write('[columns]\nowner = "tenant"\n[sweep]\nidle_days = false\n')
    assert run("sweep", "--apply", "--match", "tenant=imported")[0] == 3
    code, text = run("sweep", "--apply", "--json")
    assert (code, db.state()[1]) == (0, [1, 10])
    assert [(hold["owner"], hold["rows"]) for hold in json.loads(text)["holds"]] == [
        ("imported", 30)
    ]


def test_expiries_that_pass_the_brake_are_reported(db, run):
    db.run("ALTER TABLE memories ADD ends", "UPDATE memories SET ends = '2020-01-01' WHERE id = 2")
    db.insert([row(id) for id in range(10, 40)])
    add_settings('[columns]\nexpires_at = "ends"\n[sweep]\nidle_days = false')
    assert run("sweep")[1].endswith("With --apply, only the expiries would go ahead.\n")
    code, text = run("sweep", "--apply")
    assert (code, text.splitlines()[-1]) == (3, "Only the expiries went ahead.")
    assert db.state()[1] == [2, 3]


def test_evict_says_when_each_row_is_purged(db, run):
    db.run("UPDATE memories SET tier = 'semantic' WHERE id = 2")
    code, text = run("evict", 1, 2, 3, 9)
    assert (code, db.state()) == (1, ([], [1, 2, 3]))
    assert re.fullmatch(
        "1: evicted; purge after .*\n2: evicted; no sweep will purge it\n"
        f"3: already a tombstone; purge after {ago(10):%F %R} UTC\nebbing: .* '9'\n",
        text,
    )


def test_an_endless_wait_is_null_in_json(db, run):
    add_settings("[decay]\nhard_delete_after_days = inf")
    assert "hard_delete_after_days = inf\n" in run("config")[1]
    for words in (["config"], ["explain", 1], ["evict", 1]):
        result = json.loads(run(*words, "--json")[1], parse_constant=pytest.fail)
    assert result == {"id": "1", "evicted": True, "purge_after": None}


def test_explain_takes_every_limit(db, run):
    add_settings("[sweep]\nmax_age_days = 0.5\nmax_live_per_owner = 9")
    assert json.loads(run("explain", 2, "--json")[1])["cause"] == "too_old"


def test_json_paths_and_ids_with_parts_come_from_the_settings(db, run, tmp_path):
    db.run("ALTER TABLE memories ADD meta JSON", "UPDATE memories SET meta = '{}'")
    with (tmp_path / "ebbing.toml").open("a") as file:
        file.write('[columns]\nid = ["tier", "id"]\nevicted_at = "meta.gone"\n')
    assert run("sweep", "--apply")[0] == 0
    assert 'UTC  ["episodic", 1]' in run("tombstones")[1]
    assert run("restore", '["episodic", 1]') == (0, '["episodic", 1]: restored\n')
    assert "as a list" in run("restore", 1)[1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('[columns]\npinned = "pin"', 'put pinned = "pinned", with false for'),
        ('[columns]\nevicted_at = "gone"', "ADD COLUMN evicted_at TIMESTAMP. To do without"),
        ("[columns]\npinned = true", "[columns] pinned must be a name in quotes, or false"),
        ("[columns]\npined = false", "unknown [columns] key 'pined'"),
        ("[columns]\ntier = false\n[tiers.a]", "[columns] has tier = false"),
        ("[decay]\nlambda = -1", "lambda is -1"),
        ('[ranking]\ncurve = "linear"\nrate = 1', "needs a value for: floor"),
    ],
)
def test_errors_speak_toml(db, run, tmp_path, settings, words):
    with (tmp_path / "ebbing.toml").open("a") as file:
        file.write(settings)
    code, text = run("sweep")
    assert (code, words in text) == (1, True), text
    assert not re.search(r"Columns|DecayParams|None|\w\(", text)


def test_every_goes_on_after_a_failure_until_it_is_interrupted(db):
    db.run("ALTER TABLE memories RENAME TO away")
    arguments = [*COMMAND, "sweep", "--apply", "--json", "--every", "0.05s"]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert "no table" in json.loads(process.stdout.readline())["error"]
        db.run("ALTER TABLE away RENAME TO memories")
        while "error" in json.loads(process.stdout.readline()):
            pass
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (process.returncode, db.state()) == (130, ([2], [1]))


def test_a_progress_bar_shows_only_on_a_terminal(db):
    assert subprocess.run([*COMMAND, "sweep"], capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(
        [*COMMAND, "sweep", "--apply"], stdout=subprocess.DEVNULL, stderr=terminal, check=True
    )
    shown = os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
    assert b"reading" in shown
    assert b"evicting" in shown


@pytest.mark.parametrize(("rows", "expected"), [([], 0), (range(10, 30), 1)])
def test_the_advice_on_a_wrong_unit_is_toml_too(db, run, rows, expected):
    db.insert([row(9), *map(row, rows)])
    db.run("UPDATE memories SET updated_at = 1767225600000")
    code, text = run("sweep")
    assert (code, 'in the settings file, put unit = "ms"' in text) == (expected, True)


def test_a_store_from_the_command_line(db, run, tmp_path):
    with Store.open("data") as store:
        for key in "ab":
            store.write(key, "text", [1, 0], tier="episodic", client="acme", now=ago(100))
    assert run("sweep", "--store", "data")[0] == 1  # the settings name a table as well
    (tmp_path / "ebbing.toml").unlink()
    where = "--store", "data", "--client", "acme"
    assert run("pin", "a", *where) == (0, "a: pinned\n")
    assert (
        json.loads(run("sweep", "--store", "data", "--apply", "--json")[1])["evict"][0]["id"]
        == "acme/b"
    )
    assert "as cold" in run("explain", "b", *where)[1]
    assert run("tombstones", *where)[1].endswith(" UTC  b  text\n")
    assert run("restore", "b", *where) == (0, "b: restored\n")
    assert run("evict", "b", *where)[1].startswith("b: evicted; purge after ")
    assert json.loads(run("tombstones", "--json", *where)[1])["cause"] == "requested"
    for client, read in [("acme", 1), ("other", 0)]:
        assert f"Rows read: {read}" in run("sweep", "--store", "data", "--client", client)[1]
    assert run("unpin", "a", *where) == (0, "a: unpinned\n")
    assert "cold_threshold = 0.5" in run("config", "--store", "data")[1]
    assert run("pin", "c", *where)[0] == run("sweep", "--store", "typo")[0] == 1
    assert not (tmp_path / "typo").exists()


def test_a_binary_id_is_restored_as_it_was_listed(db, run):
    db.run("DROP TABLE memories")
    db.create([tombstone(b"\0\xff")], id="id BLOB PRIMARY KEY")
    listed = run("tombstones")[1].split()[-1]
    assert listed == json.loads(run("tombstones", "--json")[1])["id"] == r"\x00ff"
    assert (run("restore", listed)[0], db.state()) == (0, ([b"\0\xff"], []))


def test_a_store_with_no_tombstones_names_the_client_that_was_asked_for(tmp_path, run):
    Store.open(tmp_path).close()
    assert "--client 'default'" in run("tombstones", "--store", tmp_path)[1]


@pytest.mark.parametrize(
    "columns",
    ["id = []", 'owner = ["a", "b"]', "updated_at = false\ncreated_at = false", 'id = "tier"'],
)
def test_mistakes_under_columns_are_not_told_in_python(db, run, tmp_path, columns):
    with (tmp_path / "ebbing.toml").open("a") as file:
        file.write(f"[columns]\n{columns}")
    code, text = run("sweep")
    assert code == 1
    assert not re.search(r"None|\w=", text)


def test_config_hides_a_password_in_a_match(db, run):
    assert 'source = "db://ana:***@x"' in run("config", "--match", "source=db://ana:hunter2@x")[1]


def test_the_sweep_s_settings_apply_to_a_store(db, run, tmp_path):
    with Store.open("data") as store:
        store.write("a", "text", [1, 0], tier="episodic", now=ago(100))
    settings = tmp_path / "ebbing.toml"
    for days, action in [(200, "keep"), (7, "evict")]:
        settings.write_text(f'[database]\nstore = "data"\n[sweep]\nprotect_days = {days}\n')
        assert len(json.loads(run("sweep", "--json")[1])["evict"]) == (action == "evict")
        assert json.loads(run("explain", "a", "--json")[1])["action"] == action
    settings.write_text('[database]\nstore = "data"\n[columns]\nsalience = false\n')
    assert "keeps its own parameters and columns" in run("sweep")[1]
