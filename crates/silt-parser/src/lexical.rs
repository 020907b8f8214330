//! Quoting, and the two operations that must also work on SQL that does not parse.

use silt_types::lexer::{Lexer, Token};

/// Substrings of option names and keywords that precede a secret, in lower case.
const SECRET_INDICATORS: [&str; 9] = [
    "credential",
    "encryption",
    "key",
    "secret",
    "token",
    "password",
    "connectionstring",
    "sig=",
    "sas",
];
const MAX_REDACTED_BYTES: usize = 8192;

/// Formats `value` as a string literal.
pub fn quote_string(value: &str) -> String {
    format!("'{}'", value.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// Formats `name` in backticks.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Formats `name`, in backticks unless it is a plain ASCII identifier.
pub fn quote_name_if_needed(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit());
    if is_plain {
        name.to_owned()
    } else {
        quote_name(name)
    }
}

/// Returns `true` if the last token of `input` is a `;` outside quotes and comments, or there is no token.
pub fn is_script_complete(input: &str) -> bool {
    let mut lexer = Lexer::new(input);
    let mut is_terminated = true;
    loop {
        match lexer.read_token() {
            Ok(Token::End) => return is_terminated,
            Ok(token) => is_terminated = token == Token::Symbol(';'),
            Err(_) => return false,
        }
    }
}

/// Formats `sql` for the audit log. Comments are removed, and values after a word that indicates a secret are masked.
pub fn redact_secrets(sql: &str) -> String {
    let mut lexer = Lexer::new(sql);
    let mut output = String::new();
    let mut is_masking = false;
    while output.len() < MAX_REDACTED_BYTES {
        let previous_end = lexer.offset();
        if lexer.skip_whitespace().is_err() {
            return output + " …";
        }
        let start = lexer.offset();
        let Ok(token) = lexer.read_token() else {
            return output + " …";
        };
        if start > previous_end && !output.is_empty() {
            output.push(' ');
        }
        let is_value = output.trim_end().ends_with(['=', '>']);
        // An unquoted value can consist of several tokens, as `ab/c+1` does.
        let continues_value = start == previous_end && output.ends_with("***");
        match token {
            Token::End => return output.trim_end().to_owned(),
            Token::String(url) | Token::QuotedName(url) if has_url_credentials(&url) => {
                output += "'***'"
            }
            Token::String(_) if is_masking => output += "'***'",
            Token::Symbol(symbol @ (',' | ';' | '(' | ')' | '>')) => output.push(symbol),
            _ if is_masking && continues_value => {}
            _ if is_masking && is_value => output += "***",
            Token::Word(word) if word.eq_ignore_ascii_case("FILEFORMAT") => {
                output += word;
                is_masking = false;
            }
            _ => {
                let source = lexer.slice_from(start);
                is_masking |= indicates_secret(source);
                output += source;
            }
        }
    }
    output.truncate(output.floor_char_boundary(MAX_REDACTED_BYTES));
    output + " …"
}

fn indicates_secret(token_source: &str) -> bool {
    let lowercase = token_source.to_lowercase();
    !token_source.contains('/')
        && SECRET_INDICATORS
            .iter()
            .any(|indicator| lowercase.contains(indicator))
}

/// Returns `true` if `url` contains a SAS signature or `user:password@`.
fn has_url_credentials(url: &str) -> bool {
    url.contains("sig=")
        || url
            .split('/')
            .nth(2)
            .is_some_and(|host| host.contains(':') && host.contains('@'))
}
