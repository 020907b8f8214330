"""Loads from and to each cloud. Run under `scripts/emulators.py`."""

import json
import os
import re
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pytest
from cli_driver import Silt, wait_until
from cli_samples import encode_orc, encode_parquet, generate_sample_rows, repeat_rows
from pyarrow.fs import AzureFileSystem


def get_emulator_setting(name: str) -> str:
    return os.environ[f"SILT_TEST_{name}"]


def send_request(method: str, url: str, body: object = None) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, method=method)
    with urllib.request.urlopen(request) as response:
        content = response.read()
    return json.loads(content) if content.startswith(b"{") else None


@pytest.fixture(params=["s3", "azure", "gcs"])
def bucket(request: pytest.FixtureRequest) -> str:
    name = f"t{uuid.uuid4().hex}"
    if request.param == "azure":
        account = get_emulator_setting("AZURE_ACCOUNT")
        host = get_emulator_setting("AZURE_BLOB").split("/")[2]
        authorities = {"blob_storage_authority": host, "dfs_storage_authority": host}
        schemes = {"blob_storage_scheme": "http", "dfs_storage_scheme": "http"}
        AzureFileSystem(account, account_key=get_emulator_setting("AZURE_KEY"), **authorities, **schemes).create_dir(
            name
        )
        return f"abfss://{name}@{account}.dfs.core.windows.net"
    send_request("PUT", f"{get_emulator_setting(request.param.upper())}/{name}")
    return f"{'s3' if request.param == 's3' else 'gs'}://{name}"


def upload_file(silt: Silt, url: str, content: str | bytes) -> None:
    silt.expect_success("fs", "cp", str(silt.write_source_file("staged", content)), url)


def test_load_replace_and_vacuum(silt: Silt, bucket: str) -> None:
    names = ["in/a.csv", "in/b c+d%20#é.csv", "in/deep/e.csv", "in_old/f.csv"]
    for index, name in enumerate(names):
        upload_file(silt, f"{bucket}/{name}", f"id,part\n{index},x y/{index}%\n")
    table = f"delta.`{bucket}/t`"
    load = ("load", f"{bucket}/in", f"{bucket}/t", "--partition-by", "part")
    assert silt.expect_success(*load)[0]["num_loaded_files"] == 3
    upload_file(silt, f"{bucket}/in/a.csv", "id,part\n7,new\n")
    alternate_url = bucket.replace("s3:", "s3a:").replace("abfss:", "wasbs:").replace(".dfs.", ".blob.")
    result = silt.run_sql(
        f"COPY INTO {table} FROM '{alternate_url}/in/' FILEFORMAT = CSV COPY_OPTIONS ('onModified' = 'replace')"
    )
    assert (result[0]["num_loaded_files"], result[0]["num_skipped_files"]) == (1, 1)
    assert silt.run_sql(f"VACUUM {table} RETAIN 0 HOURS")[0]["num_deleted_files"] == 1
    assert silt.select_rows("id, part", table) == [(1, "x y/1%"), (2, "x y/2%"), (7, "new")]


def test_empty_prefix_is_reported(silt: Silt, bucket: str) -> None:
    silt.create_table("id INT")
    assert f"{bucket}/missing" in silt.run_command("load", f"{bucket}/missing", "./t").stderr


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_large_objects(silt: Silt, bucket: str, file_format: str) -> None:
    rows = repeat_rows(generate_sample_rows(1000), 40)
    rows = rows.append_column("noise", pa.array(os.urandom(400) for _ in range(len(rows))))
    upload_file(
        silt,
        f"{bucket}/in/a.{file_format}",
        encode_orc(rows) if file_format == "orc" else encode_parquet(rows, row_group_size=9000),
    )
    silt.expect_success("load", f"{bucket}/in", f"{bucket}/t")
    counts = silt.select_rows("count(DISTINCT id), count(DISTINCT md5(noise))", f"delta.`{bucket}/t`")
    assert counts == [(len(rows), len(rows))]


@pytest.mark.parametrize("bucket", ["azure", "gcs"], indirect=True)
def test_concurrent_loads_commit_each_file_once(silt: Silt, bucket: str) -> None:
    """moto is excluded, because its put-if-absent is not atomic."""
    for index in range(6):
        upload_file(silt, f"{bucket}/in/{index}.csv", f"id\n{index}\n")
    load = ("load", f"{bucket}/in", f"{bucket}/t", "-o", "maxFilesPerTrigger=2")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: silt.expect_success(*load), range(3)))
    assert silt.select_rows("id", f"delta.`{bucket}/t`") == [(index,) for index in range(6)]


@pytest.mark.parametrize("bucket", ["s3", "gcs"], indirect=True)
def test_watch_receives_notifications(silt: Silt, bucket: str) -> None:
    upload_file(silt, f"{bucket}/in/a.csv", "id\n1\n")
    with silt.start_command("load", f"{bucket}/in", "./t", "--watch", "-o", "useNotifications=true") as watch:
        wait_until(lambda: silt.get_version() == 0)
        upload_file(silt, f"{bucket}/in/b c+d.csv", "id\n2\n")
        wait_until(lambda: silt.get_version() == 1)
        watch.terminate()
        assert watch.wait() == 0
    assert silt.select_rows("id") == [(1,), (2,)]


