//! The end of a file: its compression, its columns, its stripes and its statistics.

use std::ops::Range;

use bytes::Bytes;

use super::{
    codec::Codec,
    input::Input,
    proto::{Footer, Postscript, Statistics, decode},
    schema::Column,
};
use crate::{Error, Result};

const PROLEPTIC_GREGORIAN: i32 = 2;

pub(crate) struct Tail {
    pub columns: Vec<Column>,
    pub stripes: Vec<Stripe>,
    pub rows: u64,
    /// Its dates before 1582 change when they are read.
    pub is_proleptic: bool,
    pub(super) codec: Option<Codec>,
    statistics: Vec<Bytes>,
}

#[derive(Debug, Clone)]
pub(crate) struct Stripe {
    pub(super) start: u64,
    pub footer: Range<u64>,
    pub(super) rows: u64,
}

impl Tail {
    /// How many of a file's last bytes [`Tail::parse`] needs. `end` has at least 256 of them, or all.
    pub(crate) fn length(end: &Bytes) -> Result<u64> {
        postscript(end).map(|(postscript, length)| postscript.footer_length.saturating_add(length as u64))
    }

    /// From the last bytes of a file of that size.
    pub(crate) fn parse(end: &Bytes, size: u64) -> Result<Self> {
        let (postscript, length) = postscript(end)?;
        if postscript.version.first().is_some_and(|major| *major > 0) {
            return Err(Error::unsupported(format!("the ORC version {:?} is not supported", postscript.version)));
        }
        let (codec, before) = (Codec::of(&postscript)?, end.len() - length);
        let start = (before as u64).checked_sub(postscript.footer_length).ok_or_else(cut_short)?;
        let footer: Footer = decode(Input::new(end.slice(start as usize..before), codec).footer()?, "footer")?;
        // Without the key, Java reads masked values in their place, and a rewrite would keep only those.
        if footer.encryption.is_some() {
            return Err(Error::unsupported("it has encrypted ORC columns, which are not supported"));
        }
        let (mut stripes, mut free, mut rows) = (Vec::new(), 0, 0_u64);
        for stripe in &footer.stripes {
            let start = stripe.offset.saturating_add(stripe.index_length).saturating_add(stripe.data_length);
            let end = start.saturating_add(stripe.footer_length);
            if stripe.offset < free || end > size {
                return Err(Error::corrupt("its ORC stripes overlap, or end after the file does"));
            }
            (free, rows) = (end, rows.saturating_add(stripe.rows));
            stripes.push(Stripe { start: stripe.offset, footer: start..end, rows: stripe.rows });
        }
        if rows != footer.rows {
            return Err(Error::corrupt(format!(
                "its ORC stripes have {rows} rows, but its footer says {}",
                footer.rows
            )));
        }
        // Java writes no types into the file of a table without rows or columns.
        let columns = if footer.types.is_empty() && rows == 0 { Vec::new() } else { Column::parse(&footer.types)? };
        // The first writers merged the bounds of strings wrongly.
        let statistics = if postscript.writer_version == 0 { Vec::new() } else { footer.statistics };
        Ok(Self { columns, stripes, rows, is_proleptic: footer.calendar == PROLEPTIC_GREGORIAN, codec, statistics })
    }

    pub(crate) fn statistics(&self, column: &Column) -> Option<Statistics> {
        decode(self.statistics.get(column.number as usize)?.clone(), "statistics").ok()
    }
}

fn cut_short() -> Error {
    Error::corrupt("it is truncated, or not an ORC file: it does not end in an ORC footer")
}

/// With its length, including the last byte, which states it.
fn postscript(end: &Bytes) -> Result<(Postscript, usize)> {
    let length = usize::from(*end.last().ok_or_else(cut_short)?) + 1;
    let start = end.len().checked_sub(length).ok_or_else(cut_short)?;
    let postscript: Postscript = decode(end.slice(start..end.len() - 1), "postscript").map_err(|_| cut_short())?;
    // Hive 0.11 wrote no magic here.
    if postscript.footer_length == 0 || postscript.magic.as_ref().is_some_and(|magic| magic != "ORC") {
        return Err(cut_short());
    }
    Ok((postscript, length))
}
