//! The fields of ORC's protobuf messages that we read. Text is bytes, since writers do not check it.

use bytes::Bytes;
use prost::Message;

use crate::{Error, Result};

pub(super) fn decode<M: Message + Default>(bytes: Bytes, what: &str) -> Result<M> {
    M::decode(bytes).map_err(|_| Error::corrupt(format!("its ORC {what} cannot be decoded")))
}

#[derive(Message)]
pub(super) struct Postscript {
    #[prost(uint64, tag = "1")]
    pub footer_length: u64,
    #[prost(int32, tag = "2")]
    pub compression: i32,
    #[prost(uint64, optional, tag = "3")]
    pub block_size: Option<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
    #[prost(uint32, tag = "6")]
    pub writer_version: u32,
    #[prost(bytes = "bytes", optional, tag = "8000")]
    pub magic: Option<Bytes>,
}

/// Its larger parts are decoded one by one, after they are counted.
#[derive(Message)]
pub(super) struct Footer {
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<Stripe>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub types: Vec<Bytes>,
    #[prost(uint64, tag = "6")]
    pub rows: u64,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub statistics: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "10")]
    pub encryption: Option<Bytes>,
    #[prost(int32, tag = "11")]
    pub calendar: i32,
}

#[derive(Message)]
pub(super) struct Stripe {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, tag = "2")]
    pub index_length: u64,
    #[prost(uint64, tag = "3")]
    pub data_length: u64,
    #[prost(uint64, tag = "4")]
    pub footer_length: u64,
    #[prost(uint64, tag = "5")]
    pub rows: u64,
}

#[derive(Message)]
pub(super) struct Type {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub subtypes: Vec<u32>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub field_names: Vec<Bytes>,
    #[prost(uint32, optional, tag = "4")]
    pub maximum_length: Option<u32>,
    #[prost(uint32, optional, tag = "5")]
    pub precision: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    pub scale: Option<u32>,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub attributes: Vec<Bytes>,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Message)]
pub(super) struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    #[prost(bytes = "bytes", tag = "3")]
    pub writer_zone: Bytes,
}

#[derive(Message)]
pub(super) struct Stream {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub column: u32,
    #[prost(uint64, tag = "3")]
    pub length: u64,
}

impl Stream {
    pub(super) const PRESENT: i32 = 0;
    pub(super) const DATA: i32 = 1;
    pub(super) const LENGTH: i32 = 2;
    pub(super) const DICTIONARY: i32 = 3;
    /// The last kind that holds values. Indexes and bloom filters follow.
    pub(super) const SECONDARY: i32 = 5;
}

#[derive(Message)]
pub(super) struct Encoding {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub dictionary_size: u32,
}

impl Encoding {
    pub(super) const DIRECT: i32 = 0;
    pub(super) const DICTIONARY: i32 = 1;
    pub(super) const DIRECT_V2: i32 = 2;
    pub(super) const DICTIONARY_V2: i32 = 3;
}

#[derive(Message)]
pub(crate) struct Statistics {
    /// Those that are not NULL.
    #[prost(uint64, optional, tag = "1")]
    pub values: Option<u64>,
    #[prost(message, optional, tag = "2")]
    pub integers: Option<NumberBounds>,
    #[prost(message, optional, tag = "4")]
    pub strings: Option<TextBounds>,
    #[prost(message, optional, tag = "7")]
    pub dates: Option<NumberBounds>,
}

#[derive(Message)]
pub(crate) struct NumberBounds {
    #[prost(sint64, optional, tag = "1")]
    pub minimum: Option<i64>,
    #[prost(sint64, optional, tag = "2")]
    pub maximum: Option<i64>,
}

#[derive(Message)]
pub(crate) struct TextBounds {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub minimum: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub maximum: Option<Vec<u8>>,
}
