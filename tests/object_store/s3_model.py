"""An in-memory model of one S3 bucket that records every request and can delay its responses."""

import hashlib
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

BUCKET = "bucket"


@dataclass
class StoredObject:
    content: bytes
    headers: dict = field(default_factory=dict)
    etag: str = field(init=False)

    def __post_init__(self):
        self.etag = f'"{hashlib.sha1(self.content).hexdigest()}"'


@dataclass
class Request:
    method: str
    key: str
    query: dict
    start_time: float
    # One more than the largest depth of the requests that were answered before this one arrived.
    depth: int
    is_answered: bool = False
    object_bytes: int = 0


class S3Model(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), S3Handler)
        self.objects = {}
        self.listed_only_keys = set()
        # Requests for an object that include this offset are denied.
        self.denied_offset = None
        self.parts = {}
        self.requests = []
        self.delay_seconds = 0.0
        self.lock = threading.Lock()

    def handle_error(self, request, client_address):
        """Ignore the connections that a client closes to cancel a request."""

    def put_object(self, key, content, **headers):
        self.objects[key] = StoredObject(content, {name.replace("_", "-"): value for name, value in headers.items()})

    def count_stored_bytes(self, prefix):
        return sum(len(stored.content) for key, stored in self.objects.items() if key.startswith(prefix))

    def list_downloads(self, prefix):
        return [request for request in self.requests if request.object_bytes and request.key.startswith(prefix)]

    def count_downloaded_bytes(self, prefix):
        return sum(request.object_bytes for request in self.list_downloads(prefix))

    def count_round_trips(self):
        """Return the length of the longest chain of requests in which each began after the previous one ended."""
        return max(request.depth for request in self.requests)


class S3Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle_request(self):
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix(f"/{BUCKET}").lstrip("/")
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        with self.server.lock:
            depth = 1 + max((request.depth for request in self.server.requests if request.is_answered), default=0)
            request = Request(self.command, key, query, time.monotonic(), depth)
            self.server.requests.append(request)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay_seconds)
        with self.server.lock:
            status, headers, content = self.create_response(request, body)
            request.is_answered = True
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def create_response(self, request, body):
        if not request.key:
            return 200, {}, self.list_objects(request.query)
        if "uploads" in request.query or "uploadId" in request.query:
            return self.handle_multipart(request, body)
        if request.method == "PUT":
            if self.headers["If-None-Match"] == "*" and request.key in self.server.objects:
                return 412, {}, b""
            self.server.put_object(request.key, body)
            return 200, {"ETag": self.server.objects[request.key].etag}, b""
        if request.method == "DELETE":
            self.server.objects.pop(request.key, None)
            return 204, {}, b""
        return self.get_object(request)

    def list_objects(self, query):
        prefix = query.get("prefix", "")
        entries = [
            f"<Contents><Key>{escape(key)}</Key><Size>{len(stored.content)}</Size><ETag>{stored.etag}</ETag>"
            "<LastModified>2024-01-01T00:00:00.000Z</LastModified></Contents>"
            for key, stored in sorted(self.server.objects.items())
            if key.startswith(prefix) and key > query.get("start-after", "")
        ]
        return f"<ListBucketResult>{''.join(entries)}<IsTruncated>false</IsTruncated></ListBucketResult>".encode()

    def get_object(self, request):
        stored = self.server.objects.get(request.key)
        if stored is None or request.key in self.server.listed_only_keys:
            return 404, {}, b""
        if self.headers.get("If-Match", stored.etag) != stored.etag:
            return 412, {}, b""
        status = 200
        headers = {"ETag": stored.etag, "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT", **stored.headers}
        content = memoryview(stored.content)
        if byte_range := self.headers["Range"]:
            first, last = map(int, byte_range.removeprefix("bytes=").split("-"))
            if self.server.denied_offset is not None and first <= self.server.denied_offset <= last:
                return 403, {}, b""
            status = 206
            content = content[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{first + len(content) - 1}/{len(stored.content)}"
        if request.method == "GET":
            request.object_bytes = len(content)
        return status, headers, content

    def handle_multipart(self, request, body):
        if "uploads" in request.query:
            self.server.parts[request.key] = {}
            return 200, {}, b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"
        if request.method == "PUT":
            self.server.parts[request.key][int(request.query["partNumber"])] = body
            return 200, {"ETag": '"part"'}, b""
        parts = self.server.parts.pop(request.key)
        if request.method == "DELETE":
            return 204, {}, b""
        self.server.put_object(request.key, b"".join(part for _, part in sorted(parts.items())))
        return 200, {}, b"<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>"
