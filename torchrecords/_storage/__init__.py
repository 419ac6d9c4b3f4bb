"""Size and bytes by range: local files, object stores, and inflation over either."""
