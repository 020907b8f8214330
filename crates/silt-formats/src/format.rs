//! The list of file formats, and the lookup of a format by keyword or file name.

use std::ops::Range;

use silt_types::{Error, ErrorClass, FileMeta, Result};

use crate::decompress::Compression;
use crate::file_format::FileFormat;
use crate::{FileSplit, OpenSplit, ReadSchema};

/// Defines [`Format`] and the mapping from each variant to its [`FileFormat`].
macro_rules! define_formats {
    ($($variant:ident => $implementation:path,)*) => {
        /// A format of source files.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Format {
            $($variant,)*
        }

        impl Format {
            /// Every format, in the order of declaration.
            pub const ALL: [Self; [$(Format::$variant,)*].len()] = [$(Self::$variant,)*];

            pub(crate) fn implementation(self) -> &'static dyn FileFormat {
                match self {
                    $(Self::$variant => &$implementation,)*
                }
            }
        }
    };
}

define_formats! {
    Csv => crate::csv::CsvFormat,
    Json => crate::json::JsonFormat,
    Parquet => crate::parquet::ParquetFormat,
    Avro => crate::avro::AvroFormat,
    Orc => crate::orc::OrcFormat,
    Xml => crate::xml::XmlFormat,
    Text => crate::text::TextFormat,
    BinaryFile => crate::binary_file::BinaryFileFormat,
}

impl Format {
    /// Returns the format's `FILEFORMAT` keyword, in upper case.
    pub fn name(self) -> &'static str {
        self.implementation().name()
    }

    /// Parses a `FILEFORMAT` keyword in any letter case.
    pub fn from_name(name: &str) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                Error::new(
                    ErrorClass::FormatNotSupported,
                    format!("unsupported file format `{name:.60}`"),
                )
                .with_hint(format!(
                    "the supported formats are {}",
                    Self::ALL.map(Self::name).join(", ")
                ))
            })
    }

    /// Returns the format that the extension of `file_name` identifies. A compression extension is skipped.
    pub fn from_file_name(mut file_name: &str) -> Option<Self> {
        if Compression::from_file_name(file_name).is_some() {
            file_name = file_name.rsplit_once('.')?.0;
        }
        let extension = file_name.rsplit_once('.')?.1.to_ascii_lowercase();
        Self::ALL.into_iter().find(|format| {
            format
                .implementation()
                .extensions()
                .contains(&extension.as_str())
        })
    }

    /// Returns `true` if the files are text, which may be compressed as a whole.
    pub fn is_text(self) -> bool {
        self.implementation().is_text()
    }

    /// Returns `true` if the column types are known without reading any values.
    pub fn has_declared_schema(self) -> bool {
        self.implementation().has_declared_schema()
    }

    /// Returns the range of `file` that [`list_read_ranges`](Self::list_read_ranges) reads, if it reads any.
    pub fn get_footer_range(self, file: &FileMeta) -> Option<Range<u64>> {
        self.implementation().get_footer_range(file)
    }

    /// Returns the ranges that reading `split` with `read_schema` reads, in that order.
    pub fn list_read_ranges(
        self,
        split: &OpenSplit,
        read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        self.implementation().list_read_ranges(split, read_schema)
    }

    /// Returns the ranges that inference reads from `split`, when it stops after about `max_bytes`.
    pub fn list_inference_ranges(
        self,
        file: &FileMeta,
        split: FileSplit,
        max_bytes: usize,
    ) -> Vec<Range<u64>> {
        self.implementation()
            .list_inference_ranges(file, split, max_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_and_extension_identifies_its_own_format() {
        for format in Format::ALL {
            assert_eq!(
                Format::from_name(&format.name().to_lowercase()).unwrap(),
                format
            );
            for extension in format.implementation().extensions() {
                assert_eq!(
                    Format::from_file_name(&format!("data.{extension}")),
                    Some(format)
                );
            }
        }
        assert_eq!(
            Format::from_name("xlsx").unwrap_err().class(),
            ErrorClass::FormatNotSupported
        );
    }

    #[test]
    fn format_detection_skips_one_compression_extension() {
        assert_eq!(Format::from_file_name("data.JSONL.GZ"), Some(Format::Json));
        assert_eq!(
            Format::from_file_name("data.snappy.parquet"),
            Some(Format::Parquet)
        );
        for file_name in ["data.gz", "data.csv.gz.gz", "csv", "data.xlsx"] {
            assert_eq!(Format::from_file_name(file_name), None, "{file_name}");
        }
    }
}
