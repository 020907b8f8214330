//! The declaration, lookup and parsing of options.

use silt_types::{Error, ErrorClass, Result, find_nearest_name, render};

use crate::Format;

/// The declaration of an option that is stored in a `T`.
pub struct OptionSpec<T> {
    /// The primary name, followed by its aliases. Names are case-insensitive.
    pub names: &'static [&'static str],
    /// The formats that the option applies to, or empty for all formats.
    pub formats: &'static [Format],
    /// The default value in Markdown, for the manual.
    pub default: &'static str,
    /// The description in Markdown, for the manual.
    pub doc: &'static str,
    /// The effect of setting the option.
    pub handling: OptionHandling<T>,
}

/// The effect of setting an option.
pub enum OptionHandling<T> {
    /// Parses and stores the value. The error describes the expected values.
    Set(fn(&mut T, &str) -> Result<(), String>),
    /// The option cannot change the result, so it is accepted with a warning.
    Ignored,
    /// The option would change the result but is not implemented, so it is rejected. `doc` is the hint.
    Unsupported,
}

impl<T> OptionSpec<T> {
    /// Returns the option in `specs` that has the name or alias `name`.
    pub fn find(specs: &'static [Self], name: &str) -> Option<&'static Self> {
        specs.iter().find(|spec| {
            spec.names
                .iter()
                .any(|spec_name| spec_name.eq_ignore_ascii_case(name))
        })
    }

    /// Returns the declared name of the option that the user called `given_name`.
    ///
    /// The names of an option that is set are aliases. The other entries each list several unrelated options.
    pub fn get_declared_name(&self, given_name: &str) -> &'static str {
        match self
            .names
            .iter()
            .find(|name| name.eq_ignore_ascii_case(given_name))
        {
            Some(name) if !matches!(self.handling, OptionHandling::Set(_)) => name,
            _ => self.names[0],
        }
    }

    /// Sets the option `given_name` to `value` in `options`. Returns a warning if the option has no effect.
    pub fn apply(
        &self,
        options: &mut T,
        format: Option<Format>,
        given_name: &str,
        value: &str,
    ) -> Result<Option<String>> {
        let name = self.get_declared_name(given_name);
        if let Some(format) = format
            && !self.formats.is_empty()
            && !self.formats.contains(&format)
        {
            return Ok(Some(format!(
                "the option `{name}` does not apply to {}",
                format.name()
            )));
        }
        match self.handling {
            OptionHandling::Set(set_value) => {
                set_value(options, value)
                    .map_err(|reason| create_invalid_value_error(name, value, &reason))?;
                Ok(None)
            }
            OptionHandling::Ignored => {
                Ok(Some(format!("the option `{name}` has no effect in silt")))
            }
            OptionHandling::Unsupported => {
                Err(Error::unsupported(format!("the option `{name}`")).with_hint(self.doc))
            }
        }
    }

    fn format_markdown_row(&self) -> String {
        let names = self
            .names
            .iter()
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .join(", ");
        let formats = if self.formats.is_empty() {
            "all".into()
        } else {
            self.formats
                .iter()
                .map(|format| format.name())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let prefix = match self.handling {
            OptionHandling::Set(_) => "",
            OptionHandling::Ignored => "No effect. ",
            OptionHandling::Unsupported => "Unsupported: ",
        };
        format!(
            "| {names} | {formats} | {} | {prefix}{} |\n",
            self.default,
            self.doc.replace('|', "\\|")
        )
    }
}

/// Creates the error for an invalid `value` of the option `name`. `reason` describes the expected values.
pub fn create_invalid_value_error(name: &str, value: &str, reason: &str) -> Error {
    Error::new(
        ErrorClass::InvalidOption,
        format!(
            "the option `{name}` cannot be {}: {reason}",
            render::format_excerpt(value)
        ),
    )
}

/// Creates the error for the unknown option `name`, with the nearest of `known_names` as a suggestion.
pub fn create_unknown_option_error<'a>(
    name: &str,
    known_names: impl IntoIterator<Item = &'a str>,
) -> Error {
    let hint = match find_nearest_name(name, known_names) {
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => "docs/options.md lists the options".into(),
    };
    Error::new(
        ErrorClass::UnknownOption,
        format!("unknown option `{name:.100}`"),
    )
    .with_hint(hint)
}

/// Parses `true` or `false`, ignoring case and surrounding whitespace.
pub fn parse_boolean(value: &str) -> Result<bool, String> {
    parse_choice(value, &[("true", true), ("false", false)])
}

/// Parses a non-negative integer.
pub fn parse_usize(value: &str) -> Result<usize, String> {
    value
        .trim()
        .parse()
        .map_err(|_| "expected a non-negative integer".into())
}

/// Returns the entry of `choices` that `value` names, ignoring case and surrounding whitespace.
pub fn parse_choice<V: Copy>(value: &str, choices: &[(&str, V)]) -> Result<V, String> {
    match choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(value.trim()))
    {
        Some(&(_, parsed)) => Ok(parsed),
        None => Err(format!(
            "expected {}",
            choices
                .iter()
                .map(|(name, _)| *name)
                .collect::<Vec<_>>()
                .join(" or ")
        )),
    }
}

/// Formats `specs` as a Markdown table.
pub fn format_markdown_table<T>(specs: &[OptionSpec<T>]) -> String {
    let rows: String = specs.iter().map(OptionSpec::format_markdown_row).collect();
    format!("| Option | Formats | Default | Meaning |\n|---|---|---|---|\n{rows}")
}

/// Declares a slice of options, each as `[names] formats, default, doc => handling;`.
#[macro_export]
macro_rules! specs {
    ($([$($name:literal),+] $formats:expr, $default:literal, $doc:literal => $handling:expr;)*) => {
        &[$($crate::options::OptionSpec {
            names: &[$($name),+],
            formats: $formats,
            default: $default,
            doc: $doc,
            handling: $handling,
        },)*]
    };
}

/// Creates the handling that parses a value and stores it: `field = parse`, or `field ?= parse` to wrap it in `Some`.
#[macro_export]
macro_rules! store {
    ($($field:ident).+ = $parse:expr) => {
        $crate::options::OptionHandling::Set(|options, value| {
            let parse: fn(&str) -> Result<_, String> = $parse;
            options.$($field).+ = parse(value)?;
            Ok(())
        })
    };
    ($($field:ident).+ ?= $parse:expr) => {
        $crate::store!($($field).+ = |value| {
            let parse: fn(&str) -> Result<_, String> = $parse;
            parse(value).map(Some)
        })
    };
}
