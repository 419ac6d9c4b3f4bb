"""A bucket's records as a padded batch, with the lengths of each padded key."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._kernels.arrays import Ints
from .._schemas.columns import Varying
from .._schemas.decoder import Path
from .._schemas.paths import as_varying, leaves, length_of, lengths_of, name_of, nested
from .._views.rows import Bucket
from .by_keys import collate_by_keys
from .layout import Batching, Layout, batching_of, merged
from .samples import layout_in
from .tensors import to_batch


def padded_columns(column: Any, bucket: Bucket) -> Any:
    if not isinstance(column, dict):
        return to_batch(column)
    columns, lengths = {}, {}
    for path, leaf in leaves(column):
        how = batching_of(leaf)
        pad = bucket.pad_for(name_of(path), how and how.pad)
        if pad is not None and (how is None or how.pad is not None or how.varies):
            if (varying := as_varying(leaf)) is not None:
                leaf = Varying(varying.values, varying.offsets, pad)
            lengths[path] = lengths_of(leaf)
        columns[path] = leaf
    bucket.check(np.arange(len(bucket.records)), lengths, columns)
    return _with_lengths(to_batch(nested(columns.items())), lengths)


def padded_samples(samples: Sequence[Any], rows: Ints, bucket: Bucket) -> Any:
    """`rows` says which of the bucket's records they are."""
    first = dict(leaves(samples[0])) if isinstance(samples[0], Mapping) else {}
    own = {id(layout): (row, layout) for row, layout in enumerate(map(layout_in, samples))}
    layout = merged((row, _with_pads(one, first, bucket)) for row, one in own.values())
    batch = collate_by_keys(samples, layout)
    if not first:
        return batch
    lengths = {}
    for path, value in first.items():
        how = layout.get(name_of(path))
        has_rows = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
        if has_rows and how and how.pad is not None:
            lengths[path] = np.array([length_of(_at(sample, path)) for sample in samples])
    bucket.check(rows, lengths, dict(leaves(batch)))
    return _with_lengths(batch, lengths)


def _with_pads(layout: Layout, values: dict[Path, Any], bucket: Bucket) -> Layout:
    layout = dict(layout)
    for name in map(name_of, values):
        how = layout.get(name) or Batching(True)
        if (pad := bucket.pad_for(name, how.pad)) is not None:
            layout[name] = how._replace(pad=pad, is_python=False)
    return layout


def _at(sample: Any, path: Path) -> Any:
    for key in path:
        sample = sample[key]
    return sample


def _with_lengths(batch: dict[str, Any], lengths: dict[Path, Ints]) -> dict[str, Any]:
    """A feature that has the name already keeps it."""
    for (*parents, key), own in lengths.items():
        _at(batch, tuple(parents)).setdefault(f"{key}_lengths", torch.from_numpy(own))
    return batch
