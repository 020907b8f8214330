//! CREATE TABLE, ALTER TABLE, and the statements that maintain or describe a table.

use std::time::Duration;

use silt_types::text::parse_duration;
use silt_types::{Error, Result, ddl};

use super::Parser;
use crate::ast::{
    AlterTableAction, CreateMode, CreateTable, DescribeStatement, MaintenanceStatement, Statement,
    TableName,
};

const CREATE_TABLE_PREFIXES: &[(&str, CreateMode)] = &[
    ("CREATE OR REPLACE TABLE", CreateMode::Replace),
    ("REPLACE TABLE", CreateMode::Replace),
    ("CREATE TABLE IF NOT EXISTS", CreateMode::IfNotExists),
    (
        "CREATE EXTERNAL TABLE IF NOT EXISTS",
        CreateMode::IfNotExists,
    ),
    ("CREATE TABLE", CreateMode::ErrorIfExists),
    ("CREATE EXTERNAL TABLE", CreateMode::ErrorIfExists),
];

impl Parser<'_> {
    pub(super) fn parse_table_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(
            if let Some(mode) = self.consume_choice(CREATE_TABLE_PREFIXES) {
                Statement::CreateTable(Box::new(self.parse_create_table(mode)?))
            } else if self.consume("ALTER TABLE") {
                self.parse_alter_table()?
            } else if self.consume("COMMENT ON TABLE") {
                let table = self.parse_table_name()?;
                self.expect("IS")?;
                Statement::AlterTable(
                    table,
                    AlterTableAction::SetComment(self.parse_string_or_null()?),
                )
            } else if self.consume_any(&["TRUNCATE TABLE", "TRUNCATE"]).is_some() {
                Statement::Truncate(self.parse_table_name()?)
            } else if self.consume("VACUUM") {
                let table = self.parse_table_name()?;
                self.consume_any(&["FULL", "LITE"]);
                let retention = self.parse_clause("RETAIN", Self::parse_retention)?;
                Statement::Vacuum {
                    table,
                    retention,
                    is_dry_run: self.consume("DRY RUN"),
                }
            } else if self.consume("OPTIMIZE") {
                Statement::Maintenance(self.parse_table_name()?, self.parse_optimize()?)
            } else if self.consume_any(&["RESTORE TABLE", "RESTORE"]).is_some() {
                Statement::Maintenance(self.parse_table_name()?, self.parse_restore()?)
            } else {
                return self.parse_describe_table();
            },
        ))
    }

    fn parse_create_table(&mut self, mode: CreateMode) -> Result<CreateTable> {
        let mut create = self.parse_table_definition(mode)?;
        if create.schedule.is_some() || !create.expectations.is_empty() {
            return Err(
                self.create_error("only a streaming table can have a schedule or expectations")
            );
        }
        if matches!(create.name, TableName::Path(_)) && create.location.is_some() {
            return Err(self.create_error("a table that is named by its path takes no LOCATION"));
        }
        if self.is_at_phrase(&["CLONE", "SHALLOW CLONE", "DEEP CLONE", "LIKE"]) {
            return Err(Error::unsupported("CREATE TABLE with CLONE or LIKE")
                .with_hint("use CREATE TABLE … AS SELECT"));
        }
        create.query = self.parse_clause("AS", Self::parse_query)?;
        Ok(create)
    }

    fn parse_retention(&mut self) -> Result<Duration> {
        let retention = format!("{} {}", self.parse_option_value()?, self.parse_name()?);
        parse_duration(&retention).ok_or_else(|| {
            self.create_error(format!(
                "expected a number of HOURS, found `{retention:.60}`"
            ))
        })
    }

    fn parse_optimize(&mut self) -> Result<MaintenanceStatement> {
        let is_full = self.consume("FULL");
        let condition = self.parse_clause("WHERE", Self::parse_expression)?;
        let has_zorder = self.consume("ZORDER BY");
        if has_zorder {
            self.parse_optionally_parenthesized(Self::parse_object_name)?;
        }
        Ok(MaintenanceStatement::Optimize {
            is_full,
            condition,
            has_zorder,
        })
    }

    fn parse_restore(&mut self) -> Result<MaintenanceStatement> {
        self.consume("TO");
        if self.consume("VERSION AS OF") {
            return Ok(MaintenanceStatement::RestoreVersion(self.parse_integer()?));
        }
        self.expect("TIMESTAMP AS OF")?;
        Ok(MaintenanceStatement::RestoreTimestamp(
            self.parse_expression()?,
        ))
    }

    fn parse_describe_table(&mut self) -> Result<Option<Statement>> {
        let mut describe = if self.consume("SHOW TBLPROPERTIES") {
            DescribeStatement::Properties
        } else if self
            .consume_any(&["SHOW COLUMNS IN", "SHOW COLUMNS FROM"])
            .is_some()
        {
            DescribeStatement::ColumnNames
        } else if self.consume_any(&["DESCRIBE", "DESC"]).is_none() {
            return Ok(None);
        } else if self.consume("HISTORY") {
            DescribeStatement::History { limit: None }
        } else if self.consume("DETAIL") {
            DescribeStatement::Detail
        } else {
            self.consume("TABLE");
            DescribeStatement::Columns {
                is_extended: self.consume_any(&["EXTENDED", "FORMATTED"]).is_some(),
            }
        };
        let table = self.parse_table_name()?;
        if let DescribeStatement::History { limit } = &mut describe {
            *limit = self.parse_clause("LIMIT", Self::parse_integer)?;
        }
        Ok(Some(Statement::Describe(table, describe)))
    }

    fn parse_alter_table(&mut self) -> Result<Statement> {
        let table = self.parse_table_name()?;
        let maintenance = if self.consume("FORGET LOADS") {
            MaintenanceStatement::ForgetLoads(self.consume_string())
        } else if self.consume("UNDO LOADS") {
            MaintenanceStatement::UndoLoads(self.parse_string()?)
        } else if self.consume("RELOCATE LOADS FROM") {
            let old_path = self.parse_string()?;
            self.expect("TO")?;
            MaintenanceStatement::RelocateLoads {
                old_path,
                new_path: self.parse_string()?,
            }
        } else {
            return Ok(Statement::AlterTable(table, self.parse_alter_action()?));
        };
        Ok(Statement::Maintenance(table, maintenance))
    }

    fn parse_alter_action(&mut self) -> Result<AlterTableAction> {
        Ok(if self.consume("ADD CONSTRAINT") {
            let name = self.parse_simple_name()?;
            self.expect("CHECK")?;
            AlterTableAction::AddCheck {
                name,
                condition: self.parse_stored_expression()?,
            }
        } else if self.consume("DROP CONSTRAINT") {
            let if_exists = self.consume("IF EXISTS");
            AlterTableAction::DropCheck {
                name: self.parse_simple_name()?,
                if_exists,
            }
        } else if self
            .consume_any(&["ADD COLUMNS", "ADD COLUMN", "ADD"])
            .is_some()
        {
            AlterTableAction::AddColumns(
                self.parse_optionally_parenthesized(Self::parse_column_definition)?,
            )
        } else if self.consume_any(&["DROP COLUMNS", "DROP COLUMN"]).is_some() {
            let if_exists = self.consume("IF EXISTS");
            let names = self.parse_optionally_parenthesized(Self::parse_simple_name)?;
            AlterTableAction::DropColumns { names, if_exists }
        } else if self.consume("RENAME COLUMN") {
            let name = self.parse_simple_name()?;
            self.expect("TO")?;
            AlterTableAction::RenameColumn {
                name,
                new_name: self.parse_simple_name()?,
            }
        } else if self.consume("SET TBLPROPERTIES") {
            AlterTableAction::SetProperties(self.parse_options()?)
        } else if self.consume("UNSET TBLPROPERTIES") {
            self.consume("IF EXISTS");
            AlterTableAction::UnsetProperties(self.parse_list(Self::parse_option_key)?)
        } else if self.consume_any(&["ALTER", "CHANGE"]).is_some() {
            self.consume("COLUMN");
            self.parse_alter_column()?
        } else {
            let expected =
                "ADD, DROP, RENAME, ALTER COLUMN, SET, UNSET, or FORGET, UNDO or RELOCATE LOADS";
            return Err(self.create_expected_error(expected));
        })
    }

    fn parse_alter_column(&mut self) -> Result<AlterTableAction> {
        let name = self.parse_simple_name()?;
        Ok(
            if let Some(is_nullable) =
                self.consume_choice(&[("SET NOT NULL", false), ("DROP NOT NULL", true)])
            {
                AlterTableAction::SetColumnNullable { name, is_nullable }
            } else if self.consume("SET DEFAULT") {
                AlterTableAction::SetColumnDefault {
                    name,
                    default: Some(self.parse_sourced_expression()?),
                }
            } else if self.consume("DROP DEFAULT") {
                AlterTableAction::SetColumnDefault {
                    name,
                    default: None,
                }
            } else if self.consume("COMMENT") {
                AlterTableAction::SetColumnComment {
                    name,
                    comment: self.parse_string()?,
                }
            } else {
                self.consume("SET DATA");
                self.expect("TYPE")?;
                let (data_type, char_type) =
                    self.parse_with_lexer(|lexer| ddl::parse_data_type(lexer, 0))?;
                AlterTableAction::SetColumnType {
                    name,
                    data_type,
                    char_type,
                }
            },
        )
    }

    /// Parses `(item, ...)` or `item, ...`.
    fn parse_optionally_parenthesized<T>(
        &mut self,
        parse_item: fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.is_at("(") {
            self.parse_list(parse_item)
        } else {
            self.parse_comma_separated(parse_item)
        }
    }
}
