//! `lakeside doctor`

use clap::{ArgGroup, Args};
use serde_json::json;

use super::{logging::LogArgs, output::Format, target::LocalTarget};
use crate::{
    Error, Result,
    engine::doctor::{Finding, examine},
    error::reason,
};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["warehouse", "config"])))]
pub(crate) struct DoctorArgs {
    /// How to print the result
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    target: LocalTarget,
}

impl DoctorArgs {
    pub(crate) async fn run(self, log: &LogArgs) -> Result<()> {
        let config = self.target.config()?;
        log.start(&config.common)?;
        let findings = examine(&config).await?;
        let row = |Finding { catalog, check, outcome }: &Finding| match outcome {
            Ok(seen) => vec![json!(catalog), json!(check), json!("ok"), json!(seen)],
            Err(error) => {
                vec![json!(catalog), json!(check), json!("FAILED"), json!(format!("{error} [{}]", error.reason))]
            }
        };
        self.output.table(&["catalog", "check", "result", "detail"], &findings.iter().map(row).collect::<Vec<_>>())?;
        match findings.iter().filter(|finding| finding.outcome.is_err()).count() {
            0 => Ok(()),
            failed => Err(Error::precondition(reason::FAILED, format!("{failed} of {} checks failed", findings.len()))),
        }
    }
}
