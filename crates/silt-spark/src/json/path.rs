//! JSON paths such as `$.items[0]['unit price']`.

use super::{JsonKind, JsonValue};

/// The opening and closing delimiters of a quoted member name.
const NAME_DELIMITERS: [(&str, &str); 3] = [(".`", "`"), ("['", "']"), ("[\"", "\"]")];

/// A parsed JSON path: the segments after `$`.
#[derive(Clone)]
pub struct JsonPath(pub Vec<PathSegment>);

/// One segment of a JSON path.
#[derive(Clone)]
pub enum PathSegment {
    /// An object member. A name in backticks comes from the `column:name` syntax, which ignores case
    /// in JSON strings.
    Member { name: String, ignores_case: bool },
    /// A zero-based array index.
    Index(usize),
    /// `[*]`: every element of an array.
    Wildcard,
}

impl JsonPath {
    /// Parses a path. Returns `None` if `input` is malformed.
    pub fn parse(input: &str) -> Option<Self> {
        let mut remaining = input.strip_prefix('$')?;
        let mut segments = Vec::new();
        while !remaining.is_empty() {
            let (segment, suffix) = parse_segment(remaining)?;
            segments.push(segment);
            remaining = suffix;
        }
        Some(Self(segments))
    }
}

/// Returns the first segment of `input` and the remaining input.
fn parse_segment(input: &str) -> Option<(PathSegment, &str)> {
    for (opening, closing) in NAME_DELIMITERS {
        if let Some(quoted) = input.strip_prefix(opening) {
            let (name, remaining) = quoted.split_once(closing)?;
            return Some((
                PathSegment::Member {
                    name: name.to_owned(),
                    ignores_case: opening == ".`",
                },
                remaining,
            ));
        }
    }
    if let Some(unquoted) = input.strip_prefix('.') {
        let (name, remaining) =
            unquoted.split_at(unquoted.find(['.', '[']).unwrap_or(unquoted.len()));
        if name.is_empty() {
            return None;
        }
        return Some((
            PathSegment::Member {
                name: name.to_owned(),
                ignores_case: false,
            },
            remaining,
        ));
    }
    let (subscript, remaining) = input.strip_prefix('[')?.split_once(']')?;
    let segment = if subscript == "*" {
        PathSegment::Wildcard
    } else {
        PathSegment::Index(subscript.parse().ok()?)
    };
    Some((segment, remaining))
}

impl<'a> JsonValue<'a> {
    /// Returns the member or element that `segment` selects. An exact name match takes precedence.
    pub fn get_child(&self, segment: &PathSegment) -> Option<&JsonValue<'a>> {
        match (&self.kind, segment) {
            (JsonKind::Array(elements), PathSegment::Index(index)) => elements.get(*index),
            (JsonKind::Object(members), PathSegment::Member { name, ignores_case }) => {
                let mut member = members.iter().find(|(key, _)| key == name);
                if member.is_none() && *ignores_case {
                    member = members
                        .iter()
                        .find(|(key, _)| silt_types::is_same_name(key, name));
                }
                member.map(|(_, value)| value)
            }
            _ => None,
        }
    }
}
