//! A table as the metastore describes it. The numbers are those of `hive_metastore.thrift`.

use thrift::protocol::TType;

use super::wire::{Struct, Value, record, text, text_map, texts};
use crate::{
    Error, Result,
    catalog::{TableName, registry::listed_name},
    config::TableFormat,
    storage::Location,
};

const NAME: i16 = 1;
const DATABASE: i16 = 2;
const STORAGE: i16 = 7;
const PARTITION_KEYS: i16 = 8;
const PARAMETERS: i16 = 9;
/// Of the storage descriptor.
const LOCATION: i16 = 2;
const INPUT_FORMAT: i16 = 3;
const SERDE_PARAMETERS: [i16; 3] = [STORAGE, 7, 3];

pub(super) const METADATA_LOCATION: &str = "metadata_location";
/// Where Paimon's `location-in-properties` puts it, for a metastore that cannot reach the store.
const PAIMON_LOCATION: &str = "paimon_location";

#[derive(Debug, Clone)]
pub(super) struct Entry(pub Value);

impl Entry {
    pub(super) fn name(&self) -> (&str, &str) {
        (self.0.text_at(&[DATABASE]).unwrap_or_default(), self.0.text_at(&[NAME]).unwrap_or_default())
    }

    pub(super) fn listed_name(&self) -> Option<TableName> {
        let (database, table) = self.name();
        listed_name(database, table)
    }

    pub(super) fn parameter(&self, key: &str) -> Option<&str> {
        self.0.look_up(&[PARAMETERS], key)
    }

    /// A Paimon table that publishes its view under its own name is both. It is Paimon's, unless `only` says otherwise.
    pub(super) fn format(&self, only: Option<TableFormat>) -> Option<TableFormat> {
        let is_paimon =
            self.0.text_at(&[STORAGE, INPUT_FORMAT]).is_some_and(|class| class.ends_with(".PaimonInputFormat"));
        let is_iceberg = self.parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
        match (is_paimon, is_iceberg) {
            (true, true) => only.or(Some(TableFormat::Paimon)),
            (true, false) => Some(TableFormat::Paimon),
            (false, _) => is_iceberg.then_some(TableFormat::Iceberg),
        }
    }

    /// Spark keeps the location of its own tables among the serde's parameters.
    fn location_text(&self) -> Option<&str> {
        let of_spark = self.0.look_up(&SERDE_PARAMETERS, "path").filter(|_| self.format(None).is_none());
        self.parameter(PAIMON_LOCATION).or(of_spark).or(self.0.text_at(&[STORAGE, LOCATION]))
    }

    pub(super) fn location(&self) -> Result<Location> {
        Location::parse_normalised(
            self.location_text().ok_or_else(|| Error::corrupt("the metastore gives the table no location"))?,
        )
    }

    pub(super) fn partition_keys(&self) -> Vec<String> {
        self.0.items_at(&[PARTITION_KEYS]).iter().filter_map(|key| key.text_at(&[1])).map(str::to_lowercase).collect()
    }

    /// `None` removes it.
    pub(super) fn set_parameter(&mut self, key: &str, value: Option<&str>) {
        let Value::Struct(Struct(fields)) = &mut self.0 else { return };
        if let Value::Map(_, _, entries) =
            fields.entry(PARAMETERS).or_insert(Value::Map(TType::String, TType::String, Vec::new()))
        {
            entries.retain(|(name, _)| name.text_at(&[]) != Some(key));
            entries.extend(value.map(|value| (text(key), text(value))));
        }
    }

    /// A partition as Paimon makes it: the table's storage descriptor, at `path` below its directory.
    pub(super) fn partition(&self, values: &[String], path: &str, seconds: i32) -> Value {
        let location = format!("{}/{path}", self.location_text().unwrap_or_default().trim_end_matches('/'));
        let mut storage = match self.0.at(&[STORAGE]) {
            Some(Value::Struct(storage)) => storage.clone(),
            _ => Struct::default(),
        };
        let parameters = match self.parameter(PAIMON_LOCATION) {
            Some(_) => text_map(&[(PAIMON_LOCATION, &location)]),
            None => {
                storage.0.insert(LOCATION, text(&location));
                text_map(&[])
            }
        };
        let ((database, table), time) = (self.name(), Value::I32(seconds));
        record([
            (1, texts(values)),
            (2, text(database)),
            (3, text(table)),
            (4, time.clone()),
            (5, time),
            (6, Value::Struct(storage)),
            (7, parameters),
        ])
    }
}
