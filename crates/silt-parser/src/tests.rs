use silt_types::{Error, ErrorClass};

use crate::ast::*;
use crate::{
    LoadQuery, Parameter, is_script_complete, parse_expression, parse_query, parse_script,
    redact_secrets,
};

fn parse_with_parameters(sql: &str, parameters: &[Parameter]) -> ScriptStatement {
    let mut statements = parse_script(sql, parameters, |_| Ok(())).unwrap();
    assert_eq!(statements.len(), 1, "{sql}");
    statements.remove(0)
}

fn parse_statement(sql: &str) -> Statement {
    parse_with_parameters(sql, &[]).statement
}

fn get_script_error(sql: &str) -> Error {
    parse_script(sql, &[], |_| Ok(()))
        .err()
        .unwrap_or_else(|| panic!("no error for {sql}"))
}

fn create_parameter(name: &str, value: Option<&str>, type_name: Option<&str>) -> Parameter {
    Parameter {
        name: name.into(),
        value: value.map(Into::into),
        ty: type_name.map(Into::into),
    }
}

fn parse_dml(sql: &str) -> DmlStatement {
    let Statement::Dml(statement) = parse_statement(sql) else {
        panic!("not DML: {sql}")
    };
    *statement
}

#[test]
fn operators_follow_spark_precedence() {
    let equivalents = [
        ("1 + 2 * 3", "1 + (2 * 3)"),
        ("1 - 2 - 3", "(1 - 2) - 3"),
        ("a OR b AND NOT c = d", "a OR (b AND (NOT (c = d)))"),
        ("a BETWEEN 1 AND 2 AND b", "(a BETWEEN 1 AND 2) AND b"),
        ("-a::INT", "-(CAST(a AS INT))"),
        ("a || b || c", "concat(a, b, c)"),
        ("a IS NOT DISTINCT FROM b", "a <=> b"),
        ("trim(LEADING 'x' FROM a)", "ltrim('x', a)"),
        (
            "date_add(day, a::MAP<INT, INT>[0])",
            "`date_add`(day, CAST(a AS MAP<INT, INT>)[0])",
        ),
    ];
    for (sql, equivalent) in equivalents {
        assert_eq!(
            parse_expression(sql).unwrap(),
            parse_expression(equivalent).unwrap(),
            "{sql}"
        );
    }
}

#[test]
fn script_is_split_only_at_statement_boundaries() {
    let script = ";SELECT ';' -- ;\n; /* ; */ COPY INTO t FROM 'a' FILEFORMAT = CSV SELECT `;`;;";
    let sources: Vec<_> = parse_script(script, &[], |_| Ok(()))
        .unwrap()
        .into_iter()
        .map(|parsed| parsed.sql)
        .collect();
    assert_eq!(
        sources,
        [
            "SELECT ';'",
            "COPY INTO t FROM 'a' FILEFORMAT = CSV",
            "SELECT `;`"
        ]
    );
}

#[test]
fn syntax_error_is_found_in_every_nested_position() {
    let statements = [
        "SELEC 1",
        "SELECT 1 +",
        "SELECT 'unclosed",
        "SELECT :missing",
        "INSERT INTO t VALUES (1,)",
        "UPDATE t SET a = WHERE b",
        "DELETE FROM t WHERE a b",
        "MERGE INTO t USING s ON WHEN MATCHED THEN DELETE",
        "MERGE INTO t USING s ON a WHEN NOT MATCHED THEN INSERT (a, b) VALUES (1)",
        "CREATE TABLE t (a INT DEFAULT 1 +)",
        "CREATE TABLE t (a INT, CONSTRAINT c CHECK (a >))",
        "CREATE TABLE t AS SELECT FROM u",
        "CREATE TABLE t (a INT, b INT) PARTITIONED BY (a) CLUSTER BY (b)",
        "COPY INTO t FROM (SELECT a, FROM 'in') FILEFORMAT = CSV",
        "COPY INTO t FROM (SELECT 1) FILEFORMAT = CSV",
        "CREATE STREAMING TABLE s AS SELECT * FROM STREAM read_files('in') WHERE",
        "OPTIMIZE t WHERE a =",
        "RESTORE t TO TIMESTAMP AS OF (",
    ];
    for sql in statements {
        let error = get_script_error(&format!("SELECT 1;\n{sql}"));
        assert_eq!(
            (error.class(), error.line()),
            (ErrorClass::Syntax, Some(2)),
            "{sql}: {error}"
        );
    }
}

