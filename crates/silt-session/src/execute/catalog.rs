//! Statements on securables, principals and privileges. The catalog authorizes each operation itself.

use silt_catalog::{Privilege, Securable, SecurableOptions, SecurableType};
use silt_parser::ast::{CatalogStatement, ObjectName, ObjectOptions, ObjectType};
use silt_types::{Error, ErrorClass, Result};

use crate::{Session, StatementResult, row};

impl Session {
    pub(super) fn execute_catalog_statement(
        &mut self,
        statement: CatalogStatement,
    ) -> Result<StatementResult> {
        let catalog = &self.catalog;
        let principal = &self.principal;
        match statement {
            CatalogStatement::Create {
                object,
                if_not_exists,
                options,
            } => {
                let (kind, name) = self.qualify_object(&object)?;
                if !catalog.create_securable(principal, kind, &name, &convert_options(options))?
                    && !if_not_exists
                {
                    return Err(kind.create_already_exists_error(&name));
                }
            }
            CatalogStatement::Drop {
                object,
                if_exists,
                is_forced,
            } => {
                let (kind, name) = self.qualify_object(&object)?;
                match catalog.drop_securable(principal, kind, &name, is_forced) {
                    Err(error)
                        if if_exists
                            && error.class() == kind.create_not_found_error(&name).class() => {}
                    result => result?,
                }
            }
            CatalogStatement::Rename { object, new_name } => {
                let (kind, name) = self.qualify_object(&object)?;
                // A partial new name is relative to the object's parent, not to the current namespace.
                let mut parts: Vec<_> = name.split('.').map(str::to_owned).collect();
                parts.truncate(parts.len().saturating_sub(new_name.len()));
                parts.extend(new_name);
                catalog.rename_securable(
                    principal,
                    kind,
                    &name,
                    &self.qualify_name(kind, &parts)?,
                )?;
            }
            CatalogStatement::SetOwner { object, owner } => {
                let (kind, name) = self.qualify_object(&object)?;
                catalog.set_owner(principal, kind, &name, &owner)?;
            }
            CatalogStatement::SetComment { object, comment } => {
                let (kind, name) = self.qualify_object(&object)?;
                catalog.set_comment(principal, kind, &name, comment.as_deref())?;
            }
            CatalogStatement::AlterLocation {
                object,
                options,
                is_forced,
            } => {
                let (_, name) = self.qualify_object(&object)?;
                catalog.alter_location(principal, &name, &convert_options(options), is_forced)?;
            }
            CatalogStatement::SetGrants {
                privileges,
                object,
                principals: grantees,
                is_grant,
            } => {
                let privileges = parse_privileges(&privileges)?;
                let (kind, name) = self.qualify_object(&object)?;
                for grantee in &grantees {
                    catalog.set_grants(principal, &privileges, kind, &name, grantee, is_grant)?;
                }
            }
            CatalogStatement::CreatePrincipal {
                name,
                is_group,
                if_not_exists,
            } => {
                if !catalog.create_principal(principal, &name, is_group)? && !if_not_exists {
                    return Err(Error::new(
                        ErrorClass::ObjectExists,
                        format!("a user or group named `{name}` exists already"),
                    ));
                }
            }
            CatalogStatement::DropPrincipal {
                name,
                is_group,
                if_exists,
            } => match catalog.drop_principal(principal, &name, is_group) {
                Err(error) if if_exists && error.class() == ErrorClass::PrincipalNotFound => {}
                result => result?,
            },
            CatalogStatement::SetMembers {
                group,
                members,
                is_add,
            } => {
                for member in &members {
                    catalog.set_member(principal, &group, member, is_add)?;
                }
            }
            CatalogStatement::Use(object) => self.set_namespace(&object)?,
            CatalogStatement::Describe(object) => return self.describe_object(&object),
            CatalogStatement::Show {
                object_type,
                parent,
                pattern,
            } => {
                return self.show_objects(
                    convert_object_type(object_type),
                    parent,
                    pattern.as_deref(),
                );
            }
            CatalogStatement::ShowGrants {
                principal: grantee,
                object,
            } => {
                return self.show_grants(&object, grantee.as_deref());
            }
            CatalogStatement::ShowPrincipals { is_group } => {
                let schema = if is_group {
                    "name STRING, members ARRAY<STRING>"
                } else {
                    "name STRING"
                };
                let principals = catalog.list_principals(principal, is_group)?;
                return StatementResult::from_rows(
                    schema,
                    principals
                        .into_iter()
                        .map(|(name, members)| row![name, members]),
                );
            }
        }
        Ok(StatementResult::empty())
    }

    fn qualify_object(&self, object: &ObjectName) -> Result<(SecurableType, String)> {
        let kind = convert_object_type(object.object_type);
        Ok((kind, self.qualify_name(kind, &object.parts)?))
    }

