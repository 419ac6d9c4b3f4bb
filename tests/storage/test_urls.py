"""URLs as people have them: signed, chained, with a host, and on servers with folder pages."""

import io
import time
import traceback
import zipfile
from typing import ClassVar

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import torchrecords as tr
from tests.support import everything, framed, noise, write

pytestmark = pytest.mark.usefixtures("short_pauses")

QUERY = "?Credential=reader%40project%2F2024&Signature=a%2Bb%2Fc%3D&Scope=%7E%3A"


class Cluster(MemoryFileSystem):
    """As WebHDFS: the host is an argument, and no part of a path."""

    protocol = "cluster"
    store: ClassVar = {}
    pseudo_dirs: ClassVar = [""]
    before_read = None

    def __init__(self, host, port):
        assert (host, port) == ("node", 9870)
        super().__init__()

    @classmethod
    def _strip_protocol(cls, path):
        return fsspec.utils.infer_storage_options(path)["path"].rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(path):
        found = fsspec.utils.infer_storage_options(path)
        return {"host": found.get("host"), "port": found.get("port")}

    def cat_file(self, path, start=None, end=None, **options):
        if Cluster.before_read:
            Cluster.before_read()
        return super().cat_file(path, start, end, **options)


@pytest.fixture
def cluster():
    fsspec.register_implementation("cluster", Cluster, clobber=True)
    Cluster.store.clear()
    filesystem = Cluster("node", 9870)
    filesystem.pipe({"/data/a": framed(b"a"), "/data/b": framed(b"b")})
    yield filesystem
    Cluster.before_read = None


@pytest.mark.parametrize("path", ["data", "data/", "data/*", "d*/[ab]"])
def test_globs_and_folders_keep_the_host(cluster, path):
    dataset = tr.TFRecordDataset(f"cluster://node:9870/{path}")
    assert (everything(dataset), dataset.locate(1).path) == (
        [b"a", b"b"],
        "cluster://node:9870/data/b",
    )


def test_a_store_with_no_conditional_reads_is_asked_after_each(cluster):
    dataset = tr.TFRecordDataset("cluster://node:9870/data/a")
    time.sleep(0.01)
    cluster.pipe("/data/a", framed(b"c"))
    with pytest.raises(tr.StaleIndexError):
        dataset[0]


def test_a_large_file_comes_whole_from_any_store(cluster):
    cluster.pipe("/large", data := noise(9 << 20))
    assert tr.read_file("cluster://node:9870/large") == data


@pytest.mark.parametrize("size", [5, 5 << 20])
def test_a_short_reply_from_any_store_is_no_file(cluster, monkeypatch, size):
    cluster.pipe("/whole", bytes(size))
    monkeypatch.setattr(Cluster, "cat_file", lambda *_, **__: bytes(4))
    with pytest.raises(OSError, match="6 attempts failed"):
        tr.read_file("cluster://node:9870/whole")


def test_the_403_of_gcsfs_is_a_permission_error(cluster):
    def forbid():
        raise OSError("Forbidden: b/bucket/o/data\nThe caller has no storage.objects.get access.")

    Cluster.before_read = forbid
    with pytest.raises(PermissionError, match="credentials"):
        tr.read_file("cluster://node:9870/data/a")


@pytest.mark.filterwarnings("ignore:.*has been failing")
def test_a_stall_times_out_in_any_store(cluster, monkeypatch):
    monkeypatch.setenv("TORCHRECORDS_TIMEOUT", "0.01")
    Cluster.before_read = lambda: time.sleep(1)
    with pytest.raises(OSError, match=r"no progress in 0\.08 s"):
        tr.read_file("cluster://node:9870/data/a")


def test_a_writer_renames_in_a_store_that_can(cluster):
    with tr.TFRecordWriter("cluster://node:9870/new/part", records_per_shard=1) as writer:
        writer.write(b"a")
        writer.write(b"b")
    assert everything(tr.TFRecordDataset("cluster://node:9870/new/part@2")) == [b"a", b"b"]
    assert not [name for name in cluster.find("/new") if name.endswith(".tmp")]


