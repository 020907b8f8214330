//! A new local file, which is synced in the background while it is written.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IoSlice, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use silt_types::Result;

use super::{get_parent, map_io_error};
use crate::Upload;

/// The number of unsynced bytes at which a background sync starts.
const SYNC_INTERVAL_BYTES: usize = 1 << 20;

/// A file that is deleted on drop unless it is finished.
pub struct NewFile {
    file: Arc<File>,
    pub path: PathBuf,
    unsynced_bytes: usize,
    background_sync: Option<JoinHandle<io::Result<()>>>,
    is_finished: bool,
}

impl NewFile {
    /// Creates the file and its directory. Fails if the file exists.
    pub fn create(path: PathBuf) -> Result<Self> {
        let open = || OpenOptions::new().write(true).create_new(true).open(&path);
        let file = open().or_else(|_| fs::create_dir_all(get_parent(&path)).and_then(|()| open()));
        let file = Arc::new(file.map_err(map_io_error("create", &path))?);
        Ok(Self {
            file,
            path,
            unsynced_bytes: 0,
            background_sync: None,
            is_finished: false,
        })
    }

    /// Linux reports a failed write-back only once, so the result of every sync must be checked.
    fn join_background_sync(&mut self) -> io::Result<()> {
        match self.background_sync.take() {
            Some(thread) => thread
                .join()
                .unwrap_or_else(|_| Err(ErrorKind::Other.into())),
            None => Ok(()),
        }
    }

    /// The duration of a sync grows with the data in the device's cache, so early syncs shorten the final one.
    fn start_background_sync(&mut self) -> io::Result<()> {
        // This starts the write-back.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        if self.unsynced_bytes >= SYNC_INTERVAL_BYTES
            && self
                .background_sync
                .as_ref()
                .is_none_or(JoinHandle::is_finished)
        {
            self.join_background_sync()?;
            let file = self.file.clone();
            self.background_sync = Some(thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced_bytes = 0;
        }
        Ok(())
    }

    /// Blocks until the content and metadata are durable.
    pub fn sync_all(&mut self) -> io::Result<()> {
        self.file.sync_all().and(self.join_background_sync())
    }
}

impl Upload for NewFile {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        let mut slices: Vec<_> = parts
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| IoSlice::new(part))
            .collect();
        let mut remaining = &mut slices[..];
        while !remaining.is_empty() {
            match self.file.write_vectored(remaining) {
                Ok(0) => {
                    return Err(map_io_error("write", &self.path)(
                        ErrorKind::WriteZero.into(),
                    ));
                }
                Ok(byte_count) => {
                    IoSlice::advance_slices(&mut remaining, byte_count);
                    self.unsynced_bytes += byte_count;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(map_io_error("write", &self.path)(error)),
            }
        }
        self.start_background_sync()
            .map_err(map_io_error("sync", &self.path))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.sync_all().map_err(map_io_error("sync", &self.path))?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_finished {
            // If this fails, VACUUM deletes the orphaned file.
            let _ = fs::remove_file(&self.path);
        }
    }
}
