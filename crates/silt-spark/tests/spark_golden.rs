//! Compares silt with the results that `record.py` recorded from Spark.

use silt_spark::{QuerySettings, generate_manual};
use silt_types::text::Zone;
use silt_types::{ErrorClass, SqlType};

use crate::{create_settings, run_query};

const GOLDEN_RESULTS: &str = include_str!("spark_golden.tsv");

/// Formats `ty` as Spark's `simpleString` does.
fn format_type(ty: &SqlType) -> String {
    match ty {
        SqlType::Array { element, .. } => format!("array<{}>", format_type(element)),
        SqlType::Map { key, value, .. } => {
            format!("map<{},{}>", format_type(key), format_type(value))
        }
        SqlType::Struct(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{}:{}", field.name, format_type(&field.ty)))
                .collect();
            format!("struct<{}>", fields.join(","))
        }
        scalar => scalar.to_string().to_lowercase(),
    }
}

/// One line of the golden file.
struct GoldenCase<'a> {
    sql: &'a str,
    /// The result's types, or `error`.
    expected_types: &'a str,
    /// The result as JSON, or the error class.
    expected_values: &'a str,
}

/// Returns silt's result if it differs from Spark's. If silt does not have Spark's error class, any
/// error that is not internal matches.
fn find_mismatch(case: &GoldenCase, with_clause: &str, settings: &QuerySettings) -> Option<String> {
    let is_query = case.sql.starts_with("SELECT");
    let prefix = if is_query { with_clause } else { "SELECT" };
    let (columns, rows) = match run_query(&format!("{prefix} {}", case.sql), settings) {
        Ok(result) => result,
        Err(error) => {
            let is_known_class = ErrorClass::ALL
                .iter()
                .any(|(name, _)| *name == case.expected_values);
            let is_match = if is_known_class {
                error.class().name() == case.expected_values
            } else {
                error.class() != ErrorClass::Internal
            };
            return (case.expected_types != "error" || !is_match).then(|| error.to_string());
        }
    };
    let (types, values) = if is_query {
        let fields: Vec<_> = columns
            .iter()
            .map(|column| format!("{} {}", column.name, format_type(&column.ty)))
            .collect();
        (fields.join(", "), serde_json::json!(rows))
    } else {
        (format_type(&columns[0].ty), serde_json::json!(rows[0][0]))
    };
    let is_match = types == case.expected_types
        && serde_json::from_str(case.expected_values).ok().as_ref() == Some(&values);
    (!is_match).then(|| format!("{types}\t{values}"))
}

#[test]
fn results_match_spark() {
    let mut settings = create_settings();
    let mut with_clause = String::new();
    let mut mismatches = Vec::new();
    for line in GOLDEN_RESULTS.lines() {
        if let Some(zone) = line.strip_prefix("#zone ") {
            settings.zone = Zone::parse(zone).unwrap();
        } else if let Some(queries) = line.strip_prefix("#with ") {
            with_clause = format!("WITH {queries}");
        } else if !line.starts_with('#') {
            let [sql, expected_types, expected_values] = line.split('\t').collect::<Vec<_>>()[..]
            else {
                panic!("run record.py to add the expected result of {line}")
            };
            let case = GoldenCase {
                sql,
                expected_types,
                expected_values,
            };
            if let Some(actual) = find_mismatch(&case, &with_clause, &settings) {
                mismatches.push(format!("{line}\n  silt: {actual}"));
            }
        }
    }
    assert!(
        mismatches.is_empty(),
        "{} results differ:\n{}",
        mismatches.len(),
        mismatches.join("\n")
    );
}

/// Spark rejects these queries, so the expected rows are derived by hand.
#[test]
fn subqueries_beyond_spark_return_standard_results() {
    let cases = [
        // An outer reference to a grouping key.
        "SELECT (SELECT count(*) + 1 FROM range(5) r WHERE r.id < t.k) FROM (SELECT id % 2 AS k FROM range(4)) t \
         GROUP BY k ORDER BY k",
        // An outer reference to a map.
        "SELECT (SELECT max(m[r.id]) FROM range(5) r) FROM (SELECT map(id, id + 1) AS m FROM range(2)) ORDER BY 1",
        // Outer references on both sides of a full join.
        "SELECT (SELECT count(*) FROM (SELECT id FROM range(5) WHERE id = t.k) a \
         FULL JOIN (SELECT id FROM range(5) WHERE id = 2 * t.k) b USING (id)) FROM range(2) t(k) ORDER BY k",
    ];
    for sql in cases {
        let (_, rows) = run_query(sql, &create_settings()).unwrap();
        assert_eq!(
            serde_json::json!(rows),
            serde_json::json!([["1"], ["2"]]),
            "{sql}"
        );
    }
}

