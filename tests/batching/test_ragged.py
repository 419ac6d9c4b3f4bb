import pytest
import torch
from torch.utils.data._utils.pin_memory import pin_memory

import torchrecords as tr
from tests.support import plain

ROWS = tr.Ragged(torch.tensor([1, 2, 3]), torch.tensor([0, 2, 2, 3]))


def test_the_ways_to_look_at_rows():
    assert (len(ROWS), ROWS.lengths.tolist(), ROWS[-1].tolist()) == (3, [2, 0, 1], [3])
    assert (
        plain(ROWS.unbind())
        == plain(ROWS.nested().unbind())
        == plain(list(ROWS))
        == [[1, 2], [], [3]]
    )
    assert ROWS.padded(-1).tolist() == [[1, 2], [-1, -1], [3, -1]]
    assert tr.Ragged(torch.empty(0, 4), torch.tensor([0, 0])).padded().shape == (1, 0, 4)


def test_two_levels():
    outer = tr.Ragged(ROWS, torch.tensor([0, 1, 3]))
    assert plain(outer) == [[[1, 2]], [[], [3]]]
    assert outer.padded().tolist() == [[[1, 2], [0, 0]], [[0, 0], [3, 0]]]
    with pytest.raises(ValueError, match="padded"):
        outer.nested()


def test_offsets_follow_the_device_but_not_the_dtype():
    moved = ROWS.to("meta", torch.float16, non_blocking=True)
    assert (moved.values.dtype, moved.offsets.dtype) == (torch.float16, torch.int64)
    assert moved.values.is_meta
    assert moved.offsets.is_meta


def test_the_loaders_pinning_reaches_both_tensors(monkeypatch):
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta")
    )  # No GPU needed.
    pinned = pin_memory({"rows": ROWS})["rows"]
    assert pinned.values.is_meta
    assert pinned.offsets.is_meta


@pytest.mark.parametrize("rows", [slice(2), slice(1, None), slice(3, 1), slice(None, None, -2)])
def test_a_slice_is_a_ragged_of_those_rows(rows):
    outer = tr.Ragged(ROWS, torch.tensor([0, 0, 2, 3]))
    assert isinstance(ROWS[rows], tr.Ragged)
    assert plain(ROWS[rows]) == [[1, 2], [], [3]][rows]
    assert ROWS[rows].values.tolist() == [n for row in [[1, 2], [], [3]][rows] for n in row]
    assert plain(outer[rows]) == [[], [[1, 2], []], [[3]]][rows]
