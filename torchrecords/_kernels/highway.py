"""64-bit HighwayHash under Riegeli's key: the twin of `native/highway.c`."""

import struct
from collections.abc import Sequence
from operator import itemgetter

from .arrays import Buffer, Ints, Words, view_of

_PACKET = struct.Struct("<4Q")  # What is absorbed at a time: one number for each lane.
_KEY: tuple[int, ...] = _PACKET.unpack(b"Riegeli/records\n" * 2)
_MUL0 = 0xDBE6D5D5FE4CCE2F, 0xA4093822299F31D0, 0x13198A2E03707344, 0x243F6A8885A308D3
_MUL1 = 0x3BD39E10CB0EF593, 0xC0ACF169B5F18A8C, 0xBE5466CF34E90C6C, 0x452821E638D01377
_ZIPPER = 3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7  # Reorders two lanes' bytes.
_zip_bytes = itemgetter(*_ZIPPER, *(16 + source for source in _ZIPPER))
_FINAL_ROUNDS = 4
_HALF, _LANE = 2**32 - 1, 2**64 - 1


def hash_ranges(buffer: Buffer, starts: Ints, sizes: Ints, out: Words) -> None:
    """Put the hash of each range of `buffer` in `out`."""
    view = view_of(buffer)
    for number, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
        out[number] = _hash(view[start : start + size])


def _hash(data: memoryview) -> int:
    state = _State()
    left = len(data) % _PACKET.size
    for packet in _PACKET.iter_unpack(data[: len(data) - left]):
        state.absorb(packet)
    if left:
        state.v0 = [(lane + (left << 32 | left)) & _LANE for lane in state.v0]
        state.v1 = [
            _rotate(lane >> 32, left) << 32 | _rotate(lane & _HALF, left) for lane in state.v1
        ]
        state.absorb(_PACKET.unpack(_padded(data[-left:])))
    for _ in range(_FINAL_ROUNDS):
        state.absorb([_swap_halves(state.v0[lane]) for lane in (2, 3, 0, 1)])
    return (state.v0[0] + state.v1[0] + state.mul0[0] + state.mul1[0]) & _LANE


class _State:
    """Four vectors of four 64-bit lanes."""

    def __init__(self) -> None:
        self.mul0, self.mul1 = list(_MUL0), list(_MUL1)
        self.v0 = [mul ^ key for mul, key in zip(_MUL0, _KEY, strict=True)]
        self.v1 = [mul ^ _swap_halves(key) for mul, key in zip(_MUL1, _KEY, strict=True)]

    def absorb(self, packet: Sequence[int]) -> None:
        v0, v1, mul0, mul1 = self.v0, self.v1, self.mul0, self.mul1
        for lane in range(4):
            v1[lane] = (v1[lane] + mul0[lane] + packet[lane]) & _LANE
            mul0[lane] ^= (v1[lane] & _HALF) * (v0[lane] >> 32)
            v0[lane] = (v0[lane] + mul1[lane]) & _LANE
            mul1[lane] ^= (v0[lane] & _HALF) * (v1[lane] >> 32)
        self.v0 = _add_zipped(v0, v1)
        self.v1 = _add_zipped(v1, self.v0)


def _add_zipped(lanes: list[int], other: list[int]) -> list[int]:
    zipped = _PACKET.unpack(bytes(_zip_bytes(_PACKET.pack(*other))))
    return [(lane + addend) & _LANE for lane, addend in zip(lanes, zipped, strict=True)]


def _padded(tail: memoryview) -> bytearray:
    """The last 1 to 31 bytes of the input as a packet."""
    odd = len(tail) % 4
    whole = len(tail) - odd
    packet = bytearray(_PACKET.size)
    packet[:whole] = tail[:whole]
    if len(tail) >= 16:
        packet[28:] = tail[-4:]
    elif odd:
        packet[16:19] = tail[whole], tail[whole + odd // 2], tail[-1]
    return packet


def _swap_halves(lane: int) -> int:
    return (lane << 32 | lane >> 32) & _LANE


def _rotate(half: int, bits: int) -> int:
    return (half << bits | half >> 32 - bits) & _HALF
