# The effect of each reader option. Where possible, a case also reads the same file without the option.
- name: reader-options/charset
  steps:
  - write:
      a.csv: {base64: aWQsY2l0eQoxLE1hbG32Cg==}
  - sql: "CREATE TABLE delta.`${table}` (id INT, city STRING)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV"
    error: [FAILED_READ_FILE, a.csv]
    commits: 0
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('charset' = 'ISO-8859-1')"
  - rows: [[1, Malmö]]

- name: reader-options/headers
  steps:
  - write:
      a.csv: "name\nAda\n"
  - sql: "SELECT _c0 FROM read_files('${src}', headers => false) ORDER BY 1"
    output: [[Ada], [name]]
  - sql: "SELECT name FROM read_files('${src}', headers => true)"
    output: [[Ada]]

- name: reader-options/case-sensitivity
  steps:
  - write:
      a.json: '{"ID": 1}'
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('readerCaseSensitive' = 'true')"
    error: [INVALID_OPTION, CaseSensitive]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('parserCaseSensitive' = 'true')"
    error: [INVALID_OPTION, CaseSensitive]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('readerCaseSensitive' = 'false')"
  - rows: [[1]]

- name: reader-options/single-variant-column
  steps:
  - write:
      a.json: "{\"id\": 1, \"tags\": [\"x\", \"y\"]}\n{\"id\": 2, \"extra\": true}\n"
      b.csv: "id,name\n3,Ada\n"
      c.xml: "<rows><row><id>4</id><name>Alan</name></row></rows>"
  - sql: "CREATE TABLE events (v VARIANT)"
  - sql: "COPY INTO events FROM '${src}/a.json' FILEFORMAT = JSON FORMAT_OPTIONS ('singleVariantColumn' = 'v')"
  - sql: "COPY INTO events FROM '${src}/b.csv' FILEFORMAT = CSV FORMAT_OPTIONS ('singleVariantColumn' = 'v', 'header' = 'true')"
  - sql: "COPY INTO events FROM '${src}/c.xml' FILEFORMAT = XML FORMAT_OPTIONS ('singleVariantColumn' = 'v', 'rowTag' = 'row')"
  - sql: "SELECT v:id::INT AS id, v:tags[1]::STRING AS tag, v:extra::BOOLEAN AS extra, v:name::STRING AS name FROM events ORDER BY id"
    output: [[1, y, null, null], [2, null, true, null], [3, null, null, Ada], [4, null, null, Alan]]

- name: reader-options/timestamp-ntz-format
  steps:
  - write:
      a.csv: "zoned,local\n2026.03.04 10:00,03/04/2026 11:30\n"
  - sql: "CREATE TABLE delta.`${table}` (zoned TIMESTAMP, local TIMESTAMP_NTZ)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('timestampFormat' = 'yyyy.MM.dd HH:mm')"
    error: [CAST_INVALID_INPUT, local]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('timestampFormat' = 'yyyy.MM.dd HH:mm', 'timestampNTZFormat' = 'dd/MM/yyyy HH:mm', 'timeZone' = '+02:00')"
  - rows: [["2026-03-04 08:00:00", "2026-04-03 11:30:00"]]

- name: reader-options/sampling-ratio-does-not-limit-inference
  steps:
  - write:
      a.csv: {repeat: [["n\n", 1], ["1\n", 5000], ["2.5\n", 1]]}
  - cli: [load, "${src}", "${table}", -o, samplingRatio=0.001]
    notes: ["note:", samplingRatio]
    result: {num_rescued_rows: 0}
  - schema: [n double, _rescued_data string]
    query: "SELECT count(*), max(n) FROM t"
    rows: [[5001, 2.5]]

- name: reader-options/char-to-escape-quote-escaping
  steps:
  - write:
      a.csv: "id,v\n1,\"a~\"b\"\n2,\"c^~\"\n"
  - sql: "CREATE TABLE delta.`${table}` (id INT, v STRING)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('escape' = '~')"
    error: [MALFORMED_RECORD_IN_PARSING]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('escape' = '~', 'charToEscapeQuoteEscaping' = '^')"
  - rows: [[1, 'a"b'], [2, "c~"]]

- name: reader-options/infinity
  steps:
  - write:
      a.csv: "id,v\n1,high\n2,low\n3,1.5\n"
  - sql: "CREATE TABLE delta.`${table}` (id INT, v DOUBLE)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('negativeInf' = 'low')"
    error: [CAST_INVALID_INPUT, high]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('positiveInf' = 'high', 'negativeInf' = 'low')"
  - rows: [[1, inf], [2, -inf], [3, 1.5]]

