//! The conformance tests of every `FileSystem`.

use silt_storage::PutMode;
use silt_types::{ErrorClass, parallel};

use crate::fixture::{Cloud, TestDirectory, expect_error, generate_random_bytes};

macro_rules! test_each_file_system {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;
            #[test] fn disk() { $test(TestDirectory::new_local()) }
            #[test] fn memory() { $test(TestDirectory::new_in_memory()) }
            #[test] fn s3() { $test(Cloud::S3.create_directory()) }
            #[test] fn azure() { $test(Cloud::Azure.create_directory()) }
            #[test] fn gcs() { $test(Cloud::Gcs.create_directory()) }
        }
    )*};
}

test_each_file_system!(
    puts_reads_and_deletes,
    put_if_absent_keeps_the_first,
    names_are_literal,
    recursive_listing_applies_the_directory_filter,
    lists_from_an_offset,
    reads_any_range_of_a_large_upload,
    uploads_small_and_empty_files,
    an_unfinished_upload_leaves_nothing,
    detects_a_change_after_listing,
    a_deleted_file_is_not_found,
    renames_without_replacing,
    works_inside_another_runtime,
);

fn puts_reads_and_deletes(directory: TestDirectory) {
    let file = directory.location.join("a/b.csv");
    assert_eq!((file.stat().unwrap(), file.read().unwrap()), (None, None));
    assert_eq!(directory.put_file("a/b.csv", "first").size, 5);
    let file_meta = directory.put_file("a/b.csv", "second");
    assert_eq!(directory.list_files(), [file_meta]);
    assert_eq!(file.read().unwrap().unwrap(), "second");
    assert_eq!(directory.location.join("a").stat().unwrap(), None);
    assert_eq!(directory.location.parent().unwrap().stat().unwrap(), None);
    for _ in 0..2 {
        file.delete().unwrap();
    }
    assert_eq!(directory.list_files(), []);
}

fn put_if_absent_keeps_the_first(directory: TestDirectory) {
    let file = directory.location.join("0.json");
    assert!(file.put("first", PutMode::Create).unwrap());
    assert!(!file.put("second", PutMode::Create).unwrap());
    assert_eq!(file.read().unwrap().unwrap(), "first");
}

/// moto is excluded: its put-if-absent is not atomic.
#[test]
fn exactly_one_concurrent_put_succeeds() {
    for directory in [
        TestDirectory::new_local(),
        TestDirectory::new_in_memory(),
        Cloud::Azure.create_directory(),
        Cloud::Gcs.create_directory(),
    ] {
        let file = directory.location.join("0.json");
        let put_results = parallel::map(8, (0..8u8).collect(), |writer_index| {
            file.put(vec![writer_index], PutMode::Create)
        })
        .unwrap();
        assert_eq!(
            put_results
                .iter()
                .filter(|put_results| **put_results)
                .count(),
            1,
            "{file}"
        );
        assert!(put_results[usize::from(file.read().unwrap().unwrap()[0])]);
    }
}

fn names_are_literal(directory: TestDirectory) {
    let mut names = [
        "a b",
        "a%20b",
        "a+b",
        "a#1",
        "a?x=1",
        "[a]*",
        "<a>&'\"",
        "día=1/日本語",
        "50%",
        " padded ",
    ];
    names.sort_unstable();
    for name in names {
        directory.put_file(name, name);
    }
    let files = directory.list_files();
    assert_eq!(directory.get_relative_paths(&files), names);
    for (file, name) in files.iter().zip(names) {
        assert_eq!(
            directory
                .location
                .store()
                .open(file)
                .unwrap()
                .read_vec(0, 99)
                .unwrap(),
            name.as_bytes()
        );
        directory.location.join(name).delete().unwrap();
    }
    assert_eq!(directory.list_files(), []);
}

fn recursive_listing_applies_the_directory_filter(directory: TestDirectory) {
    for path in ["a.csv", "a/1", "a/skip/deep/2", "a/z/3", "skip/4"] {
        directory.put_file(path, "x");
    }
    directory
        .location
        .parent()
        .unwrap()
        .join("in2/beside")
        .put("x", PutMode::Overwrite)
        .unwrap();
    let filter = |path: &str| {
        assert!(
            ["a", "a/skip", "a/z", "skip"].contains(&path),
            "asked about {path}"
        );
        !path.ends_with("skip")
    };
    let store = directory.location.store();
    assert_eq!(
        directory.get_relative_paths(
            &store
                .list_recursive(directory.location.url(), &filter)
                .unwrap()
                .unwrap()
        ),
        ["a.csv", "a/1", "a/z/3"]
    );
    assert_eq!(
        store
            .list_recursive(directory.location.parent().unwrap().url(), &|_| true)
            .unwrap()
            .unwrap()
            .len(),
        6
    );
    assert_eq!(
        store
            .list_recursive(&directory.format_url("missing"), &|_| true)
            .unwrap()
            .unwrap_or_default(),
        []
    );
}

