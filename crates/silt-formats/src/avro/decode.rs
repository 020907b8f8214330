//! Decodes Avro's binary encoding directly into column builders.

use silt_types::builder::{ColumnBuilder, ValueBuffer};

use super::schema::{Node, TimeUnit};

/// The maximum number of zero-length records or array items, such as nulls, in one block.
pub const MAX_EMPTY_VALUES: usize = 1 << 24;
/// The maximum length of the varint of a `long`.
pub const MAX_VARINT_BYTES: usize = 10;

/// Decodes the values of one block. Every method returns `None` if the block is corrupt.
pub struct Decoder<'a> {
    /// The bytes that have not been decoded yet.
    pub remaining: &'a [u8],
    /// The number of further array items and map entries that the block may contain.
    item_budget: usize,
}

impl<'a> Decoder<'a> {
    /// Creates a decoder at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            remaining: bytes,
            item_budget: bytes.len() + MAX_EMPTY_VALUES,
        }
    }

    /// Reads a zigzag-encoded varint.
    #[inline(always)]
    pub fn read_long(&mut self) -> Option<i64> {
        let (zigzag, length) = match self
            .remaining
            .first_chunk()
            .map(|word| u64::from_le_bytes(*word))
        {
            Some(word) if word & 0x80 == 0 => (word & 0x7f, 1),
            Some(word) if !word & 0x8080_8080_8080_8080 != 0 => {
                let stop_bits = !word & 0x8080_8080_8080_8080;
                // Removes the continuation bits between the 7-bit groups, in three steps.
                let groups = word & (stop_bits ^ (stop_bits - 1)) & 0x7f7f_7f7f_7f7f_7f7f;
                let pairs =
                    (groups & 0x007f_007f_007f_007f) | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
                let quads = (pairs & 0x0000_3fff_0000_3fff) | (pairs & 0x3fff_0000_3fff_0000) >> 2;
                (
                    (quads & 0x0fff_ffff) | (quads >> 32) << 28,
                    stop_bits.trailing_zeros() as usize / 8 + 1,
                )
            }
            _ => {
                let length = self
                    .remaining
                    .iter()
                    .take(MAX_VARINT_BYTES)
                    .position(|byte| byte & 0x80 == 0)?
                    + 1;
                let bytes = &self.remaining[..length];
                (
                    bytes
                        .iter()
                        .rev()
                        .fold(0, |zigzag, byte| zigzag << 7 | u64::from(byte & 0x7f)),
                    length,
                )
            }
        };
        self.remaining = &self.remaining[length..];
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Reads the next `length` bytes.
    #[inline(always)]
    pub fn read_fixed(&mut self, length: usize) -> Option<&'a [u8]> {
        self.remaining.split_off(..length)
    }

    /// Reads a length and then that many bytes.
    #[inline(always)]
    pub fn read_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.read_long()?;
        self.read_fixed(length.try_into().ok()?)
    }

    /// Calls `read_item` for each item of an array or entry of a map.
    pub fn read_items(&mut self, mut read_item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        loop {
            let item_count = self.read_long()?;
            if item_count == 0 {
                return Some(());
            }
            // A negative count is followed by the items' size in bytes.
            if item_count < 0 {
                self.read_long()?;
            }
            self.item_budget = self
                .item_budget
                .checked_sub(item_count.unsigned_abs() as usize)?;
            for _ in 0..item_count.unsigned_abs() {
                read_item(self)?;
            }
        }
    }

    /// Decodes one value for each of `nodes` into the corresponding builder, at `row_index`.
    pub fn decode_record(
        &mut self,
        nodes: &[Node],
        builders: &mut [ColumnBuilder],
        row_index: usize,
    ) -> Option<()> {
        for (node, builder) in nodes.iter().zip(builders) {
            builder.pad_with_nulls(row_index);
            self.decode_value(node, builder)?;
        }
        Some(())
    }

    #[inline(always)]
    fn decode_value(&mut self, mut node: &Node, builder: &mut ColumnBuilder) -> Option<()> {
        if let Node::MergedUnion(branches) = node {
            node = branches.get(self.read_long()? as usize)?;
        }
        match (node, &mut builder.values) {
            (Node::Null, _) => {
                builder.push_null();
                return Some(());
            }
            (Node::Integer(TimeUnit::Unscaled), ValueBuffer::Long(values)) => {
                values.push(self.read_long()?)
            }
            (Node::Integer(_), ValueBuffer::Int(values)) => {
                values.push(self.read_long()?.try_into().ok()?)
            }
            (Node::Double, ValueBuffer::Double(values)) => {
                values.push(f64::from_le_bytes(self.read_fixed(8)?.try_into().ok()?))
            }
            (Node::Boolean, ValueBuffer::Boolean(values)) => {
                values.push(self.read_fixed(1)?[0] != 0)
            }
            (Node::Bytes, ValueBuffer::Bytes { data, .. }) => {
                let length = self.read_length()?;
                silt_types::text::swar::PaddedSlice::new(self.remaining, length).append_to(data);
                self.remaining = &self.remaining[length..];
            }
            (Node::Decimal(fixed_size), ValueBuffer::Decimal(values)) => {
                let length = fixed_size.or_else(|| self.read_length())?;
                values.push(decode_twos_complement(self.read_fixed(length)?)?);
            }
            _ => return self.decode_uncommon_value(node, builder),
        }
        builder.finish_row();
        Some(())
    }

    #[inline(always)]
    fn read_length(&mut self) -> Option<usize> {
        usize::try_from(self.read_long()?)
            .ok()
            .filter(|&length| length <= self.remaining.len())
    }

    /// Decodes the less common types, out of line so that the inlined `decode_value` stays small.
    #[inline(never)]
    fn decode_uncommon_value(&mut self, node: &Node, builder: &mut ColumnBuilder) -> Option<()> {
        let row_index = builder.row_count();
        match (node, &mut builder.values) {
            (Node::Integer(TimeUnit::Millis), ValueBuffer::Long(values)) => {
                values.push(self.read_long()?.checked_mul(1000)?)
            }
            (Node::Integer(_), ValueBuffer::Long(values)) => {
                values.push(self.read_long()?.div_euclid(1000))
            }
            (Node::Float, ValueBuffer::Float(values)) => {
                values.push(f32::from_le_bytes(self.read_fixed(4)?.try_into().ok()?))
            }
            (Node::Float, ValueBuffer::Double(values)) => {
                values.push(f32::from_le_bytes(self.read_fixed(4)?.try_into().ok()?).into())
            }
            (Node::Fixed(size), ValueBuffer::Bytes { data, .. }) => {
                data.extend_from_slice(self.read_fixed(*size)?)
            }
            (Node::Enum(symbols), ValueBuffer::Bytes { data, .. }) => {
                data.extend_from_slice(symbols.get(self.read_long()? as usize)?.as_bytes())
            }
            (Node::Uuid, ValueBuffer::Bytes { data, .. }) => {
                let hex = format!(
                    "{:032x}",
                    u128::from_be_bytes(self.read_fixed(16)?.try_into().ok()?)
                );
                data.extend(
                    [
                        &hex[..8],
                        &hex[8..12],
                        &hex[12..16],
                        &hex[16..20],
                        &hex[20..],
                    ]
                    .join("-")
                    .bytes(),
                );
            }
            (Node::Array(item), ValueBuffer::Repeated { children, .. }) => {
                self.read_items(|decoder| decoder.decode_value(item, &mut children[0]))?
            }
            (Node::Map(item), ValueBuffer::Repeated { children, .. }) => {
                self.read_items(|decoder| {
                    children[0].push_bytes(decoder.read_bytes()?);
                    decoder.decode_value(item, &mut children[1])
                })?
            }
            (Node::Record(nodes), ValueBuffer::Struct(children)) => {
                self.decode_record(nodes, children, row_index)?
            }
            (Node::StructUnion(branches), ValueBuffer::Struct(children)) => {
                match branches.get(self.read_long()? as usize)? {
                    (Node::Null, _) => return self.decode_value(&Node::Null, builder),
                    (node, field_index) => self.decode_record(
                        std::slice::from_ref(node),
                        &mut children[*field_index..],
                        row_index,
                    )?,
                }
            }
            _ => return None,
        }
        builder.finish_row();
        Some(())
    }
}

