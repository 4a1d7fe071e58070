//! How the table's writer spells locations.
//!
//! Java Paimon takes a file out of the view only if the manifest has the very text that it would write itself. With
//! `/w/t` here and `file:/w/t` there, compacted and overwritten rows would stay visible.

use super::settings::Settings;
use crate::storage::Location;

#[derive(Debug, Clone)]
pub(crate) struct Spelling {
    anchor: Location,
    text: String,
    /// Nothing shows how the writer spells it, so the writer must not build on what we publish.
    pub is_guess: bool,
}

/// What the place that the metadata names is, compared to where we found it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Same,
    /// Another mount of the same storage, or where the table was before a move. We cannot tell.
    OutOfSight,
    /// The table that this one was copied from.
    Original,
}

impl Spelling {
    pub(crate) fn guess(settings: &Settings) -> Self {
        let scheme = if settings.anchor.capabilities().mounted { "file:" } else { "" };
        let text = format!("{scheme}{}", settings.anchor).trim_end_matches('/').to_owned();
        Self { anchor: settings.anchor.clone(), text, is_guess: true }
    }

    /// From the path of any file in the metadata directory.
    pub(crate) fn like(path: &str, settings: &Settings) -> Option<Self> {
        let (directory, _) = path.rsplit_once('/')?;
        let text = directory.strip_suffix(settings.directory.relative_to(&settings.anchor)?)?.strip_suffix('/')?;
        Some(Self { anchor: settings.anchor.clone(), text: text.to_owned(), is_guess: false })
    }

    pub(crate) fn guessed_if(self, is_guess: bool) -> Self {
        Self { is_guess, ..self }
    }

    pub(crate) fn spell(&self, location: &Location) -> String {
        match location.relative_to(&self.anchor) {
            Some(relative) => format!("{}/{relative}", self.text),
            None if *location == self.anchor => self.text.clone(),
            None => location.to_string(),
        }
    }

    pub(crate) fn place(&self, directory: &Location) -> Place {
        match Location::parse_normalised(&self.spell(directory)) {
            Ok(named) if named == *directory => Place::Same,
            Ok(named)
                if named.store() != directory.store()
                    && (named.capabilities().aliases || directory.capabilities().aliases) =>
            {
                Place::OutOfSight
            }
            Ok(named) if !named.capabilities().mounted && !directory.capabilities().mounted => {
                // An Azure container goes with or without its account.
                let [there, here] =
                    [&named, directory].map(|place| (place.store().authority.split('@').next(), place.key()));
                if there == here { Place::Same } else { Place::Original }
            }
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
    let found = directory.disk_path()?.metadata().ok()?;
    Some((found.dev(), found.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(spelled: &str, found: &str) -> Place {
        let anchor = Location::parse(found).unwrap();
        let directory = anchor.join("metadata").unwrap();
        Spelling { anchor, text: spelled.to_owned(), is_guess: false }.place(&directory)
    }

    #[test]
    fn only_a_place_that_is_surely_another_makes_a_copy() {
        assert_eq!(place("s3a://b/t", "s3://b/t"), Place::Same);
        assert_eq!(place("abfss://c@account.dfs.core.windows.net/t", "az://c/t"), Place::Same);
        assert_eq!(place("s3://b/t", "s3://b/copy"), Place::Original);
        assert_eq!(place("oss://b/t", "s3://b/t"), Place::OutOfSight);
        assert_eq!(place("s3://b/t", "/mounted/b/t"), Place::OutOfSight);

        let folder = tempfile::tempdir().unwrap();
        let [table, link, copy] = ["t", "link", "copy"].map(|name| folder.path().join(name).display().to_string());
        assert_eq!(place(&table, &copy), Place::OutOfSight);
        [&table, &copy].iter().for_each(|root| std::fs::create_dir_all(format!("{root}/metadata")).unwrap());
        std::os::unix::fs::symlink(&table, &link).unwrap();
        assert_eq!((place(&table, &link), place(&table, &copy)), (Place::Same, Place::Original));
    }
}
