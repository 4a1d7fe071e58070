//! What removed snapshots reach, less what the remaining ones do.

use super::{
    candidates::Candidates,
    expiring::{self, Expiring},
    gate::on_steady_table,
    live::LiveFiles,
    replacements::Replacements,
    sweep::check_confined,
};
use crate::{
    Result,
    error::reason,
    iceberg::Table,
    invocation::Invocation,
    report::{Report, sample},
};

/// The files that only the removed snapshots reach.
pub(super) struct Unneeded {
    removed: Vec<Expiring>,
    live: LiveFiles,
    pub candidates: Candidates,
    pub report: Report,
}

impl Unneeded {
    /// Those of `snapshots` that this version of the table still lists count as live.
    pub(super) async fn new(
        table: &Table,
        snapshots: &[Expiring],
        replacements: Option<Replacements>,
        call: &Invocation,
    ) -> Result<Self> {
        let (removed, mut live, mut report) = (unlisted(table, snapshots), LiveFiles::default(), Report::default());
        if removed.is_empty() {
            return Ok(Self { removed, live, candidates: Candidates::default(), report });
        }
        live.replacements = replacements;
        live.read_lists(table, &call.control).await?;
        let (candidates, damage) = expiring::reach(table, removed.clone(), &live, &call.control).await?;
        if !damage.is_empty() {
            report.warn(format!(
                "metadata of expired snapshots was already gone or damaged ({}). Unless an earlier call deleted it, \
                 files have leaked; remove_orphan_files finds them",
                sample(damage)
            ));
        }
        Self { removed, live, candidates, report }.spare(table, call).await
    }

    async fn spare(mut self, table: &Table, call: &Invocation) -> Result<Self> {
        if !self.candidates.files.is_empty() || !self.candidates.out_of_reach.is_empty() {
            self.live.spare(table, &mut self.candidates, &mut self.report, &call.control).await?;
        }
        check_confined(table, &self.candidates)?;
        Ok(self)
    }

    pub(super) async fn check_replacements(&mut self, table: &Table, call: &Invocation) -> Result<()> {
        match self.live.replacements.take() {
            Some(replacements) => replacements.check(table, &self.candidates, &call.control).await,
            None => Ok(()),
        }
    }

    /// Starts over if other snapshots went meanwhile: two sidecars may each have spared a file for the other.
    pub(super) async fn again(self, table: &Table, snapshots: &[Expiring], call: &Invocation) -> Result<Self> {
        if self.removed == unlisted(table, snapshots) && self.live.is_part_of(table) {
            match self.spare(table, call).await {
                Err(error) if error.reason == reason::FILE_MISSING => {}
                outcome => return outcome,
            }
        }
        on_steady_table(table.clone(), |table| async move { Self::new(&table, snapshots, None, call).await }).await
    }
}

pub(super) fn unlisted(table: &Table, snapshots: &[Expiring]) -> Vec<Expiring> {
    snapshots.iter().filter(|snapshot| !snapshot.is_listed(&table.metadata)).cloned().collect()
}
