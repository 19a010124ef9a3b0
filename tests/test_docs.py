"""Runs the manual. A `text` block shows what the `python` block before it prints."""

import re
import shlex
from pathlib import Path

import pytest

from docs import write_api
from ebbing.cli import main
from ebbing.testing.rows import row
from tests.sql.tables import Database

pytestmark = pytest.mark.one_level

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_every_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    if page.name == "command.md":
        database = Database(f"sqlite:///{tmp_path}/memories.db")
        database.create([row(1)])
        database.engine.dispose()
    for language, text in blocks(page):
        if language == "toml":
            Path("ebbing.toml").write_text(text, encoding="utf-8")
    for language, text in blocks(page):
        if language == "python":
            capsys.readouterr()
            exec(compile(text, page.name, "exec"), names)
        elif language == "text":
            assert capsys.readouterr().out == text
        elif language == "sh":
            commands = [shlex.split(line, comments=True) for line in text.splitlines()]
            assert all(main(words[1:]) == 0 for words in commands if words[0] == "ebbing")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_reference_covers_every_module_that_has_public_names():
    source = ROOT / "src"
    public = {
        ".".join(file.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for file in source.rglob("*.py")
        if "\n__all__ = " in file.read_text(encoding="utf-8")
    }
    internal = {"ebbing.ranking.index"}
    text = (ROOT / "docs/docstrings.md").read_text(encoding="utf-8")
    assert set(re.findall(r"automodule:: (\S+)", text)) == public - internal
    assert {module.name for module in write_api.MODULES} == public - internal


def test_the_reference_is_what_the_code_gives():
    assert write_api.PAGE.read_text(encoding="utf-8") == write_api.page(), "run `make api`"