    fn set_namespace(&mut self, object: &ObjectName) -> Result<()> {
        let (kind, name) = self.qualify_object(object)?;
        let privilege = if kind == SecurableType::Catalog {
            Privilege::UseCatalog
        } else {
            Privilege::UseSchema
        };
        let name = self
            .catalog
            .require_privileges(&self.principal, &[privilege], kind, &name)?
            .name;
        let (catalog, schema) = name.split_once('.').unwrap_or((&name, "default"));
        self.state.namespace = [catalog.to_owned(), schema.to_owned()];
        Ok(())
    }

    fn describe_object(&self, object: &ObjectName) -> Result<StatementResult> {
        let (kind, name) = self.qualify_object(object)?;
        let Securable {
            name,
            owner,
            url,
            is_managed,
            comment,
            ..
        } = self
            .catalog
            .describe_securable(&self.principal, kind, &name)?;
        let schema = "name STRING, owner STRING, url STRING, is_managed BOOLEAN, comment STRING";
        StatementResult::from_rows(schema, [row![name, owner, url, is_managed, comment]])
    }

    fn show_grants(&self, object: &ObjectName, grantee: Option<&str>) -> Result<StatementResult> {
        let (kind, name) = self.qualify_object(object)?;
        let grants = self
            .catalog
            .list_grants(&self.principal, kind, &name, grantee)?;
        let rows = grants.into_iter().map(|grant| {
            row![
                grant.principal,
                grant.privilege,
                grant.securable.kind.name(),
                grant.securable.name
            ]
        });
        StatementResult::from_rows(
            "Principal STRING, ActionType STRING, ObjectType STRING, ObjectKey STRING",
            rows,
        )
    }

    fn show_objects(
        &self,
        kind: SecurableType,
        parent: Option<Vec<String>>,
        pattern: Option<&str>,
    ) -> Result<StatementResult> {
        let parent_parts = parent.unwrap_or_default();
        let parent = match kind {
            SecurableType::Schema => {
                Some(self.qualify_name(SecurableType::Catalog, &parent_parts)?)
            }
            SecurableType::Table | SecurableType::Volume => {
                Some(self.qualify_name(SecurableType::Schema, &parent_parts)?)
            }
            _ => None,
        };
        let mut objects = self
            .catalog
            .list_securables(&self.principal, kind, parent.as_deref())?;
        if let Some(pattern) = pattern {
            let alternatives = pattern.to_lowercase().replace('|', ",").replace('%', "*");
            let glob = silt_types::glob::compile_glob(&format!("{{{alternatives}}}"))?;
            objects.retain(|object| glob.is_match(object.unqualified_name()));
        }
        let objects = objects.into_iter();
        let schema_name = parent
            .as_deref()
            .and_then(|parent| parent.rsplit('.').next());
        match kind {
            SecurableType::Catalog => StatementResult::from_rows(
                "catalog STRING",
                objects.map(|object| row![object.name]),
            ),
            SecurableType::Schema => StatementResult::from_rows(
                "databaseName STRING",
                objects.map(|object| row![object.unqualified_name()]),
            ),
            SecurableType::Table => StatementResult::from_rows(
                "database STRING, tableName STRING, isTemporary BOOLEAN",
                objects.map(|object| row![schema_name, object.unqualified_name(), false]),
            ),
            SecurableType::Volume => StatementResult::from_rows(
                "database STRING, volume_name STRING",
                objects.map(|object| row![schema_name, object.unqualified_name()]),
            ),
            SecurableType::Location => StatementResult::from_rows(
                "name STRING, url STRING, comment STRING",
                objects.map(|object| row![object.name, object.url, object.comment]),
            ),
            SecurableType::Credential | SecurableType::Metastore => StatementResult::from_rows(
                "name STRING, comment STRING",
                objects.map(|object| row![object.name, object.comment]),
            ),
        }
    }
}

/// Returns a syntax error if one of `names` is not a privilege.
pub fn parse_privileges(names: &[String]) -> Result<Vec<Privilege>> {
    let mut privileges = Vec::new();
    for name in names {
        privileges.push(
            match Privilege::ALL
                .iter()
                .find(|privilege| privilege.name() == name)
            {
                Some(privilege) => *privilege,
                None if name == "ALL" => Privilege::All,
                None => {
                    return Err(Error::new(
                        ErrorClass::Syntax,
                        format!("expected a privilege, found `{name:.60}`"),
                    )
                    .with_hint("docs/governance.md lists the privileges"));
                }
            },
        );
    }
    Ok(privileges)
}

fn convert_object_type(object_type: ObjectType) -> SecurableType {
    match object_type {
        ObjectType::Metastore => SecurableType::Metastore,
        ObjectType::Catalog => SecurableType::Catalog,
        ObjectType::Schema => SecurableType::Schema,
        ObjectType::Table => SecurableType::Table,
        ObjectType::Volume => SecurableType::Volume,
        ObjectType::ExternalLocation => SecurableType::Location,
        ObjectType::StorageCredential => SecurableType::Credential,
    }
}

fn convert_options(
    ObjectOptions {
        path,
        credential,
        comment,
        secrets,
    }: ObjectOptions,
) -> SecurableOptions {
    SecurableOptions {
        path,
        credential,
        comment,
        keys: secrets,
    }
}
