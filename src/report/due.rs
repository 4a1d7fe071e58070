//! What a table's own retention calls for, for any format.

use super::Report;
use crate::api::Procedure;

/// A kind of retention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Tags,
    Partitions,
    Consumers,
    Snapshots,
    Changelogs,
    Orphans,
}

impl Step {
    /// In the order of a Paimon writer: a step can make more due for a later one, but never for an earlier.
    pub const ALL: [Self; 6] =
        [Self::Tags, Self::Partitions, Self::Consumers, Self::Snapshots, Self::Changelogs, Self::Orphans];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tags => "tags",
            Self::Partitions => "partitions",
            Self::Consumers => "consumers",
            Self::Snapshots => "snapshots",
            Self::Changelogs => "changelogs",
            Self::Orphans => "orphans",
        }
    }
}

impl Report {
    pub fn has(&self, detail: &str) -> bool {
        self.details.iter().any(|known| known.name == detail)
    }
}

/// One step on one branch.
#[derive(Default)]
pub struct Due {
    /// To be run in order.
    pub calls: Vec<Procedure>,
    /// Why the rest stays.
    pub held_by: Vec<String>,
    pub warnings: Vec<String>,
}

impl Due {
    /// What a dry run that found nothing to do has to say.
    pub fn nothing(preview: Report) -> Self {
        Self { calls: Vec::new(), held_by: Self::reasons(&preview), warnings: preview.warnings }
    }

    /// A procedure's account of what it left.
    pub fn reasons(report: &Report) -> Vec<String> {
        let reasons = report.details.iter().filter(|detail| ["oldest_kept", "kept"].contains(&detail.name.as_str()));
        reasons.map(|detail| detail.value.clone()).collect()
    }
}