def create_seeded_bucket(silt: Silt, count: int, delay_ms: int) -> tuple[str, str]:
    """Create `count` small objects behind a proxy that `silt` uses. Return the bucket's URL and the control URL."""
    name = f"t{uuid.uuid4().hex}"
    keys = [f"in/{index % 500}/{index}.csv" for index in range(count)]
    send_request("POST", f"{get_emulator_setting('GCS')}/{name}?seed", {"keys": keys, "content": "id,name\n1,a\n"})
    proxy = send_request("POST", get_emulator_setting("PROXY"), {"target": "gcs", "delay_ms": delay_ms})["url"]
    silt.environment["AWS_ENDPOINT_URL"] = proxy
    return f"s3://{name}", f"{proxy}/_proxy"


def test_small_objects_use_one_concurrent_request_each(silt: Silt) -> None:
    bucket, proxy = create_seeded_bucket(silt, 3000, delay_ms=30)
    load = ("load", f"{bucket}/in", f"{bucket}/t")
    assert silt.expect_success(*load)[0]["num_inserted_rows"] == 3000
    log = send_request("GET", proxy)
    assert len(log["requests"]) < 3200
    assert log["peak"] >= 32
    assert silt.expect_success(*load)[0]["num_skipped_files"] == 3000
    assert len(send_request("GET", proxy)["requests"]) <= 3 + 10


def test_no_op_load_has_bounded_request_count(silt: Silt) -> None:
    bucket, proxy = create_seeded_bucket(silt, 29, delay_ms=0)
    load = ("load", f"{bucket}/in", f"{bucket}/t", "-o", "maxFilesPerTrigger=1")
    silt.expect_success(*load)
    send_request("GET", proxy)
    silt.expect_success(*load)
    requests = send_request("GET", proxy)["requests"]
    assert len(requests) <= 1 + 10, "\n".join(requests)


def test_throttling_is_retried_and_error_omits_secret(silt: Silt) -> None:
    bucket, proxy = create_seeded_bucket(silt, 5, delay_ms=0)
    send_request("POST", proxy, {"fail": 3, "status": 503})
    assert silt.expect_success("load", f"{bucket}/in", "./t")[0]["num_loaded_files"] == 5
    send_request("POST", proxy, {"fail": 99, "status": 403})
    silt.environment["AWS_SECRET_ACCESS_KEY"] = "s3cret"
    message = silt.expect_error("load", f"{bucket}/in", "./t")
    assert bucket in message and "s3cret" not in message


def test_invalid_key_does_not_stop_watch(silt: Silt) -> None:
    name = f"t{uuid.uuid4().hex}"

    def add_objects(*keys: str) -> None:
        send_request("POST", f"{get_emulator_setting('GCS')}/{name}?seed", {"keys": keys, "content": "id\n1\n"})

    add_objects("in/a.csv", "in/odd//b.csv")
    with silt.start_command("load", f"gs://{name}/in", "./t", "--interval", "100 milliseconds") as watch:
        wait_until(lambda: silt.get_version() == 0)
        add_objects("in/c.csv")
        wait_until(lambda: len(silt.select_rows("id")) == 2)
        assert watch.poll() is None


def test_credential_scoped_to_directory_can_load_it(silt: Silt) -> None:
    bucket, proxy = create_seeded_bucket(silt, 5, delay_ms=0)
    # The first request checks whether the source directory is a file.
    send_request("POST", proxy, {"fail": 1, "status": 403})
    assert silt.expect_success("load", f"{bucket}/in", "./t")[0]["num_loaded_files"] == 5


def start_hierarchical_account(silt: Silt) -> str:
    """Point `silt` at a new mock Azure account with a hierarchical namespace, and return the account's HTTP URL."""
    endpoint: str = send_request("POST", get_emulator_setting("PROXY"), {"target": "adls"})["url"]
    silt.environment["AZURE_STORAGE_ENDPOINT"] = endpoint
    del silt.environment["AZURE_STORAGE_CONNECTION_STRING"]
    return endpoint


def put_blob(url: str, content: str, headers: dict[str, str]) -> None:
    urllib.request.urlopen(urllib.request.Request(url, content.encode(), headers, method="PUT")).close()


def test_growing_append_blob_is_loaded_whole_on_onelake(silt: Silt) -> None:
    blob_url = f"{start_hierarchical_account(silt)}/Sales/lake.Lakehouse/Files/a.csv"
    lakehouse = "abfss://Sales@onelake.dfs.fabric.microsoft.com/lake.Lakehouse"
    table = f"{lakehouse}/Tables/t"
    put_blob(blob_url, "id\n1\n", {"x-ms-blob-type": "AppendBlob"})
    assert "still being written" in silt.run_command("load", f"{lakehouse}/Files", table).stderr
    put_blob(blob_url, "id\n1\n2\n", {"x-ms-blob-type": "AppendBlob", "x-mock-age": "3700"})
    assert silt.expect_success("load", f"{lakehouse}/Files", table)[0]["num_loaded_files"] == 1
    regional_source = f"{lakehouse}/Files".replace("onelake.dfs", "westus-onelake.blob")
    assert silt.expect_success("load", regional_source, table)[0]["num_skipped_files"] == 1
    assert silt.select_rows("id", f"delta.`{table}`") == [(1,), (2,)]


def test_drop_table_deletes_its_directories(silt: Silt) -> None:
    endpoint = start_hierarchical_account(silt)
    silt.run_sql("""
        CREATE CATALOG c MANAGED LOCATION 'abfss://c@account.dfs.core.windows.net/managed';
        CREATE TABLE c.default.t (id INT, part INT) PARTITIONED BY (part);
        INSERT INTO c.default.t VALUES (1, 1);
        DROP TABLE c.default.t""")
    with urllib.request.urlopen(f"{endpoint}/c?comp=list") as response:
        names = re.findall("<Name>(.*?)</Name>", response.read().decode())
    assert names == ["managed", "managed/__unitystorage", "managed/__unitystorage/tables"]
