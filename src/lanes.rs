//! Arithmetic on a few numbers at once, written so that the compiler vectorises it.
//!
//! Every operation is correctly rounded and none is fused, so a lane holds the same bits whatever the
//! number of lanes and the CPU.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};

/// `L` numbers, usually one for each of `L` features.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Lanes<const L: usize>(pub [f64; L]);

/// `std::array::from_fn`, but always inlined, so that it takes on the caller's CPU features.
#[inline(always)]
pub(crate) fn each<T: Copy + Default, const L: usize>(mut f: impl FnMut(usize) -> T) -> [T; L] {
    let mut out = [T::default(); L];
    let mut lane = 0;
    while lane < L {
        out[lane] = f(lane);
        lane += 1;
    }
    out
}

/// The nearest whole number, for magnitudes below 2^51.
#[inline(always)]
pub(crate) fn whole(x: f64) -> f64 {
    const SHIFT: f64 = (3u64 << 51) as f64;
    (x + SHIFT) - SHIFT
}

/// The larger number, or `b` if either is NaN: one instruction, unlike `f64::max`.
#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The smaller number, or `b` if either is NaN.
#[inline(always)]
pub(crate) fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

impl<const L: usize> Lanes<L> {
    pub const ZERO: Self = Self([0.0; L]);

    #[inline(always)]
    pub fn splat(x: f64) -> Self {
        Self([x; L])
    }

    #[inline(always)]
    pub fn map(self, f: impl Fn(f64) -> f64) -> Self {
        Self(each(|lane| f(self.0[lane])))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        Self(each(|lane| f(self.0[lane], other.0[lane])))
    }

    /// The natural logarithm of positive normal numbers, to about 1e-16; finite at zero, so `x * x.ln()` is 0.
    #[inline(always)]
    pub fn ln(self) -> Self {
        // x = m 2^e with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh(s) for s = (m - 1) / (m + 1).
        const ROOT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
        const TWO_52: f64 = (1u64 << 52) as f64;
        let bits: [u64; L] = each(|lane| self.0[lane].to_bits().wrapping_add(1f64.to_bits() - ROOT_HALF));
        let exponent =
            Self(each(|lane| f64::from_bits(TWO_52.to_bits() | bits[lane] >> 52))) - (TWO_52 + 1023.0);
        let m = Self(each(|lane| f64::from_bits((bits[lane] & ((1 << 52) - 1)) + ROOT_HALF)));
        let s = (m - 1.0) / (m + 1.0);
        let (s2, s4) = (s * s, (s * s) * (s * s));
        let even = (((s4 * (2.0 / 17.0) + 2.0 / 13.0) * s4 + 2.0 / 9.0) * s4 + 2.0 / 5.0) * s4 + 2.0;
        let odd = (((s4 * (2.0 / 19.0) + 2.0 / 15.0) * s4 + 2.0 / 11.0) * s4 + 2.0 / 7.0) * s4 + 2.0 / 3.0;
        exponent * std::f64::consts::LN_2 + s * (even + odd * s2)
    }
}

macro_rules! operator {
    ($($name:ident $method:ident $op:tt),*) => {$(
        impl<const L: usize> $name for Lanes<L> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(each(|lane| self.0[lane] $op other.0[lane]))
            }
        }
        impl<const L: usize> $name<f64> for Lanes<L> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self $op Self::splat(other)
            }
        }
    )*};
}
operator!(Add add +, Sub sub -, Mul mul *, Div div /);

impl<const L: usize> Default for Lanes<L> {
    fn default() -> Self {
        Self::ZERO
    }
}

impl<const L: usize> AddAssign for Lanes<L> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[cfg(test)]
mod tests {
    use super::Lanes;

    #[test]
    fn the_logarithm_matches_the_standard_one() {
        let mut rng = crate::Rng::new(1);
        for _ in 0..10_000 {
            let x = (rng.uniform() * 80.0 - 40.0).exp();
            assert!((Lanes([x]).ln().0[0] - x.ln()).abs() <= 1e-15 * x.ln().abs().max(0.1), "{x}");
        }
        assert_eq!((Lanes([0.0, 1.0]) * Lanes([0.0, 1.0]).ln()).0, [0.0, 0.0]);
    }
}
