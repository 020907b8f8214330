//! A JSON parser that keeps the source of each value, so that numbers lose no precision.

use std::borrow::Cow;

use silt_types::limits;

/// A parsed JSON value.
pub struct JsonValue<'a> {
    /// The slice of the input that the value was parsed from.
    pub raw: &'a str,
    /// The value's type and content.
    pub kind: JsonKind<'a>,
}

/// The type and content of a JSON value.
pub enum JsonKind<'a> {
    Null,
    Bool(bool),
    /// The digits are in [`JsonValue::raw`].
    Number,
    /// The unescaped content.
    String(Cow<'a, str>),
    Array(Vec<JsonValue<'a>>),
    /// The members in input order, including duplicate keys.
    Object(Vec<(Cow<'a, str>, JsonValue<'a>)>),
}

/// The syntax that the parser accepts.
#[derive(Clone, Copy, PartialEq)]
pub enum JsonSyntax {
    /// Exactly one value, without the extensions of `Lenient`.
    Standard,
    /// Also accepts single quotes, `NaN`, `Infinity`, and trailing input after the first value.
    Lenient,
}

impl<'a> JsonValue<'a> {
    /// Parses `input`. Returns `None` if it is malformed or exceeds the nesting limit.
    pub fn parse(input: &'a str, syntax: JsonSyntax) -> Option<Self> {
        let mut parser = JsonParser {
            remaining: input,
            syntax,
        };
        let json = parser.parse_value(0)?;
        if syntax == JsonSyntax::Standard && parser.peek_byte().is_some() {
            return None;
        }
        Some(json)
    }

    /// Returns `true` for a number that has no decimal point and no exponent.
    pub fn is_integer(&self) -> bool {
        matches!(self.kind, JsonKind::Number)
            && self
                .raw
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b'-')
    }
}

struct JsonParser<'a> {
    remaining: &'a str,
    syntax: JsonSyntax,
}

impl<'a> JsonParser<'a> {
    /// Skips whitespace and returns the next byte.
    fn peek_byte(&mut self) -> Option<u8> {
        self.remaining = self.remaining.trim_ascii_start();
        self.remaining.bytes().next()
    }

    fn consume_byte(&mut self, expected: u8) -> bool {
        let is_match = self.peek_byte() == Some(expected);
        if is_match {
            self.remaining = &self.remaining[1..];
        }
        is_match
    }

    fn parse_value(&mut self, depth: usize) -> Option<JsonValue<'a>> {
        if depth > limits::MAX_VALUE_DEPTH {
            return None;
        }
        let first_byte = self.peek_byte()?;
        let start = self.remaining;
        let kind = match first_byte {
            b'[' => JsonKind::Array(self.parse_list(b']', |parser| parser.parse_value(depth + 1))?),
            b'{' => {
                JsonKind::Object(self.parse_list(b'}', |parser| parser.parse_member(depth + 1))?)
            }
            b'"' | b'\'' => JsonKind::String(self.parse_string()?),
            _ => self.parse_unquoted_token()?,
        };
        Some(JsonValue {
            raw: &start[..start.len() - self.remaining.len()],
            kind,
        })
    }

    fn parse_member(&mut self, depth: usize) -> Option<(Cow<'a, str>, JsonValue<'a>)> {
        let name = self.parse_string()?;
        if !self.consume_byte(b':') {
            return None;
        }
        Some((name, self.parse_value(depth)?))
    }

    /// Parses comma-separated elements from the opening bracket through `closing_bracket`.
    fn parse_list<T>(
        &mut self,
        closing_bracket: u8,
        parse_element: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.remaining = &self.remaining[1..];
        let mut elements = Vec::new();
        while !self.consume_byte(closing_bracket) {
            if !elements.is_empty() && !self.consume_byte(b',') {
                return None;
            }
            elements.push(parse_element(self)?);
        }
        Some(elements)
    }

    fn parse_unquoted_token(&mut self) -> Option<JsonKind<'a>> {
        let length = self
            .remaining
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        let (token, remaining) = self.remaining.split_at(length);
        self.remaining = remaining;
        match token {
            "null" => Some(JsonKind::Null),
            "true" | "false" => Some(JsonKind::Bool(token == "true")),
            "NaN" | "Infinity" | "+Infinity" | "-Infinity"
                if self.syntax == JsonSyntax::Lenient =>
            {
                Some(JsonKind::Number)
            }
            _ if is_number(token) => Some(JsonKind::Number),
            _ => None,
        }
    }

    fn parse_string(&mut self) -> Option<Cow<'a, str>> {
        let quote = match self.peek_byte()? {
            b'"' => b'"',
            b'\'' if self.syntax == JsonSyntax::Lenient => b'\'',
            _ => return None,
        };
        let mut remaining = &self.remaining[1..];
        let mut unescaped = String::new();
        loop {
            let (prefix, suffix) = remaining.split_at(
                remaining
                    .bytes()
                    .position(|byte| byte == quote || byte == b'\\')?,
            );
            if !suffix.starts_with('\\') {
                self.remaining = &suffix[1..];
                return Some(if unescaped.is_empty() {
                    prefix.into()
                } else {
                    (unescaped + prefix).into()
                });
            }
            unescaped += prefix;
            remaining = decode_escape(suffix, &mut unescaped)?;
        }
    }
}

fn is_number(token: &str) -> bool {
    let unsigned = token.strip_prefix('-').unwrap_or(token);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (integer_part, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let parts = [
        integer_part,
        fraction,
        exponent.strip_prefix(['+', '-']).unwrap_or(exponent),
    ];
    parts
        .iter()
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
        && (integer_part == "0" || !integer_part.starts_with('0'))
}

/// Appends the escape sequence at the start of `input` to `output`. Returns the remaining input.
fn decode_escape<'a>(mut input: &'a str, output: &mut String) -> Option<&'a str> {
    // Consecutive `\u` escapes are decoded together, because they can form surrogate pairs.
    let mut code_units = Vec::new();
    while let Some(digits) = input.strip_prefix("\\u") {
        code_units.push(u16::from_str_radix(digits.get(..4)?, 16).ok()?);
        input = &digits[4..];
    }
    if !code_units.is_empty() {
        *output += &String::from_utf16_lossy(&code_units);
        return Some(input);
    }
    output.push(match *input.as_bytes().get(1)? {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        byte @ (b'"' | b'\'' | b'\\' | b'/') => byte.into(),
        _ => return None,
    });
    Some(&input[2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extensions_require_lenient_syntax() {
        for input in ["{'a': 1}", "NaN", "1 2"] {
            assert!(
                JsonValue::parse(input, JsonSyntax::Standard).is_none(),
                "{input}"
            );
            assert!(
                JsonValue::parse(input, JsonSyntax::Lenient).is_some(),
                "{input}"
            );
        }
    }

    #[test]
    fn malformed_input_is_rejected() {
        for input in [
            "",
            "[1,]",
            "[1 2]",
            r#"{"a" 1}"#,
            "01",
            "1.",
            r#""\x""#,
            r#""a"#,
        ] {
            assert!(
                JsonValue::parse(input, JsonSyntax::Lenient).is_none(),
                "{input}"
            );
        }
    }

    #[test]
    fn surrogate_pair_is_decoded() {
        let json = JsonValue::parse(r#""a\ud83d\ude00\n""#, JsonSyntax::Standard).unwrap();
        assert!(matches!(json.kind, JsonKind::String(string) if string == "a\u{1f600}\n"));
    }
}
