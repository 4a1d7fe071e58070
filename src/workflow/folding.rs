//! YAML joins the lines of most scalars, and a SQL `--` comment then takes the following lines with it.

use sqlparser::{
    dialect::Dialect,
    tokenizer::{Token, Tokenizer, Whitespace},
};

/// As much of Spark's lexical rules as tells a comment from text in quotes.
#[derive(Debug)]
struct Quoting;

impl Dialect for Quoting {
    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        letter == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }
}

/// Whether a comment in `sql` holds more than one of the `lines` that it was written on.
pub(super) fn comment_hides_a_line(sql: &str, lines: &[&str]) -> bool {
    if lines.len() < 2 || !sql.contains("--") {
        return false;
    }
    // What cannot be split into tokens is refused as SQL.
    let tokens = Tokenizer::new(&Quoting, sql).tokenize().unwrap_or_default();
    let mut lines = lines.iter();
    tokens.iter().any(|token| match token {
        Token::Whitespace(Whitespace::SingleLineComment { prefix, comment }) => {
            let comment = format!("{prefix}{}", comment.trim_end());
            !lines.any(|line| line.contains(&comment))
        }
        _ => false,
    })
}
