//! Released ways to read facts from a report's text. The engine has them typed, in `CallResult`.

use super::{Due, Report};

impl Report {
    pub fn has(&self, detail: &str) -> bool {
        self.details.iter().any(|known| known.name == detail)
    }
}

impl Due {
    /// What a dry run that found nothing to do has to say.
    pub fn nothing(preview: Report) -> Self {
        Self { calls: Vec::new(), held_by: Self::reasons(&preview), warnings: preview.warnings }
    }

    /// A procedure's account of what it left.
    pub fn reasons(report: &Report) -> Vec<String> {
        let reasons = report.details.iter().filter(|detail| ["oldest_kept", "kept"].contains(&detail.name.as_str()));
        reasons.map(|detail| detail.value.clone()).collect()
    }
}
