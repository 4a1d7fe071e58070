//! Where a file is. Keys are raw text: `%3A` in a partition directory is three characters.

use std::{fmt, path::Component, sync::Arc};

use object_store::path::{Path, PathPart};

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Backend {
    Local,
    S3,
    Gcs,
    Azure,
}

/// A file system, bucket or container.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StoreId {
    pub backend: Backend,
    /// The stores that `Backend` has no name for count as `S3`, and have their scheme here, as in `hdfs://namenode`.
    pub authority: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StoreKind {
    Disk,
    S3,
    Oss,
    Gcs,
    Azure,
    Hdfs,
}

impl StoreId {
    pub(super) fn kind(&self) -> StoreKind {
        match self.backend {
            Backend::Local => StoreKind::Disk,
            Backend::Gcs => StoreKind::Gcs,
            Backend::Azure => StoreKind::Azure,
            Backend::S3 => match self.authority.split_once("://") {
                None => StoreKind::S3,
                Some(("oss", _)) => StoreKind::Oss,
                Some(_) => StoreKind::Hdfs,
            },
        }
    }
}

/// A file or directory. Locations are equal when they name the same thing, as `s3://` and `s3a://` can.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    store: Arc<StoreId>,
    key: Path,
}

impl Location {
    /// Reads a URI or an absolute path. Nothing is percent-decoded, as in Hadoop.
    ///
    /// In an object store, `a//b` is one key to some writers and `a/b` to others, so it is refused.
    pub fn parse(text: &str) -> Result<Self> {
        let (store, key) = Self::split(text)?;
        let key = key.trim_end_matches('/');
        if ![StoreKind::Disk, StoreKind::Hdfs].contains(&store.kind()) && (key.starts_with('/') || key.contains("//")) {
            return Err(unusable(text, "it has an empty segment (`//`), which writers read in different ways"));
        }
        match key.contains("//") {
            true => {
                Self::of_key(text, store, &Vec::from_iter(key.split('/').filter(|name| !name.is_empty())).join("/"))
            }
            false => Self::of_key(text, store, key),
        }
    }

    /// Reads a directory as Paimon and Hadoop do, which drop empty segments and resolve `.` and `..` in the text.
    pub(crate) fn parse_normalised(text: &str) -> Result<Self> {
        let ((store, key), mut segments) = (Self::split(text)?, Vec::new());
        for segment in key.split('/') {
            match segment {
                "" | "." => {}
                ".." if segments.last().is_some_and(|last| *last != "..") => segments.truncate(segments.len() - 1),
                name => segments.push(name),
            }
        }
        Self::of_key(text, store, &segments.join("/"))
    }

    /// The text as Hadoop's file systems record it: with `a/b` for `a//b`.
    pub(crate) fn without_empty_segments(text: &str) -> String {
        let Some((scheme, rest)) = text.split_once("://") else { return text.to_owned() };
        let Some((authority, key)) = rest.split_once('/') else { return text.to_owned() };
        let segments: Vec<&str> = key.split('/').filter(|segment| !segment.is_empty()).collect();
        format!("{scheme}://{authority}/{}", segments.join("/"))
    }

    /// Why a path in a store that we speak cannot be used, if it cannot.
    pub(crate) fn check_spelling(text: &str) -> Result<()> {
        if Self::split(text).is_ok() { Self::parse(text).map(drop) } else { Ok(()) }
    }

    fn split(text: &str) -> Result<(StoreId, &str)> {
        let invalid = |why: &str| unusable(text, why);
        let (scheme, rest) = match text.split_once('/').and_then(|(first, _)| first.strip_suffix(':')) {
            Some(scheme) => (scheme, text.get(scheme.len() + 1..).unwrap_or_default()),
            _ if text.starts_with('/') => ("file", text),
            _ => return Err(invalid("it is neither a URI nor an absolute path")),
        };
        let (authority, key) = match rest.strip_prefix("//") {
            Some(rest) if !text.starts_with('/') => rest.split_once('/').unwrap_or((rest, "")),
            _ => ("", rest),
        };
        let (backend, authority) = match (scheme.to_ascii_lowercase().as_str(), authority) {
            ("file", "") => (Backend::Local, String::new()),
            ("file", _) => return Err(invalid("a file URI takes no host; write file:///path")),
            // Hadoop takes a name with the default port for the same one.
            (scheme @ ("hdfs" | "viewfs"), host) => {
                (Backend::S3, format!("{scheme}://{}", host.strip_suffix(":8020").unwrap_or(host)))
            }
            ("s3" | "s3a" | "s3n" | "oss" | "gs" | "az" | "abfs" | "abfss" | "wasb" | "wasbs", "") => {
                return Err(invalid("it names no bucket"));
            }
            ("s3" | "s3a" | "s3n", bucket) => (Backend::S3, bucket.to_owned()),
            ("oss", bucket) => (Backend::S3, format!("oss://{bucket}")),
            ("gs", bucket) => (Backend::Gcs, bucket.to_owned()),
            ("az" | "abfs" | "abfss", container) => (Backend::Azure, container.to_owned()),
            // Both hosts of an account serve the same files.
            ("wasb" | "wasbs", container) => (Backend::Azure, container.replacen(".blob.", ".dfs.", 1)),
            _ => {
                return Err(invalid(
                    "only file, hdfs, viewfs, s3, oss, gs, az, abfs(s) and wasb(s) locations are supported",
                ));
            }
        };
        Ok((StoreId { backend, authority }, key))
    }