#[test]
fn literal_validator_error_has_the_line_of_the_literal() {
    let reject_intervals = |literal: &Literal| match literal {
        Literal::Interval(source) => Err(Error::new(ErrorClass::Syntax, source)),
        _ => Ok(()),
    };
    let error = parse_script(
        "SELECT 1;\nSELECT INTERVAL -1 DAY '2' hours",
        &[],
        reject_intervals,
    )
    .err()
    .unwrap();
    assert_eq!((error.message(), error.line()), ("-1 DAY 2 hours", Some(2)));
}

#[test]
fn error_does_not_contain_a_secret() {
    for sql in [
        "LIST 'a' WITH (CREDENTIAL (KEY = 'hush' hush))",
        "SELECT 1 AS 'hush'",
        "SELECT 'hush",
    ] {
        assert!(!get_script_error(sql).to_string().contains("hush"), "{sql}");
    }
}

#[test]
fn default_is_a_node_only_in_values_and_assignments() {
    let sql =
        "INSERT INTO t VALUES (NULL::MAP<STRING,INT>, DEFAULT, `default`, (SELECT default FROM u))";
    let Statement::Insert(insert) = parse_statement(sql) else {
        panic!("not INSERT")
    };
    let row = &insert.query.as_values().unwrap()[0];
    assert_eq!(row[1..3], [Expr::Default, Expr::Name("default".into())]);
    assert_eq!(
        row[3],
        parse_expression("(SELECT `default` FROM u)").unwrap()
    );

    let update =
        parse_dml("UPDATE t SET m = NULL::MAP<STRING,INT>, t.a = default, b = default + 1");
    let DmlAction::Assign(assignments) = &update.clauses[0].action else {
        panic!("no assignments")
    };
    assert_eq!(
        assignments[1],
        Assignment {
            column: vec!["t".into(), "a".into()],
            value: Expr::Default
        }
    );
    assert_eq!(
        assignments[2].value,
        parse_expression("`default` + 1").unwrap()
    );
}

#[test]
fn merge_source_is_any_table_of_a_from_clause() {
    for source in [
        "a VERSION AS OF 0",
        "a@v1 s",
        "(SELECT 1 AS id)",
        "VALUES (1) AS s(id)",
        "read_files('in') s",
    ] {
        let merge = parse_dml(&format!(
            "MERGE INTO c.s.t USING {source} ON CASE WHEN a THEN b END \
             WHEN MATCHED AND CASE WHEN c THEN d END THEN UPDATE SET * WHEN NOT MATCHED BY SOURCE THEN DELETE"
        ));
        let DmlOperation::Merge {
            source: actual,
            condition,
        } = merge.operation
        else {
            panic!("not MERGE")
        };
        let QueryBody::Select(expected) = parse_query(&format!("SELECT * FROM {source}"))
            .unwrap()
            .body
        else {
            panic!("not SELECT")
        };
        assert_eq!(*actual, expected.from[0]);
        assert_eq!(
            (merge.alias.as_str(), condition.sql.as_str()),
            ("t", "CASE WHEN a THEN b END")
        );
        let kinds: Vec<_> = merge.clauses.iter().map(|clause| clause.kind).collect();
        assert_eq!(kinds, [ClauseKind::Matched, ClauseKind::NotMatchedBySource]);
    }
}

