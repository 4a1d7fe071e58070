//! The escapes in Spark's strings.

/// `text` is what stands between the quotes. An error names an escape that we do not read.
pub(crate) fn unescape(text: &str, quote: char) -> Result<String, &'static str> {
    let mut plain = String::new();
    let mut rest = text.chars();
    while let Some(letter) = rest.next() {
        if letter != '\\' {
            plain.push(letter);
            if letter == quote {
                rest.next();
            }
            continue;
        }
        let ahead = rest.as_str();
        let code = |range, radix| {
            let digits: &str =
                ahead.get(range).filter(|digits: &&str| digits.chars().all(|digit| digit.is_digit(radix)))?;
            Some((u32::from_str_radix(digits, radix).ok()?, digits.len()))
        };
        let coded = match rest.next() {
            Some('u') => code(1..5, 16),
            Some('U') => code(1..9, 16),
            Some('0' | '1') => code(0..3, 8).map(|(code, length)| (code, length - 1)),
            Some('2' | '3') if code(0..3, 8).is_some() => return Err("an octal escape above \\177"),
            _ => None,
        };
        match (coded, ahead.chars().next()) {
            (Some((code, length)), _) => {
                let Some(letter) = char::from_u32(code) else { return Err("an escape of half a surrogate pair") };
                plain.push(letter);
                rest.nth(length - 1);
            }
            (None, Some('0')) => plain.push('\0'),
            (None, Some('b')) => plain.push('\u{8}'),
            (None, Some('n')) => plain.push('\n'),
            (None, Some('r')) => plain.push('\r'),
            (None, Some('t')) => plain.push('\t'),
            (None, Some('Z')) => plain.push('\u{1a}'),
            (None, Some(wildcard @ ('%' | '_'))) => plain.extend(['\\', wildcard]),
            (None, other) => plain.extend(other),
        }
    }
    Ok(plain)
}
