//! A session and a source directory for unit tests.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::Session;

/// An admin session whose catalog and source files are in a temporary directory.
pub struct TestFixture {
    pub session: Session,
    directory: TempDir,
}

impl TestFixture {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("source")).unwrap();
        let session = Session::open(&directory.path().join("home"), None).unwrap();
        Self { session, directory }
    }

    pub fn home_directory(&self) -> PathBuf {
        self.directory.path().join("home")
    }

    pub fn source_directory(&self) -> PathBuf {
        self.directory.path().join("source")
    }

    pub fn write_source_file(&self, name: &str, content: &str) {
        std::fs::write(self.source_directory().join(name), content).unwrap();
    }

    pub fn execute_script(&mut self, script: &str) {
        self.session
            .execute_script(script, &[], &mut |_| Ok(()))
            .unwrap();
    }

    /// Creates and refreshes the streaming table `events` over the source directory.
    pub fn create_streaming_table(&mut self, schedule_clause: &str) {
        self.execute_script(&format!(
            "CREATE OR REFRESH STREAMING TABLE events {schedule_clause} \
             AS SELECT * FROM STREAM read_files('{}', format => 'json')",
            self.source_directory().display()
        ));
    }
}
