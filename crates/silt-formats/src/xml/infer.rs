//! Infers the fields and types of XML row elements.

use silt_types::infer::{InferredFields, InferredType, XmlElementType};
use silt_types::text::Syntax;
use silt_types::text::swar::PaddedSlice;
use silt_types::{Result, limits};

use super::decoder::is_null_text;
use super::records::visit_records;
use super::tree::NodeRef;
use crate::{OpenSplit, ReadOptions, ReadResult};

/// Infers fields from the row elements in approximately the first `max_bytes` bytes of `split`.
pub fn infer_fields(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    max_bytes: usize,
) -> ReadResult<InferredFields> {
    let mut row_type = XmlElementType::default();
    let mut has_malformed_record = false;
    let mut remaining_bytes = max_bytes;
    visit_records(split, options, buffer, &mut |tree, raw_record, _| {
        match tree {
            Ok(tree) => observe_node(tree.root(), &mut row_type, options, 0)?,
            Err(_) => has_malformed_record = true,
        }
        remaining_bytes = remaining_bytes.saturating_sub(raw_record.len());
        Ok(remaining_bytes > 0)
    })?;
    let XmlElementType {
        text_type,
        mut fields,
        ..
    } = row_type;
    if !matches!(text_type, InferredType::Null | InferredType::Blank) {
        *fields.get_or_insert(&options.value_tag)? =
            InferredType::XmlElement(Box::new(XmlElementType {
                text_type,
                ..XmlElementType::default()
            }));
    }
    if has_malformed_record && options.should_infer_corrupt_column() {
        *fields.get_or_insert(&options.corrupt_record_column)? = InferredType::String;
    }
    Ok(fields)
}

/// Merges the text content and children of `node` into `element_type`.
fn observe_node(
    node: NodeRef,
    element_type: &mut XmlElementType,
    options: &ReadOptions,
    depth: usize,
) -> Result<()> {
    if depth > 0 && node.is_nil() {
        return Ok(());
    }
    // Each element can add two levels to the type: an array and a struct.
    if 2 * depth >= limits::MAX_TYPE_DEPTH && node.has_elements() {
        return element_type.text_type.merge(InferredType::String);
    }
    let text = node.text();
    if !is_null_text(text, options) {
        if options.should_infer_types() {
            let value = PaddedSlice::new(node.padded_text(), text.len());
            element_type
                .text_type
                .observe_value(value, &options.parse_options, Syntax::String)?;
        } else {
            element_type.text_type = InferredType::String;
        }
    }
    let mut is_field_seen = Vec::new();
    let mut predicted_index = 0;
    for child in node.children() {
        let index = element_type
            .fields
            .resolve_index(child.name(), predicted_index)?;
        is_field_seen.resize(is_field_seen.len().max(index + 1), false);
        let field_type = element_type.fields.get_type_mut(index);
        if *field_type == InferredType::Null {
            let value_tag = options.value_tag.clone();
            *field_type = InferredType::XmlElement(Box::new(XmlElementType {
                value_tag,
                ..XmlElementType::default()
            }));
        }
        if let InferredType::XmlElement(child_type) = field_type {
            child_type.is_repeated |= std::mem::replace(&mut is_field_seen[index], true);
            observe_node(child, child_type, options, depth + 1)?;
        }
        predicted_index = index + 1;
    }
    Ok(())
}
