//! Compares the text formats' readers with reference readers, and split reads with whole-file reads. An input's
//! first byte selects the options.

use std::sync::Arc;

use arrow::array::StructArray;
use serde_json::{Value, json};
use silt_formats::*;
use silt_types::{ErrorClass, FileMeta, FileUrl, ddl, render, to_arrow_schema};

const TYPES: [&str; 8] = [
    "BIGINT",
    "INT",
    "DOUBLE",
    "DECIMAL(20,4)",
    "BOOLEAN",
    "DATE",
    "TIMESTAMP",
    "BINARY",
];

struct CollectingSink<'a>(&'a ReadSchema, Vec<String>);

impl BatchSink for CollectingSink<'_> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        let rows = StructArray::new(
            to_arrow_schema(&self.0.columns).fields().clone(),
            batch.columns,
            None,
        );
        self.1
            .extend((0..batch.line_numbers.len()).map(|row| render::format_json(&rows, row)));
        Ok(())
    }

    fn write_bad_record(&mut self, _: u32, record: BadRecord) -> ReadResult {
        Err(record.error.into())
    }

    fn add_warning(&mut self, _: u32, _: &str) {}
}

fn create_file_meta(text: &[u8]) -> FileMeta {
    FileMeta {
        url: FileUrl::from_local_path("/a"),
        size: text.len() as u64,
        ..FileMeta::default()
    }
}

/// Returns each row as JSON, or `None` if the input is rejected. CSV fields are matched by position.
fn read_splits(
    text: &[u8],
    options: &ReadOptions,
    columns: &str,
    split_bytes: u64,
) -> Option<Vec<String>> {
    let columns = ddl::parse_columns(columns).unwrap();
    let header = HeaderPolicy {
        positional_indices: Some((0..columns.len()).collect()),
        ..HeaderPolicy::default()
    };
    let read_schema = ReadSchema {
        columns,
        header_policy: header,
        unknown_column_policy: UnknownColumnPolicy::Fail(ErrorClass::SchemaMismatch),
        ..ReadSchema::default()
    };
    let file_meta = create_file_meta(text);
    let file = Arc::new(text.to_vec());
    let mut sink = CollectingSink(&read_schema, Vec::new());
    let mut reader = SplitReader::new(options);
    let mut rows = BatchBuilder::new(&read_schema, options, &mut sink);
    for split in FileSplit::plan_splits(&file_meta, options, split_bytes) {
        rows.begin_file(0, &file_meta, Vec::new());
        reader
            .read_split(
                &OpenSplit {
                    file_meta: &file_meta,
                    file: file.clone(),
                    bounds: split,
                    has_idle_core: false,
                },
                &mut rows,
            )
            .ok()?;
        rows.finish_file().ok()?;
    }
    rows.flush().ok()?;
    Some(sink.1)
}

/// Returns the rows of a whole-file read. A split read may fail, but must not return different rows.
fn read_rows(text: &[u8], options: &ReadOptions, columns: &str) -> Option<Vec<String>> {
    let whole = read_splits(text, options, columns, u64::MAX);
    if let Some(rows) = read_splits(text, options, columns, text.len() as u64 / 3 + 1) {
        assert_eq!(
            Some(rows),
            whole,
            "the split read differs from the whole-file read"
        );
    }
    whole
}

fn infer_schema(text: &[u8], options: &ReadOptions) {
    let file_meta = create_file_meta(text);
    let header = HeaderPolicy {
        has_header_if_unmatched: Some(true),
        ..HeaderPolicy::default()
    };
    let source = OpenSplit {
        file_meta: &file_meta,
        file: Arc::new(text.to_vec()),
        bounds: FileSplit::from_whole_file(&file_meta),
        has_idle_core: false,
    };
    let _ = SplitReader::new(options).infer_schema(&source, &header, usize::MAX);
}

/// Returns `true` if `text` is UTF-8 that silt and the reference readers decode identically.
fn is_plain_utf8(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| !text.contains(['\0', '\u{feff}']))
}

