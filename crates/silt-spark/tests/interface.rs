//! The interface that other crates use, and Databricks' extensions of Spark SQL.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use silt_parser::ast::DataFrameOperation;
use silt_parser::{LoadQuery, parse_expression, parse_select_items};
use silt_spark::{
    AsOf, Batches, Expression, Relation, Source, Transform, create_metadata_array,
    create_metadata_column,
};
use silt_types::{Column, Error, ErrorClass, FileMeta, FileUrl, Result, SqlType, to_arrow_schema};

use crate::{Table, collect_rows, create_settings, execute_sql, format_batch, run_query};

fn create_string_columns(names: &[&str]) -> Vec<Column> {
    names
        .iter()
        .map(|name| Column::new(*name, SqlType::String))
        .collect()
}

fn create_string_batch(columns: &[Column], values: &[&[&str]]) -> RecordBatch {
    let arrays = values
        .iter()
        .map(|values| Arc::new(StringArray::from(values.to_vec())) as ArrayRef)
        .collect();
    RecordBatch::try_new(to_arrow_schema(columns), arrays).unwrap()
}

fn create_file(name: &str) -> FileMeta {
    FileMeta {
        url: FileUrl::from_local_path("/in").join(name),
        size: 12,
        ..FileMeta::default()
    }
}

fn compile_load_query(sql: &str, input: &[Column]) -> Transform {
    Transform::compile(
        LoadQuery::parse_select_option(sql).unwrap().query(),
        input,
        &create_settings(),
    )
    .unwrap()
}

fn format_lines(table: Table) -> Vec<String> {
    let line = |row: Vec<Option<String>>| {
        row.into_iter()
            .map(|cell| cell.unwrap_or("-".into()))
            .collect::<Vec<_>>()
            .join(" ")
    };
    table.into_iter().map(line).collect()
}

/// Two streams of `n` and a hidden `_metadata`. The second ends with `injected_error`, if it is set.
struct NumberSource {
    injected_error: Option<Error>,
}

impl Source for NumberSource {
    fn columns(&self) -> Vec<Column> {
        [
            create_string_columns(&["n"]),
            vec![create_metadata_column()],
        ]
        .concat()
    }

    fn hidden_column_count(&self) -> usize {
        1
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let batch = |n: &str| {
            let arrays = vec![
                Arc::new(StringArray::from(vec![n])) as ArrayRef,
                create_metadata_array(&create_file(n), 1)?,
            ];
            Ok(
                RecordBatch::try_new(to_arrow_schema(&self.columns()), arrays)
                    .unwrap()
                    .project(projection)
                    .unwrap(),
            )
        };
        Ok(vec![
            Box::new([batch("1")].into_iter()),
            Box::new(
                [batch("2")]
                    .into_iter()
                    .chain(self.injected_error.clone().map(Err)),
            ),
        ])
    }
}

fn query_number_source(
    sql: &str,
    injected_error: Option<Error>,
) -> (Vec<Relation>, Result<Vec<String>>) {
    let resolved = Mutex::new(Vec::new());
    let resolve = |relation: &Relation| {
        resolved.lock().unwrap().push(relation.clone());
        Ok(Arc::new(NumberSource {
            injected_error: injected_error.clone(),
        }) as Arc<dyn Source>)
    };
    let rows = execute_sql(sql, &create_settings(), &resolve)
        .and_then(|rows| collect_rows(rows.batches, &create_settings()))
        .map(format_lines);
    (resolved.into_inner().unwrap(), rows)
}

