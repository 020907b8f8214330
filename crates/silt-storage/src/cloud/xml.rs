//! Finds elements in small XML responses, which have no namespace prefixes or CDATA.
//!
//! Elements are slices of the response, so that unknown ones can be sent back unchanged.

/// An XML element, as slices of its document.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    /// The element with its tags.
    pub outer_xml: &'a str,
    pub inner_xml: &'a str,
}

/// Returns the elements called `name`, at any depth.
pub fn find_elements<'a>(
    mut xml: &'a str,
    name: &str,
) -> impl Iterator<Item = Element<'a>> + use<'a> {
    let start_tag = format!("<{name}");
    let end_tag = format!("</{name}>");
    std::iter::from_fn(move || {
        let is_whole_name =
            |start: &usize| xml[start + start_tag.len()..].starts_with(['>', '/', ' ', '\n']);
        let rest = &xml[xml
            .match_indices(&start_tag)
            .map(|(start, _)| start)
            .find(is_whole_name)?..];
        let content_start = rest.find('>')? + 1;
        let (inner_xml, end) = if rest[..content_start].ends_with("/>") {
            ("", content_start)
        } else {
            let content_end = rest.find(&end_tag)?;
            (
                rest.get(content_start..content_end)?,
                content_end + end_tag.len(),
            )
        };
        xml = &rest[end..];
        Some(Element {
            outer_xml: &rest[..end],
            inner_xml,
        })
    })
}

/// Returns the unescaped text of the first element called `name`.
pub fn find_text(xml: &str, name: &str) -> Option<String> {
    let escaped = find_elements(xml, name).next()?.inner_xml;
    Some(quick_xml::escape::unescape(escaped).map_or_else(|_| escaped.to_owned(), String::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_match_whole_name() {
        let xml = "<Ids><Id a=\"1\">x &amp; y</Id><Id/></Ids>";
        let elements: Vec<_> = find_elements(xml, "Id")
            .map(|element| element.outer_xml)
            .collect();
        assert_eq!(elements, ["<Id a=\"1\">x &amp; y</Id>", "<Id/>"]);
        assert_eq!(find_text(xml, "Id").unwrap(), "x & y");
        assert_eq!(find_text("<Id>unclosed", "Id"), None);
    }
}
