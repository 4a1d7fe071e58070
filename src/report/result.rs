//! A reply, with the facts that the engine acts on. Nothing reads them back from the reply's text.

use super::{FAILED, Report};

#[derive(Default)]
pub(crate) struct CallResult {
    pub report: Report,
    /// The call went through, but left some of its tables undone.
    pub failure: Option<String>,
}

impl From<Report> for CallResult {
    fn from(report: Report) -> Self {
        Self { report, ..Self::default() }
    }
}

impl CallResult {
    pub(crate) fn fail(&mut self, failure: String) {
        self.report.detail(FAILED, &failure);
        self.failure = Some(failure);
    }
}
