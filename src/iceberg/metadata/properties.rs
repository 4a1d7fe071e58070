//! A table's properties, read as Java reads them.

use std::str::FromStr;

use super::Metadata;
use crate::{Error, Result, error::reason};

/// Those of our flags whose names are fixed, and the starts of the others.
const FLAGS: [&str; 5] = [
    "gc.enabled",
    "write.metadata.delete-after-commit.enabled",
    "write.object-storage.enabled",
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.stats-enabled.column.",
];

impl Metadata {
    pub fn text_property(&self, key: &str) -> Option<&str> {
        self.properties().get(key).map(|value| value.trim())
    }

    /// A table property that is a number or a boolean.
    pub fn property<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let unreadable = |value| {
            Error::precondition(reason::BAD_PROPERTY, format!("cannot read {key} = {value:?}"))
                .advise("Correct it with ALTER TABLE")
        };
        self.text_property(key).map(|value| value.to_lowercase().parse().map_err(|_| unreadable(value))).transpose()
    }

    /// To Java, all but `true` is false: `yes`, `1`, and `true` with a space after it too.
    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        self.properties().get(key).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A negative count has the effect of 0.
    pub(crate) fn count(&self, key: &str) -> Result<Option<usize>> {
        Ok(self.property::<i64>(key)?.map(|count| usize::try_from(count).unwrap_or(0)))
    }

    /// A warning for each flag that is neither true nor false.
    pub(crate) fn odd_flags(&self) -> Vec<String> {
        let is_flag = |key: &str| FLAGS.iter().any(|flag| key == *flag || flag.ends_with('.') && key.starts_with(flag));
        let is_plain = |value: &str| ["true", "false"].iter().any(|plain| value.eq_ignore_ascii_case(plain));
        let odd = self.properties().iter().filter(|(key, value)| is_flag(key) && !is_plain(value));
        let mut warnings: Vec<_> =
            odd.map(|(key, value)| format!("{key} = {value:?} counts as false, as in Java")).collect();
        warnings.sort();
        warnings
    }
}
