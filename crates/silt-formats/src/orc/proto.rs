//! The protobuf messages of an ORC file's metadata, with only the fields that the reader uses.
//!
//! Field numbers and enum values are those of the ORC v1 specification.

use prost::{Enumeration, Message};

/// The uncompressed trailer, which locates the [`Footer`].
#[derive(Clone, Message)]
pub struct PostScript {
    #[prost(uint64, optional, tag = "1")]
    pub footer_length: Option<u64>,
    #[prost(enumeration = "CompressionKind", optional, tag = "2")]
    pub compression: Option<i32>,
    #[prost(uint64, optional, tag = "3")]
    pub compression_block_size: Option<u64>,
}

/// The file's schema and stripe directory.
#[derive(Clone, Message)]
pub struct Footer {
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<StripeInformation>,
    /// The type tree in preorder. A type's index is its column id.
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(uint64, optional, tag = "6")]
    pub number_of_rows: Option<u64>,
    /// Present if any column is encrypted. The message is not decoded.
    #[prost(bytes = "vec", optional, tag = "10")]
    pub encryption: Option<Vec<u8>>,
    #[prost(enumeration = "CalendarKind", optional, tag = "11")]
    pub calendar: Option<i32>,
}

/// The position of a stripe, which consists of its index, data and [`StripeFooter`], in that order.
#[derive(Clone, Message)]
pub struct StripeInformation {
    #[prost(uint64, optional, tag = "1")]
    pub offset: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub index_length: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub data_length: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub footer_length: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    pub number_of_rows: Option<u64>,
}

/// One node of the type tree.
#[derive(Clone, Message)]
pub struct Type {
    #[prost(enumeration = "TypeKind", optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, repeated, tag = "2")]
    pub subtypes: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub field_names: Vec<String>,
    #[prost(uint32, optional, tag = "5")]
    pub precision: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    pub scale: Option<u32>,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<TypeAttribute>,
}

/// A writer's annotation of a [`Type`], such as Spark's name for it.
#[derive(Clone, Message)]
pub struct TypeAttribute {
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

/// The streams of one stripe, in file order, and the encoding of each column.
#[derive(Clone, Message)]
pub struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<StreamInformation>,
    #[prost(message, repeated, tag = "2")]
    pub columns: Vec<ColumnEncoding>,
    #[prost(string, optional, tag = "3")]
    pub writer_timezone: Option<String>,
}

/// The role, column id and byte length of one stream.
#[derive(Clone, Message)]
pub struct StreamInformation {
    #[prost(enumeration = "StreamKind", optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub column: Option<u32>,
    #[prost(uint64, optional, tag = "3")]
    pub length: Option<u64>,
}

/// How one column is encoded in one stripe.
#[derive(Clone, Message)]
pub struct ColumnEncoding {
    #[prost(enumeration = "EncodingKind", optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub dictionary_size: Option<u32>,
}

/// The codec of every stream and footer in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum CompressionKind {
    None = 0,
    Zlib = 1,
    Snappy = 2,
    Lzo = 3,
    Lz4 = 4,
    Zstd = 5,
}

/// The calendar of a file's dates and timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum CalendarKind {
    Unknown = 0,
    JulianGregorian = 1,
    ProlepticGregorian = 2,
}

/// ORC's data types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum TypeKind {
    Boolean = 0,
    Byte = 1,
    Short = 2,
    Int = 3,
    Long = 4,
    Float = 5,
    Double = 6,
    String = 7,
    Binary = 8,
    Timestamp = 9,
    List = 10,
    Map = 11,
    Struct = 12,
    Union = 13,
    Decimal = 14,
    Date = 15,
    Varchar = 16,
    Char = 17,
    TimestampInstant = 18,
}

/// The kinds of stream that hold values. Indexes and Bloom filters have other numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum StreamKind {
    Present = 0,
    Data = 1,
    Length = 2,
    DictionaryData = 3,
    Secondary = 5,
}

/// Direct or dictionary encoding, with version 1 or 2 of the integer run-length encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum EncodingKind {
    Direct = 0,
    Dictionary = 1,
    DirectV2 = 2,
    DictionaryV2 = 3,
}
