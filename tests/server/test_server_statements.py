"""The Statement Execution API."""

import io
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest
import requests
from databricks.sdk.errors import BadRequest, NotFound, PermissionDenied, Unauthenticated
from databricks.sdk.service.sql import Disposition, Format, StatementParameterListItem, StatementState
from server_harness import VOLUME_PATH, wait_until

COPY_STATEMENT = f"COPY INTO t FROM '{VOLUME_PATH}' FILEFORMAT = CSV"
STATEMENTS_ROUTE = "/api/2.0/sql/statements"
# Runs until the test cancels it.
LONG_RUNNING_SCRIPT = "SELECT 1;" * 500_000


def build_sequence_query(row_count: int) -> str:
    return f"SELECT explode(sequence(1, {row_count})) AS n, repeat('x', 100) AS padding"


def test_uploaded_file_is_loaded_once(ana):
    ana.files.upload(f"{VOLUME_PATH}/a.csv", io.BytesIO(b"id,name\n1,one\n2,\n"))
    assert ana.execute_sql(COPY_STATEMENT)[0][0] == "2"
    assert ana.execute_sql(COPY_STATEMENT)[0][0] == "0"
    assert ana.execute_sql("SELECT * FROM t ORDER BY id") == [["1", "one"], ["2", None]]


def test_invalid_expired_and_revoked_tokens_are_unauthenticated(server):
    revoked_token = server.create_token("bob")
    server.run_command("token", "revoke", "bob")
    for token in ["silt_invalid", revoked_token, server.create_token("ana", "--lifetime", "1 millisecond")]:
        with pytest.raises(Unauthenticated):
            server.create_client(token=token).submit_statement("SELECT 1")


def test_missing_privilege_fails_a_statement_and_raises_for_a_file(server):
    bob = server.create_client("bob")
    status = bob.submit_statement("SELECT * FROM t").status
    assert (status.state, status.sql_state) == (StatementState.FAILED, "42501")
    assert "[PERMISSION_DENIED] bob does not have SELECT on TABLE main.default.t" in status.error.message
    with pytest.raises(PermissionDenied, match="WRITE VOLUME"):
        bob.files.upload(f"{VOLUME_PATH}/a.csv", io.BytesIO(bytes(20 << 20)))


def test_values_and_types_use_databricks_format(ana):
    response = ana.submit_statement(
        "SELECT 1L, 2.50, TIMESTAMP '2027-03-01 08:00:00', X'00ff', array(1), true, DATE '2027-03-01'"
    )
    assert response.result.data_array == [
        ["1", "2.50", "2027-03-01T08:00:00.000Z", "AP8=", "[1]", "true", "2027-03-01"]
    ]
    columns = response.manifest.schema.columns
    type_names = [column.type_name.value for column in columns]
    assert type_names == ["LONG", "DECIMAL", "TIMESTAMP", "BINARY", "ARRAY", "BOOLEAN", "DATE"]
    assert (columns[0].type_text, columns[1].type_precision, columns[1].type_scale) == ("BIGINT", 3, 2)
    assert ana.execute_sql("SELECT * FROM t") == []


def test_parameters_are_not_interpreted_as_sql(ana):
    special_string = "it's \\'; DROP TABLE t; --"
    parameters = [
        StatementParameterListItem("table", value="t"),
        StatementParameterListItem("id", type="BIGINT", value="-7"),
        StatementParameterListItem("name", value=special_string),
        StatementParameterListItem("null_value"),
    ]
    ana.execute_sql("INSERT INTO IDENTIFIER(:table) VALUES (:id, :name), (1, :null_value)", parameters=parameters)
    assert ana.execute_sql("SELECT * FROM t ORDER BY id") == [["-7", special_string], ["1", None]]
    assert ana.execute_failing_sql("SELECT :unbound")


