"""TensorFlow Datasets folders, read from their own metadata."""

from .load import TFDSDataset, load_tfds

__all__ = ["TFDSDataset", "load_tfds"]
