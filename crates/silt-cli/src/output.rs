//! Prints results to stdout, and warnings and errors to stderr.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use silt_session::types::{Column, SqlType};
use silt_session::{Error, ErrorClass, Result, StatementResult, types};
use unicode_width::UnicodeWidthStr;

use crate::args::OutputFormat;

/// Column widths are computed from this many rows, so that the remaining rows can be streamed.
const WIDTH_SAMPLE_ROWS: usize = 1000;

/// A row of formatted values. `None` is NULL.
type Row = Vec<Option<String>>;

/// How the table format prints a result with exactly one row.
#[derive(Clone, Copy, PartialEq)]
enum SingleRowLayout {
    /// Under a header, like any other result.
    Horizontal,
    /// One line per column, with its name and value.
    Vertical,
}

/// Prevents data from source files from sending escape sequences to the terminal.
fn escape_control_characters(string: &str) -> String {
    let mut escaped = String::with_capacity(string.len());
    for character in string.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Prints `message` with the prefix `note:`.
pub fn print_warning(message: &str) {
    let _ = writeln!(io::stderr(), "note: {}", escape_control_characters(message));
}

/// Prints the class, message, location and hint of `error`.
pub fn print_error(error: &Error) {
    let _ = io::stderr().write_all(format_error(error).as_bytes());
}

fn format_error(error: &Error) -> String {
    let mut lines = format!(
        "error[{}]: {}\n",
        error.class().name(),
        escape_control_characters(error.message())
    );
    if let Some(location) = error.format_location() {
        lines += &format!("  at {}\n", escape_control_characters(&location));
    }
    if let Some(hint) = error.hint() {
        lines += &format!("hint: {}\n", escape_control_characters(hint));
    }
    lines
}

/// Prints the warnings and rows of `result`. If a batch fails, prints the preceding rows and returns its error.
pub fn print_result(result: StatementResult, format: OutputFormat) -> Result<()> {
    for warning in &result.warnings {
        print_warning(warning);
    }
    let columns = &result.columns;
    let mut batch_error = None;
    let batches = result.batches.map_while(|batch| match batch {
        Ok(batch) => Some(batch),
        Err(error) => {
            batch_error = Some(error);
            None
        }
    });
    let rows = batches.flat_map(|batch| {
        (0..batch.num_rows()).map(move |row_index| {
            let values = batch.columns().iter().map(|array| match format {
                OutputFormat::Json => Some(types::format_json(array.as_ref(), row_index)),
                OutputFormat::Table | OutputFormat::Csv => {
                    types::format_value(array.as_ref(), row_index)
                }
            });
            values.collect::<Row>()
        })
    });
    let layout = if result.load_metrics.is_some() {
        SingleRowLayout::Vertical
    } else {
        SingleRowLayout::Horizontal
    };
    let mut stdout = BufWriter::new(io::stdout().lock());
    let write_result = match format {
        _ if columns.is_empty() => Ok(()),
        OutputFormat::Json => write_json_lines(columns, rows, &mut stdout),
        OutputFormat::Csv => write_csv(columns, rows, &mut stdout),
        OutputFormat::Table => write_table(columns, rows, layout, &mut stdout),
    };
    // A broken pipe means that a reader such as `head` needs no more rows.
    if let Err(cause) = write_result.and_then(|()| stdout.flush())
        && cause.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(Error::new(
            ErrorClass::Io,
            format!("cannot write the result to stdout: {cause}"),
        ));
    }
    batch_error.map_or(Ok(()), Err)
}

fn write_json_lines(
    columns: &[Column],
    rows: impl Iterator<Item = Row>,
    writer: &mut impl Write,
) -> io::Result<()> {
    let keys = deduplicate_column_names(columns);
    for row in rows {
        writeln!(
            writer,
            "{}",
            types::format_json_object(keys.iter().zip(row.iter().flatten()))
        )?;
    }
    Ok(())
}

/// Appends `_2`, `_3` and so on to repeated names, because a JSON parser keeps only one of two equal keys.
fn deduplicate_column_names(columns: &[Column]) -> Vec<String> {
    let mut used_names = HashSet::new();
    let mut unique_names = Vec::new();
    for column in columns {
        let mut name = column.name.clone();
        let mut suffix = 1;
        while !used_names.insert(name.clone()) {
            suffix += 1;
            name = format!("{}_{suffix}", column.name);
        }
        unique_names.push(name);
    }
    unique_names
}

fn write_csv(
    columns: &[Column],
    rows: impl Iterator<Item = Row>,
    writer: &mut impl Write,
) -> io::Result<()> {
    let header: Row = columns
        .iter()
        .map(|column| Some(column.name.clone()))
        .collect();
    for row in std::iter::once(header).chain(rows) {
        let fields: Vec<_> = row.into_iter().map(format_csv_field).collect();
        writeln!(writer, "{}", fields.join(","))?;
    }
    Ok(())
}