/// Compares the CSV reader with the `csv` crate, and its fast-path parsers with the general ones.
pub fn csv(bytes: &[u8]) {
    let [option_bits, text @ ..] = bytes else {
        return;
    };
    let is_set = |bit: u8| option_bits >> bit & 1 == 1;
    let mut options = ReadOptions {
        infer_types: Some(true),
        ..ReadOptions::new(Format::Csv)
    };
    if is_set(7) {
        options.escape = is_set(0).then_some(b'\\');
        options.comment = is_set(1).then_some(b'#');
        options.ignore_leading_whitespace = is_set(2);
        options.null_value = is_set(3).then(|| "NA".into());
        options.mode = is_set(4).then_some(ParseMode::Permissive);
        infer_schema(text, &options);
        options.header = Some(is_set(5));
        return drop(read_splits(text, &options, "a STRING, b DOUBLE", u64::MAX));
    }
    options.sep = Some(",".into());
    options.header = Some(false);
    let rows = read_rows(text, &options, "a STRING, b STRING");
    if !is_plain_utf8(text)
        || text
            .to_ascii_lowercase()
            .windows(4)
            .any(|word| word == b"sep=")
    {
        return;
    }
    // The reference accepts input that silt rejects, so silt must accept only what the reference writes.
    let reference = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text)
        .into_records();
    let Ok(records) = reference.collect::<Result<Vec<_>, _>>() else {
        return;
    };
    if !records.iter().all(|record| {
        record.len() == 2 && !record[0].trim().is_empty() && !record[1].trim().is_empty()
    }) {
        return;
    }
    let expected: Vec<_> = records
        .iter()
        .map(|record| json!({"a": record[0], "b": record[1]}))
        .collect();
    let parse_rows = |rows: Vec<String>| {
        rows.iter()
            .map(|row| serde_json::from_str(row).unwrap())
            .collect::<Vec<Value>>()
    };
    // silt drops whitespace after a closing quote, as Spark does.
    if let Some(rows) = rows
        && !text
            .windows(2)
            .any(|pair| pair[0] == b'"' && pair[1] <= b' ' && !b"\r\n".contains(&pair[1]))
    {
        assert_eq!(parse_rows(rows), expected);
    }
    let rewrite_records = |style, prefix: &str| {
        let mut writer = csv::WriterBuilder::new()
            .quote_style(style)
            .from_writer(Vec::new());
        records.iter().for_each(|record| {
            writer
                .write_record([&record[0], &format!("{prefix}{}", &record[1])])
                .unwrap()
        });
        writer.into_inner().unwrap()
    };
    let style = if is_set(6) {
        csv::QuoteStyle::Always
    } else {
        csv::QuoteStyle::Necessary
    };
    assert_eq!(
        read_rows(&rewrite_records(style, ""), &options, "a STRING, b STRING").map(parse_rows),
        Some(expected)
    );
    // A leading space disables the fast-path parsers.
    let typed = format!("a STRING, b {}", TYPES[usize::from(option_bits % 7)]);
    assert_eq!(
        read_rows(&rewrite_records(style, ""), &options, &typed),
        read_rows(&rewrite_records(style, " "), &options, &typed)
    );
}

/// Compares the JSON reader with `serde_json`.
pub fn json(bytes: &[u8]) {
    let [option_bits, text @ ..] = bytes else {
        return;
    };
    let mut options = ReadOptions {
        infer_types: Some(true),
        ..ReadOptions::new(Format::Json)
    };
    if option_bits & 0x80 != 0 {
        options.json_features.allow_comments = option_bits & 8 != 0;
        options.json_features.allow_unquoted_names = option_bits & 16 != 0;
        options.mode = (option_bits & 32 != 0).then_some(ParseMode::Permissive);
        infer_schema(text, &options);
        let ty = TYPES[usize::from(option_bits % 8)];
        return drop(read_rows(
            text,
            &options,
            &format!("a {ty}, s STRUCT<a: STRING, l: ARRAY<{ty}>>, m MAP<INT, {ty}>, v VARIANT"),
        ));
    }
    options.json_features.allow_single_quotes = false;
    options.json_features.allow_non_numeric_numbers = false;
    let record = [b"{\"v\":[", text, b"]}"].concat();
    let rows = read_rows(&record, &options, "v STRING");
    let parse_json = |json: &str| serde_json::from_str::<Value>(json);
    match (rows.as_deref(), serde_json::from_slice::<Value>(&record)) {
        (Some([row]), Ok(expected)) => {
            let actual = parse_json(parse_json(row).unwrap()["v"].as_str().unwrap()).unwrap();
            assert_eq!(actual, expected["v"]);
        }
        // Text that closes the list may add members.
        (_, Ok(_)) => {
            assert!(
                text.len() > 900
                    || serde_json::from_slice::<Value>(&record[5..record.len() - 1]).is_err()
            )
        }
        (Some([_]), Err(error)) => {
            let is_reference_limit = ["out of range", "recursion", "trailing characters"]
                .iter()
                .any(|reason| error.to_string().contains(reason));
            assert!(is_reference_limit, "accepted, though {error}");
        }
        _ => {}
    }
}

/// Checks that the XML reader returns the same rows from splits as from the whole file.
pub fn xml(bytes: &[u8]) {
    let [option_bits, text @ ..] = bytes else {
        return;
    };
    let ty = TYPES[usize::from(option_bits % 8)];
    let mode = (option_bits & 8 != 0).then_some(ParseMode::Permissive);
    let options = ReadOptions {
        row_tag: Some("r".into()),
        mode,
        ..ReadOptions::new(Format::Xml)
    };
    infer_schema(text, &options);
    read_rows(
        text,
        &options,
        &format!(
            "_i STRING, a {ty}, s STRUCT<_VALUE: STRING, l: ARRAY<{ty}>>, m MAP<STRING, {ty}>"
        ),
    );
}
