"""Decompression over a storage."""
