//! Statements on securables, principals and privileges.

use std::collections::BTreeMap;

/// The type of a catalog object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectType {
    Metastore,
    Catalog,
    Schema,
    Table,
    Volume,
    ExternalLocation,
    StorageCredential,
}

/// A catalog object as a statement names it.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectName {
    pub object_type: ObjectType,
    /// The parts of the name. The metastore has none.
    pub parts: Vec<String>,
}

/// The clauses of a statement that creates or alters a catalog object.
#[derive(Default)]
pub struct ObjectOptions {
    /// The URL, LOCATION or MANAGED LOCATION.
    pub path: Option<String>,
    /// The name of a storage credential.
    pub credential: Option<String>,
    pub comment: Option<String>,
    /// The options of a storage credential or of `USING UNITY`, with keys in upper case.
    pub secrets: BTreeMap<String, String>,
}

/// A statement that reads or changes only the catalog.
pub enum CatalogStatement {
    Create {
        object: ObjectName,
        if_not_exists: bool,
        options: ObjectOptions,
    },
    Drop {
        object: ObjectName,
        if_exists: bool,
        is_forced: bool,
    },
    Rename {
        object: ObjectName,
        new_name: Vec<String>,
    },
    SetOwner {
        object: ObjectName,
        owner: String,
    },
    SetComment {
        object: ObjectName,
        comment: Option<String>,
    },
    /// `ALTER EXTERNAL LOCATION ... SET {URL | STORAGE CREDENTIAL}`
    AlterLocation {
        object: ObjectName,
        options: ObjectOptions,
        is_forced: bool,
    },
    Use(ObjectName),
    Show {
        object_type: ObjectType,
        parent: Option<Vec<String>>,
        pattern: Option<String>,
    },
    Describe(ObjectName),
    /// GRANT, or REVOKE if not `is_grant`. Each privilege is in upper case, with spaces between its words.
    SetGrants {
        privileges: Vec<String>,
        object: ObjectName,
        principals: Vec<String>,
        is_grant: bool,
    },
    ShowGrants {
        principal: Option<String>,
        object: ObjectName,
    },
    CreatePrincipal {
        name: String,
        is_group: bool,
        if_not_exists: bool,
    },
    DropPrincipal {
        name: String,
        is_group: bool,
        if_exists: bool,
    },
    /// `ALTER GROUP ... ADD`, or `REMOVE` if not `is_add`.
    SetMembers {
        group: String,
        members: Vec<String>,
        is_add: bool,
    },
    ShowPrincipals {
        is_group: bool,
    },
}
