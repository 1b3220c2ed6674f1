//! Arithmetic on a few numbers at once, written so that the compiler vectorises it.
//!
//! Every operation is correctly rounded and none is fused, so a lane holds the same bits whatever the
//! number of lanes and the CPU.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};

use fearless_simd::prelude::*;

use crate::cpu::can_shuffle;
use crate::real::Real;

/// `L` numbers, usually one for each of `L` features.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Lanes<const L: usize>(pub [f64; L]);

/// `std::array::from_fn`, but always inlined, so that it takes on the caller's CPU features.
#[inline(always)]
pub(crate) fn each<T: Copy + Default, const L: usize>(f: impl FnMut(usize) -> T) -> [T; L] {
    each_of(T::default(), f)
}

/// The same, for a type that has no default: `any` is overwritten.
#[inline(always)]
pub(crate) fn each_of<T: Copy, const L: usize>(any: T, mut f: impl FnMut(usize) -> T) -> [T; L] {
    let mut out = [any; L];
    let mut lane = 0;
    while lane < L {
        out[lane] = f(lane);
        lane += 1;
    }
    out
}

/// Writes the lanes that the mask picks to the front of `out`, which has room for all. Returns how many.
#[inline(always)]
pub(crate) fn keep<S: Simd, V: SimdBase<S>>(values: V, mask: V::Mask, out: &mut [V::Element]) -> usize {
    let (bits, out) = (mask.to_bitmask(), &mut out[..V::LEN]);
    if can_shuffle::<S>() {
        values.compress(mask).store_slice(out);
        return bits.count_ones() as usize;
    }
    (0..V::LEN).fold(0, |len, lane| {
        out[len % V::LEN] = values[lane];
        len + (bits >> lane & 1) as usize
    })
}

impl<const L: usize> Lanes<L> {
    pub const ZERO: Self = Self([0.0; L]);

    #[inline(always)]
    pub fn splat(x: f64) -> Self {
        Self([x; L])
    }

    /// The natural logarithm of each lane, by [`Real::portable_ln`].
    #[inline(always)]
    pub fn ln(self) -> Self {
        Self(each(|lane| self.0[lane].portable_ln()))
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
