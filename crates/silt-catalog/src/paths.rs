//! Resolves a path or a securable to storage that a principal is authorized to use.

use std::collections::BTreeMap;
use std::sync::Arc;

use silt_storage::{Location, StorageOptions};
use silt_types::{Error, ErrorClass, FileUrl, Result};

use crate::database::to_catalog_error;
use crate::scoped::ScopedFileSystem;
use crate::securable::LOST_CREDENTIAL_ID;
use crate::{Catalog, PrincipalContext, Privilege, Securable, SecurableType};

/// The keys with which a user could redirect the server's network access or its credentials.
const ADMIN_ONLY_KEYS: [&str; 3] = ["ENDPOINT", "AWS_ROLE_ARN", "AWS_ACCESS_POINT"];

/// The SQL condition that a securable's `url` is `?1` or an ancestor of it.
const CONTAINS_URL_CONDITION: &str = "(?1 = url OR substr(?1, 1, length(url) + 1) = url || '/')";

/// The access that a statement needs to storage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessMode {
    /// Listing and reading.
    Read,
    /// Writing and deleting, as well as reading.
    Write,
}

impl AccessMode {
    /// Returns the privileges that this mode requires on a securable of `kind`, the most specific first.
    pub fn get_required_privileges(self, kind: SecurableType) -> &'static [Privilege] {
        let write_and_read: &[_] = match kind {
            SecurableType::Table => &[Privilege::Modify, Privilege::Select],
            SecurableType::Volume => &[Privilege::WriteVolume, Privilege::ReadVolume],
            _ => &[Privilege::WriteFiles, Privilege::ReadFiles],
        };
        if self == Self::Write {
            write_and_read
        } else {
            &write_and_read[1..]
        }
    }
}

/// A statement's `WITH (CREDENTIAL … ENCRYPTION …)` clause.
#[derive(Clone, Default)]
pub struct StatementCredential {
    /// The name of a storage credential.
    pub name: Option<String>,
    /// The inline keys of CREDENTIAL, and the keys of ENCRYPTION.
    pub keys: BTreeMap<String, String>,
    /// Whether CREDENTIAL has inline keys.
    pub has_inline_keys: bool,
}

/// A location whose file system permits only what the principal was authorized to do.
pub struct AuthorizedLocation {
    /// The URL and its file system.
    pub location: Location,
    /// The options with which the file system was opened.
    pub storage_options: StorageOptions,
    /// `None` if the file system is unrestricted.
    scope: Option<ScopedFileSystem>,
}

impl AuthorizedLocation {
    /// Returns this location, with permission to move files into the scope of `destination`.
    pub fn with_move_destination(&self, destination: &Location) -> Location {
        let Some(scope) = self.scope.clone() else {
            return self.location.clone();
        };
        let scope = ScopedFileSystem {
            move_destination: Some(destination.store().clone()),
            ..scope
        };
        Location::new(Arc::new(scope), self.location.url().to_owned())
    }
}

/// Returns an error if one of `keys` is unknown, or is reserved for the admin and `caller` is not the admin.
pub(crate) fn authorize_keys(
    caller: &PrincipalContext,
    keys: &BTreeMap<String, String>,
) -> Result<()> {
    StorageOptions {
        keys: keys.clone(),
        denies_ambient_credentials: true,
    }
    .validate_key_names()?;
    for key in ADMIN_ONLY_KEYS {
        if keys.contains_key(key) {
            caller.require_admin(&format!("set {key}"))?;
        }
    }
    Ok(())
}

/// Requires the admin to bill requests to a stored credential. Other users can bill only their own keys.
fn authorize_request_payer(
    caller: &PrincipalContext,
    credential: &StatementCredential,
) -> Result<()> {
    let uses_own_keys = credential.has_inline_keys && credential.name.is_none();
    let request_payer = credential.keys.get("AWS_REQUEST_PAYER");
    if !uses_own_keys && request_payer.is_some_and(|value| !value.eq_ignore_ascii_case("false")) {
        caller.require_admin("set AWS_REQUEST_PAYER for a stored credential")?;
    }
    Ok(())
}

/// Splits `/Volumes/catalog/schema/volume/path` into the volume's full name and the path in it.
fn parse_volume_path(path: &str) -> Option<(String, &str)> {
    let mut segments = path
        .strip_prefix("dbfs:")
        .unwrap_or(path)
        .strip_prefix("/Volumes/")?
        .splitn(4, '/');
    let name = segments
        .by_ref()
        .take(3)
        .collect::<Vec<_>>()
        .join(".")
        .to_lowercase();
    Some((name, segments.next().unwrap_or_default()))
}

fn create_path_denied_error(
    caller: &PrincipalContext,
    path: &str,
    mode: AccessMode,
    reason: &str,
) -> Error {
    let privilege = mode.get_required_privileges(SecurableType::Location)[0].name();
    Error::new(
        ErrorClass::PermissionDenied,
        format!(
            "{} does not have {privilege} on this path: {reason}",
            caller.name()
        ),
    )
    .with_file(path)
}

