//! The Iceberg part of `lakeside demo`: two generated tables, and a delete from one by the other.

use std::{path::Path, sync::Arc};

use arrow::array::{ArrayRef, Int32Array, StringArray};

use super::{backend::Backend, output::Format, terminal::print_line};
use crate::{
    Error, Result, call,
    catalog::{Catalog, Catalogs, Table, TableName},
    config::Config,
    error::reason,
    iceberg::{
        self,
        sample::{Shape, append, create},
        value::Value,
    },
};

const DELETE: &str = "CALL sys.delete_from_dataset(table => 'crm.customers', inputs => 'requests=crm.requests',
  delete_where => 'target.state = \"AL\" OR EXISTS (SELECT 1 FROM requests WHERE customer_id = target.id)')";

pub(crate) async fn generate(warehouse: &Path, now: i64) -> Result<()> {
    let catalogs = Catalogs::new(&Config::from_warehouses(&[warehouse.to_string_lossy()])?, &[])?;
    let catalog = catalogs.get("")?;
    let columns = &[("state", "string"), ("id", "int"), ("email", "string")];
    let customers = new_table(catalog, "customers", columns, true, now).await?;
    for (state, ids) in [("AL", 1..3), ("CA", 3..103), ("NY", 103..203)] {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(ids.clone().map(|_| state))),
            Arc::new(Int32Array::from_iter_values(ids.clone())),
            Arc::new(StringArray::from_iter_values(ids.map(|id| format!("customer{id}@example.com")))),
        ];
        append(&customers, vec![Some(Value::Bytes(state.into()))], columns, now).await?;
    }
    let requests = new_table(catalog, "requests", &[("customer_id", "int")], false, now).await?;
    append(&requests, Vec::new(), vec![Arc::new(Int32Array::from(vec![7, 42]))], now).await
}

async fn new_table(
    catalog: &Catalog,
    name: &str,
    columns: &[(&str, &str)],
    partitioned: bool,
    now: i64,
) -> Result<iceberg::Table> {
    let shape =
        Shape { format_version: 2, columns, partitioned, properties: &[("write.parquet.compression-codec", "zstd")] };
    create(&catalog.storage, &catalog.warehouse.join("crm")?.child(name)?, &shape, now).await?;
    match catalog.table(&TableName::new("crm", name)?).await? {
        Table::Iceberg(table) => Ok(table),
        Table::Paimon(_) => Err(Error::internal("a sample table has the wrong format")),
    }
}

pub(crate) async fn tour(sidecar: &Backend) -> Result<()> {
    DELETE.lines().try_for_each(print_line)?;
    let procedure = call::parse(DELETE)?;
    let rows = match sidecar.candidates(procedure.clone(), true).await {
        // A build without row deletes says so, and the rest of the demo stands.
        Err(error) if error.reason == reason::UNSUPPORTED => return print_line(&error.message),
        rows => rows?,
    };
    print_line("The rows that would go, over Arrow Flight:")?;
    Format::Table.rows(rows).await?;
    print_line("Now for real, over gRPC:")?;
    Format::Table.reply(&sidecar.call(procedure).await?)
}
