//! The refresh schedule of a streaming table.

use std::fmt;
use std::time::Duration;

use silt_parser::ast;
use silt_types::Result;

use crate::cron::Cron;

/// When the server refreshes a streaming table.
#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// At a fixed interval.
    Every(Duration),
    /// At the times that match a Quartz cron expression.
    Cron(Cron),
    /// When source files arrive.
    OnUpdate { min_interval: Option<Duration> },
}

impl Schedule {
    pub(crate) fn from_clause(clause: &ast::Schedule) -> Result<Self> {
        Ok(match clause {
            ast::Schedule::Every(interval) => Self::Every(*interval),
            ast::Schedule::Cron {
                expression,
                time_zone,
            } => Self::Cron(Cron::parse(expression, time_zone.as_deref())?),
            ast::Schedule::OnUpdate { min_interval } => Self::OnUpdate {
                min_interval: *min_interval,
            },
        })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(interval) => write!(formatter, "every {}", format_interval(*interval)),
            Self::Cron(cron) => write!(formatter, "cron {cron}"),
            Self::OnUpdate { min_interval: None } => write!(formatter, "on update"),
            Self::OnUpdate {
                min_interval: Some(interval),
            } => {
                write!(formatter, "on update, every {}", format_interval(*interval))
            }
        }
    }
}

/// Formats `interval` in the largest unit that divides it, or else in seconds.
fn format_interval(interval: Duration) -> String {
    let units = [("d", 86_400), ("h", 3600), ("min", 60)];
    let largest_unit = units
        .into_iter()
        .find(|(_, seconds)| interval.as_millis().is_multiple_of(seconds * 1000));
    let (unit, unit_seconds) = largest_unit.unwrap_or(("s", 1));
    format!("{} {unit}", interval.as_secs_f64() / unit_seconds as f64)
}
