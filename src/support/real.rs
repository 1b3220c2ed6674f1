//! One number, or a vector of eight, so that a formula is written once for both.
//!
//! Every operation is correctly rounded and none is fused, so a lane holds the same bits as the one number
//! would, on every CPU.

use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use crate::support::lanes::each_of;

/// From 2^52 to 2^53, floats are exactly the integers. So adding 2^52 to a number from 0 up to 2^52 rounds it to an
/// integer, which is then the mantissa. The conversions here use that, since AVX2 has none for 64-bit integers.
pub(crate) const TWO_52: f64 = (1u64 << 52) as f64;
/// The bits of √½.
const ROOT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
/// Added to a float's bits, this makes the exponent step up at √½ times a power of two, and not at the power itself.
const LIFT: u64 = 1f64.to_bits() - ROOT_HALF;
const MANTISSA: u64 = (1 << 52) - 1;
/// What a float's stored exponent exceeds its true one by.
const EXPONENT_BIAS: f64 = 1023.0;
/// `x ln x` is looked up for integers below this. The table fills 32 KiB, which is about the first-level cache.
const TABULATED: usize = 4096;

/// The arithmetic that `f64` and `f64x8` share.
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
    fn splat_like(self, value: f64) -> Self;

    /// `then` where `self` exceeds `other`, and `otherwise` elsewhere, as for NaN.
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self;

    /// The square root.
    fn square_root(self) -> Self;

    /// The mantissa `m`, between √½ and √2, and the integer exponent `e`, such that `self` is `m 2^e`.
    fn decompose(self) -> (Self, Self);

    /// `2^self`, for integers from -1022 to 1023.
    fn power_of_two(self) -> Self;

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
        self.splat_like(total) - self
    }

    /// The nearest integer, for magnitudes below 2^51.
    #[inline(always)]
    fn round_to_integer(self) -> Self {
        self + 1.5 * TWO_52 - 1.5 * TWO_52
    }

    /// The natural logarithm of positive normal numbers, to about 1e-16; finite at zero.
    ///
    /// The standard library's logarithm differs between platforms in its last bit, which would change trees.
    #[inline(always)]
    fn portable_ln(self) -> Self {
        // ln m = 2 atanh(s) = 2 (s + s³/3 + s⁵/5 + ...) for s = (m - 1) / (m + 1). Since |s| < 0.172, the terms after
        // s¹⁹ are below the last bit. Alternate terms are summed in two chains, which run side by side.
        let (m, exponent) = self.decompose();
        let s = (m - 1.0) / (m + 1.0);
        let s2 = s * s;
        let s4 = s2 * s2;
        let even = (((s4 * (2.0 / 17.0) + 2.0 / 13.0) * s4 + 2.0 / 9.0) * s4 + 2.0 / 5.0) * s4 + 2.0;
        let odd = (((s4 * (2.0 / 19.0) + 2.0 / 15.0) * s4 + 2.0 / 11.0) * s4 + 2.0 / 7.0) * s4 + 2.0 / 3.0;
        exponent * std::f64::consts::LN_2 + s * (even + odd * s2)
    }

    /// The exponential, to about 2e-16, with the same bits on every platform.
    #[inline(always)]
    fn portable_exp(self) -> Self {
        /// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
        const LN_2: [f64; 2] = [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6];
        // Beyond these limits the result is 0 or infinite anyway.
        let x = self.splat_like(710.0).smaller(self.splat_like(-746.0).larger(self));
        // e^x = 2^k e^r. Since |r| < 0.347, the terms of the series after r¹² are below the last bit.
        let k = (x * std::f64::consts::LOG2_E).round_to_integer();
        let r = x - k * LN_2[0] - k * LN_2[1];
        let r2 = r * r;
        let r4 = r2 * r2;
        let low = r * (1.0 / 6.0) + 0.5 + r2 * (r * (1.0 / 120.0) + 1.0 / 24.0);
        let middle = r * (1.0 / 5040.0) + 1.0 / 720.0 + r2 * (r * (1.0 / 362_880.0) + 1.0 / 40_320.0);
        let high = r * (1.0 / 39_916_800.0) + 1.0 / 3_628_800.0 + r2 * (1.0 / 479_001_600.0);
        let series = r + r2 * (low + r4 * (middle + r4 * high)) + 1.0;
        // 2^k itself may be out of range where the result is not, so it is applied in halves.
        let half = (k * 0.5).round_to_integer();
        series * half.power_of_two() * (k - half).power_of_two()
    }

    /// `x ln x`, for integers.
    #[inline(always)]
    fn times_ln(self) -> Self {
        self * self.portable_ln()
    }
}

