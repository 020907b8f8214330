//! Directory operations. An object store has no directories, so a marker file represents an empty one.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::{Value, json};
use silt_session::catalog::{AccessMode, StatementCredential};
use silt_session::storage::{DirectoryEntry, Location, PutMode};
use silt_session::{Error, ErrorClass, Result, Session};

use super::VolumePath;

const MARKER_FILE_NAME: &str = ".silt-directory";
const MAX_PAGE_SIZE: usize = 1000;

/// Returns the local file system path of `location`, or `None` if it is in an object store.
pub fn get_local_path(location: &Location) -> Option<&Path> {
    location.url().local_path().map(Path::new)
}

/// Fails if `location` is local and one of its ancestors is a regular file.
pub fn check_no_ancestor_is_file(location: &Location, path: &VolumePath) -> Result<()> {
    if let Some(local_path) = get_local_path(location)
        && local_path.ancestors().skip(1).any(Path::is_file)
    {
        return Err(path.create_error(
            ErrorClass::ObjectExists,
            "an ancestor of the path is a file",
        ));
    }
    Ok(())
}

/// Lists the directory `path`, without its marker file.
pub fn list_entries(session: &Session, path: &VolumePath) -> Result<Vec<DirectoryEntry>> {
    let location = path.resolve_location(session, AccessMode::Read)?;
    if location.stat_unless_directory()?.is_some() {
        return Err(path.create_error(
            ErrorClass::PathNotFound,
            "the path is a file, not a directory",
        ));
    }
    let mut entries = session.list_directory(path.as_str(), &StatementCredential::default())?;
    if entries.is_empty() && get_local_path(&location).is_none() && !path.is_volume_root() {
        return Err(path.create_error(ErrorClass::PathNotFound, "the directory does not exist"));
    }
    entries.retain(|entry| entry.name != MARKER_FILE_NAME);
    Ok(entries)
}

/// Returns the page of the directory `path` that `page_size` and `page_token` in `query` select.
///
/// A page token is the last name of the previous page, so files that are created or deleted
/// between requests do not shift the other entries.
pub fn list_page(
    session: &Session,
    path: &VolumePath,
    query: &HashMap<String, String>,
) -> Result<Value> {
    let page_size = parse_page_size(query.get("page_size").map_or("0", String::as_str))?;
    let mut entries = list_entries(session, path)?;
    if let Some(page_token) = query.get("page_token") {
        entries.retain(|entry| entry.name > *page_token);
    }
    let contents: Vec<_> = entries
        .iter()
        .take(page_size)
        .map(|entry| serialize_entry(path, entry))
        .collect();
    let mut page = json!({"contents": contents});
    if entries.len() > page_size {
        page["next_page_token"] = entries[page_size - 1].name.as_str().into();
    }
    Ok(page)
}

fn parse_page_size(value: &str) -> Result<usize> {
    match value.parse() {
        Ok(0) => Ok(MAX_PAGE_SIZE),
        Ok(page_size) => Ok(MAX_PAGE_SIZE.min(page_size)),
        Err(_) => Err(Error::new(
            ErrorClass::InvalidOption,
            format!("`page_size` must be an integer from 0 to {MAX_PAGE_SIZE}, not `{value:.200}`"),
        )),
    }
}

fn serialize_entry(
    directory: &VolumePath,
    DirectoryEntry { name, file }: &DirectoryEntry,
) -> Value {
    match file {
        Some(file) => json!({
            "path": format!("{}/{name}", directory.as_str()),
            "name": name,
            "is_directory": false,
            "file_size": file.size,
            "last_modified": file.modified / 1000,
        }),
        None => {
            json!({"path": format!("{}/{name}/", directory.as_str()), "name": name, "is_directory": true})
        }
    }
}

/// Creates the directory `path` and its ancestors. Succeeds if it already exists.
pub fn create_directory(session: &Session, path: &VolumePath) -> Result<()> {
    let location = path.resolve_location(session, AccessMode::Write)?;
    if location.stat_unless_directory()?.is_some() {
        return Err(path.create_error(ErrorClass::ObjectExists, "a file exists at the path"));
    }
    check_no_ancestor_is_file(&location, path)?;
    if let Some(local_path) = get_local_path(&location) {
        return std::fs::create_dir_all(local_path)
            .map_err(|cause| path.create_error(ErrorClass::Io, &cause.to_string()));
    }
    location
        .join(MARKER_FILE_NAME)
        .put(Vec::new(), PutMode::Overwrite)?;
    Ok(())
}

/// Deletes the directory `path`, which must be empty and must not be the volume root.
pub fn delete_directory(session: &Session, path: &VolumePath) -> Result<()> {
    let location = path.resolve_location(session, AccessMode::Write)?;
    if path.is_volume_root() {
        let error = path.create_error(
            ErrorClass::InvalidPath,
            "cannot delete the root directory of a volume",
        );
        return Err(error.with_hint("use DROP VOLUME"));
    }
    let not_empty_error = path.create_error(ErrorClass::InvalidPath, "the directory is not empty");
    if !list_entries(session, path)?.is_empty() {
        return Err(not_empty_error);
    }
    let Some(local_path) = get_local_path(&location) else {
        return location.join(MARKER_FILE_NAME).delete();
    };
    match std::fs::remove_dir(local_path) {
        Ok(()) => Ok(()),
        Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Err(not_empty_error),
        Err(cause) => Err(path.create_error(ErrorClass::Io, &cause.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn page_size_defaults_and_is_clamped_to_the_maximum() {
        for (value, expected_size) in [("0", 1000), ("1", 1), ("1000", 1000), ("1001", 1000)] {
            assert_eq!(parse_page_size(value).unwrap(), expected_size, "{value}");
        }
    }

    #[test]
    fn rejects_page_size_that_is_not_an_unsigned_integer() {
        for value in ["", "-1", "ten"] {
            assert_eq!(
                parse_page_size(value).unwrap_err().class(),
                ErrorClass::InvalidOption,
                "{value}"
            );
        }
    }
}
