//! Parses an Avro schema into a tree of decoding instructions and the Delta types that they produce.

use std::collections::HashMap;

use serde_json::Value;
use silt_types::{Column, Error, ErrorClass, Result, SqlType, ddl, limits};

use super::create_corrupt_file_error;
use crate::ReadOptions;

/// How one value is decoded.
#[derive(Clone)]
pub enum Node {
    Null,
    Boolean,
    /// An `int` or a `long`.
    Integer(TimeUnit),
    Float,
    Double,
    Bytes,
    Fixed(usize),
    /// A two's complement integer, of a fixed size or else with a length prefix.
    Decimal(Option<usize>),
    Uuid,
    Enum(Vec<String>),
    Array(Box<Node>),
    Map(Box<Node>),
    Record(Vec<Node>),
    /// A union whose branches are all decoded into one column.
    MergedUnion(Vec<Node>),
    /// A union that is decoded into a struct. Each non-null branch has the index of its field.
    StructUnion(Vec<(Node, usize)>),
}

/// The unit of an integer, if it must be converted to microseconds.
#[derive(Clone, Copy)]
pub enum TimeUnit {
    Unscaled,
    Millis,
    Nanos,
}

/// The definition of a record, enum or fixed type.
struct NamedType {
    node: Node,
    ty: SqlType,
    /// The number of descendants of `node`, which each reference to the type adds to the schema.
    node_count: usize,
}

struct SchemaParser<'a> {
    options: &'a ReadOptions,
    /// The types by full name. A value is `None` while its definition is being parsed.
    named_types: HashMap<String, Option<NamedType>>,
    node_count: usize,
}

/// Returns the node and the column of each field of a record schema. Any other schema has one column, `value`.
pub fn parse_schema(json: &str, options: &ReadOptions) -> Result<(Vec<Node>, Vec<Column>)> {
    let schema = serde_json::from_str(json)
        .map_err(|_| create_corrupt_file_error("`avro.schema` is not valid JSON"))?;
    let mut parser = SchemaParser {
        options,
        named_types: HashMap::new(),
        node_count: 0,
    };
    match parser.parse_type(&schema, "", 0)? {
        (Node::Record(nodes), SqlType::Struct(columns)) => Ok((nodes, columns)),
        (node, ty) => Ok((vec![node], vec![Column::new("value", ty)])),
    }
}