impl Catalog {
    /// Returns the canonical URL of `path`, resolving `/Volumes/` and `dbfs:`. Checks no privilege.
    pub fn canonicalize_path(&self, path: &str) -> Result<FileUrl> {
        if let Some((name, relative_path)) = parse_volume_path(path) {
            let volume = self.get_securable(SecurableType::Volume, &name)?;
            let root = match &volume.url {
                Some(url) => FileUrl::from_canonical(url),
                None => self.resolve_remote_storage(&volume, AccessMode::Read)?.0,
            };
            return Location::canonicalize(&format!("{root}/{relative_path}"));
        }
        match path.strip_prefix("dbfs:") {
            Some(relative_path) => {
                Location::canonicalize(&format!("{}/dbfs/{relative_path}", self.home().display()))
            }
            None => Location::canonicalize(path),
        }
    }

    /// Returns the canonical `url` as a `/Volumes/` path if it is in a volume, and as a plain path if it is local.
    pub fn format_display_path(&self, url: &str) -> Result<String> {
        Ok(match self.find_covering_securable(url)? {
            Some(Securable {
                kind: SecurableType::Volume,
                name,
                url: Some(root),
                ..
            }) => {
                format!("/Volumes/{}{}", name.replace('.', "/"), &url[root.len()..])
            }
            _ => FileUrl::parse_local_path(url).unwrap_or(url).to_owned(),
        })
    }

    /// Authorizes `caller` to use `path` in `mode`, without reading anything there.
    pub fn authorize_path(
        &self,
        caller: &PrincipalContext,
        path: &str,
        mode: AccessMode,
        credential: &StatementCredential,
    ) -> Result<AuthorizedLocation> {
        let has_credential = credential.name.is_some() || credential.has_inline_keys;
        if let Some((name, relative_path)) = parse_volume_path(path) {
            if name.split('.').filter(|part| !part.is_empty()).count() != 3 || has_credential {
                let message =
                    "a volume's path is /Volumes/catalog/schema/volume/…, and takes no credential";
                return Err(Error::new(ErrorClass::InvalidPath, message).with_file(path));
            }
            let volume = self.require_privileges(
                caller,
                mode.get_required_privileges(SecurableType::Volume),
                SecurableType::Volume,
                &name,
            )?;
            return self.resolve_storage(caller, &volume, Some(relative_path), mode);
        }
        let url = self.canonicalize_path(path)?;
        authorize_keys(caller, &credential.keys)?;
        authorize_request_payer(caller, credential)?;
        let mut options = StorageOptions {
            keys: credential.keys.clone(),
            denies_ambient_credentials: !caller.is_admin(),
        }
        .with_region_of(path);
        let covering = if caller.is_admin() && !self.exists() {
            None
        } else {
            self.find_covering_securable(&url)?
        };
        if let Some(name) = &credential.name {
            let privileges = &mode.get_required_privileges(SecurableType::Credential)[..1];
            options = self.load_credential(
                &self.require_privileges(
                    caller,
                    privileges,
                    SecurableType::Credential,
                    &name.to_lowercase(),
                )?,
                options,
            )?;
        }
        let is_remote = !url.is_local();
        // Inline keys are the user's own, so the cloud authorizes them.
        if credential.has_inline_keys && is_remote {
            return Ok(AuthorizedLocation {
                location: Location::parse(&url, &options)?,
                storage_options: options,
                scope: None,
            });
        }
        // A named credential suffices, except in the storage of a table, volume, schema or catalog.
        if has_credential
            && is_remote
            && covering
                .as_ref()
                .is_none_or(|securable| securable.kind == SecurableType::Location)
        {
            return self.open_scoped(caller, &url, &url, options, mode);
        }
        let Some(covering) = covering else {
            if caller.is_admin() {
                return self.open_scoped(caller, &url, &url, options, mode);
            }
            return Err(create_path_denied_error(
                caller,
                path,
                mode,
                "no external location or volume covers it",
            ));
        };
        if !caller.is_admin() {
            if covering.is_managed
                || matches!(
                    covering.kind,
                    SecurableType::Catalog | SecurableType::Schema
                )
            {
                return Err(create_path_denied_error(
                    caller,
                    path,
                    mode,
                    "managed storage is accessible only by name",
                ));
            }
            self.require_privileges(
                caller,
                mode.get_required_privileges(covering.kind),
                covering.kind,
                &covering.name,
            )?;
        }
        if !has_credential {
            options = self.build_storage_options(&covering, options.keys)?;
        }
        self.open_scoped(
            caller,
            &url,
            &FileUrl::from_canonical(covering.url.unwrap_or_default()),
            options,
            mode,
        )
    }

    /// Returns the innermost securable whose storage contains `url`.
    fn find_covering_securable(&self, url: &str) -> Result<Option<Securable>> {
        let candidates = self
            .query_securables(CONTAINS_URL_CONDITION, [url])?
            .into_iter();
        Ok(candidates.max_by_key(|securable| {
            (
                securable.url.as_ref().map(String::len),
                securable.kind != SecurableType::Location,
            )
        }))
    }

