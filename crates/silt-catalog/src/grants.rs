//! Privileges, grants and their evaluation.

use silt_types::{Error, ErrorClass, Result};

use crate::secrets::compute_sha256;
use crate::securable::get_parent_name;
use crate::unity::create_not_browsable_error;
use crate::{Catalog, PrincipalContext, Securable, SecurableType};

macro_rules! privileges {
    ($($variant:ident $name:literal [$($kind:ident)*];)*) => {
        /// A privilege of Unity Catalog.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Privilege { $(#[doc = $name] $variant,)* }

        impl Privilege {
            /// Every privilege.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The privilege's SQL keywords, which are also its stored form.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn applies_to(self, kind: SecurableType) -> bool {
                match self { $(Self::$variant => matches!(kind, $(SecurableType::$kind)|*),)* }
            }
        }
    };
}

privileges! {
    All "ALL PRIVILEGES" [Catalog Schema Table Volume Location Credential];
    ApplyTag "APPLY TAG" [Catalog Schema Table Volume];
    Browse "BROWSE" [Catalog Location];
    CreateCatalog "CREATE CATALOG" [Metastore];
    CreateLocation "CREATE EXTERNAL LOCATION" [Metastore Credential];
    CreateExternalTable "CREATE EXTERNAL TABLE" [Location Credential];
    CreateExternalVolume "CREATE EXTERNAL VOLUME" [Location];
    CreateManagedStorage "CREATE MANAGED STORAGE" [Location];
    CreateSchema "CREATE SCHEMA" [Catalog];
    CreateCredential "CREATE STORAGE CREDENTIAL" [Metastore];
    CreateTable "CREATE TABLE" [Catalog Schema];
    CreateVolume "CREATE VOLUME" [Catalog Schema];
    Manage "MANAGE" [Catalog Schema Table Volume Location Credential];
    Modify "MODIFY" [Catalog Schema Table];
    ReadFiles "READ FILES" [Location Credential];
    ReadVolume "READ VOLUME" [Catalog Schema Volume];
    Select "SELECT" [Catalog Schema Table];
    UseCatalog "USE CATALOG" [Catalog];
    UseSchema "USE SCHEMA" [Catalog Schema];
    WriteFiles "WRITE FILES" [Location Credential];
    WriteVolume "WRITE VOLUME" [Catalog Schema Volume];
}

/// The privilege that describing a securable requires is the first of these that applies to it.
const DESCRIBE_PRIVILEGES: [Privilege; 5] = [
    Privilege::UseCatalog,
    Privilege::UseSchema,
    Privilege::Select,
    Privilege::ReadVolume,
    Privilege::ReadFiles,
];

/// One row of SHOW GRANTS.
pub struct Grant {
    /// The user or group that has the privilege.
    pub principal: String,
    /// The privilege's name.
    pub privilege: String,
    /// The securable on which it was granted, which may be an ancestor of the requested one.
    pub securable: Securable,
}

fn create_denied_error(
    caller: &PrincipalContext,
    privilege: Privilege,
    securable: &Securable,
) -> Error {
    let target = match securable.kind {
        SecurableType::Metastore => "METASTORE".into(),
        kind => format!("{} {}", kind.name(), securable.name),
    };
    Error::new(
        ErrorClass::PermissionDenied,
        format!(
            "{} does not have {} on {target}",
            caller.name(),
            privilege.name()
        ),
    )
    .with_hint(format!(
        "its owner can run GRANT {} ON {target} TO `{}`",
        privilege.name(),
        caller.name()
    ))
}

