//! ALTER TABLE for columns, constraints and properties.

use silt_catalog::AccessMode;
use silt_parser::ast::{AlterTableAction, TableName};
use silt_table::operations::{self, MetadataChange};
use silt_types::Result;

use super::table_definition::convert_column;
use crate::{Session, StatementResult};

impl Session {
    pub(super) fn alter_table(
        &self,
        name: &TableName,
        action: &AlterTableAction,
    ) -> Result<StatementResult> {
        let change = convert_action(action);
        self.open_existing_table(name, AccessMode::Write)?
            .commit_with_retry(Some(self.principal.name()), |snapshot| {
                operations::alter_table(snapshot, &change, &self.create_compiler())
            })?;
        Ok(StatementResult::empty())
    }
}

fn convert_action(action: &AlterTableAction) -> MetadataChange<'_> {
    match action {
        AlterTableAction::AddColumns(columns) => {
            MetadataChange::AddColumns(columns.iter().map(convert_column).collect())
        }
        AlterTableAction::DropColumns { names, if_exists } => MetadataChange::DropColumns {
            names,
            if_exists: *if_exists,
        },
        AlterTableAction::RenameColumn { name, new_name } => {
            MetadataChange::RenameColumn { name, new_name }
        }
        AlterTableAction::SetColumnType {
            name,
            data_type,
            char_type,
        } => MetadataChange::SetColumnType {
            name,
            data_type,
            char_type: char_type.as_deref(),
        },
        AlterTableAction::SetColumnNullable { name, is_nullable } => {
            MetadataChange::SetColumnNullable {
                name,
                is_nullable: *is_nullable,
            }
        }
        AlterTableAction::SetColumnDefault { name, default } => MetadataChange::SetColumnDefault {
            name,
            sql: default.as_ref().map(|default| default.sql.as_str()),
        },
        AlterTableAction::SetColumnComment { name, comment } => {
            MetadataChange::SetColumnComment { name, comment }
        }
        AlterTableAction::AddCheck { name, condition } => MetadataChange::AddCheck {
            name,
            sql: &condition.sql,
        },
        AlterTableAction::DropCheck { name, if_exists } => MetadataChange::DropCheck {
            name,
            if_exists: *if_exists,
        },
        AlterTableAction::SetProperties(pairs) => MetadataChange::SetProperties(pairs),
        AlterTableAction::UnsetProperties(keys) => MetadataChange::UnsetProperties(keys),
        AlterTableAction::SetComment(comment) => MetadataChange::SetComment(comment.as_deref()),
    }
}
