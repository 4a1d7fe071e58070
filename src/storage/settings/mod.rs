//! The settings of a cloud client, from layers: the environment, a catalog's `storage`, its `read_only_storage`.
//!
//! A client has its own order among endpoints and among kinds of credential, whichever layer they came from. So a layer
//! that says where or who must take away what the layers beneath it say about that, under any key.

mod clouds;
mod profile;
mod rules;
#[cfg(test)]
mod tests;

pub(super) use clouds::CloudSettings;
pub(super) use profile::Role;
pub(super) use rules::{Keys, Settings};
