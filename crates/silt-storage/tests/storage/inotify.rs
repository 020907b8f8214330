//! Notifications for a local directory.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use silt_storage::{FileEventSource, PutMode, subscribe};

use crate::fixture::{TIMEOUT, TestDirectory, to_map, wait_until_events};

fn watch_new_directory() -> (TestDirectory, PathBuf, Box<dyn FileEventSource>) {
    let directory = TestDirectory::new_local();
    let path = PathBuf::from(directory.location.to_string());
    fs::create_dir(path.join("old")).unwrap();
    let watcher = subscribe(
        &directory.location,
        &directory.access,
        "stream",
        &to_map(&[]),
    )
    .unwrap();
    (directory, path, watcher)
}

#[test]
fn file_is_reported_after_close() {
    let (directory, path, mut watcher) = watch_new_directory();
    let mut file = File::create(path.join("old/a")).unwrap();
    file.write_all(b"text").unwrap();
    assert!(
        watcher
            .wait_for_events(Duration::from_millis(20))
            .unwrap()
            .is_empty()
    );
    let start_time = Instant::now();
    thread::spawn(move || drop(file));
    let events = watcher.wait_for_events(TIMEOUT).unwrap();
    assert!(start_time.elapsed() < TIMEOUT / 2);
    assert_eq!(
        (events.urls, events.needs_listing),
        (vec![directory.format_url("old/a")], false)
    );
}

#[test]
fn moved_and_linked_files_are_reported() {
    let (directory, path, mut watcher) = watch_new_directory();
    fs::write(path.with_file_name("outside"), "text").unwrap();
    fs::rename(path.with_file_name("outside"), path.join("moved")).unwrap();
    std::os::unix::fs::symlink("moved", path.join("symlink")).unwrap();
    directory
        .location
        .join("linked")
        .put("text", PutMode::Create)
        .unwrap();
    wait_until_events(&mut *watcher, |events| {
        ["moved", "symlink", "linked"]
            .iter()
            .all(|name| events.urls.contains(&directory.format_url(name)))
    });
}

#[test]
fn new_and_moved_directories_are_watched() {
    let (directory, path, mut watcher) = watch_new_directory();
    fs::create_dir_all(path.join("a/b")).unwrap();
    fs::write(path.join("a/b/early"), "text").unwrap();
    let events = watcher.wait_for_events(TIMEOUT).unwrap();
    assert_eq!(
        (events.urls, events.needs_listing),
        (vec![directory.format_url("a/b/early")], false)
    );

    fs::rename(path.join("a"), path.join("z")).unwrap();
    fs::rename(path.join("old"), path.with_file_name("gone")).unwrap();
    let events = watcher.wait_for_events(TIMEOUT).unwrap();
    assert_eq!(
        (events.urls, events.needs_listing),
        (vec![directory.format_url("z")], true)
    );

    fs::write(path.with_file_name("gone").join("unseen"), "text").unwrap();
    fs::write(path.join("z/b/late"), "text").unwrap();
    assert_eq!(
        watcher.wait_for_events(TIMEOUT).unwrap().urls,
        [directory.format_url("z/b/late")]
    );
}

#[test]
fn recreated_root_is_listed_and_watched() {
    let (directory, path, mut watcher) = watch_new_directory();
    fs::remove_dir_all(&path).unwrap();
    assert!(
        watcher
            .wait_for_events(Duration::from_millis(20))
            .unwrap()
            .is_empty()
    );
    fs::create_dir(&path).unwrap();
    wait_until_events(&mut *watcher, |events| events.needs_listing);
    fs::write(path.join("a"), "text").unwrap();
    wait_until_events(&mut *watcher, |events| {
        events.urls == [directory.format_url("a")]
    });
}

#[test]
fn queue_overflow_requires_listing() {
    let (_directory, path, mut watcher) = watch_new_directory();
    let limit: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let mut files = ["a", "b"].map(|name| File::create(path.join(name)).unwrap());
    // The kernel coalesces identical consecutive events, so the writes alternate between two files.
    for index in 0..=limit {
        files[index % 2].write_all(b"x").unwrap();
    }
    wait_until_events(&mut *watcher, |events| events.needs_listing);
}
