"""A folder in a store on loopback, over HTTP or S3, behind a relay that counts and can stall."""

import os
import re
import socket
import threading
import uuid
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from tests.http_server import Server
from tests.support import skip_outside_ci
from torchrecords._storage.remote import retries


def s3_endpoint():
    endpoint = os.environ.get("TORCHRECORDS_TEST_S3", "")
    if not endpoint.startswith("http://127.0.0.1:"):
        skip_outside_ci("TORCHRECORDS_TEST_S3 names no S3 server on 127.0.0.1; .ci/run starts one")
    return endpoint


def s3_options(endpoint):
    return {
        "endpoint_url": endpoint,
        "key": "dummy-key",
        "secret": "dummy-secret",
        "client_kwargs": {"region_name": "us-east-1"},
    }


class _Connection(BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.target)) as server, suppress(OSError):
            for end in (server, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._reply, args=(server,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                if re.match(rb"[A-Z]+ /\S* HTTP/1.1\r\n", data):
                    relay.requests.append(data.partition(b"\r\n\r\n")[0].decode())
                    if (answer := relay.answer(relay.requests[-1])) is not None:
                        self._answer(answer)
                        break
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _answer(self, answer):
        for piece in [answer] if isinstance(answer, bytes) else answer:
            self.request.sendall(piece)
        if answer:
            self.request.shutdown(socket.SHUT_WR)
        while self.request.recv(1 << 16):
            pass

    def _reply(self, server):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.server.sizes.append(len(data))
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


class Store(ThreadingTCPServer):
    """`answer(request)` gives None to pass the request on, b"" to stall, or a reply.

    A reply is bytes or an iterator of pieces, and the relay hangs up after it.
    """

    daemon_threads, request_queue_size = True, 256

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.endpoint = target, f"http://127.0.0.1:{self.server_address[1]}"
        self.answer = lambda request: None
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.requests, self.sizes = [], []

    @property
    def downloaded(self):
        return sum(self.sizes)

    def put_folder(self, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(str(path.relative_to(folder)), path.read_bytes())

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class WebFolder(Store):
    def __init__(self, server):
        super().__init__(server.server_port)
        self.url, self.options, self._folder = self.endpoint, None, server.folder

    def put(self, name, data):
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.stat().st_mtime if path.exists() else 0
        path.write_bytes(data)
        os.utime(path, (earlier + 1, earlier + 1))  # Its ETag.

    def remove(self, name):
        (self._folder / name).unlink()


class S3Folder(Store):
    def __init__(self):
        import s3fs

        endpoint = s3_endpoint()
        super().__init__(int(endpoint.rpartition(":")[2]))
        self.url, self.options = f"s3://records/{uuid.uuid4().hex}", s3_options(self.endpoint)
        self._s3 = s3fs.S3FileSystem(**s3_options(endpoint), use_listings_cache=False)

    def put(self, name, data, **metadata):
        self._s3.pipe_file(f"{self.url}/{name}", data, **metadata)

    def get(self, name):
        return self._s3.cat_file(f"{self.url}/{name}")

    def remove(self, name):
        self._s3.rm_file(f"{self.url}/{name}")

    def names(self):
        folder = self.url.removeprefix("s3://") + "/"
        return [name.removeprefix(folder) for name in self._s3.find(self.url)]


def reply_head(status, length, *headers):
    lines = [f"HTTP/1.1 {status} -", f"Content-Length: {length}", "Connection: close", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def refusal(status, *headers):
    return reply_head(status, 0, *headers)


@pytest.fixture
def bucket():
    with S3Folder() as folder:
        yield folder


@pytest.fixture(params=["http", "s3"])
def store(request, tmp_path_factory):
    if request.param == "s3":
        yield request.getfixturevalue("bucket")
    else:
        with Server(tmp_path_factory.mktemp("served")) as server, WebFolder(server) as folder:
            yield folder


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "_PAUSES", (0,) * len(retries._PAUSES))
    monkeypatch.setattr(retries, "_hosts", {})
