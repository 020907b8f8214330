//! Presigned links to result chunks. Clients fetch them without a token, so each is signed and expires.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use ring::hmac;
use silt_session::{Error, Result};

/// How long a link is valid.
pub const LINK_LIFETIME: TimeDelta = TimeDelta::minutes(15);

/// Signs and verifies links with an HMAC key that exists only in this process.
pub struct LinkSigner {
    key: hmac::Key,
}

impl LinkSigner {
    /// Generates a random key.
    pub fn new() -> Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new())
            .map_err(Error::internal)?;
        Ok(Self { key })
    }

    /// Returns `path` with the query parameters `expires` and `signature`.
    pub fn sign_path(&self, path: &str, expiration: DateTime<Utc>) -> String {
        let payload = format!("{path}?expires={}", expiration.timestamp());
        let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&self.key, payload.as_bytes()));
        format!("{payload}&signature={signature}")
    }

    /// Returns `true` if this signer produced `path_and_query` and it expires after `now`.
    pub fn is_valid_link(&self, path_and_query: &str, now: DateTime<Utc>) -> bool {
        let Some((payload, signature)) = path_and_query.split_once("&signature=") else {
            return false;
        };
        let Ok(signature) = BASE64_URL_SAFE_NO_PAD.decode(signature) else {
            return false;
        };
        let Some((_, expiration_seconds)) = payload.rsplit_once('=') else {
            return false;
        };
        hmac::verify(&self.key, payload.as_bytes(), &signature).is_ok()
            && expiration_seconds
                .parse()
                .is_ok_and(|seconds: i64| seconds > now.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;

    #[test]
    fn link_is_valid_until_its_expiration() {
        let signer = LinkSigner::new().unwrap();
        let expiration = NOW + LINK_LIFETIME;
        let link = signer.sign_path("/data/0", expiration);
        assert!(signer.is_valid_link(&link, expiration - TimeDelta::seconds(1)));
        assert!(!signer.is_valid_link(&link, expiration));
    }

    #[test]
    fn rejects_modified_links_and_other_keys() {
        let signer = LinkSigner::new().unwrap();
        let link = signer.sign_path("/data/0", NOW + LINK_LIFETIME);
        for invalid_link in [
            "/data/0".to_owned(),
            link.replace("/data/0", "/data/1"),
            link.replace("expires=", "expires=9"),
            format!("{link}!"),
            LinkSigner::new()
                .unwrap()
                .sign_path("/data/0", NOW + LINK_LIFETIME),
        ] {
            assert!(!signer.is_valid_link(&invalid_link, NOW), "{invalid_link}");
        }
    }
}
