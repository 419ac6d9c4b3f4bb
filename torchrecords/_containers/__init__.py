"""Framing: where the records lie in a file's plain bytes, and whether they are sound."""
