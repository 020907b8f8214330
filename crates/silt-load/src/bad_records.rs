//! `badRecordsPath`. Records are spooled to a temporary file, because a source file may be read more than once.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use serde_json::json;
use silt_formats::BadRecord;
use silt_storage::Location;
use silt_types::{Error, ErrorClass, FileMeta, Result};

const WRITE_BUFFER_BYTES: usize = 1 << 20;
/// The directories that a write can add entries to: `badRecordsPath/<time>/bad_records` and its two parents.
const SYNCED_DIRECTORY_COUNT: usize = 3;

/// The read of a source file in which a bad record was found.
#[derive(Clone, Copy)]
pub(crate) struct RecordOrigin {
    pub stage_number: u32,
    pub file_index: u32,
}

#[derive(Default)]
pub(crate) struct BadRecordsWriter {
    /// Each line is a stage number, a file index and a JSON object, separated by spaces.
    spool: Option<BufWriter<File>>,
}

impl BadRecordsWriter {
    /// Appends `record`, from the file at `url`, to a temporary file.
    pub fn spool_record(
        &mut self,
        origin: RecordOrigin,
        url: &str,
        record: &BadRecord,
        line_number: Option<u64>,
    ) -> Result<()> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            None => self.spool.insert(BufWriter::new(
                tempfile::tempfile().map_err(create_spool_error)?,
            )),
        };
        let reason = format_reason(&record.error);
        let entry =
            json!({"path": url, "record": record.record, "reason": reason, "line": line_number});
        writeln!(
            spool,
            "{} {} {entry}",
            origin.stage_number, origin.file_index
        )
        .map_err(create_spool_error)
    }

    /// Writes `failed_files`, and the spooled records for which `is_current` holds. Returns the number of records.
    pub fn write_output(
        &mut self,
        output_directory: &Location,
        is_current: impl Fn(RecordOrigin) -> bool,
        failed_files: &[(&FileMeta, &Error)],
    ) -> Result<u64> {
        let directory =
            output_directory.join(&chrono::Utc::now().format("%Y%m%dT%H%M%S").to_string());
        let file_lines = failed_files.iter().map(|(file, error)| {
            Ok(json!({"path": file.url, "reason": format_reason(error)}).to_string())
        });
        write_lines(&directory.join("bad_files"), file_lines)?;
        let Some(spool) = &mut self.spool else {
            return Ok(0);
        };
        spool.rewind().map_err(create_spool_error)?;
        let record_lines = BufReader::new(spool.get_ref())
            .lines()
            .filter_map(|line| match line {
                Ok(line) => {
                    let (origin, entry) = parse_spool_line(&line)?;
                    is_current(origin).then(|| Ok(entry.to_owned()))
                }
                Err(cause) => Some(Err(create_spool_error(cause))),
            });
        write_lines(&directory.join("bad_records"), record_lines)
    }
}

fn parse_spool_line(line: &str) -> Option<(RecordOrigin, &str)> {
    let (stage_number, rest) = line.split_once(' ')?;
    let (file_index, entry) = rest.split_once(' ')?;
    Some((
        RecordOrigin {
            stage_number: stage_number.parse().ok()?,
            file_index: file_index.parse().ok()?,
        },
        entry,
    ))
}

fn create_spool_error(cause: std::io::Error) -> Error {
    Error::new(
        ErrorClass::Io,
        format!("cannot spool bad records to a temporary file: {cause}"),
    )
}

fn format_reason(error: &Error) -> String {
    let column = error
        .column()
        .map(|name| format!(" in the column `{name}`"))
        .unwrap_or_default();
    format!("[{}] {}{column}", error.class().name(), error.message())
}

/// Writes `lines` to a new durable file in `directory`, unless there are none. Returns their number.
fn write_lines(directory: &Location, lines: impl Iterator<Item = Result<String>>) -> Result<u64> {
    let mut lines = lines.peekable();
    if lines.peek().is_none() {
        return Ok(0);
    }
    let mut file = directory
        .join(&format!("part-00000-{}", uuid::Uuid::new_v4()))
        .create()?;
    let mut buffer = String::new();
    let mut line_count = 0;
    while let Some(line) = lines.next() {
        buffer.push_str(&line?);
        buffer.push('\n');
        line_count += 1;
        if buffer.len() >= WRITE_BUFFER_BYTES || lines.peek().is_none() {
            file.write(&[buffer.as_bytes()])?;
            buffer.clear();
        }
    }
    file.finish()?;
    for directory in std::iter::successors(Some(directory.clone()), Location::parent)
        .take(SYNCED_DIRECTORY_COUNT)
    {
        directory.store().sync_directory(directory.url())?;
    }
    Ok(line_count)
}
