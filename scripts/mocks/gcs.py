"""Google Cloud Storage: objects by the XML API, and notifications by the JSON API.

It accepts any credential. It is much faster than moto and Azurite and also implements the listings of S3 and Azure,
so scale tests point those clients at it. `PUT /bucket` creates a bucket, and
`POST /bucket?seed {"keys": [...], "content": "..."}` creates one with many objects.
"""

import hashlib
import json
import re
import time
import uuid
from bisect import bisect_right
from dataclasses import dataclass, field
from email.utils import formatdate
from itertools import islice
from typing import Any
from urllib.parse import unquote

from mocks.server import (
    Handler,
    Request,
    Response,
    create_json_error,
    create_json_response,
    create_xml_error,
    create_xml_response,
    format_elements,
)


class Blob:
    def __init__(self, content: bytes) -> None:
        now = time.time()
        self.content = content
        self.etag = f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"'
        self.http_time = formatdate(now, usegmt=True)
        self.iso_time = time.strftime(f"%Y-%m-%dT%H:%M:%S.{int(now % 1 * 1000):03}Z", time.gmtime(now))


@dataclass
class Bucket:
    name: str
    blobs: dict[str, Blob] = field(default_factory=dict)
    uploads: dict[str, dict[int, bytes]] = field(default_factory=dict)
    notifications: dict[str, dict[str, Any]] = field(default_factory=dict)

    def list_page(self, query: dict[str, str], offset: str, page_size: int) -> tuple[list[str], str]:
        """Return up to `page_size` keys after `offset`, and the next page's token, which is empty at the end."""
        prefix = query.get("prefix", "")
        all_keys = sorted(self.blobs)
        matches = (key for key in all_keys[bisect_right(all_keys, offset) :] if key.startswith(prefix))
        if "delimiter" in query:
            matches = (key for key in matches if "/" not in key[len(prefix) :])
        keys = list(islice(matches, page_size + 1))
        return keys[:page_size], keys[page_size - 1] if len(keys) > page_size else ""


def list_objects(bucket: Bucket, query: dict[str, str]) -> Response:
    keys, token = bucket.list_page(query, query.get("continuation-token") or query.get("start-after", ""), 1000)
    blobs = ((key, bucket.blobs[key]) for key in keys)
    entries = (format_elements(Key=key, LastModified=b.iso_time, ETag=b.etag, Size=len(b.content)) for key, b in blobs)
    pagination = (
        format_elements(IsTruncated="true", NextContinuationToken=token)
        if token
        else format_elements(IsTruncated="false")
    )
    return create_xml_response(
        "ListBucketResult", pagination + "".join(f"<Contents>{entry}</Contents>" for entry in entries)
    )


def list_blobs(bucket: Bucket, query: dict[str, str]) -> Response:
    def format_entry(key: str, blob: Blob) -> str:
        fields = {"Last-Modified": blob.http_time, "Etag": blob.etag.strip('"'), "Content-Length": len(blob.content)}
        return f"<Blob>{format_elements(Name=key)}<Properties>{format_elements(**fields)}</Properties></Blob>"

    keys, token = bucket.list_page(query, query.get("marker", ""), 5000)
    entries = "".join(format_entry(key, bucket.blobs[key]) for key in keys)
    return create_xml_response("EnumerationResults", f"<Blobs>{entries}</Blobs>{format_elements(NextMarker=token)}")


def read_object(blob: Blob | None, request: Request) -> Response:
    if blob is None:
        return create_xml_error(404, "NoSuchKey")
    if request.headers.get("if-match", blob.etag) != blob.etag:
        return create_xml_error(412, "PreconditionFailed")
    headers = {"etag": blob.etag, "last-modified": blob.http_time}
    if not (byte_range := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))):
        return Response(200, blob.content, headers)
    start = int(byte_range[1])
    if not (part := blob.content[start : int(byte_range[2]) + 1]):
        return create_xml_error(416, "InvalidRange")
    return Response(
        206, part, {**headers, "content-range": f"bytes {start}-{start + len(part) - 1}/{len(blob.content)}"}
    )


