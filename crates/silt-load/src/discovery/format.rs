//! Infers the format of a source from its file extensions.

use silt_formats::Format;
use silt_types::{Error, ErrorClass, FileMeta, Result};

use crate::options::LoadOptions;

/// Returns the `format` option, or else the format that the extensions of all `files` indicate.
///
/// `expected_format` is the format of the files that a continuous load has already read.
pub(crate) fn infer_format(
    options: &LoadOptions,
    files: &[FileMeta],
    expected_format: Option<Format>,
) -> Result<Format> {
    if let Some(format) = options.format {
        return Ok(format);
    }
    let has_csv_option = ["sep", "header"]
        .iter()
        .any(|name| options.get_reader_option(name).is_some());
    let get_format = |file: &FileMeta| match Format::from_file_name(file.name()) {
        Some(Format::Text) if has_csv_option => Some(Format::Csv),
        format => format,
    };
    let Some(first_file) = files.first() else {
        return Err(create_inference_error(
            "cannot infer the format: the source has no files".into(),
        ));
    };
    let first_name = first_file.name();
    let first_format = get_format(first_file);
    let Some(format) = expected_format.or(first_format) else {
        return Err(create_inference_error(format!(
            "cannot infer the format from the file name {first_name}"
        )));
    };
    // Most files have the extension of the first, and comparing it is faster than parsing it.
    let first_extension = first_name
        .find('.')
        .map_or("/", |dot_offset| &first_name[dot_offset..]);
    for file in files {
        let matches_first_file =
            first_format == Some(format) && file.url.ends_with(first_extension);
        if !matches_first_file && get_format(file) != Some(format) {
            let message = format!(
                "the files have more than one format: {} is not {}",
                file.name(),
                format.name()
            );
            return Err(create_inference_error(message));
        }
    }
    Ok(format)
}

fn create_inference_error(message: String) -> Error {
    Error::new(ErrorClass::InferenceFailed, message)
        .with_hint("set the format with --format, and exclude other files with `pathGlobFilter`")
}
