//! Assigns file-reading tasks to worker threads, and downloads each worker's next bytes ahead of it.
//!
//! A worker takes its own contiguous share of the tasks in order, then steals from the ends of the other shares. From
//! an object store it looks ahead along that order in two stages: footers first, then the byte ranges that they
//! locate. Looking ahead does not claim a task, and workers that look at the same task share its downloads.

mod footer;
mod window;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use silt_types::byte_range::sum_lengths;
use silt_types::parallel::lock;
use silt_types::{ErrorClass, Lease, RandomAccessFile, Result, catch_panic};

use footer::{FooterLeases, RetainingFile};
pub(crate) use window::MAX_REQUEST_BYTES;
use window::{MAX_WINDOW_BYTES, Window};

/// The tasks that a worker has in each stage. At 30 ms a request, it reads about 2,000 small files a second.
const MAX_TASKS_AHEAD: usize = 64;
/// The footers that a worker holds in each stage, beside its window.
const MAX_FOOTER_BYTES: u64 = 8 << 20;

/// Provides the file and the byte ranges of each task. Tasks are identified by index.
pub trait ReadPlanner {
    /// Opens the task's file. For an object store this must send no request.
    fn open_file(&self, task_index: usize) -> Result<Arc<dyn RandomAccessFile>>;

    /// Returns the range that [`list_byte_ranges`](Self::list_byte_ranges) reads, if it reads the file.
    fn get_footer_range(&self, task_index: usize) -> Option<Range<u64>>;

    /// Returns the ranges that the task reads, in that order. Other ranges can be read too, without prefetching.
    fn list_byte_ranges(
        &self,
        task_index: usize,
        file: &Arc<dyn RandomAccessFile>,
    ) -> Result<Vec<Range<u64>>>;
}

/// The tasks of one parallel read. Each is claimed by exactly one worker.
pub struct TaskQueue {
    is_claimed: Vec<AtomicBool>,
    unclaimed_count: AtomicUsize,
    worker_count: usize,
    is_remote: bool,
}

impl TaskQueue {
    /// Creates a queue of `task_count` tasks. Workers look ahead only if `is_remote` is set.
    pub fn new(task_count: usize, worker_count: usize, is_remote: bool) -> Arc<Self> {
        Arc::new(Self {
            is_claimed: (0..task_count).map(|_| AtomicBool::new(false)).collect(),
            unclaimed_count: AtomicUsize::new(task_count),
            worker_count,
            is_remote,
        })
    }

    /// Returns the number of workers among which the tasks are divided.
    pub fn worker_count(&self) -> usize {
        self.worker_count
    }

    /// Returns the number of tasks that no worker has started.
    pub fn unclaimed_count(&self) -> usize {
        self.unclaimed_count.load(Ordering::Relaxed)
    }

    /// Returns an iterator that claims tasks for one worker, and yields each with its open file.
    pub fn start_worker<P: ReadPlanner>(
        self: &Arc<Self>,
        worker_index: usize,
        planner: P,
    ) -> TaskReader<P> {
        let other_shares: Vec<_> = (1..self.worker_count)
            .map(|distance| {
                self.get_share((worker_index + distance) % self.worker_count)
                    .rev()
            })
            .collect();
        TaskReader {
            queue: self.clone(),
            planner,
            order: Box::new(
                self.get_share(worker_index)
                    .chain(other_shares.into_iter().flatten()),
            ),
            opened: VecDeque::new(),
            planned: VecDeque::new(),
            window: None,
        }
    }

    fn get_share(&self, worker_index: usize) -> Range<usize> {
        let task_count = self.is_claimed.len();
        worker_index * task_count / self.worker_count
            ..(worker_index + 1) * task_count / self.worker_count
    }

    fn is_claimed(&self, task_index: usize) -> bool {
        self.is_claimed[task_index].load(Ordering::Relaxed)
    }

    fn try_claim(&self, task_index: usize) -> bool {
        let was_claimed = self.is_claimed[task_index].swap(true, Ordering::Relaxed);
        if !was_claimed {
            self.unclaimed_count.fetch_sub(1, Ordering::Relaxed);
        }
        !was_claimed
    }
}

/// A task that a worker has looked ahead to.
struct UpcomingTask {
    index: usize,
    file: Result<Arc<dyn RandomAccessFile>>,
    footer: FooterLeases,
    footer_bytes: u64,
    planned_bytes: u64,
}

