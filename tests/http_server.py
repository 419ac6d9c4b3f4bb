"""A folder over HTTP on loopback, with ranges, delay and faults. The benchmarks use it too."""

import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        name = unquote(self.path.partition("?")[0]).lstrip("/")
        with server.lock:
            server.requests.append((self.command, name))
            fault = server.fault(self.command, len(server.requests))
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(server.delay)
        with server.lock:
            server.active -= 1
        path = server.folder / name
        if callable(fault):
            fault(self)
        elif fault == "hang up":
            self.close_connection = True
        elif fault == "stall":
            server.closing.wait()
        elif isinstance(fault, int) or not path.is_file():
            self.reply(fault if isinstance(fault, int) else 404)
        else:
            self._send_file(path, fault)

    do_HEAD = do_GET

    def _send_file(self, path, fault):
        status = path.stat()
        start, size, code = 0, status.st_size, 200
        headers = self.server.validators(status)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if fault != "ignore conditions" and self.headers["If-Match"] not in (
            None,
            headers.get("ETag"),
        ):
            return self.reply(412)
        if asked and fault != "ignore range":
            if int(asked[1]) >= size:
                return self.reply(416)
            start, code = int(asked[1]), 206
            size = max(0, min(int(asked[2]) + 1, size) - start)
            if fault != "no content range":
                headers["Content-Range"] = f"bytes {start}-{start + size - 1}/{status.st_size}"
        if fault == "short":  # An honest header on too few bytes.
            size //= 2
        self._start(code, size, headers)
        if fault == "cut":
            size //= 2
            self.close_connection = True
        if self.command == "GET" and size:
            with self.server.lock:
                self.server.bytes_sent += size
            with open(path, "rb") as file:
                self.connection.sendfile(file, start, size)
        return None

    def reply(self, code, body=b"", headers=()):
        self._start(code, len(body), dict(headers))
        if self.command == "GET":
            self.wfile.write(body)

    def _start(self, code, size, headers):
        self.send_response(code)
        for name, value in {"Content-Length": size, **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()


class Server(ThreadingHTTPServer):
    """`fault(method, request number)` gives None, a status code, a name used above, or a function
    that answers the request it is given.
    """

    request_queue_size = 256

    def __init__(self, folder, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.delay = Path(os.fspath(folder)), delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda method, number: None
        self.validators = lambda status: {"ETag": f'"{status.st_mtime_ns}"'}
        self.closing = threading.Event()
        self.lock, self.active = threading.Lock(), 0
        self.reset()

    def reset(self):
        self.requests, self.bytes_sent, self.most_active = [], 0, 0

    def handle_error(self, *_):
        pass  # Clients hang up.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.socket.close()
