//! Writing to standard output and error, without letting outside text drive the terminal.

use std::{
    borrow::Cow,
    fmt::Write as _,
    io::{self, Write},
};

use crate::{Error, ErrorKind, Result, error::reason};

/// Spells out control characters, line separators and direction overrides. The escapes are JSON's, so JSON stays valid.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("\\n"),
            _ if is_unsafe(character) => drop(write!(escaped, "\\u{:04x}", u32::from(character))),
            _ => escaped.push(character),
        }
    }
    Cow::Owned(escaped)
}

/// Writes to standard output. Outside text must have gone through [`printable`].
pub(crate) fn print(text: &str) -> Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes()).and_then(|()| output.flush()).map_err(|error| {
        let reason =
            if error.kind() == io::ErrorKind::BrokenPipe { reason::CLOSED_PIPE } else { reason::OUTPUT_FAILED };
        Error::new(ErrorKind::Unavailable, reason, format!("cannot write the result: {error}"))
    })
}

pub(crate) fn print_line(text: &str) -> Result<()> {
    print(&format!("{}\n", printable(text)))
}

/// Writes one line to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_leave_one_plain_line_and_keep_json_equal() {
        let text = "a\u{1b}[2J\r\nb\u{9b}\u{202e}é\u{7f}";
        assert_eq!(printable(text), "a\\u001b[2J\\u000d\\nb\\u009b\\u202eé\\u007f");
        let json = serde_json::to_string(text).unwrap();
        assert_eq!(serde_json::from_str::<String>(&printable(&json)).unwrap(), text);
    }
}
