//! What a root keeps alive, and the lists that say so.

use std::sync::Arc;

use crate::{
    Result,
    paimon::{
        Table,
        all_roots::AllRoots,
        format::{manifest_list::ManifestMeta, options::Options},
        reader::{ManifestList, missing_part},
        roots::{Root, RootKind},
    },
    report::FileKind,
    storage::Location,
};

/// Which entries of a root's base and delta count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Files {
    #[default]
    None,
    /// Those that are added and not deleted.
    Live,
    /// The ADDs of the delta.
    Added,
    /// Every entry, ADD or DELETE.
    Named,
}

/// The parts of a root to look at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Reach {
    /// The base and delta lists, their manifests and sidecars.
    pub tree: bool,
    pub files: Files,
    /// The files that the delta names and that no compaction wrote, which stand in for a changelog.
    pub streamed_delta: bool,
    /// The index manifest and its files, the statistics and the reassignment plan.
    pub indexes: bool,
    /// The changelog list, its manifests and their files.
    pub changelog: bool,
    /// A missing part of the tree or the indexes stops the work.
    pub must_be_whole: bool,
    /// So does a missing part of the changelog. It is normal for a snapshot that was copied from a tag.
    pub changelog_must_be_whole: bool,
    /// The base need not be searched if it proves to hold the candidates of the snapshot before.
    pub follows_parent: bool,
}

impl Reach {
    /// All that a living root needs. Without its branch's options, we assume those that keep the most.
    pub(crate) fn of(root: &Root, options: Option<&Options>) -> Self {
        let streams_deltas = options.is_none_or(Options::streams_deltas);
        let decoupled = options.is_none_or(|options| options.is_decoupled().unwrap_or(true));
        let state =
            Self { tree: true, files: Files::Live, indexes: true, must_be_whole: !root.hidden, ..Self::default() };
        match root.kind {
            RootKind::Tag => state,
            RootKind::Snapshot => Self { changelog: true, streamed_delta: streams_deltas && decoupled, ..state },
            RootKind::Changelog => {
                let streamed = streams_deltas && root.snapshot.changelog_manifest_list.is_none();
                Self { changelog: true, tree: streams_deltas, streamed_delta: streamed, ..Self::default() }
            }
        }
    }

    /// Every root with all that it needs, the table's own snapshots first.
    pub(crate) fn of_all(all_roots: &AllRoots) -> Vec<(Root, Self)> {
        let branches = all_roots.branches.iter();
        branches
            .flat_map(|branch| branch.roots().map(|root| (root.clone(), Self::of(root, branch.options.as_ref()))))
            .collect()
    }
}

/// A root with the lists that its reach calls for. One that is missing or not called for is `None`.
#[derive(Debug, Clone)]
pub(crate) struct RootManifests {
    pub root: Root,
    pub reach: Reach,
    pub base: Option<Arc<ManifestList>>,
    pub delta: Option<Arc<ManifestList>>,
    pub changelog: Option<Arc<ManifestList>>,
}

pub(crate) fn manifests_of(list: &Option<Arc<ManifestList>>) -> impl Iterator<Item = &Arc<ManifestMeta>> {
    list.iter().flat_map(|list| &list.manifests)
}

impl RootManifests {
    pub(crate) async fn load_all(table: &Table, mut roots: Vec<(Root, Reach)>) -> Result<Vec<Self>> {
        roots.retain(|(_, reach)| reach.tree || reach.indexes || reach.changelog);
        table.all(roots, |table, (root, reach)| async move { Self::load(&table, root, reach).await }).await
    }

