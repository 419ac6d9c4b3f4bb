"""Integers only: which record comes where. Every order here is a format, pinned by tests."""
