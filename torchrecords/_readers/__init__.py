"""TensorFlow's three readers, over the same layers as the datasets."""

from .readers import FixedLengthRecordReader, TFRecordReader, read_file
from .sharing import reset_container

__all__ = ["FixedLengthRecordReader", "TFRecordReader", "read_file", "reset_container"]
