//! Statements on securables, principals and privileges.

use silt_types::Result;

use super::Parser;
use super::token::Token;
use crate::ast::{CatalogStatement, ObjectName, ObjectOptions, ObjectType, Statement};

const OBJECT_TYPES: &[(&str, ObjectType)] = &[
    ("CATALOG", ObjectType::Catalog),
    ("SCHEMA", ObjectType::Schema),
    ("DATABASE", ObjectType::Schema),
    ("VOLUME", ObjectType::Volume),
    ("EXTERNAL VOLUME", ObjectType::Volume),
    ("EXTERNAL LOCATION", ObjectType::ExternalLocation),
    ("STORAGE CREDENTIAL", ObjectType::StorageCredential),
    ("CREDENTIAL", ObjectType::StorageCredential),
    ("TABLE", ObjectType::Table),
];
/// The types that USE accepts.
const NAMESPACE_TYPES: &[(&str, ObjectType)] = OBJECT_TYPES.split_at(3).0;
/// Tables have their own grammar for CREATE, DESCRIBE and COMMENT ON.
const NON_TABLE_TYPES: &[(&str, ObjectType)] = OBJECT_TYPES.split_at(OBJECT_TYPES.len() - 1).0;
/// Each keyword, with whether it means a group.
const PRINCIPAL_TYPES: &[(&str, bool)] = &[("USER", false), ("GROUP", true)];
const REQUIRED_UNITY_OPTIONS: [&str; 2] = ["URL", "TOKEN"];
const UNITY_OPTIONS: [&str; 5] = ["URL", "TOKEN", "CATALOG", "ENDPOINT", "REGION"];

