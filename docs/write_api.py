"""Writes api.md from the signatures and docstrings of the public names. Run it with `make api`."""

import inspect
import re
import textwrap
from enum import Enum
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

PAGE = Path(__file__).with_name("api.md")


class Module(NamedTuple):
    name: str
    holds: str
    page: str | None  # None if each name has its own, in NAMES_BY_PAGE
    extra: str | None = None


MODULES = [
    Module("ebbing", "scores, ranking, search and planning a sweep", None),
    Module("ebbing.sql", "your own SQLite or PostgreSQL table", "sql.md", "sql"),
    Module("ebbing.store", "the store, whose sweep needs the `sql` extra", "store.md"),
    Module("ebbing.backtest", "backtests and their log", "backtesting.md"),
    Module("ebbing.backtest.plot", "their pictures", "backtesting.md#pictures", "plot"),
    Module("ebbing.settings", "the settings file", "command.md#the-settings-file"),
    Module("ebbing.reference", "the scores in plain Python", "architecture.md#precision"),
    Module("ebbing.backend", "a store of your own", "own-store.md"),
    Module("ebbing.testing", "its tests", "own-store.md#testing-it", "testing"),
    Module("ebbing.integrations.langgraph", "a LangGraph store", "langgraph.md", "langgraph"),
    Module("ebbing.integrations.mem0", "a mem0 `Memory`", "mem0.md", "mem0"),
    Module("ebbing.integrations.chroma", "a Chroma collection", "chroma.md", "chroma"),
    Module("ebbing.integrations.qdrant", "a Qdrant collection", "qdrant.md", "qdrant"),
    Module("ebbing.integrations.mongodb", "a MongoDB collection", "mongodb.md", "mongodb"),
    Module(
        "ebbing.integrations.langchain",
        "a LangChain retriever",
        "retrieving.md#langchain-and-llamaindex",
        "langchain",
    ),
    Module(
        "ebbing.integrations.llamaindex",
        "a LlamaIndex postprocessor",
        "retrieving.md#langchain-and-llamaindex",
        "llamaindex",
    ),
]

# The names that their module's page does not explain, in the order in which they are listed.
NAMES_BY_PAGE = {
    "ebbing": {
        "retrieving.md": "rerank retrieve aretrieve Reranked Hit briefing Briefing",
        "prompts.md": "fuse Fused Dropped",
        "ranking.md": "adjusted_similarity top_k Ranking DecayTable TypeCodes"
        " Exponential Gaussian Linear PowerLaw Blend",
        "search.md": "search Index",
        "retention.md": "retention_score days_until_cold DecayParams explain Explanation"
        " salience_after_feedback Feedback SALIENCE_STEP SALIENCE_MIN SALIENCE_MAX",
        "sweeping.md": "plan_sweep SweepPlan Decision Hold SweepBraked",
        "inputs.md": "Columns days_since",
        "architecture.md#kernels": "show_config",
    },
    "ebbing.backtest": {
        "backtesting-retention.md": "retention RetentionReport",
        "logging.md": "Log",
    },
    "ebbing.backtest.plot": {"backtesting-retention.md#pictures": "frontier score"},
}

# Calls return these, and no module exports them.
RETURNED = {
    "ebbing": [
        "ebbing.ranking.fusion:Fused",
        "ebbing.ranking.explaining:Dropped",
        "ebbing.sweep.brakes:Hold",
    ]
}

# Users get these from a call, so their constructors are left out.
MADE_BY_EBBING = {"Fused", "RankingReport", "RetentionReport", "Store", "SweepPlan"}

# Users only pass these on to another call.
OPAQUE = {"Fused"}

# Members that the package's own modules, or a framework, need to be public.
INTERNAL = ["class_name", "column", "model_config", "model_post_init", "place", "summary", "wanted"]

INTRODUCTION = """\
<!-- `make api` writes this page from the code. To change a line, change its docstring. -->

# API reference

This page lists every public name, with its arguments, its purpose and the page that explains it.
Anything that is not here may change without notice. `help(name)` describes each argument, and so
does [the built manual](docstrings.md). A default that is too long to show is written as `...`.
"""


def is_ours(kind):
    return kind.__module__.partition(".")[0] == "ebbing"


def purpose(*definitions):
    """Return the first paragraph of the first docstring among these."""
    text = next((each.__doc__ for each in definitions if each.__doc__), "")
    return " ".join(text.split("\n\n")[0].split())


class Elided:
    def __repr__(self):
        return "..."


def without_annotation(parameter):
    default = parameter.default
    if default not in (parameter.empty, None, ()) and type(default) not in (bool, int, float, str):
        default = Elided()
    return parameter.replace(annotation=parameter.empty, default=default)


def arguments(target):
    if hasattr(target, "model_fields"):  # the framework's own fields change with its version
        ours = {
            name
            for kind in target.__mro__
            if is_ours(kind)
            for name in inspect.get_annotations(kind)
        }
        return f"(*, {', '.join(f'{name}=...' for name in sorted(ours & {*target.model_fields}))})"
    if inspect.isclass(target) and not has_constructor(target):
        return ""
    parameters = inspect.signature(target).parameters.values()
    shown = [without_annotation(each) for each in parameters if each.name not in ("self", "cls")]
    return str(inspect.Signature(shown))


