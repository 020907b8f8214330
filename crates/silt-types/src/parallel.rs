//! Runs independent work items on scoped threads.

use std::iter::Enumerate;
use std::panic::resume_unwind;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{thread, vec};

use crate::Result;

/// Returns the number of worker threads: `SILT_THREADS`, or else the number of available cores.
pub fn get_thread_count() -> usize {
    static THREAD_COUNT: LazyLock<usize> = LazyLock::new(|| {
        match std::env::var("SILT_THREADS")
            .ok()
            .and_then(|value| value.parse().ok())
        {
            Some(count @ 1..) => count,
            _ => thread::available_parallelism().map_or(1, usize::from),
        }
    });
    *THREAD_COUNT
}

/// Locks `mutex` even if it is poisoned. Its value must remain valid when a thread panics while it has the lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Applies `process_item` to `items` on up to `max_threads` threads, including the caller's.
///
/// The results are in the order of `items`. After an error no further item is started.
pub fn map<T: Send, U: Send>(
    max_threads: usize,
    items: Vec<T>,
    process_item: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let spawn_count = max_threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().enumerate());
    let mut results = thread::scope(|scope| {
        let workers: Vec<_> = (0..spawn_count)
            .map(|_| scope.spawn(|| drain_queue(&queue, &process_item)))
            .collect();
        let mut results = drain_queue(&queue, &process_item);
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Processes items until `queue` is empty, and empties it after an error. Returns each result with its item's index.
fn drain_queue<T, U>(
    queue: &Mutex<Enumerate<vec::IntoIter<T>>>,
    process_item: impl Fn(T) -> Result<U>,
) -> Vec<(usize, Result<U>)> {
    let mut results = Vec::new();
    loop {
        // `while let` would keep the queue locked while the item is processed.
        let Some((index, item)) = lock(queue).next() else {
            return results;
        };
        let result = process_item(item);
        if result.is_err() {
            *lock(queue) = Vec::new().into_iter().enumerate();
        }
        results.push((index, result));
    }
}

/// Runs two blocking calls, at the same time if `is_concurrent` is set and otherwise `left` first.
pub fn join<L, R: Send>(
    is_concurrent: bool,
    left: impl FnOnce() -> L,
    right: impl FnOnce() -> R + Send,
) -> (L, R) {
    if !is_concurrent {
        return (left(), right());
    }
    thread::scope(|scope| {
        let right_thread = scope.spawn(right);
        (
            left(),
            right_thread
                .join()
                .unwrap_or_else(|panic| resume_unwind(panic)),
        )
    })
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use super::*;
    use crate::Error;

    #[test]
    fn results_are_in_item_order() {
        let expected: Vec<_> = (0..1000).map(|item| 2 * item).collect();
        for max_threads in [0, 1, 4] {
            assert_eq!(
                map(max_threads, (0..1000).collect(), |item| Ok(2 * item)).unwrap(),
                expected
            );
        }
    }

    #[test]
    fn items_are_processed_concurrently() {
        let (sender, receiver) = channel();
        let receiver = Mutex::new(receiver);
        let result = map(2, vec![true, false], |should_wait| {
            if should_wait {
                lock(&receiver)
                    .recv_timeout(Duration::from_secs(60))
                    .map_err(Error::internal)
            } else {
                sender.send(()).map_err(Error::internal)
            }
        });
        assert_eq!(result.unwrap().len(), 2);
    }

    #[test]
    fn no_item_starts_after_an_error() {
        let started_items = Mutex::new(Vec::new());
        let result = map(1, vec![0, 1, 2], |item| {
            lock(&started_items).push(item);
            if item == 1 {
                Err(Error::internal("injected error"))
            } else {
                Ok(())
            }
        });
        assert!(result.is_err());
        assert_eq!(*lock(&started_items), [0, 1]);
    }
}
