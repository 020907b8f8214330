"""The Files API."""

import io
import random
import socket
from urllib.parse import urlsplit

import pytest
import requests
from databricks.sdk.errors import AlreadyExists, BadRequest, NotFound, PermissionDenied
from server_harness import VOLUME_PATH, wait_until

FILES_ROUTE = "/api/2.0/fs/files"


@pytest.mark.parametrize("file_size", [0, 1000, 60 << 20])
def test_upload_and_download_round_trip(server, ana, file_size):
    path = f"{VOLUME_PATH}/new directory/100% æ#?.bin"
    content = random.Random(file_size).randbytes(file_size)
    ana.files.upload(path, io.BytesIO(content))
    assert ana.files.download(path).contents.read() == content
    assert ana.files.get_metadata(path).content_length == file_size
    assert [file.name for file in (server.root / "in/new directory").iterdir()] == ["100% æ#?.bin"]
    ana.files.delete(path)
    with pytest.raises(NotFound):
        ana.files.download(path)


def test_overwrite_is_the_default(ana):
    path = f"{VOLUME_PATH}/a"
    ana.files.upload(path, io.BytesIO(b"1"))
    ana.files.upload(path, io.BytesIO(b"2"))
    with pytest.raises(AlreadyExists):
        ana.files.upload(path, io.BytesIO(b"3"), overwrite=False)
    assert ana.files.download(path).contents.read() == b"2"


def test_download_honors_range_and_if_unmodified_since(server, ana):
    server.write_file("in/a", "0123456789")

    def get_file(headers: dict) -> requests.Response:
        return requests.get(f"{server.url}{FILES_ROUTE}{VOLUME_PATH}/a", headers=ana.config.authenticate() | headers)

    for byte_range, expected_body in [("2-4", "234"), ("7-", "789"), ("-2", "89"), ("8-99", "89")]:
        response = get_file({"Range": f"bytes={byte_range}"})
        assert (response.status_code, response.text) == (206, expected_body)
    assert get_file({"Range": "bytes=10-"}).status_code == 416
    assert get_file({"If-Unmodified-Since": "Sat, 01 Jan 2000 00:00:00 GMT"}).status_code == 412
    assert get_file({"If-Unmodified-Since": get_file({}).headers["Last-Modified"]}).status_code == 200


def test_create_list_and_delete_directories(server, ana):
    for name in "abcde":
        server.write_file(f"in/{name}", "x")
    for _ in range(2):
        ana.files.create_directory(f"{VOLUME_PATH}/f/g")
    entries = list(ana.files.list_directory_contents(VOLUME_PATH, page_size=2))
    assert [(entry.name, entry.file_size) for entry in entries] == [*((name, 1) for name in "abcde"), ("f", None)]
    assert (entries[0].path, entries[-1].is_directory) == (f"{VOLUME_PATH}/a", True)
    for conflicting_request in [
        lambda: ana.files.create_directory(f"{VOLUME_PATH}/a"),
        lambda: ana.files.upload(f"{VOLUME_PATH}/a/b", io.BytesIO()),
        lambda: ana.files.upload(f"{VOLUME_PATH}/f", io.BytesIO()),
    ]:
        with pytest.raises(AlreadyExists):
            conflicting_request()
    with pytest.raises(BadRequest, match="not empty"):
        ana.files.delete_directory(f"{VOLUME_PATH}/f")
    ana.files.get_directory_metadata(f"{VOLUME_PATH}/f/g")
    ana.files.delete_directory(f"{VOLUME_PATH}/f/g")
    with pytest.raises(NotFound):
        ana.files.get_directory_metadata(f"{VOLUME_PATH}/f/g")


def test_paths_outside_volumes_are_rejected(server, ana):
    server.write_file("private/a", "private")
    (server.root / "in/file").symlink_to(server.root / "private/a")
    (server.root / "in/directory").symlink_to(server.root / "private")
    admin_headers = server.create_client("admin").config.authenticate()
    for path in [f"{server.root}/private/a", f"{VOLUME_PATH}/..%2Fprivate/a", "/Volumes/main/default"]:
        assert requests.get(server.url + FILES_ROUTE + path, headers=admin_headers).status_code == 400
    for symlink_request in [
        lambda: ana.files.download(f"{VOLUME_PATH}/file"),
        lambda: ana.files.download(f"{VOLUME_PATH}/directory/a"),
        lambda: ana.files.upload(f"{VOLUME_PATH}/directory/b", io.BytesIO(b"x")),
        lambda: ana.files.create_directory(f"{VOLUME_PATH}/directory/c"),
        lambda: ana.files.delete(f"{VOLUME_PATH}/directory/a"),
    ]:
        with pytest.raises(PermissionDenied):
            symlink_request()
    assert "file" not in [entry.name for entry in ana.files.list_directory_contents(VOLUME_PATH)]


@pytest.mark.parametrize(
    ("content_length", "sent_bytes", "error_class"), [(20 << 20, 12 << 20, "CANCELLED"), (6 << 30, 0, "LIMIT_EXCEEDED")]
)
def test_incomplete_or_oversized_upload_is_audited_and_writes_no_file(server, content_length, sent_bytes, error_class):
    token = server.create_token("ana")
    request_headers = f"PUT {FILES_ROUTE}{VOLUME_PATH}/a HTTP/1.1\r\nHost: silt\r\nAuthorization: Bearer {token}\r\n"
    audit_query = "SELECT statement, error FROM audit_log() WHERE principal = 'ana'"
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
        connection.sendall(f"{request_headers}Content-Length: {content_length}\r\n\r\n".encode() + bytes(sent_bytes))
        if sent_bytes:
            connection.shutdown(socket.SHUT_WR)
        wait_until(lambda: server.run_sql(audit_query), "the audit log entry")
    assert server.run_sql(audit_query) == [{"statement": f"PUT FILE '{VOLUME_PATH}/a'", "error": error_class}]
    assert list((server.root / "in").iterdir()) == []
