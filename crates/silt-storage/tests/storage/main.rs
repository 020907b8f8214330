//! Tests of every storage backend. Run them through `python scripts/emulators.py`.

mod azure;
mod credentials;
mod fixture;
mod inotify;
mod queues;
mod requests;
mod s3;
mod suite;
mod urls;
