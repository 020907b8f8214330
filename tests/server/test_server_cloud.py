"""Volumes on S3, and an attached Unity Catalog, which is a mock. Run under `scripts/emulators.py`."""

import io
import json
import os
import threading
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
import requests
from databricks.sdk.errors import NotFound
from server_harness import SiltInstance

REMOTE_TOKEN = "remote-s3cret"
VENDED_KEYS = {"access_key_id": "id", "secret_access_key": "vended-s3cret", "session_token": "session-s3cret"}
OPERATIONS = {"table": {"READ", "READ_WRITE"}, "volume": {"READ_VOLUME", "WRITE_VOLUME"}}


@pytest.fixture
def s3() -> str:
    assert "SILT_TEST_S3" in os.environ, "run the tests under scripts/emulators.py"
    return os.environ["SILT_TEST_S3"]


@pytest.fixture
def bucket(s3: str, instance: SiltInstance) -> str:
    """A new bucket, accessible with the server's ambient credentials and with the storage credential `k`."""
    name = f"silt-{uuid.uuid4()}"
    requests.put(f"{s3}/{name}").raise_for_status()
    instance.run_sql(
        f"CREATE STORAGE CREDENTIAL k WITH (AWS_ACCESS_KEY = 'id', AWS_SECRET_KEY = 'key', ENDPOINT = '{s3}')"
    )
    instance.start_server()
    return f"s3://{name}"


class UnityCatalog(BaseHTTPRequestHandler):
    """The getTable, getVolume and temporary credential endpoints of the Unity Catalog API."""

    def send_json(self, status: int, body: dict) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def get_route(self) -> str:
        return unquote(self.path).removeprefix("/api/2.1/unity-catalog/")

    def reject_invalid_token(self) -> bool:
        """Send 401 and return `True` if the request does not have the valid token."""
        is_invalid = self.headers["Authorization"] != f"Bearer {REMOTE_TOKEN}"
        if is_invalid:
            self.send_json(401, {"error_code": "UNAUTHENTICATED", "message": "Invalid token"})
        return is_invalid

    def do_GET(self) -> None:
        info = self.server.objects.get(self.get_route())
        if not self.reject_invalid_token():
            self.send_json(200 if info else 404, info or {"error_code": "NOT_FOUND", "message": "Not found"})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        resource = "table" if "table_id" in body else "volume"
        if self.path != f"/api/{self.server.vending_version}/unity-catalog/temporary-{resource}-credentials":
            self.send_json(404, {"error_code": "ENDPOINT_NOT_FOUND", "message": "No API found"})
        elif body["operation"] not in OPERATIONS[resource]:
            self.send_json(400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "Invalid operation"})
        elif not self.reject_invalid_token():
            self.server.vended.append((body[f"{resource}_id"], body["operation"]))
            self.send_json(*self.server.vending_response)

    def log_message(self, *_) -> None:
        pass


