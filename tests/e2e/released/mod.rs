//! What users of a release rely on. These files only grow: to change one is to break a user.

mod program;
mod records;
