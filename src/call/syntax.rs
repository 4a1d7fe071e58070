//! The grammar of a CALL statement, over sqlparser's tokens.

use std::{fmt, iter::Peekable, vec};

use sqlparser::{
    dialect::Dialect,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace},
};

use crate::{Error, ErrorKind, Result, error::reason};

pub const MAX_STATEMENT_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Literal {
    Null,
    Text(String),
    Integer(i64),
    Boolean(bool),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Integer(integer) => integer.fmt(f),
            Self::Boolean(boolean) => boolean.fmt(f),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Statement {
    pub catalog: Option<String>,
    pub procedure: String,
    pub positional: Vec<Literal>,
    pub named: Vec<(String, Literal)>,
}

/// Flink's lexical rules: backticks quote names, and a backslash is an ordinary character.
#[derive(Debug)]
struct CallDialect;

impl Dialect for CallDialect {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }
}

pub(crate) fn parse(text: &str) -> Result<Statement> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("the statement is longer than the limit of {MAX_STATEMENT_BYTES} bytes");
        return Err(Error::new(ErrorKind::InvalidArgument, reason::STATEMENT_TOO_LONG, message));
    }
    let mut tokens = Tokenizer::new(&CallDialect, text.trim_start_matches('\u{feff}'))
        .tokenize_with_location()
        .map_err(|error| syntax_error(error.to_string()))?;
    if let Some(comment) = tokens.iter().find(|found| hides_next_line(&found.token)) {
        let line = comment.span.start.line;
        return Err(syntax_error(format!("line {line} ends in a lone carriage return; save it with LF or CRLF")));
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Parser { tokens: tokens.into_iter().peekable() }.statement()
}

/// The tokenizer reads a comment past a lone CR, where an editor shows the next line, and perhaps `dry_run` on it.
pub(crate) fn hides_next_line(token: &Token) -> bool {
    matches!(token, Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) if comment.trim_end().contains('\r'))
}

fn syntax_error(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, reason::SYNTAX_ERROR, message)
}

fn unexpected(found: &TokenWithSpan, expected: &str) -> Error {
    let start = found.span.start;
    let error = syntax_error(match &found.token {
        Token::EOF => format!("expected {expected}, but the statement ends"),
        token => format!("line {}, column {}: expected {expected}, but found {token}", start.line, start.column),
    });
    match found.token {
        Token::RArrow => error.advise("Inside double quotes a shell runs `backticks` as a command: leave them out"),
        Token::Char('‘' | '’' | '“' | '”') => error.advise("Use the plain quote '"),
        ref token if is_keyword(token, "TIMESTAMP") => {
            error.advise("Write older_than as '2024-01-31 12:00:00', and timestamp as milliseconds since the epoch")
        }
        _ => error,
    }
}

fn is_keyword(token: &Token, keyword: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
}

struct Parser {
    tokens: Peekable<vec::IntoIter<TokenWithSpan>>,
}

impl Parser {
    fn next(&mut self) -> TokenWithSpan {
        self.tokens.next().unwrap_or_else(TokenWithSpan::new_eof)
    }

    fn take(&mut self, wanted: &Token) -> bool {
        self.tokens.next_if(|found| found.token == *wanted).is_some()
    }

    fn require(&mut self, wanted: &Token, expected: &str) -> Result<()> {
        if self.take(wanted) { Ok(()) } else { Err(unexpected(&self.next(), expected)) }
    }

    fn keyword(&mut self, keyword: &str, expected: &str) -> Result<()> {
        let found = self.next();
        if is_keyword(&found.token, keyword) { Ok(()) } else { Err(unexpected(&found, expected)) }
    }

    fn name(&mut self, expected: &str) -> Result<String> {
        match self.next() {
            TokenWithSpan { token: Token::Word(word), .. } if !word.value.is_empty() => Ok(word.value),
            found => Err(unexpected(&found, expected)),
        }
    }