    fn of_key(text: &str, store: StoreId, key: &str) -> Result<Self> {
        let key = Path::parse(key).map_err(|_| unusable(text, "it has a `.`, `..` or a control character"))?;
        Ok(Self { store: Arc::new(store), key })
    }

    /// Like [`Location::parse`], for what a person typed: a path may be relative to the current directory.
    pub fn parse_typed(text: &str) -> Result<Self> {
        if text.contains(":/") && !text.starts_with(['/', '.']) {
            return Self::parse_normalised(text);
        }
        let unusable = |error| Error::invalid(format!("cannot use the directory {text:?}: {error}"));
        let mut path = std::path::absolute(text).map_err(unusable)?;
        if path.components().any(|component| component == Component::ParentDir) {
            path = path.canonicalize().map_err(unusable)?;
        }
        Self::parse(&path.to_string_lossy())
    }

    /// Descends by one or more `/`-separated names, none of them empty, `.` or `..`.
    pub fn join(&self, relative: &str) -> Result<Self> {
        let key = Path::parse(format!("{}/{relative}", self.key))
            .ok()
            .filter(|_| !relative.is_empty() && !relative.starts_with('/'))
            .ok_or_else(|| Error::invalid(format!("{relative:?} is not a path inside {self}")))?;
        Ok(self.with_key(key))
    }

    /// Descends by exactly one name, which may come from outside.
    pub fn child(&self, name: &str) -> Result<Self> {
        match PathPart::parse(name) {
            Ok(part) if !name.is_empty() => Ok(self.with_key(self.key.clone().join(part))),
            _ => Err(Error::invalid(format!("{name:?} is not the name of a file in {self}"))),
        }
    }

    pub fn parent(&self) -> Option<Self> {
        self.key.parent().map(|key| self.with_key(key))
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        split_name(self.key.as_ref()).1
    }

    /// The path from `directory` down to this location, if it lies strictly inside.
    pub fn relative_to(&self, directory: &Location) -> Option<&str> {
        let rest = self.key.as_ref().strip_prefix(directory.key.as_ref())?;
        let rest = if directory.key.as_ref().is_empty() { rest } else { rest.strip_prefix('/')? };
        (self.store == directory.store && !rest.is_empty()).then_some(rest)
    }

    pub fn is_inside(&self, directory: &Location) -> bool {
        self.relative_to(directory).is_some()
    }

    /// Whether it is that directory or lies in it, or may do so under another name of the store.
    pub(crate) fn may_be_within(&self, directory: &Location) -> bool {
        let (kinds, stores) = ([self.store.kind(), directory.store.kind()], [&self.store, &directory.store]);
        let [bucket, other] = stores.map(|store| store.authority.trim_start_matches("oss://").split(['.', '@']).next());
        let is_alias = match kinds {
            [StoreKind::Hdfs, StoreKind::Hdfs] => true,
            [StoreKind::Oss, StoreKind::Oss | StoreKind::S3]
            | [StoreKind::S3, StoreKind::Oss]
            | [StoreKind::Azure, StoreKind::Azure] => bucket == other,
            _ => self.store == directory.store,
        };
        // A mount gives a directory another path too, so only its last two names can tell it from the others.
        let is_mounted =
            stores.iter().any(|store| store.authority.starts_with("viewfs://")) && self.store != directory.store;
        let ending =
            directory.key.as_ref().rsplit('/').take(2).fold("/".to_owned(), |rest, name| format!("/{name}{rest}"));
        is_alias
            && (self.key.prefix_matches(&directory.key) || (is_mounted && format!("/{}/", self.key).contains(&ending)))
    }

    /// Whether both are in one directory.
    pub fn is_beside(&self, other: &Location) -> bool {
        self.directory_key() == other.directory_key()
    }

    /// Equal for the files of one directory, and cheaper than [`Location::parent`].
    pub(crate) fn directory_key(&self) -> (&StoreId, Option<&str>) {
        let (directory, name) = split_name(self.key.as_ref());
        (&self.store, Some(directory).filter(|_| !name.is_empty()))
    }