def test_catalog_and_schema_apply_to_one_request(server):
    server.run_sql("CREATE CATALOG c; CREATE SCHEMA c.s")
    admin = server.create_client("admin")
    query = "SELECT current_catalog(), current_schema()"
    assert admin.execute_sql(query, catalog="c", schema="s") == [["c", "s"]]
    assert admin.execute_sql(query) == [["main", "default"]]
    assert "USE CATALOG" in server.create_client("ana").execute_failing_sql(query, catalog="c")


def test_chunks_contain_each_row_once(ana):
    response = ana.wait_for_statement(ana.submit_statement(build_sequence_query(100_000)))
    rows = []
    chunk = response.result
    while chunk.next_chunk_index:
        rows += chunk.data_array
        chunk = ana.statement_execution.get_statement_result_chunk_n(response.statement_id, chunk.next_chunk_index)
        assert chunk.row_offset == len(rows)
    assert sorted(int(row[0]) for row in rows + chunk.data_array) == list(range(1, 100_001))
    assert response.manifest.total_chunk_count == chunk.chunk_index + 1 > 1
    with pytest.raises(NotFound):
        ana.statement_execution.get_statement_result_chunk_n(response.statement_id, chunk.chunk_index + 1)


def test_limits_truncate_and_oversized_inline_result_fails(ana):
    for limit, expected_row_count, is_truncated in [
        ({"row_limit": 3}, 3, True),
        ({"row_limit": 10}, 10, False),
        ({"byte_limit": 250}, 2, True),
    ]:
        response = ana.submit_statement(build_sequence_query(10), **limit)
        assert (len(response.result.data_array), response.manifest.truncated) == (expected_row_count, is_truncated)
    assert "LIMIT_EXCEEDED" in ana.execute_failing_sql(build_sequence_query(300_000))


def test_external_links_require_a_signature_and_no_token(ana):
    def get_external_link(sql: str, result_format: Format) -> str:
        response = ana.submit_statement(sql, disposition=Disposition.EXTERNAL_LINKS, format=result_format)
        return response.result.external_links[0].external_link

    sql = "SELECT 1 AS a, 'x,y' AS b, CAST(NULL AS INT) AS c"
    assert requests.get(get_external_link(sql, Format.JSON_ARRAY)).json() == [["1", "x,y", None]]
    assert requests.get(get_external_link(sql, Format.CSV)).text == 'a,b,c\n1,"x,y",null\n'
    arrow_link = get_external_link(build_sequence_query(5000), Format.ARROW_STREAM)
    assert pyarrow.ipc.open_stream(requests.get(arrow_link).content).read_all()["n"].to_pylist() == list(range(1, 5001))
    for modified_link in [
        arrow_link.split("?")[0],
        arrow_link.replace("expires=", "expires=9"),
        arrow_link.replace("/data/0", "/data/1"),
    ]:
        assert requests.get(modified_link).status_code == 403


def test_failed_validate_returns_validation_errors(server, ana):
    server.write_file("in/a.csv", "id,name\nmany,x\n")
    response = ana.submit_statement(f"{COPY_STATEMENT} VALIDATE ALL")
    assert response.status.state == StatementState.FAILED
    assert response.result.data_array[0][1:4] == ["2", "id", "many"]


def test_malformed_requests_are_rejected(server, ana):
    for fields in [{"wait_timeout": "2s"}, {"format": Format.CSV}, {"row_limit": -1}]:
        with pytest.raises(BadRequest):
            ana.submit_statement("SELECT 1", **fields)
    with pytest.raises(BadRequest, match="LIMIT_EXCEEDED"):
        ana.submit_statement("SELECT 1" + " " * (24 << 20))
    for body in ["{", "{}", '{"statement": "SELECT 1", "rows": 1}']:
        assert requests.post(server.url + STATEMENTS_ROUTE, body, headers=ana.config.authenticate()).status_code == 400


