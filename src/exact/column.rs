//! One column of exact numbers, seen as integers over a common denominator.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};

use super::number::{Exact, Wide, times_power_of_two};
use crate::error::Result;
use crate::require;

enum Storage {
    /// Entry `i` is the integer `values[i] / 2^exponent`, which is built only on demand.
    Floats {
        values: Vec<f64>,
        exponent: i64,
    },
    Integers(Vec<BigInt>),
}

pub struct IntegerColumn {
    storage: Storage,
    /// The integers are the user's numbers times this.
    pub(super) scale: Exact,
    /// Every integer is below `2^bits` in size.
    pub(super) bits: i64,
}

/// The odd (or zero) mantissa and the exponent of a finite float.
#[inline]
fn decompose(value: f64) -> (i64, i64) {
    let bits = value.to_bits();
    let (biased, fraction) = ((bits >> 52 & 0x7ff) as i64, (bits & ((1 << 52) - 1)) as i64);
    let mantissa = if biased == 0 {
        fraction
    } else {
        fraction | 1 << 52
    };
    let zeros = mantissa.trailing_zeros() % 64;
    let sign = if value < 0.0 { -1 } else { 1 };
    (
        sign * (mantissa >> zeros),
        biased.max(1) - 1075 + i64::from(zeros),
    )
}

impl IntegerColumn {
    pub fn from_floats(mut values: Vec<f64>) -> Result<Self> {
        require!(
            values.iter().all(|value| value.is_finite()),
            "exact numbers must be finite"
        );
        // Adding zero turns -0.0 into 0.0, so that equal numbers have equal bits.
        values.iter_mut().for_each(|value| *value += 0.0);
        let nonzero = values.iter().filter(|value| **value != 0.0);
        let exponent = nonzero.map(|value| decompose(*value).1).min().unwrap_or(0);
        let largest = values
            .iter()
            .fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let power = BigInt::one() << exponent.abs();
        let scale = match exponent < 0 {
            true => Exact::integer(power),
            false => Exact::new(BigInt::one(), power),
        };
        let bits = float_as_integer(largest, exponent).bits() as i64;
        Ok(Self {
            storage: Storage::Floats { values, exponent },
            scale,
            bits,
        })
    }

    pub fn from_integers(numerators: Vec<BigInt>, denominator: BigInt) -> Result<Self> {
        require!(
            denominator.is_positive(),
            "a column's denominator must be positive"
        );
        let bits = numerators.iter().map(BigInt::bits).max().unwrap_or(0) as i64;
        Ok(Self {
            storage: Storage::Integers(numerators),
            scale: Exact::integer(denominator),
            bits,
        })
    }

    pub(super) fn len(&self) -> usize {
        match &self.storage {
            Storage::Floats { values, .. } => values.len(),
            Storage::Integers(values) => values.len(),
        }
    }

    /// Whether the numbers may be the rounded results of float arithmetic.
    pub(super) fn may_be_rounded(&self) -> bool {
        let Storage::Floats { exponent, .. } = self.storage else {
            return false;
        };
        let small_integers = exponent >= 0 && self.bits + exponent <= 53;
        self.bits > 32 && !small_integers
    }

    pub(super) fn integer(&self, row: usize) -> BigInt {
        match &self.storage {
            Storage::Floats { values, exponent } => float_as_integer(values[row], *exponent),
            Storage::Integers(values) => values[row].clone(),
        }
    }

    /// The integer over `2^bits`, to within `EPS` of it or an underflow.
    #[inline]
    pub(super) fn fraction_of_range(&self, row: usize) -> f64 {
        match &self.storage {
            Storage::Floats { values, exponent } => {
                times_power_of_two(values[row], -exponent - self.bits)
            }
            Storage::Integers(values) => Wide::of(&values[row]).shifted(-self.bits).to_float(),
        }
    }

    #[inline]
    pub(super) fn is_zero(&self, row: usize) -> bool {
        match &self.storage {
            Storage::Floats { values, .. } => values[row] == 0.0,
            Storage::Integers(values) => values[row].is_zero(),
        }
    }

    pub(super) fn has_negative(&self) -> bool {
        match &self.storage {
            Storage::Floats { values, .. } => values.iter().any(|value| *value < 0.0),
            Storage::Integers(values) => values.iter().any(BigInt::is_negative),
        }
    }

    #[inline]
    pub(super) fn compare(&self, row: usize, other: usize) -> Ordering {
        match &self.storage {
            Storage::Floats { values, .. } => values[row].total_cmp(&values[other]),
            Storage::Integers(values) => values[row].cmp(&values[other]),
        }
    }

