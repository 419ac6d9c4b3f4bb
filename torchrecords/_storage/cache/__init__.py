"""What `cache_dir` holds: the bytes of remote and compressed files, in checked blocks."""

from .cached import Cached, open_sampled_once
from .filled import Filled
from .folder import Cache

__all__ = ["Cache", "Cached", "Filled", "open_sampled_once"]
