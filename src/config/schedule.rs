//! Settings of the runs that a sidecar starts by itself.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::optional_duration;

/// The arguments of `maintain`, and how often to call it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleConfig {
    #[serde(deserialize_with = "comma_separated")]
    pub tables: String,
    /// From the start of one run to the start of the next.
    #[serde(deserialize_with = "optional_duration", alias = "interval")]
    pub every: Option<Duration>,
    /// Empty: the default catalog.
    pub catalog: String,
    #[serde(deserialize_with = "comma_separated")]
    pub exclude: String,
    #[serde(deserialize_with = "comma_separated")]
    pub skip: String,
    pub orphans: bool,
    pub orphan_age: Option<String>,
    pub shard: Option<String>,
    pub parallelism: Option<i32>,
    pub dry_run: bool,
    pub accept_live_writer: bool,
}

/// A variable can only hold text, so a list and its text are the same.
fn comma_separated<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "text or a list of texts")]
    enum Texts {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Texts::deserialize(input)? {
        Texts::One(text) => text,
        Texts::Many(texts) => texts.join(","),
    })
}
