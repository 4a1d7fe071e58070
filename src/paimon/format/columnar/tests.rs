use std::path::Path;

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;
use crate::{
    ErrorKind,
    avro::Container,
    paimon::format::{index_manifest, manifest, manifest_list},
};

/// Each with the number of its entries.
const FILES: [(&str, usize); 4] = [("manifest", 2), ("list", 2), ("empty-list", 0), ("index", 2)];

fn each_sample(mut check: impl FnMut(&str, &[u8], usize)) {
    for format in ["orc", "parquet"] {
        for (kind, count) in FILES {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/manifests/{kind}.{format}"));
            check(kind, &std::fs::read(path).unwrap(), count);
        }
    }
}

/// The files that the entries name.
fn names(kind: &str, file: &[u8]) -> Result<Vec<String>> {
    let (avro, mut names) = (as_avro(file)?, Vec::new());
    let mut push = |name: &str| {
        names.push(name.to_owned());
        Ok(())
    };
    match kind {
        "manifest" => manifest::each_entry(&Container::open(&avro)?, |entry| push(entry.name)).map(drop)?,
        "index" => index_manifest::each_entry(&Container::open(&avro)?, |entry| push(entry.name)).map(drop)?,
        _ => manifest_list::decode(file)?.iter().try_for_each(|meta| push(&meta.name))?,
    }
    Ok(names)
}

#[test]
fn each_kind_of_file_has_its_entries_and_passes_for_no_other() {
    each_sample(|kind, file, count| {
        let prefix = if kind == "manifest" {
            "data-"
        } else if kind == "index" {
            "index-"
        } else {
            "manifest-"
        };
        assert_eq!(names(kind, file).unwrap().iter().filter(|name| name.starts_with(prefix)).count(), count, "{kind}");
        assert!(is_converted(&Container::open(&as_avro(file).unwrap()).unwrap().encoding));
        assert!(names(if kind == "index" { "list" } else { "index" }, file).is_err(), "{kind}");
    });
}

#[test]
fn a_file_that_is_cut_anywhere_is_damaged() {
    each_sample(|kind, file, _| {
        for length in 0..file.len() {
            let outcome = names(kind, &file[..length]).map_err(|error| error.kind);
            assert_eq!(outcome, Err(ErrorKind::DataLoss), "{kind} cut to {length}");
        }
    });
}

/// Paimon's Parquet pages have checksums. ORC, like Avro, has none, so a name can change there.
#[test]
fn a_changed_byte_never_gives_fewer_entries() {
    let mut random = StdRng::seed_from_u64(1);
    each_sample(|kind, file, count| {
        let whole = names(kind, file).unwrap();
        for _ in 0..300 {
            let (mut damaged, at) = (file.to_vec(), random.random_range(0..file.len()));
            damaged[at] ^= random.random_range(1..=255u8);
            if let Ok(found) = names(kind, &damaged) {
                assert_eq!(found.len(), count, "{kind} at {at}");
                assert!(file.starts_with(ORC) || found == whole, "{kind} at {at}");
            }
        }
    });
}