@pytest.mark.slow
@pytest.mark.parametrize("inside", ["*.tfrecord", "/", "**"])
def test_a_glob_keeps_its_chain(store, inside):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.tfrecord", framed(b"a"))
        members.writestr("b.tfrecord", framed(b"b"))
    store.put("data.zip", archive.getvalue())
    options = store.options and {"s3": store.options}
    dataset = tr.TFRecordDataset(f"zip://{inside}::{store.url}/data.zip", storage_options=options)
    assert everything(dataset) == [b"a", b"b"]


def test_a_glob_keeps_the_cache_before_it(bucket, tmp_path):
    bucket.put("a", framed(b"a"))
    options = {"s3": bucket.options, "simplecache": {"cache_storage": str(tmp_path)}}
    dataset = tr.TFRecordDataset(f"simplecache::{bucket.url}/*", storage_options=options)
    assert (dataset[0], dataset.locate(0).path) == (b"a", f"simplecache::{bucket.url}/a")


@pytest.mark.parametrize("path", ["", "*/*"])
def test_a_listing_is_never_an_old_one(bucket, path):
    folder = "day/" if path else ""
    for count, name in enumerate("ab", 1):
        bucket.put(folder + name, framed(b"x"))
        assert (
            len(tr.TFRecordDataset(f"{bucket.url}/{path}", storage_options=bucket.options)) == count
        )


PAGES = {
    "data/": """<a href="?C=N;O=D">Name</a> <a href="#top">top</a> <a href="../">up</a>
        <a href="/">home</a> <a href="mailto:admin">mail</a> <a href="javascript:go()">go</a>
        <a href="//127.0.0.1:1/data/z">mirror</a> <a href="/style.css">style</a> <a href=".x">.x</a>
        <a href="./a">a</a> <a href="a?download=1">again</a> <A HREF=/data/b%20c#x>b c</A>
        <a href="more/">more</a>""",
    "data/more/": '<a href="../">up</a> <a href="d?key=1&amp;for=d">d</a>',
}


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("data/more/", ["more/d"]),
        ("data/*", ["a", "b c"]),
        ("data/more/?key=1", ["more/d"]),
        ("data/b *", ["b c"]),
        ("data/*/*", ["more/d"]),
        ("data/**", ["a", "b c", "more/d"]),
    ],
)
def test_only_the_files_on_a_folders_page_are_read(http, path, found):
    for name in ("a", "b c", "more/d"):
        write(http.folder / "data" / name, [name.encode()])

    def page(request):
        request.reply(200, PAGES[request.path.partition("?")[0].lstrip("/")].encode())

    http.fault = lambda method, number: page if http.requests[-1][1] in PAGES else None
    assert everything(tr.TFRecordDataset(f"{http.url}/{path}")) == [name.encode() for name in found]


def test_a_signed_url_reaches_the_server_as_it_was_written(http):
    targets = []

    def answer_get_alone(request):
        targets.append(request.path)
        request.reply(200 if request.command == "GET" else 403, framed(b"a"))

    http.fault = lambda method, number: answer_get_alone
    assert tr.read_file(f"{http.url}/day%3D1/a{QUERY}") == framed(b"a")
    assert tr.FixedLengthRecordReader(f"{http.url}/day%3D1/a{QUERY}", 17, header_bytes=0).read()[
        1
    ] == framed(b"a")
    assert set(targets) == {f"/day%3D1/a{QUERY}"}


def test_a_url_that_s3_signed_is_read(bucket):
    bucket.put("day=1/a b", framed(b"a"))
    config = {"config_kwargs": {"signature_version": "s3v4"}}
    signed = fsspec.filesystem("s3", **bucket.options, **config).url(f"{bucket.url}/day=1/a b")
    assert everything(tr.TFRecordDataset(signed)) == [b"a"]


@pytest.mark.parametrize("status", [403, 404, 500])
@pytest.mark.parametrize("form", ["{}/a?sig=SECRET", "{}/*?sig=SECRET", "zip://a::{}/z?sig=SECRET"])
@pytest.mark.parametrize("read", [tr.read_file, tr.TFRecordDataset])
def test_a_signature_reaches_no_error(http, read, form, status):
    http.fault = lambda method, number: status
    with pytest.raises(OSError) as caught:
        read(form.format(http.url))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))
