//! S3, Azure and Google Cloud Storage.
//!
//! Reads and writes use `object_store`. Listing, deletion and the queues use [`rest`], signed with the same
//! credential.

pub mod aws;
mod aws_credentials;
mod aws_profile;
pub mod azure;
mod azure_blob;
mod azure_principal;
mod cloud_url;
mod error;
mod file_system;
pub mod gcp;
mod listing;
mod provider;
mod read;
pub mod rest;
mod runtime;
pub mod s3;
mod s3_middleware;
mod transport;
mod upload;
pub mod xml;

use std::ffi::OsString;
use std::sync::{Arc, Mutex};

use silt_types::Result;
use silt_types::parallel::lock;

pub use self::cloud_url::{Cloud, CloudUrl, canonicalize_url, is_valid_name, parse_onelake_region};
use self::file_system::CloudFileSystem;
pub use self::transport::send_http_request;
use crate::{FileSystem, StorageOptions};

/// Each vended token is a new cache key, so a server's cache must be bounded.
const MAX_CACHED_STORES: usize = 64;

/// The prefixes of the environment variables that configure a store.
const VARIABLE_PREFIXES: [&str; 4] = ["AWS_", "AZURE_", "GOOGLE_", "STORAGE_"];

#[derive(PartialEq)]
struct StoreCacheKey {
    root: String,
    options: StorageOptions,
    environment: Vec<(OsString, OsString)>,
}

/// Returns the file system of the bucket in `url`. It is cached, along with the tokens that it has fetched.
pub fn open_store(url: &CloudUrl, options: &StorageOptions) -> Result<Arc<dyn FileSystem>> {
    static CACHE: Mutex<Vec<(StoreCacheKey, Arc<CloudFileSystem>)>> = Mutex::new(Vec::new());
    let environment = std::env::vars_os()
        .filter(|(name, _)| is_cloud_variable(name))
        .collect();
    let key = StoreCacheKey {
        root: url.root.to_owned(),
        options: options.clone(),
        environment,
    };
    if let Some((_, store)) = lock(&CACHE)
        .iter()
        .find(|(cached_key, _)| *cached_key == key)
    {
        return Ok(store.clone());
    }
    let store = Arc::new(match url.cloud {
        Cloud::Aws => s3::create_store(url, options)?,
        Cloud::Azure => azure::create_store(url, options)?,
        Cloud::Gcp => gcp::create_store(url, options)?,
    });
    let mut cache = lock(&CACHE);
    cache.insert(0, (key, store.clone()));
    cache.truncate(MAX_CACHED_STORES);
    Ok(store)
}

fn is_cloud_variable(name: &OsString) -> bool {
    VARIABLE_PREFIXES
        .iter()
        .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
