"""The formats written out independently of the package, and small helpers."""

import gzip
import hashlib
import json
import os
import struct
import subprocess
import sys
import textwrap
import zlib
from itertools import islice
from pathlib import Path

import crc32c
import numpy as np
import pytest

import torchrecords as tr

ROOT = Path(__file__).parent.parent
ORACLE = ROOT / "tests" / "oracle"
GOLDEN = ROOT / "tests" / "golden"
PUBLIC = ROOT.parent / "shared" / "public"
COMPRESS = {
    None: bytes,
    "GZIP": lambda data: gzip.compress(data, 6, mtime=0),
    "ZLIB": zlib.compress,
}

needs_public = pytest.mark.skipif(not PUBLIC.exists(), reason="../shared/public is absent")
needs_native = pytest.mark.skipif(tr.KERNELS != "native", reason="the C kernels are not in use")


def public_files_of(kind):
    listed = json.loads((PUBLIC / "other_formats.json").read_text())["files"]
    return [file for file in listed if file["kind"] == kind]


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*modules):
    from importlib.util import find_spec

    for module in modules:
        if not find_spec(module):
            skip_outside_ci(f"{module} is not installed: it is in the [integration] extra")


def masked_crc(data):
    crc = crc32c.crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(*payloads):
    pieces = []
    for payload in payloads:
        length = struct.pack("<Q", len(payload))
        pieces += [length, masked_crc(length), payload, masked_crc(payload)]
    return b"".join(pieces)


def write(path, payloads, compression=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(COMPRESS[compression](framed(*payloads)))
    return path


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def field(number, body):
    return varint(number * 8 + 2) + varint(len(body)) + body


def feature(values):
    """None has no kind; an empty list is an empty int64 list."""
    if values is None:
        return b""
    values = values if isinstance(values, list) else [values]
    if values and isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if values and isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def entry(key, value):
    return field(1, field(1, key.encode()) + field(2, value))


def example(lists=None, /, **features):
    message = field(1, b"".join(entry(key, feature(value)) for key, value in features.items()))
    if lists is None:
        return message
    steps = {key: b"".join(field(1, feature(s)) for s in value) for key, value in lists.items()}
    return message + field(2, b"".join(entry(*item) for item in steps.items()))


def numbered(path, count, start=0, compression=None, filler=0, **options):
    """A dataset whose records hold their own ids, and `filler` bytes that compress by half."""
    payloads = [example(id=n, filler=noise(filler, n)) for n in range(start, start + count)]
    return open_numbered(write(path, payloads, compression), **options)


def open_numbered(files, **options):
    return tr.TFRecordDataset(files, {"id": tr.Feature("int64")}, **options)


def source_of(dataset):
    """The one way in which tests look inside a dataset: at its table of files."""
    return dataset._stored.source


def noise(size, seed=0):
    return (
        np.random.default_rng(seed).integers(16, size=size, dtype=np.uint8).tobytes()
        if size
        else b""
    )


def ids(batches):
    return [number for batch in batches for number in batch["id"].reshape(-1).tolist()]


def everything(dataset):
    return dataset.__getitems__(range(len(dataset)))


def digest(records):
    return hashlib.sha256(b"".join(struct.pack("<Q", len(r)) + r for r in records)).hexdigest()


def plain(value):
    """A sample or a batch as nested lists and dicts."""
    if isinstance(value, tr.Ragged):
        return [plain(row) for row in value.unbind()]
    if hasattr(value, "items"):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def flip(path, position, bits=0x01):
    """Change one byte in place."""
    with open(path, "r+b") as file:
        file.seek(position)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ bits]))


def end_abandoned_workers_soon():
    """The workers of a loader that the collector frees are never told, and torch waits for each."""
    if of_torch := sys.modules.get("torch.utils.data._utils"):
        of_torch.MP_STATUS_CHECK_INTERVAL = 0.5


def python(*arguments, check=True, env=None, **options):
    """Run Python in a new process. A hang fails the test."""
    env = {**os.environ, **(env or {})}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=240, env=env, **options
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def script(text, *arguments, **options):
    code = "import os, sys, torchrecords as tr\n" + textwrap.dedent(text)
    return python("-c", code, *arguments, **options)


def torchrun(ranks, *arguments, **options):
    return python("-m", "torch.distributed.run", *torchrun_options(ranks), *arguments, **options)


def torchrun_options(ranks):
    return ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]


def documents(path, lengths, start=0, compression=None, **options):
    """A dataset in which no two tokens are equal: record n has n * 10**6 + 1, + 2 and so on."""
    records = [example(id=n, tokens=tokens_of(n, size)) for n, size in enumerate(lengths, start)]
    return open_documents(write(path, records, compression), **options)


def open_documents(files, **options):
    features = {"id": tr.Feature("int64"), "tokens": tr.Feature("int64", (None,))}
    return tr.TFRecordDataset(files, features, **options)


def tokens_of(number, length):
    return list(range(number * 10**6 + 1, number * 10**6 + 1 + length))


def epoch_in_stages(dataset, stages, state=None, **options):
    """What is delivered, and the last state, if each stage resumes where the one before stopped.

    A stage is (ranks, batch size, steps), with None for the rest of the epoch. Each of a stage's
    ranks must take as many steps as the others. Samples that only pad an epoch are left out.
    """
    samples = []
    for ranks, batch_size, steps in stages:
        taken, saved = set(), state
        for rank in range(ranks):
            stream = tr.IterableRecordDataset(
                dataset, batch_size, rank=rank, world_size=ranks, **options
            )
            loader = tr.RecordLoader(stream)
            if saved:
                loader.load_state_dict(saved)
            running = iter(loader)
            share, repeats = len(stream.indices()), stream.num_padded
            items = plain(list(islice(running, steps)))
            own = [sample for item in items for sample in unbatched(item)] if batch_size else items
            samples += own[: share - repeats]
            taken.add(len(items))
            state = loader.state_dict()
        assert len(taken) == 1
    return samples, state


def unbatched(batch):
    """The samples of a plain batch."""
    if not isinstance(batch, dict):
        return batch
    rows = zip(*map(unbatched, batch.values()), strict=True)
    return [dict(zip(batch, row, strict=True)) for row in rows]
