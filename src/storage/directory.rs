//! Lists directories of the local file system. `object_store`'s own listing hides the files that it stages.

use std::{
    ffi::OsString,
    fs, io,
    path::PathBuf,
    time::{SystemTime, UNIX_EPOCH},
};

use object_store::{
    ListResult, ObjectMeta,
    path::{Path, PathPart},
};

/// Marks a listed name that no key can spell. It is a noncharacter, so no real name has it.
pub(crate) const UNSPELLABLE: char = '\u{ffff}';
/// About how many entries one trip to the blocking pool lists.
const WALK_BATCH: usize = 1024;

pub(crate) fn file_path(key: &Path) -> PathBuf {
    format!("/{key}").into()
}

pub(super) fn object_meta(location: Path, metadata: &fs::Metadata) -> io::Result<ObjectMeta> {
    let modified: SystemTime = metadata.modified()?;
    let nanos = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    Ok(ObjectMeta {
        location,
        last_modified: modified.into(),
        size: metadata.len(),
        e_tag: Some(format!("{inode:x}-{nanos:x}-{:x}", metadata.len())),
        version: None,
    })
}

/// A listed name as a key can hold it.
fn spelling(name: OsString) -> String {
    let spell = |c: char| if c.is_ascii_control() { UNSPELLABLE } else { c };
    match name.into_string() {
        Ok(name) if !name.bytes().any(|byte| byte.is_ascii_control()) => name,
        Ok(name) => name.chars().map(spell).collect(),
        Err(name) => name.to_string_lossy().chars().map(spell).chain([UNSPELLABLE]).collect(),
    }
}

pub(super) fn list_directory(key: &Path) -> io::Result<ListResult> {
    let mut result = ListResult { common_prefixes: Vec::new(), objects: Vec::new() };
    for entry in fs::read_dir(file_path(key))? {
        let entry = entry?;
        let child = key.clone().join(PathPart::parse(&spelling(entry.file_name())).map_err(io::Error::other)?);
        let metadata = if entry.file_type()?.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() };
        match metadata {
            Ok(metadata) if metadata.is_dir() => result.common_prefixes.push(child),
            Ok(metadata) => result.objects.push(object_meta(child, &metadata)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(result)
}

/// The next files below the directories in `pending`, to which it adds those that it finds.
///
/// It goes depth first, so a circle of links ends at once in the system's error.
pub(super) fn walk(pending: &mut Vec<Path>) -> io::Result<Vec<ObjectMeta>> {
    let (mut files, mut seen) = (Vec::new(), 0);
    while seen < WALK_BATCH
        && let Some(directory) = pending.pop()
    {
        let listed = match list_directory(&directory) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => continue,
            listed => listed.map_err(|error| io::Error::new(error.kind(), format!("/{directory}: {error}")))?,
        };
        let mut keys = listed.objects.iter().map(|file| &file.location).chain(&listed.common_prefixes);
        if let Some(key) = keys.find(|key| key.as_ref().contains(UNSPELLABLE)) {
            let name = key.as_ref().replace(UNSPELLABLE, "?");
            return Err(io::Error::other(format!("/{name} has a control character or is not UTF-8; rename it")));
        }
        seen += 1 + listed.objects.len();
        files.extend(listed.objects);
        pending.extend(listed.common_prefixes);
    }
    Ok(files)
}
