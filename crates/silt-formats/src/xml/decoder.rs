//! Decodes the tree of a row element into the builders of the read schema's columns.

use silt_types::builder::ColumnBuilder;
use silt_types::builder::map_keys::has_duplicates;
use silt_types::schema_adapter::{CastFailure, ValueError};
use silt_types::text::swar::PaddedSlice;
use silt_types::text::{CastErrorKind, Syntax};
use silt_types::{Column, SqlType, TypeSource, find_column, render, variant};

use super::tree::NodeRef;
use crate::ReadOptions;
use crate::json::format_typed_value;

/// Decodes one record. An invalid value becomes NULL and is appended to `errors`.
pub struct Decoder<'a> {
    pub options: &'a ReadOptions,
    /// The source text of the row element.
    pub raw_record: &'a str,
    pub errors: &'a mut Vec<ValueError>,
    /// Whether a node that matches no field is appended to `errors`.
    pub report_unknown_fields: bool,
}

impl Decoder<'_> {
    /// Decodes the attributes, child elements and text content of `parent` into row `row` of `builders`.
    pub fn decode_struct(
        &mut self,
        parent: NodeRef,
        builders: &mut [ColumnBuilder],
        columns: &[Column],
        row: usize,
    ) {
        let mut open_array_indices = Vec::new();
        let mut predicted_index = 0;
        let children = parent.children().map(|child| (child.name(), child, false));
        let text_content =
            (!parent.text().is_empty()).then_some((&*self.options.value_tag, parent, true));
        for (name, node, is_text_content) in children.chain(text_content) {
            let first_new_error = self.errors.len();
            match resolve_column(columns, name, predicted_index) {
                Some(index) => {
                    let mut builder = &mut builders[index];
                    let mut ty = &columns[index].ty;
                    builder.pad_with_nulls(row);
                    let is_duplicate = builder.row_count() > row;
                    if let SqlType::Array { element, .. } = ty {
                        if open_array_indices.last() != Some(&index) {
                            open_array_indices.push(index);
                        }
                        builder = &mut builder.children_mut()[0];
                        ty = element;
                    }
                    if is_duplicate {
                        self.report_duplicate(node, builder);
                    } else if is_text_content {
                        self.decode_text(node, builder);
                    } else {
                        self.decode_value(node, builder, ty);
                    }
                    predicted_index = index + 1;
                }
                None if !self.report_unknown_fields => {}
                None if is_text_content => {
                    self.errors.push(ValueError::from_string(
                        Vec::new(),
                        node.text().to_owned(),
                        None,
                    ));
                }
                None => self.report_node(node, None),
            }
            if self.errors.len() > first_new_error {
                ValueError::prefix_paths(&mut self.errors[first_new_error..], name);
            }
        }
        for index in open_array_indices {
            if builders[index].row_count() == row {
                builders[index].finish_row();
            }
        }
    }

    /// Appends `node` to `builder`, whose type is `ty`.
    pub fn decode_value(&mut self, node: NodeRef, builder: &mut ColumnBuilder, ty: &SqlType) {
        let row = builder.row_count();
        let is_leaf = !node.has_elements() && !node.has_attributes();
        match ty {
            _ if node.is_nil() => builder.push_null(),
            SqlType::Struct(_) | SqlType::Map { .. }
                if is_leaf && is_null_text(node.text(), self.options) =>
            {
                builder.push_null()
            }
            SqlType::Struct(columns) => {
                self.decode_struct(node, builder.children_mut(), columns, row);
                builder.finish_row();
            }
            SqlType::Map { key, value, .. }
                if **key == SqlType::String
                    && node.text().is_empty()
                    && !has_duplicates(node.children().map(NodeRef::name)) =>
            {
                for child in node.children() {
                    builder.children_mut()[0].push_bytes(child.name().as_bytes());
                    self.decode_value(child, &mut builder.children_mut()[1], value);
                }
                builder.finish_row();
            }
            SqlType::Variant
                if let Ok(encoded) =
                    variant::encode_json(&format_json(node, self.options, true)) =>
            {
                builder.push_variant(&encoded)
            }
            _ if is_leaf => self.decode_text(node, builder),
            SqlType::String
                if !node.has_attributes() && builder.type_source() == TypeSource::Declared =>
            {
                builder.push_bytes(self.raw_record[node.content_range()].trim().as_bytes())
            }
            _ => {
                builder.push_null();
                self.report_node(
                    node,
                    Some(CastFailure::new(CastErrorKind::Invalid, builder)),
                );
            }
        }
    }

    /// Parses the text content of `node`, and appends it to `builder`.
    fn decode_text(&mut self, node: NodeRef, builder: &mut ColumnBuilder) {
        let text = node.text();
        if self.options.null_value.as_deref() == Some(text) {
            builder.push_null();
        } else if text.is_empty()
            && *builder.ty() == SqlType::String
            && builder.type_source() != TypeSource::AllNullSample
        {
            builder.push_bytes(b"");
        } else if let Err(kind) = builder.parse_and_push(
            PaddedSlice::new(node.padded_text(), text.len()),
            &self.options.parse_options,
            Syntax::String,
        ) {
            let failure = CastFailure::new(kind, builder);
            self.errors.push(ValueError::from_string(
                Vec::new(),
                text.to_owned(),
                Some(failure),
            ));
        }
    }

    fn report_node(&mut self, node: NodeRef, cast_failure: Option<CastFailure>) {
        let json = format_json(node, self.options, false);
        self.errors.push(ValueError {
            path: Vec::new(),
            value: json.clone(),
            json,
            cast_failure,
        });
    }

    /// Reports a repeated `node` whose column is not an array.
    fn report_duplicate(&mut self, node: NodeRef, builder: &ColumnBuilder) {
        let target_type = SqlType::array(builder.ty().clone());
        self.errors.push(ValueError {
            path: Vec::new(),
            value: format!("a second <{}>", node.name()),
            json: format_json(node, self.options, false),
            cast_failure: Some(CastFailure {
                kind: CastErrorKind::Invalid,
                target_type,
                type_source: builder.type_source(),
            }),
        });
    }
}

