"""JSON texts to Python values: what `json.loads` gives, at the speed of msgspec."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from .._errors import RowError, printable
from .._kernels import find_too_deep

MAX_NESTING = 128
BAD_LINE_REMEDY = 'Correct the line, or pass on_corrupt="skip" to leave bad lines out.'

_TOO_DEEP = f"nests lists and objects more than {MAX_NESTING} deep, which is the limit"
_SHOWN = 20  # Characters on each side of a fault.
_decode = msgspec.json.Decoder().decode


def parse_json(texts: Sequence[bytes | memoryview]) -> list[Any]:
    """A bad text raises RowError. Its problem has neither a subject nor a remedy."""
    values = []
    for text in texts:
        try:
            values.append(_decode(text))
        except (msgspec.DecodeError, ValueError, RecursionError):
            # NaN, lone surrogates and byte-order marks are not JSON, but Python reads them.
            values.append(_parse_as_python_does(bytes(text), len(values)))
    if (row := find_too_deep(values, MAX_NESTING)) >= 0:
        raise RowError(row, _TOO_DEEP)
    return values


def _parse_as_python_does(text: bytes, row: int) -> Any:
    try:
        return json.loads(text.rstrip(b" \t\r\n").decode("utf-8-sig", "surrogatepass"))
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8 text (byte {error.start:,} is {error.object[error.start]:#04x})"
    except json.JSONDecodeError as error:
        near = printable(error.doc[max(0, error.pos - _SHOWN) : error.pos + _SHOWN])
        reason = error.msg.removesuffix(" at")
        problem = f"is not JSON ({reason} at character {error.pos + 1:,}, near `{near}`)"
    except ValueError:
        problem = "has an integer with more digits than Python reads"
    except RecursionError:
        problem = _TOO_DEEP
    raise RowError(row, problem)
