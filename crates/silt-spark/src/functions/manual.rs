//! Generates the function reference from the registry.

use super::signature::TYPE_VARIABLE_LEGEND;
use super::{Function, FunctionBody, SECTIONS};

/// Returns the content of `docs/functions.md`.
pub fn generate_manual() -> String {
    let mut page = include_str!("manual.md").replace("{legend}", TYPE_VARIABLE_LEGEND);
    for (title, lists) in SECTIONS {
        page += &format!("\n## {title}\n\n| function | result |\n|---|---|\n");
        page.extend(lists.iter().copied().flatten().filter_map(format_table_row));
    }
    page
}

/// Returns `None` for an undocumented function.
fn format_table_row(function: &Function) -> Option<String> {
    let (name, aliases) = function
        .names
        .split_once(", ")
        .unwrap_or((function.names, ""));
    let (usage, mut description) = match function.body {
        FunctionBody::Try(base_function) => (
            format!("`{name}(…)`"),
            format!("Like `{base_function}`, but NULL instead of an error."),
        ),
        _ if function.doc.is_empty() => return None,
        _ => (function.format_usage(name), function.doc.to_owned()),
    };
    if !aliases.is_empty() {
        description += &format!(" Also `{}`.", aliases.replace(", ", "`, `"));
    }
    Some(format!(
        "| {} | {} |\n",
        usage.replace('|', "\\|"),
        description.replace('|', "\\|")
    ))
}
