import numpy as np
import pytest

import torchrecords as tr
from tests.support import framed


@pytest.mark.parametrize("asked", [2, 5, 300, 9000])
def test_records_come_from_their_files_however_many_each_gives(tmp_path, asked):
    counts, payloads = [0, 3000, 1, 0, 0, 2500, 0, 7, 0], []
    for file, count in enumerate(counts):
        own = [f"{file} {number}".encode() for number in range(count)]
        (tmp_path / f"part-{file}").write_bytes(framed(*own))
        payloads += own
    dataset = tr.TFRecordDataset([tmp_path / f"part-{file}" for file in range(len(counts))])
    ends = [len(payloads) - 1, 0]
    numbers = [*ends, *np.random.default_rng(0).integers(len(payloads), size=asked - 2)]
    for wanted in (numbers, sorted(numbers)):
        assert dataset.read_batch(wanted) == [payloads[number] for number in wanted]
