//! An ORC data or delete file, read a stripe at a time.

use std::sync::Arc;

use ::iceberg::spec::{PrimitiveType, Schema};
use arrow::{
    array::StructArray,
    datatypes::{DataType, Field, Fields, TimeUnit},
};
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};

use super::{
    conform::Ids,
    projection::{StoredColumn, project},
    source::Source,
};
use crate::{
    Error, Result,
    iceberg::{manifest::Metrics, value::Value},
    orc::{Column, Kind, Layout, Statistics, Tail},
};

const TAIL_GUESS: u64 = 64 << 10;
const MAX_TAIL_BYTES: u64 = 17 << 20;

pub(super) struct OrcFile {
    source: Source,
    tail: Tail,
}

impl OrcFile {
    pub(super) async fn open(mut source: Source) -> Result<Self> {
        let size = source.size;
        let mut end = source.hold(size.saturating_sub(TAIL_GUESS)..size).await?;
        let length = Tail::length(&end).map_err(|error| source.blame(error))?;
        if length > end.len() as u64 {
            end = source.hold(size.saturating_sub(length.min(MAX_TAIL_BYTES))..size).await?;
        }
        let tail = Tail::parse(&end, size).map_err(|error| source.blame(error))?;
        Ok(Self { source, tail })
    }

    pub(super) fn rows(&self) -> u64 {
        self.tail.rows
    }

    pub(super) fn fields(&self) -> Fields {
        self.tail.columns.iter().map(Column::field).collect()
    }

    pub(super) fn read(self, ids: Ids<'_>, wanted: &Fields) -> Result<BoxStream<'static, Result<StructArray>>> {
        let mut columns = self.tail.columns.clone();
        project(&mut columns, ids, &[wanted]).map_err(|error| self.source.blame(error))?;
        columns.retain(|column| column.kind != Kind::Skipped);
        let (stripes, shared) = (self.tail.stripes.clone(), Arc::new((self, columns)));
        let stripes = stream::iter(stripes).then(move |stripe| {
            let shared = shared.clone();
            async move {
                let (Self { source, tail }, columns) = &*shared;
                let footer = source.read(stripe.footer.clone()).await?;
                let layout = Layout::parse(tail, &stripe, footer, columns).map_err(|error| source.blame(error))?;
                let streams = source.read_all(&layout.ranges()).await?;
                let rows = stream::iter(layout.rows(streams));
                Ok::<_, Error>(rows.map_err(move |error| shared.0.source.blame(error)))
            }
        });
        Ok(stripes.try_flatten().boxed())
    }

    /// Null counts, and the bounds of integers, dates and strings. Writers have got those of the other types wrong.
    pub(super) fn metrics(&self, ids: Ids<'_>, schema: &Schema) -> Metrics {
        let (mut metrics, mut pending) = (Metrics::default(), vec![(&self.tail.columns, ids)]);
        while let Some((columns, ids)) = pending.pop() {
            for column in columns {
                if column.kind == Kind::Struct {
                    pending.push((&column.children, ids.inside(&column.name)));
                }
                let Some(field) = ids.of(&column.field()).and_then(|id| schema.field_by_id(id)) else { continue };
                let known = field.field_type.as_primitive_type().zip(self.tail.statistics(column));
                let Some((kind, statistics)) = known else { continue };
                let nulls = statistics.values.and_then(|values| i64::try_from(self.rows().checked_sub(values)?).ok());
                metrics.null_counts.extend(nulls.map(|nulls| (field.id, nulls)));
                if let Some((lower, upper)) = self.bounds(column.kind, kind, statistics) {
                    metrics.lower_bounds.push((field.id, lower.encode(kind)));
                    metrics.upper_bounds.push((field.id, upper.encode(kind)));
                }
            }
        }
        metrics
    }

    fn bounds(&self, stored: Kind, kind: &PrimitiveType, statistics: Statistics) -> Option<(Value, Value)> {
        let numbers = match (stored, kind) {
            (Kind::Byte | Kind::Short | Kind::Int, PrimitiveType::Int | PrimitiveType::Long)
            | (Kind::Long, PrimitiveType::Long) => statistics.integers?,
            (Kind::Date, PrimitiveType::Date) if !self.tail.is_proleptic => statistics.dates?,
            (Kind::String, PrimitiveType::String) => {
                // Java stores U+FFFD for bytes that are not UTF-8, and that is no bound.
                let is_exact = |bound: &Vec<u8>| !String::from_utf8_lossy(bound).contains(char::REPLACEMENT_CHARACTER);
                let (bounds, value) =
                    (statistics.strings?, |bound: Option<_>| bound.filter(is_exact).map(Value::Bytes));
                return value(bounds.minimum).zip(value(bounds.maximum));
            }
            _ => return None,
        };
        Some((Value::Integer(numbers.minimum?.into()), Value::Integer(numbers.maximum?.into())))
    }
}

impl StoredColumn for Column {
    fn field(&self) -> Field {
        Column::field(self)
    }

    fn children(&mut self) -> &mut [Self] {
        &mut self.children
    }

    fn skip(&mut self) {
        self.kind = Kind::Skipped;
    }

    fn read_as(&mut self, wanted: &DataType) -> Result<()> {
        self.kind = match (self.kind, wanted) {
            (Kind::Long, DataType::Time64(_)) => Kind::Time,
            (Kind::Binary, DataType::FixedSizeBinary(length)) => Kind::Fixed(*length),
            // Java refuses this too. The time on a writer's clock is no instant, unless that clock showed UTC.
            (Kind::Timestamp { is_instant, .. }, DataType::Timestamp(_, zone)) if is_instant != zone.is_some() => {
                let (stored, wanted) = if is_instant { ("with", "none") } else { ("without", "one") };
                let message =
                    format!("{} is an ORC timestamp {stored} a zone, and the table's has {wanted}", self.name);
                return Err(Error::unsupported(message));
            }
            (Kind::Timestamp { is_instant, .. }, DataType::Timestamp(unit, _)) => {
                Kind::Timestamp { is_instant, in_nanoseconds: *unit == TimeUnit::Nanosecond }
            }
            (kind, _) => kind,
        };
        Ok(())
    }
}
