"""Each fault ends in the right records or a clear error: no hang, no crash, no wrong data."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import everything, framed, ids, masked_crc, numbered, script, write

PAYLOADS = [b"%06d" % n for n in range(100_000)]


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["walk_frames", "copyfileobj", "replace"])
def test_a_process_killed_while_indexing_leaves_no_index(tmp_path, moment):
    path = write(tmp_path / "data", PAYLOADS)
    killed = """
        def watch(frame, event, argument):
            if sys.argv[2] in (frame.f_code.co_name, getattr(argument, "__name__", None)):
                os.kill(os.getpid(), 9)
        build = tr.build_index
        sys.setprofile(watch)
        build(sys.argv[1])
    """
    assert script(killed, path, moment, check=False).returncode == -signal.SIGKILL
    assert not list(tmp_path.glob(".torchrecords/*.index"))
    assert everything(tr.TFRecordDataset(tmp_path)) == PAYLOADS


def test_a_process_killed_while_writing_leaves_the_earlier_file(tmp_path):
    write(tmp_path / "data", [b"old"])
    killed = """
        writer = tr.TFRecordWriter(sys.argv[1])
        writer.write(bytes(1 << 20))
        os.kill(os.getpid(), 9)
    """
    assert script(killed, tmp_path / "data", check=False).returncode == -signal.SIGKILL
    assert everything(tr.TFRecordDataset(tmp_path)) == [b"old"]


@pytest.fixture
def small_disk(tmp_path):
    """A real filesystem of 256 KiB where one may be mounted, else a limit on the size of files."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", folder]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**18, 2**18))\n"
    yield folder, "" if mounted else limit
    if mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "action",
    [
        "tr.build_index(source, index_dir=disk)",
        "tr.FixedLengthRecordDataset(source, 22, header_bytes=0, cache_dir=disk)",
        "with tr.TFRecordWriter(disk + '/data') as writer: writer.write(bytes(1 << 20))",
    ],
)
def test_a_full_disk_is_an_error_that_leaves_nothing_behind(tmp_path, small_disk, action):
    disk, limit = small_disk
    source, earlier = write(tmp_path / "source", PAYLOADS, "GZIP"), write(disk / "data", [b"old"])
    result = script(f"{limit}source, disk = sys.argv[1:]\n{action}", source, disk, check=False)
    assert result.stderr.splitlines()[-1].startswith(("OSError: [Errno 28]", "OSError: [Errno 27]"))
    assert str(disk) in result.stderr.splitlines()[-1]
    # What the cache has stored so far is sound, and stays.
    files = [path for path in disk.rglob("*") if path.is_file() and "blocks" not in path.parts]
    assert (files, earlier.read_bytes()) == ([earlier], framed(b"old"))


