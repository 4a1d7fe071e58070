//! What a store's error means for the caller.

use super::{Location, redact::redacted};
use crate::{Error, ErrorKind, Result, error::reason};

pub(super) fn unless_missing<T>(
    result: object_store::Result<T>,
    action: &str,
    location: &Location,
) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(failure(error, action, location)),
    }
}

/// Sorts a store's error, as in `failure(error, "read", &location)`.
pub fn failure(error: object_store::Error, action: &str, location: &Location) -> Error {
    let (kind, reason) = match error {
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            (ErrorKind::PermissionDenied, reason::STORAGE_DENIED)
        }
        _ => (ErrorKind::Unavailable, reason::STORAGE_FAILED),
    };
    Error::new(kind, reason, format!("cannot {action} {location}: {}", redacted(&error)))
}
