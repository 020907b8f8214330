//! Expressions that contain keywords: CASE, CAST, and functions with SQL standard syntax.

use silt_types::Result;

use super::Parser;
use super::expr::OPERAND_PRECEDENCE;
use super::literal::INTERVAL_UNITS;
use super::token::Token;
use crate::ast::Expr;

impl Parser<'_> {
    #[inline(never)]
    pub(super) fn parse_special_form(&mut self) -> Result<Option<Expr>> {
        if self.consume("CASE") {
            return self.parse_case().map(Some);
        }
        match self.consume_special_function() {
            Some(parse_arguments) => self.parse_until_close(parse_arguments).map(Some),
            None => Ok(None),
        }
    }

    /// Consumes the name and opening parenthesis of a special function, and returns the rule for its arguments.
    #[inline(never)]
    fn consume_special_function(&mut self) -> Option<fn(&mut Self) -> Result<Expr>> {
        let Token::Word(name) = self.token else {
            return None;
        };
        let mut arguments = self.look_ahead();
        if !arguments.consume("(") {
            return None;
        }
        let parse_arguments: fn(&mut Self) -> Result<Expr> =
            match name.to_ascii_lowercase().as_str() {
                "cast" => |parser| parser.parse_cast(false),
                "try_cast" => |parser| parser.parse_cast(true),
                "exists" if arguments.is_at_query() => {
                    |parser| Ok(Expr::Exists(Box::new(parser.parse_query()?)))
                }
                "extract" => Self::parse_extract,
                "position" => Self::parse_position,
                "substring" | "substr" => {
                    |parser| parser.parse_keyword_arguments("substring", &["FROM", "FOR"])
                }
                "overlay" => {
                    |parser| parser.parse_keyword_arguments("overlay", &["PLACING", "FROM", "FOR"])
                }
                "trim" => Self::parse_trim,
                "timestampadd" | "dateadd" | "date_add" if arguments.is_at_unit_argument() => {
                    |parser| parser.parse_unit_arguments("timestampadd")
                }
                "timestampdiff" | "datediff" | "date_diff" | "timediff"
                    if arguments.is_at_unit_argument() =>
                {
                    |parser| parser.parse_unit_arguments("timestampdiff")
                }
                _ => return None,
            };
        *self = arguments;
        Some(parse_arguments)
    }

    fn parse_case(&mut self) -> Result<Expr> {
        let mut args = Vec::new();
        let mut function = "case";
        if !self.is_at("WHEN") {
            args.push(self.parse_expression()?);
            function = "case of";
        }
        self.expect("WHEN")?;
        loop {
            args.push(self.parse_expression()?);
            self.expect("THEN")?;
            args.push(self.parse_expression()?);
            if !self.consume("WHEN") {
                break;
            }
        }
        args.extend(self.parse_clause("ELSE", Self::parse_expression)?);
        self.expect("END")?;
        Ok(Expr::new_call(function, args))
    }

    fn parse_cast(&mut self, is_try: bool) -> Result<Expr> {
        let value = Box::new(self.parse_expression()?);
        self.expect("AS")?;
        Ok(Expr::Cast {
            value,
            to: Box::new(self.parse_cast_type()?),
            is_try,
        })
    }

    fn parse_extract(&mut self) -> Result<Expr> {
        let field = Expr::new_string(self.parse_name()?);
        self.expect("FROM")?;
        Ok(Expr::new_call(
            "date_part",
            vec![field, self.parse_expression()?],
        ))
    }

    fn parse_position(&mut self) -> Result<Expr> {
        let mut args = vec![self.parse_subexpression(OPERAND_PRECEDENCE)?];
        while self.consume_any(&["IN", ","]).is_some() {
            args.push(self.parse_expression()?);
        }
        Ok(Expr::new_call("position", args))
    }

    /// Parses arguments of which each but the first follows its keyword or a comma.
    fn parse_keyword_arguments(&mut self, function: &str, keywords: &[&str]) -> Result<Expr> {
        let mut args = vec![self.parse_expression()?];
        for keyword in keywords {
            if self.consume(keyword) || self.consume(",") {
                args.push(self.parse_expression()?);
            }
        }
        Ok(Expr::new_call(function, args))
    }

    fn parse_trim(&mut self) -> Result<Expr> {
        let function = self.consume_choice(&[
            ("LEADING", "ltrim"),
            ("TRAILING", "rtrim"),
            ("BOTH", "trim"),
        ]);
        self.consume("FROM");
        self.parse_keyword_arguments(function.unwrap_or("trim"), &["FROM"])
    }

    /// Returns `true` if a unit and two more arguments follow. With only one more, a name such as `day` is a column.
    fn is_at_unit_argument(&self) -> bool {
        let mut lookahead = self.look_ahead();
        if !(self.is_at_any(INTERVAL_UNITS) || self.is_at("QUARTER")) || !lookahead.consume(",") {
            return false;
        }
        loop {
            match lookahead.advance() {
                Token::Symbol(",") => return true,
                Token::Symbol("(") => lookahead.skip_to_closing_parenthesis(),
                // A type can contain commas, as in `x::MAP<STRING, INT>`.
                Token::Symbol("::" | "?::") if lookahead.parse_cast_type().is_err() => {
                    return false;
                }
                Token::Symbol(")") | Token::End | Token::Malformed(_) => return false,
                _ => {}
            }
        }
    }

    fn parse_unit_arguments(&mut self, function: &str) -> Result<Expr> {
        let mut args = vec![Expr::new_string(self.parse_name()?)];
        while self.consume(",") {
            args.push(self.parse_expression()?);
        }
        Ok(Expr::new_call(function, args))
    }

    /// Consumes tokens up to and including the `)` that closes the last consumed `(`. It is used only to look ahead.
    pub(super) fn skip_to_closing_parenthesis(&mut self) {
        let mut depth = 1;
        while depth > 0 {
            match self.advance() {
                Token::Symbol("(") => depth += 1,
                Token::Symbol(")") => depth -= 1,
                Token::End | Token::Malformed(_) => return,
                _ => {}
            }
        }
    }
}
