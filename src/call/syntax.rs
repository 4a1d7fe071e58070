//! The grammar of a CALL statement, over sqlparser's tokens.

use std::{iter::Peekable, vec};

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{
    literal::Literal,
    tokens::{Namespace, syntax_error, tokens},
};
use crate::{Error, ErrorKind, Result, error::reason};

pub const MAX_STATEMENT_BYTES: usize = 1 << 20;
/// Of casts, arrays and maps within each other.
const MAX_DEPTH: usize = 8;

#[derive(Debug)]
pub(super) struct Statement {
    pub catalog: Option<String>,
    pub namespace: Namespace,
    pub procedure: String,
    pub positional: Vec<Literal>,
    pub named: Vec<(String, Literal)>,
}

pub(super) fn parse(text: &str) -> Result<Statement> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("the statement is longer than the limit of {MAX_STATEMENT_BYTES} bytes");
        return Err(Error::new(ErrorKind::InvalidArgument, reason::STATEMENT_TOO_LONG, message));
    }
    let (tokens, namespace) = tokens(text.trim_start_matches('\u{feff}'))?;
    Parser { tokens: tokens.into_iter().peekable() }.statement(namespace)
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
        ref token if ["CURRENT_TIMESTAMP", "CURRENT_DATE", "NOW", "DATE_SUB"].iter().any(|f| is_keyword(token, f)) => {
            error.advise("Functions are not evaluated; write the time as TIMESTAMP '2024-01-31 12:00:00'")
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

    fn statement(mut self, namespace: Namespace) -> Result<Statement> {
        self.keyword("CALL", "CALL sys.procedure(...)")?;
        let mut statement = self.procedure_name(namespace)?;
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

    fn procedure_name(&mut self, namespace: Namespace) -> Result<Statement> {
        let mut qualifiers = Vec::new();
        let mut procedure = self.name("a procedure's name")?;
        while self.take(&Token::Period) {
            qualifiers.push(std::mem::replace(&mut procedure, self.name("a procedure's name")?));
        }
        if qualifiers.pop().and_then(|name| Namespace::named(&name)) != Some(namespace) || qualifiers.len() > 1 {
            return Err(syntax_error(format!(
                "procedures are in `sys`; write CALL sys.{procedure}(...) or CALL catalog.sys.{procedure}(...). With \
                 the arguments that Iceberg has in Spark, they are in `system`"
            )));
        }
        Ok(Statement { catalog: qualifiers.pop(), namespace, procedure, positional: Vec::new(), named: Vec::new() })
    }

    fn argument(&mut self, statement: &mut Statement) -> Result<()> {
        let first = self.next();
        if let Token::Word(name) = &first.token {
            if self.take(&Token::RArrow) {
                let value = self.next();
                statement.named.push((name.value.clone(), self.value(&value, 0)?));
                return Ok(());
            }
            if let Some(equals) = self.tokens.next_if(|found| found.token == Token::Eq) {
                return Err(unexpected(&equals, &format!("=> after {name}")));
            }
        }
        let value = self.value(&first, 0)?;
        if !statement.named.is_empty() {
            return Err(unexpected(&first, "name => value").advise("Positional arguments come before named ones"));
        }
        statement.positional.push(value);
        Ok(())
    }

    fn value(&mut self, first: &TokenWithSpan, depth: usize) -> Result<Literal> {
        let forms = ["CAST", "ARRAY", "MAP", "TIMESTAMP", "DATE"];
        let Some(form) = forms.into_iter().find(|form| is_keyword(&first.token, form)) else {
            return self.literal(first);
        };
        if depth == MAX_DEPTH {
            return Err(syntax_error(format!("values are nested more than {MAX_DEPTH} deep")));
        }
        match form {
            "ARRAY" => self.items(form, depth).map(Literal::Array),
            "MAP" => Literal::map(self.items(form, depth)?),
            "CAST" => self.cast(depth),
            _ => match self.next() {
                TokenWithSpan { token: Token::SingleQuotedString(text) | Token::DoubleQuotedString(text), .. } => {
                    Literal::Text(text).cast(form)
                }
                found => Err(unexpected(&found, &format!("text in quotes after {form}"))),
            },
        }
    }

    fn inner_value(&mut self, depth: usize) -> Result<Literal> {
        let first = self.next();
        self.value(&first, depth + 1)
    }

    fn cast(&mut self, depth: usize) -> Result<Literal> {
        self.require(&Token::LParen, "( after CAST")?;
        let value = self.inner_value(depth)?;
        self.keyword("AS", "AS")?;
        let type_name = self.name("a type")?;
        self.require(&Token::RParen, ") after the type")?;
        value.cast(&type_name)
    }

    fn items(&mut self, form: &str, depth: usize) -> Result<Vec<Literal>> {
        self.require(&Token::LParen, &format!("( after {form}"))?;
        let mut items = Vec::new();
        while !self.take(&Token::RParen) {
            if !items.is_empty() {
                self.require(&Token::Comma, "a comma or )")?;
            }
            items.push(self.inner_value(depth)?);
        }
        Ok(items)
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
            _ => Err(unexpected(first, "text in quotes, a whole number, TRUE, FALSE, NULL, a time, an array or a map")),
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
