//! What a procedure asks the collector to remove.

use foldhash::HashMap;

use crate::{
    paimon::{
        all_roots::AllRoots,
        roots::{Root, RootKind},
    },
    report::FileKind,
    storage::{FileInfo, Location},
};

/// A procedure's decision.
#[derive(Debug, Clone, Default)]
pub struct Removal {
    /// Among snapshots and changelogs, the oldest of their series, in order.
    pub dying: Vec<Root>,
    /// What happens to them, as "expired".
    pub fate: &'static str,
    /// Roots to count as living although they are not published yet. The collector publishes the changelogs.
    pub born: Vec<Root>,
    /// Files that go right after the roots, such as hints and consumers.
    pub attachments: Vec<(FileInfo, FileKind)>,
    /// A root whose survival the decision rests on.
    pub anchor: Option<Root>,
    /// The decision assumed that no consumer is below this id.
    pub consumer_floor: Option<i64>,
    /// The outgoing roots are snapshots that lead up to the anchor, so the routine path may serve.
    pub routine: bool,
}

impl Removal {
    /// The roots that will be published once this is carried out.
    pub(super) fn applied_to(&self, all_roots: &AllRoots) -> AllRoots {
        let going = RootSet::of(&self.dying);
        let mut after = all_roots.clone();
        for branch in &mut after.branches {
            for kind in [RootKind::Snapshot, RootKind::Changelog, RootKind::Tag] {
                let born = self.born.iter().filter(|root| root.branch == branch.name && root.kind == kind).cloned();
                let born: Vec<Root> = born.collect();
                let (roots, replaced) = (branch.roots_mut(kind), RootSet::of(&born));
                roots.retain(|root| !going.contains(root) && !replaced.contains(root));
                roots.extend(born.iter().cloned());
            }
        }
        after
    }
}

/// Roots compared by content.
pub(super) struct RootSet<'a>(HashMap<&'a Location, Vec<&'a Root>>);

impl<'a> RootSet<'a> {
    pub(super) fn of(roots: impl IntoIterator<Item = &'a Root>) -> Self {
        let mut by_location = HashMap::<_, Vec<_>>::default();
        roots.into_iter().for_each(|root| by_location.entry(&root.location).or_default().push(root));
        Self(by_location)
    }

    pub(super) fn contains(&self, root: &Root) -> bool {
        self.0.get(&root.location).is_some_and(|roots| roots.iter().any(|other| other.is_same(root)))
    }
}
