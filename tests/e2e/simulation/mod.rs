//! The procedures on a store in memory whose every request can be delayed or failed.

mod faults;
mod histories;
mod holds;
pub mod iceberg_oracle;
mod iceberg_replay;
pub mod lake;
mod oracle;
mod races;
mod renames;
mod store;
mod view;
mod writer;

/// How many seeds a test runs: `quick`, unless `LAKESIDE_SCHEDULES` says otherwise.
fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("LAKESIDE_SCHEDULES").map_or(quick, |count| count.parse().unwrap())
}
