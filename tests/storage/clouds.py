"""Stand-ins on loopback for as much of four stores' APIs as their real clients use here."""

import base64
import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

DATE = "Tue, 02 Jan 2024 03:04:05 GMT"


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}  # noqa: RUF012


def as_json(value, status=200):
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def as_xml(text, status=200):
    return Reply(status, text.encode(), {"Content-Type": "application/xml"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        cloud, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(self.command, unquote(url.path), query, self.headers, body)
        cloud.requests.append(request)
        reply = cloud.intercept(request) or cloud.answer(request)
        if reply.status == 206:
            reply = cloud.spoil(reply)
            cloud.downloaded += len(reply.body)
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Cloud(ThreadingHTTPServer):
    """`intercept(request)` may answer in its place, and `spoil(reply)` alters each range."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self._writes = count(10**15)
        self.clear()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def clear(self):
        self.objects, self.generations, self.may_list = {}, {}, True
        self.intercept, self.spoil = (lambda request: None), (lambda reply: reply)
        self.reset()

    def reset(self):
        self.requests, self.downloaded, self.listings = [], 0, 0

    def put(self, name, data):
        self.objects[name], self.generations[name] = data, next(self._writes)

    def send(self, name, wanted, headers):
        data = self.objects[name]
        if not wanted:
            return Reply(200, data, headers)
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", wanted).groups())
        if not (part := data[first : last + 1]):
            return Reply(416)
        stated = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        return Reply(206, part, {**headers, "Content-Range": stated})

    def listed(self, prefix, delimiter):
        """The objects and the folders, or None without the right to list."""
        self.listings += 1
        names = sorted(name for name in self.objects.copy() if name.startswith(prefix))
        deeper = [name for name in names if delimiter and "/" in name[len(prefix) :]]
        folders = sorted({name[: name.index("/", len(prefix)) + 1] for name in deeper})
        return ([name for name in names if name not in deeper], folders) if self.may_list else None

    def handle_error(self, *_):
        pass  # Clients hang up.

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


class Gcs(Cloud):
    url, client, metageneration = "gs://bucket", "gcsfs", 1

    @property
    def options(self):
        return {"endpoint_url": self.endpoint, "token": "anon", "project": "tests"}

    def answer(self, request):
        name, query = request.path.partition("/bucket/o")[2][1:], request.query
        if request.path.startswith("/upload"):
            _, about, data, _ = request.body.split(request.body.partition(b"\n")[0])
            name = json.loads(about.partition(b"\n\n")[2])["name"]
            self.put(name, data.partition(b"\n\n")[2][:-1])
            return as_json(self.about(name))
        if not name:
            return self.listing(query)
        source, _, target = name.partition("/rewriteTo/b/bucket/o/")
        if source not in self.objects:
            return as_json({"error": {"code": 404, "message": "No such object"}}, 404)
        generation = str(self.generations[source])
        if target:
            self.put(target, self.objects[source])
            return as_json({"done": True})
        if request.method == "DELETE":
            del self.objects[name]
            return Reply(204)
        if query.get("ifGenerationMatch", generation) != generation:
            return Reply(412)
        if query.get("alt") == "media":
            return self.send(name, request.headers["Range"], {"X-Goog-Generation": generation})
        return as_json(self.about(name))

    def about(self, name):
        generation, size = str(self.generations[name]), str(len(self.objects[name]))
        etag = base64.b64encode(f"{generation}/{self.metageneration}".encode()).decode()
        return {"name": name, "size": size, "generation": generation, "etag": etag}

    def listing(self, query):
        if not (found := self.listed(query.get("prefix", ""), query.get("delimiter"))):
            return as_json({"error": {"code": 403, "message": "No storage.objects.list"}}, 403)
        return as_json({"items": list(map(self.about, found[0])), "prefixes": found[1]})


class Azure(Cloud):
    """A copy stays pending, as an empty blob, until it has been asked about `copy_polls` times."""

    url, client = "az://bucket", "adlfs"

    @property
    def options(self):
        account = f"AccountName=tests;AccountKey={base64.b64encode(b'dummy-key').decode()}"
        return {"connection_string": f"{account};BlobEndpoint={self.endpoint}/tests"}

    def clear(self):
        super().clear()
        self.copy_polls, self.pending = 0, {}

    def answer(self, request):
        name, headers = request.path.removeprefix("/tests/bucket")[1:], request.headers
        if not name:
            return self.listing(request.query) if "comp" in request.query else Reply(200)
        if request.method == "PUT":
            self.put(name, request.body)
            if source := headers["x-ms-copy-source"]:
                self.pending[name] = unquote(source).partition("/bucket/")[2], self.copy_polls
            return Reply(202 if source else 201, b"", self.about(name))
        if name not in self.objects:
            return Reply(404, b"", {"x-ms-error-code": "BlobNotFound"})
        if request.method == "DELETE":
            del self.objects[name]
            return Reply(202)
        about = self.about(name)
        if headers["If-Match"] not in (None, about["ETag"]):
            return Reply(412, b"", {"x-ms-error-code": "ConditionNotMet"})
        return self.send(name, headers["x-ms-range"], about)

    def about(self, name):
        copy = {}
        if name in self.pending:
            source, polls = self.pending.pop(name)
            copy = {"x-ms-copy-status": "success" if source in self.objects else "failed"}
            if polls:
                self.pending[name], copy["x-ms-copy-status"] = (source, polls - 1), "pending"
            elif source in self.objects:
                self.put(name, self.objects[source])
        etag = f'"0x{self.generations[name]:X}"'
        return {"ETag": etag, "Last-Modified": DATE, "x-ms-blob-type": "BlockBlob", **copy}

    def listing(self, query):
        if not (found := self.listed(query.get("prefix", ""), query.get("delimiter"))):
            return Reply(403, b"", {"x-ms-error-code": "AuthorizationPermissionMismatch"})
        entries = [f"<BlobPrefix><Name>{folder}</Name></BlobPrefix>" for folder in found[1]]
        entries += [
            f"<Blob><Name>{name}</Name><Metadata/><Properties><BlobType>BlockBlob</BlobType>"
            f"<Etag>0x{self.generations[name]:X}</Etag><Last-Modified>{DATE}</Last-Modified>"
            f"<Content-Length>{len(self.objects[name])}</Content-Length></Properties></Blob>"
            for name in found[0]
        ]
        return as_xml(
            f'<EnumerationResults ServiceEndpoint="{self.endpoint}" ContainerName="bucket">'
            f"<Blobs>{''.join(entries)}</Blobs><NextMarker/></EnumerationResults>"
        )


class Hub(Cloud):
    """Every file is a large one, which is served from another path after a redirect."""

    url, client = "hf://datasets/owner/name", "huggingface_hub"

    @property
    def options(self):
        return {"endpoint": self.endpoint, "token": "dummy-token"}

    def answer(self, request):
        path, missing = request.path, Reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        if path.startswith("/cdn/"):
            return self.send(path[5:], request.headers["Range"], {"ETag": '"of the cdn"'})
        if request.headers["Authorization"] != "Bearer dummy-token":
            return Reply(401)
        if name := path.partition("/resolve/main/")[2]:
            if name not in self.objects:
                return missing
            linked = f'"{self.about(name)["lfs"]["oid"]}"'
            return Reply(302, b"", {"Location": f"/cdn/{name}", "X-Linked-ETag": linked})
        if "/paths-info/" in path:
            name = dict(parse_qsl(request.body.decode()))["paths"]
            if any(other.startswith(f"{name}/") for other in self.objects):
                return as_json([{"type": "directory", "path": name, "oid": "0"}])
            return as_json([self.about(name)] if name in self.objects else [])
        if "/tree/main" in path:
            folder = path.partition("/tree/main")[2].strip("/")
            is_flat = request.query.get("recursive", "").lower() != "true"
            if not any(found := self.listed(folder and f"{folder}/", is_flat) or ()):
                return missing
            folders = [{"type": "directory", "path": f[:-1], "oid": "0"} for f in found[1]]
            return as_json([*folders, *map(self.about, found[0])])
        return as_json({"id": "owner/name"})

    def about(self, name):
        size, digest = len(self.objects[name]), hashlib.sha256(self.objects[name]).hexdigest()
        large = {"oid": digest, "size": size, "pointerSize": 130}
        return {"type": "file", "path": name, "size": size, "oid": digest[::-1][:40], "lfs": large}


class S3(Cloud):
    """For what SeaweedFS cannot be made to do: deny listing, and take its time over a copy."""

    url, client = "s3://bucket", "s3fs"

    @property
    def options(self):
        keys = {"key": "dummy-key", "secret": "dummy-secret"}
        return {
            "endpoint_url": self.endpoint,
            "client_kwargs": {"region_name": "us-east-1"},
            **keys,
        }

    def clear(self):
        super().clear()
        self.parts, self.copy_seconds = {}, 0

    def answer(self, request):
        name, query, headers = request.path[len("/bucket/") :], request.query, request.headers
        if not name:
            return self.listing(query)
        if "uploads" in query:
            return as_xml("<Started><UploadId>1</UploadId></Started>")
        if "partNumber" in query:
            self.parts[int(query["partNumber"])] = request.body
            return Reply(200, b"", {"ETag": '"part"'})
        if request.method == "DELETE":
            self.parts.clear() if "uploadId" in query else self.objects.pop(name, None)
            return Reply(204)
        if source := headers["x-amz-copy-source"]:
            time.sleep(self.copy_seconds)
            self.put(name, self.objects[unquote(source).partition("bucket/")[2]])
            return as_xml("<CopyObjectResult/>")
        if request.method in ("PUT", "POST"):
            parts = [part for _, part in sorted(self.parts.items())]
            self.put(name, b"".join(parts) if "uploadId" in query else request.body)
            return as_xml("<Result/>")
        if name not in self.objects:
            return self.refusal(*((404, "NoSuchKey") if self.may_list else (403, "AccessDenied")))
        if headers["If-Match"] not in (None, etag := f'"{self.generations[name]}"'):
            return self.refusal(412, "PreconditionFailed")
        return self.send(name, headers["Range"], {"ETag": etag})

    def listing(self, query):
        if not (found := self.listed(query.get("prefix", ""), query.get("delimiter"))):
            return self.refusal(403, "AccessDenied")
        entries = [f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in found[1]]
        entries += [
            f'<Contents><Key>{name}</Key><ETag>"{self.generations[name]}"</ETag>'
            f"<Size>{len(self.objects[name])}</Size></Contents>"
            for name in found[0]
        ]
        return as_xml(f"<ListBucketResult>{''.join(entries)}</ListBucketResult>")

    def refusal(self, status, code):
        return as_xml(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)
