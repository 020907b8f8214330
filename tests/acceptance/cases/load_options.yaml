# The effect of the options that select files, and of Auto Loader's options.
- name: load-options/modification-time-bounds-are-exclusive
  steps:
  - write: {a.csv: "id\n1\n", b.csv: "id\n2\n", c.csv: "id\n3\n"}
  - touch: {a.csv: "2020-01-01 00:00:00", b.csv: "2020-01-02 00:00:00", c.csv: "2020-01-03 00:00:00"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('modifiedAfter' = '2020-01-01T00:00:00', 'modifiedBefore' = '2020-01-03T00:00:00')"
  - rows: [[2]]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('modifiedBefore' = '2020-01-03T00:00:00')"
  - rows: [[1], [2]]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('modifiedAfter' = 'last week')"
    error: [INVALID_OPTION, modifiedAfter]

- name: load-options/modification-time-uses-the-time-zone
  steps:
  - write: {a.csv: "id\n1\n"}
  - touch: {a.csv: "2020-01-01 12:00:00"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('modifiedAfter' = '2020-01-01T13:00:00')"
    commits: 0
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('modifiedAfter' = '2020-01-01T13:00:00', 'timeZone' = '+02:00')"
  - rows: [[1]]

- name: load-options/file-name-pattern
  steps:
  - write: {keep-1.csv: "id\n1\n", drop-2.csv: "id\n2\n", sub/keep-3.csv: "id\n3\n", keep-4/a.csv: "id\n4\n"}
  - cli: [load, "${src}", "${table}", -o, "fileNamePattern=keep-*"]
  - rows: [[1, null], [3, null]]

- name: load-options/ignored-path-segment-regex
  steps:
  - write: {_a.csv: "id\n1\n", old_b.csv: "id\n2\n", old_dir/c.csv: "id\n3\n", d.csv: "id\n4\n"}
  - cli: [load, "${src}", "${table}", -o, "ignoredPathSegmentRegex=^old_"]
  - rows: [[1, null], [4, null]]
  - cli: [load, "${src}", "${table}", -o, "ignoredPathSegmentRegex=("]
    error: [INVALID_OPTION, ignoredPathSegmentRegex]

- name: load-options/partition-columns
  steps:
  - write: {region=eu/kind=web/a.csv: "id\n1\n"}
  - sql: "SELECT * EXCEPT (_rescued_data) FROM read_files('${src}')"
    output: [[1, eu, web]]
  - sql: "SELECT * EXCEPT (_rescued_data) FROM read_files('${src}', partitionColumns => 'kind')"
    output: [[1, web]]
  - sql: "SELECT * EXCEPT (_rescued_data) FROM read_files('${src}', partitionColumns => '')"
    output: [[1]]

- name: load-options/schema
  steps:
  - write: {a.json: '{"id": 1, "price": 2.5, "extra": "x"}'}
  - cli: [load, "${src}", "${table}", -o, "schema=price DECIMAL(4,2), id SMALLINT"]
    result: {num_rescued_rows: 1}
  - schema: ["price decimal(4,2)", id smallint, _rescued_data string]
    query: "SELECT price, id, _rescued_data LIKE '%\"extra\":\"x\"%' FROM t"
    rows: [["2.50", 1, true]]

- name: load-options/allow-overwrites
  steps:
  - write: {a.csv: "id\n1\n"}
  - cli: [load, "${src}", "${table}"]
  - write: {a.csv: "id\n22\n"}
  - cli: [load, "${src}", "${table}", -o, cloudFiles.allowOverwrites=false]
    result: {num_modified_files: 1}
    commits: 0
  - cli: [load, "${src}", "${table}", -o, cloudFiles.allowOverwrites=true]
    commits: 1
  - cli: [load, "${src}", "${table}", -o, cloudFiles.allowOverwrites=true]
    commits: 0
  - rows: [[1, null], [22, null]]

# Each file has 5 bytes, so the second file of each batch crosses the limit.
- name: load-options/max-bytes-per-trigger
  steps:
  - write: {a.csv: "id\n1\n", b.csv: "id\n2\n", c.csv: "id\n3\n", d.csv: "id\n4\n", e.csv: "id\n5\n"}
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - cli: [load, "${src}", "${table}", -o, maxBytesPerTrigger=0]
    error: [INVALID_OPTION, maxBytesPerTrigger]
  - cli: [load, "${src}", "${table}", -o, maxBytesPerTrigger=8b]
    commits: 3
  - sql: "SELECT version, count(*) FROM load_history('${table}') GROUP BY version ORDER BY version"
    output: [[1, 2], [2, 2], [3, 1]]
  - rows: [[1], [2], [3], [4], [5]]

- name: load-options/max-file-age-neither-skips-nor-forgets-files
  steps:
  - write: {old.csv: "id\n1\n", new.csv: "id\n2\n"}
  - touch: {old.csv: "2001-01-01 00:00:00"}
  - cli: [load, "${src}", "${table}", -o, "maxFileAge=1 second"]
    notes: ["note:", maxFileAge]
  - cli: [load, "${src}", "${table}", -o, "maxFileAge=1 second"]
    commits: 0
  - rows: [[1, null], [2, null]]

- name: load-options/listing-options-do-not-skip-files
  steps:
  - write: {z.csv: "id\n1\n"}
  - cli: [load, "${src}", "${table}"]
  - write: {b.csv: "id\n2\n"}
  - cli: [load, "${src}", "${table}", -o, useIncrementalListing=true]
    notes: ["note:"]
    result: {num_loaded_files: 1}
  - write: {a.csv: "id\n3\n"}
  - cli: [load, "${src}", "${table}", -o, listOnStart=false]
    notes: ["note:"]
  - rows: [[1, null], [2, null], [3, null]]

- name: load-options/validate-options-cannot-disable-validation
  steps:
  - write: {a.csv: "id\n1\n"}
  - cli: [load, "${src}", "${table}", -o, validateOptions=false, -o, heder=true]
    error: [UNKNOWN_OPTION, heder, header]
  - cli: [load, "${src}", "${table}", -o, validateOptions=false]
    notes: ["note:"]
  - rows: [[1, null]]

- name: load-options/use-strict-globber
  steps:
  - write: {x/a.csv: "id\n1\n", x/y/b.csv: "id\n2\n"}
  - cli: [load, "${src}/*/*.csv", "${table}", -o, useStrictGlobber=false]
    error: [INVALID_OPTION, useStrictGlobber]
  - cli: [load, "${src}/*/*.csv", "${table}", -o, useStrictGlobber=true]
  - rows: [[1, null]]

- name: load-options/databricks-services-are-rejected
  steps:
  - write: {a.csv: "id\n1\n"}
  - cli: [load, "${src}", "${table}", -o, useManagedFileEvents=true]
    error: [INVALID_OPTION, useManagedFileEvents]
  - cli: [load, "${src}", "${table}", -o, databricks.serviceCredential=name]
    error: [UNSUPPORTED_FEATURE, databricks.serviceCredential]
  - absent: ["${table}"]
  - cli: [load, "${src}", "${table}", -o, useManagedFileEvents=false]
  - rows: [[1, null]]

- name: load-options/by-position-ignores-header-names
  steps:
  - write: {a.csv: "b,a\n1,2\n"}
  - sql: "CREATE TABLE delta.`${table}` (a INT, b INT)"
  - sql: "COPY INTO delta.`${table}` BY POSITION FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"
  - rows: [[1, 2]]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV COPY_OPTIONS ('force' = 'true')"
  - rows: [[1, 2], [2, 1]]

- name: load-options/by-position-ignores-select-aliases
  steps:
  - write: {a.json: '{"x": 1, "y": 2}'}
  - sql: "CREATE TABLE delta.`${table}` (a BIGINT, b BIGINT)"
  - sql: "COPY INTO delta.`${table}` BY POSITION FROM (SELECT x FROM '${src}') FILEFORMAT = JSON"
    error: [COPY_INTO_COLUMN_ARITY_MISMATCH]
  - sql: "COPY INTO delta.`${table}` BY POSITION FROM (SELECT x AS b, y AS a FROM '${src}') FILEFORMAT = JSON"
  - rows: [[1, 2]]
