//! From CALL text to a typed request.
//!
//! Names, order and types come from the descriptors of `proto/`, so a new procedure needs no code here.

pub(crate) mod advice;
mod bind;
mod signature;
mod syntax;
#[cfg(test)]
mod tests;

pub use signature::{Parameter, Signature, ValueType, signature, signatures};
pub use syntax::MAX_STATEMENT_BYTES;
#[cfg(feature = "sql")]
pub(crate) use syntax::hides_next_line;

use crate::{
    Result,
    api::{CallRequest, Procedure},
};

/// Reads one `CALL [catalog.]sys.procedure(...)` statement.
pub fn parse(statement: &str) -> Result<Procedure> {
    resolve(&CallRequest { statement: statement.to_owned(), ..CallRequest::default() })
}

/// Reads the request's statement and adds the request's other fields to it.
pub fn resolve(request: &CallRequest) -> Result<Procedure> {
    let statement = syntax::parse(&request.statement)?;
    let signature = signature(&statement.procedure)?;
    bind::bind(signature, &statement, request).map_err(|error| error.at(&signature.name))
}
