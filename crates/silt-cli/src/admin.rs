//! `silt fs`, `silt token` and `silt notifications`.

use std::time::Duration;

use silt_session::catalog::{AccessMode, StatementCredential};
use silt_session::load::LoadOptions;
use silt_session::sql::{quote_name, quote_string};
use silt_session::{Error, ErrorClass, Result, Session, StatementResult, row};

use crate::CliContext;
use crate::args::{FsCommand, NotificationCommand, OptionArgs, TokenCommand};
use crate::terminal::SignalAction;

const MANAGE_QUEUES_ACTION: &str = "manage notification queues";

impl CliContext {
    /// Runs `operation` and prints its result. The audit log records `command_name` and the quoted `arguments`.
    fn run_audited(
        &mut self,
        command_name: &str,
        arguments: &[&str],
        operation: impl FnOnce(&mut Session) -> Result<StatementResult>,
    ) -> Result<()> {
        self.session.progress = self.terminal.begin_operation(SignalAction::Cancel);
        let mut audit_statement = command_name.to_owned();
        for argument in arguments {
            audit_statement += &format!(" {}", quote_string(argument));
        }
        let result = self
            .session
            .execute_with_audit(&audit_statement, operation)?;
        self.print_result(result)
    }

    /// Runs `silt fs`.
    pub fn run_fs_command(&mut self, command: FsCommand) -> Result<()> {
        match command {
            FsCommand::Ls { path } => self.run_audited("LIST", &[&path], |session| {
                session.execute_list(&path, &StatementCredential::default(), None)
            }),
            FsCommand::Cp {
                source,
                destination,
                recursive,
            } => self.run_audited("FS CP", &[&source, &destination], |session| {
                build_file_count_result(session.copy_files(&source, &destination, recursive)?)
            }),
            FsCommand::Rm { path, recursive } => self.run_audited("FS RM", &[&path], |session| {
                build_file_count_result(session.remove_files(&path, recursive)?)
            }),
        }
    }

    /// Runs `silt token`.
    pub fn run_token_command(&mut self, command: TokenCommand) -> Result<()> {
        match command {
            TokenCommand::Create { user, lifetime } => {
                let command_name = format!("CREATE TOKEN FOR {}", quote_name(&user));
                self.run_audited(&command_name, &[], |session| {
                    create_token(session, &user, lifetime)
                })
            }
            TokenCommand::List => {
                self.run_audited("SHOW TOKENS", &[], |session| list_tokens(session))
            }
            TokenCommand::Revoke { id_or_user } => {
                self.run_audited("REVOKE TOKEN", &[&id_or_user], |session| {
                    let revoked_count = session
                        .catalog
                        .revoke_tokens(&session.principal, &id_or_user)?;
                    StatementResult::from_rows("num_revoked BIGINT", [row![revoked_count as u64]])
                })
            }
        }
    }

    /// Runs `silt notifications`.
    pub fn run_notification_command(&mut self, command: NotificationCommand) -> Result<()> {
        match command {
            NotificationCommand::List { source, options } => {
                self.run_audited("SHOW NOTIFICATIONS", &[&source], |session| {
                    list_queues(session, &source, &options)
                })
            }
            NotificationCommand::Remove {
                source,
                stream_id,
                options,
            } => self.run_audited("REMOVE NOTIFICATIONS", &[&source], |session| {
                remove_queue(session, &source, &stream_id, &options)
            }),
        }
    }
}

fn build_file_count_result(file_count: u64) -> Result<StatementResult> {
    StatementResult::from_rows("num_files BIGINT", [row![file_count]])
}

fn create_token(
    session: &Session,
    user: &str,
    lifetime: Option<Duration>,
) -> Result<StatementResult> {
    let (token, secret) = session
        .catalog
        .create_token(&session.principal, user, lifetime)?;
    StatementResult::from_rows(
        "token STRING, id STRING, user STRING, expires_at TIMESTAMP",
        [row![secret, token.id, token.principal, token.expires_at]],
    )
}

fn list_tokens(session: &Session) -> Result<StatementResult> {
    let tokens = session.catalog.list_tokens(&session.principal)?;
    let rows = tokens.into_iter().map(|token| {
        row![
            token.id,
            token.principal,
            token.created_at,
            token.expires_at
        ]
    });
    StatementResult::from_rows(
        "id STRING, user STRING, created_at TIMESTAMP, expires_at TIMESTAMP",
        rows,
    )
}

fn list_queues(
    session: &Session,
    source: &str,
    option_args: &OptionArgs,
) -> Result<StatementResult> {
    session.principal.require_admin(MANAGE_QUEUES_ACTION)?;
    let authorized =
        session.authorize_path(source, AccessMode::Read, &StatementCredential::default())?;
    let options = parse_stream_options(option_args)?;
    let subscriptions = silt_session::storage::list_subscriptions(
        &authorized.location,
        &authorized.storage_options,
        &options.notification_options,
    )?;
    let rows = subscriptions.into_iter().map(|subscription| {
        row![
            subscription.stream_id,
            subscription.path,
            subscription.queue
        ]
    });
    StatementResult::from_rows("stream_id STRING, path STRING, queue STRING", rows)
}

fn remove_queue(
    session: &Session,
    source: &str,
    stream_id: &str,
    option_args: &OptionArgs,
) -> Result<StatementResult> {
    session.principal.require_admin(MANAGE_QUEUES_ACTION)?;
    let authorized =
        session.authorize_path(source, AccessMode::Read, &StatementCredential::default())?;
    let options = parse_stream_options(option_args)?;
    let is_removed = silt_session::storage::remove_subscription(
        &authorized.location,
        &authorized.storage_options,
        stream_id,
        &options.notification_options,
    )?;
    if !is_removed {
        return Err(Error::new(
            ErrorClass::ObjectNotFound,
            format!("no notification queue has the stream id `{stream_id}`"),
        ));
    }
    Ok(StatementResult::empty())
}

fn parse_stream_options(option_args: &OptionArgs) -> Result<LoadOptions> {
    let mut options = LoadOptions::default();
    for (name, value) in &option_args.key_values {
        options.set_stream_option(name, value)?;
    }
    Ok(options)
}
