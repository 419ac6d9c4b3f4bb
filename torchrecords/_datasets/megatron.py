"""The map-style dataset over Megatron's pairs of files."""

from .._catalog.table import open_table
from .._containers.base import skips_damage
from .._containers.megatron import MegatronContainer
from .._schemas.token_schema import TokenDecoder
from .._storage import Files, Path, StorageOptions, StorageSettings
from .stored import SourceDataset, Transform


class MegatronDataset(SourceDataset):
    """The documents of `.bin` and `.idx` pairs, each as `{"tokens": int64 tensor}`.

    `files` names prefixes, or either file of each pair. The pairs are their own indexes, so
    `index_dir` holds only cached columns. `on_corrupt="skip"` keeps the whole documents of a `.bin`
    file that is cut short.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        files: Files,
        *,
        on_corrupt: str = "raise",
        transform: Transform | None = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        container = MegatronContainer(skip_damage=skips_damage(on_corrupt))
        settings = StorageSettings.of(storage_options, index_dir, cache_dir, cache_bytes, mmap)
        table = open_table(files, container, settings)
        super().__init__(table, TokenDecoder(table.schema), transform)
