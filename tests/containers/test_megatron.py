import struct

import numpy as np
import pytest
import torch

import torchrecords as tr
from tests.containers.conformance import FormatConformance
from tests.containers.megatrons import CODES, pair, write_pair
from tests.support import PUBLIC, needs_public, plain
from torchrecords._containers import megatron
from torchrecords._containers.megatron import MegatronContainer

DOCUMENTS = [[[1, 2, 3]], [[4], [], [5, 6]], [], [[]], [[7, 8], [9]]]
JOINED = [[1, 2, 3], [4, 5, 6], [], [], [7, 8, 9]]
SEQUENCES, HEADER = 7, 34

pytestmark = pytest.mark.filterwarnings("ignore:Left out at least")


class TestMegatron(FormatConformance):
    container, dataset, suffix = MegatronContainer, tr.MegatronDataset, ".bin"

    def write(self, path, texts):
        write_pair(str(path).removesuffix(".bin"), [[list(text.encode())] for text in texts])

    def text_of(self, sample):
        return bytes(sample["tokens"].tolist()).decode()


def tokens_in(dataset):
    return plain(dataset.read_batch(range(len(dataset)))["tokens"])


@pytest.mark.parametrize("dtype", CODES)
def test_a_sample_is_a_documents_sequences_end_to_end_as_int64(tmp_path, dtype):
    extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    dataset = tr.MegatronDataset(write_pair(tmp_path / "a", [*DOCUMENTS, [extremes]], dtype))
    assert tokens_in(dataset) == [*JOINED, extremes]
    assert dataset[1]["tokens"].dtype == torch.int64
    assert dataset.column("tokens", lengths=True).tolist() == [3, 3, 0, 0, 3, 2]


def test_a_pair_is_named_by_its_prefix_or_either_file(tmp_path):
    for number in range(2):
        write_pair(tmp_path / f"web.v{number}_text_document", [[[number]]])
    for files in ("web.v{0..1}_text_document", "*_document", "*.idx", "*.bin", "*", "web*", ""):
        assert tokens_in(tr.MegatronDataset(tmp_path / files)) == [[0], [1]], files
    for ending in ("", ".idx", ".bin"):
        assert tokens_in(tr.MegatronDataset(f"{tmp_path}/web.v1_text_document{ending}")) == [[1]]


@pytest.mark.parametrize("lost", [".bin", ".idx"])
@pytest.mark.parametrize("files", ["a", ""])
def test_half_a_pair_is_refused_by_the_name_of_the_other(tmp_path, lost, files):
    write_pair(tmp_path / "a", DOCUMENTS)
    write_pair(tmp_path / "b", DOCUMENTS)
    (tmp_path / f"a{lost}").unlink()
    with pytest.raises(FileNotFoundError, match=rf"a\{lost}"):
        tr.MegatronDataset(tmp_path / files)


def test_the_lengths_that_packs_need_come_without_reading_a_token(tmp_path, monkeypatch):
    dataset = tr.MegatronDataset([write_pair(tmp_path / name, DOCUMENTS) for name in "ab"])
    with monkeypatch.context() as patched:
        patched.setattr(MegatronContainer, "unwrap", lambda *_: pytest.fail("a token was read"))
        assert dataset.column("tokens", lengths=True).tolist() == [3, 3, 0, 0, 3] * 2
    packs = dataset.pack("tokens", 6)
    assert sorted(packs.read_batch(range(3))["tokens"].flatten()) == sorted([*range(1, 10)] * 2)


def test_pairs_of_two_dtypes_are_refused_and_concat_reads_them(tmp_path):
    files = [write_pair(tmp_path / dtype, DOCUMENTS, dtype) for dtype in ("uint16", "int32")]
    with pytest.raises((ValueError, tr.RecordError), match=r"int32\.bin.*are uint16.*concat"):
        tr.MegatronDataset(files)
    assert tokens_in(tr.concat([tr.MegatronDataset(file) for file in files])) == JOINED * 2


def test_a_state_is_refused_by_the_same_tokens_cut_into_other_documents(tmp_path):
    def loader(documents):
        dataset = tr.MegatronDataset(write_pair(tmp_path / "a", documents))
        return tr.RecordLoader(tr.IterableRecordDataset(dataset, 1))

    state = loader([[[1]], [[2, 3]]]).state_dict()
    with pytest.raises(ValueError, match="state"):
        loader([[[1, 2]], [[3]]]).load_state_dict(state)