/// Decodes a big-endian two's complement integer. Returns `None` if it overflows.
#[inline]
fn decode_twos_complement(bytes: &[u8]) -> Option<i128> {
    let sign = -i128::from(bytes.first().is_some_and(|byte| byte & 0x80 != 0));
    let (sign_extension, low_bytes) = bytes.split_at(bytes.len().saturating_sub(16));
    if sign_extension.iter().any(|&byte| byte != sign as u8) {
        return None;
    }
    Some(
        low_bytes
            .iter()
            .fold(sign, |value, &byte| value << 8 | i128::from(byte)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_long(value: i64) -> Vec<u8> {
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        let mut bytes = Vec::new();
        while zigzag >= 0x80 {
            bytes.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        bytes.push(zigzag as u8);
        bytes
    }

    #[test]
    fn long_of_every_length_is_decoded_with_and_without_following_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let expected = rng.i64(..) >> rng.u32(..64);
            let encoded = encode_long(expected);
            let suffix = vec![rng.u8(..); rng.usize(..10)];
            let bytes = [&encoded[..], &suffix].concat();
            let mut decoder = Decoder::new(&bytes);
            assert_eq!(decoder.read_long(), Some(expected));
            assert_eq!(decoder.remaining, suffix);
            assert_eq!(
                Decoder::new(&encoded[..encoded.len() - 1]).read_long(),
                None
            );
        }
    }

    #[test]
    fn item_count_above_the_budget_is_rejected() {
        let bytes = encode_long(i64::MAX);
        assert_eq!(Decoder::new(&bytes).read_items(|_| Some(())), None);
    }

    #[test]
    fn twos_complement_is_sign_extended() {
        assert_eq!(decode_twos_complement(&[]), Some(0));
        assert_eq!(decode_twos_complement(&[0x00, 0x80]), Some(128));
        assert_eq!(decode_twos_complement(&[0x80]), Some(-128));
        assert_eq!(decode_twos_complement(&[0xff; 20]), Some(-1));
        assert_eq!(decode_twos_complement(&[0x01; 17]), None);
    }
}
