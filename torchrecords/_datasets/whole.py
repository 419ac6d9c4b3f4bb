"""The map-style dataset whose records are whole files."""

import torch

from .._catalog.whole import WholeFiles
from .._storage import Files, StorageOptions, list_whole_files
from .stored import SourceDataset, Transform


class WholeFileDataset(SourceDataset):
    """Each file's exact bytes. `locate(i).path` is its name. A directory is searched throughout."""

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        *,
        transform: Transform | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        paths = list_whole_files(files, storage_options)
        # As tensors, the paths reach spawned workers through shared memory.
        super().__init__(WholeFiles(paths, storage_options, torch.from_numpy), None, transform)
