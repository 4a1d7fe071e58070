//! A task, and what comes of it. Both can be stored.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{
    Error,
    iceberg::{
        data::{Hidden, Positions},
        manifest::ContentFile,
        scan::ScanFile,
    },
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub kind: Kind,
    pub files: Vec<Arc<ScanFile>>,
    pub basis: Basis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// One file. It is not searched if it is known to have no matching row.
    Delete { searches: bool, uncover: Uncover },
    /// A group of files becomes files of this partition spec.
    Compact { spec_id: i32 },
    /// Finds the rows of one file that deletes hide.
    FindHidden,
}

/// The kinds of a file's deletes that an erase takes out of the table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Uncover {
    pub keys: bool,
    pub positions: bool,
}

impl Uncover {
    /// Whether rows would come back unless the file is copied without them.
    pub(crate) fn reveals(self, hidden: &Hidden) -> bool {
        (self.keys && hidden.all.len() > hidden.by_position.len()) || (self.positions && !hidden.by_position.is_empty())
    }
}

/// The state of the table that a task was planned on, as far as it concerns the task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Basis {
    /// Of the branch's head.
    pub sequence_number: i64,
    /// Each file's path, and the digest of its entry and of its deletes.
    #[serde(deserialize_with = "compact")]
    pub files: Vec<(String, u64)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Output {
    /// The digest of all else that decides the result, such as the schema.
    pub rules: u64,
    pub basis: Basis,
    pub made: Made,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Made {
    #[serde(deserialize_with = "compact")]
    pub added: Vec<ContentFile>,
    pub found: Option<Found>,
    pub tolerates: Tolerance,
    /// Why a group was skipped, under partial progress.
    #[serde(skip)]
    pub failure: Option<Arc<Error>>,
}

/// The deletes that other writers may add to a task's files without making its output untrue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Tolerance {
    #[default]
    Nothing,
    /// New data files must then take the basis's sequence number, so that those deletes reach them.
    EqualityDeletes,
    AllDeletes,
}

/// Rows of a task's one file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Found {
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    pub matching: Positions,
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    by_position: Positions,
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    hidden: Positions,
}

impl Found {
    pub(crate) fn new(matching: Positions, Hidden { by_position, mut all }: Hidden) -> Self {
        all.optimize();
        Self { matching, by_position, hidden: all }
    }

    pub(crate) fn hidden(&self) -> Hidden {
        Hidden { by_position: self.by_position.clone(), all: self.hidden.clone() }
    }
}

/// A list that grows has room for four items at least, and a clone has none to spare. A job may have a million outputs.
fn compact<'de, D: Deserializer<'de>, T: Deserialize<'de> + Clone>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Vec::deserialize(deserializer).map(|grown| grown.to_vec())
}

fn encode<S: Serializer>(positions: &Positions, serializer: S) -> Result<S::Ok, S::Error> {
    let mut bytes = Vec::new();
    positions.serialize_into(&mut bytes).map_err(ser::Error::custom)?;
    BASE64_STANDARD.encode(bytes).serialize(serializer)
}

fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Positions, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
    Positions::deserialize_from(bytes.as_slice()).map_err(de::Error::custom)
}
