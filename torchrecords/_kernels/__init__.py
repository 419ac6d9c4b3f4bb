"""The inner loops: buffers in, buffers out.

Each kernel exists twice: in C under `native/`, and as a Python twin that is its specification.
"""

import os
import warnings
from importlib import import_module

from .chunks import read_varints, unwrap_chunks
from .examples import parse_examples
from .filling import fill_packs
from .frames import find_header, seal_frames, walk_frames
from .highway import hash_ranges
from .inflater import BlockInflater
from .jpeg_scan import crop_scan
from .json_values import copy_numbers, find_too_deep
from .keys import find_keys
from .mapping import Mapping
from .packing import arrange_groups, plan_groups
from .permutation import mix_in_place, permute_in_place, shuffle_in_place
from .ranges import copy_ranges, read_ranges, split_bytes
from .resize import resize_pixels
from .tar import walk_members

__all__ = [
    "BlockInflater",
    "Mapping",
    "arrange_groups",
    "copy_numbers",
    "copy_ranges",
    "crop_scan",
    "fill_packs",
    "find_header",
    "find_keys",
    "find_too_deep",
    "hash_ranges",
    "mix_in_place",
    "parse_examples",
    "permute_in_place",
    "plan_groups",
    "read_ranges",
    "read_varints",
    "resize_pixels",
    "seal_frames",
    "shuffle_in_place",
    "split_bytes",
    "unwrap_chunks",
    "walk_frames",
    "walk_members",
]


def _select() -> str:
    choice = os.environ.get("TORCHRECORDS_KERNELS") or "native"
    if choice not in ("native", "python"):
        raise ValueError(f"TORCHRECORDS_KERNELS must be 'native' or 'python', got {choice!r}.")
    if choice == "python":
        return choice
    try:
        native = import_module("._native", __name__)
    except ImportError as error:
        warnings.warn(
            f"torchrecords is using its Python kernels, which are much slower ({error}). Install "
            "a C compiler and zlib's headers (on Windows, conda's Python has those) and reinstall, "
            "or set TORCHRECORDS_KERNELS=python to silence this.",
            stacklevel=2,
        )
        # Workers and other child processes inherit the choice, so the warning comes once.
        os.environ["TORCHRECORDS_KERNELS"] = "python"
        return "python"
    globals().update({name: getattr(native, name) for name in __all__})
    return choice


KERNELS = _select()