/// One worker's view of a [`TaskQueue`].
pub struct TaskReader<P> {
    queue: Arc<TaskQueue>,
    planner: P,
    order: Box<dyn Iterator<Item = usize> + Send>,
    /// Tasks whose footers are being downloaded.
    opened: VecDeque<UpcomingTask>,
    /// Tasks whose byte ranges are in the window. They precede those in `opened`.
    planned: VecDeque<UpcomingTask>,
    /// Created on first use, because every window takes a share of the process's budget.
    window: Option<Arc<Window>>,
}

/// Returns `true` if one of a worker's stages can take another task.
fn has_capacity(stage: &VecDeque<UpcomingTask>) -> bool {
    stage.len() < MAX_TASKS_AHEAD
        && stage.iter().map(|task| task.footer_bytes).sum::<u64>() < MAX_FOOTER_BYTES
}

impl<P: ReadPlanner> TaskReader<P> {
    fn open_tasks(&mut self) {
        while has_capacity(&self.opened)
            && let Some(index) = self.order.find(|&index| !self.queue.is_claimed(index))
        {
            let file = self.planner.open_file(index);
            let mut footer = FooterLeases::default();
            if let (Ok(file), Some(range)) = (&file, self.planner.get_footer_range(index)) {
                footer.add_range(&**file, range);
            }
            let footer_bytes = footer.total_bytes();
            self.opened.push_back(UpcomingTask {
                index,
                file,
                footer,
                footer_bytes,
                planned_bytes: 0,
            });
        }
    }

    /// Plans until the tasks after the next one can fill the window, so that it does not drain between tasks.
    fn plan_tasks(&mut self, window: &Arc<Window>) {
        self.planned
            .retain(|task| !self.queue.is_claimed(task.index));
        while has_capacity(&self.planned)
            && self
                .planned
                .iter()
                .skip(1)
                .map(|task| task.planned_bytes)
                .sum::<u64>()
                < MAX_WINDOW_BYTES
        {
            self.open_tasks();
            let Some(mut task) = self.opened.pop_front() else {
                return;
            };
            if !self.queue.is_claimed(task.index) {
                self.plan_task(&mut task, window);
                self.planned.push_back(task);
            }
        }
    }

    fn plan_task(&self, task: &mut UpcomingTask, window: &Arc<Window>) {
        let Ok(file) = &mut task.file else { return };
        let retaining = Arc::new(RetainingFile {
            file: file.clone(),
            footers: Mutex::new(std::mem::take(&mut task.footer)),
        });
        let planned_file: Arc<dyn RandomAccessFile> = retaining.clone();
        let list_ranges = || self.planner.list_byte_ranges(task.index, &planned_file);
        // For a corrupt footer, the reader meets the same error and reports it with its context.
        let ranges = catch_panic(ErrorClass::UnreadableFile, list_ranges).unwrap_or_default();
        let footers = std::mem::take(&mut *lock(&retaining.footers));
        task.footer_bytes = footers.total_bytes();
        task.planned_bytes = sum_lengths(&ranges);
        *file = window.enqueue_file(task.index, file.clone(), ranges, Lease::new(footers));
    }
}

impl<P: ReadPlanner> Iterator for TaskReader<P> {
    type Item = (usize, Result<Arc<dyn RandomAccessFile>>);

    fn next(&mut self) -> Option<Self::Item> {
        if !self.queue.is_remote {
            let index = self.order.find(|&index| self.queue.try_claim(index))?;
            return Some((index, self.planner.open_file(index)));
        }
        let window = self
            .window
            .get_or_insert_with(|| Window::new(self.queue.clone()))
            .clone();
        loop {
            self.plan_tasks(&window);
            let task = self.planned.pop_front()?;
            if window.try_claim_task(task.index) {
                return Some((task.index, task.file));
            }
        }
    }
}

/// Returns `file` with `range` downloaded ahead of a reader that [releases](RandomAccessFile::release) what it has read.
pub fn prefetch_sequentially(
    file: Arc<dyn RandomAccessFile>,
    range: Range<u64>,
) -> Arc<dyn RandomAccessFile> {
    if !file.is_remote() {
        return file;
    }
    // No worker claims the only task of this queue, so the window always works on it.
    Window::new(TaskQueue::new(1, 1, true)).enqueue_file(0, file, vec![range], Lease::default())
}

#[cfg(test)]
mod tests;
