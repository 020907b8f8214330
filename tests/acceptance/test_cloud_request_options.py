"""Cloud options and credential errors, checked against the requests that a mock on loopback receives."""

import base64
import json
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

import pytest
from acceptance_sandbox import TABLE, Sandbox, assert_error_class, wait_until

ROLE_ARN = "arn:aws:iam::123456789012:role/loader"
ASSUME_ROLE_RESPONSE = """<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>role-key</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>
<SessionToken>role-token</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""
EMPTY_LISTING_RESPONSE = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
EMPTY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class RecordedRequest:
    path: str
    headers: Message
    body: str


class MockCloud(ThreadingHTTPServer):
    """Records requests. Its buckets and queues are empty, and it grants every role."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), MockCloudHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[RecordedRequest] = []

    def find_requests(self, substring: str) -> list[RecordedRequest]:
        """Return the requests whose path, headers or body contain `substring`."""
        return [request for request in self.requests if substring in f"{request.path} {request.headers} {request.body}"]

    def wait_for_request(self, substring: str) -> RecordedRequest:
        wait_until(lambda: self.find_requests(substring), f"a request that contains {substring!r}")
        return self.find_requests(substring)[0]


class MockCloudHandler(BaseHTTPRequestHandler):
    server: MockCloud

    def log_message(self, *_: object) -> None:
        pass

    def record_request(self) -> RecordedRequest:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = RecordedRequest(self.path, self.headers, body)
        self.server.requests.append(request)
        return request

    def send_body(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self) -> None:
        if "list-type=2" in self.record_request().path:
            self.send_body(200, EMPTY_LISTING_RESPONSE)
        else:
            self.send_body(404, "")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        if "Action=AssumeRole" in self.record_request().body:
            self.send_body(200, ASSUME_ROLE_RESPONSE)
        else:
            time.sleep(EMPTY_POLL_SECONDS)
            self.send_body(200, "{}")


@pytest.fixture
def cloud(sandbox: Sandbox) -> Iterator[MockCloud]:
    """Start the mock, and make it the endpoint of every cloud in the sandbox's environment."""
    with MockCloud() as server:
        sandbox.environment |= {
            "AWS_ENDPOINT_URL": server.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "file-key",
            "AWS_SECRET_ACCESS_KEY": "file-secret",
            "AZURE_STORAGE_ENDPOINT": server.url,
            "AZURE_AUTHORITY_HOST": server.url,
            "AZURE_STORAGE_KEY": "dGVzdA==",
            "STORAGE_EMULATOR_HOST": server.url,
            "PUBSUB_EMULATOR_HOST": server.url,
        }
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield server
        server.shutdown()


def build_stream_arguments(source_url: str, options: dict[str, str]) -> list[str]:
    arguments = ["load", source_url, "./table", "--format", "csv", "--watch", "-o", "useNotifications=true"]
    for name, value in options.items():
        arguments += ["-o", f"cloudFiles.{name}={value}"]
    return arguments


def decode_jwt_part(part: str) -> dict[str, Any]:
    return json.loads(base64.urlsafe_b64decode(part + "=="))


def test_aws_keys_sign_queue_requests_and_not_file_requests(sandbox: Sandbox, cloud: MockCloud) -> None:
    options = {"queueUrl": f"{cloud.url}/1/queue", "awsAccessKey": "queue-key", "awsSecretKey": "queue-secret"}
    with sandbox.start_command(*build_stream_arguments("s3://bucket/in", options)):
        assert "Credential=queue-key/" in cloud.wait_for_request("ReceiveMessage").headers["Authorization"]
        assert "Credential=file-key/" in cloud.wait_for_request("list-type=2").headers["Authorization"]
    assert cloud.find_requests("queue-secret") == []


