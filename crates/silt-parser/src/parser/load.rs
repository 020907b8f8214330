//! COPY INTO and streaming tables, including the syntax variants of published examples.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use silt_types::text::parse_duration;
use silt_types::{Error, ErrorClass, Result};

use super::Parser;
use super::token::Token;
use crate::LoadQuery;
use crate::ast::{
    CopyInto, CreateMode, CreateStreamingTable, LoadSource, Query, QueryBody, Schedule, Select,
    Statement, Table, ValidateClause,
};
use crate::load_query::LoadSyntax;

const STREAMING_TABLE_PREFIXES: &[(&str, CreateMode)] = &[
    ("CREATE OR REFRESH STREAMING TABLE", CreateMode::Replace),
    (
        "CREATE OR REFRESH STREAMING LIVE TABLE",
        CreateMode::Replace,
    ),
    (
        "CREATE STREAMING TABLE IF NOT EXISTS",
        CreateMode::IfNotExists,
    ),
    ("CREATE STREAMING TABLE", CreateMode::ErrorIfExists),
    ("CREATE STREAMING LIVE TABLE", CreateMode::ErrorIfExists),
];

/// The arguments of a [`Table::LoadSource`] node.
#[derive(Clone, Default)]
pub(super) struct ParsedLoadSource {
    source: LoadSource,
    /// The byte range of the path's token.
    path_span: Range<usize>,
}

