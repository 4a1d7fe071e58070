//! The one way in, for the command line, gRPC, Flight and workflows alike.

mod audit;
mod call;
mod cutoff;
mod database;
mod dispatch;
pub(crate) mod doctor;
mod driver;
mod guards;
mod json;
mod listing;
mod maintain;
mod metrics;
mod operations;
mod panics;
mod queue;
mod records;
mod replay;
mod row_delete;
mod runner;
mod scheduler;
mod secrets;
mod span;
mod spark_name;
mod tables;

pub use audit::AUDIT;
pub use driver::Engine;
pub use guards::Caller;
pub use listing::{Listing, TABLES};
pub use maintain::{SCHEDULE, Shard};
pub use operations::Operations;
pub use secrets::Secrets;
pub(crate) use span::CALL_SPAN;
