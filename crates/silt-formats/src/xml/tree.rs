//! The tree of one row element, stored in flat buffers that are reused for every row.

use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use silt_types::{Error, ErrorClass, Result, limits};

use crate::ReadOptions;

/// Appended after the last value, because the fast parsers load 40 bytes from the start of a value.
const PADDING: &str = "                                        ";

/// The elements and attributes of a row, in document order. The first node is the row element.
#[derive(Default)]
pub struct Tree {
    nodes: Vec<Node>,
    /// The names and text content of all nodes.
    strings: String,
    /// The stack of open elements: the node index and the start offset in `pending_text` of each.
    open_elements: Vec<(usize, usize)>,
    /// The text content of the open elements.
    pending_text: String,
}

struct Node {
    /// A range of `strings`.
    name: Range<usize>,
    /// A range of `strings`.
    text: Range<usize>,
    /// The index of the node after the last descendant.
    subtree_end: usize,
    /// The range between the start tag and the end tag in the row's source text.
    content_range: Range<usize>,
    has_elements: bool,
    has_attributes: bool,
}

/// A reference to an element or attribute of a [`Tree`].
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    tree: &'a Tree,
    index: usize,
}

/// Creates the error for XML that is malformed because of `cause`.
pub fn create_malformed_error(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorClass::MalformedRecord,
        format!("the XML is malformed: {cause}"),
    )
    .with_hint("correct the XML, or skip malformed records with `mode` or `badRecordsPath`")
}

impl Tree {
    /// Returns the row element.
    pub fn root(&self) -> NodeRef<'_> {
        NodeRef {
            tree: self,
            index: 0,
        }
    }

    /// Removes all nodes, and keeps the allocations.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.strings.clear();
        self.open_elements.clear();
        self.pending_text.clear();
    }

    /// Adds `event`, which is at `event_range` of the row's source text. Returns `true` if the row is complete.
    pub fn push_event(
        &mut self,
        event: &Event,
        event_range: Range<usize>,
        options: &ReadOptions,
    ) -> Result<bool> {
        match event {
            Event::Start(tag) => self.open_element(tag, event_range.end, options)?,
            Event::Empty(tag) => {
                self.open_element(tag, event_range.end, options)?;
                self.close_element(event_range.end, options);
            }
            Event::End(tag) => {
                let open_name = self
                    .open_elements
                    .last()
                    .map(|&(index, _)| &self.strings[self.nodes[index].name.clone()]);
                if open_name != Some(normalize_name(tag.name().0, options)) {
                    let cause = format!(
                        "`</{:.80}>` does not match `<{:.80}>`",
                        tag.name().0,
                        open_name.unwrap_or_default()
                    );
                    return Err(create_malformed_error(cause));
                }
                self.close_element(event_range.start, options);
            }
            Event::Text(text) => self.pending_text.push_str(&text.xml10_content()),
            Event::CData(text) => self.pending_text.push_str(&text.xml10_content()),
            Event::GeneralRef(reference) => {
                if let Some(character) = reference
                    .resolve_char_ref()
                    .map_err(create_malformed_error)?
                {
                    self.pending_text.push(character);
                } else if let Some(text) = resolve_predefined_entity(reference) {
                    self.pending_text.push_str(text);
                } else {
                    return Err(create_malformed_error(format!(
                        "`&{:.80};` is not a predefined entity",
                        &**reference
                    )));
                }
            }
            Event::Eof => return Err(create_malformed_error("the file ends inside a row element")),
            _ => {}
        }
        let is_complete = self.open_elements.is_empty();
        if is_complete {
            self.strings.push_str(PADDING);
        }
        Ok(is_complete)
    }

    fn push_node(&mut self, name_prefix: &str, name: &str, text: &str, content_start: usize) {
        let name_start = self.strings.len();
        self.strings.push_str(name_prefix);
        self.strings.push_str(name);
        let text_start = self.strings.len();
        self.strings.push_str(text);
        self.nodes.push(Node {
            name: name_start..text_start,
            text: text_start..self.strings.len(),
            subtree_end: self.nodes.len() + 1,
            content_range: content_start..content_start,
            has_elements: false,
            has_attributes: false,
        });
    }

    fn open_element(
        &mut self,
        tag: &BytesStart,
        content_start: usize,
        options: &ReadOptions,
    ) -> Result<()> {
        if self.open_elements.len() >= limits::MAX_VALUE_DEPTH {
            return Err(limits::create_value_depth_error());
        }
        if let Some(&(parent_index, _)) = self.open_elements.last() {
            self.nodes[parent_index].has_elements = true;
        }
        let index = self.nodes.len();
        self.open_elements.push((index, self.pending_text.len()));
        self.push_node("", normalize_name(tag.name().0, options), "", content_start);
        if options.exclude_attributes || tag.attributes_raw().is_empty() {
            return Ok(());
        }
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(create_malformed_error)?;
            if attribute.key.as_namespace_binding().is_none() {
                let value = attribute
                    .normalized_value(XmlVersion::Explicit1_0)
                    .map_err(create_malformed_error)?;
                self.push_node(
                    &options.attribute_prefix,
                    normalize_name(attribute.key.0, options),
                    &value,
                    content_start,
                );
                self.nodes[index].has_attributes = true;
            }
        }
        Ok(())
    }

    fn close_element(&mut self, content_end: usize, options: &ReadOptions) {
        let Some((index, pending_start)) = self.open_elements.pop() else {
            return;
        };
        let subtree_end = self.nodes.len();
        let node = &mut self.nodes[index];
        let text = &self.pending_text[pending_start..];
        let should_trim = options.ignore_surrounding_spaces
            || (node.has_elements && text.trim_ascii().is_empty());
        let text_start = self.strings.len();
        self.strings
            .push_str(if should_trim { text.trim_ascii() } else { text });
        node.text = text_start..self.strings.len();
        node.subtree_end = subtree_end;
        node.content_range.end = content_end;
        self.pending_text.truncate(pending_start);
    }
}

