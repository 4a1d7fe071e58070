//! The bytes of a tag, and its success file.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Error, Result, clock,
    invocation::Invocation,
    paimon::{
        Table,
        format::snapshot::Snapshot,
        roots::{Root, RootKind},
    },
    storage::{FileInfo, Location},
};

/// The source's JSON, with this lifetime in place of any that it had. It starts on the wall clock of the call's zone.
pub(crate) fn with_lifetime(source: &Snapshot, lifetime: Option<Duration>, call: &Invocation) -> Result<Snapshot> {
    let plain = source.untagged()?;
    let Some(lifetime) = lifetime else { return Ok(plain) };
    let unwritable = |error| Error::internal(format!("cannot write a tag's JSON: {error}"));
    let mut fields: Map<String, Value> = serde_json::from_slice(&plain.json).map_err(unwritable)?;
    let now = clock::wall_clock(clock::wall_millis(call.now(), &call.zone));
    let created =
        json!([now.year(), now.month(), now.day(), now.hour(), now.minute(), now.second(), now.subsec_nanosecond()]);
    fields.insert("tagCreateTime".to_owned(), created);
    fields.insert("tagTimeRetained".to_owned(), lifetime.as_secs_f64().into());
    Snapshot::decode(serde_json::to_vec_pretty(&fields).map_err(unwritable)?.into())
}

/// On an object store, finding our own bytes under a name is how a resent write is known to have landed. So that two
/// calls that race with the same tag cannot both think so, each ends its JSON in white space of its own.
pub(crate) fn bytes_of(tag: &Root) -> Bytes {
    if !tag.location.capabilities().late_writes {
        return tag.snapshot.json.clone();
    }
    with_own_mark(tag.snapshot.json.trim_ascii_end())
}

pub(crate) fn with_own_mark(json: &[u8]) -> Bytes {
    [json, &white_space(rand::random())].concat().into()
}

/// How a renamed copy of this very file starts: its JSON, and white space that tells the copy from any other tag on
/// the same snapshot, even from the copy of an earlier tag of this name.
pub(crate) fn start_of_copy(json: &[u8], file: &FileInfo, new_name: &str) -> Vec<u8> {
    let identity = format!("{} {} {:?} {new_name}", file.location.key(), file.modified, file.e_tag);
    let digest = Sha256::new().chain_update(identity).chain_update(json).finalize();
    [json.trim_ascii_end(), &white_space(digest.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)))].concat()
}

fn white_space(bits: u64) -> [u8; 64] {
    std::array::from_fn(|bit| if bits >> bit & 1 == 1 { b' ' } else { b'\t' })
}

pub(crate) fn wants_success_file(table: &Table) -> Result<bool> {
    table.options().is_on("tag.create-success-file")
}

fn success_file(table: &Table, name: &str) -> Result<Location> {
    table.root_directory(&table.branch, RootKind::Tag)?.join("tag-success-file")?.child(&format!("{name}_SUCCESS"))
}

/// One that an earlier tag of this name left keeps its creation time.
pub(crate) async fn write_success_file(table: &Table, name: &str, call: &Invocation) -> Result<()> {
    let (file, now) = (success_file(table, name)?, call.now());
    let earlier = table.storage.read(&file).await?.and_then(|json| serde_json::from_slice::<Value>(&json).ok());
    let created = earlier.and_then(|earlier| earlier["creationTime"].as_i64()).unwrap_or(now);
    table.storage.put(&file, format!("{:#}", json!({"creationTime": created, "modificationTime": now}))).await
}

/// The success files that go with these tags.
pub(crate) async fn success_files(table: &Table, tags: &[Root]) -> Result<Vec<FileInfo>> {
    if !wants_success_file(table)? {
        return Ok(Vec::new());
    }
    let files = tags.iter().map(|tag| success_file(table, &tag.name)).collect::<Result<_>>()?;
    let found = table.all(files, |table, file| async move { table.storage.head(&file).await }).await?;
    Ok(found.into_iter().flatten().collect())
}
