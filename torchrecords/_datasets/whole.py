"""The map-style dataset whose records are whole files."""

import torch

from .._catalog.whole import WholeFiles
from .._schemas.whole import PathsDecoder
from .._storage import Files, StorageOptions, list_whole_files
from .stored import SourceDataset, Transform


class WholeFileDataset(SourceDataset):
    """Each file's exact bytes. A directory is searched throughout.

    With `paths` a sample is `{"path": str, "data": bytes}`, and `column("path")` reads no file.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        *,
        paths: bool = False,
        transform: Transform | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        names = list_whole_files(files, storage_options)
        # As tensors, the names reach spawned workers through shared memory.
        source = WholeFiles(names, storage_options, torch.from_numpy)
        super().__init__(source, PathsDecoder() if paths else None, transform)