#[test]
fn unsupported_queries_are_rejected_with_the_reason() {
    let cases = [
        (
            "SELECT (SELECT max(t.id) FROM range(2)) FROM range(2) t",
            "all outer columns",
        ),
        (
            "SELECT * FROM range(2) a LEFT JOIN range(2) b ON EXISTS (SELECT 1 WHERE a.id = b.id)",
            "both sides",
        ),
        (
            "SELECT DISTINCT id % 2 FROM range(4) t ORDER BY (SELECT t.id)",
            "DISTINCT removes",
        ),
        (
            "SELECT (SELECT t.id) FROM range(4) t GROUP BY id % 2",
            "neither grouped nor aggregated",
        ),
        (
            "SELECT transform(array(1), x -> (SELECT x))",
            "lambda parameter",
        ),
        (
            "SELECT listagg(string(id)) WITHIN GROUP (ORDER BY id) OVER () FROM range(2)",
            "WITHIN GROUP",
        ),
    ];
    for (sql, expected_reason) in cases {
        let message = run_query(sql, &create_settings()).unwrap_err().to_string();
        assert!(message.contains(expected_reason), "{sql}: {message}");
    }
}

fn extract_function_names(page: &str) -> impl Iterator<Item = &str> {
    page.lines()
        .filter_map(|line| Some(line.strip_prefix("| `")?.split_once('(')?.0))
}

#[test]
fn edge_case_arguments_cause_no_internal_error() {
    const VALUES: &[&str] = &[
        "NULL",
        "''",
        "'é%\\\\'",
        "'.9'",
        "'$[0]'",
        "'a INT'",
        "0",
        "-1",
        "-2147483648",
        "9223372036854775807",
        "1.5",
        "-1e308",
        "double('nan')",
        "99999999999999999999999999999999999999",
        "true",
        "X'FF'",
        "DATE'9999-12-31'",
        "timestamp_micros(-9223372036854775808)",
        "INTERVAL 1 DAY",
        "array()",
        "array(1, NULL)",
        "array(array(NULL))",
        "map('a', 1)",
        "struct(NULL)",
        "parse_json('[1]')",
        "x -> x",
        "id",
    ];
    let page = generate_manual();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut internal_errors = Vec::new();
    for name in extract_function_names(&page) {
        for _ in 0..60 {
            let args: Vec<_> = (0..rng.usize(..4))
                .map(|_| VALUES[rng.usize(..VALUES.len())])
                .collect();
            let sql = format!("SELECT {name}({}) FROM range(2)", args.join(", "));
            if let Err(error) = run_query(&sql, &create_settings())
                && error.class() == ErrorClass::Internal
            {
                internal_errors.push(format!("{sql}: {error}"));
            }
        }
    }
    assert!(internal_errors.is_empty(), "{}", internal_errors.join("\n"));
}

#[test]
fn every_documented_function_has_a_golden_result() {
    // These depend on the session or the file, and are tested with them.
    let exempt_prefixes = ["input_file_", "current_"];
    let page = generate_manual();
    let golden_results = GOLDEN_RESULTS.to_lowercase();
    let is_untested = |name: &&str| {
        !golden_results.contains(&format!("{name}("))
            && !exempt_prefixes
                .iter()
                .any(|prefix| name.starts_with(prefix))
    };
    assert_eq!(
        extract_function_names(&page)
            .filter(is_untested)
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn function_reference_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
    if std::env::var_os("SILT_UPDATE_DOCS").is_some() {
        std::fs::write(path, generate_manual()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == generate_manual(),
        "run this test with SILT_UPDATE_DOCS=1"
    );
}
