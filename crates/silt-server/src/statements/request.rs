//! The JSON body of a request to execute a statement.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use silt_session::limits;
use silt_session::sql::{Parameter, quote_name};

use crate::error::ApiError;

/// A request to execute a statement. An unknown field is rejected, because ignoring it could change the result.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExecuteRequest {
    pub statement: String,
    catalog: Option<String>,
    schema: Option<String>,
    wait_timeout: Option<String>,
    #[serde(default)]
    pub on_wait_timeout: TimeoutAction,
    #[serde(default)]
    pub disposition: Disposition,
    #[serde(default)]
    pub format: ResultFormat,
    #[serde(default)]
    parameters: Vec<RequestParameter>,
    pub row_limit: Option<usize>,
    pub byte_limit: Option<usize>,
    #[serde(default, rename = "warehouse_id")]
    _warehouse_id: serde::de::IgnoredAny,
    #[serde(default, rename = "query_tags")]
    _query_tags: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestParameter {
    name: String,
    value: Option<String>,
    #[serde(rename = "type")]
    sql_type: Option<String>,
}

/// What happens to a statement that is unfinished when `wait_timeout` elapses.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TimeoutAction {
    #[default]
    Continue,
    Cancel,
}

/// Whether a response contains the rows or links to them.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Disposition {
    #[default]
    Inline,
    ExternalLinks,
}

/// The encoding of a result chunk.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ResultFormat {
    #[default]
    JsonArray,
    ArrowStream,
    Csv,
}

impl ExecuteRequest {
    /// Deserializes `body`, and validates `statement` and the combination of `format` and `disposition`.
    pub fn parse(body: &[u8]) -> Result<Self, ApiError> {
        let request: Self = serde_json::from_slice(body).map_err(ApiError::invalid_parameter)?;
        if request.statement.len() > limits::MAX_STATEMENT_BYTES {
            return Err(limits::create_statement_size_error().into());
        }
        if request.statement.trim().is_empty() {
            return Err(ApiError::invalid_parameter("`statement` is empty"));
        }
        if request.disposition == Disposition::Inline && request.format != ResultFormat::JsonArray {
            let message =
                "`format` ARROW_STREAM or CSV requires `disposition` EXTERNAL_LINKS, not INLINE";
            return Err(ApiError::invalid_parameter(message));
        }
        Ok(request)
    }

    /// Returns `wait_timeout`, which defaults to 10 seconds.
    pub fn parse_wait_timeout(&self) -> Result<Duration, ApiError> {
        let value = self.wait_timeout.as_deref().unwrap_or("10s");
        match value.strip_suffix('s').map(str::parse) {
            Some(Ok(seconds @ (0 | 5..=50))) => Ok(Duration::from_secs(seconds)),
            _ => Err(ApiError::invalid_parameter(format!(
                "`wait_timeout` must be 0s, or from 5s to 50s, not `{value:.200}`"
            ))),
        }
    }

    /// Returns the USE statements that select `catalog` and `schema`.
    pub fn build_use_statements(&self) -> String {
        let mut script = String::new();
        if let Some(catalog) = &self.catalog {
            script += &format!("USE CATALOG {};", quote_name(catalog));
        }
        if let Some(schema) = &self.schema {
            script += &format!("USE SCHEMA {};", quote_name(schema));
        }
        script
    }

    /// Returns the values of the statement's named parameters.
    pub fn to_sql_parameters(&self) -> Vec<Parameter> {
        self.parameters
            .iter()
            .map(|parameter| Parameter {
                name: parameter.name.clone(),
                value: parameter.value.clone(),
                ty: parameter.sql_type.clone(),
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_request(body: Value) -> Result<ExecuteRequest, ApiError> {
        ExecuteRequest::parse(body.to_string().as_bytes())
    }

    #[test]
    fn rejects_invalid_requests() {
        for body in [
            json!({}),
            json!({"statement": " \n"}),
            json!({"statement": "SELECT 1", "rows": 1}),
            json!({"statement": "SELECT 1", "format": "CSV"}),
            json!({"statement": "SELECT 1", "parameters": [{"name": "a", "values": []}]}),
        ] {
            assert!(parse_request(body.clone()).is_err(), "{body}");
        }
    }

    #[test]
    fn wait_timeout_is_zero_or_from_5_to_50_seconds() {
        for (value, expected_seconds) in [
            (None, Some(10)),
            (Some("0s"), Some(0)),
            (Some("4s"), None),
            (Some("5s"), Some(5)),
            (Some("50s"), Some(50)),
            (Some("51s"), None),
            (Some("10"), None),
        ] {
            let request =
                parse_request(json!({"statement": "SELECT 1", "wait_timeout": value})).unwrap();
            assert_eq!(
                request.parse_wait_timeout().ok(),
                expected_seconds.map(Duration::from_secs),
                "{value:?}"
            );
        }
    }

    #[test]
    fn quotes_catalog_and_schema_names() {
        let request =
            parse_request(json!({"statement": "SELECT 1", "catalog": "a;b", "schema": "c`d"}))
                .unwrap();
        assert_eq!(
            request.build_use_statements(),
            "USE CATALOG `a;b`;USE SCHEMA `c``d`;"
        );
    }
}
