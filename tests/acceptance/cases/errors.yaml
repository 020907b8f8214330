# Error classes. Where possible, a case also checks that the failed statement changed nothing, and that its correction succeeds.
- name: errors/cannot-merge-schemas
  steps:
  - write: {a.json: '{"id": 1}', b.json: '{"id": 2, "extra": 3}'}
  - sql: "CREATE TABLE delta.`${table}` (id INT, extra INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('mergeSchema' = 'false')"
    error: ["[CANNOT_MERGE_SCHEMAS]", extra]
    commits: 0
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON"
  - rows: [[1, null], [2, 3]]

- name: errors/corrupt-catalog
  steps:
  - sql: "CREATE TABLE orders (id INT)"
  - remove: ["${root}/home/catalog.db*"]
  - write: {"${root}/home/catalog.db": {repeat: [["not a database ", 100]]}}
  - sql: "SELECT * FROM orders"
    error: ["[CATALOG_ERROR]"]

- name: errors/catalog-names
  steps:
  - sql: "CREATE SCHEMA shop.raw"
    error: ["[NO_SUCH_CATALOG_EXCEPTION]", shop]
  - sql: "CREATE CATALOG shop"
  - sql: "CREATE CATALOG SHOP"
    error: ["[CATALOG_ALREADY_EXISTS]", shop]
  - sql: "CREATE CATALOG IF NOT EXISTS shop; CREATE SCHEMA shop.raw"

- name: errors/schema-names
  steps:
  - sql: "CREATE TABLE raw.orders (id INT)"
    error: ["[SCHEMA_NOT_FOUND]", raw]
  - sql: "CREATE SCHEMA raw; CREATE TABLE raw.orders (id INT); INSERT INTO raw.orders VALUES (1)"
  - sql: "CREATE SCHEMA raw"
    error: ["[SCHEMA_ALREADY_EXISTS]", raw]
  - sql: "DROP SCHEMA raw"
    error: ["[SCHEMA_NOT_EMPTY]", raw]
  - sql: "SELECT * FROM raw.orders"
    output: [[1]]
  - sql: "DROP TABLE raw.orders; DROP SCHEMA raw"

- name: errors/table-already-exists
  steps:
  - sql: "CREATE TABLE orders (id INT); CREATE TABLE delta.`${table}` (id INT)"
  - sql: "CREATE TABLE orders (name STRING)"
    error: ["[TABLE_OR_VIEW_ALREADY_EXISTS]", orders]
  - sql: "CREATE TABLE delta.`${table}` (name STRING)"
    error: ["[TABLE_OR_VIEW_ALREADY_EXISTS]"]
    commits: 0
  - schema: [id int]

- name: errors/volume-names
  steps:
  - sql: "DESCRIBE VOLUME inbox"
    error: ["[UC_VOLUME_NOT_FOUND]", inbox]
  - sql: "CREATE VOLUME inbox; DESCRIBE VOLUME inbox"
  - sql: "CREATE VOLUME inbox"
    error: ["[VOLUME_ALREADY_EXISTS]", inbox]

- name: errors/principal-names
  steps:
  - sql: "CREATE TABLE orders (id INT)"
  - sql: "GRANT SELECT ON TABLE orders TO alice"
    error: ["[PRINCIPAL_DOES_NOT_EXIST]", alice]
  - sql: "CREATE USER alice; GRANT SELECT ON TABLE orders TO alice"
  - sql: "CREATE USER alice"
    error: ["[RESOURCE_ALREADY_EXISTS]", alice]

- name: errors/external-locations
  steps:
  - sql: "DROP EXTERNAL LOCATION landing"
    error: ["[RESOURCE_DOES_NOT_EXIST]", landing]
  - sql: "CREATE EXTERNAL LOCATION landing URL 'file://${src}'"
  - sql: "CREATE EXTERNAL LOCATION nested URL 'file://${src}/nested'"
    error: ["[INVALID_PARAMETER_VALUE.LOCATION_OVERLAP]"]
  - sql: "DROP EXTERNAL LOCATION landing; CREATE EXTERNAL LOCATION nested URL 'file://${src}/nested'"

