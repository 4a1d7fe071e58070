//! First inputs, from the fixtures and the manual.

use std::{fs, path::Path};

use regex_lite::Regex;

pub type Seeds = Vec<Vec<u8>>;

/// The files below a folder of the repository whose paths contain `part`, in the order of their paths.
pub fn files(folder: &str, part: &str) -> Seeds {
    let mut pending = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)];
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.to_string_lossy().contains(part) {
            found.push(path);
        }
    }
    found.sort();
    found.iter().map(|path| fs::read(path).unwrap()).collect()
}

pub fn paimon_files(part: &str) -> Seeds {
    files("tests/fixtures/warehouse", part)
}

pub fn iceberg_files(part: &str) -> Seeds {
    files("tests/fixtures/iceberg", part)
}

/// What the pattern's first group matches on any page of the manual.
pub fn documented(pattern: &str) -> Seeds {
    let manual = String::from_utf8(files("docs", ".md").concat()).unwrap();
    Regex::new(pattern).unwrap().captures_iter(&manual).map(|found| found[1].into()).collect()
}