@pytest.fixture
def unity(instance: SiltInstance, bucket: str, s3: str) -> Iterator[ThreadingHTTPServer]:
    """A mock catalog, attached as `uc`, and with an invalid token as `stale`."""
    table = {"table_id": "t1", "table_type": "EXTERNAL", "data_source_format": "DELTA"}
    table["storage_location"] = f"{bucket}/orders"
    with ThreadingHTTPServer(("127.0.0.1", 0), UnityCatalog) as server:
        server.vended = []
        server.vending_version = "2.1"
        server.vending_response = (200, {"aws_temp_credentials": VENDED_KEYS})
        server.objects = {
            "tables/prod.raw.new_orders": table,
            "tables/prod.raw.managed": table | {"table_type": "MANAGED"},
            "tables/prod.raw.text": table | {"data_source_format": "CSV"},
            "volumes/prod.raw.inbox": {
                "volume_id": "v1",
                "volume_type": "EXTERNAL",
                "storage_location": f"{bucket}/in",
            },
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            settings = f"URL = 'http://127.0.0.1:{server.server_port}', CATALOG = 'prod', ENDPOINT = '{s3}'"
            instance.run_sql(f"""
                CREATE TABLE delta.`{bucket}/orders` (id INT);
                CREATE CATALOG uc USING UNITY ({settings}, TOKEN = '{REMOTE_TOKEN}');
                CREATE CATALOG stale USING UNITY ({settings}, TOKEN = 'wrong')""")
            yield server
        finally:
            server.shutdown()


def test_attached_tables_and_volumes_resolve_by_name(instance, unity):
    ana = instance.create_client()
    copy = "COPY INTO uc.raw.new_orders FROM '/Volumes/uc/raw/inbox' FILEFORMAT = CSV"
    assert "USE CATALOG" in ana.execute_failing_sql(copy)
    assert unity.vended == []
    instance.run_sql("GRANT ALL PRIVILEGES ON CATALOG uc TO ana")
    ana.files.upload("/Volumes/uc/raw/inbox/a.csv", io.BytesIO(b"id\n1\n"))
    assert [ana.execute_sql(copy)[0][0] for _ in range(2)] == ["1", "0"]
    assert ana.execute_sql("SELECT * FROM uc.raw.new_orders") == [["1"]]
    assert set(unity.vended) == {("v1", "WRITE_VOLUME"), ("v1", "READ_VOLUME"), ("t1", "READ_WRITE"), ("t1", "READ")}
    assert "PERMISSION_DENIED" in ana.execute_failing_sql("LIST '/Volumes/uc/raw/inbox/../orders'")
    assert b"s3cret" not in instance.read_home_files()
    assert "s3cret" not in str(
        instance.run_sql("SELECT * FROM audit_log(); DESCRIBE HISTORY uc.raw.new_orders; DESCRIBE CATALOG uc")
    )


def test_credentials_are_requested_from_api_2_0_after_404(instance, unity):
    unity.vending_version = "2.0"
    instance.run_sql("SELECT * FROM uc.raw.new_orders; LIST '/Volumes/uc/raw/inbox'")
    assert set(unity.vended) == {("t1", "READ"), ("v1", "READ_VOLUME")}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ((403, {"message": "External Data Access is disabled"}), "EXTERNAL USE SCHEMA"),
        ((404, {"message": "No API found"}), "answered 404"),
        ((200, {"other_credentials": VENDED_KEYS}), "the type of credential"),
        (
            (200, {"aws_temp_credentials": VENDED_KEYS | {"access_point": "malformed"}}),
            "`AWS_ACCESS_POINT` is not the ARN",
        ),
    ],
)
def test_vending_error_names_its_cause(instance, unity, response, expected):
    unity.vending_response = response
    assert expected in instance.run_failing_command("sql", "SELECT * FROM uc.raw.new_orders")


def test_r2_table_is_read_with_r2_credentials(instance, unity, bucket):
    instance.run_sql(f"INSERT INTO delta.`{bucket}/orders` VALUES (7)")
    # The catalog's ENDPOINT, which is the emulator, overrides this host.
    location = f"r2://{bucket.removeprefix('s3://')}@0a1b.r2.cloudflarestorage.com/orders"
    unity.objects["tables/prod.raw.new_orders"]["storage_location"] = location
    unity.vending_response = (200, {"r2_temp_credentials": VENDED_KEYS})
    instance.run_sql("GRANT ALL PRIVILEGES ON CATALOG uc TO ana")
    assert instance.create_client().execute_sql("SELECT * FROM uc.raw.new_orders") == [["7"]]


@pytest.mark.usefixtures("bucket")
def test_only_admin_sets_access_point(instance):
    instance.run_sql("GRANT CREATE STORAGE CREDENTIAL ON METASTORE TO ana")
    keys = "AWS_ACCESS_POINT = 'arn:aws:s3:us-east-1:123456789012:accesspoint/other'"
    assert "only the admin" in instance.create_client().execute_failing_sql(
        f"CREATE STORAGE CREDENTIAL own WITH ({keys})"
    )


