"""TensorProto, written out independently of the package."""

from tests.support import field, varint

CODES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int64": 9, "uint64": 23}


def tensor_proto(code, shape, values=b""):
    dimensions = b"".join(field(2, b"\x08" + varint(size) if size else b"") for size in shape)
    return b"\x08" + varint(code) + field(2, dimensions) + values


def serialized(array):
    """What `tf.io.serialize_tensor` gives."""
    if array.dtype == object:
        return tensor_proto(7, array.shape, b"".join(field(8, item) for item in array.flat))
    content = field(4, array.tobytes()) if array.size else b""
    return tensor_proto(CODES[array.dtype.name], array.shape, content)
