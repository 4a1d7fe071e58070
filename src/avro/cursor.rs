//! Reads Avro's binary encoding from a slice.

use super::{Malformed, Shape};

type Decoded<T> = Result<T, Malformed>;

const TRUNCATED: Malformed = Malformed("it is truncated: the Avro data ends in the middle of a value");
const WRONG_TYPE: Malformed = Malformed("a field does not have the type that Paimon gives it");

#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Most numbers are union branches and short lengths, of one byte.
    #[inline(always)]
    pub fn varint(&mut self) -> Decoded<i64> {
        match self.0 {
            [byte @ 0..0x80, rest @ ..] => {
                self.0 = rest;
                Ok(i64::from(byte >> 1) ^ -i64::from(byte & 1))
            }
            _ => self.long_varint(),
        }
    }

    #[inline]
    fn long_varint(&mut self) -> Decoded<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let (byte, rest) = self.0.split_first().ok_or(TRUNCATED)?;
            self.0 = rest;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(Malformed("it holds an Avro number of more than ten bytes"))
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(taken)
    }

    /// Bytes behind their length.
    #[inline(always)]
    pub fn sized(&mut self) -> Decoded<&'a [u8]> {
        let length = usize::try_from(self.varint()?).map_err(|_| Malformed("it holds a negative length"))?;
        self.take(length)
    }

    /// What was read since `earlier`, a copy of this cursor.
    #[inline]
    pub fn since(&self, earlier: Cursor<'a>) -> &'a [u8] {
        earlier.0.get(..earlier.0.len().saturating_sub(self.0.len())).unwrap_or_default()
    }

    /// Reads a union's branch index, if `shape` is a union, and returns the shape of the value that follows.
    #[inline(always)]
    pub fn branch<'s>(&mut self, shape: &'s Shape) -> Decoded<&'s Shape> {
        let Shape::Union(branches) = shape else { return Ok(shape) };
        let index = usize::try_from(self.varint()?).ok();
        index.and_then(|index| branches.get(index)).ok_or(Malformed("it selects a union branch that its schema lacks"))
    }

    /// Steps into a record that must not be null.
    #[inline]
    pub fn enter(&mut self, shape: &Shape) -> Decoded<()> {
        if matches!(self.branch(shape)?, Shape::Record(_)) { Ok(()) } else { Err(WRONG_TYPE) }
    }

    #[inline(always)]
    pub fn optional_long(&mut self, shape: &Shape) -> Decoded<Option<i64>> {
        match self.branch(shape)? {
            Shape::Varint => self.varint().map(Some),
            Shape::Null => Ok(None),
            _ => Err(WRONG_TYPE),
        }
    }

    #[inline(always)]
    pub fn long(&mut self, shape: &Shape) -> Decoded<i64> {
        self.optional_long(shape)?.ok_or(WRONG_TYPE)
    }

    /// A size or a count.
    #[inline]
    pub fn unsigned(&mut self, shape: &Shape) -> Decoded<u64> {
        u64::try_from(self.long(shape)?).map_err(|_| Malformed("it holds a negative size or count"))
    }

    #[inline(always)]
    pub fn optional_bytes(&mut self, shape: &Shape) -> Decoded<Option<&'a [u8]>> {
        match self.branch(shape)? {
            Shape::Bytes => self.sized().map(Some),
            Shape::Null => Ok(None),
            _ => Err(WRONG_TYPE),
        }
    }

    #[inline(always)]
    pub fn bytes(&mut self, shape: &Shape) -> Decoded<&'a [u8]> {
        self.optional_bytes(shape)?.ok_or(WRONG_TYPE)
    }

    #[inline]
    pub fn optional_text(&mut self, shape: &Shape) -> Decoded<Option<&'a str>> {
        let text = self.optional_bytes(shape)?.map(std::str::from_utf8);
        text.transpose().map_err(|_| Malformed("it holds a name that is not UTF-8"))
    }

    #[inline]
    pub fn text(&mut self, shape: &Shape) -> Decoded<&'a str> {
        self.optional_text(shape)?.ok_or(WRONG_TYPE)
    }

    /// Reads each item of an array. A null array is empty.
    #[inline]
    pub fn items<T>(
        &mut self,
        shape: &Shape,
        mut read: impl FnMut(&mut Self, &Shape) -> Decoded<T>,
    ) -> Decoded<Vec<T>> {
        let mut items = Vec::new();
        match self.branch(shape)? {
            Shape::Array(item) => self.each_item(|cursor| read(cursor, item).map(|item| items.push(item)))?,
            Shape::Null => {}
            _ => return Err(WRONG_TYPE),
        }
        Ok(items)
    }

    /// Walks the blocks of an array or a map.
    #[inline]
    pub fn each_item(&mut self, mut read: impl FnMut(&mut Self) -> Decoded<()>) -> Decoded<()> {
        loop {
            let count = self.varint()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                self.varint()?;
            }
            (0..count.unsigned_abs()).try_for_each(|_| read(self))?;
        }
    }

    #[inline(always)]
    pub fn skip(&mut self, shape: &Shape) -> Decoded<()> {
        match self.branch(shape)? {
            Shape::Null => Ok(()),
            Shape::Varint => self.varint().map(drop),
            Shape::Bytes => self.sized().map(drop),
            compound => self.skip_compound(compound),
        }
    }

    fn skip_compound(&mut self, shape: &Shape) -> Decoded<()> {
        match shape {
            Shape::Fixed(length) => self.take(*length).map(drop),
            Shape::Array(item) => self.each_item(|cursor| cursor.skip(item)),
            Shape::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.shape)),
            _ => Err(Malformed("its schema has a union directly inside a union")),
        }
    }
}
