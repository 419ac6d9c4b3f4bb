"""Samples that release 1.0 pickled name their classes by this module."""

from .._batches.tensors import Batching, Sample

__all__ = ["Batching", "Sample"]
