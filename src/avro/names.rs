//! The names of types in a schema, on a bad one of which `apache-avro` panics.

use serde_json::Value;

use super::Malformed;

/// Checks the name and the aliases of every type in a schema. A field may have any name.
pub(super) fn check_names(schema: &Value) -> Result<(), Malformed> {
    match schema {
        Value::Array(parts) => parts.iter().try_for_each(check_names),
        Value::Object(parts) => {
            if matches!(schema["type"].as_str(), Some("record" | "enum" | "fixed")) {
                let aliases = schema["aliases"].as_array().into_iter().flatten();
                if !aliases.chain([&schema["name"]]).all(|name| name.as_str().is_some_and(is_name)) {
                    return Err(Malformed("a type in its Avro schema has no valid name"));
                }
            }
            parts.values().try_for_each(check_names)
        }
        _ => Ok(()),
    }
}

fn is_name(dotted: &str) -> bool {
    dotted.split('.').all(|part| {
        part.starts_with(|first: char| !first.is_ascii_digit())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}
