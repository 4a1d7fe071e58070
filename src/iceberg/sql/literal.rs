//! Literals, with the types and escapes that Spark gives them.

use datafusion::common::ScalarValue;
use sqlparser::ast::Value;

use super::{
    error::{invalid, refuse},
    typed::Typed,
};
use crate::{Result, call::escapes, iceberg::data::strings::escaped};

pub(crate) fn literal(value: &Value) -> Result<Typed> {
    Ok(Typed::constant(match value {
        Value::Null => ScalarValue::Null,
        Value::Boolean(value) => (*value).into(),
        Value::Number(digits, long) => return number(digits, *long),
        Value::SingleQuotedString(text) => unescape(text, '\'')?.into(),
        Value::DoubleQuotedString(text) => unescape(text, '"')?.into(),
        Value::HexStringLiteral(digits) => ScalarValue::LargeBinary(Some(hex(digits)?)),
        other => return refuse(format!("the literal {other}")),
    }))
}

/// `text` may start with a minus sign, which is part of the literal to Spark.
pub(crate) fn number(text: &str, long: bool) -> Result<Typed> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = if long { "L" } else { text.get(digits.len()..).unwrap_or_default() };
    let double = || digits.parse::<f64>().ok().filter(|value| value.is_finite()).map(ScalarValue::from);
    let value = match suffix.to_ascii_uppercase().as_str() {
        "" if digits.contains(['e', 'E']) => double(),
        "" => (digits.parse::<i32>().ok().map(ScalarValue::from))
            .or_else(|| digits.parse::<i64>().ok().map(ScalarValue::from))
            .or_else(|| decimal(digits)),
        "Y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "S" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "L" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "F" => digits.parse::<f32>().ok().filter(|value| value.is_finite()).map(ScalarValue::from),
        "D" => double(),
        "BD" => decimal(digits),
        _ => None,
    };
    let mut number = Typed::constant(value.ok_or_else(|| invalid(format!("cannot read {text} as a number")))?);
    number.written = true;
    Ok(number)
}

fn decimal(text: &str) -> Option<ScalarValue> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let precision = u8::try_from(digit_count(digits).max(fraction.len())).ok().filter(|precision| *precision <= 38)?;
    Some(ScalarValue::Decimal128(Some(digits), precision, fraction.len() as i8))
}

pub(crate) fn digit_count(value: i128) -> usize {
    value.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1
}

fn hex(digits: &str) -> Result<Vec<u8>> {
    let padding = std::iter::repeat_n('0', digits.len() % 2);
    let nibbles: Option<Vec<u32>> = padding.chain(digits.chars()).map(|digit| digit.to_digit(16)).collect();
    let nibbles = nibbles.ok_or_else(|| invalid(format!("X'{digits}' is not hexadecimal")))?;
    Ok(nibbles.chunks(2).map(|pair| pair.iter().fold(0, |byte, nibble| byte << 4 | *nibble as u8)).collect())
}

fn unescape(text: &str, quote: char) -> Result<String> {
    Ok(escaped(escapes::unescape(text, quote).or_else(refuse)?.as_bytes()).into_owned())
}
