"""parse_tensor."""

from typing import Any

from .._schemas.tensor_proto import TensorProto
from .tensors import to_batch


def parse_tensor(data: bytes | bytearray | memoryview) -> Any:
    """The tensor that `tf.io.serialize_tensor` wrote, with its own dtype and shape.

    A string tensor gives `bytes`, in nested lists if it has axes.
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"parse_tensor takes bytes, got {type(data).__name__}.")
    try:
        proto = TensorProto.parse(bytes(data))
        values = proto.flat_values()
    except ValueError as error:
        raise ValueError(f"Cannot parse this as a serialized tensor: {error}.") from None
    if proto.type_name == "bytes":
        return values.reshape(proto.shape).tolist()
    return to_batch(values).reshape(proto.shape)  # torch takes more axes than NumPy does.
