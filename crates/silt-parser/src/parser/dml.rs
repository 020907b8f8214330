//! INSERT, DELETE, UPDATE and MERGE.

use silt_types::Result;

use super::Parser;
use crate::ast::{
    Assignment, ClauseKind, DmlAction, DmlClause, DmlOperation, DmlStatement, Expr, Insert,
    Statement, TableName,
};

const CLAUSE_KINDS: &[(&str, ClauseKind)] = &[
    ("WHEN MATCHED", ClauseKind::Matched),
    ("WHEN NOT MATCHED BY SOURCE", ClauseKind::NotMatchedBySource),
    ("WHEN NOT MATCHED BY TARGET", ClauseKind::NotMatchedByTarget),
    ("WHEN NOT MATCHED", ClauseKind::NotMatchedByTarget),
];

impl Parser<'_> {
    pub(super) fn parse_dml_statement(&mut self) -> Result<Option<Statement>> {
        if let Some(is_overwrite) =
            self.consume_choice(&[("INSERT INTO", false), ("INSERT OVERWRITE", true)])
        {
            return Ok(Some(Statement::Insert(Box::new(
                self.parse_insert(is_overwrite)?,
            ))));
        }
        let Some(keywords) = self.consume_any(&["DELETE FROM", "UPDATE", "MERGE INTO"]) else {
            return Ok(None);
        };
        let table = self.parse_table_name()?;
        let alias = self.parse_target_alias(&table)?;
        let (operation, clauses) = match keywords {
            "DELETE FROM" => (
                DmlOperation::Delete,
                vec![self.parse_where_clause(DmlAction::Delete)?],
            ),
            "UPDATE" => {
                self.expect("SET")?;
                let action = DmlAction::Assign(self.parse_comma_separated(Self::parse_assignment)?);
                (DmlOperation::Update, vec![self.parse_where_clause(action)?])
            }
            _ => self.parse_merge()?,
        };
        Ok(Some(Statement::Dml(Box::new(DmlStatement {
            table,
            alias,
            operation,
            clauses,
        }))))
    }

    fn parse_insert(&mut self, is_overwrite: bool) -> Result<Insert> {
        self.consume("TABLE");
        let table = self.parse_table_name()?;
        let columns = self.parse_target_columns()?;
        let is_by_name = self.consume("BY NAME");
        if !self.is_at_top_level_query() {
            return Err(self.create_expected_error("VALUES or a query"));
        }
        Ok(Insert {
            table,
            is_overwrite,
            columns,
            is_by_name,
            query: self.parse_query()?,
        })
    }

    /// Parses the column list of INSERT or COPY INTO if it comes next.
    pub(super) fn parse_target_columns(&mut self) -> Result<Option<Vec<String>>> {
        if self.is_at("(") && !self.is_at_top_level_query() {
            self.parse_simple_names().map(Some)
        } else {
            Ok(None)
        }
    }

    fn parse_target_alias(&mut self, table: &TableName) -> Result<String> {
        if self.consume("AS") || (self.is_at_name() && !self.is_at_any(&["SET", "WHERE", "USING"]))
        {
            return self.parse_simple_name();
        }
        Ok(match table {
            TableName::Named(parts) => parts.last().cloned().unwrap_or_default(),
            TableName::Path(path) => path.clone(),
        })
    }

    fn parse_where_clause(&mut self, action: DmlAction) -> Result<DmlClause> {
        let condition = self.parse_clause("WHERE", Self::parse_sourced_expression)?;
        Ok(DmlClause {
            kind: ClauseKind::Matched,
            condition,
            action,
        })
    }

    fn parse_assignment(&mut self) -> Result<Assignment> {
        let column = self.parse_object_name()?;
        self.expect("=")?;
        Ok(Assignment {
            column,
            value: self.parse_assigned_value()?,
        })
    }

    /// Parses `DEFAULT` or an expression. Within an expression, `default` is the name of a column.
    fn parse_assigned_value(&mut self) -> Result<Expr> {
        let is_keyword = self.is_at("DEFAULT");
        let value = self.parse_expression()?;
        Ok(if is_keyword && matches!(value, Expr::Name(_)) {
            Expr::Default
        } else {
            value
        })
    }

    fn parse_merge(&mut self) -> Result<(DmlOperation, Vec<DmlClause>)> {
        self.expect("USING")?;
        let source = Box::new(self.parse_aliased_table()?);
        self.expect("ON")?;
        let condition = self.parse_sourced_expression()?;
        let mut clauses = vec![self.parse_merge_clause()?];
        while self.is_at("WHEN") {
            clauses.push(self.parse_merge_clause()?);
        }
        Ok((DmlOperation::Merge { source, condition }, clauses))
    }

    fn parse_merge_clause(&mut self) -> Result<DmlClause> {
        let Some(kind) = self.consume_choice(CLAUSE_KINDS) else {
            return Err(self.create_expected_error("WHEN MATCHED or WHEN NOT MATCHED"));
        };
        let condition = self.parse_clause("AND", Self::parse_sourced_expression)?;
        self.expect("THEN")?;
        let action = if kind == ClauseKind::NotMatchedByTarget {
            self.parse_merge_insert()?
        } else if self.consume("DELETE") {
            DmlAction::Delete
        } else {
            self.expect("UPDATE SET")?;
            if kind == ClauseKind::Matched && self.consume("*") {
                DmlAction::AssignAll
            } else {
                DmlAction::Assign(self.parse_comma_separated(Self::parse_assignment)?)
            }
        };
        Ok(DmlClause {
            kind,
            condition,
            action,
        })
    }

    fn parse_merge_insert(&mut self) -> Result<DmlAction> {
        self.expect("INSERT")?;
        if self.consume("*") {
            return Ok(DmlAction::AssignAll);
        }
        let columns = self.parse_list(Self::parse_object_name)?;
        self.expect("VALUES")?;
        let values = self.parse_list(Self::parse_assigned_value)?;
        if columns.len() != values.len() || columns.is_empty() {
            return Err(self.create_error(format!(
                "INSERT needs as many values as columns, and at least one: found {} columns and {} values",
                columns.len(),
                values.len()
            )));
        }
        let assignments = columns
            .into_iter()
            .zip(values)
            .map(|(column, value)| Assignment { column, value });
        Ok(DmlAction::Assign(assignments.collect()))
    }
}
