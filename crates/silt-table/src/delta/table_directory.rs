//! Listings of a table's directory.

use silt_storage::Location;
use silt_types::{Error, ErrorClass, FileMeta, Result};

use crate::ledger;
use crate::write::is_data_file_name;

/// Returns `false` for the names that Delta treats as hidden. A partition directory is never hidden.
pub fn is_visible_name(name: &str) -> bool {
    !name.starts_with(['_', '.']) || name.contains('=')
}

/// Lists the files in the directories that hold data, change and ledger files, and the logs of nested tables.
pub fn list_table_directory(root: &Location) -> Result<Vec<FileMeta>> {
    Ok(root
        .store()
        .list_recursive(root.url(), &is_listed_directory)?
        .unwrap_or_default())
}

fn is_listed_directory(relative_path: &str) -> bool {
    ["_silt", ledger::LEDGER_DIRECTORY, "_change_data"].contains(&relative_path)
        || relative_path.ends_with("/_delta_log")
        || relative_path
            .rsplit('/')
            .next()
            .is_some_and(is_visible_name)
}

/// Fails if `root` contains files other than those of a first load that crashed or is still running.
pub(super) fn validate_empty_directory(root: &Location) -> Result<()> {
    for file in list_table_directory(root)? {
        let is_written_by_silt = is_data_file_name(file.name())
            || file.get_relative_path(root.url()).starts_with("_silt/");
        if is_visible_name(file.name()) && !is_written_by_silt {
            return Err(Error::new(
                ErrorClass::LocationNotEmpty,
                "the directory is not a Delta table, and holds other files",
            )
            .with_file(file.format_display_path())
            .with_hint("create the table in an empty directory"));
        }
    }
    Ok(())
}