/// NULL is an empty field, so an empty string is quoted.
fn format_csv_field(value: Option<String>) -> String {
    match value {
        None => String::new(),
        Some(string) if string.is_empty() || string.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", string.replace('"', "\"\""))
        }
        Some(string) => string,
    }
}

fn write_table(
    columns: &[Column],
    rows: impl Iterator<Item = Row>,
    layout: SingleRowLayout,
    writer: &mut impl Write,
) -> io::Result<()> {
    let header: Vec<_> = columns
        .iter()
        .map(|column| escape_control_characters(&column.name))
        .collect();
    let mut rows = rows.map(format_table_cells);
    let sample_rows: Vec<_> = rows.by_ref().take(WIDTH_SAMPLE_ROWS).collect();
    if layout == SingleRowLayout::Vertical
        && let [row] = &sample_rows[..]
    {
        let name_width = header.iter().map(|name| name.width()).max().unwrap_or(0);
        for (name, cell) in header.iter().zip(row) {
            writeln!(writer, "{name:name_width$}  {cell}")?;
        }
        return Ok(());
    }
    let widths: Vec<_> = (0..columns.len())
        .map(|index| {
            sample_rows
                .iter()
                .chain([&header])
                .map(|row| row[index].width())
                .max()
                .unwrap_or(0)
        })
        .collect();
    let separator = widths.iter().map(|&width| "-".repeat(width)).collect();
    for row in [header, separator]
        .into_iter()
        .chain(sample_rows)
        .chain(rows)
    {
        let cells: Vec<_> = row
            .iter()
            .enumerate()
            .map(|(index, cell)| pad_cell(cell, widths[index], &columns[index].ty))
            .collect();
        writeln!(writer, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

fn format_table_cells(row: Row) -> Vec<String> {
    row.iter()
        .map(|value| escape_control_characters(value.as_deref().unwrap_or("NULL")))
        .collect()
}

/// Pads `cell` to `width` terminal columns. Numeric types are right-aligned.
fn pad_cell(cell: &str, width: usize, sql_type: &SqlType) -> String {
    use SqlType::*;
    let padding = " ".repeat(width.saturating_sub(cell.width()));
    match sql_type {
        Byte | Short | Int | Long | Float | Double | Decimal { .. } => format!("{padding}{cell}"),
        _ => format!("{cell}{padding}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_columns() -> [Column; 2] {
        [
            Column::new("name", SqlType::String),
            Column::new("n", SqlType::Int),
        ]
    }

    fn create_rows(rows: &[[Option<&str>; 2]]) -> impl Iterator<Item = Row> {
        rows.iter()
            .map(|row| row.iter().map(|value| value.map(str::to_owned)).collect())
    }

    fn format_table(rows: &[[Option<&str>; 2]], layout: SingleRowLayout) -> String {
        let mut output = Vec::new();
        write_table(&create_columns(), create_rows(rows), layout, &mut output).unwrap();
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn table_aligns_by_display_width_and_escapes_control_characters() {
        let rows = [[Some("日本語"), Some("1")], [Some("a\nb"), None]];
        let expected_lines = [
            "name       n",
            "------  ----",
            "日本語     1",
            r"a\nb    NULL",
        ];
        assert_eq!(
            Vec::from_iter(format_table(&rows, SingleRowLayout::Horizontal).lines()),
            expected_lines
        );
    }

    #[test]
    fn vertical_layout_applies_only_to_a_single_row() {
        let row = [Some("a"), Some("1")];
        assert_eq!(
            format_table(&[row], SingleRowLayout::Vertical),
            "name  a\nn     1\n"
        );
        assert_eq!(
            format_table(&[row, row], SingleRowLayout::Vertical),
            "name  n\n----  -\na     1\na     1\n"
        );
    }

    #[test]
    fn csv_distinguishes_null_from_an_empty_string() {
        let mut output = Vec::new();
        let rows = [[Some(""), None], [Some("a,\"b\""), Some("1")]];
        write_csv(&create_columns(), create_rows(&rows), &mut output).unwrap();
        assert_eq!(
            String::from_utf8(output).unwrap(),
            "name,n\n\"\",\n\"a,\"\"b\"\"\",1\n"
        );
    }

    #[test]
    fn repeated_column_names_get_an_unused_suffix() {
        let columns = ["a", "a_2", "a", "a"].map(|name| Column::new(name, SqlType::Int));
        assert_eq!(
            deduplicate_column_names(&columns),
            ["a", "a_2", "a_3", "a_4"]
        );
    }

    #[test]
    fn error_has_class_location_and_hint() {
        let error = Error::new(ErrorClass::InvalidPath, "a\x1b[0m")
            .with_file("/data/a.csv")
            .with_hint("retry");
        assert_eq!(
            format_error(&error),
            "error[INVALID_PATH]: a\\u{1b}[0m\n  at /data/a.csv\nhint: retry\n"
        );
    }
}
