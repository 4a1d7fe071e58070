//! Whether the rows of an older snapshot can be read with the table's current columns.
//!
//! `REPLACE TABLE` keeps the id of a column that keeps its name, whatever becomes of its type.

use ::iceberg::spec::{NestedFieldRef, PrimitiveType, Schema, Snapshot, Type};

use super::metadata::{Metadata, Opaque, with_inner};

impl Metadata {
    /// A field among or inside `columns` that had a type in the snapshot which cannot be promoted to its present one.
    pub(crate) fn retyped<'a>(&self, snapshot: &Snapshot, columns: &'a [NestedFieldRef]) -> Option<&'a NestedFieldRef> {
        let then = self.older_schema(snapshot)?;
        with_inner(columns).into_iter().find(|field| {
            let Some(old) = then.field_by_id(field.id) else { return false };
            match self.opaque_type_in(then, field.id) {
                Some(Opaque::Unknown) => false,
                opaque => opaque != self.opaque_type(field.id) || !is_promotable(&old.field_type, &field.field_type),
            }
        })
    }

    /// Whether some column has changed since the snapshot in a way that its rows need not fit.
    pub(crate) fn has_outgrown(&self, snapshot: &Snapshot) -> bool {
        let Some(then) = self.older_schema(snapshot) else { return false };
        let columns = self.current_schema().as_struct().fields();
        let is_stricter = |field: &&NestedFieldRef| {
            field.required && then.field_by_id(field.id).map_or(field.initial_default.is_none(), |old| !old.required)
        };
        self.retyped(snapshot, columns).is_some() || with_inner(columns).iter().any(is_stricter)
    }

    fn older_schema(&self, snapshot: &Snapshot) -> Option<&Schema> {
        let id = snapshot.schema_id().filter(|id| *id != self.current_schema_id())?;
        self.schema_by_id(id).map(AsRef::as_ref)
    }
}

fn is_promotable(from: &Type, to: &Type) -> bool {
    use PrimitiveType as T;
    match (from.as_primitive_type(), to.as_primitive_type()) {
        (Some(T::Int), Some(T::Long)) | (Some(T::Float), Some(T::Double)) => true,
        (Some(T::Date), Some(T::Timestamp | T::TimestampNs)) => true,
        (Some(T::Decimal { precision, scale }), Some(T::Decimal { precision: wider, scale: same })) => {
            precision <= wider && scale == same
        }
        (None, None) => std::mem::discriminant(from) == std::mem::discriminant(to),
        (from, to) => from == to,
    }
}
