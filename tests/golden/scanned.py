"""How the tar and JSON Lines goldens were made. Never remake them."""

import gzip
import io
import json
import tarfile
import warnings

import torchrecords as tr
from tests.support import GOLDEN

FOLDER = GOLDEN / "v1-scanned"


def shard():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for number in range(5):
            member = tarfile.TarInfo(f"{number}.id")
            member.size = 1
            tar.addfile(member, io.BytesIO(b"%d" % number))
    return out.getvalue()


if __name__ == "__main__":
    FOLDER.mkdir()
    lines = "".join(json.dumps({"id": n}) + "\n" for n in range(5)).encode()
    for suffix, data, damaged in [
        ("tar", shard(), shard().replace(b"2.id", b"9.id")),
        ("jsonl", lines, lines.replace(b"2}", b"2]")),
    ]:
        (FOLDER / f"plain.{suffix}").write_bytes(data)
        (FOLDER / f"small.{suffix}.gz").write_bytes(gzip.compress(data, mtime=0))
        (FOLDER / f"damaged.{suffix}").write_bytes(damaged)
        sound = [FOLDER / f"plain.{suffix}", FOLDER / f"small.{suffix}.gz"]
        tr.build_index(sound, manifest=FOLDER / f"{suffix}.all")
        with warnings.catch_warnings(action="ignore"):
            tr.build_index(FOLDER / f"damaged.{suffix}", on_corrupt="skip")
