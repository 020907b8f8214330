//! The status page. Its static assets contain no data: the script fetches that with the user's token.

mod backlog;
mod load_history;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{Uri, header};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use serde::Serialize;
use serde_json::{Value, json};
use silt_session::catalog::{AccessMode, Privilege, SecurableType};
use silt_session::sql::quote_name;
use silt_session::streaming::StreamingTable;
use silt_session::table::DeltaTable;
use silt_session::{Result, Session};

use crate::app::{AppState, AuthenticatedUser};
use crate::error::ApiError;
use crate::http::{build_json_response, parse_query};

const MAX_LISTED_FILES: usize = 100;
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                                       img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

/// A count of files, with the details of the first `MAX_LISTED_FILES`.
#[derive(Default, Serialize)]
struct FileList {
    count: usize,
    files: Vec<Value>,
}

impl FileList {
    /// Counts a file, and calls `serialize_file` only if the list is not full.
    fn add_file(&mut self, serialize_file: impl FnOnce() -> Result<Value>) -> Result<()> {
        self.count += 1;
        if self.files.len() < MAX_LISTED_FILES {
            self.files.push(serialize_file()?);
        }
        Ok(())
    }
}

/// Returns the routes of the status page and its data.
pub fn build_router() -> Router<Arc<AppState>> {
    Router::new()
        .route(
            "/",
            serve_asset("text/html; charset=utf-8", include_str!("page.html")),
        )
        .route(
            "/status/page.css",
            serve_asset("text/css; charset=utf-8", include_str!("page.css")),
        )
        .route(
            "/status/page.js",
            serve_asset("text/javascript; charset=utf-8", include_str!("page.js")),
        )
        .route("/status/tables", get(get_tables))
        .route("/status/tables/{name}/{view}", get(get_table_view))
}

fn serve_asset(content_type: &'static str, content: &'static str) -> MethodRouter<Arc<AppState>> {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
    ];
    get(move || async move { (headers, content) })
}

async fn get_tables(
    State(app): State<Arc<AppState>>,
    user: AuthenticatedUser,
) -> Result<Response, ApiError> {
    let session_app = app.clone();
    let tables = app
        .run_in_session(user, move |session| {
            list_readable_tables(&session_app, session)
        })
        .await?;
    Ok(build_json_response(tables))
}

fn list_readable_tables(app: &AppState, session: &Session) -> Result<Value> {
    let Session {
        catalog,
        principal: caller,
        ..
    } = session;
    let streaming_tables = session.list_streaming_tables()?;
    let mut tables = Vec::new();
    for table in catalog.list_securables(caller, SecurableType::Table, None)? {
        if catalog
            .require_privileges(
                caller,
                &[Privilege::Select],
                SecurableType::Table,
                &table.name,
            )
            .is_ok()
        {
            let schedule = streaming_tables
                .iter()
                .find(|stream| stream.name == table.name)
                .map(format_schedule);
            let last_error = app.streams.get_last_error(&table.name);
            tables.push(json!({"name": table.name, "schedule": schedule, "error": last_error}));
        }
    }
    Ok(json!({"user": caller.name(), "tables": tables}))
}

fn format_schedule(table: &StreamingTable) -> String {
    match &table.schedule {
        Some(schedule) => schedule.to_string(),
        None => "on request".into(),
    }
}

async fn get_table_view(
    State(app): State<Arc<AppState>>,
    user: AuthenticatedUser,
    Path((table_name, view_name)): Path<(String, String)>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let view = app.run_in_session(user, move |session| {
        let table = open_table(session, &table_name)?;
        Ok(match view_name.as_str() {
            "loads" => Some(load_history::summarize_loads(session, &table)?),
            "files" => {
                let search_term = parse_query(&uri).remove("name").unwrap_or_default();
                Some(load_history::search_files(session, &table, &search_term)?)
            }
            "source" => Some(backlog::serialize_backlog(session, &table_name, &table)?),
            _ => None,
        })
    });
    view.await?
        .map(build_json_response)
        .ok_or_else(ApiError::endpoint_not_found)
}

fn open_table(session: &Session, table_name: &str) -> Result<DeltaTable> {
    let quoted_name = table_name
        .split('.')
        .map(quote_name)
        .collect::<Vec<_>>()
        .join(".");
    session.open_table(&quoted_name, AccessMode::Read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_list_counts_files_beyond_its_limit() {
        let mut list = FileList::default();
        for file_index in 0..MAX_LISTED_FILES + 5 {
            list.add_file(|| Ok(json!(file_index))).unwrap();
        }
        assert_eq!(list.count, MAX_LISTED_FILES + 5);
        assert_eq!(list.files.last(), Some(&json!(MAX_LISTED_FILES - 1)));
    }
}
