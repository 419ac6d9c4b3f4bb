import pytest

import torchrecords as tr
from tests.support import example, ids, numbered, open_numbered, write
from torchrecords._schemas.example import ExampleDecoder


@pytest.fixture
def sources(tmp_path):
    return [numbered(tmp_path / str(n), 30, 100 * n, "GZIP") for n in range(20)]


@pytest.mark.parametrize(
    "join",
    [
        lambda parts: tr.MixedDataset(parts, range(1, 21)).map(dict),
        lambda parts: tr.concat([part.select(slice(None, None, -1)) for part in parts]),
        lambda parts: tr.concat([*parts, parts[0]]).select(slice(7, None)),
    ],
)
def test_sources_with_the_same_features_are_parsed_in_one_call(sources, join, monkeypatch):
    dataset, calls, parse = join(sources), [], ExampleDecoder.__call__
    stream = tr.IterableRecordDataset(dataset, 200, shuffle=True)
    expected = ids([dataset.read_batch(stream.indices())])
    monkeypatch.setattr(
        ExampleDecoder, "__call__", lambda *given: calls.append(len(given[1])) or parse(*given)
    )
    assert ids(stream) == expected
    assert max(calls) >= 200


def test_a_source_with_other_features_or_a_transform_keeps_them(sources, tmp_path):
    path = write(tmp_path / "other", [example(id=1, number=-5)] * 30, "GZIP")
    renamed = tr.TFRecordDataset(path, {"id": tr.Feature("int64", key="number")})
    negated = open_numbered(path, transform=lambda sample: {"id": -sample["id"]})
    for other, value in [(renamed, -5), (negated, -1)]:
        stream = tr.IterableRecordDataset(tr.concat([sources[0], other]), 20, shuffle=True)
        assert sorted(ids(stream)) == [value] * 30 + list(range(30))


def test_a_bad_record_is_named_by_its_own_file(sources, tmp_path):
    bad = open_numbered(write(tmp_path / "bad", [example(id=1), example(id=b"x")], "GZIP"))
    with pytest.raises(tr.FeatureError, match="bad: record 1"):
        list(tr.IterableRecordDataset(tr.concat([*sources, bad]), 64, shuffle=True))