- name: reader-options/enforce-schema
  steps:
  - write:
      a.csv: "b,a\n2,1\n"
  - sql: "CREATE TABLE delta.`${table}` (a INT, b INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('enforceSchema' = 'true')"
    error: [INVALID_OPTION, enforceSchema]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('enforceSchema' = 'false')"
  - rows: [[1, 2]]

- name: reader-options/unescaped-quote-handling
  steps:
  - write:
      a.csv: "a,b,c\n1,\"x \"y\" z\",end\n"
  - sql: "SELECT a, b, c FROM read_files('${src}', mode => 'FAILFAST', unescapedQuoteHandling => 'RAISE_ERROR')"
    error: [MALFORMED_RECORD_IN_PARSING]
  - sql: "SELECT a, b, c FROM read_files('${src}', unescapedQuoteHandling => 'STOP_AT_CLOSING_QUOTE')"
    output: [[1, 'x "y" z', end]]
  - sql: "SELECT a, b, c FROM read_files('${src}', unescapedQuoteHandling => 'STOP_AT_DELIMITER')"
    output: [[1, '"x "y" z"', end]]
  - sql: "SELECT a, b, c FROM read_files('${src}', unescapedQuoteHandling => 'SKIP_VALUE')"
    output: [[1, null, end]]

- name: reader-options/unescaped-quote-after-a-quoted-separator
  steps:
  - write:
      a.csv: "\"x,y\"z,end\n"
  - sql: "SELECT * EXCEPT (_rescued_data) FROM read_files('${src}', header => false, unescapedQuoteHandling => 'STOP_AT_DELIMITER')"
    output: [['"x,y"z', end]]
  - sql: "SELECT * EXCEPT (_rescued_data) FROM read_files('${src}', header => false, unescapedQuoteHandling => 'BACK_TO_DELIMITER')"
    output: [['"x', 'y"z', end]]

- name: reader-options/max-columns-fails-instead-of-dropping-a-wide-record
  steps:
  - write:
      a.csv: "a,b\n1,2\n3,4,5,6,7,8\n"
  - sql: "CREATE TABLE delta.`${table}` (a INT, b INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('mode' = 'DROPMALFORMED', 'maxColumns' = '5')"
    error: [LIMIT_EXCEEDED, maxColumns]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('mode' = 'DROPMALFORMED', 'maxColumns' = '6')"
  - rows: [[1, 2]]

- name: reader-options/max-columns-applies-to-records-as-wide-as-the-header
  steps:
  - write:
      a.csv: "a,b,c\n1,2,3\n"
  - sql: "SELECT * FROM read_files('${src}', maxColumns => 2)"
    error: [LIMIT_EXCEEDED, maxColumns]

- name: reader-options/warning-names-the-given-option
  steps:
  - write:
      a.csv: "a\n1\n"
  - cli: [load, "${src}", "${table}", -o, quoteAll=true, -o, listOnStart=true]
    notes: [quoteAll, listOnStart]
    hides: [inputBufferSize, useIncrementalListing]

- name: reader-options/max-chars-per-column-counts-characters
  steps:
  - write:
      a.csv: "v\nåäöü\n"
  - sql: "CREATE TABLE delta.`${table}` (v STRING)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('maxCharsPerColumn' = '3')"
    error: [LIMIT_EXCEEDED]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('maxCharsPerColumn' = '4')"
  - rows: [[åäöü]]

- name: reader-options/max-string-len-counts-characters
  steps:
  - write:
      a.json: '{"v": "åäöü"}'
  - sql: "CREATE TABLE delta.`${table}` (v STRING)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('maxStringLen' = '3')"
    error: [LIMIT_EXCEEDED]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('maxStringLen' = '4')"
  - rows: [[åäöü]]

- name: reader-options/max-nesting-depth
  steps:
  - write:
      a.json: '{"a": {"b": {"c": 1}}}'
  - sql: "CREATE TABLE delta.`${table}` (a STRUCT<b: STRUCT<c: INT>>)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('maxNestingDepth' = '2')"
    error: [LIMIT_EXCEEDED, maxNestingDepth]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('maxNestingDepth' = '3')"
  - rows: [[{b: {c: 1}}]]

- name: reader-options/max-num-len
  steps:
  - write:
      a.json: '{"n": 123456}'
  - sql: "CREATE TABLE delta.`${table}` (n INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('maxNumLen' = '5')"
    error: [LIMIT_EXCEEDED]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('maxNumLen' = '6')"
  - rows: [[123456]]