impl SchemaParser<'_> {
    fn parse_type(
        &mut self,
        schema: &Value,
        namespace: &str,
        depth: usize,
    ) -> Result<(Node, SqlType)> {
        self.node_count += 1;
        if depth > limits::MAX_TYPE_DEPTH {
            return Err(limits::create_type_depth_error());
        }
        if self.node_count > 4 * limits::MAX_COLUMNS {
            return Err(limits::create_column_count_error());
        }
        let type_name = match schema {
            Value::Array(branches) => return self.parse_union(branches, namespace, depth),
            Value::Object(members) if !members.get("type").is_some_and(Value::is_string) => {
                return self.parse_type(&schema["type"], namespace, depth + 1);
            }
            _ => schema
                .as_str()
                .or(schema["type"].as_str())
                .ok_or_else(|| create_attribute_error("type"))?,
        };
        let logical_type = schema["logicalType"].as_str().unwrap_or_default();
        Ok(match type_name {
            "null" => (Node::Null, SqlType::Void),
            "boolean" => (Node::Boolean, SqlType::Boolean),
            "int" if logical_type == "date" => (Node::Integer(TimeUnit::Unscaled), SqlType::Date),
            "int" => (Node::Integer(TimeUnit::Unscaled), SqlType::Int),
            "long" => resolve_long(logical_type),
            "float" => (Node::Float, SqlType::Float),
            "double" => (Node::Double, SqlType::Double),
            "string" => (Node::Bytes, SqlType::String),
            "bytes"
                if logical_type == "decimal"
                    && let Some(ty) = parse_decimal(schema, None)? =>
            {
                (Node::Decimal(None), ty)
            }
            "bytes" => (Node::Bytes, SqlType::Binary),
            "array" => {
                let (node, ty) = self.parse_type(&schema["items"], namespace, depth + 1)?;
                (Node::Array(node.into()), SqlType::array(ty))
            }
            "map" => {
                let (node, ty) = self.parse_type(&schema["values"], namespace, depth + 1)?;
                (Node::Map(node.into()), SqlType::map(SqlType::String, ty))
            }
            "record" | "error" | "enum" | "fixed" => {
                self.define_named_type(type_name, schema, namespace, depth)?
            }
            name => self.resolve_named_type(name, namespace)?,
        })
    }

    fn resolve_named_type(&mut self, name: &str, namespace: &str) -> Result<(Node, SqlType)> {
        let candidates = [
            format!("{namespace}.{name}"),
            name.to_owned(),
            format!(".{name}"),
        ];
        match candidates
            .iter()
            .find_map(|full_name| self.named_types.get(full_name))
        {
            Some(Some(NamedType {
                node,
                ty,
                node_count,
            })) => {
                self.node_count += node_count;
                Ok((node.clone(), ty.clone()))
            }
            Some(None) => Err(Error::new(
                ErrorClass::UnsupportedType,
                format!("Delta has no type for the recursive record `{name:.100}`"),
            )),
            None => Err(create_corrupt_file_error(&format!(
                "`avro.schema` has the undefined type `{name:.100}`"
            ))),
        }
    }

    fn define_named_type(
        &mut self,
        type_name: &str,
        schema: &Value,
        enclosing_namespace: &str,
        depth: usize,
    ) -> Result<(Node, SqlType)> {
        let name = schema["name"].as_str().unwrap_or_default();
        let default_namespace = schema["namespace"].as_str().unwrap_or(enclosing_namespace);
        let (namespace, name) = name.rsplit_once('.').unwrap_or((default_namespace, name));
        let full_name = format!("{namespace}.{name}");
        let previous_node_count = self.node_count;
        self.named_types.insert(full_name.clone(), None);
        let (node, ty) = match type_name {
            "fixed" => parse_fixed(schema)?,
            "enum" => {
                let symbols = get_array_attribute(schema, "symbols")?.iter();
                let symbols = symbols.map(|symbol| symbol.as_str().unwrap_or_default().to_owned());
                (Node::Enum(symbols.collect()), SqlType::String)
            }
            _ => self.parse_record(schema, namespace, depth)?,
        };
        let node_count = self.node_count - previous_node_count;
        self.named_types.insert(
            full_name,
            Some(NamedType {
                node: node.clone(),
                ty: ty.clone(),
                node_count,
            }),
        );
        Ok((node, ty))
    }

    fn parse_record(
        &mut self,
        schema: &Value,
        namespace: &str,
        depth: usize,
    ) -> Result<(Node, SqlType)> {
        let mut nodes = Vec::new();
        let mut columns = Vec::new();
        for field in get_array_attribute(schema, "fields")? {
            let name = field["name"].as_str().unwrap_or_default();
            let (node, ty) = self
                .parse_type(&field["type"], namespace, depth + 1)
                .map_err(|error| error.with_column(name))?;
            nodes.push(node);
            columns.push(Column::new(name, ty));
        }
        ddl::check_names(columns.iter().map(|column| column.name.as_str()))?;
        Ok((Node::Record(nodes), SqlType::Struct(columns)))
    }

    fn parse_union(
        &mut self,
        branches: &[Value],
        namespace: &str,
        depth: usize,
    ) -> Result<(Node, SqlType)> {
        let mut indexed_nodes = Vec::new();
        let mut fields = Vec::new();
        for branch in branches {
            let (node, ty) = self.parse_type(branch, namespace, depth)?;
            indexed_nodes.push((node, fields.len()));
            if ty != SqlType::Void {
                fields.push(Column::new(
                    self.format_union_field_name(branch, fields.len()),
                    ty,
                ));
            }
        }
        let field_types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
        let merged_type = match field_types[..] {
            [] => SqlType::Void,
            [ty] => ty.clone(),
            [SqlType::Int, SqlType::Long] | [SqlType::Long, SqlType::Int] => SqlType::Long,
            [SqlType::Float, SqlType::Double] | [SqlType::Double, SqlType::Float] => {
                SqlType::Double
            }
            _ => return Ok((Node::StructUnion(indexed_nodes), SqlType::Struct(fields))),
        };
        Ok((
            Node::MergedUnion(indexed_nodes.into_iter().map(|(node, _)| node).collect()),
            merged_type,
        ))
    }

    fn format_union_field_name(&self, branch: &Value, field_index: usize) -> String {
        if !self.options.stable_union_identifiers {
            return format!("member{field_index}");
        }
        let type_name = branch
            .as_str()
            .or(branch["name"].as_str())
            .or(branch["type"].as_str())
            .unwrap_or_default();
        format!(
            "{}{}",
            self.options.union_prefix,
            type_name.rsplit('.').next().unwrap_or(type_name)
        )
    }
}