- name: errors/schema-inference-failed
  steps:
  - write: {a.dat: "id\n1\n"}
  - cli: [load, "${src}", "${table}"]
    error: ["[COPY_INTO_SOURCE_SCHEMA_INFERENCE_FAILED]"]
  - cli: [load, "${src}", "${table}", --format, csv]
  - rows: [[1, null]]

- name: errors/validate-row-count
  steps:
  - write: {a.csv: "id\n1\n2\n"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV VALIDATE 0 ROWS"
    error: ["[COPY_INTO_SYNTAX_ERROR.VALIDATE_INVALID_ROWS]"]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV VALIDATE 1 ROWS"
    output: [[1]]
    commits: 0

- name: errors/xml-row-tag-missing
  steps:
  - write: {a.xml: "<rows><row><id>1</id></row></rows>"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = XML"
    error: ["[XML_ROW_TAG_MISSING]"]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = XML FORMAT_OPTIONS ('rowTag' = 'record')"
    error: ["[XML_ROW_TAG_MISSING]", record]
    commits: 0
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = XML FORMAT_OPTIONS ('rowTag' = 'row')"
  - rows: [[1]]

- name: errors/append-only
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT) TBLPROPERTIES ('delta.appendOnly' = 'true'); INSERT INTO delta.`${table}` VALUES (1)"
  - sql: "DELETE FROM delta.`${table}` WHERE id = 1"
    error: ["[DELTA_CANNOT_MODIFY_APPEND_ONLY]"]
  - sql: "UPDATE delta.`${table}` SET id = 2"
    error: ["[DELTA_CANNOT_MODIFY_APPEND_ONLY]"]
  - write: {a.csv: "id\n3\n"}
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV COPY_OPTIONS ('overwrite' = 'true')"
    error: ["[DELTA_CANNOT_MODIFY_APPEND_ONLY]"]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV"
  - rows: [[1], [3]]

- name: errors/non-empty-location
  steps:
  - write: {"${table}/notes.txt": "keep"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
    error: ["[DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION]"]
  - exists: ["${table}/notes.txt"]
  - absent: ["${table}/_delta_log/*"]

- name: errors/duplicate-columns
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT, ID STRING)"
    error: ["[DELTA_DUPLICATE_COLUMNS_FOUND]"]
  - absent: ["${table}/_delta_log/*"]

- name: errors/unsupported-data-type
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT, shape POLYGON)"
    error: ["[UNSUPPORTED_DATATYPE]", POLYGON]
  - absent: ["${table}/_delta_log/*"]

- name: errors/varchar-limit
  steps:
  - write: {a.csv: "code\nåäö\n", b.csv: "code\nabcd\n"}
  - sql: "CREATE TABLE delta.`${table}` (code VARCHAR(3))"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV"
    error: ["[DELTA_EXCEED_CHAR_VARCHAR_LIMIT]", b.csv]
    commits: 0
  - sql: "COPY INTO delta.`${table}` FROM '${src}/a.csv' FILEFORMAT = CSV"
  - rows: [[åäö]]

- name: errors/explicit-identity-value
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id BIGINT GENERATED ALWAYS AS IDENTITY, v INT)"
  - sql: "INSERT INTO delta.`${table}` (id, v) VALUES (7, 1)"
    error: ["[DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED]"]
  - write: {a.csv: "id,v\n7,1\n"}
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV"
    error: ["[DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED]"]
  - rows: []

- name: errors/merge-matches-a-row-twice
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT, v INT); INSERT INTO delta.`${table}` VALUES (1, 0)"
  - sql: "MERGE INTO delta.`${table}` t USING (SELECT * FROM VALUES (1, 10), (1, 20) AS s(id, v)) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v"
    error: ["[DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE]"]
    commits: 0
  - rows: [[1, 0]]

