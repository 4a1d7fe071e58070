//! A reply, with the facts that the engine acts on. Nothing reads them back from the reply's text.

use super::{FAILED, Report};

#[derive(Default)]
pub(crate) struct CallResult {
    pub report: Report,
    /// The snapshots, changelogs or partitions that expired.
    pub removed: u64,
    /// Those that are due, but beyond the call's limit.
    pub remaining: u64,
    /// Iceberg's tags and branches that expired with them.
    pub expired_refs: u64,
    /// How many of the Iceberg delete files that went held equality deletes.
    pub equality_deletes: u64,
    /// It took over the work of an interrupted call.
    pub resumed: bool,
    /// The expired snapshots become changelogs.
    pub publishes_changelogs: bool,
    /// Why the rest stays.
    pub held_by: Vec<String>,
    /// The call went through, but left some of its tables undone.
    pub failure: Option<String>,
}

impl From<Report> for CallResult {
    fn from(report: Report) -> Self {
        Self { report, ..Self::default() }
    }
}

/// Each fact is also told in the report.
impl CallResult {
    /// `count` more of `what`, as "snapshots", are due than `limit` allows.
    pub(crate) fn still_due(&mut self, count: usize, what: &str, limit: &str) {
        self.remaining += count as u64;
        self.report.still_due(count, what, limit);
    }

    pub(crate) fn expire_ref(&mut self, name: &str) {
        self.expired_refs += 1;
        self.report.detail("expired_ref", name);
    }

    pub(crate) fn resume(&mut self, what: String) {
        self.resumed = true;
        self.report.detail("resumed", what);
    }

    pub(crate) fn publish_changelogs(&mut self, count: usize) {
        self.publishes_changelogs = true;
        self.report.detail("changelogs_published", count);
    }

    /// Why expiry stops where it does.
    pub(crate) fn keep_oldest(&mut self, why: String) {
        self.report.detail("oldest_kept", &why);
        self.held_by.push(why);
    }

    pub(crate) fn keep(&mut self, why: String) {
        self.report.detail("kept", &why);
        self.held_by.push(why);
    }

    pub(crate) fn fail(&mut self, failure: String) {
        self.report.detail(FAILED, &failure);
        self.failure = Some(failure);
    }

    /// Sets the result to the number of snapshots or changelogs that expired.
    pub(crate) fn set_removed(&mut self, count: usize) {
        self.removed = count as u64;
        self.report.set_result(count);
    }

    /// Takes over what the collector did for this call.
    pub(crate) fn absorb(&mut self, collected: Self) {
        self.resumed |= collected.resumed;
        self.equality_deletes += collected.equality_deletes;
        self.held_by.extend(collected.held_by);
        self.report.absorb(collected.report);
    }
}
