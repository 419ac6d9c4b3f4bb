"""The scan for lines, the parsing of each, and the loops over its values."""

import json
from codecs import BOM_UTF8
from contextlib import suppress

import numpy as np

from tests.fuzz.scanning import scanned
from torchrecords import _kernels as native
from torchrecords._containers.json_lines import JSONLinesContainer
from torchrecords._containers.json_text import MAX_NESTING, parse_json
from torchrecords._containers.records import Records
from torchrecords._errors import RowError
from torchrecords._kernels import json_values
from torchrecords._schemas.json_decoder import JSONDecoder
from torchrecords._schemas.spec import Feature
from torchrecords._schemas.value_survey import ValueSurvey

DECODERS = [
    JSONDecoder({"a": Feature("int16", (None,)), "b/0": Feature(str, default="")}),
    JSONDecoder({"a/b": Feature("float32", (None, 2))}),
]


def check(data):
    """The sound lines are those that `json` reads, with its values and an editor's numbers."""
    container = JSONLinesContainer(skip_damage=True)
    strict, found = scanned(JSONLinesContainer(), data), scanned(container, data)
    if not found:
        assert not strict
        return
    if not found.damage:
        assert strict.records == found.records
    texts, expected = [data[start:end] for start, end in found.records], _sound_lines(data)
    values = parse_json(texts)
    assert json.dumps(values) == json.dumps(list(expected.values()))
    assert [container.position(found.directory, n) for n in range(len(texts))] == list(expected)
    _check_kernels(values)
    survey = ValueSurvey()
    survey.look_at(values)
    survey.guesses()
    for decoder in DECODERS:
        with suppress(RowError):
            decoder(Records.of(texts))


def _sound_lines(data):
    lines = {}
    for number, line in enumerate(data.split(b"\n"), 1):
        with suppress(ValueError, RecursionError):
            value = json.loads(line.removeprefix(BOM_UTF8).decode(errors="surrogatepass"))
            if json_values.find_too_deep([value], MAX_NESTING) < 0:
                lines[f"line {number}"] = value
    return lines


def _check_kernels(values):
    assert native.find_too_deep(values, 2) == json_values.find_too_deep(values, 2)
    lists = [value for value in values if type(value) is list]
    for dtype in (np.int64, np.float64):
        results = []
        for kernels in (native, json_values):
            out = np.zeros(sum(map(len, lists)), dtype)
            results.append(kernels.copy_numbers(lists, out, dtype is np.float64) and out.tobytes())
        assert results[0] == results[1]


def seeds():
    return [
        b'{"a": [1, -2], "b": ["x", {"c": null}]}\n\n{"a": {"b": [[1.5, 2e3]]}}\r\n',
        BOM_UTF8 + b'[1, 9223372036854775807]\n \n[0.5, NaN]\n"\\ud83d \xc3\xa9"\ntrue',
        b'[{"a": 1},\n{"a": [[2], []]},\n{"a": 3}]\n',
    ]
