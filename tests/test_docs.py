"""The Python snippets of each page run, in order, in an empty folder."""

import re

import pytest

from tests.golden import api
from tests.support import ROOT, python, require

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {
    page.name: "\n".join(snippets)
    for page in MANUAL
    if (
        snippets := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
}


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, tmp_path):
    require(*set(re.findall(r"^(?:import|from) (\w+)", PAGES[page], re.MULTILINE)))
    assert "Traceback" not in python("-c", PAGES[page], cwd=tmp_path).stderr


# These are made as a RecordError is.
NOT_CALLED = {"CorruptRecordError", "FeatureError", "StaleIndexError"}


@pytest.mark.parametrize("name", api.members())
def test_the_reference_has_each_public_signature_as_it_is(name):
    reference = " ".join((ROOT / "docs" / "api.md").read_text().replace('"', "'").split())
    entry = name if name in NOT_CALLED else api.line_for(name)
    entry = entry.removeprefix(name[: name.rfind(".") + 1])
    assert re.search(rf"[ `]{re.escape(entry)}[ `]", reference)


def test_links_between_pages_lead_somewhere():
    links = [
        (page, page.parent / path if path else page, anchor)
        for page in MANUAL
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text())
    ]
    assert len(links) > len(MANUAL)
    for page, target, anchor in links:
        assert target.exists(), page
        assert not anchor or anchor in anchors_in(target), page


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
