import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cvxsimplex
import cvxsimplex.estimators

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page):
    """In a process of its own, since the extension guide adds to the library's tables."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reference_lists_every_public_name():
    listed = re.findall(r"\.\. auto\w+:: (\w+)", (ROOT / "docs" / "reference.md").read_text())
    assert sorted(listed) == sorted(cvxsimplex.__all__ + cvxsimplex.estimators.__all__)


def test_each_public_name_has_an_example():
    entries = re.split(r"\.\. auto\w+:: ", (ROOT / "docs" / "reference.md").read_text())[1:]
    assert [entry for entry in entries if f".{entry.split()[0]}" not in entry] == []


def test_each_tutorial_is_among_the_recipes():
    recipes = (ROOT / "docs" / "recipes.md").read_text()
    assert [own for own in ROOT.glob("tutorials/[0-9]*.py") if own.name not in recipes] == []


def promises():
    """The sentences and table rows of the page of guarantees."""
    text = (ROOT / "docs" / "guarantees.md").read_text()
    for block in text.split("\n\n")[2:]:  # after the title, and the line that announces this test
        if block.startswith("|"):
            yield from block.splitlines()[2:]
        elif not block.startswith("#"):
            yield from re.split(r"(?<=\.) ", " ".join(block.split()))


def quotes():
    for module in (ROOT / "tests").rglob("test_*.py"):
        for node in ast.walk(ast.parse(module.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.promise":
                yield from map(ast.literal_eval, node.args)


def test_each_guarantee_is_quoted_by_a_test():
    stated, quoted = list(promises()), set(quotes())
    assert [own for own in stated if not any(quote in own for quote in quoted)] == []
    assert [quote for quote in quoted if not any(quote in own for own in stated)] == []
