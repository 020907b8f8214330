//! CREATE of securables.

use std::collections::BTreeMap;

use silt_types::{Error, ErrorClass, FileUrl, Result};

use crate::paths::authorize_keys;
use crate::securable::{UNSTORED_ID, get_parent_name};
use crate::{Catalog, PrincipalContext, Privilege, Securable, SecurableType};

const MANAGED_DIRECTORY: &str = "__unitystorage";

/// The clauses of a CREATE or ALTER statement.
#[derive(Clone, Default)]
pub struct SecurableOptions {
    /// The securable's path. For a catalog or schema, the root of its managed storage.
    pub path: Option<String>,
    /// The name of a storage credential.
    pub credential: Option<String>,
    /// The value of the COMMENT clause.
    pub comment: Option<String>,
    /// A credential's keys, or an attached catalog's `URL`, `TOKEN` and `CATALOG`.
    pub keys: BTreeMap<String, String>,
}

/// Returns the privileges on the parent that creating a securable requires.
fn get_parent_privileges(kind: SecurableType) -> &'static [Privilege] {
    match kind {
        SecurableType::Metastore | SecurableType::Catalog => &[Privilege::CreateCatalog],
        SecurableType::Schema => &[Privilege::UseCatalog, Privilege::CreateSchema],
        SecurableType::Table => &[Privilege::UseSchema, Privilege::CreateTable],
        SecurableType::Volume => &[Privilege::UseSchema, Privilege::CreateVolume],
        SecurableType::Location => &[Privilege::CreateLocation],
        SecurableType::Credential => &[Privilege::CreateCredential],
    }
}

/// Returns the privilege on the external location or credential that creating a securable at a path requires.
fn get_path_privilege(kind: SecurableType) -> Privilege {
    match kind {
        SecurableType::Metastore | SecurableType::Catalog | SecurableType::Schema => {
            Privilege::CreateManagedStorage
        }
        SecurableType::Table => Privilege::CreateExternalTable,
        SecurableType::Volume => Privilege::CreateExternalVolume,
        SecurableType::Location => Privilege::CreateLocation,
        SecurableType::Credential => Privilege::CreateCredential,
    }
}

impl Catalog {
    /// Authorizes the creation of a securable and determines its URL, without storing anything.
    pub fn prepare_securable(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        options: &SecurableOptions,
    ) -> Result<Securable> {
        let parent_kind = kind.parent().unwrap_or(SecurableType::Metastore);
        let parent = self.require_privileges(
            caller,
            get_parent_privileges(kind),
            parent_kind,
            get_parent_name(name),
        )?;
        if !parent.is_stored() || parent.has_secret() {
            return Err(
                Error::unsupported("creating objects in an attached catalog")
                    .with_hint("create it in Unity Catalog"),
            );
        }
        if kind == SecurableType::Credential {
            authorize_keys(caller, &options.keys)?;
        } else if !options.keys.is_empty() {
            caller.require_admin("attach a catalog")?;
        }
        let mut credential_id = self.authorize_credential(
            caller,
            options.credential.as_deref(),
            get_path_privilege(kind),
        )?;
        let is_managed =
            options.path.is_none() && matches!(kind, SecurableType::Table | SecurableType::Volume);
        let url = match &options.path {
            Some(path) => {
                Some(self.authorize_new_path(caller, kind, path, credential_id.is_some(), None)?)
            }
            None if is_managed => {
                let ancestor = self
                    .list_ancestors(kind, name)?
                    .into_iter()
                    .rfind(|ancestor| ancestor.url.is_some());
                credential_id = ancestor
                    .as_ref()
                    .and_then(|ancestor| ancestor.credential_id);
                let root = match ancestor.and_then(|ancestor| ancestor.url) {
                    Some(root) => root,
                    None => self.get_home_url()?.into(),
                };
                Some(format!(
                    "{root}/{MANAGED_DIRECTORY}/{}s/{}",
                    kind.to_noun(),
                    uuid::Uuid::new_v4()
                ))
            }
            None => None,
        };
        Ok(Securable {
            id: UNSTORED_ID,
            kind,
            name: name.to_owned(),
            owner: caller.name().to_owned(),
            url,
            is_managed,
            comment: options.comment.clone(),
            credential_id,
            secret: None,
        })
    }

    /// Returns the id of the storage credential `name`, if `caller` has `privilege` on it.
    pub(crate) fn authorize_credential(
        &self,
        caller: &PrincipalContext,
        name: Option<&str>,
        privilege: Privilege,
    ) -> Result<Option<i64>> {
        let Some(name) = name else { return Ok(None) };
        Ok(Some(
            self.require_privileges(
                caller,
                &[privilege],
                SecurableType::Credential,
                &name.to_lowercase(),
            )?
            .id,
        ))
    }

