//! Table operations. Most take a snapshot and return the transaction to commit, or `None` if nothing would change.

mod alter;
mod create;
mod dml;
mod insert;
mod load_history;
mod optimize;
mod restore;
mod rewrite;
mod row_writer;
mod truncate;
mod vacuum;

pub use alter::{MetadataChange, alter_table};
pub use create::create_table;
pub use dml::{DmlWriter, RowCounts, RowPosition};
pub use insert::{append_rows, overwrite_rows};
pub use load_history::{forget_loads, relocate_loads, undo_loads};
pub use optimize::{Compaction, optimize_files};
pub use restore::restore_table;
pub use rewrite::{Rewrite, remove_source_rows, write_insert_changes};
pub use row_writer::{NewRows, RowWriter};
pub use truncate::truncate_table;
pub use vacuum::{list_expired_files, vacuum_table};
