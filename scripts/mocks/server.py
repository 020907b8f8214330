"""A minimal single-threaded HTTP/1.1 server and client, fast enough for thousands of requests per second."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

LOOPBACK = "127.0.0.1"


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    @cached_property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @cached_property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    def parse_json(self) -> Any:
        return json.loads(self.body or b"{}")


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


Handler = Callable[[Request], Awaitable[Response]]


def create_json_response(value: object, status: int = 200) -> Response:
    return Response(status, json.dumps(value).encode(), {"content-type": "application/json"})


def create_json_error(status: int, code: str) -> Response:
    return create_json_response({"error": {"code": code, "message": code}}, status)


def format_elements(**elements: object) -> str:
    return "".join(f"<{name}>{escape(str(text))}</{name}>" for name, text in elements.items())


def create_xml_response(root: str, content: str, status: int = 200) -> Response:
    return Response(status, f'<?xml version="1.0" encoding="UTF-8"?><{root}>{content}</{root}>'.encode())


def create_xml_error(status: int, code: str, **elements: str) -> Response:
    return create_xml_response("Error", format_elements(Code=code, **elements), status)


def _encode_message(first_line: str, headers: dict[str, str], body: bytes) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


async def _read_head(reader: asyncio.StreamReader) -> tuple[list[str], dict[str, str]]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    fields = (line.partition(":") for line in lines)
    return first.split(" "), {name.lower(): value.strip() for name, _, value in fields}


async def _read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    if headers.pop("transfer-encoding", None) is None:
        return await reader.readexactly(int(headers.get("content-length", 0)))
    body = b""
    while size := int((await reader.readline()).partition(b";")[0], 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    headers["content-length"] = str(len(body))
    return body


async def serve(handler: Handler) -> str:
    """Start serving `handler` on a free loopback port, and return the server's URL."""

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                (method, target, _), headers = await _read_head(reader)
                if headers.pop("expect", None):
                    writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                response = await handler(Request(method, target, headers, await _read_body(reader, headers)))
                headers = {"content-length": str(len(response.body)), **response.headers}
                writer.write(
                    _encode_message(
                        f"HTTP/1.1 {response.status} -", headers, b"" if method == "HEAD" else response.body
                    )
                )
                await writer.drain()
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(handle_connection, LOOPBACK, 0, backlog=1024)
    return f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"


async def fetch(url: str, request: Request) -> Response:
    """Send `request` to the loopback server at `url`, on a new connection."""
    reader, writer = await asyncio.open_connection(LOOPBACK, urlsplit(url).port)
    try:
        headers = {"host": urlsplit(url).netloc, **request.headers, "connection": "close"}
        if request.body:
            headers["content-length"] = str(len(request.body))
        writer.write(_encode_message(f"{request.method} {request.target} HTTP/1.1", headers, request.body))
        (_, status, *_), headers = await _read_head(reader)
        headers.pop("connection", None)
        if request.method == "HEAD":
            headers.pop("transfer-encoding", None)
            return Response(int(status), b"", headers)
        has_framing = "content-length" in headers or "transfer-encoding" in headers
        return Response(int(status), await (_read_body(reader, headers) if has_framing else reader.read()), headers)
    finally:
        writer.close()