#[test]
fn resolver_receives_relations_as_written() {
    let sql = "SELECT count(*) FROM delta.`/a b` VERSION AS OF 3, t@v4, c.s.T TIMESTAMP AS OF '1970-01-01 00:00:01' x, \
               STREAM read_files('p' || 1, cloudFiles.header => true), STREAM(read_files('q')), state(TABLE(a.`b c`))";
    let table = |name: &[&str], as_of| Relation::Table {
        name: name.iter().map(|&part| part.into()).collect(),
        as_of: Some(as_of),
    };
    let function = |name: &str, first: &str, named, is_stream| Relation::Function {
        name: name.into(),
        positional: vec![first.into()],
        named,
        is_stream,
    };
    let (resolved, rows) = query_number_source(sql, None);
    assert_eq!(rows.unwrap(), ["64"]);
    let expected = [
        table(&["delta", "/a b"], AsOf::Version(3)),
        table(&["t"], AsOf::Version(4)),
        table(&["c", "s", "T"], AsOf::Timestamp(1_000_000)),
        function(
            "read_files",
            "p1",
            vec![("cloudFiles.header".into(), "true".into())],
            true,
        ),
        function("read_files", "q", Vec::new(), true),
        function("state", "a.`b c`", Vec::new(), false),
    ];
    assert_eq!(resolved, expected);
}

#[test]
fn hidden_column_is_resolved_by_name_and_excluded_from_star() {
    let sql = "SELECT *, main.default.t._metadata.file_size, input_file_name() FROM t ORDER BY n";
    assert_eq!(
        query_number_source(sql, None).1.unwrap(),
        ["1 12 file:///in/1", "2 12 file:///in/2"]
    );
}

#[test]
fn source_error_is_returned_unchanged() {
    let injected_error = Error::new(ErrorClass::UnreadableFile, "cut short")
        .with_file("a.csv")
        .with_hint("send it again");
    for sql in [
        "SELECT * FROM t",
        "SELECT n, count(*) FROM t JOIN t u USING (n) GROUP BY n ORDER BY n",
    ] {
        let error = query_number_source(sql, Some(injected_error.clone()))
            .1
            .unwrap_err();
        assert_eq!(
            (error.to_string(), error.hint()),
            (injected_error.to_string(), injected_error.hint())
        );
    }
}

#[test]
fn statement_other_than_a_query_is_a_syntax_error() {
    for sql in [
        "CREATE TABLE t (a INT)",
        "COPY t TO 'x'",
        "SET a = 1",
        "SELECT * FROM 'a.csv'",
        "SELECT 1; SELECT 2",
    ] {
        assert_eq!(
            run_query(sql, &create_settings()).unwrap_err().class(),
            ErrorClass::Syntax,
            "{sql}"
        );
    }
}

#[test]
fn json_paths_and_session_functions_are_evaluated() {
    let sql = r#"SELECT j:A.b[1]::INT, j:['a'], j:['A'], j:a.b[*], j:`x y`, 'x'?::INT, iff(true, 1, 2), current_user,
                 current_catalog(), current_schema(), now() FROM (SELECT '{"a": {"b": [1, 2]}, "x y": "z"}' j)"#;
    let (columns, rows) = run_query(sql, &create_settings()).unwrap();
    assert_eq!(columns[0].name, "b");
    assert_eq!(
        format_lines(rows),
        [r#"2 {"b":[1,2]} - [1,2] z - 1 ann main default 2023-11-14 22:13:20"#]
    );
}

#[test]
fn row_wise_query_transforms_each_batch() {
    let input = create_string_columns(&["Id", "unused", "tags"]);
    let sql = "SELECT f.id::INT, explode(split(tags, ',')) AS tag, _metadata.file_name, input_file_block_length() AS size \
               FROM __files f WHERE id <> 'x'";
    let select = compile_load_query(sql, &input);
    assert!(select.is_row_wise());
    assert_eq!(select.get_input_indices(), [0, 2]);
    assert_eq!(
        select
            .columns()
            .iter()
            .map(|column| &column.name)
            .collect::<Vec<_>>(),
        ["id", "tag", "file_name", "size"]
    );
    let batch = create_string_batch(&input, &[&["1", "x"], &["", ""], &["a,b", "c"]]);
    let result = select
        .transform_batch(&batch, &create_file("a.csv"))
        .unwrap();
    assert_eq!(
        format_lines(format_batch(&result, &create_settings()).unwrap()),
        ["1 a a.csv 12", "1 b a.csv 12"]
    );
    assert_eq!(
        select
            .transform_batch(&batch.slice(1, 1), &create_file("a.csv"))
            .unwrap()
            .num_rows(),
        0
    );

    let error = select
        .transform_batch(
            &create_string_batch(&input, &[&["many"], &[""], &["a"]]),
            &create_file("a.csv"),
        )
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"[CAST_INVALID_INPUT] cannot cast "many" to INT at /in/a.csv, column `Id`"#
    );
}

