"""A size and bytes by range: local files and object stores."""
