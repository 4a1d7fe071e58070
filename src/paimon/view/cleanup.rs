//! Deletes the Iceberg manifests and lists of dropped snapshots, which Java would never come back for.
//!
//! Lists go last. One that the metadata no longer names is thus the record of a clean-up that did not finish.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    View,
    metadata::Listed,
    plan::Plan,
    state::{BUSY_MILLIS, State},
};
use crate::{
    Result,
    invocation::Invocation,
    report::{FileKind, FileRow, Report},
    storage::FileInfo,
    sweep::delete_reported,
};

/// Longer than a writer takes between two deletions.
const PAUSE: Duration = Duration::from_secs(1);

impl View {
    /// A failure here costs only space, so it is a warning.
    pub(super) async fn clean(
        &self,
        state: &State,
        plan: &Plan,
        dropped: &[Listed],
        call: &Invocation,
        report: &mut Report,
    ) {
        if let Err(error) = self.try_clean(state, plan, dropped, call, report).await {
            report.warn(format!("some unused Iceberg manifests were kept: {error}"));
        }
    }

    async fn try_clean(
        &self,
        state: &State,
        plan: &Plan,
        dropped: &[Listed],
        call: &Invocation,
        report: &mut Report,
    ) -> Result<()> {
        let (Some(metadata), Some(head), true) = (&plan.metadata, &plan.head, plan.may_clean) else { return Ok(()) };
        let kept: HashSet<&str> = metadata.snapshots.iter().map(Listed::list_name).collect();
        let dropped: HashSet<&str> = dropped.iter().map(Listed::list_name).collect();
        // A list that is newer than the head's may belong to a commit that is being published.
        let head_list = metadata.head().map(Listed::list_name).unwrap_or_default();
        let unlisted = if plan.drafts.contains_key(head_list) { i64::MAX } else { i64::MIN };
        let published = state.files.get(head_list).map_or(unlisted, |file| file.modified);
        let is_unused = |name: &str, file: &FileInfo| {
            !kept.contains(name) && (dropped.contains(name) || is_list_name(name) && file.modified < published)
        };
        let lists: Vec<&FileInfo> =
            state.files.iter().filter(|(name, file)| is_unused(name, file)).map(|(_, file)| file).collect();
        if lists.is_empty() {
            return Ok(());
        }

        // After a commit Java reads the lists that it dropped and the next one, and fails the job if one is gone.
        let others = || lists.iter().map(|file| file.location.name()).filter(|name| !dropped.contains(name));
        if !call.dry_run
            && others().next().is_some()
            && call.now().saturating_sub(head.snapshot.time_millis) < BUSY_MILLIS
        {
            tokio::time::sleep(PAUSE).await;
            let now = self.list_files().await?;
            if others().any(|name| !now.contains_key(name)) {
                return Ok(());
            }
        }

        let unused = self.manifests_of(lists.iter().map(|file| file.location.name()), plan).await?;
        let (Some(unused), Some(needed)) = (unused, self.manifests_of(kept.into_iter(), plan).await?) else {
            return Ok(());
        };
        let manifests = unused.difference(&needed).filter_map(|name| state.files.get(name)).collect();
        for (kind, files) in [(FileKind::Manifest, manifests), (FileKind::ManifestList, lists)] {
            if !call.dry_run {
                let files = files.iter().map(|file| (file.location.clone(), kind, file.size)).collect();
                delete_reported(&self.table.storage, files, &Default::default()).await?;
            }
            let row = |file: &&FileInfo| FileRow {
                path: file.location.to_string(),
                kind,
                size_bytes: file.size,
                reason: "no snapshot of the Iceberg history needs it".to_owned(),
            };
            report.add_deleted(Arc::new(files.iter().map(row).collect::<Vec<_>>()));
        }
        Ok(())
    }

    /// `None` if one of the lists is gone: someone else is cleaning up, and a later call does the rest.
    async fn manifests_of(&self, lists: impl Iterator<Item = &str>, plan: &Plan) -> Result<Option<BTreeSet<String>>> {
        let lists = lists.map(|name| (self.clone(), name.to_owned(), plan.drafts.get(name).cloned())).collect();
        let read = self.table.all(lists, |_, (view, name, draft)| async move {
            let list = match draft {
                Some(draft) => Some(super::manifest_list::decode(&draft)?),
                None => view.read_list(&name).await?,
            };
            Ok(list.map(|list| list.iter().map(|entry| entry.name().to_owned()).collect::<Vec<_>>()))
        });
        Ok(read.await?.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.into_iter().flatten().collect()))
    }
}

/// `snap-<n>-<uuid>.avro`. Iceberg's own writers put one more number in the name.
fn is_list_name(name: &str) -> bool {
    let parts = name.strip_prefix("snap-").and_then(|rest| rest.strip_suffix(".avro")?.split_once('-'));
    parts.is_some_and(|(_, id)| uuid::Uuid::try_parse(id).is_ok())
}
