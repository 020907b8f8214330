//! Credentials that are fetched on first use and refreshed before they expire.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::{RetryConfig, StaticCredentialProvider};
use silt_types::{Error, ErrorClass, Result};
use tokio::sync::Mutex;

use super::{error, runtime, transport};

/// Few retries, so that a machine without a metadata service fails quickly.
pub const TOKEN_RETRY: RetryConfig = RetryConfig {
    max_retries: 2,
    ..transport::RETRY
};

/// Exceeds the duration of a request and its retries.
const REFRESH_MARGIN: TimeDelta = TimeDelta::minutes(5);

type InnerProvider<T> = Arc<dyn object_store::CredentialProvider<Credential = T>>;

/// A credential and its expiry time, if it has one.
pub type TemporaryCredential<T> = (T, Option<DateTime<Utc>>);

/// An `object_store` credential provider whose errors say which credential failed.
pub struct CredentialProvider<T> {
    /// The credential's name in error messages, such as "the SAS token".
    pub description: &'static str,
    inner: InnerProvider<T>,
}

impl<T: fmt::Debug + Send + Sync + 'static> CredentialProvider<T> {
    pub fn new(description: &'static str, inner: &InnerProvider<T>) -> Arc<Self> {
        Arc::new(Self {
            description,
            inner: inner.clone(),
        })
    }

    /// Returns a provider that always gives `credential`.
    pub fn from_static(description: &'static str, credential: T) -> Arc<Self> {
        Arc::new(Self {
            description,
            inner: Arc::new(StaticCredentialProvider::new(credential)),
        })
    }

    /// Returns a provider that caches the result of `fetch`, which may block.
    pub fn from_fetcher(
        description: &'static str,
        fetch: impl Fn() -> Result<TemporaryCredential<T>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let inner = RefreshingProvider {
            fetch: Arc::new(fetch),
            cache: Mutex::new(None),
        };
        Arc::new(Self {
            description,
            inner: Arc::new(inner),
        })
    }

    /// Blocks until a valid credential is available.
    pub fn wait_for_credential(self: &Arc<Self>) -> Result<Arc<T>> {
        let provider = self.clone();
        runtime::run(async move { provider.fetch_credential().await })?
    }

    /// Returns a valid credential. Every error has the class `PERMISSION_DENIED`.
    pub async fn fetch_credential(&self) -> Result<Arc<T>> {
        self.inner.get_credential().await.map_err(|cause| {
            let error = error::from_store_error("sign in", self.description, &cause);
            if error.class() == ErrorClass::PermissionDenied {
                return error;
            }
            Error::new(
                ErrorClass::PermissionDenied,
                format!("no token for {}: {}", self.description, error.message()),
            )
            .with_hint("give keys in the environment or in WITH (CREDENTIAL (...))")
        })
    }
}

#[async_trait]
impl<T: fmt::Debug + Send + Sync + 'static> object_store::CredentialProvider
    for CredentialProvider<T>
{
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        self.fetch_credential()
            .await
            .map_err(error::into_store_error)
    }
}

impl<T> fmt::Debug for CredentialProvider<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.description)
    }
}

struct CachedCredential<T> {
    credential: Arc<T>,
    refresh_time: Option<DateTime<Utc>>,
}

struct RefreshingProvider<T> {
    fetch: Arc<dyn Fn() -> Result<TemporaryCredential<T>> + Send + Sync>,
    cache: Mutex<Option<CachedCredential<T>>>,
}

#[async_trait]
impl<T: Send + Sync + 'static> object_store::CredentialProvider for RefreshingProvider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut cache = self.cache.lock().await;
        if let Some(cached) = &*cache
            && cached
                .refresh_time
                .is_none_or(|refresh_time| Utc::now() < refresh_time)
        {
            return Ok(cached.credential.clone());
        }
        let fetch = self.fetch.clone();
        let result = tokio::task::spawn_blocking(move || fetch())
            .await
            .map_err(Error::internal)
            .flatten();
        let (credential, expiry) = result.map_err(error::into_store_error)?;
        let credential = Arc::new(credential);
        let refresh_time =
            expiry.map(|expiry| expiry - REFRESH_MARGIN.min((expiry - Utc::now()) / 2));
        *cache = Some(CachedCredential {
            credential: credential.clone(),
            refresh_time,
        });
        Ok(credential)
    }
}

impl<T> fmt::Debug for RefreshingProvider<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("RefreshingProvider")
    }
}
