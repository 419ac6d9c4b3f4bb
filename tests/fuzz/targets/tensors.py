"""Any bytes are refused or are a tensor, and a Feature reads the same values as the bare parser."""

import math

import numpy as np

from tests.schemas.protos import tensor_proto
from tests.support import example, field, varint
from torchrecords._containers.records import Records
from torchrecords._errors import RowError
from torchrecords._schemas.example import ExampleDecoder
from torchrecords._schemas.spec import Feature
from torchrecords._schemas.tensor_proto import TensorProto, serialized_layout

MOST_VALUES = 100_000  # More only slow the fuzzer down.
OTHERS = [
    Feature("int8", (None, 3), serialized=True),
    Feature("float16", (None, None), serialized=True),
    Feature(str, (2,), serialized=True),
]


def read(feature, data):
    return ExampleDecoder({"x": feature}, {})(Records.of([example(x=data)] * 2))["x"]


def check(data):
    layout = serialized_layout([data])
    try:
        proto = TensorProto.parse(data)
        if math.prod(size or 1 for size in proto.shape) > MOST_VALUES:
            return
        values = proto.flat_values()
    except ValueError:
        values = None
    try:
        read(OTHERS[len(data) % 3], data)
        assert values is not None
    except RowError as error:
        assert error.row == 0
    if values is None or len(proto.shape) > 30:
        return
    assert len(values) == math.prod(proto.shape)
    assert layout in (None, (proto.type_name, proto.shape))
    dtype = bytes if proto.type_name == "bytes" else proto.type_name
    found = read(Feature(dtype, proto.shape, serialized=True), data)[1:].ravel()
    assert list(found) == list(values) if dtype is bytes else found.tobytes() == values.tobytes()


def seeds():
    memory = np.arange(96, dtype=np.uint8).tobytes()
    sizes = {1: 4, 2: 8, 3: 4, 6: 1, 8: 8, 10: 1, 14: 2, 18: 16, 19: 2, 23: 8}
    return [
        *(tensor_proto(code, (2, 3), field(4, memory[: 6 * size])) for code, size in sizes.items()),
        tensor_proto(1, (), field(4, memory[:4])),
        tensor_proto(1, (0, 3)),
        tensor_proto(1, (2, 3), field(5, memory[:8])),
        tensor_proto(6, (1, 3), field(7, varint(-1) + varint(5))),
        tensor_proto(19, (2, 2), field(13, varint(0x3C00))),
        tensor_proto(7, (2,), field(8, b"a") + field(8, b"bc")),
        tensor_proto(7, (2,), field(4, b"\1\2abc")),
    ]