- name: reader-options/fail-on-unknown-fields-overrides-schema-evolution
  steps:
  - write:
      a.json: '{"id": 1, "extra": 2}'
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('failOnUnknownFields' = 'true') COPY_OPTIONS ('mergeSchema' = 'true')"
    error: [UNKNOWN_FIELD_EXCEPTION, extra]
    commits: 0
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('failOnUnknownFields' = 'false') COPY_OPTIONS ('mergeSchema' = 'true')"
  - rows: [[1, 2]]

- name: reader-options/fail-on-widened-fields
  steps:
  - write:
      a.csv: "id\n3000000000\n"
  - sql: "CREATE TABLE delta.`${table}` (id INT)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('failOnWidenedFields' = 'true')"
    error: [INVALID_OPTION, failOnWidenedFields]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('failOnWidenedFields' = 'false') COPY_OPTIONS ('mergeSchema' = 'true')"
    error: [CAST_OVERFLOW]
  - schema: [id int]
    rows: []

- name: reader-options/date-time-parsing-fallback
  steps:
  - write:
      a.csv: "day\n2026-03-04\n"
  - sql: "CREATE TABLE delta.`${table}` (day DATE)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('enableDateTimeParsingFallback' = 'true')"
    error: [INVALID_OPTION, enableDateTimeParsingFallback]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = CSV FORMAT_OPTIONS ('enableDateTimeParsingFallback' = 'false', 'dateFormat' = 'dd/MM/yyyy')"
    error: [CAST_INVALID_INPUT]
  - rows: []

- name: reader-options/backslash-escaping-any-character
  steps:
  - write:
      a.json: '{"v": "a\qb"}'
  - sql: "CREATE TABLE delta.`${table}` (v STRING)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON"
    error: [MALFORMED_RECORD_IN_PARSING]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('allowBackslashEscapingAnyCharacter' = 'true')"
  - rows: [[aqb]]

- name: reader-options/unquoted-control-chars
  steps:
  - write:
      a.json: "{\"v\": \"a\tb\"}"
  - sql: "CREATE TABLE delta.`${table}` (v STRING)"
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON"
    error: [MALFORMED_RECORD_IN_PARSING]
  - sql: "COPY INTO delta.`${table}` FROM '${src}' FILEFORMAT = JSON FORMAT_OPTIONS ('allowUnquotedControlChars' = 'true')"
  - rows: [["a\tb"]]

- name: reader-options/exclude-attribute
  steps:
  - write:
      a.xml: '<rows><row id="1"><price unit="EUR">9.5</price></row></rows>'
  - sql: "SELECT _id, price._unit, price._VALUE FROM read_files('${src}', rowTag => 'row')"
    output: [[1, EUR, 9.5]]
  - cli: [load, "${src}", "${table}", -o, rowTag=row, -o, excludeAttribute=true]
  - schema: [price double, _rescued_data string]
    rows: [[9.5, null]]

- name: reader-options/ignore-surrounding-spaces
  steps:
  - write:
      a.xml: "<rows><row><v>  a b </v></row></rows>"
  - sql: "SELECT v FROM read_files('${src}', rowTag => 'row')"
    output: [[a b]]
  - sql: "SELECT v FROM read_files('${src}', rowTag => 'row', ignoreSurroundingSpaces => false)"
    output: [["  a b "]]

- name: reader-options/ignore-namespace
  steps:
  - write:
      a.xml: '<rows xmlns:p="urn:p"><row p:id="1"><p:name>Ada</p:name></row></rows>'
  - sql: "SELECT `_p:id`, `p:name` FROM read_files('${src}', rowTag => 'row')"
    output: [[1, Ada]]
  - cli: [load, "${src}", "${table}", -o, rowTag=row, -o, ignoreNamespace=true]
  - schema: [_id bigint, name string, _rescued_data string]
    rows: [[1, Ada, null]]