    async fn load(table: &Table, root: Root, reach: Reach) -> Result<Self> {
        let snapshot = &root.snapshot;
        let list = async |name: Option<&String>, size: Option<u64>, must_exist: bool| {
            let Some(name) = name else { return Ok(None) };
            match table.read_list(name, size).await.map_err(|error| error.at(&root))? {
                None if must_exist => Err(missing_part(&root, &table.manifest_location(name)?)),
                list => Ok(list),
            }
        };
        let in_tree = |name| Some(name).filter(|_| reach.tree);
        let changelog = snapshot.changelog_manifest_list.as_ref().filter(|_| reach.changelog);
        let (base, delta, changelog) = tokio::try_join!(
            list(in_tree(&snapshot.base_manifest_list), snapshot.base_manifest_list_size, reach.must_be_whole),
            list(in_tree(&snapshot.delta_manifest_list), snapshot.delta_manifest_list_size, reach.must_be_whole),
            list(changelog, snapshot.changelog_manifest_list_size, reach.changelog_must_be_whole),
        )?;
        Ok(Self { root, reach, base, delta, changelog })
    }

    /// The manifests of the base, then those of the delta.
    pub(crate) fn tree(&self) -> impl Iterator<Item = &Arc<ManifestMeta>> {
        manifests_of(&self.base).chain(manifests_of(&self.delta))
    }

    /// The manifests of the tree whose entries count.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Arc<ManifestMeta>> {
        let whole = matches!(self.reach.files, Files::Live | Files::Named);
        let delta = whole || self.reach.files == Files::Added || self.reach.streamed_delta;
        manifests_of(&self.base).filter(move |_| whole).chain(manifests_of(&self.delta).filter(move |_| delta))
    }

    /// The manifests of the delta, if it deletes a file.
    pub(crate) fn deleting_delta(&self) -> impl Iterator<Item = &Arc<ManifestMeta>> {
        let deletes = manifests_of(&self.delta).any(|meta| meta.deleted > 0);
        manifests_of(&self.delta).filter(move |_| deletes)
    }

    pub(crate) fn index_manifest(&self) -> Option<&str> {
        self.root.snapshot.index_manifest.as_deref().filter(|_| self.reach.indexes)
    }

    /// The base and delta lists that the reach calls for and that do not exist.
    pub(crate) fn missing_lists(&self) -> impl Iterator<Item = &String> {
        let snapshot = &self.root.snapshot;
        let lists = [(&snapshot.base_manifest_list, &self.base), (&snapshot.delta_manifest_list, &self.delta)];
        lists.into_iter().filter(|(_, list)| self.reach.tree && list.is_none()).map(|(name, _)| name)
    }

    /// Visits the directory, name, kind and size of each file that can be named without reading a manifest.
    pub(crate) fn each_metadata_file(
        &self,
        table: &Table,
        mut visit: impl FnMut(&Location, &str, FileKind, Option<u64>) -> Result<()>,
    ) -> Result<()> {
        let (snapshot, layout) = (&self.root.snapshot, &table.layout);
        let lists = [
            (Some(&snapshot.base_manifest_list), &self.base),
            (Some(&snapshot.delta_manifest_list), &self.delta),
            (snapshot.changelog_manifest_list.as_ref(), &self.changelog),
        ];
        for (name, list) in lists.into_iter().filter_map(|(name, list)| name.zip(list.as_ref())) {
            visit(&layout.manifests, name, FileKind::ManifestList, Some(list.size))?;
            for manifest in &list.manifests {
                visit(&layout.manifests, &manifest.name, FileKind::Manifest, Some(manifest.size))?;
                manifest
                    .extra_files
                    .iter()
                    .try_for_each(|name| visit(&layout.manifests, name, FileKind::ManifestExtra, None))?;
            }
        }
        let unmeasured = [
            (&layout.manifests, snapshot.index_manifest.as_deref(), FileKind::IndexManifest),
            (&layout.manifests, snapshot.reassignment_plan(), FileKind::ManifestExtra),
            (&layout.statistics, snapshot.statistics.as_deref(), FileKind::Statistics),
        ];
        for (directory, name, kind) in unmeasured.into_iter().filter(|_| self.reach.indexes) {
            name.map_or(Ok(()), |name| visit(directory, name, kind, None))?;
        }
        Ok(())
    }
}
