"""What every format must do. A format's tests subclass `FormatConformance`."""

import gzip
import json
import lzma
import os
import pickle
import random
import shutil
import warnings

import pytest

import torchrecords as tr
from tests.support import everything
from tests.support import write as write_tfrecord
from torchrecords._cli import main

COUNTS = 7, 40, 1
TEXTS = [f"text {number} " + "x" * (number % 11) for number in range(sum(COUNTS))]


class FormatConformance:
    container = dataset = suffix = None

    def write(self, path, texts):
        """One file, and any companion, with a record for each text."""
        raise NotImplementedError

    def text_of(self, sample):
        raise NotImplementedError

    def open(self, files, **options):
        return self.dataset(files, **options)

    def texts(self, files, **options):
        return [self.text_of(sample) for sample in everything(self.open(files, **options))]

    @pytest.fixture
    def folder(self, tmp_path):
        (folder := tmp_path / "data").mkdir()
        for number, count in enumerate(COUNTS):
            first = sum(COUNTS[:number])
            self.write(folder / f"part-{number}{self.suffix}", TEXTS[first : first + count])
        return folder

    @pytest.fixture
    def paths(self, folder):
        return [folder / f"part-{number}{self.suffix}" for number in range(len(COUNTS))]

    @pytest.fixture
    def command(self, capsys):
        def run(*arguments, status=0):
            assert main(list(map(str, arguments))) == status
            out, err = capsys.readouterr()
            return json.loads(out) if "--json" in arguments else out + err

        return run

    def compressed(self, paths, compress, ending):
        if not self.container.compressible:
            pytest.skip("the format compresses inside the file")
        for path in paths:
            path.with_name(path.name + ending).write_bytes(compress(path.read_bytes()))
            path.unlink()

    def test_records_come_in_any_order_and_know_their_place(self, paths):
        dataset = self.open(paths)
        order = [*random.Random(0).sample(range(len(TEXTS)), 30), 3, 3]
        assert len(dataset) == len(TEXTS)
        assert list(map(self.text_of, dataset.__getitems__(order))) == [TEXTS[n] for n in order]
        assert self.text_of(dataset[-1]) == TEXTS[-1]
        assert dataset.locate(9)[:2] == (str(paths[1]), 2)

    def test_a_folder_a_glob_and_a_range_name_the_same_files(self, folder):
        (folder / "README.md").write_text("About the data.\n")
        (folder / "_SUCCESS").touch()
        for files in ("", f"*{self.suffix}", f"part-{{0..2}}{self.suffix}"):
            assert self.texts(folder / files) == TEXTS

    def test_a_file_with_no_records_adds_none(self, folder):
        self.write(folder / f"part-00{self.suffix}", [])
        assert self.texts(folder) == TEXTS

    def test_a_pickled_dataset_is_small_and_reads_the_same(self, folder):
        pickled = pickle.dumps(self.open(folder))
        assert len(pickled) < 20_000
        assert list(map(self.text_of, everything(pickle.loads(pickled)))) == TEXTS

    def test_gzip_is_read_in_place(self, folder, paths):
        self.compressed(paths, gzip.compress, ".gz")
        assert self.texts(folder) == self.texts(folder, compression_type="GZIP") == TEXTS

    def test_a_codec_without_checkpoints_is_read_through_the_cache(self, folder, paths, tmp_path):
        self.compressed(paths, lzma.compress, ".xz")
        with pytest.raises(ValueError, match="cache_dir"):
            self.open(folder)
        assert self.texts(folder, cache_dir=tmp_path / "copies") == TEXTS

    def test_nothing_is_scanned_twice_and_the_data_is_left_alone(self, folder, scans):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        self.open(folder)
        scans.clear()
        assert (self.texts(folder), scans) == (TEXTS, [])
        assert {path: path.read_bytes() for path in folder.iterdir()} == before

    def test_a_rewritten_file_is_read_as_it_is_now(self, folder, paths):
        tr.build_index(folder)
        earlier = pickle.dumps(self.open(folder))
        self.write(paths[0], ["new", "records"])
        assert self.texts(folder) == ["new", "records", *TEXTS[COUNTS[0] :]]
        with pytest.raises(tr.StaleIndexError, match="part-0"):
            pickle.loads(earlier)[0]

    def test_a_manifest_stands_for_its_files_wherever_they_move(self, folder, tmp_path):
        tr.build_index(folder, manifest=folder / "all")
        moved = shutil.move(folder, tmp_path / "moved")
        assert self.texts(os.path.join(moved, "all")) == TEXTS
        os.remove(os.path.join(moved, f"part-2{self.suffix}"))
        dataset = self.open(os.path.join(moved, "all"))
        assert len(dataset) == len(TEXTS)
        with pytest.raises((tr.StaleIndexError, FileNotFoundError), match="part-2"):
            dataset[-1]

    def test_a_stream_has_the_same_order_through_a_manifest(self, folder, tmp_path):
        def order(files):
            stream = tr.IterableRecordDataset(self.open(files), None, shuffle="window")
            return list(stream.indices())

        tr.build_index(folder, manifest=tmp_path / "all")
        assert order(tmp_path / "all") == order(folder)

    @pytest.mark.parametrize("cache_bytes", [0, None, 1 << 24])
    def test_a_store_gives_the_same_records(self, paths, http, tmp_path_factory, cache_bytes):
        urls = [f"{http.url}/data/{path.name}" for path in paths]
        options = {"cache_dir": tmp_path_factory.mktemp("copies"), "cache_bytes": cache_bytes}
        assert self.texts(urls, **({} if cache_bytes == 0 else options)) == TEXTS

    @pytest.mark.parametrize("shuffle", ["global", "window"])
    def test_a_stream_gives_each_record_once_across_a_resume(self, folder, shuffle):
        def loader():
            stream = tr.IterableRecordDataset(self.open(folder), None, shuffle=shuffle, seed=1)
            return tr.RecordLoader(stream)

        first, second = loader(), loader()
        seen = [self.text_of(sample) for _, sample in zip(range(10), first, strict=False)]
        second.load_state_dict(first.state_dict())
        seen += map(self.text_of, second)
        assert seen != TEXTS
        assert sorted(seen) == sorted(TEXTS)

    def test_a_cut_file_is_named_or_skipped(self, folder, paths, command):
        size = len(paths[1].read_bytes().rstrip(b"\0"))  # Padding is no part of a record.
        os.truncate(paths[1], size - 6)
        with pytest.raises(tr.CorruptRecordError, match="part-1"):
            self.texts(folder)
        assert "part-1" in command("verify", folder, status=1)
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            kept = self.texts(folder, on_corrupt="skip")
        assert any("part-1" in str(warning.message) for warning in told)
        assert kept == [*TEXTS[: len(kept) - 1], TEXTS[-1]]
        assert COUNTS[0] < len(kept) < len(TEXTS)

    def test_the_wrong_class_names_the_right_one(self, paths, tmp_path):
        is_tfrecord = self.container.dataset == "TFRecordDataset"
        wrong = tr.ArrayRecordDataset if is_tfrecord else tr.TFRecordDataset
        for on_corrupt in ("raise", "skip"):
            with pytest.raises(tr.CorruptRecordError, match=self.container.dataset):
                wrong(paths[0], on_corrupt=on_corrupt)
        if not is_tfrecord and not self.container.paired_suffix:
            with pytest.raises(tr.CorruptRecordError, match="TFRecordDataset"):
                self.open(write_tfrecord(tmp_path / f"other{self.suffix}", [b"record"]))

    def test_the_commands_tell_the_format_themselves(self, folder, paths, command):
        assert f"{len(TEXTS)} records in 3 files" in command("index", folder)
        report = command("info", folder, "--json")
        assert (report["format"], report["records"]) == (self.container.name, len(TEXTS))
        assert f"tr.{self.container.dataset}" in command("info", folder)
        assert command("verify", folder, "--json")["records"] == len(TEXTS)
        shown = command("head", folder, "-n", 9, "--json")["records"]
        places = [(record["path"], record["record"]) for record in shown[6:]]
        assert places == [(str(paths[0]), 6), (str(paths[1]), 0), (str(paths[1]), 1)]
        assert command("head", folder, "--records", 8, "--json")["records"] == shown[8:]
        assert "part-0" in command("head", folder)
        if hasattr(tr, self.container.dataset):  # `bench` goes through the public class.
            assert "records/s" in command("bench", folder, "--seconds", 0.01)
