//! `LIKE`, and the regular expressions that mean the same to Java and to Rust.

use std::sync::Arc;

use arrow::{
    array::{AsArray, StringArray},
    compute::{like, regexp_is_match_scalar},
    datatypes::DataType,
};

use super::{
    binder::Binder,
    error::{bad_value, invalid, refuse},
    typed::Typed,
};
use crate::{
    Result,
    iceberg::{data::strings::has_escapes, prune::Condition},
};

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

impl Binder {
    pub(crate) fn like(&self, value: &Typed, pattern: &Typed, escape: char) -> Result<Typed> {
        let (value, pattern) = (self.text_argument(value)?, self.text_argument(pattern)?);
        let Some(text) = constant_pattern(&pattern)? else { return Typed::null(&DataType::Boolean) };
        // Each letter, and whether it is a wildcard.
        let mut parts = Vec::new();
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            parts.push(match (letter == escape).then(|| letters.next()) {
                None => (letter, "%_".contains(letter)),
                Some(Some(next)) if next == escape || "%_".contains(next) => (next, false),
                Some(_) => {
                    return Err(invalid(format!("in the pattern {text:?}, {escape} escapes nothing that it can")));
                }
            });
        }
        // Spark matches simple patterns on bytes, and the others on what Java decodes.
        let has_single = parts.contains(&('_', true));
        let value = if has_single { self.as_java_decodes(&value)? } else { value };
        let prefix = match parts.split_last().filter(|_| !has_escapes(text)) {
            Some((('%', true), start)) if start.iter().all(|(_, wild)| !wild) => Some(start.iter().map(|part| part.0)),
            _ => None,
        };
        let condition = value
            .field
            .zip(prefix)
            .map(|(field, prefix)| Condition::StartsWith(field, String::from_iter(prefix).into()));
        let escaped = |(letter, wild): (char, bool)| {
            (!wild && "%_\\".contains(letter)).then_some('\\').into_iter().chain([letter])
        };
        let pattern: String = parts.into_iter().flat_map(escaped).collect();
        let test = Typed::call(format!("like {pattern:?}"), [&value], DataType::Boolean, move |[array]| {
            Ok(Arc::new(like(array, &StringArray::new_scalar(&pattern)).map_err(bad_value)?))
        });
        Ok(test?.known_as(condition))
    }

    fn as_java_decodes(&self, value: &Typed) -> Result<Typed> {
        self.map_text("decoded", value, str::to_owned)
    }

    pub(crate) fn rlike(&self, value: &Typed, pattern: &Typed) -> Result<Typed> {
        let pattern = self.text_argument(pattern)?;
        let Some(java) = constant_pattern(&pattern)? else { return Typed::null(&DataType::Boolean) };
        let compiles = |regex: &String| regexp_is_match_scalar(&StringArray::from(vec![""]), regex, None).is_ok();
        let Some(regex) = translate(java).filter(compiles) else {
            return refuse(format!("the regular expression {java:?}"));
        };
        Typed::call(format!("rlike {java:?}"), [&self.as_java_decodes(value)?], DataType::Boolean, move |[array]| {
            let texts = array.as_string::<i32>();
            // Java's `$` does not match between these two, which a Rust pattern cannot say.
            if regex.contains(r"\z") && texts.iter().flatten().any(|text| text.ends_with("\r\n")) {
                return refuse("`$` in RLIKE, on text that ends in CR LF,");
            }
            let found = regexp_is_match_scalar(texts, &regex, None).map_err(bad_value)?;
            Ok(Arc::new(found))
        })
    }
}

fn constant_pattern(pattern: &Typed) -> Result<Option<&str>> {
    match pattern.as_constant() {
        Some(_) => Ok(pattern.as_text()),
        None => refuse("a pattern that is not a constant"),
    }
}

/// `None` for look-around, back references, flags, possessive repeats, nested classes and all else that differs.
fn translate(java: &str) -> Option<String> {
    let mut rust = String::new();
    let (mut in_class, mut depth, mut after_repeat) = (false, 0_usize, false);
    let mut letters = java.chars();
    while let Some(letter) = letters.next() {
        let ahead = letters.as_str();
        if after_repeat && "*+{".contains(letter) {
            return None;
        }
        after_repeat = !in_class && "*+?{".contains(letter);
        match letter {
            '\\' => rust.push_str(&escape(letters.next()?)?),
            '[' if in_class || ahead.trim_start_matches('^').starts_with(']') => return None,
            '&' | '-' | '~' if in_class && ahead.starts_with(letter) => return None,
            '[' | ']' if in_class == (letter == ']') => {
                in_class = !in_class;
                rust.push(letter);
            }
            _ if in_class => rust.push(letter),
            '.' => rust.push_str(&format!("[^{LINE_ENDS}]")),
            '$' if ahead.chars().all(|next| next == ')') || (depth == 0 && ahead.starts_with('|')) => {
                rust.push_str(&format!(r"[{LINE_ENDS}]?\z"));
            }
            '$' => return None,
            '{' => {
                let (counts, rest) = ahead.split_once('}')?;
                let is_count = |letter: char| letter.is_ascii_digit() || letter == ',';
                (counts.chars().all(is_count) && !counts.starts_with(',')).then_some(())?;
                rust.push_str(&format!("{{{counts}}}"));
                letters = rest.chars();
            }
            '(' if ahead.starts_with('?') && !ahead.starts_with("?:") => return None,
            _ => {
                depth = (depth + usize::from(letter == '(')).checked_sub(usize::from(letter == ')'))?;
                rust.push(letter);
            }
        }
    }
    Some(rust)
}

fn escape(letter: char) -> Option<String> {
    let class = match letter.to_ascii_lowercase() {
        'd' => "0-9",
        'w' => "0-9A-Za-z_",
        's' => r" \t\n\x0B\f\r",
        _ if "tnrf".contains(letter) => return Some(format!("\\{letter}")),
        _ if letter.is_ascii_punctuation() || letter == ' ' => return Some(format!(r"\x{:02x}", u32::from(letter))),
        _ => return None,
    };
    Some(format!("[{}{class}]", if letter.is_ascii_uppercase() { "^" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn patterns_that_differ_between_java_and_rust_are_refused() {
        for java in
            ["(?i)a", "a(?=b)", r"(a)\1", "a++", r"\bx", "[a&&b]", "[[:alpha:]]", "a$b", r"\p{L}", "a{1}+", "a)"]
        {
            assert_eq!(translate(java), None, "{java}");
        }
        assert_eq!(translate(r"^\d{2}[a.]\.(?:x|y)").unwrap(), r"^[0-9]{2}[a.]\x2e(?:x|y)");
    }
}
