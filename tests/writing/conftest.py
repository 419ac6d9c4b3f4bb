from tests.stores import bucket, short_pauses, store

__all__ = ["bucket", "short_pauses", "store"]