def test_statement_is_visible_only_to_its_submitter(server, ana):
    statement_id = ana.submit_statement("SELECT 1").statement_id
    bob = server.create_client("bob").statement_execution
    for send_request in [bob.get_statement, bob.cancel_execution, lambda id: bob.get_statement_result_chunk_n(id, 0)]:
        with pytest.raises(NotFound):
            send_request(statement_id)


def test_queue_is_bounded_and_statements_can_be_cancelled(instance):
    instance.start_server("--max-running", "1", "--max-queued", "1")
    ana = instance.create_client()
    running_response = ana.submit_statement(LONG_RUNNING_SCRIPT, wait_timeout="0s")
    wait_until(lambda: ana.get_state(running_response) == StatementState.RUNNING, "the statement to start")
    queued_response = ana.submit_statement("INSERT INTO t VALUES (1, 'a')", wait_timeout="0s")
    rejected_response = requests.post(
        instance.url + STATEMENTS_ROUTE, json={"statement": "SELECT 1"}, headers=ana.config.authenticate()
    )
    assert (rejected_response.status_code, rejected_response.headers["Retry-After"]) == (429, "1")
    for response in [queued_response, running_response]:
        ana.statement_execution.cancel_execution(response.statement_id)
        assert ana.wait_for_statement(response).status.state == StatementState.CANCELED
    assert ana.execute_sql("SELECT count(*) FROM t") == [["0"]]


def test_on_wait_timeout_cancels_statement(server, ana):
    body = {"statement": LONG_RUNNING_SCRIPT, "wait_timeout": "5s", "on_wait_timeout": "CANCEL"}
    response = ana.api_client.do("POST", STATEMENTS_ROUTE, body=body)
    statement_route = f"{STATEMENTS_ROUTE}/{response['statement_id']}"
    wait_until(lambda: ana.api_client.do("GET", statement_route)["status"]["state"] == "CANCELED", "cancellation")


def test_sigterm_cancels_running_statements_and_exits_with_zero(server, ana):
    running_response = ana.submit_statement(LONG_RUNNING_SCRIPT, wait_timeout="0s")
    wait_until(lambda: ana.get_state(running_response) == StatementState.RUNNING, "the statement to start")
    assert server.stop_server() == 0


def test_concurrent_clients_load_overlapping_files_exactly_once(server):
    for file_index in range(64):
        server.write_file(
            f"in/{file_index}.csv", "id,name\n" + "".join(f"{file_index * 10 + row},x\n" for row in range(10))
        )
    token = server.create_token("ana")

    def load_files(client_index: int) -> int:
        file_names = ", ".join(f"'{(2 * client_index + offset) % 64}.csv'" for offset in range(8))
        return int(server.create_client(token=token).execute_sql(f"{COPY_STATEMENT} FILES = ({file_names})")[0][0])

    with ThreadPoolExecutor(32) as executor:
        assert sum(executor.map(load_files, range(32))) == 640
    assert server.run_sql("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM t") == [{"n": 640, "ids": 640}]


def test_sigkill_during_load_neither_loses_nor_duplicates_rows(server, ana):
    file_count = 12
    rows_per_file = 200_000
    content = "id,name\n" + "".join(f"{row},name {row}\n" for row in range(rows_per_file))
    for file_index in range(file_count):
        server.write_file(f"in/{file_index}.csv", content)
    for file_index in range(file_count):
        ana.submit_statement(
            f"{COPY_STATEMENT} FILES = ('{file_index}.csv', '{(file_index + 1) % file_count}.csv')", wait_timeout="0s"
        )
        if any(server.root.glob("home/**/tables/*/*.parquet")):
            break
    wait_until(lambda: any(server.root.glob("home/**/tables/*/*.parquet")), "the first data file")
    server.kill_server()
    server.start_server()
    server.create_client().execute_sql(COPY_STATEMENT)
    copies_query = "SELECT DISTINCT count(*) AS copies FROM t GROUP BY id"
    assert server.count_rows("t") == file_count * rows_per_file
    assert server.run_sql(copies_query) == [{"copies": file_count}]