fn create_attribute_error(attribute: &str) -> Error {
    create_corrupt_file_error(&format!(
        "a type in `avro.schema` has a missing or invalid `{attribute}`"
    ))
}

fn get_array_attribute<'a>(schema: &'a Value, attribute: &str) -> Result<&'a Vec<Value>> {
    schema[attribute]
        .as_array()
        .ok_or_else(|| create_attribute_error(attribute))
}

fn parse_fixed(schema: &Value) -> Result<(Node, SqlType)> {
    let size = schema["size"]
        .as_u64()
        .ok_or_else(|| create_attribute_error("size"))? as usize;
    Ok(match schema["logicalType"].as_str() {
        Some("decimal") if let Some(ty) = parse_decimal(schema, Some(size))? => {
            (Node::Decimal(Some(size)), ty)
        }
        Some("uuid") if size == 16 => (Node::Uuid, SqlType::String),
        _ => (Node::Fixed(size), SqlType::Binary),
    })
}

/// Returns the node and type of a `long`. As the specification requires, an unknown logical type is ignored.
fn resolve_long(logical_type: &str) -> (Node, SqlType) {
    let (name, timestamp_type) = match logical_type.strip_prefix("local-") {
        Some(name) => (name, SqlType::TimestampNtz),
        None => (logical_type, SqlType::Timestamp),
    };
    match name {
        "timestamp-millis" => (Node::Integer(TimeUnit::Millis), timestamp_type),
        "timestamp-micros" => (Node::Integer(TimeUnit::Unscaled), timestamp_type),
        "timestamp-nanos" => (Node::Integer(TimeUnit::Nanos), timestamp_type),
        _ => (Node::Integer(TimeUnit::Unscaled), SqlType::Long),
    }
}

/// Returns the type of a `decimal`, or `None` if it is invalid, in which case the specification says to ignore it.
fn parse_decimal(schema: &Value, fixed_size: Option<usize>) -> Result<Option<SqlType>> {
    let precision = schema["precision"].as_u64().unwrap_or(0);
    let Some(scale) = schema.get("scale").map_or(Some(0), Value::as_u64) else {
        return Ok(None);
    };
    // The digits of the largest two's complement integer of that many bytes.
    let max_precision = fixed_size.map_or(u64::MAX, |size| {
        ((8.0 * size as f64 - 1.0) * std::f64::consts::LOG10_2) as u64
    });
    if !(1..=max_precision).contains(&precision) || scale > precision {
        return Ok(None);
    }
    if precision > 38 {
        return Err(Error::new(
            ErrorClass::UnsupportedType,
            format!("Delta has no type for decimal({precision},{scale})"),
        ));
    }
    Ok(Some(SqlType::Decimal {
        precision: precision as u8,
        scale: scale as u8,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Format;

    fn parse_columns(json: &str) -> Result<Vec<Column>> {
        Ok(parse_schema(json, &ReadOptions::new(Format::Avro))?.1)
    }

    #[test]
    fn union_is_merged_where_spark_merges_it() {
        let cases = [
            (r#"["null", "string"]"#, "value STRING"),
            (r#"["int", "null", "long"]"#, "value BIGINT"),
            (r#"["double", "float"]"#, "value DOUBLE"),
            (
                r#"["int", "null", "string"]"#,
                "value STRUCT<member0: INT, member1: STRING>",
            ),
        ];
        for (json, expected) in cases {
            assert_eq!(
                parse_columns(json).unwrap(),
                ddl::parse_columns(expected).unwrap(),
                "{json}"
            );
        }
    }

    #[test]
    fn recursive_and_undefined_types_are_rejected() {
        let recursive = r#"{"type": "record", "name": "a.R", "fields": [{"name": "next", "type": ["null", "R"]}]}"#;
        assert_eq!(
            parse_columns(recursive).unwrap_err().class(),
            ErrorClass::UnsupportedType
        );
        assert_eq!(
            parse_columns(r#""Undefined""#).unwrap_err().class(),
            ErrorClass::UnreadableFile
        );
    }
}
