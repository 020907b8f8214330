//! Watches a local directory tree through inotify, which needs one watch for each directory.
//!
//! A file is reported when its writer closes it, or when it is moved or linked into the tree. A new directory is
//! watched before it is read, so each file in it is either listed or causes an event.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::mem::{MaybeUninit, take};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use silt_types::{Error, ErrorClass, FileUrl, Result};

use super::{FileEventSource, FileEvents};
use crate::local::{path_to_url, url_to_path};

const WATCH_FLAGS: WatchFlags = WatchFlags::CLOSE_WRITE
    .union(WatchFlags::CREATE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::MOVED_FROM)
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::ONLYDIR);

/// The interval at which a missing root directory is checked.
const ROOT_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Bounds one read, so that continuous writes cannot starve the caller.
const MAX_EVENTS_PER_READ: usize = 16_384;

/// The file events of a local directory tree.
pub struct DirectoryWatcher {
    inotify: OwnedFd,
    root: PathBuf,
    /// The watched directories by watch descriptor.
    directories: HashMap<i32, PathBuf>,
    /// Whether a directory may be unwatched.
    is_incomplete: bool,
    /// New paths that have had no write event. One that has content is a link.
    unwritten_paths: HashSet<PathBuf>,
    pending_events: FileEvents,
}

fn create_watch_error(path: &Path, cause: Errno) -> Error {
    let error = match cause {
        Errno::NOSPC => Error::new(
            ErrorClass::Io,
            "cannot watch: the limit of inotify watches is reached",
        )
        .with_hint("raise the sysctl fs.inotify.max_user_watches"),
        Errno::MFILE => Error::new(
            ErrorClass::Io,
            "cannot watch: the limit of inotify instances is reached",
        )
        .with_hint("raise the sysctl fs.inotify.max_user_instances"),
        _ => Error::new(
            ErrorClass::Io,
            format!("cannot watch: {}", io::Error::from(cause)),
        ),
    };
    error.with_file(&path.to_string_lossy())
}

impl DirectoryWatcher {
    /// Starts watching the URL `directory`, which need not exist yet.
    pub fn new(directory: &FileUrl) -> Result<Self> {
        let root = url_to_path(directory).to_owned();
        let flags = CreateFlags::CLOEXEC | CreateFlags::NONBLOCK;
        let mut watcher = Self {
            inotify: inotify::init(flags).map_err(|cause| create_watch_error(&root, cause))?,
            root,
            directories: HashMap::new(),
            is_incomplete: true,
            unwritten_paths: HashSet::new(),
            pending_events: FileEvents::default(),
        };
        watcher.watch_root()?;
        Ok(watcher)
    }

    /// Watches the whole tree. Returns `true` if the root exists.
    fn watch_root(&mut self) -> Result<bool> {
        self.watch_tree(self.root.clone(), false)?;
        self.is_incomplete = !self
            .directories
            .values()
            .any(|directory| *directory == self.root);
        Ok(!self.is_incomplete)
    }

