//! Strings that may not be UTF-8.

use std::borrow::Cow;

use arrow::array::{BinaryArray, StringArray};

/// Strings as Java decodes them: what is not UTF-8 becomes U+FFFD.
pub(crate) fn decoded(strings: &BinaryArray) -> StringArray {
    StringArray::try_from_binary(strings.clone())
        .unwrap_or_else(|_| strings.iter().map(|bytes| bytes.map(as_java_decodes)).collect())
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
        fn all_else_is_decoded_as_rust_does(bytes in prop::collection::vec((0x70..=0xff_u8).prop_filter("", |byte| *byte != 0xed), 0..12)) {
            prop_assert_eq!(as_java_decodes(&bytes), String::from_utf8_lossy(&bytes));
        }
    }
}
