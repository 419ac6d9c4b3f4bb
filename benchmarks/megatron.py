"""Shuffled documents of a Megatron pair, beside a loop of slices over `np.memmap`.

Both deliver each batch as one int64 tensor of tokens, with the documents' offsets.
"""

import struct
from functools import partial

import numpy as np
from comparing import OURS, compare, our_batches, runs_asked
from workloads import DATA

PREFIX = DATA / "megatron_text_document"
DOCUMENTS, LONGEST, BATCH, HEADER_BYTES = 400_000, 2048, 256, 34
TARGETS = {"np.memmap": 3}


def write_data():
    """A document's first two tokens hold its id."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(5.6, 1, DOCUMENTS).astype("<i4").clip(2, LONGEST)
    starts = lengths.cumsum(dtype="<i8") - lengths
    tokens = rng.integers(50_000, size=lengths.sum(), dtype="<u2")
    tokens[starts], tokens[starts + 1] = np.divmod(np.arange(DOCUMENTS), 1000)
    DATA.mkdir(exist_ok=True)
    tokens.tofile(f"{PREFIX}.bin")
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8, DOCUMENTS, DOCUMENTS + 1)
    arrays = lengths, 2 * starts, np.arange(DOCUMENTS + 1, dtype="<i8")
    PREFIX.with_suffix(".idx").write_bytes(b"".join([header, *(a.tobytes() for a in arrays)]))


def ids_of(tokens, offsets):
    tokens, starts = tokens.numpy(), offsets.numpy()[:-1]
    return tokens[starts] * 1000 + tokens[starts + 1]


def ours():
    import torchrecords as tr

    for batch in our_batches(tr.MegatronDataset(PREFIX), BATCH):
        yield ids_of(batch["tokens"].values, batch["tokens"].offsets)


def slices(as_plain_array):
    import torch

    tokens, index = np.memmap(f"{PREFIX}.bin", "<u2", "r"), np.memmap(f"{PREFIX}.idx", mode="r")
    if as_plain_array:  # This spares each slice the Python code of the memmap class.
        tokens = np.asarray(tokens)
    lengths = np.frombuffer(index, "<i4", DOCUMENTS, HEADER_BYTES)
    offsets = np.frombuffer(index, "<i8", DOCUMENTS, HEADER_BYTES + 4 * DOCUMENTS)
    order = np.random.default_rng(0).permutation(DOCUMENTS)
    for first in range(0, DOCUMENTS, BATCH):
        numbers = order[first : first + BATCH]
        starts, sizes = offsets[numbers] // 2, lengths[numbers]
        extents = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        batch = np.concatenate([tokens[start:end] for start, end in extents]).astype(np.int64)
        yield ids_of(torch.from_numpy(batch), torch.from_numpy(np.append(0, sizes.cumsum())))


def main():
    runs = runs_asked(__doc__)
    if not PREFIX.with_suffix(".idx").exists():
        write_data()
    contenders = {
        OURS: ours,
        "np.memmap": partial(slices, False),
        "the same loop over np.asarray(memmap)": partial(slices, True),
    }
    compare("Megatron", contenders, TARGETS, runs)


if __name__ == "__main__":
    main()
