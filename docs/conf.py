import ast
import dataclasses
import inspect
import logging
import textwrap

logging.getLogger("qiskit").setLevel(logging.WARNING)  # the theme lowers the root logger's level

project = "cvxsimplex"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_figures.md"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 2
maximum_signature_line_length = 90
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
default_role = "code"
napoleon_use_ivar = True
sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "gallery",
    "backreferences_dir": "gallery/backreferences",
    "filename_pattern": r"[/\\]\d+_",
    "ignore_pattern": r"prices\.py",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "capture_repr": (),
    "write_computation_times": False,
}


def parsed(target):
    return ast.parse(textwrap.dedent(inspect.getsource(target))).body[0]


def signature_as_written(app, what, name, target, options, signature, returns):
    """With the source's own names for types, which autodoc would expand into long unions."""
    if dataclasses.is_dataclass(target):
        fields = (node for node in parsed(target).body if isinstance(node, ast.AnnAssign))
        listed = (f"{own.target.id}: {ast.unparse(own.annotation)}" for own in fields)
        return f"({', '.join(own for own in listed if not own.startswith('_'))})", ""
    function = target.__init__ if what == "class" else target
    if not inspect.isfunction(function):
        return None
    definition = parsed(function)
    if what != "function":
        del definition.args.args[0]
    return f"({ast.unparse(definition.args)})", "" if what == "class" else ast.unparse(
        definition.returns
    )


def setup(app):
    app.connect("autodoc-process-signature", signature_as_written)
