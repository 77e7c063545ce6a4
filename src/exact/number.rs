//! Rationals that are never reduced, and their passage to floats.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Sub};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

/// Twice the largest relative error of one float operation.
pub const EPS: f64 = f64::EPSILON;

/// A rational with a positive denominator. A gcd costs more than all else that is done with these
/// numbers, so they stay unreduced until they reach the user.
#[derive(Clone, Debug)]
pub struct Exact(BigRational);

impl Exact {
    pub fn new(numerator: BigInt, denominator: BigInt) -> Self {
        debug_assert!(denominator.is_positive());
        Self(BigRational::new_raw(numerator, denominator))
    }

    pub fn integer(value: impl Into<BigInt>) -> Self {
        Self::new(value.into(), BigInt::one())
    }

    /// The binary value of a finite float.
    pub fn from_float(value: f64) -> Self {
        Self(BigRational::from_float(value).expect("only finite floats are made exact"))
    }

    pub fn numerator(&self) -> &BigInt {
        self.0.numer()
    }

    pub fn denominator(&self) -> &BigInt {
        self.0.denom()
    }

    pub fn into_parts(self) -> (BigInt, BigInt) {
        self.0.into_raw()
    }

    pub fn is_positive(&self) -> bool {
        self.numerator().is_positive()
    }

    pub fn pow(&self, exponent: usize) -> Self {
        let exponent = exponent as u32;
        Self::new(
            self.numerator().pow(exponent),
            self.denominator().pow(exponent),
        )
    }

    /// A lower bound on the `degree`-th root of a non-negative number, within `2^-bits` of it.
    pub fn root_below(&self, degree: usize, bits: usize) -> Self {
        let scaled = (self.numerator() << (bits * degree)) / self.denominator();
        Self::new(scaled.nth_root(degree as u32), BigInt::one() << bits)
    }

    /// Within `3 EPS` of the value, unless that overflows or underflows.
    pub fn approximate(&self) -> f64 {
        (Wide::of(self.numerator()) / Wide::of(self.denominator())).to_float()
    }

    pub fn float_below(&self) -> f64 {
        let near = self.approximate().min(f64::MAX);
        near - (8.0 * EPS * near.abs() + f64::MIN_POSITIVE)
    }

    pub fn float_above(&self) -> f64 {
        let near = self.approximate().max(f64::MIN);
        near + (8.0 * EPS * near.abs() + f64::MIN_POSITIVE)
    }

    fn cross(&self, other: &Self) -> (BigInt, BigInt) {
        (
            self.numerator() * other.denominator(),
            other.numerator() * self.denominator(),
        )
    }
}

impl Add for &Exact {
    type Output = Exact;
    fn add(self, other: Self) -> Exact {
        let (left, right) = self.cross(other);
        Exact::new(left + right, self.denominator() * other.denominator())
    }
}

impl Sub for &Exact {
    type Output = Exact;
    fn sub(self, other: Self) -> Exact {
        let (left, right) = self.cross(other);
        Exact::new(left - right, self.denominator() * other.denominator())
    }
}

impl Mul for &Exact {
    type Output = Exact;
    fn mul(self, other: Self) -> Exact {
        Exact::new(
            self.numerator() * other.numerator(),
            self.denominator() * other.denominator(),
        )
    }
}

/// The divisor must be positive.
impl Div for &Exact {
    type Output = Exact;
    fn div(self, other: Self) -> Exact {
        let (left, right) = self.cross(other);
        Exact::new(left, right)
    }
}

impl Ord for Exact {
    fn cmp(&self, other: &Self) -> Ordering {
        let (left, right) = self.cross(other);
        left.cmp(&right)
    }
}

impl PartialOrd for Exact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Exact {}

/// `mantissa × 2^exponent`: a float that cannot overflow. Each operation errs by less than `EPS`.
#[derive(Clone, Copy, Debug)]
pub struct Wide {
    mantissa: f64,
    exponent: i64,
}

impl Wide {
    pub fn of(value: &BigInt) -> Self {
        if value.is_zero() {
            return Self {
                mantissa: 0.0,
                exponent: 0,
            };
        }
        let dropped = value.bits().saturating_sub(64);
        let leading = (value >> dropped).to_f64().expect("64 bits fit a float");
        Self {
            mantissa: times_power_of_two(leading, dropped as i64 - value.bits() as i64),
            exponent: value.bits() as i64,
        }
    }

    pub fn sqrt(self) -> Self {
        let odd = self.exponent.rem_euclid(2);
        Self {
            mantissa: (self.mantissa * (1 + odd) as f64).sqrt(),
            exponent: self.exponent.div_euclid(2),
        }
    }

    pub fn shifted(self, bits: i64) -> Self {
        Self {
            exponent: self.exponent + bits,
            ..self
        }
    }

    pub fn to_float(self) -> f64 {
        times_power_of_two(self.mantissa, self.exponent)
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self {
            mantissa: self.mantissa * other.mantissa,
            exponent: self.exponent + other.exponent,
        }
    }
}

impl Div for Wide {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        Self {
            mantissa: self.mantissa / other.mantissa,
            exponent: self.exponent - other.exponent,
        }
    }
}

/// `value × 2^exponent`, exact unless the result overflows or underflows.
#[inline]
pub fn times_power_of_two(value: f64, exponent: i64) -> f64 {
    let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
    let exponent = exponent.clamp(-2040, 2040);
    value * power(exponent / 2) * power(exponent - exponent / 2)
}

/// A bound that threads share. Any value that it has held is valid, so a stale read costs only time.
pub struct SharedFloat(AtomicU64);

impl SharedFloat {
    pub fn new(value: f64) -> Self {
        Self(AtomicU64::new(value.to_bits()))
    }

    #[inline]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn awkward_numbers() -> impl Iterator<Item = Exact> {
        (0..400_u32).flat_map(|power| {
            let (big, other) = (
                BigInt::from(7).pow(power) + 1,
                BigInt::from(3).pow(power / 2),
            );
            let negative = Exact::new(-BigInt::clone(&big), other.clone());
            [
                Exact::new(BigInt::clone(&big), other.clone()),
                Exact::new(other, big),
                negative,
            ]
        })
    }

    #[test]
    fn floats_enclose_the_rational_tightly() {
        for number in awkward_numbers() {
            let (below, above) = (number.float_below(), number.float_above());
            assert!(Exact::from_float(below) < number && number < Exact::from_float(above));
            assert!(above - below <= 20.0 * EPS * above.abs() + 1e-300);
        }
    }

    #[test]
    fn floats_enclose_numbers_beyond_their_range() {
        let huge = BigInt::from(10).pow(900);
        assert_eq!(Exact::integer(huge.clone()).float_above(), f64::INFINITY);
        assert!(Exact::integer(huge.clone()).float_below().is_finite());
        assert!(Exact::new(BigInt::one(), huge).float_above() > 0.0);
    }

    #[test]
    fn roots_are_rounded_down_by_at_most_the_last_bit() {
        let step = Exact::new(BigInt::one(), BigInt::one() << 40);
        for number in awkward_numbers().filter(Exact::is_positive) {
            let root = number.root_below(3, 40);
            assert!(root.pow(3) <= number && number < (&root + &step).pow(3));
        }
    }
}
