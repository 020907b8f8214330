"""The Blob API of an Azure account with a hierarchical namespace, which Azurite does not emulate.

Every container exists, and any credential is accepted. These request headers of Put Blob are the mock's own:

- `x-mock-age`: the number of seconds since the last modification.
- `x-mock-copy-statuses`: the comma-separated statuses of a later copy of this blob. Each HEAD advances by one.
"""

import time
from dataclasses import dataclass, field
from email.utils import formatdate
from urllib.parse import unquote, urlsplit

from mocks.gcs import Blob, read_object
from mocks.server import Request, Response, create_xml_error, create_xml_response, format_elements


@dataclass
class Entry:
    """A file or a directory."""

    blob: Blob
    resource_type: str = "file"
    blob_type: str = "BlockBlob"
    statuses_of_copy: list[str] = field(default_factory=lambda: ["success"])
    # For the destination of a copy: its remaining statuses and its source's path.
    copy_statuses: list[str] = field(default_factory=list)
    copy_source: str = ""

    def format_xml(self, name: str) -> str:
        properties = {
            "Last-Modified": self.blob.http_time,
            "Etag": self.blob.etag.strip('"'),
            "ResourceType": self.resource_type,
            "Content-Length": len(self.blob.content),
            "BlobType": self.blob_type,
        }
        return f"<Blob>{format_elements(Name=name)}<Properties>{format_elements(**properties)}</Properties></Blob>"


class HierarchicalAccount:
    def __init__(self) -> None:
        # The keys are `/container/path`.
        self.entries: dict[str, Entry] = {}

    async def handle(self, request: Request) -> Response:
        if request.query.get("comp") == "list":
            return self.list_blobs(f"{request.path}/", request.query.get("prefix", ""))
        if request.method == "PUT":
            return self.put_blob(request)
        if (entry := self.entries.get(request.path)) is None:
            return create_xml_error(404, "BlobNotFound")
        if request.method == "DELETE":
            return self.delete_blob(request.path)
        return self.get_blob(entry, request)

    def list_blobs(self, container: str, prefix: str) -> Response:
        paths = sorted(path for path in self.entries if path.startswith(container + prefix))
        blobs = "".join(self.entries[path].format_xml(path.removeprefix(container)) for path in paths)
        return create_xml_response("EnumerationResults", f"<Blobs>{blobs}</Blobs><NextMarker/>")

    def put_blob(self, request: Request) -> Response:
        headers = request.headers
        if request.path in self.entries and headers.get("if-none-match") == "*":
            return create_xml_error(409, "BlobAlreadyExists")
        if "x-ms-copy-source" in headers:
            source_path = unquote(urlsplit(headers["x-ms-copy-source"]).path)
            source = self.entries[source_path]
            # As with a page blob, the copy starts as zeros of the full length.
            entry = Entry(Blob(bytes(len(source.blob.content))), blob_type=source.blob_type, copy_source=source_path)
            entry.copy_statuses = list(source.statuses_of_copy)
        else:
            entry = Entry(Blob(request.body), blob_type=headers.get("x-ms-blob-type", "BlockBlob"))
            entry.statuses_of_copy = headers.get("x-mock-copy-statuses", "success").split(",")
            entry.blob.http_time = formatdate(time.time() - int(headers.get("x-mock-age", 0)), usegmt=True)
        self.entries[request.path] = entry
        parent = request.path.rpartition("/")[0]
        while parent.count("/") > 1:
            self.entries.setdefault(parent, Entry(Blob(b""), resource_type="directory"))
            parent = parent.rpartition("/")[0]
        return Response(202 if entry.copy_source else 201, headers={"etag": entry.blob.etag})

    def get_blob(self, entry: Entry, request: Request) -> Response:
        headers = {"x-ms-resource-type": entry.resource_type, "x-ms-blob-type": entry.blob_type}
        if entry.copy_statuses and request.method == "HEAD":
            status = entry.copy_statuses.pop(0) if entry.copy_source in self.entries else "failed"
            if status == "success":
                entry.blob = Blob(self.entries[entry.copy_source].blob.content)
            headers["x-ms-copy-status"] = status
        response = read_object(entry.blob, request)
        response.headers.update(headers)
        return response

    def delete_blob(self, path: str) -> Response:
        if any(other.startswith(f"{path}/") for other in self.entries):
            return create_xml_error(409, "DirectoryIsNotEmpty")
        del self.entries[path]
        return Response(202)
