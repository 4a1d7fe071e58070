//! The directories that a table's `location` stands for.

use super::metadata::Metadata;
use crate::{Result, storage::Location};

impl Metadata {
    /// The table's `location`, spelt as its files are named.
    ///
    /// Given `a//b`, Hadoop's file systems store and name every file under `a/b`, and other writers do not. A version
    /// under `a/b` shows which kind wrote the table. Without one the `//` stays, and [`Location::parse`] refuses it.
    pub(crate) fn directory(&self) -> String {
        let plain = Location::without_empty_segments(self.location());
        let mut versions = [&self.file].into_iter().chain(self.metadata_log().iter().map(|entry| &entry.metadata_file));
        let is_used = Location::parse(self.location()).is_err()
            && Location::parse(&plain).is_ok_and(|directory| {
                versions.any(|file| Location::parse(file).is_ok_and(|file| file.is_inside(&directory)))
            });
        if is_used { plain } else { self.location().to_owned() }
    }

    /// Where new metadata files, manifests and lists go.
    pub(crate) fn metadata_directory(&self) -> Result<String> {
        Ok(match self.text_property("write.metadata.path") {
            Some(_) => self.metadata_location()?,
            None => format!("{}/metadata", self.directory()),
        })
    }
}
