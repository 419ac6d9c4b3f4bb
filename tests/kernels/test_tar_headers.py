"""The kernel that follows tar headers, and its twin, against `tarfile`."""

import tarfile

import numpy as np
import pytest

from tests.containers.tars import FORMATS, archive, edited, entries
from torchrecords import _kernels
from torchrecords._kernels import tar
from torchrecords._kernels.tar import Stop


@pytest.fixture(params=[_kernels, tar], ids=["selected", "twin"])
def walk(request):
    def walk(data):
        """Each member's name, key and data; and where the walk stopped, and why."""
        members = np.empty((len(data) // 512, tar.COLUMNS), np.int64)
        names, stops = np.empty(len(data), np.uint8), np.empty((1, 2), np.int64)
        ranges = np.array([0]), np.array([len(data)])
        count = request.param.walk_members(data, *ranges, members, names, stops)
        names = names.tobytes()
        found = [
            (names[name:end].decode(), names[name:dot].decode(), data[at : at + size])
            for _, _, at, size, name, dot, end in members[:count].tolist()
        ]
        return found, *stops[0].tolist()

    return walk


@pytest.mark.parametrize("format", FORMATS)
def test_names_and_data_are_those_that_were_written(walk, format):
    folder = "v1.0/" + "deep/" * 25
    members = [("./a.txt", b"one"), (f"{folder}é.seg.png", bytes(513)), ("b.cls", b"")]
    found, _, why = walk(archive(members, format))
    assert [(name, data) for name, _, data in found] == members
    assert [key for _, key, _ in found] == ["./a", f"{folder}é", "b"]
    assert why == Stop.ZEROS


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_what_belongs_to_no_sample_is_stepped_over(walk, format):
    members = [
        ("folder.d", b"", {"type": tarfile.DIRTYPE}),
        ("soft.txt", b"", {"type": tarfile.SYMTYPE, "linkname": "x" * 200}),
        ("hard.txt", b"", {"type": tarfile.LNKTYPE, "linkname": "a.txt"}),
        *((name, b"x") for name in ("README", "v1.0/README", "._a.txt", "d/._a.txt", "d/.hidden")),
        ("__meta__/x.txt", b"x"),
        ("d/__meta__/x.txt", b"kept"),
        ("a.txt", b"contiguous", {"type": tarfile.CONTTYPE}),
    ]
    found, _, _ = walk(archive(members, format))
    assert [data for _, _, data in found] == [b"kept", b"contiguous"]


def test_each_way_to_state_a_size_or_a_checksum_is_read(walk):
    data = archive([("é.txt", b"abc"), ("b.txt", b"d")], "gnu")
    expected = walk(data)
    assert walk(edited(data, 0, 124, b"\x80" + (3).to_bytes(11, "big"))) == expected
    assert walk(edited(data, 0, 124, b"          3 ")) == expected
    assert walk(edited(data, 0, 0, b"", signed=True)) == expected
    assert walk(edited(data, 0, 257, bytes(8))) == expected  # From before ustar.
    assert walk(edited(data, 0, 345, b"14712345670")) == expected  # GNU's access time.
    in_pax = archive([("a.txt", b"abc", {"pax_headers": {"size": "3"}})])
    assert walk(edited(in_pax, 1024, 124, b"0" * 11))[0] == [("a.txt", "a", b"abc")]


def test_a_global_header_is_no_member(walk):
    comment = tarfile.TarInfo.create_pax_global_header({"comment": "a commit"})
    assert walk(comment + archive([("a.txt", b"x")]))[0] == [("a.txt", "a", b"x")]
    assert walk(comment + bytes(1024)) == ([], 1024, Stop.ZEROS)


def test_a_walk_stops_at_the_first_header_of_what_it_cannot_read(walk):
    def second(attributes):
        return archive([("a.txt", b"x"), ("b.txt", b"y", attributes)])

    data = second({})
    at = entries(data)[1].offset
    cases = [
        (data[: at + 1400], Stop.END),
        (data[: at + 1030] + b"?" + data[at + 1031 :], Stop.BAD_CHECKSUM),
        (data[: at + 512] + b"99" + data[at + 514 :], Stop.BAD_HEADER),
        (data[: at + 1024] + bytes(2048), Stop.BAD_HEADER),
        (edited(data, at + 1024, 124, b"8"), Stop.BAD_HEADER),
        (edited(data, at + 1024, 124, b"\x80" + b"\xff" * 11), Stop.BAD_HEADER),
        (edited(data, at, 124, b"7" * 11), Stop.LONG_HEADERS),
        (second({"type": tarfile.GNUTYPE_SPARSE}), Stop.SPARSE),
        (second({"pax_headers": {"GNU.sparse.major": "1"}}), Stop.SPARSE),
    ]
    for damaged, why in cases:
        assert walk(damaged) == ([("a.txt", "a", b"x")], at, why)
