"""Tar archives for the tests, written by `tarfile`."""

import io
import tarfile

FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}


def archive(members, format="pax"):
    """`members` has (name, data) pairs, or (name, data, attributes of its TarInfo)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=FORMATS[format]) as tar:
        for name, data, *attributes in members:
            info = tarfile.TarInfo(name)
            # A time with a fraction takes a pax header, as with webdataset's writer.
            info.size, info.mtime = len(data), 1.5 if format == "pax" else 1
            for attribute, value in dict(*attributes).items():
                setattr(info, attribute, value)
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


def shard(samples, format="pax"):
    """`samples` are dicts of bytes, with a "__key__"."""
    members = [
        (f"{sample['__key__']}.{field}", data)
        for sample in samples
        for field, data in sample.items()
        if field != "__key__"
    ]
    return archive(members, format)


def entries(data):
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
        return tar.getmembers()


def resealed(header, signed=False):
    """A header with its checksum made right again."""
    blank = bytes(header[:148]) + b" " * 8 + bytes(header[156:512])
    total = sum(byte - 256 * (signed and byte > 127) for byte in blank)
    return blank[:148] + b"%06o\0 " % total + blank[156:]


def edited(data, header, at, text, signed=False):
    """The archive with `text` at byte `at` of the header that starts at `header`."""
    block = bytearray(data[header : header + 512])
    block[at : at + len(text)] = text
    return data[:header] + resealed(block, signed) + data[header + 512 :]
