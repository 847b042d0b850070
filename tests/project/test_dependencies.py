import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MEMBERS = sorted((ROOT / "packages").iterdir())
DISTRIBUTIONS = {"sklearn": "scikit-learn"}


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def imported(folder):
    modules = set()
    for file in (folder / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.split(".")[0])
    foreign = modules - sys.stdlib_module_names
    return {DISTRIBUTIONS.get(name, name.replace("_", "-")) for name in foreign} - {folder.name}


@pytest.mark.parametrize("member", MEMBERS, ids=lambda folder: folder.name)
def test_a_member_declares_what_it_imports_and_no_more(member):
    declared = project(member)
    optional = {
        n for extra in declared.get("optional-dependencies", {}).values() for n in names(extra)
    }
    assert imported(member) - optional == names(declared["dependencies"])


def test_the_bundle_needs_what_its_members_need():
    needs = {need for member in MEMBERS for need in project(member)["dependencies"]}
    assert set(project(ROOT)["dependencies"]) == {n for n in needs if not n.startswith("prosar-")}
