"""TensorFlow Datasets folders, read from their own metadata."""

from .load import load_tfds

__all__ = ["load_tfds"]
