//! The names of the fields of manifests and lists, by which Java reads a file whose Avro schema has no field ids.

/// Two spellings of the counts of files have been written.
pub(super) fn names_of(id: i32) -> &'static [&'static str] {
    match id {
        0 => &["status"],
        1 => &["snapshot_id"],
        2 => &["data_file"],
        3 | 515 => &["sequence_number"],
        4 => &["file_sequence_number"],
        100 => &["file_path"],
        101 => &["file_format"],
        102 => &["partition"],
        103 => &["record_count"],
        104 => &["file_size_in_bytes"],
        108 => &["column_sizes"],
        109 => &["value_counts"],
        110 => &["null_value_counts"],
        117 | 119 | 121 | 126 | 129 | 138 => &["key"],
        118 | 120 | 122 | 127 | 130 | 139 => &["value"],
        125 => &["lower_bounds"],
        128 => &["upper_bounds"],
        131 | 519 => &["key_metadata"],
        132 => &["split_offsets"],
        134 | 517 => &["content"],
        135 => &["equality_ids"],
        137 => &["nan_value_counts"],
        140 => &["sort_order_id"],
        142 | 520 => &["first_row_id"],
        143 => &["referenced_data_file"],
        144 => &["content_offset"],
        145 => &["content_size_in_bytes"],
        500 => &["manifest_path"],
        501 => &["manifest_length"],
        502 => &["partition_spec_id"],
        503 => &["added_snapshot_id"],
        504 => &["added_files_count", "added_data_files_count"],
        505 => &["existing_files_count", "existing_data_files_count"],
        506 => &["deleted_files_count", "deleted_data_files_count"],
        507 => &["partitions"],
        509 => &["contains_null"],
        510 => &["lower_bound"],
        511 => &["upper_bound"],
        512 => &["added_rows_count"],
        513 => &["existing_rows_count"],
        514 => &["deleted_rows_count"],
        516 => &["min_sequence_number"],
        518 => &["contains_nan"],
        _ => &[],
    }
}

/// Whether a field of an Avro schema is the one with this id.
pub(super) fn is_field(found_id: Option<i64>, found_name: &str, id: i32) -> bool {
    found_id.map_or_else(|| names_of(id).contains(&found_name), |found| found == i64::from(id))
}
