//! The audit log: each statement, its principal and its result.

use silt_types::Result;

use crate::{Catalog, PrincipalContext};

const MAX_ENTRIES: i64 = 1_000_000;

/// One statement or file request.
pub struct AuditEntry {
    /// The start time, in microseconds since the Unix epoch.
    pub time: i64,
    /// The user who ran it.
    pub principal: String,
    /// The statement, with its secrets redacted.
    pub statement: String,
    /// The error class, if it failed.
    pub error: Option<String>,
    /// The duration in milliseconds.
    pub millis: i64,
}

impl Catalog {
    /// Appends `entry` without an fsync, and deletes all but the latest million entries.
    pub fn append_audit_entry(&self, entry: &AuditEntry) -> Result<()> {
        let AuditEntry {
            time,
            principal,
            statement,
            error,
            millis,
        } = entry;
        self.run_without_sync(|| {
            self.execute(
                "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)",
                (time, principal, statement, error, millis),
            )?;
            self.execute(
                "DELETE FROM audit WHERE id <= last_insert_rowid() - ?",
                [MAX_ENTRIES],
            )?;
            Ok(())
        })
    }

    /// Returns the entries, oldest first. `caller` must be the admin.
    pub fn list_audit_entries(&self, caller: &PrincipalContext) -> Result<Vec<AuditEntry>> {
        caller.require_admin("read the audit log")?;
        self.query_rows(
            "SELECT time, principal, statement, error, millis FROM audit ORDER BY id",
            [],
            |row| {
                Ok(AuditEntry {
                    time: row.get(0)?,
                    principal: row.get(1)?,
                    statement: row.get(2)?,
                    error: row.get(3)?,
                    millis: row.get(4)?,
                })
            },
        )
    }
}
