"""Sphinx's settings, for `make docs`.

The site is built from the top of the repository, so a relative link means the same in it as on a
repository host. The pages are plain Markdown with no directives. The hooks below add what only
the site has: the navigation, and the docstrings in the reference.
"""

import inspect
import pkgutil
import re
import shutil
from pathlib import Path

from pygments.lexers.special import TextLexer

import frametree

NAVIGATION = {
    "Start": ["docs/tutorial"],
    "Fit": [
        "docs/data",
        "docs/text",
        "docs/files",
        "docs/options",
        "docs/combinations",
        "docs/honesty",
        "docs/pruning",
        "docs/large-data",
    ],
    "Fit other kinds": ["docs/scorecards", "docs/model-trees", "docs/survival", "docs/effects"],
    "Read and change a tree": ["docs/reading", "docs/editing", "docs/notebook", "docs/node-table"],
    "Answer a question": ["docs/judging", "docs/changes"],
    "Run it": ["docs/using", "docs/sql", "docs/command-line", "docs/monitoring"],
    "Reference": [
        "Overview <docs/reference/README>",
        "docs/reference/fit",
        "docs/reference/tree",
        "docs/reference/predict",
        "docs/reference/explain",
        "docs/reference/show",
        "docs/reference/edit",
        "docs/reference/monitor",
        "docs/reference/export",
        "docs/reference/accessor",
        "docs/reference/sklearn",
    ],
    "Rules": [
        "docs/reference/tables",
        "docs/reference/spellings",
        "docs/reference/formats",
        "docs/reference/defaults",
        "docs/reference/methods",
        "docs/reference/dialects",
        "docs/reference/commands",
    ],
    "Compare": ["docs/coming-from", "docs/limits", "docs/benchmarks"],
    "More": ["examples/README", "CHANGELOG", "docs/architecture", "docs/algorithms"],
}

project = "frametree"
release = frametree.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "examples/README.md", "docs/**"]
exclude_patterns = [".*", "build"]
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosectionlabel",
    "sphinx.ext.napoleon",
]

nitpicky = True  # a name under See Also must exist
myst_heading_anchors = 3
autosectionlabel_prefix_document = True
suppress_warnings = ["autosectionlabel.CHANGELOG"]  # it repeats its headings

default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types in words
smartquotes_action = "D"  # dashes but not quotes, so that a value such as "cv" is safe to copy
toc_object_entries = False  # each has a heading already
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
# `fit` groups its options under headings that are questions.
napoleon_custom_sections = [
    (heading, "params_style")
    for heading in [*re.findall(r"(?m)^(.*\?)\n-+$", inspect.getdoc(frametree.fit)), "Attributes"]
]

html_theme = "furo"
html_title = f"frametree {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False


def add_navigation(app, page, source):
    """End the home page with the hidden tables of contents that make the sidebar."""
    if page == root_doc:
        for caption, pages in NAVIGATION.items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""]
            source[0] += "\n".join(lines)


def insert_docstrings(app, page, source):
    """Replace each line that points to a docstring with the docstring itself."""
    pointer = r"(?m)^See the docstring of \[`(frametree\..+)`\]\(.+\)\.$"
    source[0] = re.sub(pointer, lambda match: autodoc_block(match[1]), source[0])


def autodoc_block(name):
    """Return the Markdown that has autodoc describe the member with this dotted name."""
    member = pkgutil.resolve_name(name)
    owner = pkgutil.resolve_name(name.rpartition(".")[0])
    if inspect.isclass(member):
        directive = "autoclass"
        if not hasattr(member, "get_params"):  # only the estimators are constructed by users
            name += "()"
    elif isinstance(member, property):
        directive = "autoproperty"
    elif inspect.isclass(owner):
        directive = "automethod"
    else:
        directive = "autofunction"
    return f"```{{eval-rst}}\n.. {directive}:: {name}\n```"


def link_to_the_guide(app, what, name, member, options, lines):
    """Turn a docstring's mentions of docs/page.md and docs/page.md#heading into checked links."""

    def link(match):
        page, anchor = match.groups()
        if anchor is None:
            return f":doc:`/{page}`"
        # A section's label holds its heading. An anchor that matches none is left to fail.
        text = Path(app.srcdir, f"{page}.md").read_text("utf-8")
        headings = {anchor_of(title): title for title in re.findall(r"(?m)^#+ (.*)", text)}
        return f":ref:`{page}:{headings.get(anchor, anchor)}`"

    lines[:] = [re.sub(r"(docs/[\w/-]+)\.md(?:#([\w-]+))?", link, line) for line in lines]


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def copy_home_page(app, error):
    """Give the home page the name that a web server looks for."""
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_navigation)
    app.connect("source-read", insert_docstrings)
    app.connect("autodoc-process-docstring", link_to_the_guide)
    app.connect("build-finished", copy_home_page)
