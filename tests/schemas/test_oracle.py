"""Parsing against TensorFlow's results and, where the two differ, the protobuf library's."""

import json
import math

import numpy as np
import pytest

import torchrecords as tr
from tests.support import ORACLE, plain, write

CASES = json.loads((ORACLE / "examples.json").read_text())["cases"]
TYPES = {"int64": "int64", "float32": "float32", "bytes": bytes}
KINDS = {"int64_list": "int64", "float_list": "float32", "bytes_list": bytes}
# Unrequested features are skipped, not checked; and an unknown field is no reason to drop an entry.
MORE_LENIENT_THAN_PROTOBUF = ("non_utf8_key", "damaged_unrequested_feature", "entry_unknown_field")
# The rows of the last table in FORMATS.md, which no writer produces.
TENSORFLOW_DEPARTS = (
    "packed_runs",
    "_then_",
    "same_kind_twice",
    "two_kinds",
    "last_no_kind",
    "example/entry_",
    "value_before_key",
    "example/unknown_",
    "five_packed_bytes",
    "cut_between_entries",
    "trailing_",
)
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


def spelled(value):
    """As the oracle writes values."""
    if isinstance(value, list):
        return list(map(spelled, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.hex() if isinstance(value, bytes) else value


def read(tmp_path, payloads, features, lists=None):
    path = write(tmp_path / str(len(list(tmp_path.iterdir()))), map(bytes.fromhex, payloads))
    batch = tr.TFRecordDataset(path, features, sequence_features=lists).read_batch(
        range(len(payloads))
    )
    return {key: spelled(rows) for key, rows in plain(batch).items()}


@pytest.mark.slow
@every_case
def test_values_follow_protobufs_wire_rules(case, tmp_path, kernels):
    for payload, expected in zip(case["payloads"], case["protobuf"], strict=True):
        if case["id"].endswith(MORE_LENIENT_THAN_PROTOBUF):
            assert read(tmp_path, [payload], {"x": tr.Feature("int64", (None,))}) == {"x": [[1, 2]]}
        elif expected["error"]:
            anything = {kind: tr.Feature(dtype, (None,), key="x") for kind, dtype in KINDS.items()}
            with pytest.raises(tr.FeatureError, match="not an Example"):
                read(tmp_path, [payload], anything)
        else:
            for key, found in expected.get("features", expected.get("context", {})).items():
                spec = {key: tr.Feature(KINDS.get(found["kind"], bytes), (None,))}
                assert read(tmp_path, [payload], spec) == {key: [found["values"]]}
            for key, steps in expected.get("feature_lists", {}).items():
                kinds = {step["kind"] for step in steps} - {None}
                if len(kinds) < 2:
                    spec = {key: tr.Feature(KINDS[min(kinds, default="int64_list")], (None,))}
                    assert read(tmp_path, [payload], {}, spec) == {
                        key: [[s["values"] for s in steps]]
                    }


def translated(spec, in_sequence):
    """The Feature for one of TensorFlow's, or None where we have none."""
    dtype, shape = TYPES[spec["dtype"]], tuple(spec.get("shape", ()))
    default = spec.get("default_value", b"" if dtype is bytes else 0)
    if dtype is bytes and "default_value" in spec:
        default = np.vectorize(bytes.fromhex, [object])(default).tolist()
    if spec["type"] == "FixedLenFeature":
        return tr.Feature(dtype, shape, **({"default": default} if "default_value" in spec else {}))
    if spec["type"] == "FixedLenSequenceFeature":
        if not in_sequence:
            return (
                tr.Feature(dtype, (None, *shape), pad=default)
                if spec.get("allow_missing")
                else None
            )
        if spec.get("allow_missing"):
            return None
        return tr.Feature(dtype, shape, pad=default)
    return None if "partitions" in spec else tr.Feature(dtype, (None,))


def agrees(rows, result):
    if "ragged" in result:
        return rows == result["ragged"]
    if "indices" not in result:
        return np.array(rows, object).ravel().tolist() == result["values"]

    def sparse(value, place):
        if not isinstance(value, list):
            return [(place, value)]
        return [found for n, inner in enumerate(value) for found in sparse(inner, [*place, n])]

    return sparse(rows, []) == list(zip(result["indices"], result["values"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        c
        for c in CASES
        if not any(word in c["id"] for word in TENSORFLOW_DEPARTS) and "partitions" not in c["id"]
    ],
    ids=lambda case: case["id"],
)
def test_specs_give_what_tensorflow_gives(case, tmp_path, kernels):
    compared = 0
    for parse in case["parses"]:
        spec, expected = parse["spec"], parse["batch"]
        groups = (
            [spec, {}] if case["message"] == "Example" else [spec["context"], spec["feature_lists"]]
        )
        try:
            specs = [
                {k: translated(s, n == 1) for k, s in group.items()}
                for n, group in enumerate(groups)
            ]
            if any(None in group.values() for group in specs):
                continue
            batch = read(tmp_path, case["payloads"], *specs)
        except (tr.FeatureError, ValueError):
            assert expected["error"], spec
        else:
            if expected["error"]:  # TensorFlow ignores the default here, but not in an Example.
                assert (case["id"], batch) == ("sequence/context_no_kind", {"x": [[9, 9]]})
                continue
            results = {
                k: v
                for part in ("features", "context", "feature_lists")
                for k, v in expected.get(part, {}).items()
            }
            assert all(agrees(batch[key], results[key]) for key in results), (spec, batch)
        compared += 1
    assert compared or case["id"] == "sequence/batch_padding_value"
