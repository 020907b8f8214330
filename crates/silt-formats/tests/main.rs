//! Compares the readers with reference parsers, across block and split boundaries.

use std::sync::Arc;

use arrow::array::StructArray;
use fastrand::Rng;
use serde_json::{Value, json};
use silt_formats::*;
use silt_types::{ErrorClass, FileMeta, FileUrl, ddl, render, to_arrow_schema};

/// The split size that reads a file as one split.
const UNSPLIT: u64 = u64::MAX;

/// Collects the line number and JSON value of each row.
struct CollectingSink<'a> {
    schema: &'a ReadSchema,
    rows: Vec<(u64, Value)>,
}

impl BatchSink for CollectingSink<'_> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        let array = StructArray::new(
            to_arrow_schema(&self.schema.columns).fields().clone(),
            batch.columns,
            None,
        );
        for (row, &line_number) in batch.line_numbers.iter().enumerate() {
            self.rows.push((
                line_number,
                serde_json::from_str(&render::format_json(&array, row)).unwrap(),
            ));
        }
        Ok(())
    }

    fn write_bad_record(&mut self, _: u32, record: BadRecord) -> ReadResult {
        Err(record.error.into())
    }

    fn add_warning(&mut self, _: u32, _: &str) {}
}

/// Reads `content` in splits of about `split_bytes`, and returns the line number and value of each row.
fn read_rows(
    content: &[u8],
    options: &ReadOptions,
    columns_ddl: &str,
    split_bytes: u64,
) -> ReadResult<Vec<(u64, Value)>> {
    let schema = ReadSchema {
        columns: ddl::parse_columns(columns_ddl).unwrap(),
        header_policy: HeaderPolicy {
            has_header_if_unmatched: Some(true),
            ..HeaderPolicy::default()
        },
        unknown_column_policy: UnknownColumnPolicy::Fail(ErrorClass::SchemaMismatch),
        ..ReadSchema::default()
    };
    let file_meta = FileMeta {
        url: FileUrl::from_local_path("/a"),
        size: content.len() as u64,
        ..FileMeta::default()
    };
    let file = Arc::new(content.to_vec());
    let mut sink = CollectingSink {
        schema: &schema,
        rows: Vec::new(),
    };
    let mut reader = SplitReader::new(options);
    let mut batch_builder = BatchBuilder::new(&schema, options, &mut sink);
    for split in FileSplit::plan_splits(&file_meta, options, split_bytes) {
        batch_builder.begin_file(0, &file_meta, Vec::new());
        let open_split = OpenSplit {
            file_meta: &file_meta,
            file: file.clone(),
            bounds: split,
            has_idle_core: false,
        };
        reader.read_split(&open_split, &mut batch_builder)?;
        batch_builder.finish_file()?;
    }
    batch_builder.flush()?;
    Ok(sink.rows)
}

/// Asserts that reading `content` yields `expected`, both unsplit and in splits of a random size.
///
/// The split read may fail instead, which makes a load read the file unsplit. Returns `true` if it succeeded.
fn assert_rows(
    content: &[u8],
    options: &ReadOptions,
    columns_ddl: &str,
    expected: &[Value],
    rng: &mut Rng,
) -> bool {
    let get_values =
        |rows: Vec<(u64, Value)>| rows.into_iter().map(|(_, value)| value).collect::<Vec<_>>();
    assert_eq!(
        get_values(read_rows(content, options, columns_ddl, UNSPLIT).unwrap()),
        expected
    );
    let Ok(split_rows) = read_rows(content, options, columns_ddl, rng.u64(2000..60_000)) else {
        return false;
    };
    assert_eq!(get_values(split_rows), expected);
    true
}

fn generate_string(rng: &mut Rng) -> String {
    let tokens = [
        "a",
        "word ",
        "é",
        "日本",
        "😀",
        ",",
        "\"",
        "\n",
        "\r\n",
        "\\",
        "\t",
        "}",
        "{",
        "<&>",
        "0123456789abcdef",
    ];
    (0..rng.usize(..9))
        .map(|_| tokens[rng.usize(..tokens.len())])
        .collect()
}