#[test]
fn load_query_does_not_read_a_column_that_an_outer_query_drops() {
    let input = create_string_columns(&["id", "tags", "_rescued_data"]);
    let select = compile_load_query(
        "SELECT id FROM (SELECT * FROM __files) WHERE tags <> ''",
        &input,
    );
    assert_eq!(select.get_input_indices(), [0, 1]);
}

#[test]
fn data_frame_operations_keep_metadata_and_read_only_required_columns() {
    let input = create_string_columns(&["id", "old", "_rescued_data"]);
    let operations = vec![
        DataFrameOperation::WithColumns(vec![(
            "ID".into(),
            parse_expression("id || '_rescued_data'").unwrap(),
        )]),
        DataFrameOperation::Rename {
            old_name: "OLD".into(),
            new_name: "new".into(),
        },
        DataFrameOperation::Select(parse_select_items("*, 1 AS one").unwrap()),
        DataFrameOperation::Drop(vec!["_rescued_data".into(), "absent".into()]),
        DataFrameOperation::WithColumns(vec![(
            "file".into(),
            parse_expression("_metadata.file_name").unwrap(),
        )]),
    ];
    let select = Transform::compile(
        LoadQuery::from_operations(operations).query(),
        &input,
        &create_settings(),
    )
    .unwrap();
    assert_eq!(select.get_input_indices(), [0, 1]);
    assert_eq!(
        select
            .columns()
            .iter()
            .map(|column| &column.name)
            .collect::<Vec<_>>(),
        ["ID", "new", "one", "file"]
    );
    let result = select
        .transform_batch(
            &create_string_batch(&input, &[&["1"], &["a"], &[""]]),
            &create_file("a.csv"),
        )
        .unwrap();
    assert_eq!(
        format_lines(format_batch(&result, &create_settings()).unwrap()),
        ["1_rescued_data a 1 a.csv"]
    );
}

#[test]
fn window_spans_the_rows_of_all_files() {
    let input = create_string_columns(&["k", "_metadata"]);
    let sql =
        "SELECT *, input_file_name() FROM __files QUALIFY row_number() OVER (ORDER BY k DESC) = 1";
    let select = compile_load_query(sql, &input);
    assert!(!select.is_row_wise());
    let batches = ["a", "b"].map(|key| {
        Ok((
            create_string_batch(&input, &[&[key], &["data"]]),
            create_file(key),
        ))
    });
    let rows = collect_rows(
        select
            .transform_stream(Box::new(batches.into_iter()))
            .unwrap(),
        &create_settings(),
    )
    .unwrap();
    assert_eq!(format_lines(rows), ["b data file:///in/b"]);
}

#[test]
fn expression_is_cast_to_the_column_type() {
    let columns = create_string_columns(&["a", "b"]);
    let compile = |sql| {
        Expression::compile(
            &parse_expression(sql).unwrap(),
            &columns,
            Some(&SqlType::Byte),
            &create_settings(),
        )
    };
    let expression = compile("B * 2").unwrap();
    assert_eq!(
        (expression.data_type(), expression.get_input_indices()),
        (&SqlType::Byte, vec![1])
    );
    assert_eq!(
        expression
            .evaluate(&create_string_batch(&columns, &[&[""], &["4"]]))
            .unwrap()
            .data_type(),
        &SqlType::Byte.to_arrow()
    );
    assert_eq!(
        expression
            .evaluate(&create_string_batch(&columns, &[&[""], &["64"]]))
            .unwrap_err()
            .class(),
        ErrorClass::CastOverflow
    );
    assert_eq!(
        compile("array(1)").err().map(|error| error.class()),
        Some(ErrorClass::DatatypeMismatch)
    );
}