class Storage:
    def __init__(self, pubsub: Handler) -> None:
        self.pubsub = pubsub
        self.buckets: dict[str, Bucket] = {}

    async def handle(self, request: Request) -> Response:
        if request.path.startswith("/storage/v1/"):
            return self.handle_json_api(request)
        name, _, key = request.path[1:].partition("/")
        if not key and request.method in ("PUT", "POST"):
            seed = request.parse_json() if "seed" in request.query else {}
            blobs = dict.fromkeys(seed.get("keys", []), Blob(seed.get("content", "").encode()))
            self.buckets.setdefault(name, Bucket(name)).blobs.update(blobs)
            return Response()
        if (bucket := self.buckets.get(name)) is None:
            return create_xml_error(404, "NoSuchBucket")
        if not key:
            return (list_blobs if "restype" in request.query else list_objects)(bucket, request.query)
        if "uploads" in request.query or "uploadId" in request.query:
            return await self.handle_multipart(bucket, key, request)
        if request.method == "PUT":
            return await self.put_object(bucket, key, request)
        if request.method == "DELETE":
            return Response(204) if bucket.blobs.pop(key, None) else create_xml_error(404, "NoSuchKey")
        return read_object(bucket.blobs.get(key), request)

    async def put_object(self, bucket: Bucket, key: str, request: Request) -> Response:
        headers = request.headers
        content = request.body
        if key in bucket.blobs and (
            headers.get("x-goog-if-generation-match") == "0" or headers.get("if-none-match") == "*"
        ):
            return create_xml_error(412, "PreconditionFailed")
        if "x-goog-copy-source" in headers:
            if (source := bucket.blobs.get(unquote(headers["x-goog-copy-source"]).partition("/")[2])) is None:
                return create_xml_error(404, "NoSuchKey")
            content = source.content
        return Response(headers={"etag": await self.finalize_object(bucket, key, content)})

    async def handle_multipart(self, bucket: Bucket, key: str, request: Request) -> Response:
        if "uploads" in request.query:
            bucket.uploads[upload := uuid.uuid4().hex] = {}
            return create_xml_response("InitiateMultipartUploadResult", format_elements(UploadId=upload))
        if (upload := request.query["uploadId"]) not in bucket.uploads:
            return create_xml_error(404, "NoSuchUpload")
        if request.method == "PUT":
            bucket.uploads[upload][int(request.query["partNumber"])] = request.body
            return Response(headers={"etag": Blob(request.body).etag})
        parts = bucket.uploads.pop(upload)
        if request.method == "DELETE":
            return Response(204)
        selected_parts = [parts[int(number)] for number in re.findall(rb"<PartNumber>(\d+)<", request.body)]
        if any(len(part) < 5 << 20 for part in selected_parts[:-1]):
            return create_xml_error(400, "EntityTooSmall")
        return create_xml_response(
            "CompleteMultipartUploadResult",
            format_elements(ETag=await self.finalize_object(bucket, key, b"".join(selected_parts))),
        )

    async def finalize_object(self, bucket: Bucket, key: str, content: bytes) -> str:
        blob = bucket.blobs[key] = Blob(content)
        attributes = {"eventType": "OBJECT_FINALIZE", "bucketId": bucket.name, "objectId": key}
        body = json.dumps({"messages": [{"attributes": attributes}]}).encode()
        for rule in list(bucket.notifications.values()):
            if key.startswith(rule.get("object_name_prefix", "")):
                topic = rule["topic"].removeprefix("//pubsub.googleapis.com/")
                await self.pubsub(Request("POST", f"/v1/{topic}:publish", {"content-type": "application/json"}, body))
        return blob.etag

    def handle_json_api(self, request: Request) -> Response:
        match request.method, request.path.split("/")[3:]:
            case "GET", ["projects", project, "serviceAccount"]:
                return create_json_response(
                    {"email_address": f"service-{project}@gs-project-accounts.iam.gserviceaccount.com"}
                )
            case "GET", ["b", name] if name in self.buckets:
                return create_json_response({"name": name, "projectNumber": "42"})
            case method, ["b", name, "notificationConfigs", *rest] if name in self.buckets:
                rules = self.buckets[name].notifications
                if method == "GET":
                    return create_json_response({"items": list(rules.values())} if rules else {})
                if method == "POST":
                    rule = {**request.parse_json(), "id": uuid.uuid4().hex}
                    rules[rule["id"]] = rule
                    return create_json_response(rule)
                if rest and rest[0] in rules:
                    del rules[rest[0]]
                    return Response(204)
        return create_json_error(404, "notFound")
