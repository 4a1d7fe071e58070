//! How every procedure reads its arguments.

/// Flink users write an empty string for an argument that they mean to leave out.
pub(super) fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.trim().is_empty())
}
