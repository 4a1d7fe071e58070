//! An open table of either format.

use crate::{
    config::TableFormat,
    iceberg, paimon,
    storage::{Location, Storage},
};

#[derive(Debug, Clone)]
pub enum Table {
    Paimon(paimon::Table),
    Iceberg(iceberg::Table),
}

impl Table {
    pub fn location(&self) -> &Location {
        match self {
            Self::Paimon(table) => &table.location,
            Self::Iceberg(table) => &table.location,
        }
    }

    /// With the credentials that its catalog may have handed out for it.
    pub(crate) fn storage(&self) -> &Storage {
        match self {
            Self::Paimon(table) => &table.storage,
            Self::Iceberg(table) => &table.storage,
        }
    }

    pub fn format(&self) -> TableFormat {
        match self {
            Self::Paimon(_) => TableFormat::Paimon,
            Self::Iceberg(_) => TableFormat::Iceberg,
        }
    }
}