def test_role_options_are_sent_to_sts(sandbox: Sandbox, cloud: MockCloud) -> None:
    options = {
        "queueUrl": f"{cloud.url}/1/queue",
        "roleArn": ROLE_ARN,
        "roleExternalId": "external-7",
        "roleSessionName": "nightly",
        "stsEndpoint": f"{cloud.url}/custom-sts",
    }
    with sandbox.start_command(*build_stream_arguments("s3://bucket/in", options)):
        queue_request = cloud.wait_for_request("ReceiveMessage")
    assert "Credential=role-key/" in queue_request.headers["Authorization"]
    assert queue_request.headers["X-Amz-Security-Token"] == "role-token"
    sts_request = cloud.wait_for_request("Action=AssumeRole")
    assert sts_request.path.startswith("/custom-sts")
    form = dict(parse_qsl(sts_request.body))
    assert (form["RoleArn"], form["ExternalId"], form["RoleSessionName"]) == (ROLE_ARN, "external-7", "nightly")


def test_service_account_options_sign_queue_requests(sandbox: Sandbox, cloud: MockCloud) -> None:
    private_key = subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, text=True, check=True).stdout
    options = {
        "subscription": "projects/shop/subscriptions/files",
        "client": "1234",
        "clientEmail": "loader@shop.example",
        "privateKey": private_key,
        "privateKeyId": "key-7",
    }
    with sandbox.start_command(*build_stream_arguments("gs://bucket/in", options)):
        request = cloud.wait_for_request("/projects/shop/subscriptions/files:pull")
    header, claims, _ = request.headers["Authorization"].removeprefix("Bearer ").split(".")
    assert decode_jwt_part(header)["kid"] == "key-7"
    assert decode_jwt_part(claims)["iss"] == "loader@shop.example"


@pytest.mark.usefixtures("cloud")
@pytest.mark.parametrize(
    ("source_url", "options", "error_class", "missing_name"),
    [
        ("gs://bucket/in", {"client": "1234"}, "INVALID_OPTION", "clientEmail"),
        ("s3://bucket/in", {"roleExternalId": "external-7"}, "INVALID_OPTION", "roleArn"),
        ("s3://bucket/in", {"awsAccessKey": "queue-key"}, "COPY_INTO_CREDENTIALS_REQUIRED", "AWS_SECRET_KEY"),
    ],
)
def test_incomplete_queue_credential_is_rejected(
    sandbox: Sandbox, source_url: str, options: dict[str, str], error_class: str, missing_name: str
) -> None:
    process = sandbox.run_command(*build_stream_arguments(source_url, options))
    assert_error_class(process, error_class)
    assert missing_name in process.stderr


@pytest.mark.parametrize(
    ("source_url", "clause", "error_class"),
    [
        ("s3://bucket/in", "CREDENTIAL (AWS_SECRET_KEY = 'dummy-secret')", "COPY_INTO_CREDENTIALS_REQUIRED"),
        ("s3://bucket/in", "ENCRYPTION (MASTER_KEY = 'dummy-secret')", "COPY_INTO_ENCRYPTION_REQUIRED"),
        (
            "s3://bucket/in",
            "ENCRYPTION (TYPE = 'AWS_SSE_C', MASTER_KEY = 'dummy-secret')",
            "COPY_INTO_ENCRYPTION_REQUIRED_WITH_EXPECTED",
        ),
        (
            "abfss://files@devstoreaccount1.dfs.core.windows.net/in",
            "ENCRYPTION (TYPE = 'AWS_SSE_C', MASTER_KEY = 'dummy-secret')",
            "COPY_INTO_ENCRYPTION_NOT_SUPPORTED_FOR_AZURE",
        ),
    ],
)
def test_invalid_credential_clause_fails_before_any_request(
    sandbox: Sandbox, cloud: MockCloud, source_url: str, clause: str, error_class: str
) -> None:
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT)")
    process = sandbox.run_command("sql", f"COPY INTO {TABLE} FROM '{source_url}' WITH ({clause}) FILEFORMAT = CSV")
    assert_error_class(process, error_class)
    assert "dummy-secret" not in process.stderr
    assert cloud.requests == []