    /// The integer as `mantissa << shift`, for a column of floats.
    #[inline]
    fn shifted_mantissa(&self, row: usize) -> Option<(i64, usize)> {
        let Storage::Floats { values, exponent } = &self.storage else {
            return None;
        };
        let (mantissa, own) = decompose(values[row]);
        Some((
            mantissa,
            if mantissa == 0 {
                0
            } else {
                (own - exponent) as usize
            },
        ))
    }
}

fn float_as_integer(value: f64, exponent: i64) -> BigInt {
    match decompose(value) {
        (0, _) => BigInt::zero(),
        (mantissa, own) => BigInt::from(mantissa) << (own - exponent),
    }
}

/// An exact sum of products of column entries. Floats are added without allocation or carry.
#[derive(Clone, Default)]
pub struct Accumulator {
    /// Digit `i` counts `2^(16 i)`. A term adds less than `2^80`, so `2^47` terms cannot overflow it.
    digits: Vec<i128>,
    rest: BigInt,
}

impl Accumulator {
    #[inline]
    fn add_shifted(&mut self, value: i128, shift: usize) {
        let (digit, offset) = (shift / 16, shift % 16);
        if self.digits.len() < digit + 5 {
            self.digits.resize(digit + 5, 0);
        }
        self.digits[digit] += i128::from(value as u64) << offset;
        self.digits[digit + 4] += (value >> 64) << offset;
    }

    #[inline]
    pub fn add(&mut self, column: &IntegerColumn, row: usize) {
        match column.shifted_mantissa(row) {
            Some((mantissa, shift)) => self.add_shifted(mantissa.into(), shift),
            None => self.rest += column.integer(row),
        }
    }

    #[inline]
    pub fn add_product(&mut self, left: &IntegerColumn, right: &IntegerColumn, row: usize) {
        match (left.shifted_mantissa(row), right.shifted_mantissa(row)) {
            (Some((a, a_shift)), Some((b, b_shift))) => {
                self.add_shifted(i128::from(a) * i128::from(b), a_shift + b_shift);
            }
            _ => self.rest += left.integer(row) * right.integer(row),
        }
    }

    #[inline]
    pub fn add_triple_product(&mut self, columns: [&IntegerColumn; 3], row: usize) {
        let [a, b, c] = columns;
        match [
            a.shifted_mantissa(row),
            b.shifted_mantissa(row),
            c.shifted_mantissa(row),
        ] {
            [Some((a, a_shift)), Some((b, b_shift)), Some((c, c_shift))] => {
                let (pair, shift) = (i128::from(a) * i128::from(b), a_shift + b_shift + c_shift);
                self.add_shifted(i128::from(pair as u64) * i128::from(c), shift);
                self.add_shifted((pair >> 64) * i128::from(c), shift + 64);
            }
            _ => self.rest += a.integer(row) * b.integer(row) * c.integer(row),
        }
    }

    pub fn total(&self) -> BigInt {
        let digits = self.digits.iter().rev();
        digits.fold(BigInt::zero(), |high, digit| (high << 16) + digit) + &self.rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: [f64; 9] = [0.1, -0.0, 5e-324, -f64::MAX, 3.0, -1e-200, 1e200, 0.0, -0.7];

    #[test]
    fn integers_are_the_floats_times_the_scale() {
        for values in [&AWKWARD[..], &[4.0, -1024.0, 0.0], &[0.0], &[5e-324]] {
            let column = IntegerColumn::from_floats(values.to_vec()).unwrap();
            for (row, value) in values.iter().enumerate() {
                let scaled = &Exact::from_float(*value) * &column.scale;
                assert_eq!(Exact::integer(column.integer(row)), scaled);
                assert!(column.fraction_of_range(row).abs() < 1.0);
            }
        }
    }

    #[test]
    fn accumulated_products_equal_big_integer_products() {
        let left = IntegerColumn::from_floats(AWKWARD.to_vec()).unwrap();
        let right =
            IntegerColumn::from_floats(AWKWARD.iter().rev().map(|x| x / 3.0).collect()).unwrap();
        let (mut sum, mut expected) = (Accumulator::default(), BigInt::zero());
        for row in (0..AWKWARD.len()).cycle().take(1000) {
            sum.add_product(&left, &right, row);
            sum.add(&left, row);
            sum.add_triple_product([&left, &right, &right], row);
            expected += left.integer(row) * (right.integer(row).pow(2) + right.integer(row) + 1);
        }
        assert_eq!(sum.total(), expected);
    }
}