@pytest.mark.slow
def test_eight_processes_build_one_index(tmp_path):
    path, context = write(tmp_path / "data", PAYLOADS, "GZIP"), multiprocessing.get_context("fork")
    barrier = context.Barrier(8)

    def build():
        barrier.wait()
        tr.build_index(path, force=True)
        assert tr.TFRecordDataset(path)[-1] == PAYLOADS[-1]

    processes = [context.Process(target=build) for _ in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    assert os.listdir(tmp_path / ".torchrecords") == ["data.index"]


def replace(path, data):
    path.with_name("new").write_bytes(data)
    path.with_name("new").replace(path)


CHANGES = {
    "truncated": lambda path, other: os.truncate(path, 1000),
    "overwritten": lambda path, other: path.write_bytes(other),
    "replaced": replace,
    "deleted": lambda path, other: path.unlink(),
    "touched": lambda path, other: os.utime(path, (0, 0)),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["plain", "mmap", "GZIP", "fixed", "reopened"])
def test_a_file_that_changes_mid_epoch(tmp_path, kind, change, kernels):
    path, compression = tmp_path / "data", "GZIP" if kind == "GZIP" else None
    payloads, others = (
        [np.random.default_rng(n + s).bytes(5000) for n in range(90)] for s in (0, 99)
    )
    other = write(path, others, compression).read_bytes()
    os.utime(write(path, payloads, compression), (1, 1))
    if kind == "fixed":
        dataset, payloads = (
            tr.FixedLengthRecordDataset(path, 5016, header_bytes=0),
            list(map(framed, payloads)),
        )
    else:
        dataset = tr.TFRecordDataset(path, mmap=kind == "mmap")
    assert dataset.read_batch(range(10)) == payloads[:10]
    dataset = pickle.loads(pickle.dumps(dataset)) if kind == "reopened" else dataset
    CHANGES[change](path, other)
    if change == "touched" or (change in ("replaced", "deleted") and kind != "reopened"):
        assert everything(dataset) == payloads  # The open file is still the old one.
    else:
        with pytest.raises(tr.StaleIndexError, match="changed after it was opened") as caught:
            everything(dataset)
        assert caught.value.path == str(path)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_ends_an_epoch_at_once(tmp_path, workers):
    program = f"""if True:
        import signal, sys, torchrecords as tr
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dataset = tr.TFRecordDataset(sys.argv[1])
        stream = tr.IterableRecordDataset(dataset, 8, shuffle="window", window_bytes=9999)
        loader = tr.RecordLoader(stream, num_workers={workers})
        while True:
            for step, batch in enumerate(loader):
                if step == 5:
                    print("running", flush=True)
    """
    command = [sys.executable, "-c", program, write(tmp_path / "data", PAYLOADS)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            os.killpg(process.pid, signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    "wait",
    [
        "run_on_threads([stall, list], 2)",
        "result_of(in_background(stall))",
        "store_of(Location.of('memory://data', None))._call(stall, None)",
    ],
)
def test_a_ctrl_c_that_lands_on_another_thread_ends_the_wait_for_it(wait):
    interrupted = f"""
        import signal, threading, time
        from torchrecords._storage import Location, in_background, run_on_threads
        from torchrecords._storage.remote import store_of
        from torchrecords._timing import result_of

        def stall(*_):
            time.sleep(0.2)
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            time.sleep(15)
            os._exit(1)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        {wait}
    """
    assert "KeyboardInterrupt" in script(interrupted, check=False).stderr


@pytest.mark.slow
def test_ctrl_c_stops_the_scans_on_every_thread(http):
    for name in "ab":
        write(http.folder / name, [bytes(2 << 20)] * 40)
    http.delay = 0.1
    interrupted = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        from torchrecords._containers import tfrecord
        walk, once = tfrecord.walk_frames, threading.Lock()
        def interrupting(*arguments):
            if once.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return walk(*arguments)
        tfrecord.walk_frames = interrupting
        tr.build_index(sys.argv[2:], index_dir=sys.argv[1])
    """
    result = script(
        interrupted, http.folder / "indexes", f"{http.url}/a", f"{http.url}/b", check=False
    )
    assert "KeyboardInterrupt" in result.stderr
    assert not list((http.folder / "indexes").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_a_fork_while_threads_read_ahead(tmp_path, compression):
    dataset = numbered(tmp_path / "data", 600, compression=compression, filler=20_000)
    stream = tr.IterableRecordDataset(
        dataset, 10, shuffle=True, window_bytes=1 << 20, num_threads=3
    )
    running, seen = iter(stream), []
    for _ in range(5):
        seen += ids([next(running) for _ in range(8)])
        assert sorted(ids(DataLoader(stream, None, num_workers=2))) == list(range(600))
    with pytest.raises(RuntimeError, match="before a fork"):
        list(DataLoader([0], collate_fn=lambda _: next(running), num_workers=1))
    assert sorted(seen + ids(running)) == list(range(600))


@pytest.mark.slow
def test_many_more_files_than_descriptors(tmp_path):
    for number in range(700):
        write(tmp_path / f"{number:03}", [b"%d" % (number * 600 + n) for n in range(600)])
    limited = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        dataset = tr.TFRecordDataset(sys.argv[1])
        stream = tr.IterableRecordDataset(dataset, 1000, shuffle=True, num_threads=4)
        print(sorted(int(record) for batch in stream for record in batch) == list(range(420_000)))
    """
    assert script(limited, tmp_path).stdout == "True\n"


def test_offsets_past_four_gibibytes(tmp_path):
    with open(tmp_path / "data", "wb") as file:  # Sparse: only the headers take room.
        for _ in range(5):
            file.write(_header(2**30))
            file.seek(2**30 + 4, os.SEEK_CUR)
        file.write(framed(b"far"))
    dataset = tr.TFRecordDataset(tmp_path / "data")
    assert (dataset[5], dataset.locate(5).offset) == (b"far", 5 * (2**30 + 16))
    assert tr.FixedLengthRecordDataset(tmp_path / "data", 1, header_bytes=0)[-5] == b"r"


def _header(length):
    return length.to_bytes(8, "little") + masked_crc(length.to_bytes(8, "little"))


def test_input_past_the_limits_is_refused_under_a_cap_on_memory(tmp_path):
    (tmp_path / "record").write_bytes(_header(2**40))
    (tmp_path / "cut").write_bytes(_header(2**31 - 1))
    write(tmp_path / "sound", [b"x"])
    (tmp_path / ".torchrecords").mkdir()
    (tmp_path / ".torchrecords/sound.index").write_bytes(b"\x89TRINDEX\1\0\0\0" + b"\xff" * 99)
    capped = """
        import resource
        read = tr.TFRecordReader
        # A free-threaded Python has reserved a gigabyte by now.
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
        for name in ("record", "cut", "sound"):
            try:
                print(read(f"{sys.argv[1]}/{name}").read()[1])
            except tr.CorruptRecordError as error:
                print(error)
    """
    lines = script(capped, tmp_path, env={"OPENBLAS_NUM_THREADS": "1"}).stdout.splitlines()
    assert ["the limit is" in lines[0], "truncated" in lines[1], lines[2]] == [True, True, "b'x'"]