    fn statement(mut self) -> Result<Statement> {
        self.keyword("CALL", "CALL sys.procedure(...)")?;
        let mut statement = self.procedure_name()?;
        self.require(&Token::LParen, "( after the procedure's name")?;
        if !self.take(&Token::RParen) {
            self.argument(&mut statement)?;
            while self.take(&Token::Comma) {
                self.argument(&mut statement)?;
            }
            self.require(&Token::RParen, "a comma or )")?;
        }
        while self.take(&Token::SemiColon) {}
        match self.tokens.next() {
            None => Ok(statement),
            Some(more) => Err(unexpected(&more, "the end of the statement").advise("Send one statement at a time")),
        }
    }

    fn procedure_name(&mut self) -> Result<Statement> {
        let mut qualifiers = Vec::new();
        let mut procedure = self.name("a procedure's name")?;
        while self.take(&Token::Period) {
            qualifiers.push(std::mem::replace(&mut procedure, self.name("a procedure's name")?));
        }
        let in_sys = qualifiers.pop().is_some_and(|database| database.eq_ignore_ascii_case("sys"));
        if !in_sys || qualifiers.len() > 1 {
            return Err(syntax_error(format!(
                "procedures are in `sys`; write CALL sys.{procedure}(...) or CALL catalog.sys.{procedure}(...)"
            )));
        }
        Ok(Statement { catalog: qualifiers.pop(), procedure, ..Statement::default() })
    }

    fn argument(&mut self, statement: &mut Statement) -> Result<()> {
        let first = self.next();
        if let Token::Word(name) = &first.token {
            if self.take(&Token::RArrow) {
                let value = self.next();
                statement.named.push((name.value.clone(), self.value(&value)?));
                return Ok(());
            }
            if let Some(equals) = self.tokens.next_if(|found| found.token == Token::Eq) {
                return Err(unexpected(&equals, &format!("=> after {name}")));
            }
        }
        let value = self.value(&first)?;
        if !statement.named.is_empty() {
            return Err(unexpected(&first, "name => value").advise("Positional arguments come before named ones"));
        }
        statement.positional.push(value);
        Ok(())
    }

    fn value(&mut self, first: &TokenWithSpan) -> Result<Literal> {
        if !is_keyword(&first.token, "CAST") {
            return self.literal(first);
        }
        self.require(&Token::LParen, "( after CAST")?;
        let operand = self.next();
        let value = self.literal(&operand)?;
        self.keyword("AS", "AS")?;
        let type_name = self.name("a type")?;
        self.require(&Token::RParen, ") after the type")?;
        cast(value, &type_name)
    }

    fn literal(&mut self, first: &TokenWithSpan) -> Result<Literal> {
        match &first.token {
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) => Ok(Literal::Text(text.clone())),
            Token::Number(..) => integer("", first),
            Token::Minus => integer("-", &self.next()),
            Token::Plus => integer("", &self.next()),
            token if is_keyword(token, "NULL") => Ok(Literal::Null),
            token if is_keyword(token, "TRUE") => Ok(Literal::Boolean(true)),
            token if is_keyword(token, "FALSE") => Ok(Literal::Boolean(false)),
            _ => Err(unexpected(first, "text in single quotes, a whole number, TRUE, FALSE or NULL")),
        }
    }
}

fn integer(sign: &str, found: &TokenWithSpan) -> Result<Literal> {
    let parsed = match &found.token {
        Token::Number(digits, _) => format!("{sign}{digits}").parse().ok(),
        _ => None,
    };
    parsed.map(Literal::Integer).ok_or_else(|| unexpected(found, "a whole number that fits 64 bits"))
}

fn cast(value: Literal, type_name: &str) -> Result<Literal> {
    let converted = match (type_name.to_ascii_uppercase().as_str(), &value) {
        (_, Literal::Null)
        | ("STRING" | "VARCHAR", Literal::Text(_))
        | ("INT" | "INTEGER" | "BIGINT", Literal::Integer(_))
        | ("BOOLEAN", Literal::Boolean(_)) => Some(value.clone()),
        ("STRING" | "VARCHAR", other) => Some(Literal::Text(other.to_string())),
        ("INT" | "INTEGER" | "BIGINT", Literal::Text(text)) => text.parse().ok().map(Literal::Integer),
        _ => None,
    };
    converted.ok_or_else(|| syntax_error(format!("cannot cast {value} to {type_name}")))
}
