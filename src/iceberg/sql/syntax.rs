//! From text to a syntax tree. Text is one expression or one query, never a statement.

use sqlparser::{
    ast::{BinaryOperator, Expr, Ident, ObjectName, Query},
    dialect::{Dialect, Precedence, SparkSqlDialect},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Span, Token, TokenWithSpan, Tokenizer},
};

use super::error::{invalid, refuse};
use crate::{Result, call::hides_next_line};

/// Bounds the depth of a chain of operators, which the parser's own limit does not count. Lists of values are free.
const MAX_WORDS_AND_OPERATORS: usize = 10_000;

/// The parser's own Spark dialect lacks backslash escapes, and lets `DIV` and `IS DISTINCT FROM` swallow a
/// following `AND`.
#[derive(Debug)]
struct Spark;

impl Dialect for Spark {
    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        SparkSqlDialect.is_delimited_identifier_start(letter)
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_long_type_as_bigint(&self) -> bool {
        true
    }

    fn supports_values_as_table_factor(&self) -> bool {
        true
    }

    fn supports_bang_not_operator(&self) -> bool {
        true
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, DIV, FROM, IS, NOT};
        let build: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keyword(DIV) {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right }
        } else if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        let right = parser.parse_subexpr(precedence.max(self.prec_value(Precedence::Like)));
        Some(right.map(|right| build(Box::new(left.clone()), Box::new(right))))
    }
}

/// Strings keep their escapes, for `literal` to read as Spark does.
fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&Spark, text).with_unescape(false).tokenize_with_location();
    let mut joined: Vec<TokenWithSpan> = Vec::new();
    for mut next in tokens.map_err(|error| invalid(error.to_string()))? {
        if hides_next_line(&next.token) {
            return Err(invalid("a comment ends in a lone carriage return; save the text with LF or CRLF"));
        }
        match (joined.last_mut().map(|last| &mut last.token), &mut next.token) {
            // `1.5D` is one literal, where the parser would see `1.5` with the alias `D`.
            (Some(Token::Number(digits, false)), Token::Word(suffix)) if suffix.quote_style.is_none() => {
                digits.push_str(&suffix.value);
                continue;
            }
            (_, Token::Word(word)) if word.quote_style.is_some() => word.value = word.value.replace("``", "`"),
            (_, Token::HexStringLiteral(_)) if !is_quoted(text, next.span) => {
                return refuse("a number that starts with 0x");
            }
            _ => {}
        }
        joined.push(next);
    }
    let is_free = |token: &Token| {
        use Token::{Comma, DoubleQuotedString, Number, SingleQuotedString, Whitespace};
        matches!(token, Whitespace(_) | Comma | Number(..) | SingleQuotedString(_) | DoubleQuotedString(_))
    };
    if joined.iter().filter(|token| !is_free(&token.token)).count() > MAX_WORDS_AND_OPERATORS {
        return Err(invalid(format!("it has over {MAX_WORDS_AND_OPERATORS} words and operators; use IN or an input")));
    }
    Ok(joined)
}

/// Tells `X'1F'` from `0x1F`, which is a name to Spark.
fn is_quoted(text: &str, span: Span) -> bool {
    let line = text.split('\n').nth((span.start.line as usize).saturating_sub(1));
    line.and_then(|line| line.chars().nth((span.start.column as usize).saturating_sub(1))) != Some('0')
}

fn parse<T>(text: &str, read: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    let mut parser = Parser::new(&Spark).with_tokens_with_locations(tokens(text)?);
    let parsed = read(&mut parser).map_err(|error| match error {
        ParserError::RecursionLimitExceeded => invalid("it is nested too deeply"),
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => invalid(cause),
    })?;
    let ended = parser.consume_token(&Token::SemiColon);
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
        _ if ended => Err(invalid("it has a second statement after `;`, and only one is allowed")),
        other => Err(invalid(format!("unexpected `{}`{}", other.token, other.span.start))),
    }
}

pub(crate) fn parse_filter(text: &str) -> Result<Expr> {
    if tokens(text)?.iter().all(|token| matches!(token.token, Token::Whitespace(_))) {
        return Err(invalid("it is empty; to delete every row, write `true`"));
    }
    parse(text, |parser| parser.parse_expr())
}

pub(crate) fn parse_query(text: &str) -> Result<Box<Query>> {
    parse(text, |parser| parser.parse_query())
}

/// Reads `name AS (query), ...`.
pub(crate) fn parse_steps(text: &str) -> Result<Vec<(String, Box<Query>)>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let step = |parser: &mut Parser| {
        let name = parser.parse_identifier()?;
        parser.expect_keyword_is(Keyword::AS)?;
        parser.expect_token(&Token::LParen)?;
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen).map(|_| (name.value, query))
    };
    parse(text, |parser| parser.parse_comma_separated(step))
}

pub(crate) fn name_of(identifier: &Ident) -> Result<&str> {
    match identifier.quote_style {
        None | Some('`') => Ok(&identifier.value),
        Some(_) => {
            Err(invalid(format!("{identifier} is a string, and a name was expected; quote names with backticks")))
        }
    }
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

pub(crate) fn only_match<T>(mut matching: impl Iterator<Item = T>, name: &str) -> Result<Option<T>> {
    match (matching.next(), matching.next()) {
        (_, Some(_)) => Err(invalid(format!("the name `{name}` is ambiguous: several columns have it, in some case"))),
        (only, None) => Ok(only),
    }
}

/// A name that has no dots.
pub(crate) fn simple_name(name: &ObjectName) -> Option<&str> {
    match name.0.as_slice() {
        [only] => name_of(only.as_ident()?).ok(),
        _ => None,
    }
}

/// The operands of a chain of one operator, in order and without recursion.
pub(crate) fn operands<'a>(chain: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![chain]);
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, &**left]),
            Expr::Nested(inner) => pending.push(inner),
            other => found.push(other),
        }
    }
    found
}
