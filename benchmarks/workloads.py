"""The benchmark data sets, made once from fixed seeds into `benchmarks/data/`."""

import gzip
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"
FIXED_BYTES = 3073  # As in CIFAR-10. The first four hold the id.


@dataclass(frozen=True)
class Workload:
    name: str
    records: int
    batch: int
    features: dict = field(default_factory=dict)  # Name: (type, shape).
    shuffle_buffer: int = 10_000  # For the peers.
    shrink: int = 1

    def shrunk(self, times):
        """With that many times fewer records, in a file of its own."""
        return replace(self, records=self.records // times, shrink=times)

    @property
    def path(self):
        return str(DATA / (self.name if self.shrink == 1 else f"{self.name}-{self.records}"))

    @property
    def text_index(self):
        return f"{self.path}.idx"

    @property
    def compressed(self):
        return self.name.endswith("gzip")


_SCALAR = ("int64", ())
_TOKENS = {"id": _SCALAR, "tokens": ("int64", (512,))}
_TABULAR = {
    "id": _SCALAR,
    "label": _SCALAR,
    "dense": ("float32", (13,)),
    "sparse": ("int64", (26,)),
}
_IMAGES = {"id": _SCALAR, "label": _SCALAR, "image": ("bytes", ())}
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tabular", 1_000_000, 1024, _TABULAR),
        Workload("tokens", 200_000, 256, _TOKENS),
        Workload("images", 8_000, 64, _IMAGES, shuffle_buffer=1_000),
        Workload("fixed", 200_000, 256),
        Workload("tokens-gzip", 200_000, 256, _TOKENS),
    )
}


def _example(name, number, rng):
    if name == "tokens":
        return {"id": number, "tokens": rng.zipf(1.2, 512) % 50_000}
    if name == "images":
        image = rng.bytes(rng.integers(60_000, 160_000))
        return {"id": number, "label": rng.integers(1000), "image": image}
    dense, sparse = rng.random(13, np.float32), rng.integers(2**20, size=26)
    return {"id": number, "label": rng.integers(2), "dense": dense, "sparse": sparse}


def prepare(workload):
    """Write the workload's file and indexes unless they are there."""
    import torchrecords as tr
    from torchrecords._cli import main

    path, rng = Path(workload.path), np.random.default_rng(0)
    draft = path.with_suffix(".draft")
    DATA.mkdir(exist_ok=True)
    if path.exists():
        pass
    elif workload.compressed:  # By gzip itself, so that no checkpoint is made easy for us.
        plain = prepare(WORKLOADS["tokens"].shrunk(workload.shrink)).path
        with open(plain, "rb") as source, gzip.open(draft, "wb", compresslevel=6) as out:
            shutil.copyfileobj(source, out)
        draft.rename(path)
    elif not workload.features:
        rows = rng.integers(256, size=(workload.records, FIXED_BYTES), dtype=np.uint8)
        rows[:, :4] = np.arange(workload.records, dtype="<u4")[:, None].view(np.uint8)
        rows.tofile(draft)
        draft.rename(path)
    else:
        with tr.TFRecordWriter(path) as writer:
            for number in range(workload.records):
                writer.write(_example(workload.name, number, rng))
    if workload.features:
        tr.build_index(path)
        if not workload.compressed and not Path(workload.text_index).exists():
            main(["index", "--export-text", workload.path])
    return workload


def open_dataset(workload, path=None, **options):
    import torchrecords as tr

    if not workload.features:
        return tr.FixedLengthRecordDataset(
            path or workload.path, FIXED_BYTES, dtype="u1", **options
        )
    features = {
        name: tr.Feature(bytes if kind == "bytes" else kind, shape)
        for name, (kind, shape) in workload.features.items()
    }
    return tr.TFRecordDataset(path or workload.path, features, **options)
