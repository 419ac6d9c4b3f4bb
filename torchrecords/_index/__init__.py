"""The index file: scanning for it, and finding, checking and publishing it."""
