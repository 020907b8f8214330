//! Encryption of secrets with ChaCha20-Poly1305, under a key that is stored outside the database.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use silt_types::{Error, Result};

use crate::database::to_catalog_error;
use crate::{Catalog, Securable};

const KEY_FILE_NAME: &str = "secret.key";
const KEY_VARIABLE: &str = "SILT_SECRET_KEY";

pub(crate) fn generate_random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| to_catalog_error("the system's random number generator failed"))?;
    Ok(bytes)
}

pub(crate) fn compute_sha256(data: impl AsRef<[u8]>) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA256, data.as_ref())
        .as_ref()
        .to_vec()
}

fn get_key_from_environment() -> Option<Vec<u8>> {
    std::env::var_os(KEY_VARIABLE)
        .filter(|key| !key.is_empty())
        .map(|key| key.into_encoded_bytes())
}

fn create_wrong_key_error() -> Error {
    to_catalog_error("a secret was encrypted under another key").with_hint(format!(
        "restore {KEY_FILE_NAME} in SILT_HOME, or set {KEY_VARIABLE} to its earlier value"
    ))
}

impl Catalog {
    fn create_key_if_absent(&self) -> Result<()> {
        let path = self.home().join(KEY_FILE_NAME);
        if get_key_from_environment().is_some() || path.exists() {
            return Ok(());
        }
        let key = generate_random_bytes::<32>()?;
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
            .map_err(to_catalog_error)?;
        file.write_all(&key).map_err(to_catalog_error)?;
        file.sync_all().map_err(to_catalog_error)?;
        File::open(self.home())
            .and_then(|directory| directory.sync_all())
            .map_err(to_catalog_error)
    }

    fn load_key(&self) -> Result<LessSafeKey> {
        let material = get_key_from_environment()
            .or_else(|| fs::read(self.home().join(KEY_FILE_NAME)).ok())
            .filter(|material| !material.is_empty())
            .ok_or_else(create_wrong_key_error)?;
        let key = UnboundKey::new(&CHACHA20_POLY1305, &compute_sha256(material))
            .map_err(|_| create_wrong_key_error())?;
        Ok(LessSafeKey::new(key))
    }

    /// Returns a nonce followed by the ciphertext of `secret`.
    ///
    /// Call it in a transaction, so that only one process can create the key file.
    pub(crate) fn encrypt_secret(&self, secret: &str) -> Result<Vec<u8>> {
        self.create_key_if_absent()?;
        let nonce = generate_random_bytes::<NONCE_LEN>()?;
        let mut buffer = secret.as_bytes().to_vec();
        self.load_key()?
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut buffer,
            )
            .map_err(|_| create_wrong_key_error())?;
        Ok([&nonce[..], &buffer].concat())
    }

    /// Returns the plaintext of the secret of `securable`, or `None` if it has none.
    pub fn decrypt_secret(&self, securable: &Securable) -> Result<Option<String>> {
        let Some((nonce, ciphertext)) = securable
            .secret
            .as_ref()
            .and_then(|secret| secret.split_first_chunk())
        else {
            return Ok(None);
        };
        let mut buffer = ciphertext.to_vec();
        let plaintext = self
            .load_key()?
            .open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::empty(),
                &mut buffer,
            )
            .map_err(|_| create_wrong_key_error())?;
        Ok(Some(String::from_utf8_lossy(plaintext).into_owned()))
    }
}
