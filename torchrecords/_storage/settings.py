"""How a dataset's files are reached and cached, as one value."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .._arguments import integer
from .cache import Cache
from .location import Location, Path, StorageOptions, is_url, spelled


@dataclass(frozen=True)
class StorageSettings:
    client_options: StorageOptions = field(default=None, repr=False)  # They may hold secrets.
    index_dir: Location | None = None
    cache_dir: str | None = None
    cache_bytes: int | None = None
    mmap: bool = False
    cache: Cache | None = field(default=None, repr=False, compare=False)  # See `for_files`.

    @classmethod
    def of(
        cls,
        storage_options: StorageOptions = None,
        index_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_bytes: int | None = None,
        mmap: bool = False,
    ) -> "StorageSettings":
        """From arguments as the public API takes them."""
        if cache_dir is not None and is_url(spelled(cache_dir)):
            raise ValueError("cache_dir must be a local folder, not a URL.")
        if cache_bytes is not None:
            cache_bytes = integer("cache_bytes", cache_bytes, 1)
            if cache_dir is None:
                raise ValueError("cache_bytes is the size of cache_dir: pass that too.")
        return cls(
            storage_options,
            None if index_dir is None else Location.of(index_dir, storage_options),
            None if cache_dir is None else os.path.normpath(Location.of(cache_dir).address),
            cache_bytes,
            mmap,
        )

    @property
    def keeps_all(self) -> bool:
        """Whether remote and compressed files are cached whole, and so read as plain local ones."""
        return self.cache_dir is not None and self.cache_bytes is None

    def locate(self, path: Path) -> Location:
        return Location.of(path, self.client_options)

    def for_files(self, files: Sequence[Location]) -> "StorageSettings":
        """Settings that cache what is read. A full cache makes room only from other files."""
        if self.cache_dir is None:
            return self
        return replace(self, cache=Cache(self.cache_dir, self.cache_bytes, files))
