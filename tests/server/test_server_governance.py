"""Every access path is authorized, and secrets are neither stored nor printed."""

import pytest
from server_harness import VOLUME_PATH

MOVE_OPTIONS = "cleanSource => 'MOVE', `cleanSource.retentionDuration` => '0 seconds'"
DELETE_OPTIONS = "cleanSource => 'DELETE', `cleanSource.retentionDuration` => '0 seconds'"
CREATE_STREAM_PREFIX = "CREATE STREAMING TABLE s AS SELECT * FROM STREAM read_files"
# `{private}` is a directory outside all volumes and external locations. In the volume, `directory` and `file.csv`
# are symlinks into it.
DENIED_STATEMENTS = [
    "COPY INTO t FROM '{private}' FILEFORMAT = CSV",
    "COPY INTO t FROM 'file://{private}' FILEFORMAT = CSV VALIDATE ALL",
    "EXPLAIN COPY INTO t FROM '{private}' FILEFORMAT = CSV",
    "COPY INTO t FROM '{volume}/../private' FILEFORMAT = CSV",
    "COPY INTO t FROM '{volume}/directory' FILEFORMAT = CSV",
    "COPY INTO t FROM '{volume}' FILEFORMAT = CSV FILES = ('../private/a.csv')",
    "COPY INTO t FROM '{volume}' FILEFORMAT = CSV FILES = ('file.csv')",
    "COPY INTO t FROM '{volume}' FILEFORMAT = CSV FORMAT_OPTIONS ('badRecordsPath' = '{private}')",
    "COPY INTO delta.`{private}/table` FROM '{volume}' FILEFORMAT = CSV",
    "COPY INTO admin_table FROM '{volume}' FILEFORMAT = CSV",
    "SELECT * FROM read_files('{private}/*.csv')",
    "SELECT * FROM read_files('dbfs:/../catalog.db', format => 'binaryFile')",
    "SELECT * FROM csv.`{private}`",
    "SELECT * FROM delta.`{private}/table`",
    "SELECT * FROM t WHERE id IN (SELECT id FROM admin_table)",
    "SELECT * FROM load_history('admin_table')",
    "SELECT * FROM cloud_files_state(TABLE(admin_table))",
    "SELECT * FROM audit_log()",
    "MERGE INTO t USING admin_table ON t.id = admin_table.id WHEN NOT MATCHED THEN INSERT (id) VALUES (admin_table.id)",
    "DESCRIBE HISTORY admin_table",
    "LIST '{private}'",
    "ALTER TABLE t RELOCATE LOADS FROM '{volume}' TO '{private}'",
    "ALTER TABLE admin_table FORGET LOADS",
    "VACUUM admin_table",
    "DROP TABLE t",
    "GRANT SELECT ON t TO bob",
    "CREATE TABLE x LOCATION '{private}/table'",
    "CREATE TABLE delta.`{private}/new` (id INT)",
    "CREATE EXTERNAL VOLUME x LOCATION '{private}'",
    "CREATE USER eve",
    CREATE_STREAM_PREFIX + "('{private}')",
    CREATE_STREAM_PREFIX + "('{volume}', " + MOVE_OPTIONS + ", `cleanSource.moveDestination` => '{private}')",
]


def test_every_unauthorized_access_path_is_denied(server, ana):
    private_directory = server.root / "private"
    server.write_file("private/a.csv", "id,name\n1,private\n")
    server.write_file("in/a.csv", "id,name\n2,open\n")
    (server.root / "in/directory").symlink_to(private_directory)
    (server.root / "in/file.csv").symlink_to(private_directory / "a.csv")
    server.run_sql(f"CREATE TABLE admin_table (id INT); CREATE TABLE delta.`{private_directory}/table` (id INT)")
    for template in DENIED_STATEMENTS:
        statement = template.format(private=private_directory, volume=VOLUME_PATH)
        assert "[PERMISSION_DENIED]" in ana.execute_failing_sql(statement), statement
    for source_suffix in ["", "/**", "/*/../../private/*.csv", "/{directory,a.csv}"]:
        ana.wait_for_statement(
            ana.submit_statement(f"COPY INTO t FROM '{VOLUME_PATH}{source_suffix}' FILEFORMAT = CSV")
        )
    assert ana.execute_sql("SELECT name FROM t") == [["open"]]
    for arguments in [
        ["ls", str(private_directory)],
        ["cp", f"{VOLUME_PATH}/a.csv", str(private_directory)],
        ["rm", f"{VOLUME_PATH}/directory/a.csv"],
    ]:
        assert "PERMISSION_DENIED" in server.run_failing_command("--as", "ana", "fs", *arguments)
    assert "only the admin" in server.run_failing_command("--as", "ana", "token", "create", "ana")