#[test]
fn stored_expression_has_its_source_with_parameters_printed() {
    let parameters = [
        create_parameter("text", Some("it's"), None),
        create_parameter("low", Some("-1"), Some("BIGINT")),
    ];
    let sql = "CREATE TABLE t (m MAP<INT,INT> DEFAULT NULL::MAP<INT, INT> /* none */ NOT NULL, s STRING DEFAULT :text, \
               CONSTRAINT c CHECK ( IDENTIFIER('a') > :low -- comment\n), PRIMARY KEY (a, b) NOT ENFORCED)";
    let Statement::CreateTable(create) = parse_with_parameters(sql, &parameters).statement else {
        panic!("not CREATE TABLE")
    };
    let defaults: Vec<_> = create
        .columns
        .iter()
        .map(|column| column.default.as_ref().unwrap().sql.as_str())
        .collect();
    assert_eq!(defaults, ["NULL::MAP<INT, INT>", r"'it\'s'"]);
    assert!(!create.columns[0].column.nullable);
    assert_eq!(create.checks[0].1.sql, "`a` > CAST('-1' AS BIGINT)");
}

#[test]
fn parameter_is_a_value_and_never_syntax() {
    let parameters = [create_parameter("a", Some("1'; DROP TABLE t; --"), None)];
    let sql = "SELECT :a, j:a, ':a'";
    let Statement::Query(query) = parse_with_parameters(sql, &parameters).statement else {
        panic!("not a query")
    };
    let QueryBody::Select(select) = query.body else {
        panic!("not SELECT")
    };
    let expected = [
        Expr::Parameter(Box::new(Expr::new_string("1'; DROP TABLE t; --"))),
        Expr::JsonPath(
            Box::new(Expr::Name("j".into())),
            vec![JsonPathStep::Field("a".into())],
        ),
        Expr::new_string(":a"),
    ];
    assert_eq!(select.items, expected);

    let error = parse_script("DROP TABLE IDENTIFIER(:a)", &parameters, |_| Ok(()))
        .err()
        .unwrap();
    assert_eq!(error.class(), ErrorClass::Syntax);
}

#[test]
fn parameter_is_accepted_as_a_statement_argument() {
    let parameters = [
        create_parameter("table", Some("s.`a b`"), None),
        create_parameter("path", Some("in"), None),
        create_parameter("rows", Some("5"), Some("INT")),
        create_parameter("flag", Some("TRUE"), Some("BOOLEAN")),
    ];
    let sql = "COPY INTO IDENTIFIER(:table) FROM :path FILEFORMAT = CSV VALIDATE :rows ROWS FORMAT_OPTIONS (header=:flag)";
    let Statement::CopyInto(copy) = parse_with_parameters(sql, &parameters).statement else {
        panic!("not COPY INTO")
    };
    assert_eq!(
        copy.target,
        TableName::Named(vec!["s".into(), "a b".into()])
    );
    assert_eq!(copy.source.path, "in");
    assert_eq!(copy.validation, Some(ValidateClause { row_limit: Some(5) }));
    assert_eq!(
        copy.format_options,
        [("header".to_owned(), "true".to_owned())]
    );
}

#[test]
fn table_name_is_a_path_only_after_the_delta_prefix() {
    let cases = [
        ("delta.`a b`", TableName::Path("a b".into())),
        ("DELTA./tmp/t-1", TableName::Path("/tmp/t-1".into())),
        ("IDENTIFIER('delta.`./t`')", TableName::Path("./t".into())),
        (
            "delta.`s`.t",
            TableName::Named(vec!["delta".into(), "s".into(), "t".into()]),
        ),
        ("delta", TableName::Named(vec!["delta".into()])),
        (
            "2024.1d",
            TableName::Named(vec!["2024".into(), "1d".into()]),
        ),
    ];
    for (sql, expected) in cases {
        assert_eq!(crate::parse_table_name(sql).unwrap(), expected, "{sql}");
    }
}

