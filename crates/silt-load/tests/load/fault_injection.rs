//! One actor's view of the store: requests and responses are dropped or throttled, puts are delayed, and the actor
//! crashes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{self, ThreadId};

use bytes::Bytes;
use silt_storage::{DirectoryFilter, FileSystem, PutMode, Upload};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, RandomAccessFile, Result};

use crate::simulation::Simulation;

/// The maximum number of races during one operation. Each one lengthens the log, which causes more requests.
const MAX_RACES_PER_OPERATION: u32 = 2;
const MAX_RACE_DEPTH: u32 = 2;
const RACE_PROBABILITY: f64 = 0.02;
/// A put is this many times more likely than another request to meet a race or a fault.
const PUT_WEIGHT: f64 = 8.0;

pub struct FaultInjectingStore {
    simulation: Arc<Simulation>,
    /// The number of actors that are suspended while this one runs.
    race_depth: u32,
    /// Requests from other threads have no deterministic order, so they do not use the random number generator.
    actor_thread: ThreadId,
    race_count: AtomicU32,
    remaining_throttled_requests: AtomicU32,
    has_crashed: AtomicBool,
    has_failed: AtomicBool,
}

impl FaultInjectingStore {
    pub fn new(simulation: Arc<Simulation>, race_depth: u32) -> Self {
        Self {
            simulation,
            race_depth,
            actor_thread: thread::current().id(),
            race_count: 0.into(),
            remaining_throttled_requests: 0.into(),
            has_crashed: false.into(),
            has_failed: false.into(),
        }
    }

    /// Returns `true` if a request has returned an injected error.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }

    fn is_actor_thread(&self) -> bool {
        thread::current().id() == self.actor_thread
    }

    fn sample_event(&self, probability: f64) -> bool {
        self.is_actor_thread() && self.simulation.sample_event(probability)
    }

    fn fail_request<T>(&self) -> Result<T> {
        self.has_failed.store(true, SeqCst);
        Err(Error::new(ErrorClass::Io, "timed out"))
    }

    fn inject_race(&self, weight: f64) {
        if self.race_depth < MAX_RACE_DEPTH
            && !self.has_crashed.load(SeqCst)
            && self.sample_event(RACE_PROBABILITY * weight)
            && self.race_count.fetch_add(1, SeqCst) < MAX_RACES_PER_OPERATION
        {
            self.simulation.write_random_file(0.5);
            for _ in 0..1 + self.simulation.sample_index(2) {
                self.simulation.run_random_operation(self.race_depth + 1);
            }
        }
    }

    /// `weight` scales the probabilities of a race and of a fault.
    fn send_request<T>(
        &self,
        weight: f64,
        request: impl FnOnce(&dyn FileSystem) -> Result<T>,
    ) -> Result<T> {
        self.inject_race(weight);
        let fault_rate = self.simulation.fault_rate * weight;
        if self.sample_event(fault_rate / 4.0) {
            self.remaining_throttled_requests
                .store(2 + self.simulation.sample_index(5) as u32, SeqCst);
        }
        if self.sample_event(fault_rate / 4.0) {
            self.has_crashed.store(true, SeqCst);
        }
        let is_throttled = self.is_actor_thread()
            && self
                .remaining_throttled_requests
                .try_update(SeqCst, SeqCst, |count| count.checked_sub(1))
                .is_ok();
        if is_throttled || self.has_crashed.load(SeqCst) || self.sample_event(fault_rate / 2.0) {
            return self.fail_request();
        }
        let response = request(&*self.simulation.store);
        if self.sample_event(fault_rate / 2.0) {
            self.fail_request()
        } else {
            response
        }
    }
}

impl FileSystem for FaultInjectingStore {
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        self.send_request(1.0, |store| store.stat(url))
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        self.send_request(1.0, |store| store.list_recursive(directory, filter))
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        self.send_request(1.0, |store| store.list_with_offset(directory, offset))
    }

    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        self.simulation.store.open(file)
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        self.send_request(1.0, |store| store.read(url))
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        self.send_request(1.0, |store| store.create(url))
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        if self.sample_event(3.0 * self.simulation.fault_rate) && !self.has_crashed.load(SeqCst) {
            self.simulation.delay_put(url, bytes, mode);
            self.has_crashed.store(self.sample_event(0.5), SeqCst);
            return self.fail_request();
        }
        self.send_request(PUT_WEIGHT, |store| store.put(url, bytes, mode))
    }

    /// It never fails: an actor that has only lost its connection can still delete files later.
    fn delete(&self, url: &FileUrl) -> Result<()> {
        self.simulation.store.delete(url)
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        self.send_request(1.0, |store| store.rename(from, to))
    }
}
