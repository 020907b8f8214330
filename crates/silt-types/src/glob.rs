//! Glob patterns over file paths.

use std::fmt::Display;

use globset::{GlobBuilder, GlobMatcher};

use crate::{Error, ErrorClass, Result, render};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_ALTERNATION_COUNT: usize = 64;

/// Compiles `pattern`, in which `*` and `?` do not match `/`.
pub fn compile_glob(pattern: &str) -> Result<GlobMatcher> {
    if pattern.len() > MAX_PATTERN_BYTES || pattern.matches('{').count() > MAX_ALTERNATION_COUNT {
        return Err(create_malformed_glob_error(pattern, "it is too long"));
    }
    match GlobBuilder::new(pattern)
        .literal_separator(true)
        .backslash_escape(true)
        .empty_alternates(true)
        .build()
    {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(create_malformed_glob_error(pattern, error.kind())),
    }
}

fn create_malformed_glob_error(pattern: &str, cause: impl Display) -> Error {
    Error::new(
        ErrorClass::InvalidPath,
        format!(
            "the glob {} is malformed: {cause}",
            render::format_excerpt(pattern)
        ),
    )
}