impl Real for f64 {
    #[inline(always)]
    fn splat_like(self, value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self {
        if self > other { then } else { otherwise }
    }

    #[inline(always)]
    fn square_root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn decompose(self) -> (Self, Self) {
        let bits = self.to_bits().wrapping_add(LIFT);
        let exponent = Self::from_bits(bits >> 52 | TWO_52.to_bits()) - (TWO_52 + EXPONENT_BIAS);
        (Self::from_bits((bits & MANTISSA) + ROOT_HALF), exponent)
    }

    #[inline(always)]
    fn power_of_two(self) -> Self {
        Self::from_bits((self + (TWO_52 + EXPONENT_BIAS)).to_bits() << 52)
    }

    #[inline(always)]
    fn times_ln(self) -> Self {
        static SMALL: LazyLock<[f64; TABULATED]> =
            LazyLock::new(|| std::array::from_fn(|x| x as f64 * (x as f64).portable_ln()));
        let index = (self + TWO_52).to_bits() & MANTISSA;
        if index < TABULATED as u64 { SMALL[index as usize] } else { self * self.portable_ln() }
    }
}

impl<S: Simd> Real for f64x8<S> {
    #[inline(always)]
    fn splat_like(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self {
        self.simd_gt(other).select(then, otherwise)
    }

    #[inline(always)]
    fn square_root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn decompose(self) -> (Self, Self) {
        let bits = self.bitcast::<u64x8<S>>() + LIFT;
        (((bits & MANTISSA) + ROOT_HALF).bitcast(), to_real(bits >> 52) - EXPONENT_BIAS)
    }

    #[inline(always)]
    fn power_of_two(self) -> Self {
        ((self + (TWO_52 + EXPONENT_BIAS)).bitcast::<u64x8<S>>() << 52).bitcast()
    }
}

/// Several vectors that go through a formula side by side. In a long formula each step waits for the last, and the CPU
/// cannot look far enough ahead to find the next vector's steps by itself.
#[derive(Clone, Copy)]
pub(crate) struct Abreast<R, const N: usize>(pub [R; N]);

impl<R: Copy, const N: usize> Abreast<R, N> {
    /// Applies a step to each, by its index.
    #[inline(always)]
    pub fn map(self, step: impl Fn(R, usize) -> R) -> Self {
        Self(each_of(
            self.0[0],
            #[inline(always)]
            |index| step(self.0[index], index),
        ))
    }
}

macro_rules! operators_abreast {
    ($($operator:ident $method:ident),*) => {$(
        impl<R: Real, const N: usize> $operator for Abreast<R, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.map(#[inline(always)] |value, index| value.$method(other.0[index]))
            }
        }

        impl<R: Real, const N: usize> $operator<f64> for Abreast<R, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.map(#[inline(always)] |value, _| value.$method(other))
            }
        }
    )*};
}
operators_abreast!(Add add, Sub sub, Mul mul, Div div);

impl<R: Real, const N: usize> Real for Abreast<R, N> {
    #[inline(always)]
    fn splat_like(self, value: f64) -> Self {
        Self([self.0[0].splat_like(value); N])
    }

    #[inline(always)]
    fn if_above(self, other: Self, then: Self, otherwise: Self) -> Self {
        self.map(
            #[inline(always)]
            |value, index| value.if_above(other.0[index], then.0[index], otherwise.0[index]),
        )
    }

    #[inline(always)]
    fn square_root(self) -> Self {
        self.map(
            #[inline(always)]
            |value, _| value.square_root(),
        )
    }

    #[inline(always)]
    fn decompose(self) -> (Self, Self) {
        (
            self.map(
                #[inline(always)]
                |value, _| value.decompose().0,
            ),
            self.map(
                #[inline(always)]
                |value, _| value.decompose().1,
            ),
        )
    }

    #[inline(always)]
    fn power_of_two(self) -> Self {
        self.map(
            #[inline(always)]
            |value, _| value.power_of_two(),
        )
    }
}

/// Converts integers below 2^52, in two instructions that every CPU has.
#[inline(always)]
pub(crate) fn to_real<S: Simd>(numbers: u64x8<S>) -> f64x8<S> {
    (numbers | TWO_52.to_bits()).bitcast::<f64x8<S>>() - TWO_52
}

/// Converts integers from zero up to 2^52.
#[inline(always)]
pub(crate) fn to_integers<S: Simd>(numbers: f64x8<S>) -> u64x8<S> {
    (numbers + TWO_52).bitcast::<u64x8<S>>() & MANTISSA
}

/// Converts each lane from 32 bits to 64.
#[inline(always)]
pub(crate) fn widen<S: Simd>(narrow: u32x8<S>) -> u64x8<S> {
    let (low, high) = narrow.widen();
    low.combine(high)
}

/// Converts an integer from zero up to 2^52.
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

    #[test]
    fn the_exponential_matches_the_standard_one() {
        let mut rng = crate::support::rng::Rng::new(1);
        for _ in 0..10_000 {
            let x = rng.uniform().powi(3) * 700.0 * if rng.below(2) == 0 { 1.0 } else { -1.0 };
            assert!((x.portable_exp() / x.exp() - 1.0).abs() <= 5e-16, "{x}");
        }
        let limits = [0.0, f64::NEG_INFINITY, -800.0, 800.0];
        assert_eq!(limits.map(Real::portable_exp), [1.0, 0.0, 0.0, f64::INFINITY]);
        assert!(f64::NAN.portable_exp().is_nan());
    }
}
