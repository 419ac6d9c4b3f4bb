"""The formats of Examples, and one that the package has never heard of."""

import pytest

import torchrecords as tr
from tests.containers import toy
from tests.containers.conformance import TEXTS, FormatConformance
from tests.riegeli import write_array_record
from tests.support import write
from torchrecords._catalog.table import RecordTable
from torchrecords._containers.array_record import ArrayRecordContainer
from torchrecords._containers.registry import CONTAINERS
from torchrecords._containers.tfrecord import TFRecordContainer


class TestTFRecord(FormatConformance):
    container, dataset, suffix = TFRecordContainer, tr.TFRecordDataset, ".tfrecord"

    def write(self, path, texts):
        write(path, [text.encode() for text in texts])

    def text_of(self, sample):
        return sample.decode()


class TestArrayRecord(TestTFRecord):
    container, dataset, suffix = ArrayRecordContainer, tr.ArrayRecordDataset, ".array_record"

    def write(self, path, texts):
        write_array_record(path, [text.encode() for text in texts], "group_size:3")


class TestToy(FormatConformance):
    container, dataset, suffix = toy.ToyContainer, toy.ToyDataset, ".toy"

    @pytest.fixture(autouse=True)
    def registered(self):
        CONTAINERS.append(toy.ToyContainer)
        yield
        CONTAINERS.remove(toy.ToyContainer)

    def write(self, path, texts):
        toy.write_toy(path, texts)

    def text_of(self, sample):
        return sample["text"]

    def test_the_commands_show_what_its_schema_says(self, folder, command):
        assert command("info", folder, "--json")["features"]["text"]["type"] == "str"
        assert f"text: {TEXTS[2]!r}" in command("head", folder)

    def test_lengths_that_were_saved_ahead_take_no_read(self, folder, command, monkeypatch):
        command("index", folder, "--lengths", "text")
        monkeypatch.delattr(RecordTable, "read")
        lengths = self.open(folder).column("text", lengths=True)
        assert lengths.tolist() == list(map(len, TEXTS))
