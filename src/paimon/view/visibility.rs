//! Whether Iceberg readers see a tag, and how much of it.

use super::{
    View,
    builder::Drafts,
    manifest_list::live_total,
    metadata::{MAIN_REF, Metadata},
    settings::STORAGE,
    source,
};
use crate::{
    ErrorKind, Result,
    paimon::{Table, roots::Root},
    report::Report,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Visibility {
    /// Readers find the ref. Of the tag's data files they miss this many, which are not compacted far enough.
    Visible { hidden_files: i64 },
    /// Why they do not.
    Hidden(String),
}

impl Visibility {
    pub fn hidden_files(&self) -> Option<i64> {
        if let Self::Visible { hidden_files } = self { Some(*hidden_files) } else { None }
    }

    pub fn reason(&self) -> Option<&str> {
        if let Self::Hidden(why) = self { Some(why) } else { None }
    }
}

/// For each tag, as the metadata is now. Damaged metadata is a reason, not an error.
pub async fn tag_visibility(table: &Table, tags: &[Root]) -> Result<Vec<Visibility>> {
    let all = |why: String| Ok(vec![Visibility::Hidden(why); tags.len()]);
    let view = match View::of(table).await {
        Ok(Some(view)) => view,
        Ok(None) => return all(format!("Iceberg metadata is not enabled; see the option `{STORAGE}`")),
        Err(error) if error.kind == ErrorKind::FailedPrecondition => return all(error.message),
        Err(error) => return Err(error),
    };
    let metadata = match view.state(None).await {
        Ok(state) => std::sync::Arc::new(state.base),
        Err(error) if error.kind == ErrorKind::DataLoss => return all(error.message),
        Err(error) => return Err(error),
    };
    let is_behind = Option::as_ref(&metadata).is_some_and(|metadata| view.outside_is_behind(metadata));
    let behind = view.settings.outside.filter(|_| is_behind);
    let judge = move |_, tag: Root| {
        let (view, metadata) = (view.clone(), metadata.clone());
        async move {
            match (view.visibility(Option::as_ref(&metadata), &Drafts::new(), &tag).await, behind) {
                (Ok(Visibility::Visible { .. }), Some(outside)) => Ok(Visibility::Hidden(format!(
                    "the metadata file has its ref, but the {} catalog was not updated",
                    outside.name()
                ))),
                (Err(error), _) if error.kind == ErrorKind::DataLoss => Ok(Visibility::Hidden(error.message)),
                (visibility, _) => visibility,
            }
        }
    };
    table.all(tags.to_vec(), judge).await
}

impl View {
    async fn visibility(&self, metadata: Option<&Metadata>, drafts: &Drafts, tag: &Root) -> Result<Visibility> {
        let hidden = |why: String| Ok(Visibility::Hidden(why));
        if tag.branch != self.table.branch {
            return hidden(format!("the Iceberg metadata describes only the branch {}", self.table.branch));
        }
        if tag.name == MAIN_REF {
            return hidden(format!(
                "Iceberg reserves the name {MAIN_REF}. Rename the tag: Paimon's next commit may add a ref for it, \
                 and then Iceberg cannot load the table"
            ));
        }
        let Some(metadata) = metadata else {
            return hidden("there is no Iceberg metadata; the next commit writes it".to_owned());
        };
        let Some(listed) = metadata.listed(tag.id()).filter(|listed| listed.is_of(&tag.snapshot)) else {
            return hidden(format!("snapshot {} is not in the Iceberg history", tag.id()));
        };
        if metadata.tags().get(tag.name.as_str()) != Some(&tag.id()) {
            return hidden("its ref is missing or outdated; the next commit or Lakeside call writes it".to_owned());
        }
        if self.settings.top_level.is_none() {
            return Ok(Visibility::Visible { hidden_files: 0 });
        }
        let shown = live_total(&self.read_list_or_draft(listed.list_name(), drafts).await?, false).files;
        let live = source::count_live_files(&self.table, tag).await?;
        Ok(Visibility::Visible { hidden_files: live.saturating_sub(shown).max(0) })
    }

    /// Tells the caller what readers will make of a tag that is being written.
    pub(super) async fn explain(
        &self,
        metadata: Option<&Metadata>,
        drafts: &Drafts,
        tag: &Root,
        report: &mut Report,
    ) -> Result<()> {
        let name = &tag.name;
        match self.visibility(metadata, drafts, tag).await? {
            Visibility::Hidden(why) => {
                report.warn(format!("the tag {name} stands, but its Iceberg ref was skipped: {why}"))
            }
            Visibility::Visible { hidden_files } => {
                report.detail("iceberg_ref", name);
                if hidden_files > 0 {
                    report.warn(format!(
                        "Iceberg readers cannot see {hidden_files} of the data files of the tag {name}: a primary-key \
                         table publishes only compacted files. Tag a snapshot made by a full compaction"
                    ));
                }
                let hides_vectors =
                    self.table.options().is_on("deletion-vectors.enabled")? && !self.settings.publishes_vectors;
                if hides_vectors && !source::vector_files(&self.table, tag).await?.is_empty() {
                    report.warn(format!(
                        "Iceberg readers of the tag {name} also find the rows that its deletion vectors remove: those \
                         are published only in format version 3 with `deletion-vectors.bitmap64`"
                    ));
                }
            }
        }
        Ok(())
    }
}
