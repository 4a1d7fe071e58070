//! The parts of a pattern, and how each takes its piece of a text. Like Java, none ever gives a piece back.

use super::{
    fields::{Fields, Miss, Unit},
    zone::ZoneForm,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Token {
    Literal(char),
    Number(Number),
    /// The value is the name's position, from 1.
    Name(Unit, &'static [&'static str]),
    Zone(ZoneForm),
    /// With spaces before it, it fills this width.
    Padded(usize, Box<Token>),
    Optional(Vec<Token>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Number {
    pub unit: Unit,
    pub min_digits: usize,
    pub max_digits: usize,
    pub sign: Sign,
    /// Digits left for the fixed-width numbers that follow directly.
    pub reserved: usize,
    /// The value is `digits * scale + offset`.
    pub scale: i64,
    pub offset: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    Never,
    Minus,
    /// A minus too. A plus stands exactly where there are more than the least digits.
    PlusIfLonger,
}

/// In `yyyyMMdd` the year would take every digit, so it leaves some for each fixed-width number after it.
pub(super) fn push(tokens: &mut Vec<Token>, token: Token) {
    if let Token::Number(new) = &token {
        let mut adjacent = tokens
            .iter_mut()
            .rev()
            .map_while(|token| if let Token::Number(number) = token { Some(number) } else { None });
        if let Some(variable) = adjacent.find(|number| !number.is_fixed()) {
            variable.reserved = if new.is_fixed() { variable.reserved + new.max_digits } else { 0 };
        }
    }
    tokens.push(token);
}

/// Returns the rest of the text.
pub(super) fn read_all<'t>(tokens: &[Token], text: &'t str, fields: &mut Fields) -> Result<&'t str, Miss> {
    tokens.iter().try_fold(text, |text, token| token.read(text, fields))
}

impl Token {
    fn read<'t>(&self, text: &'t str, fields: &mut Fields) -> Result<&'t str, Miss> {
        match self {
            Self::Literal(c) => text.strip_prefix(*c).ok_or(Miss::Here),
            Self::Number(number) => {
                let (value, rest) = number.read(text)?;
                fields.set(number.unit, value).ok_or(Miss::Here).map(|()| rest)
            }
            Self::Name(unit, names) => {
                let found = (1..).zip(*names).filter_map(|(value, name)| Some((value, text.strip_prefix(name)?)));
                let (value, rest) = found.min_by_key(|(_, rest)| rest.len()).ok_or(Miss::Here)?;
                fields.set(*unit, value).ok_or(Miss::Here).map(|()| rest)
            }
            Self::Zone(form) => form.read(text, fields),
            Self::Padded(width, token) => {
                let (cell, rest) = text.split_at_checked(*width).ok_or(Miss::Here)?;
                token.read(cell.trim_start_matches(' '), fields)?.is_empty().then_some(rest).ok_or(Miss::Here)
            }
            Self::Optional(tokens) => {
                let before = fields.clone();
                match read_all(tokens, text, fields) {
                    Err(Miss::Here) => {
                        *fields = before;
                        Ok(text)
                    }
                    outcome => outcome,
                }
            }
        }
    }
}

impl Number {
    fn is_fixed(&self) -> bool {
        self.min_digits == self.max_digits && self.sign == Sign::Never
    }

    fn read<'t>(&self, text: &'t str) -> Result<(i64, &'t str), Miss> {
        let (sign, text) = text.split_at(usize::from(text.starts_with(['+', '-'])));
        let run = text.bytes().take(self.max_digits + self.reserved).take_while(u8::is_ascii_digit).count();
        let length = run.saturating_sub(self.reserved).max(self.min_digits);
        let (digits, rest) = text.split_at_checked(length).filter(|_| length <= run).ok_or(Miss::Here)?;
        let value: i64 = digits.parse().map_err(|_| Miss::Everywhere)?;
        let fits = match (sign, self.sign) {
            ("-", Sign::Minus | Sign::PlusIfLonger) => value != 0,
            (_, Sign::PlusIfLonger) => (sign == "+") == (length > self.min_digits),
            _ => sign.is_empty(),
        };
        let value = if sign == "-" { -value } else { value };
        fits.then(|| (value * self.scale + self.offset, rest)).ok_or(Miss::Here)
    }
}
