//! The `options` of a compaction, with Spark's names and defaults.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use crate::{
    Error, Result,
    error::did_you_mean,
    iceberg::{Metadata, Table, rewrite::Workers},
    invocation::Control,
    memory::MEGABYTE,
};

/// Each option is taken by whoever knows it, and any that is left is refused.
pub(super) struct Options {
    given: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl Options {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut given = BTreeMap::new();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) =
                pair.split_once('=').ok_or_else(|| Error::invalid(format!("options: write {pair:?} as key=value")))?;
            if given.insert(key.trim().to_ascii_lowercase(), value.trim().to_ascii_lowercase()).is_some() {
                return Err(Error::invalid(format!("options: {} is given twice", key.trim())));
            }
        }
        Ok(Self { given, known: Vec::new() })
    }

    fn take<T: FromStr>(&mut self, key: &'static str, what: &str, is_valid: impl Fn(&T) -> bool) -> Result<Option<T>> {
        self.known.push(key);
        let read = |text: String| {
            let value = text.parse().ok().filter(&is_valid);
            value.ok_or_else(|| Error::invalid(format!("options: {key} must be {what}, not {text:?}")))
        };
        self.given.remove(key).map(read).transpose()
    }

    pub(super) fn flag(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.take(key, "true or false", |_| true)
    }

    pub(super) fn at_least<T: FromStr + PartialOrd + Display>(
        &mut self,
        key: &'static str,
        least: T,
    ) -> Result<Option<T>> {
        self.take(key, &format!("a whole number of at least {least}"), |value| *value >= least)
    }

    pub(super) fn fraction(&mut self, key: &'static str, most: f64) -> Result<Option<f64>> {
        let what = if most.is_finite() { format!("above 0 and at most {most}") } else { "above 0".to_owned() };
        self.take(key, &what, |value| *value > 0.0 && *value <= most)
    }

    pub(super) fn finish(self, procedure: &str) -> Result<()> {
        let Some(key) = self.given.keys().next() else { return Ok(()) };
        let advice = did_you_mean(key, self.known.iter().copied());
        Err(Error::invalid(format!("options: {procedure} has no option {key:?}{advice}")))
    }
}

/// The sizes of files, in bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    pub target: u64,
    pub min: u64,
    pub max: u64,
}

impl Sizes {
    pub(crate) fn of_data_files(metadata: &Metadata) -> Result<Self> {
        Ok(Self::around(metadata.property("write.target-file-size-bytes")?.unwrap_or(512 * MEGABYTE)))
    }

    pub(super) fn of_delete_files(metadata: &Metadata) -> Result<Self> {
        Ok(Self::around(metadata.property("write.delete.target-file-size-bytes")?.unwrap_or(64 * MEGABYTE)))
    }

    fn around(target: u64) -> Self {
        Self { target, min: (target as f64 * 0.75) as u64, max: (target as f64 * 1.8) as u64 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum JobOrder {
    None,
    Bytes { descending: bool },
    Files { descending: bool },
}

impl FromStr for JobOrder {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Ok(match text.replace('_', "-").as_str() {
            "none" => Self::None,
            "bytes-asc" => Self::Bytes { descending: false },
            "bytes-desc" => Self::Bytes { descending: true },
            "files-asc" => Self::Files { descending: false },
            "files-desc" => Self::Files { descending: true },
            _ => return Err(()),
        })
    }
}

/// The options that data files and position delete files share.
#[derive(Debug, Clone)]
pub(super) struct Grouping {
    pub sizes: Sizes,
    pub min_input_files: usize,
    pub rewrite_all: bool,
    pub max_group_bytes: u64,
    pub max_group_files: usize,
    at_once: Option<usize>,
    pub job_order: JobOrder,
    /// `None` without partial progress.
    pub max_commits: Option<usize>,
}

impl Grouping {
    pub(super) fn workers(&self, table: &Table, control: &Control) -> Workers {
        let workers = Workers::new(table, usize::MAX, control);
        Workers { at_once: workers.at_once.min(self.at_once.unwrap_or(usize::MAX)), ..workers }
    }

    pub(super) fn take(options: &mut Options, of_table: Sizes) -> Result<Self> {
        let around = options.at_least("target-file-size-bytes", 1)?.map_or(of_table, Sizes::around);
        let sizes = Sizes {
            min: options.at_least("min-file-size-bytes", 0)?.unwrap_or(around.min),
            max: options.at_least("max-file-size-bytes", 0)?.unwrap_or(around.max),
            ..around
        };
        let Sizes { target, min, max } = sizes;
        if min >= target || target >= max {
            return Err(Error::invalid(format!(
                "options: target-file-size-bytes ({target}) must lie between min-file-size-bytes ({min}) and \
                 max-file-size-bytes ({max})"
            )));
        }
        let max_commits = options.at_least("partial-progress.max-commits", 1)?.unwrap_or(10);
        let orders = "none, bytes-asc, bytes-desc, files-asc or files-desc";
        Ok(Self {
            sizes,
            min_input_files: options.at_least("min-input-files", 1)?.unwrap_or(5),
            rewrite_all: options.flag("rewrite-all")?.unwrap_or(false),
            max_group_bytes: options.at_least("max-file-group-size-bytes", 1)?.unwrap_or(100 << 30),
            max_group_files: options.at_least("max-file-group-input-files", 1)?.unwrap_or(usize::MAX),
            at_once: options.at_least("max-concurrent-file-group-rewrites", 1)?,
            job_order: options.take("rewrite-job-order", orders, |_| true)?.unwrap_or(JobOrder::None),
            max_commits: options.flag("partial-progress.enabled")?.unwrap_or(false).then_some(max_commits),
        })
    }
}
