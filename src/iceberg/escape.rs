//! Field names as Java escapes them in files. Readers find fields by id, but some take a dot in a name for a path.

/// Letters of any script stay.
pub(super) fn for_parquet(name: &str) -> String {
    escaped(name, |letter| letter.is_alphabetic() && !letter.is_numeric())
}

/// Java keeps all letters here too, but Avro's specification and its other libraries allow only ASCII.
pub(super) fn for_avro(name: &str) -> String {
    escaped(name, |letter| letter.is_ascii_alphabetic())
}

fn escaped(name: &str, is_letter: fn(char) -> bool) -> String {
    let units = name.encode_utf16().enumerate().map(|(position, unit)| match char::from_u32(unit.into()) {
        Some(digit @ '0'..='9') if position == 0 => format!("_{digit}"),
        Some(kept) if kept == '_' || kept.is_ascii_digit() || is_letter(kept) => kept.to_string(),
        _ => format!("_x{unit:X}"),
    });
    units.collect()
}
