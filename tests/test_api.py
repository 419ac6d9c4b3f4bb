"""The public API: released signatures hold, and the reference and the changelog describe them."""

import inspect
import re

import pytest

from tests.golden import api
from tests.support import ROOT
from torchrecords._cli.options import parse_arguments

# The callable, its parameter in release 1, and that parameter in release 2.
CHANGED_DEFAULTS = [
    ("IterableRecordDataset", "remainder='pad'", "remainder='even'"),
    ("MixedDataset", "advance=False", "advance=True"),
    ("pack", "pad=0", "pad=None"),
    ("bucket", "pad=0", "pad=None"),
    ("FixedLengthRecordDataset", "header_bytes=0", "header_bytes=None"),
    ("FixedLengthRecordReader", "header_bytes=0", "header_bytes=None"),
]
MADE_OPTIONAL = [("pack", "length,", "length=None,")]

# These are made as a RecordError is.
NOT_CALLED = {"CorruptRecordError", "FeatureError", "StaleIndexError"}


def text_of(page):
    """On one line, and with the quotes that Python prints."""
    return " ".join((ROOT / page).read_text(encoding="utf-8").replace('"', "'").split())


@pytest.mark.parametrize("line", sorted(api.released()))
def test_a_released_signature_has_gained_only_optional_keywords_and_listed_defaults(line):
    name, is_called, _ = line.partition("(")
    member = api.members()[name]
    if not is_called:
        return
    for owner, old, new in CHANGED_DEFAULTS + MADE_OPTIONAL:
        if name.rpartition(".")[2] == owner:
            line = line.replace(old, new)
    released = re.findall(r"\w+(?=[=,)])", line)
    kept = [
        p
        for p in api.parameters_of(member)
        if p.name in released or p.kind != p.KEYWORD_ONLY or p.default is p.empty
    ]
    assert f"{name}{inspect.Signature(kept)}" == line


def test_nothing_is_public_by_accident():
    assert api.members().keys() == {line.partition("(")[0] for line in api.released()}


@pytest.mark.parametrize(("owner", "old", "new"), CHANGED_DEFAULTS)
def test_the_changelog_names_each_changed_default(owner, old, new):
    assert f"| `{owner}`: `{new}` | `{old.partition('=')[2]}` |" in text_of("CHANGELOG.md")


def test_the_reference_has_each_public_signature_as_it_is():
    reference, missing = text_of("docs/api.md"), set()
    for name in api.members():
        entry = name if name in NOT_CALLED else api.line_for(name)
        entry = entry.removeprefix(name[: name.rfind(".") + 1])
        if not re.search(rf"[ `]{re.escape(entry)}[ `]", reference):
            missing.add(entry)
    assert missing == set()


@pytest.mark.parametrize("command", ["index", "info", "head", "verify", "bench"])
def test_the_reference_has_each_option_of_a_command(command, capsys):
    with pytest.raises(SystemExit):
        parse_arguments([command, "--help"])
    options = set(re.findall(r"--\w[\w-]*", capsys.readouterr().out)) - {"--help"}
    documented = set(re.findall(r"--\w[\w-]*", text_of("docs/api.md")))
    assert "--storage-options" in options
    assert options - documented == set()
