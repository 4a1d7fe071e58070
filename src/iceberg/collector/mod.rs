//! Deletes the files of an Iceberg table that no snapshot needs: those of expired snapshots, and orphans.

mod candidates;
mod dying;
mod expire;
mod gate;
mod late_refs;
mod living;
mod neighbours;
pub(crate) mod orphans;
mod replacements;
mod sweep;
mod unneeded;

pub(crate) use expire::expire;
pub(crate) use gate::check_collectable;
pub(crate) use replacements::CHECK_REPLACEMENTS;
