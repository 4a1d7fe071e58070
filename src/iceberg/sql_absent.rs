//! Stands in for `sql` in a build without that feature.

use std::sync::Arc;

use super::delete::{RowFilter, Statement};
use crate::{Error, Result, invocation::Invocation};

pub(crate) fn compile(_: &Statement, _: &Invocation) -> Result<Arc<dyn RowFilter>> {
    Err(Error::unsupported(
        "this build has no row deletes; build Lakeside with its `sql` feature, which is the default",
    ))
}
