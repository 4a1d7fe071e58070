//! Reads a workflow, or a file that it names.

use std::{fs::File, io::Read, path::Path};

use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;

pub(super) fn read_text(file: &Path) -> Result<String> {
    let text = File::open(file).and_then(|file| std::io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
    match text.map_err(|error| Error::invalid(format!("cannot read it as UTF-8 text: {error}")))? {
        text if text.len() as u64 > MAX_FILE_BYTES => {
            Err(Error::invalid(format!("it is larger than {MAX_FILE_BYTES} bytes")))
        }
        text => Ok(text.trim_start_matches('\u{feff}').to_owned()),
    }
}