# The files store the day that is 1000-01-06 in the Gregorian calendar and 1000-01-01 in the Julian calendar.
- name: reader-options/datetime-rebase-mode
  steps:
  - write:
      a.parquet: {base64: UEFSMRUGFQwVDFwVAhUAFQIVABUEFQASHAAAAAIBGJj6/xUEGSw1ABgGc2NoZW1hFQIAFQIlAhgDZGF5JQxMbAAAABYCGRwZHCYAHBUCGSUGABkYA2RheRUAFgIWPBY8JghJHBUAFQAVAgA8KQYZJgACAAAAFjwWAiYIFjwAKCBwYXJxdWV0LWNwcC1hcnJvdyB2ZXJzaW9uIDI3LjAuMBkcHAAAAIQAAABQQVIx}
      a.avro: {base64: T2JqAQQUYXZyby5jb2RlYwhudWxsFmF2cm8uc2NoZW1h2AF7InR5cGUiOiAicmVjb3JkIiwgIm5hbWUiOiAiciIsICJmaWVsZHMiOiBbeyJuYW1lIjogImRheSIsICJ0eXBlIjogeyJ0eXBlIjogImludCIsICJsb2dpY2FsVHlwZSI6ICJkYXRlIn19XX0AMDEyMzQ1Njc4OWFiY2RlZgIGz58rMDEyMzQ1Njc4OWFiY2RlZg==}
  - sql: "SELECT day FROM read_files('${src}/a.parquet')"
    output: [["1000-01-06"]]
  - sql: "SELECT day FROM read_files('${src}/a.parquet', datetimeRebaseMode => 'LEGACY')"
    output: [["1000-01-01"]]
  - sql: "SELECT day FROM read_files('${src}/a.parquet', datetimeRebaseMode => 'EXCEPTION')"
    error: [RebaseMode]
  - sql: "SELECT day FROM read_files('${src}/a.avro', datetimeRebaseMode => 'CORRECTED')"
    output: [["1000-01-06"]]
  - sql: "SELECT day FROM read_files('${src}/a.avro', datetimeRebaseMode => 'LEGACY')"
    output: [["1000-01-01"]]
  - sql: "SELECT day FROM read_files('${src}/a.avro', datetimeRebaseMode => 'EXCEPTION')"
    error: [RebaseMode]

- name: reader-options/int96-rebase-mode
  steps:
  - write:
      a.parquet: {base64: UEFSMRUGFRwVHFwVAhUAFQIVABUEFQASHAAAAAIBAICnSEonAACk1R8AFQQZLDUAGAZzY2hlbWEVAgAVBiUCGAJ0cwAWAhkcGRwmABwVBhklBgAZGAJ0cxUAFgIWTBZMJghJHBUAFQAVAgA8KQYZJgACAAAAFkwWAiYIFkwAKCBwYXJxdWV0LWNwcC1hcnJvdyB2ZXJzaW9uIDI3LjAuMBkcHAAAAHwAAABQQVIx}
  - sql: "SELECT ts::STRING FROM read_files('${src}', datetimeRebaseMode => 'LEGACY')"
    output: [["1000-01-06 12:00:00"]]
  - sql: "SELECT ts::STRING FROM read_files('${src}', int96RebaseMode => 'LEGACY')"
    output: [["1000-01-01 12:00:00"]]
  - sql: "SELECT ts::STRING FROM read_files('${src}', int96RebaseMode => 'EXCEPTION')"
    error: [RebaseMode]

# The file has one field, `v`, a union of int and string, with the values 7 and "x".
- name: reader-options/avro-union-member-names
  steps:
  - write:
      a.avro: {base64: T2JqAQQUYXZyby5jb2RlYwhudWxsFmF2cm8uc2NoZW1hqgF7InR5cGUiOiAicmVjb3JkIiwgIm5hbWUiOiAiciIsICJmaWVsZHMiOiBbeyJuYW1lIjogInYiLCAidHlwZSI6IFsiaW50IiwgInN0cmluZyJdfV19ADAxMjM0NTY3ODlhYmNkZWYECgAOAgJ4MDEyMzQ1Njc4OWFiY2RlZg==}
  - sql: "SELECT v FROM read_files('${src}')"
    output: [[{member0: 7, member1: null}], [{member0: null, member1: x}]]
  - sql: "SELECT v FROM read_files('${src}', enableStableIdentifiersForUnionType => true)"
    output: [[{member_int: 7, member_string: null}], [{member_int: null, member_string: x}]]
  - sql: "SELECT v FROM read_files('${src}', enableStableIdentifiersForUnionType => true, stableIdentifierPrefixForUnionType => 'as_')"
    output: [[{as_int: 7, as_string: null}], [{as_int: null, as_string: x}]]