#[test]
fn load_source_is_found_only_in_a_from_clause() {
    let sql = "COPY INTO t FROM (SELECT trim(BOTH 'x' FROM 'y'), a IS DISTINCT FROM 'z' \
               FROM 'in' WITH (CREDENTIAL c) f WHERE f.a > 0) FILEFORMAT = CSV";
    let Statement::CopyInto(copy) = parse_statement(sql) else {
        panic!("not COPY INTO")
    };
    assert_eq!(
        (
            copy.source.path.as_str(),
            copy.source.credential.name.as_deref()
        ),
        ("in", Some("c"))
    );

    let query = copy.query.unwrap();
    let deserialized: LoadQuery =
        serde_json::from_str(&serde_json::to_string(&query).unwrap()).unwrap();
    assert_eq!(deserialized.query(), query.query());

    let sql = "COPY INTO t FROM (SELECT * /* all */ FROM 'in') FILEFORMAT = CSV";
    assert!(matches!(parse_statement(sql), Statement::CopyInto(copy) if copy.query.is_none()));
    let sql = "COPY INTO t FROM (SELECT * FROM 'a' UNION ALL SELECT * FROM 'b') FILEFORMAT = CSV";
    assert_eq!(get_script_error(sql).class(), ErrorClass::Unsupported);
}

#[test]
fn streaming_table_definition_changes_only_the_source_path() {
    let sql = "CREATE STREAMING TABLE s AS SELECT 'read_files' FROM STREAM(read_files( 'in', format => csv)) \
               WHERE id > 0 -- uses read_files\n AND id <> 1";
    let Statement::CreateStreamingTable(create) = parse_statement(sql) else {
        panic!("not a streaming table")
    };
    assert_eq!(
        create.source.options,
        [("format".to_owned(), "csv".to_owned())]
    );
    assert_eq!(
        create.format_definition("/data/it's"),
        sql.replace("'in'", r"'/data/it\'s'")
    );
}

#[test]
fn select_option_is_a_select_list_whatever_its_column_names() {
    let list = LoadQuery::parse_select_option("id, data__files, __files -- comment").unwrap();
    let query =
        LoadQuery::parse_select_option("SELECT id, data__files, __files FROM __files").unwrap();
    assert_eq!(list.query(), query.query());
    assert_eq!(
        LoadQuery::parse_select_option("id FROM t --")
            .err()
            .map(|error| error.class()),
        Some(ErrorClass::Syntax)
    );
}

#[test]
fn unquoted_setting_value_extends_to_the_end_of_the_line() {
    let Statement::Set { key, value } =
        parse_statement("SET fs.s3a.endpoint=http://host:9000/a--b'=\n")
    else {
        panic!("not SET")
    };
    assert_eq!(
        (key.as_str(), value.as_str()),
        ("fs.s3a.endpoint", "http://host:9000/a--b'=")
    );
}

#[test]
fn excessive_nesting_is_an_error() {
    let expressions = [
        "(".repeat(100_000),
        format!("1{}", " + 1".repeat(100_000)),
        format!("a{}", ".b".repeat(1000)),
    ];
    for expression in expressions {
        for prefix in [
            "SELECT",
            "DELETE FROM t WHERE",
            "ALTER TABLE t ALTER a SET DEFAULT",
        ] {
            assert_eq!(
                get_script_error(&format!("{prefix} {expression}")).class(),
                ErrorClass::LimitExceeded
            );
        }
    }
}

#[test]
fn input_is_complete_after_a_semicolon_outside_quotes_and_comments() {
    assert!(is_script_complete("SELECT 1; -- done"));
    for input in ["SELECT 1", "SELECT ';", "SELECT 1 -- ;", "SELECT 1; /*"] {
        assert!(!is_script_complete(input), "{input}");
    }
}

#[test]
fn redaction_masks_values_after_a_credential_keyword() {
    let sql = "COPY INTO t FROM 'in' WITH (CREDENTIAL (A = 'x', B = y/z+1)) /* x */ FILEFORMAT = CSV PATTERN = '*'";
    let expected = "COPY INTO t FROM 'in' WITH (CREDENTIAL (A = '***', B = ***)) FILEFORMAT = CSV PATTERN = '*'";
    assert_eq!(redact_secrets(sql), expected);
}
