import re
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
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})


def test_reference_lists_every_public_name():
    listed = re.findall(r"\.\. auto\w+:: (\w+)", (ROOT / "docs" / "reference.md").read_text())
    assert sorted(listed) == sorted(cvxsimplex.__all__ + cvxsimplex.estimators.__all__)