@pytest.mark.usefixtures("s3")
@pytest.mark.parametrize(
    "url", ["abfss://c@devstoreaccount1.dfs.core.windows.net/in?sv=1&sig=s3cret", "s3://id:s3cret@b/in"]
)
def test_url_with_secret_is_rejected_without_being_quoted(instance, url):
    error = instance.run_failing_command("sql", f"COPY INTO t FROM '{url}' FILEFORMAT = CSV")
    assert "INVALID_PATH" in error and "s3cret" not in error
    assert b"s3cret" not in instance.read_home_files()


def test_unsupported_operation_on_attached_catalog_is_rejected(instance, unity):
    for statement, expected in [
        ("SELECT * FROM uc.raw.absent", "TABLE_OR_VIEW_NOT_FOUND"),
        ("SELECT * FROM stale.raw.new_orders", "answered 401"),
        ("SELECT * FROM uc.raw.text", "not supported"),
        ("INSERT INTO uc.raw.managed VALUES (1)", "not supported"),
        ("SHOW TABLES IN uc.raw", "not supported"),
        ("SHOW SCHEMAS IN uc", "not supported"),
        ("DROP TABLE uc.raw.new_orders", "not supported"),
        ("CREATE CATALOG x USING UNITY (TOKEN = 't')", "takes URL and TOKEN"),
        ("CREATE CATALOG x USING UNITY (URI = 'u', TOKEN = 't')", "takes URL and TOKEN"),
    ]:
        assert expected in instance.run_failing_command("sql", statement), statement


def test_directories_on_object_store(instance, bucket):
    instance.run_sql(f"""
        CREATE EXTERNAL LOCATION l URL '{bucket}' WITH (STORAGE CREDENTIAL k);
        CREATE EXTERNAL VOLUME v LOCATION '{bucket}/v';
        GRANT ALL PRIVILEGES ON VOLUME v TO ana""")
    files = instance.create_client().files
    volume = "/Volumes/main/default/v"
    content = bytes(range(256)) * 40_000
    assert list(files.list_directory_contents(volume)) == []
    files.create_directory(f"{volume}/empty")
    files.upload(f"{volume}/big", io.BytesIO(content))
    assert files.download(f"{volume}/big").contents.read() == content
    assert [entry.name for entry in files.list_directory_contents(volume)] == ["big", "empty"]
    assert list(files.list_directory_contents(f"{volume}/empty")) == []
    files.delete_directory(f"{volume}/empty")
    with pytest.raises(NotFound):
        files.get_directory_metadata(f"{volume}/empty")


@pytest.mark.parametrize(
    "statement", ["DROP EXTERNAL LOCATION l FORCE", "ALTER EXTERNAL LOCATION l SET URL '{}/b' FORCE"]
)
def test_dropped_location_does_not_grant_ambient_credentials(instance, bucket, statement):
    instance.run_sql(
        "GRANT CREATE EXTERNAL LOCATION ON METASTORE TO ana; GRANT ALL PRIVILEGES ON STORAGE CREDENTIAL k TO ana"
    )
    ana = instance.create_client()
    location = f"URL '{bucket}/a' WITH (STORAGE CREDENTIAL k)"
    assert "PERMISSION_DENIED" in ana.execute_failing_sql(f"LIST '{bucket}/a'")
    ana.execute_sql(f"CREATE EXTERNAL LOCATION l {location}; CREATE EXTERNAL VOLUME v LOCATION '{bucket}/a/v'")
    ana.execute_sql(statement.format(bucket))
    assert "external location of main.default.v no longer exists" in ana.execute_failing_sql(
        "LIST '/Volumes/main/default/v'"
    )
    instance.run_sql(f"CREATE EXTERNAL LOCATION again {location}")
    assert ana.execute_sql("LIST '/Volumes/main/default/v'") == []
