"""The `torchrecords` command. Only `bench` imports torch."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .._errors import RecordError, printable
from .options import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, 1 if `verify` found damage, or 2 after an error."""
    arguments = parse_arguments(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe takes only a few alphabets.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status = import_module(f".{arguments.command}", __name__).run(arguments)
            sys.stdout.flush()
            return int(status or 0)
        except BrokenPipeError:  # As with `| head`. Python would complain again when it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except KeyboardInterrupt:
            return 130
        except (RecordError, OSError, ValueError, ImportError, MemoryError) as error:
            message = str(error).replace('on_corrupt="skip"', "--on-corrupt skip")
            print(f"torchrecords: {printable(message or repr(error))}", file=sys.stderr)
            return 2


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"torchrecords: warning: {printable(str(message))}", file=sys.stderr)
