//! Whatever statistics are kept, a row's result must be among the outcomes that they allow.

use std::{cmp::Ordering, sync::Arc};

use ::iceberg::{spec::Datum, transform::create_transform_function};
use proptest::{prelude::*, sample::select};
use serde_json::json;

use super::*;
use crate::iceberg::{
    Metadata,
    manifest::{ContentFile, Partition, Spec},
    value::Value,
};

fn integers(values: impl IntoIterator<Item = i64>) -> Vec<Value> {
    values.into_iter().map(|value| Value::Integer(value.into())).collect()
}

/// A type, its transforms, and values around their edges.
fn columns() -> Vec<(&'static str, Vec<&'static str>, Vec<Value>)> {
    let hours = [-8784, -744, -24, -1, 0, 1, 24, 744, 8760].map(|hour: i64| hour * 3_600_000_000);
    let texts = ["", "a", "ab", "abc", "ac", "b", "é", "éé", "ééa"].map(|text| Value::Bytes(text.into()));
    let floats = [f64::NEG_INFINITY, -1.0, -0.0, 0.0, 2.5, f64::INFINITY, f64::NAN].map(Value::Float);
    vec![
        ("long", vec!["identity", "void", "bucket[3]", "truncate[4]"], integers(-6..6)),
        ("date", vec!["year", "month", "day", "bucket[2]"], integers([-366, -365, -32, -31, -1, 0, 30, 31, 364, 365])),
        ("timestamptz", vec!["year", "month", "day", "hour"], integers(hours.into_iter().flat_map(|at| [at - 1, at]))),
        ("string", vec!["identity", "truncate[2]", "bucket[2]"], texts.into()),
        ("double", vec!["identity", "void"], floats.into()),
    ]
}

fn conditions(values: Vec<Value>) -> impl Strategy<Value = Condition> {
    let comparisons = select(vec![Comparison::Equal, Comparison::Less, Comparison::Greater]);
    let leaf = prop_oneof![
        Just(Condition::IsNull(1)),
        any::<Option<bool>>().prop_map(Condition::Constant),
        (comparisons, select(values.clone())).prop_map(|(comparison, value)| Condition::Compare(1, comparison, value)),
        prop::collection::btree_set(select(values.clone()), 1..4)
            .prop_map(|set| Condition::In(1, set.into_iter().collect())),
        select(values).prop_map(|value| match value {
            Value::Bytes(prefix) => Condition::StartsWith(1, prefix),
            other => Condition::Among(1, Arc::new(vec![other].into())),
        }),
    ];
    leaf.prop_recursive(3, 8, 2, |inner| {
        let pair = || prop::collection::vec(inner.clone(), 2);
        prop_oneof![
            inner.clone().prop_map(Condition::negated),
            pair().prop_map(Condition::And),
            pair().prop_map(Condition::Or)
        ]
    })
}

fn result(condition: &Condition, row: Option<&Value>) -> Option<bool> {
    let decided_by = |parts: &[Condition], decisive: bool| {
        let results: Vec<_> = parts.iter().map(|part| result(part, row)).collect();
        if results.contains(&Some(decisive)) { Some(decisive) } else { (!results.contains(&None)).then_some(!decisive) }
    };
    let is_among =
        |values: &[Value]| row.map(|row| values.iter().any(|value| row.compare(value) == Some(Ordering::Equal)));
    match condition {
        Condition::Constant(result) => *result,
        Condition::Opaque => None,
        Condition::Not(inner) => result(inner, row).map(|truth| !truth),
        Condition::And(parts) => decided_by(parts, false),
        Condition::Or(parts) => decided_by(parts, true),
        Condition::IsNull(_) => Some(row.is_none()),
        Condition::Compare(_, comparison, value) => Some(row?.compare(value)? == comparison.ordering()),
        Condition::In(_, values) => is_among(values),
        Condition::Among(_, values) => Some(is_among(values.get()?) == Some(true)),
        Condition::StartsWith(_, prefix) => Some(matches!(row?, Value::Bytes(text) if text.starts_with(prefix))),
    }
}

fn table(kind: &str, transform: &str) -> Metadata {
    let document = json!({
        "format-version": 1, "location": "/t", "last-updated-ms": 0, "last-column-id": 1,
        "schema": {"type": "struct", "fields": [{"id": 1, "name": "c", "required": false, "type": kind}]},
        "partition-spec": [{"source-id": 1, "field-id": 1000, "name": "p", "transform": transform}],
    });
    Metadata::from_json(String::new(), document).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_row_gives_a_result_that_was_ruled_out(
        (kind, transform, rows, condition) in select(columns()).prop_flat_map(|(kind, transforms, values)| {
            let rows = prop::collection::vec(prop::option::weighted(0.85, select(values.clone())), 1..8);
            (Just(kind), select(transforms), rows, conditions(values))
        }),
        kept: [bool; 4],
    ) {
        let metadata = table(kind, transform);
        let spec = Spec::of(&metadata, 0).unwrap();
        let field = &spec.fields[0];
        let partition_of = |row: &Option<Value>| {
            let datum = Datum::try_from_bytes(&row.as_ref()?.encode(&field.source_type), field.source_type.clone()).unwrap();
            Value::from_literal(create_transform_function(&field.transform).unwrap().transform_literal(&datum).unwrap()?.into())
        };
        let partition = partition_of(&rows[0]);
        let rows: Vec<_> = rows.iter().filter(|row| partition_of(row) == partition).map(Option::as_ref).collect();

        let mut file = ContentFile { rows: rows.len() as u64, ..ContentFile::default() };
        file.partition = Partition { spec_id: 0, values: vec![partition] };
        let ordinary = || rows.iter().flatten().filter(|value| !value.is_nan());
        let bound = |value: Option<&&Value>, kept: bool| value.filter(|_| kept).map(|value| (1, value.encode(&field.source_type)));
        let count = |count: usize, kept: bool| kept.then_some((1, count as i64));
        file.metrics.lower_bounds.extend(bound(ordinary().min(), kept[0]));
        file.metrics.upper_bounds.extend(bound(ordinary().max(), kept[1]));
        file.metrics.null_counts.extend(count(rows.iter().filter(|row| row.is_none()).count(), kept[2]));
        file.metrics.nan_counts.extend(count(rows.iter().flatten().filter(|value| value.is_nan()).count(), kept[3]));

        let evidence = Evidence::File(metadata.current_schema(), &spec, &file);
        let outcomes = condition.outcomes(&evidence);
        for row in rows {
            let found = result(&condition, row);
            prop_assert!(found.map_or(outcomes.null, |truth| if truth { outcomes.yes } else { outcomes.no }), "{row:?}: {found:?}");
            prop_assert!(found != Some(true) || !condition.spark_overlooks(&evidence) || row.is_some_and(Value::is_nan));
        }
    }
}
