"""Every case of the oracle: TensorFlow's records where it is right, else a report."""

import hashlib
import json
import warnings

import pytest

import torchrecords as tr
from tests.support import ORACLE, PUBLIC, digest, everything, needs_public

CASES = json.loads((ORACLE / "cases.json").read_text())["cases"]
# No reader can see the first. The others are names that TensorFlow knows only in upper case.
READABLE = {
    "tfrecord/cut_at_boundary": "tfrecord/cut_at_boundary",
    "tfrecord/compressed_option_lower_gzip": "tfrecord/five_gzip",
    "tfrecord/compressed_option_lower_zlib": "tfrecord/five_zlib",
    "tfrecord/plain_option_AUTO": "tfrecord/five_plain",
    "tfrecord/compressed_option_AUTO": "tfrecord/five_gzip",
    "fixed/gzip_option_lower_case": "fixed/exact_gzip",
    "fixed/zlib_option_lower_case": "fixed/exact_zlib",
    # TensorFlow gives every record of these, and then an error.
    "tfrecord/gzip_zero_padding": "tfrecord/five_gzip",
    "tfrecord/zlib_zero_padding": "tfrecord/five_zlib",
    "fixed/zero_padding_gzip": "fixed/exact_gzip",
    "fixed/zero_padding_zlib": "fixed/exact_zlib",
}
PARTIAL = ("fixed/partial_record", "fixed/shorter_than_record")
BY_ID = {case["id"]: case for case in CASES}
SOUND = [
    case for case in CASES if case["id"] in READABLE or case["condition"] in ("valid", "unusual")
]
UNSOUND = [case for case in CASES if case not in SOUND]


def cases(chosen):
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["id"])


def dataset_and_reader(case, auto=False, **extra):
    """Functions that open the case each way."""
    path, options = ORACLE / case["file"], dict(case["options"])
    compression = options.pop("compression" if case["kind"] == "tfrecord" else "encoding")
    compression = "auto" if auto else compression
    if case["kind"] == "tfrecord":
        return (
            lambda: tr.TFRecordDataset(path, compression_type=compression, **extra),
            lambda: tr.TFRecordReader(path, compression_type=compression),
        )
    dropping = {"drop_remainder": extra.get("drop_remainder", False)}
    return (
        lambda: tr.FixedLengthRecordDataset(path, **options, compression_type=compression, **extra),
        lambda: tr.FixedLengthRecordReader(path, **options, encoding=compression, **dropping),
    )


def assert_matches(records, expected):
    assert len(records) == expected["count"]
    if "sha256_all" in expected:
        assert digest(records) == expected["sha256_all"]
    else:
        assert [hashlib.sha256(record).hexdigest() for record in records] == expected["sha256"]


@pytest.mark.slow
@cases(SOUND)
@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.filterwarnings("error")
def test_sound_files_give_tensorflows_records_and_keys(case, auto, kernels, tmp_path):
    copies = tmp_path if "snappy" in case["id"] else None
    dataset, reader = dataset_and_reader(case, auto, cache_dir=copies)
    source = BY_ID[READABLE.get(case["id"], case["id"])]
    expected = source.get("complete", source["reader"])
    keys, values = reader().read_up_to(10_000)
    assert_matches(everything(dataset()), expected)
    assert_matches(values, expected)
    if "keys" in expected:
        assert keys == [f"{ORACLE / case['file']}:{key}" for key in expected["keys"]]


@pytest.mark.slow
@cases(UNSOUND)
def test_damage_and_wrong_options_are_reported(case, kernels):
    dataset, reader = dataset_and_reader(case)
    with pytest.raises((tr.CorruptRecordError, ValueError)) as caught:
        everything(dataset())
    if case["condition"] == "damaged":
        assert caught.value.path == str(ORACLE / case["file"])
        assert caught.value.offset is not None
    if case["id"].startswith(PARTIAL):
        lenient_dataset, lenient_reader = dataset_and_reader(case, drop_remainder=True)
        assert_matches(everything(lenient_dataset()), case["reader"])
        assert_matches([value for _, value in lenient_reader()], case["reader"])
    delivered = []
    with pytest.raises((tr.CorruptRecordError, ValueError)):
        delivered.extend(value for _, value in reader())
    if case["id"].startswith(PARTIAL) or (case["kind"], case["condition"]) == (
        "tfrecord",
        "damaged",
    ):
        assert_matches(delivered[: case["reader"]["count"]], case["reader"])


@cases(
    [case for case in UNSOUND if case["condition"] == "damaged" and "zero_bytes" not in case["id"]]
)
def test_damage_is_reported_when_compression_is_detected_too(case):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises((tr.CorruptRecordError, UserWarning)):
            everything(dataset_and_reader(case, auto=True)[0]())


@pytest.mark.parametrize(
    ("name", "compression", "words"),
    [
        ("five.tfrecord", "GZIP", "looks uncompressed"),
        ("five.tfrecord.gz", None, "looks GZIP-compressed"),
        ("five.tfrecord.zz", "gzip", "looks ZLIB-compressed"),
        ("five.tfrecord.snappy", "auto", "SNAPPY.*cache_dir"),
        ("five.tfrecord.snappy", "gzip", "looks SNAPPY-compressed"),
        ("five.tfrecord.gz", "bz2", "looks GZIP-compressed"),
        ("long_text.tfrecord", "auto", "looks like text"),
        ("gzip_trailing_text.tfrecord.gz", "auto", "stray bytes follow the GZIP data"),
        ("zero_padding_512.tfrecord", "auto", "padded with zeros"),
    ],
)
def test_the_error_says_what_the_file_looks_like(name, compression, words):
    with pytest.raises((tr.CorruptRecordError, ValueError), match=words):
        tr.TFRecordDataset(ORACLE / "files" / name, compression_type=compression)


def public_files():
    return (
        json.loads((PUBLIC / "manifest.json").read_text())["files"] if PUBLIC.exists() else [None]
    )


@pytest.mark.slow
@needs_public
@pytest.mark.parametrize("file", public_files(), ids=lambda file: file and file["path"])
def test_public_files_match_their_manifest(file, kernels):
    path = PUBLIC / file["path"]
    if kernels == "python" and file["count"] > 2000:
        pytest.skip("the Python kernels take a minute on it")
    layout = {key: value for key, value in file["options"].items() if key != "compression"}
    fixed = file["kind"] == "fixed"
    records = everything(
        tr.FixedLengthRecordDataset(path, **layout) if fixed else tr.TFRecordDataset(path)
    )
    assert (len(records), digest(records)) == (file["count"], file["sha256"])
    if file["payload"] == "other":
        if not fixed:
            with pytest.raises(tr.FeatureError, match="not an Example"):
                tr.infer_features(path)
        return
    types = {"bytes": bytes, "float": "float32", "int64": "int64"}
    known = {key: about for key, about in file["features"].items() if about["kind"] in types}
    spec = {key: tr.Feature(types[about["kind"]], (None,)) for key, about in known.items()}
    batch = tr.TFRecordDataset(path, spec).read_batch(range(min(file["count"], 10**6)))
    totals = {key: sum(map(len, rows)) for key, rows in batch.items()}
    assert totals == {key: about["total_values"] for key, about in known.items()}
    assert len(everything(tr.TFRecordDataset(path, "auto"))) == file["count"]
