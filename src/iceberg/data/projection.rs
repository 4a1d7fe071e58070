//! Cuts the columns of an ORC or Avro file down to the wanted ones, at every level.

use arrow::datatypes::{DataType, Field, Fields};

use super::conform::Ids;
use crate::Result;

pub(super) trait StoredColumn: Sized {
    fn field(&self) -> Field;

    /// The fields of a struct, the element of a list, or the key and the value of a map.
    fn children(&mut self) -> &mut [Self];

    /// It will not be decoded, and reads as NULL.
    fn skip(&mut self);

    /// These formats store several of Iceberg's types alike, and the table's type says which is meant.
    fn read_as(&mut self, wanted: &DataType) -> Result<()>;
}

/// `wanted` are structs with field ids. They may name one column several times, each with other fields.
pub(super) fn project<C: StoredColumn>(columns: &mut [C], ids: Ids<'_>, wanted: &[&Fields]) -> Result<()> {
    for column in columns {
        let field = column.field();
        let all = wanted.iter().flat_map(|fields| fields.iter());
        let same = all.filter(|wanted| ids.of(&field).is_some_and(|id| Ids::Embedded.of(wanted) == Some(id)));
        let types: Vec<_> = same.map(|wanted| wanted.data_type()).collect();
        narrow(column, ids.inside(field.name()), &types)?;
    }
    Ok(())
}

fn narrow<C: StoredColumn>(column: &mut C, ids: Ids<'_>, wanted: &[&DataType]) -> Result<()> {
    let Some(first) = wanted.first() else {
        column.skip();
        return Ok(());
    };
    column.read_as(first)?;
    match (first, column.children()) {
        // The parts of a variant have no ids, and are all read.
        (DataType::Struct(parts), _) if parts.iter().any(|part| Ids::Embedded.of(part).is_none()) => Ok(()),
        (DataType::Struct(_), fields) => {
            let inner =
                wanted.iter().filter_map(|kind| if let DataType::Struct(inner) = kind { Some(inner) } else { None });
            project(fields, ids, &inner.collect::<Vec<_>>())
        }
        (DataType::List(wanted), [element]) => narrow(element, ids.inside("element"), &[wanted.data_type()]),
        (DataType::Map(entry, _), sides @ [_, _]) => {
            let DataType::Struct(pair) = entry.data_type() else { return Ok(()) };
            let mut sides = sides.iter_mut().zip(["key", "value"]).zip(pair.iter());
            sides.try_for_each(|((side, name), wanted)| narrow(side, ids.inside(name), &[wanted.data_type()]))
        }
        _ => Ok(()),
    }
}
