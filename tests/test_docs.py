"""The Python snippets of each page run, in order, in an empty folder."""

import re

import pytest

from tests.support import ROOT, python, require

PAGES = {
    page.name: "\n".join(snippets)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (
        snippets := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
}


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, tmp_path):
    require(*set(re.findall(r"^(?:import|from) (tensorflow|torchdata)", PAGES[page], re.MULTILINE)))
    assert "Traceback" not in python("-c", PAGES[page], cwd=tmp_path).stderr


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text()
    names = set(re.findall(r"[A-Za-z]\w+(?=[(=,)\n])", (ROOT / "tests/golden/api.txt").read_text()))
    assert {name for name in names - {"None", "False", "True"} if name not in reference} == set()