fn lists_from_an_offset(directory: TestDirectory) {
    for path in ["1.json", "2.json", "2.parquet", "3.json", "4/5.json"] {
        directory.put_file(path, "x");
    }
    let list_from_offset = |name| {
        directory.get_relative_paths(
            &directory
                .location
                .store()
                .list_with_offset(directory.location.url(), name)
                .unwrap(),
        )
    };
    assert_eq!(list_from_offset("2.json"), ["2.parquet", "3.json"]);
    assert_eq!(list_from_offset("2"), ["2.json", "2.parquet", "3.json"]);
    assert_eq!(list_from_offset("").len(), 4);
    assert_eq!(
        directory
            .location
            .store()
            .list_with_offset(&directory.format_url("missing"), "")
            .unwrap(),
        []
    );
}

fn reads_any_range_of_a_large_upload(directory: TestDirectory) {
    let content = generate_random_bytes((17 << 20) + 3);
    let target = directory.location.join("big");
    let mut upload = target.create().unwrap();
    for chunk in content.chunks(3_000_001) {
        upload.write(&[&chunk[..7], &[], &chunk[7..]]).unwrap();
    }
    upload.finish().unwrap();
    let file = directory
        .location
        .store()
        .open(&target.stat().unwrap().unwrap())
        .unwrap();
    assert_eq!(file.size(), content.len() as u64);
    let _lease = file.prefetch(1 << 20..9 << 20);
    let ranges = vec![
        (content.len() - 8, 8),
        ((2 << 20) - 1, 2),
        (0, content.len()),
        (5 << 20, 5 << 20),
        (4 << 20, 1),
    ];
    let matches_content = |(start, len): (usize, usize)| {
        Ok(file.read_vec(start as u64, len)? == content[start..][..len])
    };
    assert_eq!(
        parallel::map(3, ranges, matches_content).unwrap(),
        [true; 5]
    );
    assert!(!file.has_changed());
}

fn uploads_small_and_empty_files(directory: TestDirectory) {
    for (name, content) in [("empty", ""), ("small", "text")] {
        let mut upload = directory.location.join(name).create().unwrap();
        upload.write(&[content.as_bytes()]).unwrap();
        upload.finish().unwrap();
    }
    let read = |file| {
        directory
            .location
            .store()
            .open(file)
            .unwrap()
            .read_vec(0, 9)
            .unwrap()
    };
    assert_eq!(
        directory.list_files().iter().map(read).collect::<Vec<_>>(),
        [&b""[..], b"text"]
    );
}

fn an_unfinished_upload_leaves_nothing(directory: TestDirectory) {
    for size in [10, 9 << 20] {
        directory
            .location
            .join("part")
            .create()
            .unwrap()
            .write(&[&generate_random_bytes(size)])
            .unwrap();
        assert_eq!(directory.list_files(), []);
    }
}

fn detects_a_change_after_listing(directory: TestDirectory) {
    let listed = directory.put_file("a", "old");
    directory.put_file("a", "newer");
    let file = directory.location.store().open(&listed).unwrap();
    // A local read succeeds. An object store rejects the read.
    assert_eq!(file.read_vec(0, 3).is_ok(), listed.etag.is_none());
    assert!(file.has_changed());
}

fn a_deleted_file_is_not_found(directory: TestDirectory) {
    let listed = directory.put_file("a", "old");
    directory.location.join("a").delete().unwrap();
    let read = directory
        .location
        .store()
        .open(&listed)
        .and_then(|file| file.read_vec(0, 3));
    assert_eq!(expect_error(read).class(), ErrorClass::PathNotFound);
}

fn renames_without_replacing(directory: TestDirectory) {
    let rename = |from, to| {
        directory
            .location
            .store()
            .rename(&directory.format_url(from), &directory.format_url(to))
    };
    directory.put_file("a b+%", "first");
    directory.put_file("c", "second");
    assert!(rename("a b+%", "done/a").unwrap());
    assert!(!rename("c", "done/a").unwrap());
    assert_eq!(
        directory.get_relative_paths(&directory.list_files()),
        ["c", "done/a"]
    );
    assert_eq!(
        directory.location.join("done/a").read().unwrap().unwrap(),
        "first"
    );
    assert_eq!(
        expect_error(rename("missing", "d")).class(),
        ErrorClass::PathNotFound
    );
}

fn works_inside_another_runtime(directory: TestDirectory) {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async { puts_reads_and_deletes(directory) });
}
