//! `silt load`: a single load, a dry run or a continuous load.

use std::io::Write;

use silt_session::load::{LoadMetrics, LoadRequest, StreamEvent};
use silt_session::{Result, StatementResult};

use crate::args::{LoadArgs, OutputFormat};
use crate::terminal::{SignalAction, format_load_summary};
use crate::{CliContext, output};

impl CliContext {
    /// Runs `silt load`.
    pub fn run_load_command(&mut self, args: LoadArgs) -> Result<()> {
        let is_continuous = args.watch || args.interval.is_some();
        let mut options = args.options.key_values;
        if let Some(format) = args.format {
            options.insert(0, ("format".to_owned(), format));
        }
        let request = LoadRequest {
            source: args.source,
            target: args.target,
            options,
            select: args.select,
            partition_by: args.partition_by,
        };
        let signal_action = if is_continuous {
            SignalAction::StopAfterBatch
        } else {
            SignalAction::Cancel
        };
        self.session.progress = self.terminal.begin_operation(signal_action);
        let mut prepared_load = self.session.prepare_load(&request, args.dry_run)?;
        if is_continuous {
            return prepared_load
                .run_stream(args.interval, &mut |event| self.handle_stream_event(event));
        }
        let result = if args.dry_run {
            prepared_load.explain_load()?
        } else {
            prepared_load.execute_load()?
        };
        self.print_result(result)
    }

    fn handle_stream_event(&self, event: StreamEvent) {
        self.terminal.finish_progress(None);
        match event {
            StreamEvent::Batch(report) => {
                if let Err(error) = self.print_batch(report) {
                    output::print_error(&error);
                }
            }
            StreamEvent::RetryableError(error, retry_delay) => {
                output::print_error(error);
                output::print_warning(&format!("retrying in {} s", retry_delay.as_secs()));
            }
            StreamEvent::Idle => {}
        }
    }

    /// Prints the warnings of a batch, and one line of counts if the batch contained any file.
    fn print_batch(&self, report: &LoadMetrics) -> Result<()> {
        let result = StatementResult::from_load_metrics(report.clone(), false)?;
        let has_files = report.loaded_file_count > 0 || !report.failed_files.is_empty();
        if has_files && self.output_format == OutputFormat::Json {
            return output::print_result(result, self.output_format);
        }
        for warning in &result.warnings {
            output::print_warning(warning);
        }
        if has_files {
            let timestamp = chrono::Utc::now().format("%Y-%m-%dT%H:%M:%SZ");
            let version_suffix = report
                .version
                .map(|version| format!(" as version {version}"))
                .unwrap_or_default();
            let line = format!(
                "{timestamp} {}{version_suffix}\n",
                format_load_summary(report)
            );
            // A closed stdout must not stop a continuous load.
            let _ = std::io::stdout().write_all(line.as_bytes());
        }
        Ok(())
    }
}
