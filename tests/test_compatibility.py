"""What a release promises to keep: its signatures, and everything that users stored with it."""

import json
import shutil

import pytest
import torch

import torchrecords as tr
from tests.golden import order2, orders, programs, scanned, views
from tests.http_server import Server
from tests.support import GOLDEN, ids, open_numbered, plain, require

ORDERS = GOLDEN / "v1-orders"
CASES = list(map(json.loads, (ORDERS / "orders.jsonl").read_text().splitlines()))


@pytest.fixture
def v1(tmp_path):
    folder = shutil.copytree(GOLDEN / "v1", tmp_path / "v1")
    (folder / ".torchrecords" / "damaged.checked.index").touch()  # It must not predate its data.
    return folder


def test_version_1_indexes_and_written_files_open_without_a_scan(v1, scans, kernels):
    for name, count in {"records": 200, "records.gz": 200, "written.zz": 20}.items():
        dataset = open_numbered(v1 / name)
        assert ids(dataset[n] for n in (count - 1, count // 2, 0)) == [count - 1, count // 2, 0]
    with pytest.warns(UserWarning, match="1 damaged record"):
        assert ids(open_numbered(v1 / "damaged", on_corrupt="skip")) == [0, 1, 3, 4]
    assert (
        tr.FixedLengthRecordDataset(v1 / "records.gz", 8, hop_bytes=1, footer_bytes=4)[-1]
        == b"bottles "
    )
    assert scans == []


@pytest.mark.parametrize(("name", "suffix"), [("TarDataset", "tar"), ("JSONLinesDataset", "jsonl")])
def test_version_1_indexes_of_tar_and_json_lines_open_without_a_scan(tmp_path, scans, name, suffix):
    folder = shutil.copytree(scanned.FOLDER, tmp_path / "copy")
    for index in (folder / ".torchrecords").iterdir():
        index.touch()

    def ids_in(file, **options):
        return ids(getattr(tr, name)(folder / file, {"id": tr.Feature("int64")}, **options))

    assert ids_in(f"plain.{suffix}") == ids_in(f"small.{suffix}.gz") == [0, 1, 2, 3, 4]
    assert ids_in(f"{suffix}.all") == [0, 1, 2, 3, 4] * 2
    with pytest.warns(UserWarning, match="damaged"):
        assert ids_in(f"damaged.{suffix}", on_corrupt="skip") == [0, 1, 3, 4]
    assert scans == []


@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_version_1_states_resume_in_their_order(v1, shuffle):
    saved = json.loads((v1 / "states.json").read_text())[shuffle]
    stream = tr.IterableRecordDataset(open_numbered(v1 / "records"), 5, shuffle=shuffle, seed=3)
    loader = tr.RecordLoader(stream, num_workers=2)
    loader.load_state_dict(saved["state"])
    assert ids(loader) == saved["rest"]
    assert sorted(saved["consumed"] + saved["rest"]) == list(range(200))


def test_a_version_1_reader_state_restores(v1):
    reader = tr.TFRecordReader(v1 / "records")
    reader.restore_state(json.loads((v1 / "states.json").read_text())["reader"].encode())
    assert reader.read()[1] == tr.TFRecordDataset(v1 / "records")[42]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["local", "remote"])
@pytest.mark.parametrize("kind", orders.KINDS)
def test_every_kind_of_dataset_keeps_its_orders_and_its_states(kind, place):
    cases = [case for case in CASES if (case["kind"], case["place"]) == (kind, place)]
    assert len(cases) == len(orders.SHUFFLES) * len(orders.WINDOWS)
    with Server(ORDERS) as server:
        dataset = orders.KINDS[kind](server.url if place == "remote" else ORDERS)
        for case in cases:
            options, state = case["options"], case["state"]
            assert orders.fresh_order(dataset, *options) == case["fresh"], options
            assert orders.state_after_two_steps(dataset, *options) == state, options
            assert orders.resumed_order(dataset, *options, state) == case["resumed"], options


@pytest.mark.slow
@pytest.mark.parametrize("kind", views.KINDS)
def test_every_view_keeps_its_plans_its_orders_and_its_states(kind):
    lines = (views.FOLDER / "views.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if case["kind"] == kind]
    assert [views.record(kind, shuffle) for shuffle in views.SHUFFLES] == cases


@pytest.mark.slow
@pytest.mark.parametrize("kind", programs.KINDS)
def test_a_state_of_order_1_gives_the_same_batches_in_this_epoch_and_the_next(kind):
    lines = (programs.FOLDER / "states.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if case["kind"] == kind]
    assert len(cases) == len(programs.STREAMS)
    for case in cases:
        assert programs.resumed(kind, case["options"], case["state"]) == case["rest"], case


@pytest.mark.slow
@pytest.mark.parametrize("kind", order2.KINDS)
def test_order_2_keeps_its_batches_and_its_states(kind):
    require(*["pyarrow"] * (kind == "row groups"))
    cases = [case for case in order2.cases() if case["kind"] == kind]
    assert len(cases) == len(order2.STREAMS)
    for case in cases:
        assert order2.begun(kind, case["options"]) == (case["first"], case["state"]), case
        assert order2.resumed(kind, case["options"], case["state"]) == case["rest"], case


def test_a_state_of_order_1_names_the_argument_whose_default_has_changed():
    case = next(c for c in CASES if c["kind"] == "mixture")
    sources = orders.KINDS["mixture"](ORDERS)._datasets.values()
    mixed = tr.MixedDataset(sources, [3, 1], length=300, seed=2)
    with pytest.raises(ValueError, match="pass advance=False"):
        orders.resumed_order(mixed, *case["options"], case["state"])


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", ["global", "window"])
def test_torchdatas_state_of_order_1_resumes(shuffle):
    require("torchdata")
    saved = torch.load(programs.FOLDER / "torchdata.pt", weights_only=False)[shuffle]
    loader = programs.torchdata_loader(shuffle)
    loader.load_state_dict(saved["state"])
    assert programs.digest(list(loader)) == saved["rest"]


@pytest.fixture
def stored(tmp_path):
    folder = shutil.copytree(programs.FOLDER, tmp_path / "copy")
    (folder / ".torchrecords" / "damaged.checked.index").touch()
    return folder


def test_a_version_1_manifest_of_each_format_opens_without_a_scan(stored, scans):
    assert ids(open_numbered(stored / "examples.all")) == list(range(10))
    chunks = tr.ArrayRecordDataset(stored / "chunks.all", {"id": tr.Feature("int64")})
    assert ids(chunks) == list(range(10))
    rows = tr.FixedLengthRecordDataset(stored / "rows.all", dtype="<i2")
    array = tr.FixedLengthRecordDataset(stored / "array.all", dtype="<i2", header_bytes="npy")
    assert plain(list(rows)) == plain(list(array)) == list(range(10))
    with pytest.warns(UserWarning, match="damaged"):
        assert ids(open_numbered(stored / "damaged.all", on_corrupt="skip")) == [0, 1, 3, 4]
    assert scans == []


@pytest.mark.parametrize("files", ["examples.all", "examples-*"])
def test_version_1_columns_of_each_recipe_give_their_values(stored, files):
    features = {"id": tr.Feature("int64"), "score": tr.Feature("float32")}
    features["tokens"] = tr.Feature("int64", (None,))
    steps = {"steps": tr.Feature("int64")}
    dataset = tr.TFRecordDataset(stored / files, features, sequence_features=steps)
    assert dataset.column("id").tolist() == list(range(10))
    assert dataset.column("score").tolist() == [n / 2 for n in range(10)]
    assert dataset.column("tokens", lengths=True).tolist() == list(range(10))
    assert dataset.column("steps", lengths=True).tolist() == [n % 3 for n in range(10)]
