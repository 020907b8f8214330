# Statements whose result depends on how SQL is parsed.
- name: sql/default-after-a-type-with-a-comma
  steps:
  - sql: "CREATE TABLE d (m MAP<STRING,INT> DEFAULT NULL::MAP<STRING,INT>, a INT DEFAULT 1, b INT DEFAULT 2)"
  - sql: "INSERT INTO d VALUES (NULL::MAP<STRING,INT>, DEFAULT, 7), (map('k', 1)::MAP<STRING,INT>, 8, DEFAULT)"
  - sql: "SELECT a, b FROM d ORDER BY a"
    output: [[1, 7], [8, 2]]
  - sql: "UPDATE d SET m = NULL::MAP<STRING,INT>, b = DEFAULT /* the default */ WHERE a = 1"
  - sql: "MERGE INTO d USING (SELECT 9 AS a) s ON d.a = s.a WHEN NOT MATCHED THEN INSERT (m, a, b) VALUES (NULL::MAP<STRING,INT>, s.a, DEFAULT)"
  - sql: "SELECT a, b FROM d ORDER BY a"
    output: [[1, 2], [8, 2], [9, 2]]

- name: sql/default-belongs-to-the-column-that-the-value-fills
  steps:
  - sql: "CREATE TABLE d (id BIGINT GENERATED ALWAYS AS IDENTITY, a INT DEFAULT 1, b INT DEFAULT 2, c INT)"
  - sql: "INSERT INTO d VALUES (5, DEFAULT, DEFAULT); INSERT INTO d (b, a) (VALUES (6, DEFAULT))"
  - sql: "SELECT id, a, b, c FROM d ORDER BY id"
    output: [[1, 5, 2, null], [2, 1, 6, null]]
  - sql: "INSERT INTO d (a) VALUES (DEFAULT + 1)"
    error: [DEFAULT]

- name: sql/default-does-not-change-the-type-of-other-rows
  steps:
  - sql: "CREATE TABLE d (code STRING DEFAULT 0); INSERT INTO d VALUES ('007'), (DEFAULT)"
  - sql: "SELECT code FROM d ORDER BY code"
    output: [["0"], ["007"]]

- name: sql/column-named-like-a-keyword-in-dml
  steps:
  - sql: "CREATE TABLE t (`case` INT, `end` INT, `default` INT); INSERT INTO t VALUES (1, 2, 3)"
  - sql: "UPDATE t SET `end` = t.case, `case` = default + 1 WHERE t.end = 2"
  - sql: "SELECT * FROM t"
    output: [[4, 1, 3]]

- name: sql/merge-evaluates-its-source-once
  steps:
  - sql: "CREATE TABLE r AS SELECT id FROM range(20000)"
  - sql: "MERGE INTO r USING (SELECT id + if(rand() < 0.5, 0, 20000) AS id FROM range(20000)) s ON r.id = s.id WHEN MATCHED THEN UPDATE SET id = s.id WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE"
  - sql: "SELECT count(*), count(DISTINCT id % 20000) FROM r"
    output: [[20000, 20000]]

- name: sql/merge-evaluates-each-condition-once
  steps:
  - sql: "CREATE TABLE r AS SELECT id, 0 AS clause FROM range(20000)"
  - sql: "MERGE INTO r USING range(20000) s ON r.id = s.id WHEN MATCHED AND rand() < 0.5 THEN UPDATE SET clause = 1 WHEN MATCHED THEN UPDATE SET clause = 2"
    result: {num_updated_rows: 20000}
  - sql: "MERGE INTO r USING range(20000) s ON r.id = s.id AND rand() < 0.5 WHEN MATCHED THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET clause = 3"
    result: {num_affected_rows: 20000}

- name: sql/merge-has-one-current-timestamp
  steps:
  - sql: "CREATE TABLE t (id INT, at TIMESTAMP); INSERT INTO t VALUES (1, NULL)"
  - sql: "MERGE INTO t USING VALUES (1), (2) AS s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET at = now() WHEN NOT MATCHED THEN INSERT (id, at) VALUES (id, now())"
  - sql: "SELECT count(at), count(DISTINCT at) FROM t"
    output: [[2, 1]]

- name: sql/merge-evaluates-a-clause-only-for-its-rows
  steps:
  - sql: "CREATE TABLE t (id INT, v INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (NULL, 0)"
  - sql: >-
      MERGE INTO t USING VALUES (1, '10'), (2, 'delete'), (4, 'new'), (NULL, 'new') AS s(id, v) ON t.id = s.id
      WHEN MATCHED AND s.v = 'delete' THEN DELETE
      WHEN MATCHED AND s.v::INT > 0 THEN UPDATE SET t.v = s.v::INT
      WHEN NOT MATCHED THEN INSERT (id, v) VALUES (id, length(v))
      WHEN NOT MATCHED BY SOURCE AND id IS NOT NULL THEN UPDATE SET v = v - 1
    result: {num_updated_rows: 2, num_deleted_rows: 1, num_inserted_rows: 2}
  - sql: "SELECT id, v FROM t ORDER BY id, v"
    output: [[null, 0], [null, 3], [1, 10], [3, -1], [4, 3]]

- name: sql/merge-with-subqueries-and-without-a-join-key
  steps:
  - sql: "CREATE TABLE t AS SELECT id FROM range(4); CREATE TABLE allowed AS SELECT 1L AS id"
  - sql: >-
      MERGE INTO t USING range(3) s ON t.id = s.id
      WHEN MATCHED AND EXISTS (SELECT 1 FROM allowed a WHERE a.id = s.id) THEN UPDATE SET id = (SELECT max(id) + 10 FROM allowed)
      WHEN MATCHED AND s.id IN (SELECT id + 1 FROM allowed) THEN DELETE
    result: {num_updated_rows: 1, num_deleted_rows: 1}
  - sql: "MERGE INTO t USING VALUES (5), (50) AS s(id) ON t.id > s.id WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE"
  - sql: "SELECT id FROM t ORDER BY id"
    output: [[11], [50]]

