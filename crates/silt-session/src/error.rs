//! Error messages for logs and remote clients.

use silt_types::Error;

/// Returns the message of `error`, followed by its hint on a second line.
pub fn format_error(error: &Error) -> String {
    match error.hint() {
        Some(hint) => format!("{error}\nhint: {hint}"),
        None => error.to_string(),
    }
}
