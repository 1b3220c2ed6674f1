"""Sphinx settings. `make docs` builds the manual and the API reference into build/docs."""

import quickwood

project = "quickwood"
release = quickwood.__version__
html_theme = "furo"
html_show_copyright = False
html_show_sourcelink = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

# In a docstring, `name` is code, as it is in the Markdown pages.
default_role = "literal"
# The docstrings give the types in words, which say more than `Any` does.
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
# Keeps the underscore at the end of a name such as classes_.
strip_signature_backslash = True
# Keeps the quotes around option values straight.
smartquotes = False
# Result classes live in private modules, whose paths would only distract.
add_module_names = False

# The manual links to headings down to the third level.
myst_heading_anchors = 3
# It also links to files of the repository that are not part of this site. tests/project/test_links.py checks
# every link.
suppress_warnings = ["myst.xref_missing"]


def _keep_colons(app, what, name, obj, options, lines):
    """Napoleon takes an attribute's first line for `type: text`, so give it a comment to read instead."""
    if what in ("attribute", "property") and lines:
        lines[:0] = [".. untyped", ""]


def setup(app):
    app.connect("autodoc-process-docstring", _keep_colons, priority=0)
