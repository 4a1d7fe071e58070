//! Strings that may not be UTF-8, which Arrow's string types cannot hold.
//!
//! Java reads such a string with U+FFFD for what it cannot decode. Spark compares its bytes, so for SQL each such byte
//! is *escaped* as a private-use character of its own, and strings that differ stay different.

use std::borrow::Cow;

use arrow::array::{BinaryArray, StringArray};

/// The escape of a byte is this plus the byte, which is at least 0x80.
const ESCAPES: u32 = 0x10_fe00;
/// Starts the UTF-8 of every escape, and of hardly anything else.
const ESCAPE_START: u8 = 0xf4;

pub(super) type Decode = fn(&BinaryArray) -> StringArray;

/// Strings as Java decodes them.
pub(crate) fn decoded(strings: &BinaryArray) -> StringArray {
    StringArray::try_from_binary(strings.clone())
        .unwrap_or_else(|_| strings.iter().map(|bytes| bytes.map(as_java_decodes)).collect())
}

pub(crate) fn all_escaped(strings: &BinaryArray) -> StringArray {
    let plain = Some(strings).filter(|strings| !strings.value_data().contains(&ESCAPE_START));
    plain
        .and_then(|strings| StringArray::try_from_binary(strings.clone()).ok())
        .unwrap_or_else(|| strings.iter().map(|bytes| bytes.map(escaped)).collect())
}

fn byte_in(letter: char) -> Option<u8> {
    u8::try_from(u32::from(letter).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

pub(crate) fn has_escapes(text: &str) -> bool {
    text.as_bytes().contains(&ESCAPE_START) && text.chars().any(|letter| byte_in(letter).is_some())
}

pub(crate) fn escaped(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !has_escapes(text)) {
        return text.into();
    }
    let (escape, mut text) = (|byte: &u8| char::from_u32(ESCAPES + u32::from(*byte)), String::new());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match byte_in(letter) {
                Some(_) => text.extend(letter.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(letter),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text.into()
}

#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub(crate) fn unescaped(text: &str) -> Cow<'_, [u8]> {
    if !has_escapes(text) {
        return text.as_bytes().into();
    }
    let bytes = |letter: char| byte_in(letter).map_or_else(|| letter.to_string().into_bytes(), |byte| vec![byte]);
    text.chars().flat_map(bytes).collect()
}

/// Java differs from Rust in one case: it takes an encoded surrogate for one bad character, not for three.
pub(crate) fn as_java_decodes(mut bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        let rest = &bytes[chunk.valid().len()..];
        let bad = match rest {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => chunk.invalid().len(),
        };
        text.push(char::REPLACEMENT_CHARACTER);
        bytes = &rest[bad..];
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_surrogate_is_one_bad_character() {
        assert_eq!(as_java_decodes(b"a\xed\xa0\x80b\xed\xbfc\xed"), "a\u{fffd}b\u{fffd}c\u{fffd}");
    }

    proptest! {
        #[test]
        fn escaping_loses_nothing(parts in prop::collection::vec(prop::sample::select(
            vec![&b"a"[..], b"\xe9", b"\xc3", b"\xa9", b"\xf4", "\u{10fee9}".as_bytes(), "\u{10ffff}".as_bytes()],
        ), 0..6)) {
            let bytes = parts.concat();
            let text = all_escaped(&BinaryArray::from(vec![&bytes[..]]));
            prop_assert_eq!(unescaped(text.value(0)), bytes);
        }

        #[test]
        fn all_else_is_decoded_as_rust_does(bytes in prop::collection::vec((0x70..=0xff_u8).prop_filter("", |byte| *byte != 0xed), 0..12)) {
            prop_assert_eq!(as_java_decodes(&bytes), String::from_utf8_lossy(&bytes));
        }
    }
}
