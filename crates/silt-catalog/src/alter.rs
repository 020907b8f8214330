//! ALTER and DROP of securables.

use silt_storage::Location;
use silt_types::{Error, ErrorClass, Result, parallel};

use crate::securable::{LOST_CREDENTIAL_ID, get_parent_name};
use crate::{
    AccessMode, Catalog, PrincipalContext, Privilege, Securable, SecurableOptions, SecurableType,
};

const MAX_CONCURRENT_DELETES: usize = 16;

impl Catalog {
    /// Runs `update` on the securable in a transaction, if `caller` has MANAGE on it.
    fn update_securable<T>(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        update: impl FnOnce(&Securable) -> Result<T>,
    ) -> Result<T> {
        self.run_in_transaction(|| {
            let securable = self.require_privileges(caller, &[Privilege::Manage], kind, name)?;
            if !securable.is_stored() || kind == SecurableType::Metastore {
                return Err(Error::unsupported(format!(
                    "changing the {} `{name}` through silt",
                    kind.to_noun()
                )));
            }
            update(&securable)
        })
    }

    /// Transfers a securable to the principal `owner`.
    pub fn set_owner(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        owner: &str,
    ) -> Result<()> {
        self.update_securable(caller, kind, name, |securable| {
            let owner = self.resolve_principal_name(owner)?;
            // A streaming table runs as its owner, so a transfer would give its author that principal's privileges.
            if kind == SecurableType::Table && securable.has_secret() && !caller.acts_as(&owner) {
                caller.require_admin("transfer a streaming table to another principal")?;
            }
            self.execute(
                "UPDATE objects SET owner = ? WHERE id = ?",
                (owner, securable.id),
            )?;
            Ok(())
        })
    }

    /// Sets or removes a securable's comment.
    pub fn set_comment(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        comment: Option<&str>,
    ) -> Result<()> {
        self.update_securable(caller, kind, name, |securable| {
            self.execute(
                "UPDATE objects SET comment = ? WHERE id = ?",
                (comment, securable.id),
            )?;
            Ok(())
        })
    }

    /// Sets or removes a streaming table's definition. It runs as the owner, so only the owner or the admin may.
    pub fn set_stream_definition(
        &self,
        caller: &PrincipalContext,
        name: &str,
        definition: Option<&str>,
    ) -> Result<()> {
        self.update_securable(caller, SecurableType::Table, name, |table| {
            if !caller.acts_as(&table.owner) {
                caller.require_admin("redefine another principal's streaming table")?;
            }
            let secret = definition
                .map(|definition| self.encrypt_secret(definition))
                .transpose()?;
            self.execute(
                "UPDATE objects SET secret = ? WHERE id = ?",
                (secret, table.id),
            )?;
            Ok(())
        })
    }

    /// Renames a securable other than a catalog or schema. A new parent requires the privileges to create it there.
    pub fn rename_securable(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        new_name: &str,
    ) -> Result<()> {
        self.update_securable(caller, kind, name, |securable| {
            if matches!(kind, SecurableType::Catalog | SecurableType::Schema) {
                return Err(Error::unsupported(format!("renaming a {}", kind.to_noun())));
            }
            if get_parent_name(name) != get_parent_name(new_name) {
                self.prepare_securable(caller, kind, new_name, &SecurableOptions::default())?;
            }
            if self.find_securable(kind, new_name)?.is_some() {
                return Err(kind.create_already_exists_error(new_name));
            }
            self.execute(
                "UPDATE objects SET name = ? WHERE id = ?",
                (new_name, securable.id),
            )?;
            Ok(())
        })
    }

    /// Changes the URL or credential of the external location `name` to those in `changes`.
    pub fn alter_location(
        &self,
        caller: &PrincipalContext,
        name: &str,
        changes: &SecurableOptions,
        is_forced: bool,
    ) -> Result<()> {
        self.update_securable(caller, SecurableType::Location, name, |location| {
            let current_credential = self
                .find_by_id(location.credential_id)?
                .map(|credential| credential.name);
            let credential_name = changes
                .credential
                .as_deref()
                .or(current_credential.as_deref());
            let credential_id =
                self.authorize_credential(caller, credential_name, Privilege::CreateLocation)?;
            let path = changes
                .path
                .as_deref()
                .or(location.url.as_deref())
                .unwrap_or_default();
            let url = self.authorize_new_path(
                caller,
                SecurableType::Location,
                path,
                credential_id.is_some(),
                Some(location),
            )?;
            if Some(&url) != location.url.as_ref() {
                self.detach_dependents(location, is_forced)?;
            }
            self.execute(
                "UPDATE objects SET url = ?, credential = ? WHERE id = ?",
                (url, credential_id, location.id),
            )?;
            Ok(())
        })
    }

