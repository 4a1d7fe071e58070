//! Arithmetic in Spark's result types. Overflow and division by zero are errors, as in its ANSI mode.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Decimal128Array},
    compute::{
        kernels::{cmp, numeric, zip::zip},
        try_binary,
    },
    datatypes::{DataType, Decimal128Type, Float64Type, i256},
    error::ArrowError,
};
use datafusion::common::ScalarValue;

use super::{
    binder::Binder,
    compare::{as_decimal, common_type, decimal_type, operand_type},
    error::{bad_value, refuse},
    typed::Typed,
    types::type_name,
};
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
}

impl Binder {
    pub(crate) fn arithmetic(&self, left: &Typed, operation: Arithmetic, right: &Typed) -> Result<Typed> {
        let kinds = [operand_type(left, right), operand_type(right, left)];
        let allowed = |kind: &DataType| match operation {
            Arithmetic::Quotient => kind.is_integer(),
            _ => kind.is_numeric() || (*kind == DataType::Null && kinds.iter().any(DataType::is_numeric)),
        };
        let name = format!("{operation:?}").to_lowercase();
        let [a, b] = &kinds;
        if !allowed(a) || !allowed(b) {
            return refuse(format!("the operation \"{name}\" on {} and {}", type_name(a), type_name(b)));
        }
        if let (Some(a), Some(b), true) = (as_decimal(a), as_decimal(b), a.is_decimal() || b.is_decimal()) {
            let [left, right] = [(left, a), (right, b)].map(|(value, (p, s))| self.cast(value, &decimal_type(p, s)?));
            let kind = decimal_result(a, operation, b)?;
            let result = kind.clone();
            let compute =
                move |[a, b]: [&ArrayRef; 2]| decimals(a.as_primitive(), operation, b.as_primitive(), &result);
            return Typed::call(name, [&left?, &right?], kind, compute).map(Typed::may_fail);
        }
        let kind = match operation {
            Arithmetic::Divide => DataType::Float64,
            Arithmetic::Quotient => DataType::Int64,
            _ => common_type(a, b)?,
        };
        if kinds.contains(&DataType::Null) {
            return Typed::null(&kind);
        }
        let (left, right) = (self.cast(left, &kind)?, self.cast(right, &kind)?);
        Typed::call(name, [&left, &right], kind, move |[a, b]| plain(a, operation, b).map_err(bad_value))
            .map(Typed::may_fail)
    }
}

pub(crate) fn negative(value: &Typed) -> Result<Typed> {
    signed("negative", value, |array| numeric::neg(array))
}

pub(crate) fn absolute(value: &Typed) -> Result<Typed> {
    signed("abs", value, |array| {
        let zero = ScalarValue::new_zero(array.data_type())?.to_scalar()?;
        zip(&cmp::lt(array, &zero)?, &numeric::neg(array)?, array)
    })
}

fn signed(name: &str, value: &Typed, compute: fn(&ArrayRef) -> Result<ArrayRef, ArrowError>) -> Result<Typed> {
    if !value.kind.is_numeric() {
        return refuse(format!("{name} of {}", type_name(&value.kind)));
    }
    Typed::call(name, [value], value.kind.clone(), move |[array]| compute(array).map_err(bad_value))
        .map(Typed::may_fail)
}

fn plain(a: &ArrayRef, operation: Arithmetic, b: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if matches!(operation, Arithmetic::Divide | Arithmetic::Remainder) && b.data_type().is_floating() {
        let divisors = arrow::compute::cast(b, &DataType::Float64)?;
        let mut divisors = divisors.as_primitive::<Float64Type>().iter().enumerate();
        if divisors.any(|(row, divisor)| divisor == Some(0.0) && a.is_valid(row)) {
            return Err(ArrowError::DivideByZero);
        }
    }
    match operation {
        Arithmetic::Add => numeric::add(a, b),
        Arithmetic::Subtract => numeric::sub(a, b),
        Arithmetic::Multiply => numeric::mul(a, b),
        Arithmetic::Divide | Arithmetic::Quotient => numeric::div(a, b),
        Arithmetic::Remainder => numeric::rem(a, b),
    }
}

fn decimal_result((p1, s1): (i32, i32), operation: Arithmetic, (p2, s2): (i32, i32)) -> Result<DataType> {
    let scale = s1.max(s2);
    match operation {
        Arithmetic::Add | Arithmetic::Subtract => decimal_type((p1 - s1).max(p2 - s2) + scale + 1, scale),
        Arithmetic::Multiply => decimal_type(p1 + p2 + 1, s1 + s2),
        Arithmetic::Remainder => decimal_type((p1 - s1).min(p2 - s2) + scale, scale),
        Arithmetic::Divide | Arithmetic::Quotient => {
            let scale = (s1 + p2 + 1).max(6);
            decimal_type(p1 - s1 + s2 + scale, scale)
        }
    }
}

/// The result's type is wide enough for any result, and only division rounds: half away from zero.
fn decimals(a: &Decimal128Array, operation: Arithmetic, b: &Decimal128Array, kind: &DataType) -> Result<ArrayRef> {
    let (_, scale) = as_decimal(kind).unwrap_or_default();
    let (s1, s2) = (i32::from(a.scale()), i32::from(b.scale()));
    let (shift_a, shift_b) = match operation {
        Arithmetic::Multiply => (0, 0),
        Arithmetic::Divide | Arithmetic::Quotient => (scale - s1 + s2, 0),
        _ => (scale - s1, scale - s2),
    };
    let [factor_a, factor_b] = [shift_a, shift_b].map(|shift| i256::from_i128(10).wrapping_pow(shift.unsigned_abs()));
    let compute = |a: i128, b: i128| {
        let (a, b) = (i256::from_i128(a).checked_mul(factor_a)?, i256::from_i128(b).checked_mul(factor_b)?);
        match operation {
            Arithmetic::Add => a.checked_add(b),
            Arithmetic::Subtract => a.checked_sub(b),
            Arithmetic::Multiply => a.checked_mul(b),
            Arithmetic::Remainder => a.checked_rem(b),
            Arithmetic::Divide | Arithmetic::Quotient => {
                let twice = a.checked_add(a)?.checked_div(b)?;
                twice.checked_add(twice.signum())?.checked_div(i256::from_i128(2))
            }
        }?
        .to_i128()
    };
    let results = try_binary::<_, _, _, Decimal128Type>(a, b, |a, b| compute(a, b).ok_or(ArrowError::DivideByZero));
    Ok(Arc::new(results.map_err(bad_value)?.with_data_type(kind.clone())))
}