#[test]
fn csv_reader_matches_csv_crate() {
    let mut rng = Rng::with_seed(1);
    let mut splittable_count = 0;
    for iteration in 0..24 {
        let quote_style = [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][iteration % 2];
        let terminator = [
            csv::Terminator::CRLF,
            csv::Terminator::Any(b'\n'),
            csv::Terminator::Any(b'\r'),
        ][iteration % 3];
        let mut writer = csv::WriterBuilder::new()
            .quote_style(quote_style)
            .terminator(terminator)
            .from_writer(Vec::new());
        writer.write_record(["a", "n", "b"]).unwrap();
        for _ in 0..rng.usize(3000..9000) {
            let record = [
                generate_string(&mut rng) + "x",
                rng.i64(..).to_string(),
                generate_string(&mut rng) + "y",
            ];
            writer.write_record(record).unwrap();
        }
        let content = writer.into_inner().unwrap();
        let mut expected = Vec::new();
        for record in csv::Reader::from_reader(&content[..]).records() {
            let record = record.unwrap();
            expected.push(
                json!({"a": record[0], "n": record[1].parse::<i64>().unwrap(), "b": record[2]}),
            );
        }
        // No field ends with whitespace, so this option only selects the scalar tokenizer.
        let options = ReadOptions {
            ignore_trailing_whitespace: iteration % 4 == 3,
            ..ReadOptions::new(Format::Csv)
        };
        splittable_count += usize::from(assert_rows(
            &content,
            &options,
            "a STRING, n BIGINT, b STRING",
            &expected,
            &mut rng,
        ));
    }
    assert!(
        splittable_count >= 20,
        "only {splittable_count} files could be read in splits"
    );
}

fn generate_json_record(rng: &mut Rng) -> Value {
    let elements: Vec<_> = (0..rng.usize(..3))
        .map(|_| json!({"t": generate_string(rng)}))
        .collect();
    let nested = if rng.bool() {
        json!({"ok": rng.bool(), "l": elements})
    } else {
        Value::Null
    };
    json!({
        "id": rng.i64(..),
        "s": generate_string(rng),
        "x": f64::from(rng.i32(..)) / 64.0,
        "o": nested,
        "m": {generate_string(rng): 1},
    })
}

/// Removes the null members of `record`, and shuffles the others.
fn shuffle_members(record: &mut Value, rng: &mut Rng) {
    let object = record.as_object_mut().unwrap();
    let mut members: Vec<_> = std::mem::take(object)
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .collect();
    rng.shuffle(&mut members);
    object.extend(members);
}

#[test]
fn json_reader_matches_serde_json() {
    let mut rng = Rng::with_seed(2);
    let mut splittable_count = 0;
    let options = ReadOptions::new(Format::Json);
    let columns_ddl = "id BIGINT, s STRING, x DOUBLE, o STRUCT<ok: BOOLEAN, l: ARRAY<STRUCT<t: STRING>>>, m MAP<STRING, BIGINT>";
    for iteration in 0..16 {
        let expected: Vec<_> = (0..3000).map(|_| generate_json_record(&mut rng)).collect();
        let mut records = expected.clone();
        if iteration % 8 >= 4 {
            for record in &mut records {
                shuffle_members(record, &mut rng);
            }
        }
        let content = match iteration % 4 {
            0 => records.iter().map(|record| format!("{record}\n")).collect(),
            1 => records
                .iter()
                .map(|record| format!("{record:#}\r\n"))
                .collect(),
            2 => json!(records).to_string(),
            _ => format!("{:#}", json!(records)),
        };
        splittable_count += usize::from(assert_rows(
            content.as_bytes(),
            &options,
            columns_ddl,
            &expected,
            &mut rng,
        ));
    }
    assert!(
        splittable_count >= 14,
        "only {splittable_count} files could be read in splits"
    );
}

