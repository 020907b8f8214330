//! Ownership of data files between their write and their commit.

use std::ops::Deref;

use silt_storage::Location;

use crate::add_file::delete_data_files;
use crate::write::WrittenFile;

/// Durable data files that no commit references. Dropping the value deletes them.
pub struct UncommittedFiles {
    root: Location,
    files: Vec<WrittenFile>,
    deletes_on_drop: bool,
}

impl UncommittedFiles {
    /// Takes ownership of `files`, which were just written to the table at `root`.
    pub fn new(root: &Location, files: Vec<WrittenFile>) -> Self {
        Self {
            root: root.clone(),
            files,
            deletes_on_drop: true,
        }
    }

    /// Creates a set with no files.
    pub fn empty(root: &Location) -> Self {
        Self::new(root, Vec::new())
    }

    /// Takes ownership of more files.
    pub fn add_files(&mut self, files: Vec<WrittenFile>) {
        self.files.extend(files);
    }

    /// Moves all files to a new owner, and leaves this set empty.
    pub fn take_files(&mut self) -> Self {
        Self::new(&self.root, std::mem::take(&mut self.files))
    }

    /// Deletes the files that match `predicate`, and returns their descriptions.
    pub fn delete_matching(
        &mut self,
        mut predicate: impl FnMut(&WrittenFile) -> bool,
    ) -> Vec<WrittenFile> {
        let deleted: Vec<_> = self.files.extract_if(.., |file| predicate(file)).collect();
        delete_data_files(&self.root, deleted.iter().map(|written| &written.file));
        deleted
    }

    /// Deletes all files.
    pub fn delete_all(&mut self) {
        self.delete_matching(|_| true);
    }

    /// Releases the files without deleting them.
    pub fn into_files(mut self) -> Vec<WrittenFile> {
        std::mem::take(&mut self.files)
    }

    /// Returns the total size of the files in bytes.
    pub fn byte_count(&self) -> u64 {
        self.files.iter().map(|written| written.file.size).sum()
    }

    pub(crate) fn set_deletes_on_drop(&mut self, deletes_on_drop: bool) {
        self.deletes_on_drop = deletes_on_drop;
    }
}

impl Deref for UncommittedFiles {
    type Target = [WrittenFile];

    fn deref(&self) -> &[WrittenFile] {
        &self.files
    }
}

impl Drop for UncommittedFiles {
    fn drop(&mut self) {
        if self.deletes_on_drop {
            self.delete_all();
        }
    }
}
