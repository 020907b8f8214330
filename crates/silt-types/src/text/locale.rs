//! Locale-specific number syntax.

/// The decimal and grouping separators of a locale.
#[derive(Clone, Debug)]
pub struct Locale {
    decimal_separator: char,
    grouping_separator: char,
}

impl Locale {
    /// Returns the locale for a language tag such as `de-DE`, `fr` or `US`.
    pub fn from_tag(tag: &str) -> Option<Self> {
        let tag = if tag.eq_ignore_ascii_case("US") {
            "en".to_owned()
        } else {
            tag.replace('_', "-")
        };
        let (language, region) = tag.split_once('-').unwrap_or((&tag, ""));
        let language = language.to_lowercase();
        // `num_format` has Norwegian only under the tags of its written standards.
        let language = if language == "no" { "nb" } else { &language };
        let locale = num_format::Locale::from_name(format!("{language}-{}", region.to_uppercase()))
            .or_else(|_| num_format::Locale::from_name(language))
            .ok()?;
        Some(Self {
            decimal_separator: locale.decimal().chars().next()?,
            grouping_separator: to_ascii_symbol(locale.separator().chars().next()?),
        })
    }

    pub(super) fn has_period_separator(&self) -> bool {
        self.decimal_separator == '.'
    }

    /// Rewrites `input` with a period as the decimal separator and without grouping.
    ///
    /// Returns `None` if a separator is misplaced, so that `3.75` is not read as 375 in `de-DE`.
    pub(super) fn normalize_number(&self, input: &str) -> Option<String> {
        let input: String = input.chars().map(to_ascii_symbol).collect();
        let (integer_part, fraction_part) = match input.split_once(self.decimal_separator) {
            Some((integer_part, fraction_part)) => (integer_part, Some(fraction_part)),
            None => (&*input, None),
        };
        let groups: Vec<&str> = integer_part
            .trim_start_matches(['-', '+'])
            .split(self.grouping_separator)
            .collect();
        let has_valid_groups = match groups[..] {
            // The Indian numbering system has groups of two digits above the thousands.
            [first, ref middle @ .., last] => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                    && last.len() == 3
            }
            _ => true,
        };
        let integer_part = integer_part.replace(self.grouping_separator, "");
        if !has_valid_groups || integer_part.contains('.') {
            return None;
        }
        Some(match fraction_part {
            Some(fraction_part) => format!("{integer_part}.{fraction_part}"),
            None => integer_part,
        })
    }
}

/// Maps a typographic space, apostrophe or minus sign to its ASCII equivalent.
fn to_ascii_symbol(character: char) -> char {
    match character {
        '\u{a0}' | '\u{202f}' => ' ',
        '’' => '\'',
        '−' => '-',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grouping_separators_must_be_in_valid_positions() {
        let cases = [
            ("de-DE", "-1.200,5", Some("-1200.5")),
            ("de-DE", "3.75", None),
            ("en-IN", "12,34,567.8", Some("1234567.8")),
            ("US", "0,123", None),
            ("no", "1 200,5", Some("1200.5")),
        ];
        for (tag, input, expected) in cases {
            assert_eq!(
                Locale::from_tag(tag)
                    .unwrap()
                    .normalize_number(input)
                    .as_deref(),
                expected,
                "{input} in {tag}"
            );
        }
    }
}