    /// Returns the canonical URL of `path`, if `caller` may register a securable there.
    ///
    /// `altered` is the securable whose path is being changed, which does not overlap itself.
    pub(crate) fn authorize_new_path(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        path: &str,
        has_credential: bool,
        altered: Option<&Securable>,
    ) -> Result<String> {
        if path.trim_start_matches("dbfs:").starts_with("/Volumes/") {
            return Err(Error::new(
                ErrorClass::LocationOverlap,
                "a path in a volume cannot be registered",
            )
            .with_hint("use it by path, as in delta.`/Volumes/…`"));
        }
        let url = self.canonicalize_path(path)?;
        let overlapping = self.query_securables(
            "id <> ?2 AND (url = ?1 OR substr(?1, 1, length(url) + 1) = url || '/' \
                OR substr(url, 1, length(?1) + 1) = ?1 || '/')",
            (
                url.as_str(),
                altered.map_or(UNSTORED_ID, |securable| securable.id),
            ),
        )?;
        let parent_location = overlapping
            .iter()
            .find(|other| other.kind == SecurableType::Location && other.contains_url(&url));
        // A credential limits access only in a cloud.
        let is_limited_by_credential = has_credential && !url.is_local();
        let privilege = get_path_privilege(kind);
        if kind == SecurableType::Location {
            if !is_limited_by_credential {
                caller.require_admin(
                    "create an external location on the server's disk, or with no credential",
                )?;
            }
        } else if let Some(location) = parent_location {
            self.require_privileges(
                caller,
                &[privilege],
                SecurableType::Location,
                &location.name,
            )?;
        } else if !caller.is_admin() && !is_limited_by_credential {
            let message = format!(
                "{} does not have {} on this path (NO_PARENT_EXTERNAL_LOCATION_FOR_PATH)",
                caller.name(),
                privilege.name()
            );
            return Err(Error::new(ErrorClass::PermissionDenied, message).with_file(path));
        }
        // Everything in a location uses its credential, so only the admin may create one around existing data.
        let may_enclose = caller.is_admin()
            || altered.is_some_and(|securable| securable.url.as_deref() == Some(&url));
        let conflict = overlapping.iter().find(|other| match (kind, other.kind) {
            (SecurableType::Location, SecurableType::Location) => true,
            (SecurableType::Location, _) => {
                !may_enclose || (other.contains_url(&url) && other.url.as_deref() != Some(&url))
            }
            (_, SecurableType::Location) => parent_location.is_none(),
            _ => true,
        });
        if let Some(other) = conflict {
            return Err(Error::new(
                ErrorClass::LocationOverlap,
                format!("{url} overlaps the {} {}", other.kind.to_noun(), other.name),
            ));
        }
        let home_url = self.get_home_url()?;
        if home_url.contains_url(&url) && !home_url.join("dbfs").contains_url(&url) {
            return Err(Error::new(
                ErrorClass::LocationOverlap,
                format!("{url} is inside SILT_HOME"),
            ));
        }
        Ok(url.into())
    }

    /// Stores a prepared `securable`. Returns `false` if another with its name was created concurrently.
    pub fn register_securable(&self, securable: &Securable, secret: Option<&str>) -> Result<bool> {
        self.run_in_transaction(|| self.insert_securable(securable, secret))
    }

    fn insert_securable(&self, securable: &Securable, secret: Option<&str>) -> Result<bool> {
        let Securable {
            kind,
            name,
            owner,
            url,
            is_managed,
            comment,
            credential_id,
            ..
        } = securable;
        // This fails if the parent was dropped after `securable` was prepared.
        self.list_ancestors(*kind, name)?;
        let secret = secret
            .map(|secret| self.encrypt_secret(secret))
            .transpose()?;
        let row_count = self.execute(
            "INSERT OR IGNORE INTO objects VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                kind.name(),
                name,
                owner,
                url,
                is_managed,
                credential_id,
                comment,
                secret,
            ),
        )?;
        Ok(row_count > 0)
    }

    /// Creates a securable other than a table. Returns `false` if `name` exists.
    pub fn create_securable(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        options: &SecurableOptions,
    ) -> Result<bool> {
        self.run_in_transaction(|| {
            if self
                .find_with_use_check(caller, kind, name)?
                .is_some_and(|existing| existing.is_stored())
            {
                // A caller who may not create it must not learn that it exists.
                self.prepare_securable(caller, kind, name, &SecurableOptions::default())?;
                return Ok(false);
            }
            let securable = self.prepare_securable(caller, kind, name, options)?;
            let has_secret = kind == SecurableType::Credential || !options.keys.is_empty();
            let secret = has_secret.then(|| serde_json::json!(options.keys).to_string());
            self.insert_securable(&securable, secret.as_deref())?;
            if kind == SecurableType::Catalog && !has_secret {
                let schema = Securable {
                    kind: SecurableType::Schema,
                    name: format!("{name}.default"),
                    url: None,
                    comment: None,
                    ..securable
                };
                self.insert_securable(&schema, None)?;
            } else if kind == SecurableType::Volume
                && let Some(directory) =
                    securable.url.as_deref().and_then(FileUrl::parse_local_path)
            {
                std::fs::create_dir_all(directory)
                    .map_err(|cause| Error::new(ErrorClass::Io, cause).with_file(directory))?;
            }
            Ok(true)
        })
    }
}