impl Parser<'_> {
    pub(super) fn parse_load_statement(&mut self) -> Result<Option<Statement>> {
        let start = self.find_token_start();
        if let Some(is_explain) =
            self.consume_choice(&[("COPY INTO", false), ("EXPLAIN COPY INTO", true)])
        {
            return Ok(Some(Statement::CopyInto(Box::new(
                self.parse_copy_into(is_explain)?,
            ))));
        }
        if let Some(mode) = self.consume_choice(STREAMING_TABLE_PREFIXES) {
            return Ok(Some(Statement::CreateStreamingTable(Box::new(
                self.parse_streaming_table(mode, start)?,
            ))));
        }
        if self
            .consume_any(&["REFRESH STREAMING TABLE", "REFRESH TABLE"])
            .is_none()
        {
            return Ok(None);
        }
        let name = self.parse_object_name()?;
        let is_full = self.consume("FULL");
        self.consume_any(&["SYNC", "ASYNC"]);
        Ok(Some(Statement::Refresh { name, is_full }))
    }

    fn parse_copy_into(&mut self, is_explain: bool) -> Result<CopyInto> {
        let target = self.parse_table_name()?;
        let mut target_credential = self.parse_credential()?;
        let mut by_position = self.parse_target_columns()?;
        if by_position.is_none() && self.consume("BY POSITION") {
            by_position = Some(Vec::new());
        }
        if self.is_at("WITH") {
            target_credential = self.parse_credential()?;
        }
        if !self.consume("FROM") && !self.is_at_top_level_query() {
            return Err(self.create_expected_error("FROM"));
        }
        let (query, ParsedLoadSource { mut source, .. }) = if self.consume("(") {
            self.parse_until_close(|parser| parser.parse_query_with_source(LoadSyntax::CopyInto))?
        } else {
            (None, self.parse_copy_source()?)
        };
        if self.is_at("WITH") {
            source.credential = self.parse_credential()?;
        }
        let mut copy = CopyInto {
            is_explain,
            target,
            target_credential,
            by_position,
            source,
            query,
            format: String::new(),
            validation: None,
            files: None,
            pattern: None,
            format_options: Vec::new(),
            copy_options: Vec::new(),
        };
        self.parse_copy_clauses(&mut copy)?;
        if copy.format.is_empty() {
            return Err(self.create_expected_error("FILEFORMAT"));
        }
        if copy.files.is_some() && copy.pattern.is_some() {
            return Err(self.create_error("FILES and PATTERN cannot both be given"));
        }
        Ok(copy)
    }

    fn parse_copy_clauses(&mut self, copy: &mut CopyInto) -> Result<()> {
        loop {
            if copy.format.is_empty() && self.consume_copy_keyword(&["FILEFORMAT"]) {
                copy.format = self.parse_option_value()?;
            } else if copy.files.is_none() && self.consume_copy_keyword(&["FILES"]) {
                copy.files = Some(self.parse_list(Self::parse_string)?);
            } else if copy.pattern.is_none() && self.consume_copy_keyword(&["PATTERN"]) {
                copy.pattern = Some(self.parse_string()?);
            } else if self.consume_copy_keyword(&["FORMAT_OPTIONS", "FORMAT_OPTION"]) {
                copy.format_options.extend(self.parse_options()?);
            } else if self.consume_copy_keyword(&["COPY_OPTIONS", "COPY_OPTION"]) {
                copy.copy_options.extend(self.parse_options()?);
            } else if self.consume_copy_keyword(&["VALIDATE"]) {
                copy.validation = Some(self.parse_validate_clause()?);
            } else {
                return Ok(());
            }
        }
    }

    /// Consumes one of `keywords` and an optional `=`.
    fn consume_copy_keyword(&mut self, keywords: &[&'static str]) -> bool {
        let is_next = self.consume_any(keywords).is_some();
        if is_next {
            self.consume("=");
        }
        is_next
    }

    fn parse_validate_clause(&mut self) -> Result<ValidateClause> {
        let is_negative = self.consume("-");
        if !is_negative && self.peek_numeral().is_none() {
            self.consume("ALL");
            return Ok(ValidateClause { row_limit: None });
        }
        let row_count = self.parse_integer()?;
        if !self.consume("ROW") {
            self.expect("ROWS")?;
        }
        if row_count == 0 || is_negative {
            return Err(self.locate_error(Error::new(
                ErrorClass::ValidateInvalidRows,
                "VALIDATE needs at least 1 row",
            )));
        }
        Ok(ValidateClause {
            row_limit: Some(row_count),
        })
    }

    fn parse_streaming_table(
        &mut self,
        mode: CreateMode,
        start: usize,
    ) -> Result<CreateStreamingTable> {
        let table = self.parse_table_definition(mode)?;
        self.expect("AS")?;
        let (query, ParsedLoadSource { source, path_span }) =
            self.parse_query_with_source(LoadSyntax::StreamingTable)?;
        Ok(CreateStreamingTable {
            table,
            source,
            query,
            sql_before_path: self.format_source(start..path_span.start),
            sql_after_path: self.format_source(path_span.end..self.previous_token_end()),
        })
    }

    /// Parses the query of a load statement. The query is `None` if it only selects every column of the source.
    fn parse_query_with_source(
        &mut self,
        syntax: LoadSyntax,
    ) -> Result<(Option<LoadQuery>, ParsedLoadSource)> {
        let start = self.find_token_start();
        let query = self.parse_load_query(syntax)?;
        let Some(source) = self.load_source.take() else {
            return Err(self.create_error("the query reads no files").with_hint(
                "write FROM 'directory' in COPY INTO, or FROM STREAM read_files('directory') in a streaming table",
            ));
        };
        let source = Rc::unwrap_or_clone(source);
        if query == Query::from_table(Table::LoadSource) {
            return Ok((None, source));
        }
        let sql = self.format_source(start..self.previous_token_end());
        Ok((Some(LoadQuery::new(query, syntax, sql)), source))
    }

    /// Parses the query of a load. The `select` option may be only a select list.
    pub fn parse_load_query(&mut self, syntax: LoadSyntax) -> Result<Query> {
        if syntax == LoadSyntax::SelectOption && !self.is_at_any(&["SELECT", "WITH"]) {
            let is_distinct = self.consume_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
            let items = self.parse_select_items()?;
            let from = vec![Table::LoadSource.into()];
            return Ok(QueryBody::from(Select {
                is_distinct,
                items,
                from,
                ..Select::default()
            })
            .into());
        }
        self.load_syntax = Some(syntax);
        let result = self.parse_query();
        self.load_syntax = None;
        result
    }

    /// Consumes the reference to a load's source files if it comes next, and records its arguments.
    #[inline(never)]
    pub(super) fn consume_load_source(&mut self) -> Result<bool> {
        let syntax = self.load_syntax;
        let source = match syntax {
            Some(LoadSyntax::CopyInto) if self.peek_string().is_some() => {
                self.parse_copy_source()?
            }
            Some(LoadSyntax::StreamingTable) if self.consume("STREAM") => {
                self.parse_stream_source()?
            }
            Some(LoadSyntax::SelectOption) if self.consume("__files") => {
                ParsedLoadSource::default()
            }
            _ => return Ok(false),
        };
        if self.load_source.is_some() {
            let error = Error::unsupported("reading a second source in a load's SELECT");
            return Err(self
                .locate_error(error)
                .with_hint("load each source with its own statement"));
        }
        self.load_source = Some(Rc::new(source));
        Ok(true)
    }

    fn parse_source_path(&mut self) -> Result<ParsedLoadSource> {
        let start = self.find_token_start();
        let source = LoadSource {
            path: self.parse_string()?,
            ..LoadSource::default()
        };
        Ok(ParsedLoadSource {
            source,
            path_span: start..self.previous_token_end(),
        })
    }

    fn parse_copy_source(&mut self) -> Result<ParsedLoadSource> {
        let mut parsed = self.parse_source_path()?;
        parsed.source.credential = self.parse_credential()?;
        Ok(parsed)
    }

    /// Parses `read_files('path', option => value, ...)`, which may be in parentheses.
    fn parse_stream_source(&mut self) -> Result<ParsedLoadSource> {
        let is_parenthesized = self.consume("(");
        self.expect("read_files")?;
        self.expect("(")?;
        let mut parsed = self.parse_source_path()?;
        while self.consume(",") {
            parsed.source.options.push(self.parse_option()?);
        }
        self.expect(if is_parenthesized { ") )" } else { ")" })?;
        Ok(parsed)
    }

    /// Parses `SCHEDULE ...` or `TRIGGER ON UPDATE ...` if it comes next.
    pub(super) fn parse_schedule(&mut self) -> Result<Option<Schedule>> {
        if self.consume("TRIGGER ON UPDATE") {
            let min_interval = self.parse_clause("AT MOST EVERY", Self::parse_schedule_interval)?;
            return Ok(Some(Schedule::OnUpdate { min_interval }));
        }
        if !self.consume("SCHEDULE") {
            return Ok(None);
        }
        self.consume("REFRESH");
        if self.consume("EVERY") {
            return Ok(Some(Schedule::Every(self.parse_schedule_interval()?)));
        }
        self.expect("CRON")?;
        let expression = self.parse_string()?;
        Ok(Some(Schedule::Cron {
            expression,
            time_zone: self.parse_clause("AT TIME ZONE", Self::parse_string)?,
        }))
    }

    fn parse_schedule_interval(&mut self) -> Result<Duration> {
        self.consume("INTERVAL");
        let mut interval = self.parse_option_value()?;
        if !interval.contains(char::is_alphabetic) && matches!(self.token, Token::Word(_)) {
            interval = format!("{interval} {}", self.parse_name()?);
        }
        match parse_duration(&interval) {
            Some(duration) if !duration.is_zero() && interval.contains(char::is_alphabetic) => {
                Ok(duration)
            }
            _ => Err(self.create_error(format!(
                "expected a duration such as 5 MINUTES, found `{interval:.60}`"
            ))),
        }
    }
}
