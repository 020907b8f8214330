//! The progress bar and signal handling.

use std::io::IsTerminal;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use silt_session::load::LoadMetrics;
use silt_session::{StatementHandle, lock};

/// A load that finishes within this delay shows no progress bar.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(300);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_BAR_TEMPLATE: &str =
    "{bar:30} {msg} files, {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

/// The effect of the first SIGINT or SIGTERM. A second signal terminates the process, which is equally safe.
#[derive(Clone, Copy, Default)]
pub enum SignalAction {
    /// Abort the operation without committing.
    #[default]
    Cancel,
    /// Commit the current batch, then stop.
    StopAfterBatch,
}

/// Displays the progress of the current operation, and forwards signals to it.
#[derive(Clone, Default)]
pub struct Terminal {
    state: Arc<Mutex<TerminalState>>,
}

#[derive(Default)]
struct TerminalState {
    progress: Arc<StatementHandle>,
    signal_action: SignalAction,
    /// `None` before the first operation.
    start_time: Option<Instant>,
    progress_bar: Option<ProgressBar>,
}

impl Terminal {
    /// Starts the signal handler thread and, if stderr is a terminal, the thread that draws the progress bar.
    pub fn start() -> Self {
        let terminal = Self::default();
        if let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) {
            let state = terminal.state.clone();
            std::thread::spawn(move || {
                for signal in &mut signals {
                    lock(&state).handle_signal(signal);
                }
            });
        }
        if std::io::stderr().is_terminal() {
            let state = terminal.state.clone();
            std::thread::spawn(move || {
                loop {
                    std::thread::sleep(REDRAW_INTERVAL);
                    lock(&state).draw_progress_bar();
                }
            });
        }
        terminal
    }

    /// Makes a new operation the current one, and returns the `StatementHandle` that it must update.
    pub fn begin_operation(&self, signal_action: SignalAction) -> Arc<StatementHandle> {
        let progress = Arc::<StatementHandle>::default();
        let start_time = Some(Instant::now());
        *lock(&self.state) = TerminalState {
            progress: progress.clone(),
            signal_action,
            start_time,
            progress_bar: None,
        };
        progress
    }

    /// Removes the progress bar and restarts the timer. Prints a summary of `report` if stderr is a terminal.
    pub fn finish_progress(&self, report: Option<&LoadMetrics>) {
        let mut state = lock(&self.state);
        state.progress.counters.total_bytes.store(0, Relaxed);
        if let Some(progress_bar) = state.progress_bar.take() {
            progress_bar.finish_and_clear();
        }
        let elapsed_seconds = state
            .start_time
            .map_or(0.0, |start_time| start_time.elapsed().as_secs_f64());
        state.start_time = Some(Instant::now());
        if let Some(report) = report
            && report.loaded_file_count > 0
            && std::io::stderr().is_terminal()
        {
            let bytes_per_second = HumanBytes((report.byte_count as f64 / elapsed_seconds) as u64);
            eprintln!(
                "{} in {elapsed_seconds:.2} s, {bytes_per_second}/s",
                format_load_summary(report)
            );
        }
    }
}

/// Formats the row, file and byte counts of a load.
pub fn format_load_summary(report: &LoadMetrics) -> String {
    format!(
        "loaded {} row(s) from {} file(s) of {}",
        HumanCount(report.row_count),
        HumanCount(report.loaded_file_count),
        HumanBytes(report.byte_count)
    )
}

impl TerminalState {
    fn handle_signal(&self, signal: i32) {
        if self.start_time.is_none() || self.progress.cancellation.is_stopping() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            return;
        }
        match self.signal_action {
            SignalAction::Cancel => self.progress.cancellation.cancel(),
            SignalAction::StopAfterBatch => self.progress.cancellation.request_stop(),
        }
    }

    fn draw_progress_bar(&mut self) {
        let progress = &self.progress;
        let total_bytes = progress.counters.total_bytes.load(Relaxed);
        if total_bytes == 0
            || self
                .start_time
                .is_none_or(|start_time| start_time.elapsed() <= PROGRESS_BAR_DELAY)
        {
            return;
        }
        let progress_bar = self
            .progress_bar
            .get_or_insert_with(|| create_progress_bar(total_bytes));
        progress_bar.set_length(total_bytes);
        progress_bar.set_message(format!(
            "{}/{}",
            progress.counters.files_read.load(Relaxed),
            progress.counters.total_files.load(Relaxed)
        ));
        progress_bar.set_position(progress.counters.bytes_read.load(Relaxed).min(total_bytes));
    }
}

fn create_progress_bar(total_bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(PROGRESS_BAR_TEMPLATE)
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total_bytes).with_style(style)
}
