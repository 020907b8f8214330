//! `silt sql`: scripts and the interactive prompt.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use silt_session::{Error, ErrorClass, Result, limits};

use crate::terminal::SignalAction;
use crate::{CliContext, output};

impl CliContext {
    /// Runs `script`, or the file at `script_path`, or stdin. Starts the prompt if stdin is a terminal.
    pub fn run_sql_command(
        &mut self,
        script: Option<String>,
        script_path: Option<PathBuf>,
    ) -> Result<()> {
        let script = match (script, script_path) {
            (Some(script), _) => script,
            (None, Some(path)) => {
                read_script_file(&path).map_err(|error| error.with_file(&path.to_string_lossy()))?
            }
            (None, None) if std::io::stdin().is_terminal() => return self.run_prompt(),
            (None, None) => read_script(std::io::stdin())?,
        };
        self.run_script(&script)
    }

    fn run_script(&mut self, script: &str) -> Result<()> {
        self.session.progress = self.terminal.begin_operation(SignalAction::Cancel);
        self.session.execute_script(script, &[], &mut |result| {
            self.terminal.finish_progress(result.load_metrics.as_ref());
            output::print_result(result, self.output_format)
        })
    }

    fn run_prompt(&mut self) -> Result<()> {
        let mut editor = DefaultEditor::new().map_err(create_terminal_error)?;
        let history_path = self.session.catalog.home().join("history");
        // The file does not exist on first use.
        let _ = editor.load_history(&history_path);
        eprintln!(
            "silt {}. End a statement with `;`. Press Ctrl-D to exit.",
            env!("CARGO_PKG_VERSION")
        );
        let mut input_buffer = String::new();
        loop {
            match editor.readline(if input_buffer.is_empty() {
                "silt> "
            } else {
                "   -> "
            }) {
                Ok(line) if input_buffer.is_empty() && is_exit_command(&line) => return Ok(()),
                Ok(line) => input_buffer += &(line + "\n"),
                Err(ReadlineError::Interrupted) => input_buffer.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(cause) => return Err(create_terminal_error(cause)),
            }
            if silt_session::sql::is_script_complete(&input_buffer) {
                let script = std::mem::take(&mut input_buffer);
                self.append_to_history(&mut editor, &history_path, &script);
                let result = self.run_script(&script);
                self.terminal.finish_progress(None);
                if let Err(error) = result {
                    output::print_error(&error);
                }
            }
        }
    }

    /// Skips a `script` that contains a secret. The history is optional, so write errors are ignored.
    fn append_to_history(&self, editor: &mut DefaultEditor, history_path: &Path, script: &str) {
        let has_secret = silt_session::sql::redact_secrets(script).contains("***");
        if !has_secret
            && editor.add_history_entry(script.trim_end()).is_ok()
            && std::fs::create_dir_all(self.session.catalog.home()).is_ok()
        {
            let _ = editor.save_history(history_path);
        }
    }
}

fn is_exit_command(line: &str) -> bool {
    matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | "\\q")
}

fn create_terminal_error(cause: ReadlineError) -> Error {
    Error::new(
        ErrorClass::Io,
        format!("cannot read from the terminal: {cause}"),
    )
}

fn read_script_file(path: &Path) -> Result<String> {
    read_script(
        std::fs::File::open(path).map_err(|cause| Error::new(ErrorClass::PathNotFound, cause))?,
    )
}

/// Decodes the script as UTF-8, or as the encoding that its byte order mark specifies.
fn read_script(reader: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    reader
        .take(limits::MAX_STATEMENT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Error::new(ErrorClass::Io, cause))?;
    if bytes.len() > limits::MAX_STATEMENT_BYTES {
        return Err(limits::create_statement_size_error());
    }
    let (script, _, has_decoding_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_decoding_errors {
        return Err(
            Error::new(ErrorClass::Syntax, "the script's encoding is not UTF-8")
                .with_hint("save it as UTF-8"),
        );
    }
    Ok(script.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_script_by_its_byte_order_mark() {
        for bytes in [&b"1;"[..], b"\xEF\xBB\xBF1;", b"\xFF\xFE1\0;\0"] {
            assert_eq!(read_script(bytes).unwrap(), "1;", "{bytes:?}");
        }
    }

    #[test]
    fn rejects_invalid_utf8_and_oversized_scripts() {
        assert_eq!(
            read_script(&b"SELECT '\xE6'"[..]).unwrap_err().class(),
            ErrorClass::Syntax
        );
        assert_eq!(
            read_script(std::io::repeat(0xFF)).unwrap_err().class(),
            ErrorClass::LimitExceeded
        );
    }

    #[test]
    fn recognizes_exit_commands() {
        for line in ["exit", " quit; ", "\\q"] {
            assert!(is_exit_command(line), "{line}");
        }
        assert!(!is_exit_command("SELECT exit;"));
    }
}
