//! The fields of a JSON object, with errors that name them. A null counts as absent.

use serde_json::{Map, Value};

use crate::{Error, Result};

fn wrong(key: &str, expected: &str) -> Error {
    Error::corrupt(format!("`{key}` is not {expected}"))
}

pub(super) fn present<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.get(key).filter(|value| !value.is_null())
}

/// A kind of JSON value.
pub(super) trait Kind<'a>: Sized {
    const NAME: &'static str;

    fn of(value: &'a Value) -> Option<Self>;
}

macro_rules! kinds {
    ($($kind:ty, $name:literal, $of:expr;)*) => {$(
        impl<'a> Kind<'a> for $kind {
            const NAME: &'static str = $name;

            fn of(value: &'a Value) -> Option<Self> {
                $of(value)
            }
        }
    )*};
}

kinds! {
    bool, "true or false", Value::as_bool;
    i32, "a 32-bit integer", |value: &Value| value.as_i64()?.try_into().ok();
    i64, "a 64-bit integer", Value::as_i64;
    u64, "a count", |value: &Value| value.as_i64()?.try_into().ok();
    &'a str, "a string", Value::as_str;
    &'a Vec<Value>, "a list", Value::as_array;
    &'a Map<String, Value>, "an object", Value::as_object;
}

pub(super) fn optional<'a, T: Kind<'a>>(object: &'a Value, key: &str) -> Result<Option<T>> {
    present(object, key).map(|value| T::of(value).ok_or_else(|| wrong(key, T::NAME))).transpose()
}

pub(super) fn missing(key: &str) -> Error {
    Error::corrupt(format!("`{key}` is missing"))
}

pub(super) fn required<'a, T: Kind<'a>>(object: &'a Value, key: &str) -> Result<T> {
    optional(object, key)?.ok_or_else(|| missing(key))
}

/// Milliseconds since 1970, of a size at which two can be subtracted.
pub(super) fn time(object: &Value, key: &str) -> Result<i64> {
    let millis: i64 = required(object, key)?;
    if millis.unsigned_abs() < 1 << 62 { Ok(millis) } else { Err(wrong(key, "a time")) }
}

/// Reads each item of a list that may be absent.
pub(super) fn each<'a, T>(
    object: &'a Value,
    key: &str,
    mut read: impl FnMut(&'a Value) -> Result<T>,
) -> Result<Vec<T>> {
    let items = optional::<&Vec<Value>>(object, key)?.into_iter().flatten().enumerate();
    items.map(|(position, item)| read(item).map_err(|error| error.at(format!("{key}[{position}]")))).collect()
}

/// A map of strings that may be absent. Some writers leave the quotes off numbers and booleans.
pub(super) fn strings(object: &Value, key: &str) -> Result<Map<String, Value>> {
    let text = |value: &Value| if value.is_string() { value.clone() } else { value.to_string().into() };
    let entries = optional::<&Map<String, Value>>(object, key)?.into_iter().flatten();
    Ok(entries.map(|(key, value)| (key.clone(), text(value))).collect())
}
