//! Repairs the footer of a Parquet file that Dremio wrote.
//!
//! Dremio stored a private list in field 15 of `ColumnMetaData`, which Parquet later assigned to an integer. Thrift
//! requires a reader to skip a field of the wrong type, but the `parquet` crate fails. So the field gets an unused id.

use crate::limits;

/// The field ids of `row_groups`, `columns`, `meta_data` and the private field.
const PRIVATE_FIELD_PATH: [u64; 4] = [4, 1, 3, 15];

// The type ids of Thrift's compact protocol.
const BOOLEAN_TRUE: u8 = 1;
const BOOLEAN_FALSE: u8 = 2;
const I8: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// Changes the id of each private field in `footer`. Returns `None` if `footer` is malformed.
pub fn renumber_private_field(footer: &mut [u8]) -> Option<()> {
    ThriftPatcher {
        bytes: footer,
        position: 0,
        field_path: Vec::new(),
    }
    .visit_value(STRUCT, 0)
}

/// Traverses a message in Thrift's compact protocol. Every method returns `None` if it is malformed.
struct ThriftPatcher<'a> {
    bytes: &'a mut [u8],
    position: usize,
    /// The ids of the fields that enclose `position`.
    field_path: Vec<u64>,
}

impl ThriftPatcher<'_> {
    fn read_byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    fn read_varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.read_byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn visit_value(&mut self, type_id: u8, depth: usize) -> Option<()> {
        if depth > limits::MAX_TYPE_DEPTH {
            return None;
        }
        match type_id {
            BOOLEAN_TRUE | BOOLEAN_FALSE | I8 => {
                self.read_byte()?;
            }
            I16 | I32 | I64 => {
                self.read_varint()?;
            }
            DOUBLE | BINARY => {
                let length = if type_id == DOUBLE {
                    8
                } else {
                    self.read_varint()?
                };
                self.position = self.position.checked_add(length as usize)?;
            }
            LIST => {
                let header = self.read_byte()?;
                let element_count = if header >> 4 == 15 {
                    self.read_varint()?
                } else {
                    u64::from(header >> 4)
                };
                for _ in 0..element_count {
                    self.visit_value(header & 15, depth + 1)?;
                }
            }
            STRUCT => self.visit_fields(depth)?,
            _ => return None,
        }
        Some(())
    }

    fn visit_fields(&mut self, depth: usize) -> Option<()> {
        let mut field_id = 0;
        while let header @ 1.. = self.read_byte()? {
            let id_delta = header >> 4;
            let type_id = header & 15;
            field_id = if id_delta == 0 {
                self.read_varint()? >> 1
            } else {
                field_id + u64::from(id_delta)
            };
            self.field_path.push(field_id);
            if self.field_path == PRIVATE_FIELD_PATH && type_id == LIST && id_delta > 0 {
                // Sets the id delta to its maximum.
                self.bytes[self.position - 1] |= 0xf0;
            }
            // A boolean field's value is its type id.
            if type_id > BOOLEAN_FALSE {
                self.visit_value(type_id, depth + 1)?;
            }
            self.field_path.pop();
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a footer with one column, whose metadata has field 14 and then `field`.
    fn create_footer(field: &[u8]) -> Vec<u8> {
        [&[0x49, 0x1c, 0x19, 0x1c, 0x3c, 0xe6, 2], field, &[0; 4]].concat()
    }

    #[test]
    fn field_15_is_renumbered_only_if_it_is_a_list() {
        let cases: [(&[u8], &[u8]); 2] = [
            (&[0x19, 0x15, 2], &[0xf9, 0x15, 2]),
            (&[0x15, 2], &[0x15, 2]),
        ];
        for (field, expected) in cases {
            let mut footer = create_footer(field);
            assert_eq!(renumber_private_field(&mut footer), Some(()));
            assert_eq!(footer, create_footer(expected));
        }
    }

    #[test]
    fn truncated_footer_is_rejected() {
        let footer = create_footer(&[0x19, 0x15, 2]);
        for length in 0..footer.len() {
            assert_eq!(
                renumber_private_field(&mut footer[..length].to_vec()),
                None,
                "length {length}"
            );
        }
    }
}
