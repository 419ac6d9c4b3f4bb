"""Encoded images to arrays of shape (height, width, channels), through Pillow."""

import io

import numpy as np

from .._kernels.arrays import Array
from .schema import Leaf

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def require_decodable(leaf: Leaf) -> None:
    try:
        import PIL  # noqa: F401
    except ImportError:
        raise ImportError(
            "decode_images=True needs Pillow. Install torchrecords with its [images] extra."
        ) from None
    if leaf.dtype != "uint8" and leaf.shape[-1:] != (1,):
        raise ValueError(
            f"Pillow cannot decode feature {leaf.key!r}, which has {leaf.dtype} in several "
            "channels. Leave images encoded, or leave it out with features=."
        )


def decode_image(leaf: Leaf, encoded: bytes) -> Array:
    from PIL import Image, ImageFile

    picture: Image.Image | ImageFile.ImageFile
    with Image.open(io.BytesIO(encoded), formats=["JPEG", "PNG", "GIF", "BMP", "WEBP"]) as picture:
        if leaf.dtype == "float32":  # TFDS stores each float's four bytes as RGBA.
            return np.array(picture.convert("RGBA")).view("<f4")
        if leaf.dtype == "uint8" and leaf.shape[-1] in _MODES:
            picture = picture.convert(_MODES[leaf.shape[-1]])
        return np.atleast_3d(np.array(picture, leaf.dtype))
