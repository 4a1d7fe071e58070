//! Spark's rule for a listed file that the table names under another scheme or authority.
//!
//! Such a file always stays, as any that may be a live file's alias does. The rule only says whether the call goes on.

use std::collections::{HashMap, HashSet};

use super::candidates::Candidates;
use crate::{Error, Result, api::spark::RemoveOrphanFilesRequest, error::reason, storage::Location};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    Error,
    Ignore,
    Delete,
}

#[derive(Debug)]
pub(crate) struct Prefixes {
    /// Of the directory that is listed, as it was spelt.
    scheme: String,
    authority: String,
    equal_schemes: HashMap<String, String>,
    equal_authorities: HashMap<String, String>,
    mode: Mode,
}

/// The scheme, the authority, and the path without its first slash.
fn parts(uri: &str) -> (&str, &str, &str) {
    let (scheme, rest) = uri.split_once(":/").filter(|(scheme, _)| !scheme.contains('/')).unwrap_or(("", uri));
    let (authority, path) = match rest.strip_prefix('/').filter(|_| !scheme.is_empty()) {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", rest),
    };
    (scheme, authority, path.trim_start_matches('/'))
}

fn flattened(map: &HashMap<String, String>) -> impl Iterator<Item = (String, String)> {
    map.iter().flat_map(|(keys, value)| keys.split(',').map(|key| (key.trim().to_owned(), value.trim().to_owned())))
}

/// A path that names no scheme or no authority fits any.
fn is_equal(equal: &HashMap<String, String>, live: &str, listed: &str) -> bool {
    let [live, listed] = [live, listed].map(|name| equal.get(name).map_or(name, String::as_str));
    live.is_empty() || live.eq_ignore_ascii_case(listed)
}

impl Prefixes {
    pub(crate) fn new(request: &RemoveOrphanFilesRequest, directory: &str) -> Result<Self> {
        let mode = match request.prefix_mismatch_mode.as_deref().map(str::to_ascii_uppercase).as_deref() {
            None | Some("ERROR") => Mode::Error,
            Some("IGNORE") => Mode::Ignore,
            Some("DELETE") => Mode::Delete,
            Some(other) => {
                return Err(Error::invalid(format!("prefix_mismatch_mode is ERROR, IGNORE or DELETE, not {other:?}")));
            }
        };
        let (scheme, authority, _) = parts(directory);
        let defaults = ["s3a", "s3n"].map(|scheme| (scheme.to_owned(), "s3".to_owned()));
        Ok(Self {
            scheme: if scheme.is_empty() { "file" } else { scheme }.to_owned(),
            authority: authority.to_owned(),
            equal_schemes: defaults.into_iter().chain(flattened(&request.equal_schemes)).collect(),
            equal_authorities: flattened(&request.equal_authorities).collect(),
            mode,
        })
    }

    /// A listed file, as Hadoop's file systems spell it.
    pub(crate) fn spell(&self, file: &Location) -> String {
        match self.authority.as_str() {
            "" => format!("{}:/{}", self.scheme, file.key()),
            authority => format!("{}://{authority}/{}", self.scheme, file.key()),
        }
    }

    pub(super) fn check(&self, candidates: &Candidates) -> Result<()> {
        let listed: HashSet<&str> = candidates.aliases.iter().map(|file| file.key().as_ref()).collect();
        let mismatches = |uri: &&String| {
            let (scheme, authority, path) = parts(uri);
            listed.contains(path)
                && !(is_equal(&self.equal_schemes, scheme, &self.scheme)
                    && is_equal(&self.equal_authorities, authority, &self.authority))
        };
        let Some(uri) = candidates.aliased.iter().filter(mismatches).min() else { return Ok(()) };
        let (scheme, authority) = (&self.scheme, &self.authority);
        let message =
            format!("the table names {uri}, and a file with that path is listed under {scheme}://{authority}");
        let error = Error::precondition(reason::PREFIX_MISMATCH, message);
        let remedy = "If the two are one, say so in equal_schemes or equal_authorities. To keep such files and go on, \
                      give prefix_mismatch_mode => 'IGNORE'";
        match self.mode {
            Mode::Ignore => Ok(()),
            Mode::Error => Err(error.advise(remedy)),
            Mode::Delete => Err(error.advise("It may be the live file, so 'DELETE' is refused").advise(remedy)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mismatch_is_the_same_path_under_a_prefix_that_is_not_declared_equal() {
        let passes = |live: &str, schemes: &[(&str, &str)], authorities: &[(&str, &str)]| {
            let map = |pairs: &[(&str, &str)]| pairs.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect();
            let (equal_schemes, equal_authorities) = (map(schemes), map(authorities));
            let request = RemoveOrphanFilesRequest { equal_schemes, equal_authorities, ..Default::default() };
            let mut candidates = Candidates::default();
            candidates.aliases.push(Location::parse("s3://new/t/f").unwrap());
            candidates.aliased.push(live.to_owned());
            Prefixes::new(&request, "s3a://new/t").unwrap().check(&candidates).is_ok()
        };
        assert!(passes("s3n://new/t/f", &[], &[]) && passes("/t/f", &[], &[]) && passes("s3://old/u/f", &[], &[]));
        assert!(!passes("s3://old/t/f", &[], &[]) && !passes("oss://new/t/f", &[], &[]));
        assert!(passes("s3://old/t/f", &[], &[("older, old", "new")]));
        assert!(passes("oss://new/t/f", &[("oss", "s3")], &[]));
        assert!(!passes("oss://old/t/f", &[("oss", "s3")], &[]));
    }

    #[test]
    fn a_file_is_spelt_with_the_prefix_of_its_directory() {
        for (directory, spelt) in [("/t", "file:/t/f"), ("file:///t/", "file:/t/f"), ("s3a://b/t", "s3a://b/t/f")] {
            let file = Location::parse(directory).unwrap().join("f").unwrap();
            assert_eq!(Prefixes::new(&Default::default(), directory).unwrap().spell(&file), spelt);
        }
    }
}
