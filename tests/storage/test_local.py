"""Local files under what people do to them meanwhile, and under the process's limits."""

import os
import pickle
import signal
import threading
from pathlib import Path

import pytest

import torchrecords as tr
from tests.support import everything, framed, needs_native, script, write

PAYLOADS = [b"%08d" % number for number in range(20_000)]
SCATTERED = list(range(0, len(PAYLOADS), 97))


def is_mapped(path):
    return f" {path}\n" in Path("/proc/self/maps").read_text()


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


@pytest.mark.parametrize("kind", ["plain", "mmap", "GZIP", "fixed"])
def test_a_file_that_has_only_grown_serves_the_records_that_it_had(tmp_path, kind, kernels):
    path = write(tmp_path / "data", PAYLOADS[:900], "GZIP" if kind == "GZIP" else None)
    if kind == "fixed":
        dataset, expected = (
            tr.FixedLengthRecordDataset(path, 24, header_bytes=0),
            list(map(framed, PAYLOADS[:900])),
        )
    else:
        dataset, expected = tr.TFRecordDataset(path, mmap=kind == "mmap"), PAYLOADS[:900]
    for more in (framed(b"one more"), b"and half a"):
        append(path, more)
        assert everything(dataset) == expected


def test_a_file_is_read_while_a_writer_keeps_appending(tmp_path):
    path, done = write(tmp_path / "data", PAYLOADS), threading.Event()
    dataset = tr.TFRecordDataset(path)

    def keep_appending():
        while not done.is_set():
            append(path, b"x")

    writer = threading.Thread(target=keep_appending)
    writer.start()
    try:
        for _ in range(10):
            assert dataset.read_batch(range(len(PAYLOADS))[::-1]) == PAYLOADS[::-1]
    finally:
        done.set()
        writer.join()


def test_a_file_that_was_rewritten_longer_is_refused(tmp_path):
    dataset = tr.TFRecordDataset(write(tmp_path / "data", PAYLOADS[:10]))
    pickled = pickle.dumps(dataset)
    write(tmp_path / "data", PAYLOADS[1:20])
    for copy in (dataset, pickle.loads(pickled)):
        with pytest.raises(tr.StaleIndexError, match="other contents"):
            copy[0]


@needs_native
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("left", [0, 1000, 24 * len(PAYLOADS) - 30])
def test_truncating_a_mapped_file_is_an_error_until_it_is_restored(tmp_path, mmap, left):
    path = write(tmp_path / "data", PAYLOADS)
    dataset, content = (
        tr.FixedLengthRecordDataset(path, 24, header_bytes=0, mmap=mmap),
        path.read_bytes(),
    )
    numbers = [*SCATTERED, len(PAYLOADS) - 1]
    expected = [framed(PAYLOADS[number]) for number in numbers]
    assert dataset.read_batch(numbers) == expected
    assert is_mapped(path) == mmap
    os.truncate(path, left)
    with pytest.raises(tr.StaleIndexError, match="changed after it was opened"):
        dataset.read_batch(numbers)
    path.write_bytes(content)
    assert dataset.read_batch(numbers) == expected


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize(
    ("before", "after", "reports"),
    [
        ("", "", 0),
        ("faulthandler.enable()", "", 1),
        ("", "faulthandler.enable(); Mapping.guard()", 1),
        ("", "faulthandler.enable(); Mapping.guard(); faulthandler.disable()", 0),
    ],
)
def test_a_bus_error_in_someone_elses_mapping_still_ends_the_process(
    tmp_path, before, after, reports
):
    (tmp_path / "data").write_bytes(bytes(1 << 16))
    program = f"""
        import faulthandler, mmap, resource
        from torchrecords._kernels import Mapping
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        file = open(sys.argv[1], "r+b")
        ours, theirs = Mapping(file.fileno(), 1 << 16), mmap.mmap(file.fileno(), 0)
        {before}
        Mapping.guard()
        {after}
        Mapping.guard()
        file.truncate(0)
        print(memoryview(ours)[9999], ours.torn, flush=True)
        theirs[9999]
    """
    result = script(program, tmp_path / "data", check=False, env={"PYTHONFAULTHANDLER": ""})
    assert (result.returncode, result.stdout) == (-signal.SIGBUS, "0 True\n")
    assert result.stderr.count("Fatal Python error") == reports


@pytest.mark.slow
@pytest.mark.parametrize(("threads", "taken"), [(16, 0), (4, 110)])
def test_threads_share_the_descriptors_that_the_program_leaves(tmp_path, threads, taken):
    for number in range(150):
        write(tmp_path / f"{number:03}", [b"%d" % (number * 4 + n) for n in range(4)])
    program = """
        import resource
        from concurrent.futures import ThreadPoolExecutor
        make, (threads, taken) = tr.TFRecordDataset, map(int, sys.argv[2:])
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        others = [open(os.devnull) for _ in range(taken)]
        dataset = make(sys.argv[1])
        with ThreadPoolExecutor(threads) as pool:
            batches = list(pool.map(dataset.read_batch, [range(600)] * threads))
        print(all(list(map(int, batch)) == list(range(600)) for batch in batches))
    """
    assert script(program, tmp_path, threads, taken).stdout == "True\n"
