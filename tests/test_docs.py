"""The Python snippets of each page run, in order, in an empty folder."""

import re

import pytest

import torchrecords as tr
from tests.jobs import job
from tests.support import ROOT, require

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in MANUAL}
PAGES = {
    page.name: "\n".join(snippets)
    for page, text in TEXTS.items()
    if (snippets := re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, tmp_path):
    require(*set(re.findall(r"^(?:import|from) (\w+)", PAGES[page], re.MULTILINE)))
    if page == "README.md":  # It starts from files that the reader already has.
        with tr.TFRecordWriter(tmp_path / "data" / "train", records_per_shard=500) as writer:
            for number in range(1000):
                writer.write({"label": number % 10, "tokens": list(range(number % 50))})
    (tmp_path / "snippets.py").write_text(PAGES[page], encoding="utf-8")
    assert "Traceback" not in job("snippets.py", cwd=tmp_path).stderr


def test_the_readme_lists_every_page():
    readme = TEXTS[ROOT / "README.md"]
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", readme, re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_the_guide_lists_every_example():
    guide = TEXTS[ROOT / "docs" / "guide.md"]
    listed = set(re.findall(r"\(\.\./examples/(.*?)\)", guide))
    assert listed == {example.name for example in (ROOT / "examples").glob("*.py")}


def test_links_between_pages_lead_somewhere():
    links = [
        (page, page.parent / path if path else page, anchor)
        for page in MANUAL
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", TEXTS[page])
    ]
    assert len(links) > len(MANUAL)
    for page, target, anchor in links:
        assert target.exists(), page
        assert not anchor or anchor in anchors_in(target.resolve()), page


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", TEXTS[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
