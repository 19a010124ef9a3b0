"""Included Cython files share one namespace, so the compiler cannot tell what each one uses."""

import re
from collections import Counter
from pathlib import Path

import pytest

pytestmark = pytest.mark.one_level

KERNELS = Path(__file__).parents[1] / "src" / "ebbing" / "kernels"
FILES = sorted(KERNELS.rglob("*.px[di]"))
INCLUDED = [file for file in FILES if file.suffix == ".pxi" and file.stem != "level"]


def code_of(file):
    return re.sub(r'(?s:""".*?""")|".*?"|#.*', "", file.read_text())


def defined_in(file):
    code = code_of(file)
    names = re.findall(r"^c(?:p|type)?def (?:class|struct|union|fused|enum) (\w+)", code, re.M)
    names += re.findall(r"^c?def [^=(\n]*?(\w+)(?:\(| =|$)", code, re.M)
    for block in re.findall(r"^cp?def (?:enum|extern).*:\n((?:(?:    .*)?\n)+)", code, re.M):
        names += re.findall(
            r"\b([A-Z][A-Z0-9_]+)\b|\b(\w+) \(|ctypedef \w+ (\w+)", re.sub("=.*", "", block)
        )
    return {"".join(name) for name in names}


def used_in(file):
    """Return the functions, types and constants that a file takes from elsewhere."""
    code = re.sub(r"^from \S+ cimport (\([^)]*\)|.*)", "", code_of(file), flags=re.M)
    names = re.findall(r"(?<![\w.])([A-Z]\w*|\w+(?=\())", code)
    return set(names) - defined_in(file) - set(re.findall(r"^    cdef .*?(\w+)\($", code, re.M))


@pytest.mark.parametrize("file", INCLUDED, ids=lambda file: file.name)
def test_an_included_file_names_the_others_that_it_needs(file):
    stated = re.findall(r"\w+\.pxi", "".join(re.findall(r"^# Needs:.*", file.read_text(), re.M)))
    assert sorted(stated) == [other.name for other in INCLUDED if defined_in(other) & used_in(file)]


@pytest.mark.parametrize("file", INCLUDED, ids=lambda file: file.name)
def test_an_included_file_cimports_the_helpers_that_it_uses(file):
    lists = re.findall(r"^from \S+ cimport (\([^)]*\)|.*)", code_of(file), re.M)
    helpers = {name for other in FILES if other.suffix == ".pxd" for name in defined_in(other)}
    assert used_in(file) & helpers <= set(re.findall(r"\w+", " ".join(lists)))


def test_no_two_files_define_one_name():
    names = Counter(name for file in FILES for name in defined_in(file))
    assert [name for name, count in names.items() if count > 1] == []
