//! Runs requests on threads of their own, so that any thread may wait for one, even a thread of
//! another runtime. A process that stays on disk never starts them.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, sync_channel};

use silt_types::{Error, Result, parallel};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = parallel::get_thread_count().div_ceil(2).min(8);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("silt-cloud")
        .enable_all()
        .build();
    runtime.expect("the system lets a process start a few threads")
});

/// Work that is under way. Dropping it stops the work.
pub struct Pending<T> {
    outcome: Receiver<Result<T>>,
    task: AbortHandle,
}

impl<T: Send + 'static> Pending<T> {
    /// Spawns `work` on the shared runtime.
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let (sender, outcome) = sync_channel(1);
        Self {
            outcome,
            task: RUNTIME
                .spawn(async move { drop(sender.send(work.await)) })
                .abort_handle(),
        }
    }

    /// Returns `true` if [`wait`](Self::wait) would not block.
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    /// Blocks until the task finishes, and returns its result.
    pub fn wait(self) -> Result<T> {
        self.outcome
            .recv()
            .unwrap_or_else(|_| Err(Error::internal("a request to a store ended in a panic")))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Runs `work` on the shared runtime, and blocks until it finishes.
pub fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    Pending::start(async { Ok(work.await) }).wait()
}
