//! The `silt` command, a frontend to a session.

#![forbid(unsafe_code)]

mod admin;
mod args;
mod load;
mod output;
mod serve;
mod sql;
mod terminal;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use silt_session::cluster::ClusterScheduler;
use silt_session::{Error, ErrorClass, Result, Session, StatementResult, catch_panic};

use args::{Cli, Command, ExecutorKind, OutputFormat};
use terminal::Terminal;

const EXIT_SUCCESS: u8 = 0;
const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE_ERROR: u8 = 2;

/// The state that every subcommand uses.
struct CliContext {
    session: Session,
    terminal: Terminal,
    output_format: OutputFormat,
}

/// Connects to a Ray cluster.
type RayConnector<'a> = &'a dyn Fn() -> Result<Arc<dyn ClusterScheduler>>;

/// Runs the command line `args` without Ray support, and returns the exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    run_with_ray_connector(args, &|| {
        Err(
            Error::unsupported("`--executor ray` in the native binary").with_hint(
                "use the `silt` command of the Python package: pip install 'silt-loader[ray]'",
            ),
        )
    })
}

/// Runs the command line `args`, and returns the exit status. `--executor ray` calls `connect_to_ray`.
pub fn run_with_ray_connector(
    args: impl IntoIterator<Item = OsString>,
    connect_to_ray: RayConnector,
) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            return if error.print().is_ok() {
                error.exit_code() as u8
            } else {
                EXIT_USAGE_ERROR
            };
        }
    };
    suppress_panic_messages();
    match catch_panic(ErrorClass::Internal, || run_command(cli, connect_to_ray)) {
        Ok(()) => EXIT_SUCCESS,
        Err(error) => {
            output::print_error(&error);
            EXIT_FAILURE
        }
    }
}

/// Disables the default panic message unless `SILT_DEBUG` is set. Callers report a panic as an internal error.
pub fn suppress_panic_messages() {
    if std::env::var_os("SILT_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

/// Returns `SILT_HOME`, or by default `silt` in the user's data directory.
pub fn get_home_directory() -> Result<PathBuf> {
    if let Some(home_directory) = std::env::var_os("SILT_HOME")
        && !home_directory.is_empty()
    {
        return Ok(home_directory.into());
    }
    match dirs::data_dir() {
        Some(data_directory) => Ok(data_directory.join("silt")),
        None => Err(Error::new(
            ErrorClass::CatalogError,
            "cannot determine the user's data directory",
        )
        .with_hint("set SILT_HOME")),
    }
}

fn run_command(cli: Cli, connect_to_ray: RayConnector) -> Result<()> {
    // Ray installs its own signal handlers, so connect before `Terminal::start` installs silt's.
    let executor = match cli.executor {
        ExecutorKind::Local => None,
        ExecutorKind::Ray => Some(connect_to_ray()?),
    };
    let mut session = Session::open(&get_home_directory()?, cli.user.as_deref())?;
    session.executor = executor;
    let mut context = CliContext {
        session,
        terminal: Terminal::start(),
        output_format: cli.output_format,
    };
    let result = match cli.command {
        Command::Load(args) => context.run_load_command(args),
        Command::Sql { script, file } => context.run_sql_command(script, file),
        Command::Serve(args) => context.run_serve_command(args),
        Command::Fs(command) => context.run_fs_command(command),
        Command::Token(command) => context.run_token_command(command),
        Command::Notifications(command) => context.run_notification_command(command),
    };
    context.terminal.finish_progress(None);
    result
}

impl CliContext {
    /// Prints `result`, then returns its failure if it has one.
    fn print_result(&self, result: StatementResult) -> Result<()> {
        let failure = result.failure.clone();
        self.terminal.finish_progress(result.load_metrics.as_ref());
        output::print_result(result, self.output_format)?;
        failure.map_or(Ok(()), Err)
    }
}
