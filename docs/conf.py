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
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
default_role = "code"
napoleon_use_ivar = True
sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "gallery",
    "filename_pattern": r"[/\\]\d+_",
    "ignore_pattern": r"prices\.py",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "capture_repr": (),
    "write_computation_times": False,
}
