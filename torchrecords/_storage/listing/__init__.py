"""From what the caller passes as `files` to a list of paths and URLs."""
