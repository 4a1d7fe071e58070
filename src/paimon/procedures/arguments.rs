//! How every procedure reads its arguments.

use crate::{Error, Result};

/// Flink users write an empty string for an argument that they mean to leave out.
pub(super) fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.trim().is_empty())
}

pub(super) fn for_iceberg(name: &str, argument: &Option<String>) -> Result<()> {
    given(argument).map_or(Ok(()), |_| Err(Error::invalid(format!("{name} is for Iceberg tables; leave it out"))))
}
