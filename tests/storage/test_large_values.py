"""Large values, which local files deliver by a way of their own."""

import pytest
import torch

import torchrecords as tr
from tests.support import example, flip, noise, write

SIZES = [50_000, 3, 90_000, 0, 16_384, 200_000, 70_000, 60_000]
IMAGES = [noise(size, seed) for seed, size in enumerate(SIZES)]
ORDER = [5, 0, 7, 1, 5, 3, 2, 6, 4]


@pytest.fixture
def files(tmp_path):
    payloads = [
        example(id=n, image=image, names=[b"a", b"", image])
        if n % 2
        else example(image=image, id=n)
        for n, image in enumerate(IMAGES)
    ]
    return [write(tmp_path / "a", payloads[:3]), write(tmp_path / "b", payloads[3:])]


@pytest.mark.parametrize("dtype", [bytes, str])
def test_large_and_small_values_come_in_the_order_asked(files, dtype):
    features = {"image": tr.Feature(dtype), "names": tr.Feature(bytes, (None,))}
    batch = tr.TFRecordDataset(files, features).read_batch(ORDER)
    assert batch["image"] == [IMAGES[n] if dtype is bytes else IMAGES[n].decode() for n in ORDER]
    assert batch["names"] == [[b"a", b"", IMAGES[n]] if n % 2 else [] for n in ORDER]


def test_one_key_can_be_read_as_bytes_and_as_numbers(files):
    numbers = tr.Feature(torch.uint8, (None,), raw=True, key="image")
    sample = tr.TFRecordDataset(files, {"image": tr.Feature(bytes), "numbers": numbers})[5]
    assert sample["image"] == sample["numbers"].numpy().tobytes() == IMAGES[5]


def test_whole_payloads_come_in_the_order_asked(tmp_path):
    dataset = tr.TFRecordDataset(write(tmp_path / "a", IMAGES))
    assert dataset.read_batch(ORDER) == [IMAGES[n] for n in ORDER]


def test_damage_in_a_large_value_names_its_record(files):
    flip(files[0], 100_000)
    dataset = tr.TFRecordDataset(files, {"image": tr.Feature(bytes)})
    with pytest.raises(tr.CorruptRecordError, match=r"a: record 2 .* CRC"):
        dataset.read_batch(ORDER)
