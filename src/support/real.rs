//! One number, or a vector of eight, so that a formula is written once for both.
//!
//! Every operation is correctly rounded and none is fused, so a lane holds the same bits as the one number
//! would, on every CPU.

use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

/// Adding this to a smaller number that is not negative rounds it, and leaves it in the low bits.
pub(crate) const TWO_52: f64 = (1u64 << 52) as f64;
const ROOT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
/// Moves the mantissas from the root of a half up to a new exponent.
const LIFT: u64 = 1f64.to_bits() - ROOT_HALF;
const MANTISSA: u64 = (1 << 52) - 1;

pub(crate) trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// `value` in every lane.
    fn like(self, value: f64) -> Self;

    /// `then` where `self` exceeds `other`, and `otherwise` elsewhere, as for NaN.
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self;

    fn root(self) -> Self;

    /// The `m` between the roots of a half and of two, and the whole `e`, that make `m 2^e`.
    fn decompose(self) -> (Self, Self);

    /// The larger, or `other` if either is NaN.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        self.if_above(other, self, other)
    }

    /// The smaller, or `other` if either is NaN.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        other.if_above(self, self, other)
    }

    /// `total - self`.
    #[inline(always)]
    fn out_of(self, total: f64) -> Self {
        self.like(total) - self
    }

    /// The nearest whole number, for magnitudes below 2^51.
    #[inline(always)]
    fn whole(self) -> Self {
        self + 1.5 * TWO_52 - 1.5 * TWO_52
    }

    /// The natural logarithm of positive normal numbers, to about 1e-16; finite at zero.
    #[inline(always)]
    fn portable_ln(self) -> Self {
        // ln m = 2 atanh(s) for s = (m - 1) / (m + 1).
        let (m, exponent) = self.decompose();
        let s = (m - 1.0) / (m + 1.0);
        let (s2, s4) = (s * s, (s * s) * (s * s));
        let even = (((s4 * (2.0 / 17.0) + 2.0 / 13.0) * s4 + 2.0 / 9.0) * s4 + 2.0 / 5.0) * s4 + 2.0;
        let odd = (((s4 * (2.0 / 19.0) + 2.0 / 15.0) * s4 + 2.0 / 11.0) * s4 + 2.0 / 7.0) * s4 + 2.0 / 3.0;
        exponent * std::f64::consts::LN_2 + s * (even + odd * s2)
    }

    /// `x ln x`, for whole numbers.
    #[inline(always)]
    fn times_ln(self) -> Self {
        self * self.portable_ln()
    }
}

impl Real for f64 {
    #[inline(always)]
    fn like(self, value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self {
        if self > other { then } else { otherwise }
    }

    #[inline(always)]
    fn root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn decompose(self) -> (Self, Self) {
        let bits = self.to_bits().wrapping_add(LIFT);
        let exponent = Self::from_bits(bits >> 52 | TWO_52.to_bits()) - (TWO_52 + 1023.0);
        (Self::from_bits((bits & MANTISSA) + ROOT_HALF), exponent)
    }

    #[inline(always)]
    fn times_ln(self) -> Self {
        static SMALL: LazyLock<[f64; 4096]> =
            LazyLock::new(|| std::array::from_fn(|x| x as f64 * (x as f64).portable_ln()));
        let index = (self + TWO_52).to_bits() & MANTISSA;
        if index < 4096 { SMALL[index as usize] } else { self * self.portable_ln() }
    }
}

impl<S: Simd> Real for f64x8<S> {
    #[inline(always)]
    fn like(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self {
        self.simd_gt(other).select(then, otherwise)
    }

    #[inline(always)]
    fn root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn decompose(self) -> (Self, Self) {
        let bits = self.bitcast::<u64x8<S>>() + LIFT;
        (((bits & MANTISSA) + ROOT_HALF).bitcast(), to_real(bits >> 52) - 1023.0)
    }
}

/// Converts whole numbers below 2^52, in two instructions that every CPU has.
#[inline(always)]
pub(crate) fn to_real<S: Simd>(numbers: u64x8<S>) -> f64x8<S> {
    (numbers | TWO_52.to_bits()).bitcast::<f64x8<S>>() - TWO_52
}

/// Converts whole numbers from zero up to 2^52.
#[inline(always)]
pub(crate) fn to_integers<S: Simd>(numbers: f64x8<S>) -> u64x8<S> {
    (numbers + TWO_52).bitcast::<u64x8<S>>() & MANTISSA
}

#[inline(always)]
pub(crate) fn widen<S: Simd>(narrow: u32x8<S>) -> u64x8<S> {
    let (low, high) = narrow.widen();
    low.combine(high)
}

/// Converts a whole number from zero up to 2^52.
#[inline(always)]
pub(crate) fn to_integer(number: f64) -> u64 {
    (number + TWO_52).to_bits() & MANTISSA
}

#[cfg(test)]
mod tests {
    use super::Real;

    #[test]
    fn the_logarithm_matches_the_standard_one() {
        let mut rng = crate::support::rng::Rng::new(1);
        for _ in 0..10_000 {
            let x = (rng.uniform() * 80.0 - 40.0).exp();
            assert!((x.portable_ln() - x.ln()).abs() <= 1e-15 * x.ln().abs().max(0.1), "{x}");
        }
        assert_eq!([0.0, 1.0].map(Real::times_ln), [0.0, 0.0]);
    }
}
