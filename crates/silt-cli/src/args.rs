//! The command-line arguments. Their doc comments are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

const MAIN_HELP_FOOTER: &str = "\
Examples:
  silt load landing/ lake/orders
  silt load s3://bucket/in main.raw.events --format json -o schemaHints='ts TIMESTAMP' --watch
  silt sql \"COPY INTO orders FROM 'landing' FILEFORMAT = CSV\"
  silt sql \"SELECT * FROM load_history('lake/orders')\"

SILT_HOME is the directory of the catalog and its managed tables. SILT_THREADS limits the worker threads.
Exit status: 0 on success, 1 on failure, 2 on a usage error.";

const LOAD_HELP_FOOTER: &str = "\
Examples:
  silt load landing/ lake/orders
  silt load 'in/*.csv.gz' orders -o sep=';' -o dateFormat=dd.MM.yyyy
  silt load landing/ orders --select '*, _metadata.file_name AS file' --watch";

const SQL_HELP_FOOTER: &str = "\
Examples:
  silt sql \"CREATE TABLE orders (id BIGINT, total DECIMAL(10,2))\"
  silt sql \"COPY INTO orders FROM 'landing' FILEFORMAT = CSV\"
  silt sql -f nightly.sql";

const SERVE_HELP_FOOTER: &str = "\
Examples:
  silt token create ana
  silt serve --port 8080
  silt serve --host 0.0.0.0 --port 8443 --tls-cert chain.pem --tls-key key.pem";

/// Loads files into Delta Lake tables, each file exactly once.
#[derive(Parser)]
#[command(name = "silt", bin_name = "silt", version, after_help = MAIN_HELP_FOOTER)]
pub struct Cli {
    /// The output format of results
    #[arg(
        long = "output",
        global = true,
        value_enum,
        value_name = "FORMAT",
        default_value = "table"
    )]
    pub output_format: OutputFormat,
    /// Run with this user's privileges instead of the admin's
    #[arg(long = "as", global = true, value_name = "USER")]
    pub user: Option<String>,
    /// The executor of a load's tasks; see docs/scaling.md
    #[arg(long, global = true, value_enum, default_value = "local")]
    pub executor: ExecutorKind,
    #[command(subcommand)]
    pub command: Command,
}

/// The values of `--output`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    /// Aligned columns
    Table,
    /// One JSON object per row
    Json,
    /// CSV with a header
    Csv,
}

/// The values of `--executor`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ExecutorKind {
    /// Threads in this process
    Local,
    /// The Ray cluster at RAY_ADDRESS, or the one that this host belongs to
    Ray,
}

/// The subcommands of `silt`.
#[derive(Subcommand)]
pub enum Command {
    /// Load the new files in SOURCE into TARGET, creating the table if it does not exist
    #[command(after_help = LOAD_HELP_FOOTER)]
    Load(LoadArgs),
    /// Run SQL from the argument, a file, standard input or an interactive prompt
    #[command(after_help = SQL_HELP_FOOTER)]
    Sql {
        /// SQL statements, separated by semicolons
        #[arg(allow_hyphen_values = true, value_parser = parse_script)]
        script: Option<String>,
        /// Read the script from this file
        #[arg(short, long, conflicts_with = "script")]
        file: Option<PathBuf>,
    },
    /// Serve Databricks' SQL and Files APIs and a status page, and refresh streaming tables on their schedules
    #[command(after_help = SERVE_HELP_FOOTER)]
    Serve(crate::serve::ServeArgs),
    /// List, copy and remove files in volumes, local directories and object stores
    #[command(subcommand)]
    Fs(FsCommand),
    /// Create, list and revoke the server's access tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// List and remove the notification queues that streams have created
    #[command(subcommand)]
    Notifications(NotificationCommand),
}

/// The arguments of `silt load`.
#[derive(Args)]
pub struct LoadArgs {
    /// A directory, file, glob or URL
    pub source: String,
    /// A table name, or a table path, which must contain a `/`
    pub target: String,
    /// csv, json, parquet, avro, orc, xml, text or binaryFile [default: inferred from the file extensions]
    #[arg(long)]
    pub format: Option<String>,
    #[command(flatten)]
    pub options: OptionArgs,
    /// A SQL select list that transforms each row
    #[arg(long, value_name = "LIST")]
    pub select: Option<String>,
    /// The partition columns of a new table
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub partition_by: Vec<String>,
    /// Print the action for each file, and write nothing
    #[arg(long, conflicts_with_all = ["watch", "interval"])]
    pub dry_run: bool,
    /// Load new files continuously, until SIGTERM or Ctrl-C
    #[arg(long)]
    pub watch: bool,
    /// Load continuously at this trigger interval, such as '30 seconds'
    #[arg(long, value_parser = parse_duration)]
    pub interval: Option<Duration>,
}