def has_constructor(kind):
    """Whether a class is one that users make, or a record whose arguments are its fields."""
    if kind.__name__ in MADE_BY_EBBING or issubclass(kind, Enum):
        return False
    made_by = kind.__new__ if issubclass(kind, tuple) else kind.__init__
    if not inspect.isfunction(made_by) or getattr(kind, "_is_protocol", False):
        return False
    return is_ours(made_by) or issubclass(kind, tuple)


def members(kind, listed_elsewhere):
    """Return each public method and property, with its definitions from the class upwards."""
    found = {}
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items():
            member = getattr(member, "__func__", getattr(member, "func", member))
            is_member = inspect.isroutine(member) or inspect.isdatadescriptor(member)
            is_field = name in getattr(kind, "_fields", ()) or name in getattr(
                kind, "__slots__", ()
            )
            if is_member and not is_field and not name.startswith(("_", "test_")):
                found.setdefault(name, []).append((base, member))
    return {
        name: [member for _, member in definitions]
        for name, definitions in found.items()
        if name not in INTERNAL
        and ":meta private:" not in (definitions[0][1].__doc__ or "")
        and not any(definitions[0][0] in other.__mro__ for other in listed_elsewhere)
    }


def documented_attributes(kind):
    """Return the names in a docstring's Attributes section, less those that are listed anyway."""
    text = inspect.cleandoc(kind.__doc__ or "").partition("Attributes\n----------\n")[2]
    lines = re.findall(r"(?m)^\w+(?:, \w+)*(?= :|$)", re.split(r"\n\w+\n-+\n", text)[0])
    listed = {*re.findall(r"\w+", arguments(kind)), *members(kind, [])}
    return [name for line in lines for name in line.split(", ") if name not in listed]


def bullet(code, text, indent=""):
    wrapped = textwrap.fill(
        text,
        120,
        initial_indent=f"{indent}  ",
        subsequent_indent=f"{indent}  ",
        break_on_hyphens=False,
    )
    return f"{indent}- {code}<br>\n{wrapped}" if text else f"{indent}- {code}"


def describe_class(name, kind, public):
    bases = [base for base in kind.__mro__[1:] if base in public]
    text = purpose(kind) + "".join(f" It extends `{base.__name__}`." for base in bases)
    if attributes := documented_attributes(kind):
        text += f" It has {', '.join(map(in_code, attributes))}."
    if issubclass(kind, Enum):
        text += f" One of {', '.join(f'`{each.name}`' for each in kind)}."
    yield bullet(f"class **`{name}`**{in_code(arguments(kind))}", text)
    found = members(kind, bases) if name not in OPAQUE else {}
    for member, definitions in found.items():
        if member.startswith("a") and member[1:] in found:
            continue
        call = arguments(definitions[0]) if inspect.isroutine(definitions[0]) else ""
        twin = f" Awaited, it is `a{member}`." if f"a{member}" in found else ""
        yield bullet(f"`{member}{call}`", (purpose(*definitions) + twin).strip(), "  ")


def in_code(text):
    return f"`{text}`" if text else ""


def describe(name, target, public):
    if inspect.isclass(target):
        yield from describe_class(name, target, public)
    elif callable(target):
        yield bullet(f"**`{name}`**`{arguments(target)}`", purpose(target))
    else:
        yield bullet(f"**`{name}`**` = {target!r}`", "")


def names_in(module):
    imported = import_module(module.name)
    returned = [resolve_name(path) for path in RETURNED.get(module.name, [])]
    exported = {name: getattr(imported, name) for name in imported.__all__}
    return exported | {kind.__name__: kind for kind in returned}


def link_to(page):
    heading = PAGE.with_name(page.partition("#")[0]).read_text("utf-8").partition("\n")[0]
    return f"[{heading.removeprefix('# ')}]({page})"


def section(module, public):
    names = names_in(module)
    by_page = {page: each.split() for page, each in NAMES_BY_PAGE.get(module.name, {}).items()}
    if others := [name for name in names if not any(name in each for each in by_page.values())]:
        if module.page is None:
            raise LookupError(f"give {others} a page in NAMES_BY_PAGE, in {__file__}")
        by_page = {module.page: others} | by_page
    yield f"## {module.name}"
    for page, listed in by_page.items():
        yield f"Explained in {link_to(page)}:"
        yield "\n".join(line for name in listed for line in describe(name, names[name], public))


def page():
    public = [each for module in MODULES for each in names_in(module).values()]
    table = ["| module | holds | extra |", "|---|---|---|"]
    for module in MODULES:
        link = f"[`{module.name}`](#{module.name.replace('.', '')})"
        table.append(f"| {link} | {module.holds} | {in_code(module.extra)} |")
    sections = [part for module in MODULES for part in section(module, public)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(table), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