/// Removes the namespace prefix from `name` if `ignoreNamespace` is set.
fn normalize_name<'a>(name: &'a str, options: &ReadOptions) -> &'a str {
    if options.ignore_namespaces {
        name.rsplit(':').next().unwrap_or(name)
    } else {
        name
    }
}

impl<'a> NodeRef<'a> {
    fn node(self) -> &'a Node {
        &self.tree.nodes[self.index]
    }

    /// Returns the name, which for an attribute starts with `attributePrefix`.
    pub fn name(self) -> &'a str {
        &self.tree.strings[self.node().name.clone()]
    }

    /// Returns an element's text content or an attribute's value.
    pub fn text(self) -> &'a str {
        &self.tree.strings[self.node().text.clone()]
    }

    /// Returns the bytes of [`text`](Self::text), followed by the rest of their buffer.
    pub fn padded_text(self) -> &'a [u8] {
        &self.tree.strings.as_bytes()[self.node().text.start..]
    }

    /// Returns `true` if the node has child elements.
    pub fn has_elements(self) -> bool {
        self.node().has_elements
    }

    /// Returns `true` if the node has attributes other than namespace declarations.
    pub fn has_attributes(self) -> bool {
        self.node().has_attributes
    }

    /// Returns `true` for XML Schema's representation of NULL: `<a xsi:nil="true"/>`.
    pub fn is_nil(self) -> bool {
        let is_nil_attribute = |child: NodeRef| {
            (child.name().ends_with(":nil") || child.name() == "_nil")
                && matches!(child.text(), "true" | "1")
        };
        self.has_attributes()
            && self.node().subtree_end == self.index + 2
            && self.text().is_empty()
            && self.children().all(is_nil_attribute)
    }

    /// Returns the range between the start tag and the end tag in the row's source text.
    pub fn content_range(self) -> Range<usize> {
        self.node().content_range.clone()
    }

    /// Returns the attributes, followed by the child elements.
    pub fn children(self) -> impl Iterator<Item = NodeRef<'a>> {
        let get_descendant = move |index: usize| {
            (index < self.node().subtree_end).then_some(NodeRef { index, ..self })
        };
        std::iter::successors(get_descendant(self.index + 1), move |child| {
            get_descendant(child.node().subtree_end)
        })
    }
}
