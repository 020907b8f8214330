//! Securables: the objects that have a name, an owner and grants.

use silt_types::{Error, ErrorClass, FileUrl, Result};

use crate::Catalog;

/// The id of a securable that is not in the database: it is in an attached catalog, or is not registered yet.
pub(crate) const UNSTORED_ID: i64 = 0;

/// The credential id of a securable whose external location was dropped or moved. `None` would give it the
/// server's ambient credentials.
pub(crate) const LOST_CREDENTIAL_ID: i64 = -1;

/// The type of a securable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecurableType {
    /// The root, on which the privileges to create catalogs, locations and credentials are granted.
    Metastore,
    /// A namespace of schemas, which may be an attached Unity Catalog.
    Catalog,
    /// A namespace of tables and volumes.
    Schema,
    /// A Delta table.
    Table,
    /// A directory of files.
    Volume,
    /// An external location: a URL with a storage credential.
    Location,
    /// A storage credential.
    Credential,
}

/// An object on which privileges can be granted.
#[derive(Clone, Debug)]
pub struct Securable {
    pub(crate) id: i64,
    /// The securable's type.
    pub kind: SecurableType,
    /// The fully qualified, lower-case name.
    pub name: String,
    /// The name of the principal that owns it.
    pub owner: String,
    /// The URL of its storage. For a catalog or schema, the root of its managed storage.
    pub url: Option<String>,
    /// Whether silt chose its URL, and deletes its files when it is dropped.
    pub is_managed: bool,
    /// The value of the COMMENT clause.
    pub comment: Option<String>,
    pub(crate) credential_id: Option<i64>,
    pub(crate) secret: Option<Vec<u8>>,
}

impl SecurableType {
    /// Every type, in declaration order.
    pub const ALL: [Self; 7] = [
        Self::Metastore,
        Self::Catalog,
        Self::Schema,
        Self::Table,
        Self::Volume,
        Self::Location,
        Self::Credential,
    ];

    /// The type's SQL keyword, which is also its stored form.
    pub fn name(self) -> &'static str {
        [
            "METASTORE",
            "CATALOG",
            "SCHEMA",
            "TABLE",
            "VOLUME",
            "EXTERNAL LOCATION",
            "STORAGE CREDENTIAL",
        ][self as usize]
    }

    /// Returns the keyword in lower case, for messages.
    pub(crate) fn to_noun(self) -> String {
        self.name().to_lowercase()
    }

    /// The number of parts in a fully qualified name.
    pub fn name_part_count(self) -> usize {
        match self {
            Self::Metastore => 0,
            Self::Schema => 2,
            Self::Table | Self::Volume => 3,
            _ => 1,
        }
    }

    pub(crate) fn parent(self) -> Option<Self> {
        match self {
            Self::Schema => Some(Self::Catalog),
            Self::Table | Self::Volume => Some(Self::Schema),
            _ => None,
        }
    }

    /// Returns the error for a missing securable `name`.
    pub fn create_not_found_error(self, name: &str) -> Error {
        let class = match self {
            Self::Catalog => ErrorClass::CatalogNotFound,
            Self::Schema => ErrorClass::SchemaNotFound,
            Self::Table => ErrorClass::TableNotFound,
            Self::Volume => ErrorClass::VolumeNotFound,
            _ => ErrorClass::ObjectNotFound,
        };
        Error::new(class, format!("there is no {} `{name}`", self.to_noun()))
    }

    /// Returns the error for creating a securable `name` that exists.
    pub fn create_already_exists_error(self, name: &str) -> Error {
        let class = match self {
            Self::Catalog => ErrorClass::CatalogExists,
            Self::Schema => ErrorClass::SchemaExists,
            Self::Table => ErrorClass::TableExists,
            Self::Volume => ErrorClass::VolumeExists,
            _ => ErrorClass::ObjectExists,
        };
        Error::new(
            class,
            format!("the {} `{name}` already exists", self.to_noun()),
        )
        .with_hint("write IF NOT EXISTS to keep the existing one")
    }
}

impl Securable {
    /// The last part of the name.
    pub fn unqualified_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// Returns `true` for a credential, an attached catalog or a streaming table, whose definitions are encrypted.
    pub fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.id != UNSTORED_ID
    }

    pub(crate) fn contains_url(&self, url: &str) -> bool {
        self.url
            .as_ref()
            .is_some_and(|root| FileUrl::from_canonical(root).contains_url(url))
    }
}

pub(crate) fn get_parent_name(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(parent, _)| parent)
}

impl Catalog {
    /// Returns the securables that match the SQL `condition`, sorted by name.
    pub(crate) fn query_securables(
        &self,
        condition: &str,
        params: impl rusqlite::Params,
    ) -> Result<Vec<Securable>> {
        let sql = format!(
            "SELECT id, kind, name, owner, url, is_managed, comment, credential, secret FROM objects \
             WHERE {condition} ORDER BY name"
        );
        self.query_rows(&sql, params, |row| {
            let kind: String = row.get(1)?;
            Ok(Securable {
                id: row.get(0)?,
                kind: SecurableType::ALL
                    .into_iter()
                    .find(|known| known.name() == kind)
                    .ok_or(rusqlite::Error::InvalidQuery)?,
                name: row.get(2)?,
                owner: row.get(3)?,
                url: row.get(4)?,
                is_managed: row.get(5)?,
                comment: row.get(6)?,
                credential_id: row.get(7)?,
                secret: row.get(8)?,
            })
        })
    }

    pub(crate) fn find_by_id(&self, id: Option<i64>) -> Result<Option<Securable>> {
        Ok(self.query_securables("id = ?", [id])?.pop())
    }

    /// Checks no privilege. Every name in an attached catalog gives a placeholder, with the catalog's owner.
    pub(crate) fn find_securable(
        &self,
        kind: SecurableType,
        name: &str,
    ) -> Result<Option<Securable>> {
        let stored = self
            .query_securables("kind = ? AND name = ?", (kind.name(), name))?
            .pop();
        if stored.is_some() || kind.parent().is_none() {
            return Ok(stored);
        }
        let catalog = self.find_securable(
            SecurableType::Catalog,
            name.split('.').next().unwrap_or_default(),
        )?;
        let Some(attached) = catalog.filter(Securable::has_secret) else {
            return Ok(None);
        };
        Ok(Some(Securable {
            id: UNSTORED_ID,
            kind,
            name: name.to_owned(),
            url: None,
            secret: None,
            comment: None,
            ..attached
        }))
    }

    pub(crate) fn get_securable(&self, kind: SecurableType, name: &str) -> Result<Securable> {
        self.find_securable(kind, name)?
            .ok_or_else(|| kind.create_not_found_error(name))
    }

    /// Returns the catalog and schema that contain `name`, outermost first.
    pub(crate) fn list_ancestors(&self, kind: SecurableType, name: &str) -> Result<Vec<Securable>> {
        let Some(parent_kind) = kind.parent() else {
            return Ok(Vec::new());
        };
        let mut ancestors = self.list_ancestors(parent_kind, get_parent_name(name))?;
        ancestors.push(self.get_securable(parent_kind, get_parent_name(name))?);
        Ok(ancestors)
    }
}