    pub fn is_local(&self) -> bool {
        self.store.backend == Backend::Local
    }

    pub fn store(&self) -> &StoreId {
        &self.store
    }

    pub fn key(&self) -> &Path {
        &self.key
    }

    /// Another key of the same store.
    pub fn with_key(&self, key: Path) -> Self {
        Self { store: self.store.clone(), key }
    }
}

/// A path's directory and its last segment. The methods of `Path` and `str` take several times as long.
pub(crate) fn split_name(path: &str) -> (&str, &str) {
    memchr::memrchr(b'/', path.as_bytes()).map_or(("", path), |slash| (&path[..slash], &path[slash + 1..]))
}

fn unusable(text: &str, why: &str) -> Error {
    Error::invalid(format!("cannot use the location {text:?}: {why}"))
}

/// A local location prints as a plain absolute path, any other as a URI.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StoreId { backend, authority } = &*self.store;
        let scheme = match backend {
            Backend::Local => return write!(f, "/{}", self.key),
            Backend::S3 if authority.contains("://") => return write!(f, "{authority}/{}", self.key),
            Backend::S3 => "s3",
            Backend::Gcs => "gs",
            Backend::Azure if authority.contains('@') => "abfss",
            Backend::Azure => "az",
        };
        write!(f, "{scheme}://{authority}/{}", self.key)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_place_are_equal() {
        assert_eq!(at("file:/a/b"), at("/a//b/"));
        assert_eq!(at("file:///a/b"), at("//a/b"));
        assert_eq!(at("s3a://bucket/a"), at("s3://bucket/a/"));
        assert_ne!(at("s3://one/a"), at("s3://two/a"));
    }

    #[test]
    fn keys_are_never_encoded_or_decoded() {
        let file = at("s3://b/t").join("k=a%3Ab é?#/f").unwrap();
        assert_eq!(file.key().as_ref(), "t/k=a%3Ab é?#/f");
        assert_eq!(at(&file.to_string()), file);
        assert_eq!(at("s3://b/t").child("k=a%3Ab é?#").unwrap(), file.parent().unwrap());
        assert_eq!((at("/").child("a").unwrap(), at("/a").parent(), at("/").parent()), (at("/a"), Some(at("/")), None));
    }

    #[test]
    fn the_key_of_a_directory_tells_what_its_parent_does() {
        let all = ["s3://b", "s3://b/f", "s3://b/g", "s3://b/f/f", "s3://b/f/g", "s3://c/f", "/", "/f"].map(at);
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            assert_eq!(a.is_beside(b), a.store() == b.store() && a.parent() == b.parent(), "{a} and {b}");
        }
    }

    #[test]
    fn no_name_leads_out_of_a_directory() {
        let table = at("/w/t");
        for name in ["", ".", "..", "a/b", "/a", "a\n"] {
            assert!(table.child(name).is_err(), "{name:?}");
        }
        assert!(table.join("a/../../b").is_err());
        assert!(Location::parse("/w/../etc").is_err());
        assert!(!at("/w/t2/f").is_inside(&table) && !table.is_inside(&table));
        assert_eq!(at("/w/t/a/f").relative_to(&table), Some("a/f"));
    }

    #[test]
    fn a_key_that_a_client_would_change_is_refused_by_name() {
        for text in ["s3://b/t//data", "s3://b//t", "gs://b/t/./f", "az://c/t/../f", "s3://b/t/f\n"] {
            assert!(Location::parse(text).unwrap_err().message.contains(&format!("{text:?}")));
            assert!(Location::check_spelling(text).is_err());
        }
        assert_eq!((at("s3://b/t//"), at("s3://b//")), (at("s3://b/t"), at("s3://b")));
        assert!(Location::check_spelling("ftp://nn/t//f").is_ok());
    }

    #[test]
    fn a_directory_that_paimon_is_given_is_read_as_paimon_reads_it() {
        assert_eq!(Location::parse_normalised("s3://b//x/./y/../data//").unwrap(), at("s3://b/x/data"));
        assert!(Location::parse_normalised("s3://b/x/../../..").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_key_is_taken_as_written_or_not_at_all(key in "(a|é|/|\\.|%2F|%2E|#|\\?|\\+| |\\\\|\t){0,8}") {
            if let Ok(location) = Location::parse(&format!("s3://b/{key}")) {
                prop_assert_eq!(location.key().as_ref(), key.trim_end_matches('/'));
            }
        }
    }

    #[test]
    fn unknown_schemes_and_hosts_are_refused() {
        for text in ["ftp://nn/w", "oss:///w", "file://host/w", "s3:///w", "relative/w"] {
            assert!(Location::parse(text).is_err(), "{text}");
        }
    }
}