- name: sql/merge-using-any-relation
  steps:
  - write: {a.csv: "id\n7\n"}
  - sql: "CREATE TABLE a AS SELECT 1 AS id; INSERT INTO a VALUES (2); CREATE TABLE b (id INT, file STRING)"
  - sql: "MERGE INTO b USING a VERSION AS OF 0 ON b.id = a.id WHEN NOT MATCHED THEN INSERT (id) VALUES (a.id)"
    result: {num_inserted_rows: 1}
  - sql: "MERGE INTO b USING a@v1 ON b.id = main.default.a.id WHEN NOT MATCHED THEN INSERT (id) VALUES (a.id)"
    result: {num_inserted_rows: 1}
  - sql: "MERGE INTO b USING read_files('src') s ON b.id = s.id WHEN NOT MATCHED THEN INSERT (id, file) VALUES (id, _metadata.file_name)"
  - sql: "SELECT * FROM b ORDER BY id"
    output: [[1, null], [2, null], [7, a.csv]]

- name: sql/dml-with-columns-named-like-internal-ones
  steps:
  - sql: "CREATE TABLE __target (id INT, __row BIGINT, __file BIGINT, __c0 INT)"
  - sql: "INSERT INTO __target VALUES (1, 2, 0, 0), (2, 0, 5, 0), (3, 1, 0, 0), (4, NULL, NULL, 0)"
  - sql: "DELETE FROM __target WHERE id = 1"
  - sql: "UPDATE __target SET __c0 = __row + 1 WHERE __file = 0"
  - sql: "MERGE INTO __target USING (SELECT 4 AS id, 9 AS __row) __source ON __target.id = __source.id WHEN MATCHED THEN UPDATE SET __row = __source.__row"
  - sql: "SELECT * FROM __target ORDER BY id"
    output: [[2, 0, 5, 0], [3, 1, 0, 2], [4, 9, null, 0]]
  - sql: "CREATE TABLE plain AS SELECT 1 AS id; SELECT __row FROM plain"
    error: [UNRESOLVED_COLUMN]
  - sql: "DELETE FROM __target WHERE EXISTS (SELECT 1 FROM plain WHERE plain.id = __row)"
  - sql: "SELECT id FROM __target ORDER BY id"
    output: [[2], [4]]

- name: sql/comment-does-not-change-a-streaming-query
  steps:
  - write: {a.json: "{\"id\":1}\n{\"id\":2}\n"}
  - sql: "CREATE STREAMING TABLE s AS SELECT id, 'read_files' AS via FROM STREAM read_files('src') WHERE id > 0 -- uses read_files\n AND id <> 1 AND 'read_files(a)' <> ''"
  - write: {b.json: "{\"id\":1}\n{\"id\":3}\n"}
  - sql: "REFRESH STREAMING TABLE s"
  - sql: "SELECT id, via FROM s ORDER BY id"
    output: [[2, read_files], [3, read_files]]

- name: sql/select-option-with-any-column-name
  steps:
  - write: {a.csv: "id,data__files,__files\n1,2,3\n"}
  - cli: [load, "${src}", "${table}", --select, "id, data__files, __files -- comment"]
  - rows: [[1, 2, 3]]

- name: sql/load-source-does-not-collide-with-a-with-query
  steps:
  - write: {a.csv: "id\n1\n"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM (WITH __files AS (SELECT 9 AS id) SELECT id::INT AS id FROM '${src}') FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"
  - rows: [[1]]

- name: sql/invalid-value-is-not-rescued-into-a-column-that-a-subquery-drops
  steps:
  - write: {a.csv: "id\n1\nmany\n"}
  - sql: "CREATE STREAMING TABLE s AS SELECT id FROM (SELECT * FROM STREAM read_files('src', schemaHints => 'id INT'))"
    status: [0, 1]
    notes: [many]

- name: sql/syntax-error-runs-no-statement-of-the-script
  steps:
  - sql: "CREATE TABLE first (id INT); SELEC 1"
    error: [PARSE_SYNTAX_ERROR]
  - sql: "CREATE TABLE first (id INT);\nSELECT 1 +"
    error: [PARSE_SYNTAX_ERROR, line 2]
  - sql: "CREATE TABLE first (id INT); DELETE FROM first WHERE id = = 1"
    error: [PARSE_SYNTAX_ERROR]
  - sql: "CREATE TABLE first (id INT); SELECT 300Y"
    error: [PARSE_SYNTAX_ERROR, 300Y]
  - sql: "CREATE TABLE first (id INT); SELECT INTERVAL 'soon'"
    error: [PARSE_SYNTAX_ERROR, soon]
  - sql: "CREATE TABLE first (id INT); GRANT SELEKT ON first TO ann"
    error: [PARSE_SYNTAX_ERROR, SELEKT]
  - sql: "SHOW TABLES"
    hides: [first]

- name: sql/truncate-commits-and-vacuum-does-not
  steps:
  - sql: "CREATE TABLE delta.`${table}` AS SELECT 1 AS id"
  - sql: "VACUUM delta.`${table}` RETAIN 0 HOURS"
    result: {num_deleted_files: 0}
    commits: 0
  - rows: [[1]]
  - sql: "TRUNCATE TABLE delta.`${table}`"
    result: {num_removed_files: 1}
    commits: 1
  - rows: []
  - exists: ["${table}/*.parquet"]
