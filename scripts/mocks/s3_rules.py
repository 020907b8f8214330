"""The checks of Amazon S3 that moto omits: signatures, the bucket's region, requester pays and Object Lock.

The only valid secret key is `test`. `GET /_credentials` is a container's credential endpoint.
"""

import base64
import hashlib
import hmac
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from mocks.server import Handler, Request, Response, create_json_response, create_xml_error

SECRET_KEY = "test"
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[^/]+/(?P<scope>\d{8}/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request), "
    r"SignedHeaders=(?P<headers>[^,]+), Signature=(?P<signature>\w+)"
)


def compute_signature(request: Request, scope: str, signed_headers: list[str]) -> str:
    """Return the Signature Version 4 of `request`."""
    parameters = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in request.query.items())
    canonical_request = [
        request.method,
        request.target.partition("?")[0],
        "&".join(f"{name}={value}" for name, value in parameters),
        "".join(f"{name}:{request.headers[name]}\n" for name in signed_headers),
        ";".join(signed_headers),
        request.headers["x-amz-content-sha256"],
    ]
    request_hash = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()
    string_to_sign = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{request_hash}"
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), string_to_sign]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def is_signature_valid(request: Request, authorization: re.Match[str]) -> bool:
    signed_headers = authorization["headers"].split(";")
    payload_hashes = ("UNSIGNED-PAYLOAD", hashlib.sha256(request.body).hexdigest())
    return (
        all(name in signed_headers for name in request.headers if name.startswith("x-amz-"))
        and request.headers["x-amz-content-sha256"] in payload_hashes
        and compute_signature(request, authorization["scope"], signed_headers) == authorization["signature"]
    )


@dataclass
class S3Rules:
    """Rejects the requests that break a rule, and forwards the rest to `target`."""

    target: Handler
    region: str = "us-east-1"
    # Where an error gives the bucket's region: "header", "body" or "head_bucket".
    region_source: str = "header"
    is_requester_pays: bool = False
    # If not empty, an upload must have one of these headers, as under Object Lock.
    checksum_headers: list[str] = field(default_factory=list)
    container_token: str | None = None

    async def handle(self, request: Request) -> Response:
        if request.path == "/_credentials":
            return self.issue_credentials(request)
        return self.find_violation(request) or await self.target(request)

    def issue_credentials(self, request: Request) -> Response:
        if request.headers.get("authorization") != self.container_token:
            return Response(401)
        keys = {"AccessKeyId": "container", "SecretAccessKey": SECRET_KEY, "Token": "session"}
        return create_json_response({**keys, "Expiration": "2999-01-01T00:00:00Z"})

    def find_violation(self, request: Request) -> Response | None:
        authorization = AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
        if authorization is None:
            return Response(403, headers={"x-amz-bucket-region": self.region})
        if authorization["service"] != "s3":
            return None
        if authorization["region"] != self.region:
            return self.create_region_error()
        if not is_signature_valid(request, authorization):
            return create_xml_error(403, "SignatureDoesNotMatch")
        if self.is_requester_pays and request.headers.get("x-amz-request-payer") != "requester":
            return create_xml_error(403, "AccessDenied")
        return self.find_checksum_violation(request)

    def create_region_error(self) -> Response:
        if self.region_source == "header":
            return Response(301, headers={"x-amz-bucket-region": self.region})
        if self.region_source == "body":
            return create_xml_error(400, "AuthorizationHeaderMalformed", Region=self.region)
        return create_xml_error(400, "IllegalLocationConstraintException")

    def find_checksum_violation(self, request: Request) -> Response | None:
        if request.method != "PUT" or "x-amz-copy-source" in request.headers:
            return None
        if self.checksum_headers and not any(name in request.headers for name in self.checksum_headers):
            message = f"{' OR '.join(self.checksum_headers)} HTTP header is required with Object Lock parameters"
            return create_xml_error(400, "InvalidRequest", Message=message)
        md5 = base64.b64encode(hashlib.md5(request.body, usedforsecurity=False).digest()).decode()
        return None if request.headers.get("content-md5", md5) == md5 else create_xml_error(400, "BadDigest")