- name: errors/version-not-found
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT); INSERT INTO delta.`${table}` VALUES (1)"
  - sql: "SELECT * FROM delta.`${table}` VERSION AS OF 2"
    error: ["[DELTA_VERSION_NOT_FOUND]"]
  - sql: "RESTORE TABLE delta.`${table}` TO VERSION AS OF 2"
    error: ["[DELTA_VERSION_NOT_FOUND]"]
    commits: 0

- name: errors/corrupt-delta-log
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - write: {a.csv: "id\n1\n", "${table}/_delta_log/00000000000000000001.json": "{\"add\": {"}
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV"
    error: ["[DELTA_LOG_UNREADABLE]"]
  - absent: ["${table}/_delta_log/00000000000000000002.json"]

- name: errors/unknown-writer-feature
  steps:
  - sql: "CREATE TABLE delta.`${table}` (id INT); INSERT INTO delta.`${table}` VALUES (1)"
  - write:
      a.csv: "id\n2\n"
      "${table}/_delta_log/00000000000000000002.json": '{"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["futureFeature"]}}'
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV"
    error: ["[DELTA_UNSUPPORTED_FEATURES_FOR_WRITE]", futureFeature]
    commits: 0
  - sql: "SELECT * FROM delta.`${table}`"
    output: [[1]]

- name: errors/expectation-violated
  steps:
  - write: {a.csv: "id\n1\n-1\n"}
  - sql: "CREATE OR REFRESH STREAMING TABLE ids (id INT, CONSTRAINT positive EXPECT (id > 0) ON VIOLATION FAIL UPDATE) AS SELECT id FROM STREAM read_files('${src}')"
    error: ["[EXPECTATION_VIOLATED]", positive]
  - write: {a.csv: "id\n1\n2\n"}
  - sql: "CREATE OR REFRESH STREAMING TABLE ids (id INT, CONSTRAINT positive EXPECT (id > 0) ON VIOLATION FAIL UPDATE) AS SELECT id FROM STREAM read_files('${src}')"
  - sql: "SELECT id FROM ids ORDER BY id"
    output: [[1], [2]]

# `badRecordsPath` is below a regular file, so it cannot be created.
- name: errors/io-error
  steps:
  - write: {a.csv: "id\n1\nx\n", "${root}/file": "content"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('badRecordsPath' = '${root}/file/bad')"
    error: ["[IO_ERROR]"]
    commits: 0

- name: errors/encryption-of-a-local-source
  steps:
  - write: {a.csv: "id\n1\n"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' WITH (ENCRYPTION (TYPE = 'AWS_SSE_C', MASTER_KEY = 'dummy-key')) FILEFORMAT = CSV"
    error: ["[COPY_INTO_ENCRYPTION_NOT_ALLOWED_ON]"]
    hides: [dummy-key]
    commits: 0

- name: errors/datetime-overflow
  steps:
  - sql: "SELECT timestampadd(YEAR, 1000000, TIMESTAMP '2026-01-01 00:00:00')"
    error: ["[DATETIME_OVERFLOW]"]

- name: errors/invalid-datetime-pattern
  steps:
  - sql: "SELECT date_format(DATE '2026-01-01', 'yyyy-jj')"
    error: ["[INVALID_DATETIME_PATTERN]", yyyy-jj]

- name: errors/scalar-subquery-with-several-rows
  steps:
  - sql: "SELECT (SELECT id FROM range(2))"
    error: ["[SCALAR_SUBQUERY_TOO_MANY_ROWS]"]
  - sql: "SELECT (SELECT id FROM range(1))"
    output: [[0]]

- name: errors/union-of-different-widths
  steps:
  - sql: "SELECT 1 UNION ALL SELECT 1, 2"
    error: ["[QUERY_FAILED]"]
