//! The `storage` listing, for any format: each file of a table, counted once, under what keeps it.

use std::{collections::BTreeMap, sync::Arc};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

use super::Dataset;
use crate::Result;

/// The listing's name.
pub const STORAGE: &str = "storage";

/// In the order of the listing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// The latest snapshot, whoever else needs the file too.
    Head,
    /// Only earlier snapshots and changelogs.
    History,
    Tag(String),
    Branch(String),
    /// Not the head, but several of the others, so that removing one of them does not free the file.
    Shared,
    Orphans,
    /// Schemas, hints and whatever else lies in the table's directory.
    Other,
}

impl Holder {
    /// Who keeps a file that both need.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Head, _) | (_, Self::Head) => Self::Head,
            _ if self == other => self.clone(),
            _ => Self::Shared,
        }
    }

    fn cells(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Head => ("head", None),
            Self::History => ("history", None),
            Self::Tag(name) => ("tag", Some(name)),
            Self::Branch(name) => ("branch", Some(name)),
            Self::Shared => ("shared", None),
            Self::Orphans => ("orphans", None),
            Self::Other => ("other", None),
        }
    }
}

/// Files and bytes by holder.
pub struct Usage(BTreeMap<Holder, (i64, i64)>);

impl Usage {
    /// Each of `named` gets a row, even if it keeps nothing by itself.
    pub fn new(named: impl IntoIterator<Item = Holder>) -> Self {
        let always = [Holder::Head, Holder::History, Holder::Shared, Holder::Orphans, Holder::Other];
        Self(always.into_iter().chain(named).map(|holder| (holder, (0, 0))).collect())
    }

    pub fn add(&mut self, holder: Holder, bytes: u64) {
        let total = self.0.entry(holder).or_default();
        *total = (total.0 + 1, total.1.saturating_add_unsigned(bytes));
    }

    pub fn dataset(&self) -> Result<Dataset> {
        let holders = || self.0.keys().map(Holder::cells);
        let columns: [(&str, ArrayRef, bool); 4] = [
            ("kept_by", Arc::new(StringArray::from_iter_values(holders().map(|cells| cells.0))), false),
            ("name", Arc::new(holders().map(|cells| cells.1).collect::<StringArray>()), true),
            ("files", Arc::new(Int64Array::from_iter_values(self.0.values().map(|total| total.0))), false),
            ("bytes", Arc::new(Int64Array::from_iter_values(self.0.values().map(|total| total.1))), false),
        ];
        Ok(Dataset::from_batch(RecordBatch::try_from_iter_with_nullable(columns)?))
    }
}
