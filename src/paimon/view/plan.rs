//! Works out the metadata that describes the table after a change.
//!
//! The rule: the head is the latest Paimon snapshot, the history lists only commits that a snapshot or a tag still
//! holds, and each tag on a listed snapshot has a ref.

use std::collections::{BTreeMap, HashSet};

use super::{
    Change, View,
    builder::Drafts,
    metadata::{Listed, MAIN_REF, Metadata},
    rest_copy::Difference,
    settings::Outside,
    state::State,
};
use crate::{
    Error, Result,
    error::reason,
    invocation::Invocation,
    paimon::roots::{Root, RootKind},
    report::{Report, sample},
};

#[derive(Default)]
pub(crate) struct Plan {
    /// What readers will find, if anything.
    pub metadata: Option<Metadata>,
    /// Unset where the view is left alone.
    pub head: Option<Root>,
    /// `metadata` is not what the head's file holds now.
    pub writes: bool,
    /// Readers go to another file, or find another head in it.
    pub moves: bool,
    pub drafts: Drafts,
    pub dropped: Vec<Listed>,
    /// No outside catalog can be relying on the manifests of dropped snapshots.
    pub may_clean: bool,
    /// The REST catalog gets `metadata` too.
    pub updates_copy: bool,
    /// What to tell the caller once the plan is carried out.
    pub notes: Report,
}

/// The snapshots and tags of the view's branch, before and after a change.
pub(crate) struct Roots {
    pub before_or_after: Vec<Root>,
    pub after: Vec<Root>,
}

impl Roots {
    fn new(state: &State, change: &Change<'_>, branch: &str) -> Self {
        let born = || change.born.iter().filter(|root| &*root.branch == branch && root.kind != RootKind::Changelog);
        let found = || state.snapshots.iter().chain(&state.tags);
        let going: BTreeMap<_, _> = change.dying.iter().map(|root| (&root.location, root)).collect();
        let replaced: HashSet<_> = born().map(|root| &root.location).collect();
        let stays = |root: &&Root| {
            !replaced.contains(&root.location) && !going.get(&root.location).is_some_and(|going| going.is_same(root))
        };
        Self {
            before_or_after: found().chain(born()).cloned().collect(),
            after: found().filter(stays).chain(born()).cloned().collect(),
        }
    }

    pub(crate) fn tags(&self) -> impl Iterator<Item = &Root> {
        self.after.iter().filter(|root| root.kind == RootKind::Tag)
    }
}

/// The ids of the listed snapshots whose commits these roots hold.
pub(crate) fn held(metadata: &Metadata, roots: &[Root]) -> HashSet<i64> {
    let listed: BTreeMap<i64, &Listed> = metadata.snapshots.iter().map(|listed| (listed.snapshot_id, listed)).collect();
    let is_listed = |root: &&Root| listed.get(&root.id()).is_some_and(|listed| listed.is_of(&root.snapshot));
    roots.iter().filter(is_listed).map(Root::id).collect()
}

impl View {
    pub(super) async fn plan(&self, state: &State, change: &Change<'_>, call: &Invocation) -> Result<Plan> {
        let roots = Roots::new(state, change, &self.table.branch);
        let mut plan = Plan { metadata: state.base.clone(), ..Plan::default() };
        let head = roots.after.iter().filter(|root| root.kind == RootKind::Snapshot).max_by_key(|root| root.id());
        let Some(head) = head else { return Ok(plan) };
        let moves_paimon = state.snapshots.last().is_none_or(|latest| !latest.is_same(head));
        if state.base.is_none() && !moves_paimon {
            return Ok(plan);
        }

        let mut metadata = self.without_lost_lists(state).await?;
        plan.moves = metadata.as_ref().and_then(Metadata::head).is_none_or(|listed| !listed.is_of(&head.snapshot))
            || state.versions.last().is_some_and(|newest| *newest > head.id());
        let may_stay_behind =
            plan.moves && !moves_paimon && !change.frees_files && !call.context.accept_stale_iceberg_catalog;
        if plan.moves {
            if let Some(outside) = self.settings.outside.filter(|_| may_stay_behind && self.copy.is_none()) {
                return Ok(left_behind(state, outside));
            }
            metadata = Some(self.move_head(metadata, head, state, &roots, &mut plan).await?);
        }
        let Some(mut metadata) = metadata else { return Ok(plan) };

        let kept = held(&metadata, &roots.after);
        let before = state.base.iter().flat_map(|base| &base.snapshots).chain(&metadata.snapshots).cloned();
        let before: BTreeMap<String, Listed> = before.map(|listed| (listed.manifest_list.clone(), listed)).collect();
        let kills_listed = !held(&metadata, &roots.before_or_after).is_subset(&kept);
        metadata.retain_snapshots(|listed| kept.contains(&listed.snapshot_id));
        let has_ref = |tag: &&Root| {
            tag.name != MAIN_REF && metadata.listed(tag.id()).is_some_and(|listed| listed.is_of(&tag.snapshot))
        };
        let refs = roots.tags().filter(has_ref).map(|tag| (tag.name.as_str(), tag.id())).collect();
        metadata.set_tags(&refs);

        let lists: HashSet<&String> = metadata.snapshots.iter().map(|listed| &listed.manifest_list).collect();
        plan.dropped = before.into_values().filter(|listed| !lists.contains(&listed.manifest_list)).collect();
        plan.dropped.sort_by_key(|listed| listed.snapshot_id);
        plan.may_clean = true;
        match self.copy_follows(&metadata, state, call).await {
            Ok(follows) => plan.updates_copy = follows,
            Err(error) if (moves_paimon || change.frees_files) && !call.context.accept_stale_iceberg_catalog => {
                return Err(error);
            }
            Err(error) => plan.notes.warn(format!("the REST catalog was not updated: {error}")),
        }
        if let Some(outside) =
            self.settings.outside.filter(|_| !plan.updates_copy && (plan.moves || self.outside_is_behind(&metadata)))
        {
            if may_stay_behind {
                return Ok(left_behind(state, outside));
            }
            plan.may_clean = false;
            if plan.moves {
                self.check_accepted(call, outside, "keep pointing at outdated Iceberg metadata")?;
                plan.notes.warn(format!(
                    "the {} catalog was not updated: its readers find outdated rows or fail until Paimon's next \
                     commit, or until you register {}",
                    outside.name(),
                    self.version_file(head.id())?
                ));
            }
            if kills_listed && change.frees_files {
                self.check_accepted(call, outside, "keep listing Iceberg snapshots whose files are gone")?;
                plan.notes.warn(format!(
                    "the {} catalog was not updated, and may list snapshots whose files are gone",
                    outside.name()
                ));
            }
        }

        plan.writes = state.base.as_ref() != Some(&metadata) || plan.moves;
        if plan.writes {
            metadata.last_updated_ms = call.now().max(metadata.last_updated_ms.saturating_add(1));
            plan.notes.detail("iceberg_metadata", self.version_file(head.id())?);
        }
        if !plan.dropped.is_empty() {
            plan.notes
                .detail("iceberg_snapshots_dropped", sample(plan.dropped.iter().map(|listed| listed.snapshot_id)));
        }
        Ok(Plan { metadata: Some(metadata), head: Some(head.clone()), ..plan })
    }