    fn watch_tree(&mut self, subtree_root: PathBuf, reports_files: bool) -> Result<()> {
        let mut pending = vec![subtree_root];
        while let Some(directory) = pending.pop() {
            match inotify::add_watch(&self.inotify, &directory, WATCH_FLAGS) {
                Ok(descriptor) => {
                    self.directories.insert(descriptor, directory.clone());
                }
                // The listing reports an unreadable directory, unless its filter excludes it.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => continue,
                Err(cause) => return Err(create_watch_error(&directory, cause)),
            }
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                    pending.push(entry.path());
                } else if reports_files {
                    self.report_path(&entry.path());
                }
            }
        }
        Ok(())
    }

    fn unwatch_tree(&mut self, subtree_root: &Path) {
        for (descriptor, _) in self
            .directories
            .extract_if(|_, directory| directory.starts_with(subtree_root))
        {
            // This fails only if the kernel has already removed the watch.
            let _ = inotify::remove_watch(&self.inotify, descriptor);
        }
    }

    /// A directory, which may be a link, and a name that is not UTF-8 are left to a listing.
    fn report_path(&mut self, path: &Path) {
        self.pending_events.needs_listing |= path.is_dir();
        match path_to_url(path) {
            Ok(url) => self.pending_events.urls.push(url),
            Err(_) => self.pending_events.needs_listing = true,
        }
    }

    fn read_events(&mut self) -> Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut events = Vec::new();
        while events.len() < MAX_EVENTS_PER_READ || !reader.is_buffer_empty() {
            match reader.next() {
                Ok(event) => events.push((
                    event.wd(),
                    event.events(),
                    event.file_name().map(ToOwned::to_owned),
                )),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(cause) => return Err(create_watch_error(&self.root, cause)),
            }
        }
        for (descriptor, flags, name) in events {
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.is_incomplete = true;
            }
            let Some(directory) = self.directories.get(&descriptor).cloned() else {
                continue;
            };
            match name.filter(|name| !name.is_empty()) {
                Some(name) => self.handle_entry_event(
                    directory.join(OsStr::from_bytes(name.as_bytes())),
                    flags,
                )?,
                None if directory == self.root => {
                    self.unwatch_tree(&directory);
                    self.is_incomplete = true;
                }
                None if flags.contains(ReadFlags::IGNORED) => {
                    self.directories.remove(&descriptor);
                }
                None => {}
            }
        }
        Ok(())
    }

    fn handle_entry_event(&mut self, path: PathBuf, flags: ReadFlags) -> Result<()> {
        let is_directory = flags.contains(ReadFlags::ISDIR);
        self.unwritten_paths.remove(&path);
        if flags.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::MOVED_TO) {
            self.report_path(&path);
        }
        if is_directory && flags.contains(ReadFlags::MOVED_FROM) {
            self.unwatch_tree(&path);
        } else if is_directory && flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            self.watch_tree(path, flags.contains(ReadFlags::CREATE))?;
        } else if flags.contains(ReadFlags::CREATE) {
            self.unwritten_paths.insert(path);
        }
        Ok(())
    }

    fn collect_events(&mut self) -> Result<()> {
        self.read_events()?;
        self.unwritten_paths
            .retain(|path| fs::symlink_metadata(path).is_ok_and(|file| file.len() > 0));
        if !self.unwritten_paths.is_empty() {
            // A write through the new path has queued its event by now.
            let candidates = self.unwritten_paths.clone();
            self.read_events()?;
            for path in candidates {
                if self.unwritten_paths.remove(&path) {
                    self.report_path(&path);
                }
            }
        }
        if self.is_incomplete && self.watch_root()? {
            self.pending_events.needs_listing = true;
        }
        Ok(())
    }

    /// Blocks until an event, a signal or the `timeout`.
    fn wait_until_readable(&self, timeout: Duration) {
        // A timeout that is too large to convert is infinite. After an error, the caller polls again.
        let timeout = Timespec::try_from(timeout).ok();
        let _ = poll(
            &mut [PollFd::new(&self.inotify, PollFlags::IN)],
            timeout.as_ref(),
        );
    }
}

impl FileEventSource for DirectoryWatcher {
    fn wait_for_events(&mut self, timeout: Duration) -> Result<FileEvents> {
        let start_time = Instant::now();
        loop {
            // An error leaves the remaining events unhandled.
            self.collect_events()
                .inspect_err(|_| self.is_incomplete = true)?;
            let remaining = timeout.saturating_sub(start_time.elapsed());
            if !self.pending_events.is_empty() || remaining.is_zero() {
                // Merging sorts and deduplicates the URLs.
                let mut events = FileEvents::default();
                events.merge(take(&mut self.pending_events));
                return Ok(events);
            }
            if self.unwritten_paths.is_empty() {
                self.wait_until_readable(if self.is_incomplete {
                    remaining.min(ROOT_POLL_INTERVAL)
                } else {
                    remaining
                });
            }
        }
    }
}