impl Parser<'_> {
    /// Consumes nothing if the statement belongs to another grammar.
    pub(super) fn parse_catalog_statement(&mut self) -> Result<Option<Statement>> {
        let Token::Word(keyword) = self.token else {
            return Ok(None);
        };
        let mut lookahead = self.look_ahead();
        let statement = match keyword.to_uppercase().as_str() {
            "CREATE" => lookahead.parse_create_object()?,
            "DROP" => Some(lookahead.parse_drop_object()?),
            "ALTER" => lookahead.parse_alter_object()?,
            "SHOW" => lookahead.parse_show()?,
            "GRANT" => Some(lookahead.parse_grant(true)?),
            "REVOKE" => Some(lookahead.parse_grant(false)?),
            "USE" => Some(lookahead.parse_use()?),
            "DESCRIBE" | "DESC" => lookahead.parse_describe_object()?,
            "COMMENT" => lookahead.parse_comment_on_object()?,
            _ => None,
        };
        if statement.is_some() {
            *self = lookahead;
        }
        Ok(statement.map(Statement::Catalog))
    }

    fn parse_securable_name(&mut self) -> Result<Vec<String>> {
        if let Some(name) = self.consume_string() {
            Ok(vec![name])
        } else {
            self.parse_object_name()
        }
    }

    fn parse_object(&mut self, object_type: ObjectType) -> Result<ObjectName> {
        Ok(ObjectName {
            object_type,
            parts: self.parse_securable_name()?,
        })
    }

    fn parse_principal(&mut self) -> Result<String> {
        if let Some(name) = self.consume_string() {
            Ok(name)
        } else {
            self.parse_simple_name()
        }
    }

    fn parse_use(&mut self) -> Result<CatalogStatement> {
        // If no name follows, a keyword such as `database` is the name.
        let mut lookahead = self.clone();
        if let Some(object_type) = lookahead.consume_choice(NAMESPACE_TYPES)
            && let Ok(object) = lookahead.parse_object(object_type)
        {
            *self = lookahead;
            return Ok(CatalogStatement::Use(object));
        }
        Ok(CatalogStatement::Use(
            self.parse_object(ObjectType::Schema)?,
        ))
    }

    fn parse_describe_object(&mut self) -> Result<Option<CatalogStatement>> {
        let Some(object_type) = self.consume_choice(NON_TABLE_TYPES) else {
            return Ok(None);
        };
        // If no name follows, the keyword is the name of a table.
        if !self.is_at_name() && !matches!(self.token, Token::Number(..)) {
            return Ok(None);
        }
        self.consume("EXTENDED");
        Ok(Some(CatalogStatement::Describe(
            self.parse_object(object_type)?,
        )))
    }

    fn parse_comment_on_object(&mut self) -> Result<Option<CatalogStatement>> {
        if !self.consume("ON") {
            return Ok(None);
        }
        let Some(object_type) = self.consume_choice(NON_TABLE_TYPES) else {
            return Ok(None);
        };
        let object = self.parse_object(object_type)?;
        self.expect("IS")?;
        Ok(Some(CatalogStatement::SetComment {
            object,
            comment: self.parse_string_or_null()?,
        }))
    }

    fn parse_create_object(&mut self) -> Result<Option<CatalogStatement>> {
        if let Some(is_group) = self.consume_choice(PRINCIPAL_TYPES) {
            let if_not_exists = self.consume("IF NOT EXISTS");
            let name = self.parse_principal()?;
            return Ok(Some(CatalogStatement::CreatePrincipal {
                name,
                is_group,
                if_not_exists,
            }));
        }
        let is_external = self.is_at("EXTERNAL");
        let Some(object_type) = self.consume_choice(NON_TABLE_TYPES) else {
            return Ok(None);
        };
        let if_not_exists = self.consume("IF NOT EXISTS");
        let object = self.parse_object(object_type)?;
        let options = self.parse_object_options(object_type)?;
        let secrets = &options.secrets;
        let has_valid_unity_options = REQUIRED_UNITY_OPTIONS
            .iter()
            .all(|key| secrets.contains_key(*key))
            && secrets
                .keys()
                .all(|key| UNITY_OPTIONS.contains(&key.as_str()));
        match object_type {
            ObjectType::ExternalLocation if options.path.is_none() => {
                Err(self.create_expected_error("URL"))
            }
            _ if is_external && options.path.is_none() => {
                Err(self.create_expected_error("LOCATION"))
            }
            ObjectType::StorageCredential if secrets.is_empty() => {
                Err(self.create_expected_error("WITH (KEY = 'value', …)"))
            }
            ObjectType::Catalog if !secrets.is_empty() && !has_valid_unity_options => Err(self
                .create_error(
                    "USING UNITY takes URL and TOKEN, and optionally CATALOG, ENDPOINT and REGION",
                )),
            _ => Ok(Some(CatalogStatement::Create {
                object,
                if_not_exists,
                options,
            })),
        }
    }

    fn parse_object_options(&mut self, object_type: ObjectType) -> Result<ObjectOptions> {
        let mut options = ObjectOptions::default();
        let is_credential = object_type == ObjectType::StorageCredential;
        loop {
            if self.consume("COMMENT") {
                options.comment = Some(self.parse_string()?);
            } else if (is_credential && self.consume("WITH"))
                || (object_type == ObjectType::Catalog && self.consume("USING UNITY"))
            {
                options.secrets = self.parse_secret_options()?;
            } else if !is_credential
                && self
                    .consume_any(&["MANAGED LOCATION", "LOCATION", "URL"])
                    .is_some()
            {
                options.path = Some(self.parse_string()?);
            } else if object_type == ObjectType::ExternalLocation && self.is_at("WITH") {
                options.credential = self.parse_credential()?.name;
                if options.credential.is_none() {
                    return Err(self.create_error("expected WITH (STORAGE CREDENTIAL name)"));
                }
            } else {
                return Ok(options);
            }
        }
    }

    fn parse_drop_object(&mut self) -> Result<CatalogStatement> {
        if let Some(is_group) = self.consume_choice(PRINCIPAL_TYPES) {
            let if_exists = self.consume("IF EXISTS");
            return Ok(CatalogStatement::DropPrincipal {
                name: self.parse_principal()?,
                is_group,
                if_exists,
            });
        }
        self.consume("STREAMING");
        let Some(object_type) = self.consume_choice(OBJECT_TYPES) else {
            return Err(self.create_expected_error("an object type such as TABLE"));
        };
        let if_exists = self.consume("IF EXISTS");
        let object = self.parse_object(object_type)?;
        let is_forced = matches!(
            self.consume_any(&["CASCADE", "FORCE", "RESTRICT", "PURGE"]),
            Some("CASCADE" | "FORCE")
        );
        Ok(CatalogStatement::Drop {
            object,
            if_exists,
            is_forced,
        })
    }

    fn parse_alter_object(&mut self) -> Result<Option<CatalogStatement>> {
        if self.consume("GROUP") {
            return self.parse_alter_group().map(Some);
        }
        let Some(object_type) = self.consume_choice(OBJECT_TYPES) else {
            return Ok(None);
        };
        let Ok(object) = self.parse_object(object_type) else {
            return Ok(None);
        };
        Ok(Some(
            if self.consume_any(&["OWNER TO", "SET OWNER TO"]).is_some() {
                CatalogStatement::SetOwner {
                    object,
                    owner: self.parse_principal()?,
                }
            } else if self.consume("RENAME TO") {
                CatalogStatement::Rename {
                    object,
                    new_name: self.parse_securable_name()?,
                }
            } else if object_type == ObjectType::ExternalLocation
                && self.is_at_phrase(&["SET URL", "SET STORAGE CREDENTIAL"])
            {
                let path = self.parse_clause("SET URL", Self::parse_string)?;
                let credential =
                    self.parse_clause("SET STORAGE CREDENTIAL", Self::parse_simple_name)?;
                let options = ObjectOptions {
                    path,
                    credential,
                    ..ObjectOptions::default()
                };
                CatalogStatement::AlterLocation {
                    object,
                    options,
                    is_forced: self.consume("FORCE"),
                }
            } else if object_type == ObjectType::Table {
                return Ok(None);
            } else {
                return Err(self.create_expected_error("OWNER TO or RENAME TO"));
            },
        ))
    }

    fn parse_alter_group(&mut self) -> Result<CatalogStatement> {
        let group = self.parse_principal()?;
        let Some(is_add) =
            self.consume_choice(&[("ADD", true), ("REMOVE", false), ("DROP", false)])
        else {
            return Err(self.create_expected_error("ADD or REMOVE"));
        };
        if self.consume_choice(PRINCIPAL_TYPES).is_none() {
            return Err(self.create_expected_error("USER or GROUP"));
        }
        Ok(CatalogStatement::SetMembers {
            group,
            members: self.parse_comma_separated(Self::parse_principal)?,
            is_add,
        })
    }

    fn parse_show(&mut self) -> Result<Option<CatalogStatement>> {
        if self.consume_any(&["GRANTS", "GRANT"]).is_some() {
            let principal = if self.is_at("ON") {
                None
            } else {
                Some(self.parse_principal()?)
            };
            return Ok(Some(CatalogStatement::ShowGrants {
                principal,
                object: self.parse_on_securable()?,
            }));
        }
        if let Some(is_group) = self.consume_choice(&[("USERS", false), ("GROUPS", true)]) {
            return Ok(Some(CatalogStatement::ShowPrincipals { is_group }));
        }
        let Some(&(_, object_type)) = OBJECT_TYPES
            .iter()
            .find(|(singular, _)| self.consume(&format!("{singular}S")))
        else {
            return Ok(None);
        };
        let has_parent = matches!(
            object_type,
            ObjectType::Schema | ObjectType::Table | ObjectType::Volume
        );
        let mut parent = None;
        if has_parent && self.consume_any(&["IN", "FROM"]).is_some() {
            parent = Some(self.parse_securable_name()?);
        }
        self.consume("LIKE");
        Ok(Some(CatalogStatement::Show {
            object_type,
            parent,
            pattern: self.consume_string(),
        }))
    }

    /// Parses `ON [type] name`. The default type is TABLE.
    fn parse_on_securable(&mut self) -> Result<ObjectName> {
        self.expect("ON")?;
        if self.consume("METASTORE") {
            return Ok(ObjectName {
                object_type: ObjectType::Metastore,
                parts: Vec::new(),
            });
        }
        // Before a dot, a keyword such as `catalog` is the first part of a table's name.
        let object_type = if self.look_ahead().is_at(".") {
            None
        } else {
            self.consume_choice(OBJECT_TYPES)
        };
        self.parse_object(object_type.unwrap_or(ObjectType::Table))
    }

    fn parse_grant(&mut self, is_grant: bool) -> Result<CatalogStatement> {
        let privileges = self.parse_comma_separated(Self::parse_privilege)?;
        let object = self.parse_on_securable()?;
        self.expect(if is_grant { "TO" } else { "FROM" })?;
        let principals = self.parse_comma_separated(Self::parse_principal)?;
        Ok(CatalogStatement::SetGrants {
            privileges,
            object,
            principals,
            is_grant,
        })
    }

    fn parse_privilege(&mut self) -> Result<String> {
        let mut words = Vec::new();
        while !self.is_at("ON")
            && let Token::Word(word) = self.token
        {
            words.push(word);
            self.advance();
        }
        if words.is_empty() {
            return Err(self.create_expected_error("a privilege"));
        }
        Ok(words.join(" ").replace('_', " ").to_uppercase())
    }
}
