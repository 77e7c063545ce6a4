//! Floats that carry a bound on their own error.

use std::ops::{Add, Div, Mul, Sub};

use crate::exact::number::EPS;

/// Covers whatever underflow can lose in one operation.
pub const UNDERFLOW: f64 = 1e-300;

/// The true value lies within `radius` of `middle`. After an overflow or a NaN the ball is the
/// whole line, so that it decides nothing.
#[derive(Clone, Copy, Debug)]
pub struct Ball {
    middle: f64,
    radius: f64,
}

impl Ball {
    pub const ONE: Self = Self {
        middle: 1.0,
        radius: 0.0,
    };

    /// Widens `radius` to cover the rounding of `middle` and of `radius` itself.
    #[inline]
    pub fn new(middle: f64, radius: f64) -> Self {
        Self {
            middle,
            radius: radius * (1.0 + 8.0 * EPS) + 2.0 * EPS * middle.abs() + UNDERFLOW,
        }
    }

    /// For a float within `roundings × EPS` of the true value, relatively.
    #[inline]
    pub fn rounded(middle: f64, roundings: usize) -> Self {
        Self::new(middle, roundings as f64 * EPS * middle.abs())
    }

    #[inline]
    pub fn high(self) -> f64 {
        let high = self.middle + self.radius;
        if high.is_nan() { f64::INFINITY } else { high }
    }

    #[inline]
    pub fn low(self) -> f64 {
        let low = self.middle - self.radius;
        if low.is_nan() { f64::NEG_INFINITY } else { low }
    }

    /// `|point - centre|²`, where the difference may be off by a vector of length `error`.
    #[inline]
    pub fn distance(point: &[f64], centre: &[f64], error: f64) -> Self {
        let square: f64 = point
            .iter()
            .zip(centre)
            .map(|(x, c)| (x - c) * (x - c))
            .sum();
        let rounding = (point.len() + 4) as f64 * EPS;
        let spread = error * (2.0 * (square + UNDERFLOW).sqrt() + error);
        Self::new(square, spread * (1.0 + rounding) + rounding * square)
    }
}

impl Add for Ball {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self::new(self.middle + other.middle, self.radius + other.radius)
    }
}

impl Sub for Ball {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::new(self.middle - other.middle, self.radius + other.radius)
    }
}

impl Mul for Ball {
    type Output = Self;
    #[inline]
    fn mul(self, other: Self) -> Self {
        let spread = self.radius * (other.middle.abs() + other.radius);
        Self::new(
            self.middle * other.middle,
            spread + self.middle.abs() * other.radius,
        )
    }
}

/// Unbounded unless the divisor is certainly positive.
impl Div for Ball {
    type Output = Self;
    #[inline]
    fn div(self, other: Self) -> Self {
        let middle = self.middle / other.middle;
        let spread = self.radius + (middle.abs() + UNDERFLOW) * other.radius + UNDERFLOW;
        Self::new(
            middle,
            if other.low() > 0.0 {
                spread / other.low()
            } else {
                f64::INFINITY
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exact::Exact;

    fn encloses(ball: Ball, value: &Exact) -> bool {
        (!ball.low().is_finite() || Exact::from_float(ball.low()) <= *value)
            && (!ball.high().is_finite() || *value <= Exact::from_float(ball.high()))
    }

    #[test]
    fn arithmetic_encloses_the_results_at_the_ends_of_its_operands() {
        let sizes = [0.1, 1.0 / 3.0, 1.0, 1.0 + EPS, 7e15, 1e-170, 1e170];
        let operands = || {
            let cases = sizes
                .iter()
                .flat_map(|size| [(*size, 0.0), (*size, 0.25), (-size, -1e-9)]);
            cases.map(|(middle, share): (f64, f64)| {
                let end = &Exact::from_float(middle) + &Exact::from_float(middle * share);
                (Ball::new(middle, (middle * share).abs()), end)
            })
        };
        for (a, exact_a) in operands() {
            for (b, exact_b) in operands() {
                assert!(encloses(a + b, &(&exact_a + &exact_b)));
                assert!(encloses(a - b, &(&exact_a - &exact_b)));
                assert!(encloses(a * b, &(&exact_a * &exact_b)));
                assert!(!exact_b.is_positive() || encloses(a / b, &(&exact_a / &exact_b)));
            }
        }
    }

    #[test]
    fn overflow_and_division_by_zero_decide_nothing() {
        let huge = Ball::rounded(1e300, 1);
        for ball in [
            huge * huge,
            huge * huge - huge * huge,
            Ball::ONE / (Ball::ONE - Ball::ONE),
        ] {
            assert_eq!(
                (ball.low(), ball.high()),
                (f64::NEG_INFINITY, f64::INFINITY)
            );
        }
    }
}
