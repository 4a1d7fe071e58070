//! The two orders of UUIDs. Java compares two signed 64-bit halves, and other readers compare bytes.
//!
//! Each skips manifests, files and row groups by bounds in its own order, so our bounds must hold in both.

/// `None` if the bytes are no UUID.
pub(super) fn as_java_orders(uuid: &[u8]) -> Option<(i64, i64)> {
    let bits = u128::from_be_bytes(uuid.try_into().ok()?);
    Some(((bits >> 64) as i64, bits as i64))
}

/// Among UUIDs with the same signs, the orders agree.
pub(super) fn signs(uuid: &[u8]) -> Option<(bool, bool)> {
    as_java_orders(uuid).map(|(high, low)| (high < 0, low < 0))
}

/// Widens bounds in the order of bytes until they hold in both, if any do.
pub(super) fn shared_bounds(lower: &[u8], upper: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let ((first, _), (last, _)) = (as_java_orders(lower)?, as_java_orders(upper)?);
    if first == last && signs(lower) == signs(upper) {
        return Some((lower.into(), upper.into()));
    }
    // With high halves that no value has, the low halves never decide.
    let (below, above) = (first.checked_sub(1)?, last.checked_add(1)?);
    let bound = |high: i64| [high.to_be_bytes(), [0; 8]].concat();
    (first <= last && (below < 0) == (above < 0)).then(|| (bound(below), bound(above)))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;

    fn uuids() -> impl Strategy<Value = Vec<Vec<u8>>> {
        let half = || select(vec![i64::MIN, i64::MIN + 1, -9, -2, -1, 0, 1, 9, i64::MAX - 1, i64::MAX]);
        let uuid = (half(), half()).prop_map(|(high, low)| [high.to_be_bytes(), low.to_be_bytes()].concat());
        prop::collection::vec(uuid, 1..4)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn shared_bounds_enclose_every_value_in_both_orders(uuids in uuids()) {
            if let Some((lower, upper)) = shared_bounds(uuids.iter().min().unwrap(), uuids.iter().max().unwrap()) {
                for uuid in &uuids {
                    prop_assert!((&lower..=&upper).contains(&uuid));
                    prop_assert!((as_java_orders(&lower)..=as_java_orders(&upper)).contains(&as_java_orders(uuid)));
                }
            }
        }
    }
}
