import builtins
import functools
import genericpath
import os
import sys

import pytest

LONGEST_PLAIN_PATH = 247  # For a folder. A file's may have 12 characters more.


@pytest.fixture(autouse=True)
def path_limit(monkeypatch):
    """Wine opens a path of any length, where Windows by default does not."""

    def limited(function):
        @functools.wraps(function)
        def call(path, *arguments, **options):
            if isinstance(path, str) and not path.startswith("\\\\?\\"):
                if len(os.path.abspath(path)) > LONGEST_PLAIN_PATH:
                    raise FileNotFoundError(2, "Too long for Windows", path)
            elif isinstance(path, str) and ("/" in path or "\\.." in path):
                raise OSError(22, "Windows takes such a path letter for letter", path)
            return function(path, *arguments, **options)

        return call

    if sys.platform == "win32":
        for name in ("stat", "lstat", "open", "scandir", "listdir", "mkdir", "utime", "replace"):
            monkeypatch.setattr(os, name, limited(getattr(os, name)))
        monkeypatch.setattr(builtins, "open", limited(builtins.open))
        monkeypatch.setattr(os.path, "isdir", genericpath.isdir)  # This one calls os.stat.