    /// Returns the storage of a table or volume, or `relative_path` in it. The privileges must already be checked.
    pub fn resolve_storage(
        &self,
        caller: &PrincipalContext,
        securable: &Securable,
        relative_path: Option<&str>,
        mode: AccessMode,
    ) -> Result<AuthorizedLocation> {
        let (root, options) = match &securable.url {
            Some(url) => (
                FileUrl::from_canonical(url),
                self.build_storage_options(securable, BTreeMap::new())?,
            ),
            None => self.resolve_remote_storage(securable, mode)?,
        };
        let url = match relative_path {
            Some(path) => Location::canonicalize(&format!("{root}/{path}"))?,
            None => root.clone(),
        };
        let may_leave_root = caller.is_admin() && url.is_local();
        if !root.contains_url(&url) && !may_leave_root {
            return Err(Error::new(
                ErrorClass::PermissionDenied,
                format!("the path is outside the volume {}", securable.name),
            ));
        }
        self.open_scoped(caller, &url, &root, options, mode)
    }

    /// Returns `keys` together with the credential of `securable`, or else that of its external location.
    fn build_storage_options(
        &self,
        securable: &Securable,
        keys: BTreeMap<String, String>,
    ) -> Result<StorageOptions> {
        let condition = format!("kind = 'EXTERNAL LOCATION' AND {CONTAINS_URL_CONDITION}");
        let locations = self.query_securables(&condition, [&securable.url])?;
        let credential_id = match (securable.credential_id, locations.first()) {
            (None | Some(LOST_CREDENTIAL_ID), Some(location)) => location.credential_id,
            (credential_id, _) => credential_id,
        };
        // Only the admin can register storage without a credential, so ambient credentials apply to it.
        let options = StorageOptions {
            keys,
            denies_ambient_credentials: false,
        };
        match credential_id {
            None => Ok(options),
            Some(LOST_CREDENTIAL_ID) => Err(Error::new(
                ErrorClass::ObjectNotFound,
                format!(
                    "the external location of {} no longer exists",
                    securable.name
                ),
            )
            .with_hint("the admin can create another that contains it")),
            Some(_) => match self.find_by_id(credential_id)? {
                Some(credential) => self.load_credential(&credential, options),
                None => Err(SecurableType::Credential
                    .create_not_found_error(&format!("for {}", securable.name))),
            },
        }
    }

    /// Adds the decrypted keys of the storage `credential` to `options`.
    fn load_credential(
        &self,
        credential: &Securable,
        mut options: StorageOptions,
    ) -> Result<StorageOptions> {
        let keys: BTreeMap<_, _> = serde_json::from_str(
            &self.decrypt_secret(credential)?.unwrap_or_default(),
        )
        .map_err(|_| {
            to_catalog_error(format!(
                "the storage credential `{}` is malformed",
                credential.name
            ))
        })?;
        // Only the admin can set a role, which is assumed with the server's ambient credentials.
        options.denies_ambient_credentials = !keys.contains_key("AWS_ROLE_ARN");
        options.keys.extend(keys);
        Ok(options)
    }

    /// Opens `url`. Except for the admin, access is limited to `allowed_prefix`, without the securables below it.
    fn open_scoped(
        &self,
        caller: &PrincipalContext,
        url: &FileUrl,
        allowed_prefix: &FileUrl,
        options: StorageOptions,
        mode: AccessMode,
    ) -> Result<AuthorizedLocation> {
        let location = Location::parse(url, &options)?;
        if caller.is_admin() {
            return Ok(AuthorizedLocation {
                location,
                storage_options: options,
                scope: None,
            });
        }
        let nested = self.query_securables(
            "substr(url, 1, length(?1) + 1) = ?1 || '/'",
            [allowed_prefix.as_str()],
        )?;
        let mut denied_prefixes: Vec<_> = nested
            .into_iter()
            .filter_map(|securable| securable.url.map(FileUrl::from_canonical))
            .collect();
        let home_url = self.get_home_url()?;
        if allowed_prefix.contains_url(&home_url) {
            denied_prefixes.push(home_url);
        }
        let scope = ScopedFileSystem {
            inner: location.store().clone(),
            allowed_prefix: allowed_prefix.to_owned(),
            denied_prefixes,
            mode,
            move_destination: None,
        };
        let location = Location::new(Arc::new(scope.clone()), url.to_owned());
        Ok(AuthorizedLocation {
            location,
            storage_options: options,
            scope: Some(scope),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn volume_path_has_lower_case_name_and_literal_rest() {
        assert_eq!(
            parse_volume_path("/Volumes/C/s/V/A/b"),
            Some(("c.s.v".into(), "A/b"))
        );
        assert_eq!(
            parse_volume_path("dbfs:/Volumes/c/s/v"),
            Some(("c.s.v".into(), ""))
        );
        assert_eq!(parse_volume_path("/volumes/c/s/v"), None);
    }
}