    fn list_dependents(&self, securable: &Securable) -> Result<Vec<Securable>> {
        match securable.kind {
            SecurableType::Catalog | SecurableType::Schema => self.query_securables(
                "kind IN ('SCHEMA', 'TABLE', 'VOLUME') AND substr(name, 1, length(?1) + 1) = ?1 || '.'",
                [&securable.name],
            ),
            SecurableType::Location => self.query_securables(
                "id <> ?2 AND (url = ?1 OR substr(url, 1, length(?1) + 1) = ?1 || '/')",
                (&securable.url, securable.id),
            ),
            _ => self.query_securables("credential = ?", [securable.id]),
        }
    }

    /// Prepares to drop or move `securable`. Without `is_forced`, having a dependent is an error.
    fn detach_dependents(&self, securable: &Securable, is_forced: bool) -> Result<()> {
        let dependents = self.list_dependents(securable)?;
        if !is_forced {
            return require_no_dependents(securable, &dependents);
        }
        if securable.kind == SecurableType::Location && securable.credential_id.is_some() {
            for dependent in dependents
                .iter()
                .filter(|dependent| dependent.credential_id.is_none())
            {
                self.execute(
                    "UPDATE objects SET credential = ? WHERE id = ?",
                    [LOST_CREDENTIAL_ID, dependent.id],
                )?;
            }
        }
        Ok(())
    }

    /// Drops a securable and deletes its managed files. `is_forced` allows it to have dependents.
    pub fn drop_securable(
        &self,
        caller: &PrincipalContext,
        kind: SecurableType,
        name: &str,
        is_forced: bool,
    ) -> Result<()> {
        let managed_directories = self.update_securable(caller, kind, name, |securable| {
            self.detach_dependents(securable, is_forced)?;
            let descendants = if matches!(kind, SecurableType::Catalog | SecurableType::Schema) {
                self.list_dependents(securable)?
            } else {
                Vec::new()
            };
            let mut directories = Vec::new();
            for dropped in descendants.iter().chain([securable]) {
                if dropped.is_managed {
                    match self.resolve_storage(
                        &PrincipalContext::admin(),
                        dropped,
                        None,
                        AccessMode::Write,
                    ) {
                        Ok(storage) => directories.push(storage.location),
                        // Without its credential the files cannot be deleted, but the name can be.
                        Err(error) if error.class() == ErrorClass::ObjectNotFound => {}
                        Err(error) => return Err(error),
                    }
                }
                self.execute("DELETE FROM objects WHERE id = ?", [dropped.id])?;
            }
            Ok(directories)
        })?;
        managed_directories
            .iter()
            .try_for_each(Self::delete_directory)
    }

    /// Deletes a managed `directory` recursively.
    pub fn delete_directory(directory: &Location) -> Result<()> {
        let Some(path) = directory.url().local_path() else {
            let store = directory.store();
            let files = store
                .list_recursive(directory.url(), &|_| true)?
                .unwrap_or_default();
            let urls = parallel::map(MAX_CONCURRENT_DELETES, files, |file| {
                store.delete(&file.url).map(|()| file.url)
            })?;
            store.delete_empty_directories(
                directory.parent().as_ref().unwrap_or(directory).url(),
                &urls,
            );
            return Ok(());
        };
        match std::fs::remove_dir_all(path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::new(ErrorClass::Io, cause).with_file(path))
            }
            _ => Ok(()),
        }
    }
}

/// A catalog's `default` schema does not count as a dependent.
fn require_no_dependents(securable: &Securable, dependents: &[Securable]) -> Result<()> {
    let Some(dependent) = dependents
        .iter()
        .find(|other| other.kind != SecurableType::Schema || other.unqualified_name() != "default")
    else {
        return Ok(());
    };
    let keyword = if matches!(
        securable.kind,
        SecurableType::Location | SecurableType::Credential
    ) {
        "FORCE"
    } else {
        "CASCADE"
    };
    let message = format!(
        "the {} {} depends on `{}`",
        dependent.kind.to_noun(),
        dependent.name,
        securable.name
    );
    Err(Error::new(ErrorClass::NotEmpty, message)
        .with_hint(format!("drop it first, or add {keyword}")))
}
