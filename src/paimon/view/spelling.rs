//! How the table's writer spells locations.
//!
//! Java Paimon takes a file out of the view only if the manifest has the very text that it would write itself. With
//! `/w/t` here and `file:/w/t` there, compacted and overwritten rows would stay visible.

use super::settings::Settings;
use crate::storage::Location;

#[derive(Debug, Clone)]
pub struct Spelling {
    anchor: Location,
    text: String,
    /// Nothing shows how the writer spells it, so the writer must not build on what we publish.
    pub is_guess: bool,
}

/// What the place that the metadata names is, compared to where we found it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Same,
    /// Another mount of the same storage, or where the table was before a move. We cannot tell.
    OutOfSight,
    /// The table that this one was copied from.
    Original,
}

impl Spelling {
    pub fn guess(settings: &Settings) -> Self {
        let scheme = if settings.anchor.is_local() { "file:" } else { "" };
        let text = format!("{scheme}{}", settings.anchor).trim_end_matches('/').to_owned();
        Self { anchor: settings.anchor.clone(), text, is_guess: true }
    }

    /// From the path of any file in the metadata directory.
    pub fn like(path: &str, settings: &Settings) -> Option<Self> {
        let (directory, _) = path.rsplit_once('/')?;
        let text = directory.strip_suffix(settings.directory.relative_to(&settings.anchor)?)?.strip_suffix('/')?;
        Some(Self { anchor: settings.anchor.clone(), text: text.to_owned(), is_guess: false })
    }

    pub fn guessed_if(self, is_guess: bool) -> Self {
        Self { is_guess, ..self }
    }

    pub fn spell(&self, location: &Location) -> String {
        match location.relative_to(&self.anchor) {
            Some(relative) => format!("{}/{relative}", self.text),
            None if *location == self.anchor => self.text.clone(),
            None => location.to_string(),
        }
    }

    pub fn place(&self, directory: &Location) -> Place {
        match Location::parse(&self.spell(directory)) {
            Ok(named) if named == *directory => Place::Same,
            Ok(named) if !named.is_local() => Place::Original,
            Ok(named) => match local_identity(&named) {
                None => Place::OutOfSight,
                identity if identity == local_identity(directory) => Place::Same,
                Some(_) => Place::Original,
            },
            Err(_) => Place::OutOfSight,
        }
    }
}

/// Equal for a directory and for any link to it or mount of it.
fn local_identity(directory: &Location) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    let found = std::fs::metadata(directory.to_string()).ok()?;
    Some((found.dev(), found.ino()))
}
