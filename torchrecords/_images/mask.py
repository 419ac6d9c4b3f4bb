"""Pictures whose values are labels, which must be neither scaled nor blended."""

from typing import Any

import numpy as np

from .._kernels.arrays import Array

MASK_ELEMENTS = tuple(map(np.dtype, ("uint8", "uint16", "int16", "int32", "int64", "float32")))


def with_label_channels(labels: Array, channels: int | None) -> Array:
    """3, the default for pictures, leaves a mask its stored channels, as None does."""
    stored = labels.shape[2]
    if channels in (None, 3, stored):
        return labels
    if (channels, stored) == (1, 3) and (labels == labels[..., :1]).all():
        return labels[..., :1]
    raise ValueError(
        f"The mask stores {stored} channel(s), and making {channels} of them would change its "
        "labels. Leave channels out, and map the stored values to classes yourself."
    )


def require_labels_fit(labels: Array, element: np.dtype[Any]) -> None:
    if not np.can_cast(labels.dtype, element) and labels.max() > np.iinfo(element).max:
        raise ValueError(
            f"The mask holds the label {labels.max()}, which {element} cannot. Pass "
            "dtype=torch.int32 or torch.int64."
        )


def resized_by_nearest(labels: Array, height: int, width: int) -> Array:
    """Each new pixel takes the stored one under its centre, so it lines up with a blended one."""
    for axis, wanted in enumerate((height, width)):
        centres = (2 * np.arange(wanted) + 1) * labels.shape[axis] // (2 * wanted)
        labels = labels.take(centres, axis)
    return labels
