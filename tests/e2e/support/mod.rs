//! Copies of the fixtures, the binary, and sidecars on loopback.

mod clock;
mod lake;
pub mod log;
mod process;
mod sidecar;

pub use clock::{four_days_later, written};
pub use lake::Lake;
pub use process::{Outcome, Process, lakeside, run};
pub use sidecar::{Hold, Sidecar, eventually, failure, statement};

/// Expires 10 of the 12 snapshots of `orders`.
pub const EXPIRE: &str = "CALL sys.expire_snapshots('default.orders', 2)";
/// Withdraws 4 of them.
pub const ROLLBACK: &str = "CALL sys.rollback_to('default.orders', 8)";
