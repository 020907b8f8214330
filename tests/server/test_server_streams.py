"""The streaming table scheduler."""

import pytest
import requests
from server_harness import VOLUME_PATH, SdkClient, SiltInstance, wait_until

SCHEDULES = [
    "SCHEDULE EVERY 1 SECOND",
    "SCHEDULE CRON '* * * * * ?' AT TIME ZONE 'Europe/Oslo'",
    "TRIGGER ON UPDATE",
    "TRIGGER ON UPDATE AT MOST EVERY INTERVAL 1 SECOND",
]


def define_stream(silt: SiltInstance, schedule: str, select_list: str = "id", name: str = "s") -> None:
    source = f"STREAM read_files('{VOLUME_PATH}', format => 'csv', header => true)"
    silt.run_command(
        "--as",
        "ana",
        "sql",
        f"CREATE OR REFRESH STREAMING TABLE {name} {schedule} AS SELECT {select_list} FROM {source}",
    )


def add_source_file(silt: SiltInstance, row_id: int) -> None:
    silt.write_file(f"in/{row_id}.csv", f"id\n{row_id}\n")


def get_gauge(silt: SiltInstance, client: SdkClient, name: str) -> int:
    lines = requests.get(f"{silt.url}/metrics", headers=client.config.authenticate()).text.splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"silt_{name} "))


def wait_for_gauge(silt: SiltInstance, client: SdkClient, name: str, expected_value: int) -> None:
    wait_until(lambda: get_gauge(silt, client, name) == expected_value, f"silt_{name} to be {expected_value}")


def wait_for_row_count(silt: SiltInstance, expected_count: int) -> None:
    wait_until(lambda: silt.count_rows("s") == expected_count, f"{expected_count} rows in table s")


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_stream_runs_as_its_owner_across_restarts(server, schedule):
    add_source_file(server, 1)
    define_stream(server, schedule)
    add_source_file(server, 2)
    wait_for_row_count(server, 2)
    assert server.stop_server() == 0
    add_source_file(server, 3)
    server.start_server()
    wait_for_row_count(server, 3)
    assert {commit["userName"] for commit in server.run_sql("DESCRIBE HISTORY s")} == {"ana"}


@pytest.mark.parametrize("schedule", [SCHEDULES[0], SCHEDULES[2]])
def test_stream_reacts_to_owner_privilege_changes(server, ana, schedule):
    add_source_file(server, 1)
    define_stream(server, schedule)
    add_source_file(server, 2)
    wait_for_row_count(server, 2)
    server.run_sql("REVOKE READ VOLUME ON VOLUME landing FROM ana")
    wait_for_gauge(server, ana, "streams_failing", 1)
    add_source_file(server, 3)
    assert "cannot refresh main.default.s: [PERMISSION_DENIED]" in server.log_path.read_text()
    assert server.count_rows("s") == 2
    server.run_sql("GRANT READ VOLUME ON VOLUME landing TO ana")
    wait_for_row_count(server, 3)
    wait_for_gauge(server, ana, "streams_failing", 0)


def test_scheduler_detects_redefined_and_dropped_tables(server, ana):
    add_source_file(server, 1)
    define_stream(server, "SCHEDULE EVERY 1 WEEK")
    define_stream(server, "", name="on_request")
    wait_for_gauge(server, ana, "streams", 1)
    define_stream(server, "TRIGGER ON UPDATE", "-id AS id")
    add_source_file(server, 2)
    wait_for_row_count(server, 2)
    assert ana.execute_sql("SELECT id FROM s ORDER BY id") == [["-2"], ["1"]]
    assert server.count_rows("on_request") == 1
    ana.execute_sql("DROP TABLE s")
    wait_for_gauge(server, ana, "streams", 0)


def test_group_can_own_a_stream(server):
    add_source_file(server, 1)
    define_stream(server, "SCHEDULE EVERY 1 SECOND")
    server.run_sql(
        "CREATE GROUP loaders; GRANT READ VOLUME ON VOLUME landing TO loaders; ALTER TABLE s OWNER TO loaders"
    )
    add_source_file(server, 2)
    wait_for_row_count(server, 2)


def test_invalid_schedule_is_rejected_at_creation(instance):
    statement_template = "CREATE STREAMING TABLE s SCHEDULE CRON {} AS SELECT * FROM STREAM read_files('in')"
    assert "invalid Quartz cron expression" in instance.run_failing_command(
        "sql", statement_template.format("'*/5 * * * *'")
    )
    assert "INVALID_TIMEZONE" in instance.run_failing_command(
        "sql", statement_template.format("'0 0 * * * ?' AT TIME ZONE 'Mars'")
    )
