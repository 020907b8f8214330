//! URL functions. Parsing follows `java.net.URI`: no component is decoded or normalized.

use silt_types::{Error, ErrorClass, Result, render};

use super::{Function, RowArgs, define_row, define_try};
use crate::value::Value;

/// The URL functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "parse_url",
        "string, string, string? -> string",
        "Extracts the `PROTOCOL`, `AUTHORITY`, `USERINFO`, `HOST`, `PATH`, `FILE`, `REF`, `QUERY`, or one query parameter.",
        extract_component,
    ),
    define_try("try_parse_url", "parse_url"),
    define_row(
        "url_encode",
        "string -> string",
        "Encodes as `application/x-www-form-urlencoded`.",
        |args| Ok(encode_form_value(args.get_str(0)).into()),
    ),
    define_row(
        "url_decode",
        "string -> string",
        "Decodes `application/x-www-form-urlencoded`.",
        |args| {
            let bytes = decode_form_value(args.get_str(0)).ok_or_else(|| {
                Error::new(
                    ErrorClass::CannotDecodeUrl,
                    format!(
                        "{} has a malformed `%` escape",
                        render::format_excerpt(args.get_str(0))
                    ),
                )
                .with_hint("use `try_url_decode` to get NULL")
            })?;
            Ok(String::from_utf8_lossy(&bytes).into_owned().into())
        },
    ),
    define_try("try_url_decode", "url_decode"),
];

fn encode_form_value(input: &str) -> String {
    let mut encoded = String::with_capacity(input.len());
    for byte in input.bytes() {
        match byte {
            b' ' => encoded.push('+'),
            _ if byte.is_ascii_alphanumeric() || b".-*_".contains(&byte) => {
                encoded.push(byte.into())
            }
            _ => encoded += &format!("%{byte:02X}"),
        }
    }
    encoded
}

fn decode_form_value(input: &str) -> Option<Vec<u8>> {
    let mut bytes = input.bytes();
    let mut decoded = Vec::with_capacity(input.len());
    while let Some(byte) = bytes.next() {
        decoded.push(match byte {
            b'+' => b' ',
            b'%' => {
                let high_nibble = char::from(bytes.next()?).to_digit(16)?;
                let low_nibble = char::from(bytes.next()?).to_digit(16)?;
                (high_nibble * 16 + low_nibble) as u8
            }
            _ => byte,
        });
    }
    Some(decoded)
}

fn split_optional_suffix(input: &str, delimiter: char) -> (&str, Option<&str>) {
    match input.split_once(delimiter) {
        Some((prefix, suffix)) => (prefix, Some(suffix)),
        None => (input, None),
    }
}

fn is_valid_url(url: &str) -> bool {
    let has_illegal_character = url.contains(|character: char| {
        character.is_whitespace() || character.is_control() || "\"<>\\^`{|}".contains(character)
    });
    !has_illegal_character
        && !url.starts_with(':')
        && url.matches('#').count() <= 1
        && decode_form_value(url).is_some()
}

/// Returns the user information and the host, or `None` if `authority` has no valid host.
fn parse_authority(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user_info, host_and_port) = match authority.rsplit_once('@') {
        Some((user_info, host_and_port)) => (Some(user_info), host_and_port),
        None => (None, authority),
    };
    let host = if host_and_port.starts_with('[') {
        host_and_port.split_inclusive(']').next()?
    } else {
        host_and_port.split(':').next()?
    };
    let is_valid = !host.is_empty()
        && host
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-.[:]".contains(character));
    is_valid.then_some((user_info, host))
}

fn find_query_parameter<'a>(query: &'a str, key: &str) -> Option<&'a str> {
    query
        .split('&')
        .find_map(|parameter| parameter.strip_prefix(key)?.strip_prefix('='))
}

fn extract_component(args: RowArgs) -> Result<Value> {
    let url = args.get_str(0);
    if !is_valid_url(url) {
        return Err(Error::new(
            ErrorClass::InvalidUrl,
            format!("{} is not a valid URL", render::format_excerpt(url)),
        )
        .with_hint("use `try_parse_url` to get NULL"));
    }
    let (without_fragment, fragment) = split_optional_suffix(url, '#');
    let (scheme, scheme_specific_part) = match without_fragment.split_once(':') {
        Some((scheme, suffix)) if !scheme.contains(['/', '?']) => (Some(scheme), suffix),
        _ => (None, without_fragment),
    };
    let is_opaque = scheme.is_some() && !scheme_specific_part.starts_with('/');
    let (hierarchical_part, query) = split_optional_suffix(scheme_specific_part, '?');
    let (authority, path) = match hierarchical_part.strip_prefix("//") {
        Some(suffix) => suffix.split_at(suffix.find('/').unwrap_or(suffix.len())),
        None => ("", hierarchical_part),
    };
    Ok(Value::from(match (args.get_str(1), args.values.get(2)) {
        ("PROTOCOL", None) => scheme,
        ("REF", None) => fragment,
        _ if is_opaque => None,
        ("QUERY", Some(key)) => query.and_then(|query| find_query_parameter(query, key.as_str())),
        ("QUERY", None) => query,
        ("AUTHORITY", None) if !authority.is_empty() => Some(authority),
        ("USERINFO", None) => parse_authority(authority).and_then(|(user_info, _)| user_info),
        ("HOST", None) => parse_authority(authority).map(|(_, host)| host),
        ("PATH", None) => Some(path),
        ("FILE", None) => Some(&scheme_specific_part[hierarchical_part.len() - path.len()..]),
        _ => None,
    }))
}