impl Catalog {
    /// Returns the principal and privilege of each grant directly on `securable`.
    fn list_direct_grants(&self, securable: &Securable) -> Result<Vec<(String, String)>> {
        let sql = "SELECT principal, privilege FROM grants WHERE object = ? ORDER BY 1, 2";
        self.query_rows(sql, [securable.id], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Returns the ancestors of `securable`, outermost first, followed by `securable`.
    fn list_hierarchy(&self, securable: &Securable) -> Result<Vec<Securable>> {
        let mut hierarchy = self.list_ancestors(securable.kind, &securable.name)?;
        hierarchy.push(securable.clone());
        Ok(hierarchy)
    }

    /// Returns `true` if `caller` has `privilege` on the last securable in `hierarchy`.
    fn has_privilege(
        &self,
        caller: &PrincipalContext,
        privilege: Privilege,
        hierarchy: &[Securable],
    ) -> Result<bool> {
        let is_manage = privilege == Privilege::Manage;
        // Owning an ancestor implies MANAGE and no other privilege.
        let owned = if is_manage {
            hierarchy
        } else {
            &hierarchy[hierarchy.len() - 1..]
        };
        if caller.is_admin()
            || owned
                .iter()
                .any(|securable| caller.acts_as(&securable.owner))
        {
            return Ok(true);
        }
        for securable in hierarchy {
            for (principal, granted) in self.list_direct_grants(securable)? {
                let implies_privilege =
                    granted == privilege.name() || (granted == Privilege::All.name() && !is_manage);
                if implies_privilege && caller.acts_as(&principal) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Returns the securable if it exists. USE CATALOG and USE SCHEMA are checked first, so they hide its existence.
    pub fn find_with_use_check(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
    ) -> Result<Option<Securable>> {
        if let Some(parent_kind) = kind.parent() {
            let privilege = if parent_kind == SecurableType::Catalog {
                Privilege::UseCatalog
            } else {
                Privilege::UseSchema
            };
            self.require_privileges(caller, &[privilege], parent_kind, get_parent_name(name))?;
        }
        self.find_securable(kind, name)
    }

    /// Returns the securable if `caller` has all `privileges` on it and may use its ancestors.
    pub fn require_privileges(
        &self,
        caller: &PrincipalContext,
        privileges: &[Privilege],
        kind: SecurableType,
        name: &str,
    ) -> Result<Securable> {
        let is_manage_only = privileges == [Privilege::Manage];
        let securable = if is_manage_only {
            self.find_securable(kind, name)?
        } else {
            self.find_with_use_check(caller, kind, name)?
        };
        let securable = securable.ok_or_else(|| kind.create_not_found_error(name))?;
        let hierarchy = self.list_hierarchy(&securable)?;
        for &privilege in privileges {
            if !self.has_privilege(caller, privilege, &hierarchy)? {
                return Err(create_denied_error(caller, privilege, &securable));
            }
        }
        // MANAGE on the parent replaces USE CATALOG and USE SCHEMA.
        let ancestors = &hierarchy[..hierarchy.len() - 1];
        if is_manage_only
            && !ancestors.is_empty()
            && !self.has_privilege(caller, Privilege::Manage, ancestors)?
        {
            self.find_with_use_check(caller, kind, name)?;
        }
        Ok(securable)
    }

    /// Returns a hash that changes when a streaming table is defined or dropped, or its access may have changed.
    pub fn compute_access_digest(&self) -> Result<Vec<u8>> {
        let sql = "SELECT json_array(object, principal, privilege) FROM grants
            UNION ALL SELECT json_array(group_name, member) FROM members
            UNION ALL SELECT json_array(id, name, owner, url, credential, hex(secret)) FROM objects
                WHERE kind <> 'TABLE' OR NOT is_managed OR secret IS NOT NULL";
        Ok(compute_sha256(
            self.query_rows(sql, [], |row| row.get::<_, String>(0))?
                .concat(),
        ))
    }

    fn is_visible(&self, caller: &PrincipalContext, securable: &Securable) -> Result<bool> {
        let hierarchy = self.list_hierarchy(securable)?;
        if self.has_privilege(caller, Privilege::Browse, &hierarchy)? {
            return Ok(true);
        }
        for &privilege in Privilege::ALL
            .iter()
            .filter(|privilege| privilege.applies_to(securable.kind))
        {
            if self.has_privilege(caller, privilege, &hierarchy)? {
                return Ok(self
                    .find_with_use_check(caller, securable.kind, &securable.name)
                    .is_ok());
            }
        }
        Ok(false)
    }

    /// Returns the securables of `kind` that are visible to `caller`, optionally only those in `parent`.
    pub fn list_securables(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        parent: Option<&str>,
    ) -> Result<Vec<Securable>> {
        if let Some((parent_kind, parent_name)) = kind.parent().zip(parent)
            && self
                .describe_securable(caller, parent_kind, parent_name)?
                .has_secret()
        {
            return Err(create_not_browsable_error());
        }
        let mut visible = Vec::new();
        for securable in self.query_securables("kind = ?", [kind.name()])? {
            if parent.is_none_or(|parent| get_parent_name(&securable.name) == parent)
                && self.is_visible(caller, &securable)?
            {
                visible.push(securable);
            }
        }
        Ok(visible)
    }

    /// Returns the securable if it is visible to `caller`. Otherwise the error names a missing privilege.
    pub fn describe_securable(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
    ) -> Result<Securable> {
        match self.find_securable(kind, name)? {
            Some(securable) if !securable.is_stored() && kind != SecurableType::Table => {
                Err(create_not_browsable_error())
            }
            Some(securable) if self.is_visible(caller, &securable)? => Ok(securable),
            _ => {
                let privilege = DESCRIBE_PRIVILEGES
                    .into_iter()
                    .find(|privilege| privilege.applies_to(kind));
                self.require_privileges(caller, privilege.as_slice(), kind, name)
            }
        }
    }

    /// Grants `privileges` to `principal`, or revokes them if `is_granted` is `false`.
    pub fn set_grants(
        &self,
        caller: &PrincipalContext,
        privileges: &[Privilege],
        kind: SecurableType,
        name: &str,
        principal: &str,
        is_granted: bool,
    ) -> Result<()> {
        let sql = if is_granted {
            "INSERT OR IGNORE INTO grants VALUES (?1, ?2, ?3)"
        } else {
            "DELETE FROM grants WHERE object = ?1 AND principal = ?2
                AND (privilege = ?3 OR (?3 = 'ALL PRIVILEGES' AND privilege <> 'MANAGE'))"
        };
        self.run_in_transaction(|| {
            let securable = self.require_privileges(caller, &[Privilege::Manage], kind, name)?;
            let principal = self.resolve_principal_name(principal)?;
            if !securable.is_stored() {
                return Err(Error::unsupported("a grant within an attached catalog")
                    .with_hint("grant on the catalog"));
            }
            for privilege in privileges {
                if !privilege.applies_to(kind) {
                    let message =
                        format!("{} does not apply to a {}", privilege.name(), kind.name());
                    return Err(Error::new(ErrorClass::InvalidOption, message));
                }
                self.execute(sql, (securable.id, &principal, privilege.name()))?;
            }
            Ok(())
        })
    }

    /// Returns the direct and inherited grants on a securable, optionally only those that apply to `principal`.
    ///
    /// It requires MANAGE, unless `principal` is the caller or one of the caller's groups.
    pub fn list_grants(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        principal: Option<&str>,
    ) -> Result<Vec<Grant>> {
        let grantee = principal
            .map(|name| self.resolve_principal(name, true))
            .transpose()?;
        let securable = if grantee
            .as_ref()
            .is_some_and(|grantee| caller.acts_as(grantee.name()))
        {
            self.get_securable(kind, name)?
        } else {
            self.require_privileges(caller, &[Privilege::Manage], kind, name)?
        };
        let mut grants = Vec::new();
        for granted_on in self.list_hierarchy(&securable)?.iter().rev() {
            for (principal, privilege) in self.list_direct_grants(granted_on)? {
                let is_applicable = Privilege::ALL
                    .iter()
                    .any(|known| known.name() == privilege && known.applies_to(kind));
                if is_applicable
                    && grantee
                        .as_ref()
                        .is_none_or(|grantee| grantee.acts_as(&principal))
                {
                    grants.push(Grant {
                        principal,
                        privilege,
                        securable: granted_on.clone(),
                    });
                }
            }
        }
        Ok(grants)
    }
}