/// The fast path needs padding after a value, so a value that ends the buffer takes the general path.
#[test]
fn fast_and_full_casts_agree() {
    let columns = create_string_columns(&["s"]);
    let values = [
        "0",
        "-0",
        "007",
        "12",
        "-2147483649",
        "1.50",
        "1.005",
        "1e3",
        ".5",
        "5.",
        "+1",
        "true",
        "",
        "2024-02-29",
        "2023-02-29",
        "2024-01-31 08:15:00",
        "2024-01-31T08:15:00.25+02:00",
        "2024-01-31T24:00:00Z",
        "123456789012345678901",
    ];
    for ty in [
        "INT",
        "BIGINT",
        "FLOAT",
        "DOUBLE",
        "DECIMAL(5,2)",
        "BOOLEAN",
        "DATE",
        "TIMESTAMP",
        "TIMESTAMP_NTZ",
    ] {
        let ast = parse_expression(&format!("string(s?::{ty})")).unwrap();
        let cast = Expression::compile(&ast, &columns, None, &create_settings()).unwrap();
        for value in values {
            let [alone, followed] = [&[value][..], &[value, &"9".repeat(40)]]
                .map(|values| cast.evaluate(&create_string_batch(&columns, &[values])));
            assert_eq!(
                &alone.unwrap(),
                &followed.unwrap().slice(0, 1),
                "{value} as {ty}"
            );
        }
    }
}

#[test]
fn oversized_query_is_rejected_and_long_query_is_accepted() {
    let format_nested = |open: &str, middle: &str, close: &str, times| {
        format!("{}{middle}{}", open.repeat(times), close.repeat(times))
    };
    let format_chain = |step: fn(usize) -> String| (1..60).map(step).collect::<String>();
    let oversized = [
        format!("SELECT {}", format_nested("(", "1", ")", 100_000)),
        format!("SELECT {}", format_nested("upper(", "1", ")", 100_000)),
        format!("SELECT {}", format_nested("NOT ", "true", "", 100_000)),
        format!("SELECT {}", format_nested("", "1", " + 1", 100_000)),
        format!("SELECT {}", format_nested("", "a", ".b", 100_000)),
        format!("SELECT {}", format_nested("array(", "1", ")", 200)),
        format_nested("SELECT * FROM (", "SELECT 1", ")", 100_000),
        format_nested("", "SELECT 1 FROM range(1)", ", range(1)", 100_000),
        format_nested("", "SELECT 1", " UNION SELECT 1 EXCEPT SELECT 1", 100_000),
        format!(
            "SELECT id AS a0{} FROM range(1)",
            format_chain(|n| format!(", a{0} + a{0} AS a{n}", n - 1))
        ),
        format!(
            "WITH t0 AS (SELECT 1){} SELECT * FROM t20",
            format_chain(|n| format!(", t{n} AS (SELECT 1 FROM t{0}, t{0})", n - 1))
        ),
        "SELECT repeat('abc', 2000000000)".into(),
    ];
    for sql in oversized {
        assert_eq!(
            run_query(&sql, &create_settings()).unwrap_err().class(),
            ErrorClass::LimitExceeded,
            "{sql:.60}"
        );
    }
    let long = [
        format!(
            "SELECT {} FROM range(1)",
            format_nested("nvl(", "id", ", 1)", 200)
        ),
        format!(
            "SELECT {} FROM range(1)",
            format_nested("", "id", " + 1", 250)
        ),
        format!(
            "SELECT {} FROM range(1)",
            format_nested("", "id = 1", " OR id = 2", 10_000)
        ),
        format!(
            "SELECT count(*) FROM VALUES {}",
            format_nested("", "(1, 'a')", ", (2, 'b')", 50_000)
        ),
        format_nested("SELECT * FROM (", "SELECT 1", ")", 25),
    ];
    for sql in long {
        assert_eq!(
            run_query(&sql, &create_settings()).unwrap().1.len(),
            1,
            "{sql:.60}"
        );
    }
}
