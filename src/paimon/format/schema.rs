//! A `schema-<id>` file.

use serde::Deserialize;

use super::{manifest::unknown_version, options::Options, row::KeyType};
use crate::{Error, Result};

const NEWEST_VERSION: i64 = 3;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    pub id: i64,
    pub fields: Vec<SchemaField>,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    pub options: Options,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct SchemaField {
    pub id: i64,
    pub name: String,
    /// SQL text, or an object for a nested type.
    #[serde(rename = "type")]
    pub data_type: serde_json::Value,
    pub description: Option<String>,
}

impl Schema {
    pub fn decode(json: &[u8]) -> Result<Self> {
        decode_versioned(json, NEWEST_VERSION)
    }

    pub fn partition_types(&self) -> Result<Vec<KeyType>> {
        let key_type = |key: &String| {
            let field = self.fields.iter().find(|field| field.name == *key);
            let field = field.ok_or_else(|| Error::corrupt(format!("the partition key {key} is not in the schema")))?;
            field.data_type.as_str().and_then(KeyType::parse).ok_or_else(|| {
                Error::unsupported(format!("the partition key {key} has the unsupported type {}", field.data_type))
            })
        };
        self.partition_keys.iter().map(key_type).collect()
    }
}

/// Looks at `version` first, so that a future format is refused as such and not as damage.
pub(super) fn decode_versioned<'a, T: Deserialize<'a>>(json: &'a [u8], newest: i64) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<i64>,
    }
    let damaged = |error| Error::corrupt(format!("it is not the JSON that Paimon writes: {error}"));
    match serde_json::from_slice::<Versioned>(json).map_err(damaged)?.version {
        Some(version) if !(1..=newest).contains(&version) => Err(unknown_version(version)),
        _ => serde_json::from_slice(json).map_err(damaged),
    }
}