#[test]
fn mutated_json_is_rejected_exactly_when_serde_json_rejects_it() {
    let mut rng = Rng::with_seed(3);
    let mut options = ReadOptions::new(Format::Json);
    options.json_features.allow_single_quotes = false;
    options.json_features.allow_non_numeric_numbers = false;
    let syntax_bytes = br#"[]{}",:\ 0e.-u"#;
    for _ in 0..30_000 {
        let mut value = br#"[1,-2.5e3,{"k":"a\u00e9\n","l":[]},true,null,0]"#.to_vec();
        for _ in 0..rng.usize(1..3) {
            let index = rng.usize(1..value.len());
            let removed_range = index..index + rng.usize(..2);
            let inserted_byte = rng
                .bool()
                .then(|| syntax_bytes[rng.usize(..syntax_bytes.len())]);
            value.splice(removed_range, inserted_byte);
        }
        let content = [b"{\"v\":", &value[..], b"}"].concat();
        let is_valid = serde_json::from_slice::<serde::de::IgnoredAny>(&content).is_ok();
        let is_accepted = read_rows(&content, &options, "v STRING", UNSPLIT).is_ok();
        assert_eq!(
            is_accepted,
            is_valid,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }
}

#[test]
fn xml_reader_yields_the_same_rows_split_and_unsplit() {
    let mut rng = Rng::with_seed(4);
    let options = ReadOptions {
        row_tag: Some("row".into()),
        ..ReadOptions::new(Format::Xml)
    };
    let columns_ddl = "_id INT, rows STRING";
    let mut truncated_content = String::from("<?xml version='1.0'?>\n<all>\n");
    let mut expected = Vec::new();
    for id in 0..9000 {
        let value = format!("x{}x", generate_string(&mut rng).replace('\r', ""));
        let escaped_value = value.replace('&', "&amp;").replace('<', "&lt;");
        truncated_content += &format!("<row id='{id}'><rows>{escaped_value}</rows></row>\n");
        expected.push(json!({"_id": id, "rows": value}));
    }
    let content = format!("{truncated_content}</all>\n");
    assert!(assert_rows(
        content.as_bytes(),
        &options,
        columns_ddl,
        &expected,
        &mut rng
    ));
    for split_bytes in [UNSPLIT, 50_000] {
        assert!(
            read_rows(
                truncated_content.as_bytes(),
                &options,
                columns_ddl,
                split_bytes
            )
            .is_err()
        );
    }
}

#[test]
fn line_number_is_the_first_line_of_the_record() {
    let cases = [
        (Format::Csv, "a\r\n", "\"x\r\ny\"\r\n\r\n"),
        (Format::Json, "\n", "{\"a\":\n\"x\"}\n\n"),
    ];
    for (format, first_line, record) in cases {
        let content = first_line.to_owned() + &record.repeat(40_000);
        let rows = read_rows(
            content.as_bytes(),
            &ReadOptions::new(format),
            "a STRING",
            UNSPLIT,
        )
        .unwrap();
        assert!(
            rows.iter()
                .map(|(line_number, _)| *line_number)
                .eq((0..40_000).map(|row| 2 + 3 * row))
        );
    }
}

#[test]
fn text_readers_do_not_panic_or_hang_on_random_input() {
    let mut rng = Rng::with_seed(5);
    let tokens = [
        "a", "1", ",", ";", "\"", "\\", "\n", "\r", "{", "}", "[", "]", ":", "\"a\"", "<r>",
        "</r>", "<a>", "</a>", "&", "/*", " ", "é",
    ];
    for iteration in 0..60_000 {
        let content: String = (0..rng.usize(1..30))
            .map(|_| tokens[rng.usize(..tokens.len())])
            .collect();
        let mut options = ReadOptions::new([Format::Csv, Format::Json, Format::Xml][iteration % 3]);
        options.row_tag = Some("r".into());
        options.mode = rng.bool().then_some(ParseMode::Permissive);
        options.escape = rng.bool().then_some(b'\\');
        options.ignore_leading_whitespace = rng.bool();
        options.json_features.allow_comments = rng.bool();
        // A panic is reported as an unreadable file, a class that valid UTF-8 cannot otherwise produce.
        if let Err(ReadInterrupt::FileError(error)) =
            read_rows(content.as_bytes(), &options, "a STRING", UNSPLIT)
        {
            assert!(
                !matches!(
                    error.class(),
                    ErrorClass::UnreadableFile | ErrorClass::Internal
                ),
                "{content:?}: {error}"
            );
        }
    }
}
