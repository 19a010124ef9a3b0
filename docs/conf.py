"""Sphinx's settings. `make docs` builds the site in build/docs."""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
from write_api import INTERNAL, MODULES

# autodoc rewrites the annotations of the classes that it meets, after which LlamaIndex's pydantic
# models would fail to build. So every module is imported first.
for module in MODULES:
    importlib.import_module(module.name)

project = "Ebbing"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "exclude-members": ", ".join(INTERNAL)}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
default_role = "code"
maximum_signature_line_length = 90
napoleon_use_ivar = True
python_use_unqualified_type_names = True


def is_a_tuple_s_field(app, what, name, member, skip, options):
    """The signature shows these, and their own docstrings say only which position they have."""
    return (getattr(member, "__doc__", None) or "").startswith("Alias for field") or None


def setup(app):
    app.connect("autodoc-skip-member", is_a_tuple_s_field)