def test_clean_source_requires_write_privilege(server, ana):
    server.write_file("in/a.csv", "id\n1\n")
    server.run_sql("REVOKE WRITE VOLUME ON VOLUME landing FROM ana")
    assert "WRITE VOLUME" in ana.execute_failing_sql(f"{CREATE_STREAM_PREFIX}('{VOLUME_PATH}', {DELETE_OPTIONS})")


def test_clean_source_move_does_not_write_into_a_nested_volume(server, ana):
    server.write_file("in/a.csv", "id\n1\n")
    server.write_file("in/restricted/b.csv", "id\n2\n")
    server.run_sql(f"""
        CREATE EXTERNAL LOCATION archive URL 'file://{server.root}/archive';
        CREATE EXTERNAL VOLUME restricted LOCATION '{server.root}/archive/restricted';
        GRANT READ FILES, WRITE FILES ON EXTERNAL LOCATION archive TO ana""")
    options = f"{MOVE_OPTIONS}, `cleanSource.moveDestination` => '{server.root}/archive'"
    ana.execute_sql(f"{CREATE_STREAM_PREFIX}('{VOLUME_PATH}', {options})")
    remaining_paths = {str(file.relative_to(server.root)) for file in server.root.rglob("*.csv")}
    assert remaining_paths == {"archive/a.csv", "in/restricted/b.csv"}


def test_stream_cannot_use_privileges_of_another_user(server, ana):
    server.write_file("in/a.csv", "id\n1\n")
    ana.execute_sql(f"{CREATE_STREAM_PREFIX}('{VOLUME_PATH}')")
    assert "only the admin" in ana.execute_failing_sql("ALTER TABLE s OWNER TO admin")
    server.run_sql("GRANT SELECT, MODIFY, MANAGE ON s TO bob")
    bob = server.create_client("bob")
    assert "READ VOLUME" in bob.execute_failing_sql("REFRESH STREAMING TABLE s")
    server.run_sql("GRANT READ VOLUME ON VOLUME landing TO bob")
    assert "only the admin" in bob.execute_failing_sql(
        f"{CREATE_STREAM_PREFIX.replace('CREATE', 'CREATE OR REFRESH')}('{VOLUME_PATH}/a.csv')"
    )


def test_admin_refresh_is_limited_to_owner_privileges(server, ana):
    server.write_file("shared/a.csv", "id\n1\n")
    server.write_file("shared/restricted/b.csv", "id\n2\n")
    server.run_sql(f"""
        CREATE EXTERNAL LOCATION shared URL 'file://{server.root}/shared';
        CREATE EXTERNAL VOLUME restricted LOCATION '{server.root}/shared/restricted';
        GRANT READ FILES ON EXTERNAL LOCATION shared TO ana""")
    ana.execute_sql(f"{CREATE_STREAM_PREFIX}('{server.root}/shared')")
    server.run_sql("REFRESH STREAMING TABLE s")
    assert ana.execute_sql("SELECT id FROM s") == [["1"]]


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE STORAGE CREDENTIAL k WITH (AWS_ACCESS_KEY = 'id', AWS_SECRET_KEY = 's3cret1')",
        "CREATE STORAGE CREDENTIAL k WITH (AWS_ACCESS_KEY = 'id', AWS_SECRET_KEY 's3cret1' 's3cret2'",
        "CREATE STORAGE CREDENTIAL k WITH (AWS_ACCESS_KEY = 'id', AWS_SECRET_KEY = s3cret1/s3cret2)",
        "CREATE STORAGE CREDENTIAL k WITH (AWS_SECRET_KEY = 's3cret1",
        "SET fs.s3a.secret.key = 9s3cret1/s3cret2+s3cret3",
        "COPY INTO t FROM 'in' WITH (CREDENTIAL (AZURE_SAS_TOKEN = 's3cret1')) FILEFORMAT = CSV",
    ],
)
def test_secrets_are_neither_printed_nor_stored(instance, statement):
    process = instance.run_unchecked("sql", statement)
    assert "s3cret" not in process.stdout + process.stderr
    assert b"s3cret" not in instance.read_home_files()


def test_tokens_are_stored_only_as_hashes(server):
    token = server.create_token("ana")
    server.create_client(token=token).execute_sql("SELECT 1")
    assert token.encode() not in server.read_home_files()
    assert token not in str(server.run_command("token", "list"))
    assert server.run_sql("SELECT statement FROM audit_log() WHERE principal = 'ana'") == [{"statement": "SELECT 1"}]
