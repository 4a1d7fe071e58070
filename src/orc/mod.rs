//! ORC files, decoded to Arrow with the values that Java's reader gives.
//!
//! Nothing here does I/O. A caller fetches the [`Tail`], then the footer of each stripe and the streams that it names.

mod budget;
mod codec;
mod column;
mod input;
mod lzo;
mod proto;
mod runs;
mod schema;
mod strings;
mod stripe;
mod tail;
#[cfg(test)]
mod tests;
mod time;

use arrow::array::{Array, RecordBatch};
use bytes::Bytes;

use self::budget::Budget;
pub(crate) use self::{
    proto::Statistics,
    schema::{Column, Kind},
    stripe::Layout,
    tail::Tail,
};
use crate::{Error, Result};

const WHOLE_FILE_BYTES: usize = 1 << 30;

/// Every column of a small file, by name. A batch in which a string is not UTF-8 has that column as binary.
/// A file without rows gives one empty batch, for its columns.
pub(crate) fn read_whole(file: Bytes) -> Result<Vec<RecordBatch>> {
    let tail = Tail::parse(&file, file.len() as u64)?;
    // The tail and the layouts have checked their ranges against the file's size.
    let slice = |range: std::ops::Range<u64>| file.slice(range.start as usize..range.end as usize);
    let (mut batches, mut budget) = (Vec::new(), Budget::new(WHOLE_FILE_BYTES));
    for stripe in &tail.stripes {
        let layout = Layout::parse(&tail, stripe, slice(stripe.footer.clone()), &tail.columns)?;
        let streams = layout.ranges().into_iter().map(slice).collect();
        for rows in layout.rows(streams) {
            let rows = rows?;
            let spent = budget.spend(rows.get_buffer_memory_size().saturating_add(rows.len() * 8));
            spent.map_err(|_| Error::unsupported("it is larger than 1 GiB once decoded"))?;
            batches.push(rows.into());
        }
    }
    if batches.is_empty() {
        let fields: Vec<_> = tail.columns.iter().map(schema::Column::field).collect();
        batches.push(RecordBatch::new_empty(arrow::datatypes::Schema::new(fields).into()));
    }
    Ok(batches)
}
