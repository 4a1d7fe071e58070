//! From text to tokens, by Flink's lexical rules under `sys` and by Spark's under `system`.

use sqlparser::{
    dialect::Dialect,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace},
};

use super::escapes::unescape;
use crate::{Error, ErrorKind, Result, error::reason};

/// Where a procedure is. It also decides how the rest of the statement is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Namespace {
    /// Paimon's, in Flink: a backslash is an ordinary character.
    Sys,
    /// Iceberg's, in Spark: a backslash escapes, comments nest, and strings in a row are one.
    System,
}

impl Namespace {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sys => "sys",
            Self::System => "system",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Sys, Self::System].into_iter().find(|namespace| namespace.name().eq_ignore_ascii_case(name))
    }
}

impl Dialect for Namespace {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        *self == Self::System
    }

    fn supports_nested_comments(&self) -> bool {
        *self == Self::System
    }
}

pub(super) fn syntax_error(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, reason::SYNTAX_ERROR, message)
}

/// The tokenizer reads a comment past a lone CR, where an editor shows the next line, and perhaps `dry_run` on it.
pub(crate) fn hides_next_line(token: &Token) -> bool {
    matches!(token, Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) if comment.trim_end().contains('\r'))
}

/// The tokens without layout and comments, and whose rules they were read by.
pub(super) fn tokens(text: &str) -> Result<(Vec<TokenWithSpan>, Namespace)> {
    let rules = [Namespace::Sys, Namespace::System].into_iter().find(|rules| names_its_own(text, *rules));
    let rules = rules.unwrap_or(Namespace::Sys);
    let mut tokens = Tokenizer::new(&rules, text)
        .with_unescape(rules == Namespace::Sys)
        .tokenize_with_location()
        .map_err(|error| syntax_error(error.to_string()))?;
    if let Some(comment) = tokens.iter().find(|found| hides_next_line(&found.token)) {
        let line = comment.span.start.line;
        return Err(syntax_error(format!("line {line} ends in a lone carriage return; save it with LF or CRLF")));
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok((if rules == Namespace::System { unescaped(tokens)? } else { tokens }, rules))
}

/// Whether the procedure, read by the rules of a namespace, is in that namespace.
fn names_its_own(text: &str, rules: Namespace) -> bool {
    let mut tokens = Vec::new();
    // The arguments may follow the other rules, and the tokens before a failure are all that counts here.
    let _ = Tokenizer::new(&rules, text).tokenize_with_location_into_buf(&mut tokens);
    let head = tokens.iter().map(|found| &found.token).take_while(|token| **token != Token::LParen);
    let head: Vec<_> = head.filter(|token| !matches!(token, Token::Whitespace(_))).collect();
    matches!(head[..], [.., Token::Word(word), Token::Period, _] if Namespace::named(&word.value) == Some(rules))
}

fn unescaped(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut joined: Vec<TokenWithSpan> = Vec::new();
    for mut next in tokens {
        let text = match &mut next.token {
            Token::SingleQuotedString(text) => unescape(text, '\''),
            Token::DoubleQuotedString(text) => unescape(text, '"'),
            other => {
                if let Token::Word(word) = other {
                    word.value = word.value.replace("``", "`");
                }
                joined.push(next);
                continue;
            }
        };
        let text =
            text.map_err(|what| syntax_error(format!("line {}: {what} is not supported", next.span.start.line)))?;
        match joined.last_mut().map(|last| &mut last.token) {
            Some(Token::SingleQuotedString(start)) => start.push_str(&text),
            _ => joined.push(TokenWithSpan::new(Token::SingleQuotedString(text), next.span)),
        }
    }
    Ok(joined)
}
