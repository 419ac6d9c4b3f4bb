"""load_tfds: from a folder's metadata to a dataset."""

from collections.abc import Iterable

from .._catalog.opening import Opener
from .._containers.array_record import ArrayRecordContainer
from .._containers.base import skips_damage
from .._containers.tfrecord import TFRecordContainer
from .._datasets.stored import SourceDataset, Transform
from .._order.choices import Stretches
from .._storage import Location, Path, StorageOptions, StorageSettings
from .decode import TfdsDecoder
from .folder import Folder
from .paths import Paths, choose
from .shards import open_split


class TFDSDataset(SourceDataset):
    """What `load_tfds` returns. `class_names` has the names of each label's classes, by path."""

    __module__ = "torchrecords"
    class_names: dict[str, list[str]]


def load_tfds(
    directory: Path,
    split: str,
    *,
    features: Paths | None = None,
    decode_images: bool | Paths = False,
    on_corrupt: str = "raise",
    transform: Transform | None = None,
    index_dir: Path | None = None,
    cache_dir: Path | None = None,
    cache_bytes: int | None = None,
    mmap: bool = False,
    storage_options: StorageOptions = None,
) -> TFDSDataset:
    """A split of a TensorFlow Datasets folder: a version's, or else the latest version under it.

    `split` may be sliced, as in "train[:90%]". `features` chooses some by path, such as "label" or
    "steps/observation". Images stay encoded unless `decode_images` is True or has their paths.
    """
    skip = skips_damage(on_corrupt)
    folder = Folder(Location.of(directory, storage_options))
    chosen = folder.leaves if features is None else choose("features", features, folder.leaves)
    images = [leaf for leaf in folder.leaves if leaf.kind == "image"]
    if isinstance(decode_images, Iterable):
        images = choose("decode_images", decode_images, images, "image")
    decoder = TfdsDecoder(chosen, images if decode_images else [])
    kind = ArrayRecordContainer if folder.file_format == "array_record" else TFRecordContainer
    settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
    opener = Opener(kind(skip_damage=skip), settings, at_random=True)
    table, ranges = open_split(folder, split, opener, skip)
    dataset = TFDSDataset(table, decoder, transform, Stretches(ranges))
    dataset.class_names = folder.class_names(chosen)
    return dataset