- name: reader-options/unsupported-options-are-rejected
  steps:
  - write:
      a.csv: "id\n1\n"
      a.json: '{"id": 1}'
      a.xml: "<rows><row><id>1</id></row></rows>"
      a.avro: {base64: T2JqAQQUYXZyby5jb2RlYwhudWxsFmF2cm8uc2NoZW1hqgF7InR5cGUiOiAicmVjb3JkIiwgIm5hbWUiOiAiciIsICJmaWVsZHMiOiBbeyJuYW1lIjogInYiLCAidHlwZSI6IFsiaW50IiwgInN0cmluZyJdfV19ADAxMjM0NTY3ODlhYmNkZWYECgAOAgJ4MDEyMzQ1Njc4OWFiY2RlZg==}
  - sql: "SELECT * FROM read_files('${src}/a.csv', timeFormat => 'HH:mm')"
    error: [UNSUPPORTED_FEATURE, timeFormat]
  - sql: "SELECT * FROM read_files('${src}/a.json', alternateVariantEncoding => 'Z85')"
    error: [UNSUPPORTED_FEATURE, alternateVariantEncoding]
  - sql: "SELECT * FROM read_files('${src}/a.xml', rowTag => 'row', rowValidationXSDPath => 'row.xsd')"
    error: [UNSUPPORTED_FEATURE, rowValidationXSDPath]
  - sql: "SELECT * FROM read_files('${src}/a.xml', rowTag => 'row', wildcardColName => 'any')"
    error: [UNSUPPORTED_FEATURE, wildcardColName]
  - sql: "SELECT * FROM read_files('${src}/a.avro', avroSchema => '{}')"
    error: [UNSUPPORTED_FEATURE, avroSchema]
  - sql: "SELECT * FROM read_files('${src}/a.avro', recursiveFieldMaxDepth => 2)"
    error: [UNSUPPORTED_FEATURE, recursiveFieldMaxDepth]

- name: reader-options/ignored-options-warn-and-keep-the-rows
  steps:
  - write:
      a.csv: "id\n1\n"
      a.json: '{"id": 1}'
      a.xml: "<rows><row><id>1</id></row></rows>"
      a.avro: {base64: T2JqAQQUYXZyby5jb2RlYwhudWxsFmF2cm8uc2NoZW1hqgF7InR5cGUiOiAicmVjb3JkIiwgIm5hbWUiOiAiciIsICJmaWVsZHMiOiBbeyJuYW1lIjogInYiLCAidHlwZSI6IFsiaW50IiwgInN0cmluZyJdfV19ADAxMjM0NTY3ODlhYmNkZWYECgAOAgJ4MDEyMzQ1Njc4OWFiY2RlZg==}
  - {cli: [load, "${src}/a.csv", "${table}", -o, force=true, -o, extension=tsv], notes: ["note:"]}
  - {cli: [load, "${src}/a.csv", "${table}", -o, force=true, -o, escapeQuotes=false], notes: ["note:"]}
  - {cli: [load, "${src}/a.csv", "${table}", -o, force=true, -o, quoteAll=true], notes: ["note:"]}
  - {cli: [load, "${src}/a.csv", "${table}", -o, force=true, -o, compression=gzip], notes: ["note:"]}
  - {cli: [load, "${src}/a.json", "${table}", -o, force=true, -o, upgradeExceptionAsBadRecord=true], notes: ["note:"]}
  - {cli: [load, "${src}/a.xml", "${table}", -o, force=true, -o, rowTag=row, -o, useLegacyXMLParser=true], notes: ["note:"]}
  - {cli: [load, "${src}/a.xml", "${table}", -o, force=true, -o, rowTag=row, -o, rootTag=other], notes: ["note:"]}
  - {cli: [load, "${src}/a.xml", "${table}", -o, force=true, -o, rowTag=row, -o, declaration=none], notes: ["note:"]}
  - {cli: [load, "${src}/a.xml", "${table}", -o, force=true, -o, rowTag=row, -o, arrayElementName=id], notes: ["note:"]}
  - {cli: [load, "${src}/a.xml", "${table}", -o, force=true, -o, rowTag=row, -o, validateName=false], notes: ["note:"]}
  - query: "SELECT id, count(*) FROM t GROUP BY id"
    rows: [[1, 10]]
  - {cli: [load, "${src}/a.avro", "${root}/avro", -o, avroSchemaEvolutionMode=restart], notes: ["note:"]}
  - table: "${root}/avro"
    query: "SELECT v FROM t"
    rows: [[{member0: 7, member1: null}], [{member0: null, member1: x}]]

- name: reader-options/read-files-warns-about-an-ignored-option
  steps:
  - write:
      a.csv: "id\n1\n"
  - sql: "SELECT id FROM read_files('${src}', samplingRatio => 1)"
    notes: ["note:", samplingRatio]

- name: reader-options/read-files-warns-about-a-detected-separator-when-it-writes
  steps:
  - write:
      a.csv: "id;name\n1;x\n"
  - sql: "CREATE TABLE delta.`${table}` AS SELECT id, name FROM read_files('${src}')"
    notes: ["note:", separator, a.csv]