    /// Whether we can make a REST catalog show this metadata. One that is rolled back would refuse the next commit.
    async fn copy_follows(&self, metadata: &Metadata, state: &State, call: &Invocation) -> Result<bool> {
        let latest = state.snapshots.last();
        let is_rollback = latest.is_some_and(|latest| latest.id() > metadata.current_snapshot_id);
        let Some(copy) = self.copy.as_ref().filter(|_| !is_rollback) else { return Ok(false) };
        Ok(match copy.difference(metadata, call.now()).await? {
            Difference::None | Difference::Commit(_) => true,
            // A writer that has committed since the view was read is why it is ahead. The plan is then made again.
            Difference::Ahead => self.table.latest().await?.map(|now| now.id()) > latest.map(Root::id),
            Difference::NeedsRebuild => false,
        })
    }

    /// Whether an outside catalog misses what is written to this metadata.
    pub(super) fn outside_is_behind(&self, metadata: &Metadata) -> bool {
        match self.settings.outside {
            None => false,
            Some(Outside::Hive) => metadata.head().is_some_and(Listed::is_ours),
            Some(Outside::Rest) => true,
        }
    }

    /// The base without the snapshots whose manifest lists are gone, which no reader can read.
    async fn without_lost_lists(&self, state: &State) -> Result<Option<Metadata>> {
        let Some(mut metadata) = state.base.clone() else { return Ok(None) };
        let mut lost = HashSet::new();
        // The listing may be older than the metadata.
        for listed in metadata.snapshots.iter().filter(|listed| !state.files.contains_key(listed.list_name())) {
            if self.table.storage.head(&self.file(listed.list_name())?).await?.is_none() {
                lost.insert(listed.snapshot_id);
            }
        }
        metadata.retain_snapshots(|listed| !lost.contains(&listed.snapshot_id));
        Ok(Some(metadata))
    }

    fn check_accepted(&self, call: &Invocation, outside: Outside, consequence: &str) -> Result<()> {
        if call.context.accept_stale_iceberg_catalog {
            return Ok(());
        }
        let cause = match (&self.pointer_failure, &self.copy) {
            (Some(error), _) => error.to_string(),
            (_, Some(_)) => "It lacks the table, or would need a rollback or a new schema".to_owned(),
            (None, None) => "No configured catalog is that server".to_owned(),
        };
        let message = format!(
            "the table is published to an Iceberg {} catalog, which Lakeside cannot update and which would \
             {consequence}; use Paimon's own connector, or pass accept_stale_iceberg_catalog => true",
            outside.name()
        );
        Err(Error::precondition(reason::STALE_ICEBERG_CATALOG, message).advise(cause))
    }
}

fn left_behind(state: &State, outside: Outside) -> Plan {
    let mut plan = Plan { metadata: state.base.clone(), ..Plan::default() };
    plan.notes.warn(format!(
        "the Iceberg metadata is behind the table and was left so, because Lakeside cannot update its {} catalog; \
         Paimon's next commit updates both",
        outside.name()
    ));
    plan
}
