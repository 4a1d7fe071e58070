//! A result that is too large for one message: a listing, or the files or rows of a call.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::{StreamExt, stream, stream::BoxStream};
use tracing::Span;

use crate::Result;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Opens one share of a dataset. It gives the same rows each time, so that a reader can start over.
pub type Part = Arc<dyn Fn() -> Batches + Send + Sync>;

/// Rows pinned to one table state. Each part becomes a Flight endpoint.
#[derive(Clone)]
pub struct Dataset {
    pub schema: SchemaRef,
    pub parts: Vec<Part>,
    /// The number of rows, where it is known without reading them.
    pub rows: Option<u64>,
}

impl Dataset {
    pub fn from_batch(batch: RecordBatch) -> Self {
        Self {
            schema: batch.schema(),
            rows: Some(batch.num_rows() as u64),
            parts: vec![Arc::new(move || stream::iter([Ok(batch.clone())]).boxed())],
        }
    }

    /// Rows are read after the request that planned them has ended, but belong to its span.
    pub(crate) fn in_span(self, span: &Span) -> Self {
        let within = |part: Part| -> Part {
            let span = span.clone();
            Arc::new(move || {
                let (mut batches, span) = (span.in_scope(|| part()), span.clone());
                stream::poll_fn(move |context| span.in_scope(|| batches.poll_next_unpin(context))).boxed()
            })
        };
        Self { parts: self.parts.into_iter().map(within).collect(), ..self }
    }

    /// Every part, in order.
    pub fn batches(&self) -> Batches {
        stream::iter(self.parts.clone()).flat_map(|part| part()).boxed()
    }
}
