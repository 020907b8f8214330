"""Proxies that count, delay and fail the requests to an emulator.

`POST $SILT_TEST_PROXY {"target": "s3", "delay_ms": 30}` starts one and returns `{"url": ...}`. The
targets are `s3`, `azure`, `gcs` and `adls`, which is a new `HierarchicalAccount`. With `"s3_rules": {...}`, the
proxy also enforces those fields of `S3Rules`. On that URL:

- `GET /_proxy` returns `{"requests": ["GET /path?query", ...], "peak": maximum concurrency}`, and resets both.
- `POST /_proxy {"fail": 3, "status": 503, "body": "...", "headers": {...}}` fails the next three requests.
"""

import asyncio

from mocks.adls import HierarchicalAccount
from mocks.s3_rules import S3Rules
from mocks.server import Handler, Request, Response, create_json_error, create_json_response, serve


class Proxy:
    def __init__(self, target: Handler, delay_seconds: float) -> None:
        self.target = target
        self.delay_seconds = delay_seconds
        self.requests: list[str] = []
        self.in_flight = 0
        self.peak = 0
        self.remaining_failures = 0
        self.failure = Response(503)

    async def handle(self, request: Request) -> Response:
        if request.target == "/_proxy":
            return self.handle_control_request(request)
        self.requests.append(f"{request.method} {request.target}")
        if self.remaining_failures:
            self.remaining_failures -= 1
            return self.failure
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(self.delay_seconds)
            return await self.target(request)
        finally:
            self.in_flight -= 1

    def handle_control_request(self, request: Request) -> Response:
        if request.method == "POST":
            options = request.parse_json()
            self.remaining_failures = options["fail"]
            self.failure = Response(
                options.get("status", 503), options.get("body", "").encode(), options.get("headers", {})
            )
            return create_json_response({})
        log = {"requests": self.requests, "peak": self.peak}
        self.requests = []
        self.peak = 0
        return create_json_response(log)


def proxy_maker(targets: dict[str, Handler]) -> Handler:
    """Return the handler that starts a proxy to one of `targets`."""

    async def start_proxy(request: Request) -> Response:
        options = request.parse_json()
        target = {**targets, "adls": HierarchicalAccount().handle}.get(options.get("target"))
        if target is None:
            return create_json_error(400, "UnknownTarget")
        if "s3_rules" in options:
            target = S3Rules(target, **options["s3_rules"]).handle
        proxy = Proxy(target, options.get("delay_ms", 0) / 1000)
        return create_json_response({"url": await serve(proxy.handle)})

    return start_proxy
