use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use silt_types::parallel::{self, lock};

use super::*;

/// Records what is prefetched from files that hold only zeros.
#[derive(Default)]
struct Recorder {
    requests: Mutex<Vec<Range<u64>>>,
    leased_bytes: AtomicU64,
    peak_leased_bytes: AtomicU64,
}

struct RecordedFile {
    size: u64,
    recorder: Arc<Recorder>,
}

struct RecordedLease(u64, Arc<Recorder>);

impl Drop for RecordedLease {
    fn drop(&mut self) {
        self.1.leased_bytes.fetch_sub(self.0, Ordering::Relaxed);
    }
}

impl RandomAccessFile for RecordedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, _: u64, _: &mut [u8]) -> Result<()> {
        Ok(())
    }

    fn has_changed(&self) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn prefetch(&self, range: Range<u64>) -> Lease {
        let length = range.end - range.start;
        lock(&self.recorder.requests).push(range);
        let leased_bytes = self
            .recorder
            .leased_bytes
            .fetch_add(length, Ordering::Relaxed)
            + length;
        self.recorder
            .peak_leased_bytes
            .fetch_max(leased_bytes, Ordering::Relaxed);
        Lease::new(RecordedLease(length, self.recorder.clone()))
    }
}

/// Plans one whole file of `file_size` bytes for each task.
#[derive(Clone)]
struct EqualFiles {
    file_size: u64,
    recorder: Arc<Recorder>,
}

impl ReadPlanner for EqualFiles {
    fn open_file(&self, _: usize) -> Result<Arc<dyn RandomAccessFile>> {
        Ok(Arc::new(RecordedFile {
            size: self.file_size,
            recorder: self.recorder.clone(),
        }))
    }

    fn get_footer_range(&self, _: usize) -> Option<Range<u64>> {
        None
    }

    fn list_byte_ranges(&self, _: usize, _: &Arc<dyn RandomAccessFile>) -> Result<Vec<Range<u64>>> {
        let whole_file = 0..self.file_size;
        Ok(vec![whole_file])
    }
}

fn read_sequentially(file: &dyn RandomAccessFile) {
    let mut buffer = vec![0; 1 << 20];
    for offset in (0..file.size()).step_by(buffer.len()) {
        file.read_at(offset, &mut buffer).unwrap();
        file.release(0..offset + buffer.len() as u64);
    }
}

#[test]
fn each_task_is_claimed_by_exactly_one_worker() {
    for is_remote in [false, true] {
        let queue = TaskQueue::new(1000, 4, is_remote);
        let planner = EqualFiles {
            file_size: 10,
            recorder: Arc::default(),
        };
        let claim_tasks = |worker| {
            Ok(queue
                .start_worker(worker, planner.clone())
                .map(|(index, _)| index)
                .collect::<Vec<_>>())
        };
        let mut claimed = parallel::map(4, vec![0, 1, 2, 3], claim_tasks)
            .unwrap()
            .concat();
        claimed.sort_unstable();
        assert_eq!(claimed, Vec::from_iter(0..1000));
        assert_eq!(queue.unclaimed_count(), 0);
    }
}

#[test]
fn a_worker_takes_its_share_in_order_and_then_steals_from_the_end() {
    for is_remote in [false, true] {
        let planner = EqualFiles {
            file_size: 10,
            recorder: Arc::default(),
        };
        let claimed: Vec<_> = TaskQueue::new(6, 2, is_remote)
            .start_worker(1, planner)
            .map(|(index, _)| index)
            .collect();
        assert_eq!(claimed, [3, 4, 5, 2, 1, 0]);
    }
}

#[test]
fn large_files_are_requested_once_within_the_window() {
    let recorder = Arc::new(Recorder::default());
    let planner = EqualFiles {
        file_size: 500 << 20,
        recorder: recorder.clone(),
    };
    for (_, file) in TaskQueue::new(3, 1, true).start_worker(0, planner) {
        read_sequentially(&*file.unwrap());
    }
    assert_eq!(sum_lengths(&lock(&recorder.requests)), 1500 << 20);
    assert!(recorder.peak_leased_bytes.load(Ordering::Relaxed) <= MAX_WINDOW_BYTES);
    assert_eq!(recorder.leased_bytes.load(Ordering::Relaxed), 0);
}

#[test]
fn a_task_that_another_worker_claimed_is_not_requested() {
    let recorder = Arc::new(Recorder::default());
    let queue = TaskQueue::new(2, 2, true);
    let mut reader = queue.start_worker(
        0,
        EqualFiles {
            file_size: 100 << 20,
            recorder: recorder.clone(),
        },
    );
    let file = reader.next().unwrap().1.unwrap();
    assert!(queue.try_claim(1));
    read_sequentially(&*file);
    assert!(reader.next().is_none());
    assert_eq!(sum_lengths(&lock(&recorder.requests)), 100 << 20);
}

/// Plans only a footer of 1 MiB for each task.
struct FootersOnly(EqualFiles);

impl ReadPlanner for FootersOnly {
    fn open_file(&self, task_index: usize) -> Result<Arc<dyn RandomAccessFile>> {
        self.0.open_file(task_index)
    }

    fn get_footer_range(&self, _: usize) -> Option<Range<u64>> {
        Some(0..1 << 20)
    }

    fn list_byte_ranges(&self, _: usize, _: &Arc<dyn RandomAccessFile>) -> Result<Vec<Range<u64>>> {
        Ok(Vec::new())
    }
}

#[test]
fn footers_are_bounded_in_bytes() {
    let recorder = Arc::new(Recorder::default());
    let planner = FootersOnly(EqualFiles {
        file_size: 100 << 20,
        recorder: recorder.clone(),
    });
    assert_eq!(
        TaskQueue::new(500, 1, true)
            .start_worker(0, planner)
            .count(),
        500
    );
    assert!(recorder.peak_leased_bytes.load(Ordering::Relaxed) <= 2 * MAX_FOOTER_BYTES);
}