/// The repeatable `-o KEY=VALUE` argument.
#[derive(Args)]
pub struct OptionArgs {
    /// A reader or Auto Loader option; see docs/options.md
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = parse_key_value)]
    pub key_values: Vec<(String, String)>,
}

/// The subcommands of `silt fs`.
#[derive(Subcommand)]
pub enum FsCommand {
    /// List the entries of a directory
    Ls {
        /// A path or URL
        path: String,
    },
    /// Copy a file, or with -r the files in a directory
    Cp {
        /// The path or URL to copy from
        source: String,
        /// The path or URL to copy to
        destination: String,
        /// Copy a directory recursively
        #[arg(short, long)]
        recursive: bool,
    },
    /// Remove a file, or with -r the files in a directory
    Rm {
        /// A path or URL
        path: String,
        /// Remove the files in a directory recursively
        #[arg(short, long)]
        recursive: bool,
    },
}

/// The subcommands of `silt token`.
#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token for a user. Its secret is printed only once
    Create {
        /// The user that the token authenticates
        #[arg(id = "name")]
        user: String,
        /// The time until the token expires, such as '90 days' [default: no expiration]
        #[arg(long, visible_alias = "expires", value_parser = parse_duration)]
        lifetime: Option<Duration>,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke one token, or all tokens of a user
    #[command(visible_alias = "remove")]
    Revoke {
        /// A token id or a user name
        id_or_user: String,
    },
}

/// The subcommands of `silt notifications`.
#[derive(Subcommand)]
pub enum NotificationCommand {
    /// List the queues of the bucket or storage account of SOURCE
    List {
        /// A stream's source path or URL
        source: String,
        #[command(flatten)]
        options: OptionArgs,
    },
    /// Remove one stream's queue and subscription
    Remove {
        /// The stream's source path or URL
        source: String,
        /// The id that `silt notifications list` prints
        stream_id: String,
        #[command(flatten)]
        options: OptionArgs,
    },
}

/// Rejects a misspelled flag. A script that starts with a `--` comment differs from one by containing whitespace.
fn parse_script(argument: &str) -> Result<String, String> {
    if argument.starts_with('-') && !argument.contains(char::is_whitespace) {
        return Err("unknown flag".into());
    }
    Ok(argument.to_owned())
}

fn parse_key_value(argument: &str) -> Result<(String, String), String> {
    let (key, value) = argument.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// A number without a unit is in seconds.
fn parse_duration(argument: &str) -> Result<Duration, String> {
    silt_session::types::parse_duration(argument)
        .or_else(|| silt_session::types::parse_duration(&format!("{argument}s")))
        .ok_or_else(|| "expected a duration such as '30 seconds' or '5m'".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_a_leading_comment_from_an_unknown_flag() {
        assert!(parse_script("-- comment\nSELECT 1").is_ok());
        assert!(parse_script("--fiel").is_err());
    }

    #[test]
    fn splits_option_at_first_equals_sign_and_trims_only_the_key() {
        assert_eq!(
            parse_key_value(" sep = =").unwrap(),
            ("sep".to_owned(), " =".to_owned())
        );
        assert!(parse_key_value("header").is_err());
    }

    #[test]
    fn duration_unit_defaults_to_seconds() {
        for (argument, expected_seconds) in [("30", 30), ("30 seconds", 30), ("5m", 300)] {
            assert_eq!(
                parse_duration(argument),
                Ok(Duration::from_secs(expected_seconds)),
                "{argument}"
            );
        }
        assert!(parse_duration("soon").is_err());
    }

    #[test]
    fn global_user_is_independent_of_the_token_user() {
        let cli = Cli::try_parse_from(["silt", "token", "create", "ana", "--as", "bob"]).unwrap();
        assert_eq!(cli.user.as_deref(), Some("bob"));
        assert!(
            matches!(cli.command, Command::Token(TokenCommand::Create { user, .. }) if user == "ana")
        );
    }

    #[test]
    fn rejects_conflicting_arguments() {
        for arguments in [
            &["silt", "load", "in", "t", "--dry-run", "--watch"][..],
            &["silt", "load", "in", "t", "--dry-run", "--interval", "5"],
            &["silt", "sql", "SELECT 1", "--file", "a.sql"],
        ] {
            let error_kind = Cli::try_parse_from(arguments)
                .err()
                .map(|error| error.kind());
            assert_eq!(
                error_kind,
                Some(clap::error::ErrorKind::ArgumentConflict),
                "{arguments:?}"
            );
        }
    }
}
