//! What removed snapshots reach, less what the remaining ones do.

use super::{
    candidates::Candidates,
    dying::{self, Dying},
    gate::on_steady_table,
    living::Living,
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

/// The files that only the mourned snapshots reach.
pub(super) struct Verdict {
    mourned: Vec<Dying>,
    living: Living,
    pub candidates: Candidates,
    pub report: Report,
}

impl Verdict {
    /// Those of `snapshots` that this version of the table still lists count as living.
    pub(super) async fn new(
        table: &Table,
        snapshots: &[Dying],
        replacements: Option<Replacements>,
        call: &Invocation,
    ) -> Result<Self> {
        let (mourned, mut living, mut report) = (unlisted(table, snapshots), Living::default(), Report::default());
        if mourned.is_empty() {
            return Ok(Self { mourned, living, candidates: Candidates::default(), report });
        }
        living.replacements = replacements;
        living.read_lists(table, &call.control).await?;
        let (candidates, damage) = dying::reach(table, mourned.clone(), &living, &call.control).await?;
        if !damage.is_empty() {
            report.warn(format!(
                "metadata of expired snapshots was already gone or damaged ({}). Unless an earlier call deleted it, \
                 files have leaked; remove_orphan_files finds them",
                sample(damage)
            ));
        }
        Self { mourned, living, candidates, report }.spare(table, call).await
    }

    async fn spare(mut self, table: &Table, call: &Invocation) -> Result<Self> {
        if !self.candidates.files.is_empty() || !self.candidates.out_of_reach.is_empty() {
            self.living.spare(table, &mut self.candidates, &mut self.report, &call.control).await?;
        }
        check_confined(table, &self.candidates)?;
        Ok(self)
    }

    pub(super) async fn check_replacements(&mut self, table: &Table, call: &Invocation) -> Result<()> {
        match self.living.replacements.take() {
            Some(replacements) => replacements.check(table, &self.candidates, &call.control).await,
            None => Ok(()),
        }
    }

    /// Starts over if other snapshots went meanwhile: two sidecars may each have spared a file for the other.
    pub(super) async fn again(self, table: &Table, snapshots: &[Dying], call: &Invocation) -> Result<Self> {
        if self.mourned == unlisted(table, snapshots) && self.living.is_part_of(table) {
            match self.spare(table, call).await {
                Err(error) if error.reason == reason::FILE_MISSING => {}
                outcome => return outcome,
            }
        }
        on_steady_table(table.clone(), |table| async move { Self::new(&table, snapshots, None, call).await }).await
    }
}

pub(super) fn unlisted(table: &Table, snapshots: &[Dying]) -> Vec<Dying> {
    snapshots.iter().filter(|snapshot| !snapshot.is_listed(&table.metadata)).cloned().collect()
}
