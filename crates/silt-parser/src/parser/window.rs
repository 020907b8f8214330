//! The clauses of aggregate and window function calls, and sort keys.

use silt_types::Result;

use super::Parser;
use crate::ast::{Call, Expr, SortKey, Window, WindowFrame};

/// Each clause, with whether it ignores NULLs.
const NULL_TREATMENTS: &[(&str, bool)] = &[("IGNORE NULLS", true), ("RESPECT NULLS", false)];

impl Parser<'_> {
    /// Parses from the end of a call's arguments.
    #[inline(never)]
    pub(super) fn parse_call_modifiers(&mut self, call: &mut Call) -> Result<()> {
        let ignores_nulls = self.consume_choice(NULL_TREATMENTS);
        self.expect(")")?;
        if self.consume("WITHIN GROUP ( ORDER BY") {
            call.order = self.parse_until_close(Self::parse_sort_keys)?;
        }
        if self.consume("FILTER ( WHERE") {
            call.filter = Some(self.parse_until_close(Self::parse_expression)?);
        }
        call.ignores_nulls = ignores_nulls
            .or_else(|| self.consume_choice(NULL_TREATMENTS))
            .unwrap_or(false);
        call.over = self.parse_clause("OVER", Self::parse_window)?;
        Ok(())
    }

    pub fn parse_sort_keys(&mut self) -> Result<Vec<SortKey<Expr>>> {
        self.parse_comma_separated(|parser| {
            let value = parser.parse_expression()?;
            let is_descending = parser.consume_any(&["ASC", "DESC"]) == Some("DESC");
            let nulls_first =
                parser.consume_choice(&[("NULLS FIRST", true), ("NULLS LAST", false)]);
            Ok(SortKey {
                value,
                is_descending,
                nulls_first: nulls_first.unwrap_or(!is_descending),
            })
        })
    }

    pub(super) fn parse_window(&mut self) -> Result<Window> {
        let mut window = Window::default();
        if !self.consume("(") {
            window.name = Some(self.parse_name()?);
            return Ok(window);
        }
        if self.consume("PARTITION BY") {
            window.partition = self.parse_comma_separated(Self::parse_expression)?;
        }
        window.order = self
            .parse_clause("ORDER BY", Self::parse_sort_keys)?
            .unwrap_or_default();
        if let Some(is_range) = self.consume_choice(&[("ROWS", false), ("RANGE", true)]) {
            let has_end = self.consume("BETWEEN");
            let start = self.parse_frame_bound("UNBOUNDED PRECEDING")?;
            let mut end = Some(0);
            if has_end {
                self.expect("AND")?;
                end = self.parse_frame_bound("UNBOUNDED FOLLOWING")?;
            }
            window.frame = Some(WindowFrame {
                is_range,
                start,
                end,
            });
        }
        self.expect(")")?;
        Ok(window)
    }

    fn parse_frame_bound(&mut self, unbounded_phrase: &str) -> Result<Option<i64>> {
        if self.consume(unbounded_phrase) {
            return Ok(None);
        }
        if self.consume("CURRENT ROW") {
            return Ok(Some(0));
        }
        let offset: i64 = self.parse_integer()?;
        if self.consume("PRECEDING") {
            return Ok(Some(-offset));
        }
        self.expect("FOLLOWING")?;
        Ok(Some(offset))
    }
}
