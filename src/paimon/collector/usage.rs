//! The `storage` listing. It reaches files as the collector does, so a tag's figure is what deleting it frees.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::{
    candidate_index::CandidateIndex,
    orphans::{Search, remove_orphans},
    reach::{Reach, RootManifests},
    reached::find_reached,
};
use crate::{
    Result,
    clock::SystemClock,
    invocation::Invocation,
    paimon::{
        Table,
        all_roots::AllRoots,
        gate,
        roots::{Root, RootKind},
    },
    report::{Dataset, Holder, Usage},
    storage::Location,
};

pub async fn storage(table: &Table) -> Result<Dataset> {
    gate::check_maintainable(table)?;
    let call = Invocation { dry_run: true, ..Invocation::new(Arc::new(SystemClock)) };
    let found = remove_orphans(table, Search { cutoff: i64::MAX, ..Search::default() }, &call).await?.report.files;
    let orphans = found.iter().flat_map(|list| (0..list.count()).filter_map(|index| list.row(index)));
    let orphans: HashMap<String, u64> = orphans.map(|row| (row.path, row.size_bytes)).collect();

    let all_roots = AllRoots::take(table).await?;
    let others = all_roots.branches.iter().filter(|branch| branch.name != table.branch);
    let mut usage = Usage::new(others.map(|branch| Holder::Branch(branch.name.to_string())));
    orphans.values().for_each(|bytes| usage.add(Holder::Orphans, *bytes));

    let head = all_roots.branch(&table.branch).and_then(|branch| branch.snapshots.last());
    let holder_of = |root: &Root| match root.kind {
        _ if root.branch != table.branch => Holder::Branch(root.branch.to_string()),
        RootKind::Tag => Holder::Tag(root.name.clone()),
        _ if head.is_some_and(|head| head.is_same(root)) => Holder::Head,
        _ => Holder::History,
    };
    let mut roots = Reach::of_all(&all_roots);
    roots.sort_by_cached_key(|(root, _)| holder_of(root));
    let mut roots = RootManifests::load_all(table, roots).await?;
    let holders: Vec<Holder> = roots.iter().map(|manifests| holder_of(&manifests.root)).collect();
    let index = CandidateIndex::gather(table, &roots, &[], &call.control).await?;
    // The roots are sorted by holder, so a file has one holder if the first and the last root to reach it do.
    let first = find_reached(table, &index, &roots)?;
    roots.reverse();
    let last = find_reached(table, &index, &roots)?;
    let keeper = |candidate| {
        let last = holders.len().checked_sub(last.by(candidate)? + 1)?;
        Some(holders.get(first.by(candidate)?)?.and(holders.get(last)?))
    };

    let root_files: HashMap<&Location, &Root> = all_roots.roots().map(|root| (&root.location, root)).collect();
    let candidates = &index.candidates;
    let mut files = table.storage.list_recursively(&table.location)?;
    while let Some(file) = files.try_next().await? {
        let candidate = file.location.parent().and_then(|directory| candidates.find(&directory, file.location.name()));
        let holder = root_files.get(&file.location).map(|root| holder_of(root)).or_else(|| candidate.and_then(keeper));
        if !orphans.contains_key(&file.location.to_string()) {
            usage.add(holder.unwrap_or(Holder::Other), file.size);
        }
    }
    drop(files);

    let mut outside: HashSet<Location> = candidates.directories.iter().cloned().collect();
    outside.retain(|directory| !directory.is_inside(&table.location));
    let list =
        |table: Table, directory: Location| async move { Ok((table.storage.list(&directory).await?, directory)) };
    let mut listings = table.each(outside.into_iter().collect(), list);
    while let Some((listing, directory)) = listings.try_next().await? {
        for file in listing.files {
            let holder = candidates.find(&directory, file.location.name()).and_then(keeper);
            holder.into_iter().for_each(|holder| usage.add(holder, file.size));
        }
    }
    usage.dataset()
}
