"""Object stores and web servers: checked replies, one policy for retries, and no leaked secrets."""

from .file import RemoteFile
from .stores import describe, download, fetch, store_of, upload
from .transfer import require_same

__all__ = ["RemoteFile", "describe", "download", "fetch", "require_same", "store_of", "upload"]