/// Returns the index of the column `name`. Tries `predicted_index`, then exact matches, and then ignores case.
#[inline(always)]
fn resolve_column(columns: &[Column], name: &str, predicted_index: usize) -> Option<usize> {
    if columns
        .get(predicted_index)
        .is_some_and(|column| column.name == name)
    {
        return Some(predicted_index);
    }
    columns
        .iter()
        .position(|column| column.name == name)
        .or_else(|| find_column(columns, name))
}

/// Returns `true` if `text` is empty or equals `nullValue`.
#[inline(always)]
pub fn is_null_text(text: &str, options: &ReadOptions) -> bool {
    text.is_empty() || options.null_value.as_deref() == Some(text)
}

/// Formats `node` as JSON, with repeated children as arrays. Without `infer_types`, every scalar is a string.
fn format_json(node: NodeRef, options: &ReadOptions, infer_types: bool) -> String {
    let format_text = || {
        if infer_types {
            format_typed_value(node.text(), &options.parse_options)
        } else {
            render::format_json_string(node.text())
        }
    };
    let mut children: Vec<_> = node.children().collect();
    if children.is_empty() {
        return format_text();
    }
    children.sort_by_key(|child| child.name());
    let mut members = Vec::new();
    for group in children.chunk_by(|left, right| left.name() == right.name()) {
        let values: Vec<_> = group
            .iter()
            .map(|child| format_json(*child, options, infer_types))
            .collect();
        let joined_values = values.join(",");
        members.push((
            group[0].name(),
            if group.len() == 1 {
                joined_values
            } else {
                format!("[{joined_values}]")
            },
        ));
    }
    if !node.text().is_empty() {
        members.push((&options.value_tag, format_text()));
    }
    render::format_json_object(members)
}
