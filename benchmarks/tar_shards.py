"""Shuffled samples of tar shards, beside webdataset and, if it is installed, DALI on the CPU.

A sample is a member of 4 KB and a label, each with a pax header as webdataset writes them.
webdataset reads only the first two shards, which is enough to tell its rate.
"""

import io
import tarfile
from functools import partial
from importlib.util import find_spec

import numpy as np
from comparing import OURS, compare, our_batches, runs_asked
from workloads import DATA

FOLDER = DATA / "tar"
SHARDS, PER_SHARD, MEMBER_BYTES, BATCH, SHUFFLE_BUFFER = 24, 2560, 4096, 256, 1000
PATHS = [str(FOLDER / f"{shard:03}.tar") for shard in range(SHARDS)]
TARGETS = {"webdataset": 15, "DALI": 1}


def write_shard(path, numbers, rng):
    """With the index that DALI's wds2idx would write."""
    lines = [f"v1.2 {len(numbers)}"]
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as tar:
        for number in numbers:
            entries = []
            for field, data in {"bin": rng.bytes(MEMBER_BYTES), "cls": b"%06d" % number}.items():
                info = tarfile.TarInfo(f"{number:06}.{field}")
                info.size, info.mtime = len(data), 1.5  # The fraction takes a pax header.
                tar.addfile(info, io.BytesIO(data))
                start = tar.offset - len(data) - -len(data) % tarfile.BLOCKSIZE
                entries.append(f"{field} {start} {len(data)} {info.name}")
            lines.append(" ".join(entries))
    with open(f"{path}.idx", "w") as index:
        print(*lines, sep="\n", file=index)


def write_data():
    draft, rng = FOLDER.with_suffix(".draft"), np.random.default_rng(0)
    draft.mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        numbers = range(shard * PER_SHARD, (shard + 1) * PER_SHARD)
        write_shard(draft / f"{shard:03}.tar", numbers, rng)
    draft.rename(FOLDER)


def ours():
    import torchrecords as tr

    dataset = tr.TarDataset(PATHS, {"bin": tr.Feature(bytes), "cls": tr.Feature("int64")})
    return (batch["cls"].numpy() for batch in our_batches(dataset, BATCH))


def webdataset(workers):
    import webdataset as wds
    from torch.utils.data import DataLoader

    samples = wds.WebDataset(PATHS[:2], shardshuffle=2).shuffle(SHUFFLE_BUFFER)
    batches = samples.to_tuple("bin", "cls").map_tuple(None, int).batched(BATCH)
    return (labels.numpy() for _, labels in DataLoader(batches, None, num_workers=workers))


def dali():
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=BATCH, num_threads=2, device_id=None)
    def pipeline():
        data, labels = fn.readers.webdataset(
            paths=PATHS,
            index_paths=[f"{path}.idx" for path in PATHS],
            ext=["bin", "cls"],
            random_shuffle=True,
            initial_fill=SHUFFLE_BUFFER,
        )
        return data, labels

    pipe, places = pipeline(), 10 ** np.arange(5, -1, -1)
    pipe.build()
    for _ in range(SHARDS * PER_SHARD // BATCH):
        data, labels = pipe.run()
        data.as_array()
        yield (labels.as_array() - ord("0")) @ places


def main():
    runs = runs_asked(__doc__)
    if not FOLDER.exists():
        write_data()
    contenders = {
        OURS: ours,
        "webdataset": partial(webdataset, 0),
        "webdataset, 2 workers": partial(webdataset, 2),
    }
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        contenders["DALI"] = dali
    compare("Tar shards", contenders, TARGETS, runs)


if __name__ == "__main__":
    main()
