"""Leaving blocks out of a JPEG's scan without decoding them: the twin of `native/jpeg_scan.c`."""

import re
from collections.abc import Iterator
from itertools import islice, product

from .arrays import Buffer

_Code = dict[str, int]  # From each word's bits to its symbol.

_MARKER = re.compile(rb"\xff(?!\0)")
_END = b"\xff\xd9"
_AC, _MOST_DC_BITS = 0x10, 14


class _IrregularError(Exception):
    pass


def crop_scan(
    scan: Buffer,
    tables: bytes,
    blocks: bytes,
    grid: tuple[int, int],
    units: tuple[int, int, int, int],
) -> bytes | None:
    """The entropy-coded data of some of a sequential scan's units, or None if it is irregular.

    Every unit is stepped over, kept or not, and the picture's end marker must follow them. So a
    scan is irregular under any crop or none, unless a kept DC difference is too large to write.

    tables:  the contents of the DHT segments.
    blocks:  two bytes for each block of a unit (an MCU): its component, and its tables' numbers.
    grid:    how many rows and columns of units the scan has.
    units:   the top, left, bottom and right of those to keep.

    AC coefficients are copied bit for bit. A DC coefficient is stored as a difference from the one
    before, so it is written anew, with its number of bits as a word of four bits.
    """
    top, left, bottom, right = units
    whole = bytes(scan)
    marker = _MARKER.search(whole)
    if not marker or not whole.startswith(_END, marker.start()):
        return None
    data = whole[: marker.start()].replace(b"\xff\0", b"\xff")
    bits, kept, read, written = _Bits(data), [], [0] * 4, [0] * 4
    try:
        codes = dict(_codes(tables))
        layout = [
            (component, codes[ids >> 4], codes[_AC | ids & 15])
            for component, ids in zip(blocks[::2], blocks[1::2], strict=True)
        ]
        rows, columns = map(range, grid)
        for row, column, (component, dc, ac) in product(rows, columns, layout):
            read[component] += bits.difference(dc)
            coefficients = bits.ac_coefficients(ac)
            if top <= row < bottom and left <= column < right:
                kept += [_dc_bits(read[component] - written[component]), coefficients]
                written[component] = read[component]
    except (_IrregularError, KeyError):
        return None
    text = "".join(kept)
    text += "1" * (-len(text) % 8)
    return int(text, 2).to_bytes(len(text) // 8, "big").replace(b"\xff", b"\xff\0")


def _codes(tables: bytes) -> Iterator[tuple[int, _Code]]:
    while tables:
        name, counts, size = tables[0], tables[1:17], 17 + sum(tables[1:17])
        if name & ~(_AC | 3) or size > min(len(tables), 17 + 256):
            raise _IrregularError
        if name < _AC and max(tables[17:size], default=0) > 15:  # libjpeg refuses such a table.
            raise _IrregularError
        code, word, symbols, tables = {}, 0, iter(tables[17:size]), tables[size:]
        for length, count in enumerate(counts, 1):
            for symbol in islice(symbols, count):
                code[f"{word:0{length}b}"], word = symbol, word + 1
            if word >= 1 << length:
                raise _IrregularError
            word *= 2
        yield name, code


def _dc_bits(difference: int) -> str:
    size = difference.bit_length()
    if size > _MOST_DC_BITS:
        raise _IrregularError
    return f"{size << size | (difference - (difference < 0)) % (1 << size):0{4 + size}b}"


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._text, self._at = "".join(f"{byte:08b}" for byte in data), 0

    def difference(self, code: _Code) -> int:
        size = self._symbol(code)
        if size > _MOST_DC_BITS:
            raise _IrregularError
        bits = self._take(size)
        return int(bits or "0", 2) - ((1 << size) - 1 if bits.startswith("0") else 0)

    def ac_coefficients(self, code: _Code) -> str:
        start, count = self._at, 1
        while count < 64:
            zeros, size = divmod(self._symbol(code), 16)
            if not size and zeros < 15:
                break
            self._take(size)
            count += zeros + 1
        return self._text[start : self._at]

    def _symbol(self, code: _Code) -> int:
        word = ""
        while word not in code:
            if len(word) == 16:
                raise _IrregularError
            word += self._take(1)
        return code[word]

    def _take(self, count: int) -> str:
        self._at += count
        if self._at > len(self._text):
            raise _IrregularError
        return self._text[self._at - count : self._at]
