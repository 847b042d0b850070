"""The manual as a site. In the repository's root: sphinx-build -W -c docs . build/manual"""

project = "ProSAR"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source folder is the repository's root, so the same links work on the site and in a clone.
root_doc = "docs/index"
include_patterns = ["README.md", "docs/**", "packages/*/README.md", "packages/*/CHANGELOG.md"]
myst_heading_anchors = 3

default_role = "literal"  # docstrings mark code with single backticks
# scikit-learn generates these methods, with links into its own manual.
_ROUTING = ("fit", "predict", "predict_proba", "score", "transform")
autodoc_default_options = {
    "members": True,
    "exclude-members": ",".join(f"set_{method}_request" for method in _ROUTING),
}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give shapes, which say more
add_module_names = False
napoleon_google_docstring = False
# As plain lists, because field lists drop the last underscore of a name such as `classes_`.
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = "ProSAR"
html_show_copyright = False