def put(index, at, form, value):
    return index[:at] + struct.pack(form, value) + index[at + struct.calcsize(form) :]


BAD_INDEXES = {
    "float32 or float64": lambda index: put(index, 17, "B", 6),
    "GPT-NeoX": lambda index: put(index, 17, "B", 7),
    "unknown dtype code 77": lambda index: put(index, 17, "B", 77),
    "version 2": lambda index: put(index, 9, "<Q", 2),
    "multimodal": lambda index: index + bytes(SEQUENCES),
    "fairseq": lambda index: index[:26] + index[HEADER : HEADER + 12 * SEQUENCES],
    "older 'lazy'": lambda index: b"TNTIDX\0\0" + index[8:],
    "Git LFS": lambda index: b"version https://git-lfs.github.com/spec/v1\n",
    "has only 0 bytes": lambda index: b"",
    "but it has 165. The file is truncated": lambda index: index[:-1],
    "header describes 55,340": lambda index: put(index, 18, "<Q", 2**62),
    "sequence 1 does not follow": lambda index: put(index, HEADER, "<i", 2),
    "sequence 6 does not follow": lambda index: put(index, HEADER + 24, "<i", -1),
    "sequence 5 does not follow": lambda index: put(index, HEADER + 28 + 40, "<q", 2**40),
    "document 2 is out of order": lambda index: put(index, HEADER + 84 + 24, "<q", 2),
    "document 3 is out of order": lambda index: put(index, HEADER + 84 + 32, "<q", 99),
    "do not cover its 7 sequences": lambda index: put(index, len(index) - 8, "<q", 6),
}


@pytest.mark.parametrize("problem", BAD_INDEXES)
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_an_index_that_is_damaged_or_of_another_layout_is_refused_by_name(
    tmp_path, monkeypatch, problem, on_corrupt
):
    monkeypatch.setattr(megatron, "_CHECKED_AT_ONCE", 2)
    write_pair(tmp_path / "a", DOCUMENTS)
    (tmp_path / "a.idx").write_bytes(BAD_INDEXES[problem](pair(DOCUMENTS)[1]))
    with pytest.raises(tr.CorruptRecordError, match=rf"a\.idx: .*{problem}"):
        tr.MegatronDataset(tmp_path / "a", on_corrupt=on_corrupt)


def test_a_document_past_the_limit_is_refused(tmp_path):
    write_pair(tmp_path / "a", [[[1]]])
    (tmp_path / "a.idx").write_bytes(put(pair([[[1]]])[1], HEADER, "<i", 2**31 - 1))
    with pytest.raises(tr.CorruptRecordError, match=r"document 0 has more than .* the limit"):
        tr.MegatronDataset(tmp_path / "a")


@pytest.mark.parametrize(("size", "whole"), [(0, 0), (6, 1), (11, 1), (12, 4), (17, 4)])
def test_cut_tokens_name_the_first_lost_document_and_skip_keeps_those_before(tmp_path, size, whole):
    write_pair(tmp_path / "a", DOCUMENTS)
    (tmp_path / "a.bin").write_bytes(pair(DOCUMENTS)[0][:size])
    with pytest.raises(
        tr.CorruptRecordError, match=rf"a\.bin: record {whole} .*18 bytes.*truncated"
    ):
        tr.MegatronDataset(tmp_path / "a")
    assert tokens_in(tr.MegatronDataset(tmp_path / "a", on_corrupt="skip")) == JOINED[:whole]


def test_more_tokens_than_the_index_describes_are_never_read(tmp_path):
    write_pair(tmp_path / "a", DOCUMENTS)
    (tmp_path / "a.bin").write_bytes(bytes(20))
    with pytest.raises(tr.CorruptRecordError, match="no pair"):
        tr.MegatronDataset(tmp_path / "a", on_corrupt="skip")


@needs_public
def test_a_pair_that_megatron_wrote():
    (index,) = PUBLIC.glob("bigscience*/*.idx")
    documents = tokens_in(tr.MegatronDataset(index))
    assert list(map(len, documents)) == np.frombuffer(index.read_bytes(), "<i4", 100, 34).tolist()
    stored = np.fromfile(index.with_suffix(".bin"), "<i4")
    assert np.concatenate(documents).tolist() == stored.tolist()
