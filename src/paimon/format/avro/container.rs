//! The framing of an Avro file: its header and its blocks.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Codec, Cursor, Malformed, Shape};
use crate::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;

/// A schema and a codec. Records of files with equal encodings can be mixed byte for byte.
#[derive(Debug, PartialEq, Eq)]
pub struct Encoding {
    pub schema_json: Vec<u8>,
    pub shape: Shape,
    pub codec: Codec,
}

/// Compressed records, ready to be framed.
#[derive(Debug, Clone)]
pub struct Block {
    records: u64,
    bytes: Vec<u8>,
}

pub struct Container<'a> {
    pub encoding: Arc<Encoding>,
    sync: &'a [u8],
    blocks: Cursor<'a>,
}

impl<'a> Container<'a> {
    /// Refuses bytes that do not start like an Avro file.
    pub fn check_magic(file: &[u8]) -> Result<()> {
        if file.starts_with(MAGIC) {
            Ok(())
        } else if file.starts_with(b"ORC") || file.starts_with(b"PAR1") {
            Err(Error::unsupported(
                "it is ORC or Parquet, not Avro; only tables whose `manifest.format` is avro are supported",
            ))
        } else if MAGIC.starts_with(file) {
            Err(Error::corrupt("it is truncated: it ends before its Avro header"))
        } else {
            Err(Error::corrupt("it is not an Avro file"))
        }
    }

    pub fn open(file: &'a [u8]) -> Result<Self> {
        Self::check_magic(file)?;
        let mut cursor = Cursor(file);
        cursor.take(MAGIC.len())?;
        let (mut schema, mut codec): (&[u8], &[u8]) = (b"", b"null");
        cursor.each_item(|cursor| {
            match (cursor.sized()?, cursor.sized()?) {
                (b"avro.schema", value) => schema = value,
                (b"avro.codec", value) => codec = value,
                (b"avro.codec.compression_level", b"") => return Err(Malformed("its compression level is empty")),
                _ => {}
            }
            Ok(())
        })?;
        let sync = cursor.take(SYNC_BYTES)?;
        Ok(Self { encoding: Encoding::shared(schema, Codec::named(codec)?)?, sync, blocks: cursor })
    }

    /// Has `read` consume each record in turn, and returns their number.
    pub fn each_record(&self, mut read: impl FnMut(&mut Cursor<'_>) -> Result<()>) -> Result<u64> {
        let (mut blocks, mut buffer, mut total) = (self.blocks, Vec::new(), 0);
        while !blocks.0.is_empty() {
            let (count, compressed) = (blocks.varint()?, blocks.sized()?);
            if blocks.take(SYNC_BYTES)? != self.sync {
                return Err(Malformed("an Avro block does not end in the file's sync marker").into());
            }
            let mut records = Cursor(self.encoding.codec.decompress(compressed, &mut buffer)?);
            let count = u64::try_from(count).ok().filter(|count| *count <= records.0.len() as u64);
            let count = count.ok_or(Malformed("an Avro block is too short for its count of records"))?;
            (0..count).try_for_each(|_| read(&mut records))?;
            if !records.0.is_empty() {
                return Err(Malformed("an Avro block has bytes after its last record").into());
            }
            total += count;
        }
        Ok(total)
    }
}

impl Encoding {
    /// A table's thousands of files have a handful of schemas, and compiling one takes longer than reading a list.
    fn shared(schema_json: &[u8], codec: Codec) -> Result<Arc<Self>> {
        const REMEMBERED: usize = 32;
        static KNOWN: Mutex<Vec<Arc<Encoding>>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = known.iter().find(|known| known.codec == codec && known.schema_json == schema_json) {
            return Ok(found.clone());
        }
        let encoding = Arc::new(Self { shape: Shape::parse(schema_json)?, schema_json: schema_json.to_vec(), codec });
        known.truncate(REMEMBERED - 1);
        known.insert(0, encoding.clone());
        Ok(encoding)
    }

    /// Compresses records that are already in this encoding's schema.
    pub fn block(&self, records: u64, mut bytes: Vec<u8>) -> Result<Block> {
        let compressed = self.codec.for_writing().compress(&mut bytes);
        compressed.map_err(|error| Error::internal(format!("cannot compress an Avro block: {error}")))?;
        Ok(Block { records, bytes })
    }

    /// A whole file.
    pub fn frame(&self, blocks: &[Block]) -> Vec<u8> {
        let sync: [u8; SYNC_BYTES] = rand::random();
        let mut file = MAGIC.to_vec();
        push_varint(&mut file, 2);
        for part in [b"avro.schema", &self.schema_json[..], b"avro.codec", self.codec.name().as_bytes()] {
            push_sized(&mut file, part);
        }
        push_varint(&mut file, 0);
        file.extend(sync);
        for block in blocks.iter().filter(|block| block.records > 0) {
            push_varint(&mut file, block.records);
            push_sized(&mut file, &block.bytes);
            file.extend(sync);
        }
        file
    }
}

impl Block {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

fn push_varint(out: &mut Vec<u8>, value: u64) {
    let mut zigzag = value << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn push_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    push_varint(out, bytes.len() as u64);
    out.extend(bytes);
}
