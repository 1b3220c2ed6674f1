//! The sums that a histogram keeps for one bin, in as few bytes as the fit allows.
//!
//! A cell's lanes are the sums of the rows' Hessians and gradients, as integers, and then the number of rows.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, SimdIntElement, i32x4, i64x4, u64x8};

use crate::support::memory::zeros;

/// The integers in which sums are kept, with the floats of the same width in which splits are scored.
pub(super) trait Sum: SimdIntElement + Pod + Into<i64> + Send + Sync {
    type Float: SimdFloatElement + Into<f64>;
    type Ints<S: Simd>: SimdInt<S, Element = Self, Mask = Self::Masks<S>>;
    type Floats<S: Simd>: SimdFloat<S, Element = Self::Float, Mask = Self::Masks<S>>;
    type Masks<S: Simd>: SimdMask<S> + Select<Self::Floats<S>>;

    /// The sums of a tree's rows stay below 2 to this power.
    const SUM_BITS: i32;

    /// Keeps the low bits. Cumulative sums wrap around, and their differences are right all the same.
    fn wrap(value: i64) -> Self;

    fn float(value: f64) -> Self::Float;

    fn to_floats<S: Simd>(ints: Self::Ints<S>) -> Self::Floats<S>;

    /// Stores the Hessians and the gradients of eight rows, which are in two's complement.
    fn store_words<S: Simd>(hessians: u64x8<S>, gradients: u64x8<S>, out: &mut [[Self; 2]]);
}

impl Sum for i32 {
    type Float = f32;
    type Ints<S: Simd> = S::i32s;
    type Floats<S: Simd> = S::f32s;
    type Masks<S: Simd> = S::mask32s;
    const SUM_BITS: i32 = 31;

    #[inline(always)]
    fn wrap(value: i64) -> Self {
        value as Self
    }

    #[inline(always)]
    fn float(value: f64) -> f32 {
        value as f32
    }

    #[inline(always)]
    fn to_floats<S: Simd>(ints: S::i32s) -> S::f32s {
        ints.to_float()
    }

    #[inline(always)]
    fn store_words<S: Simd>(hessians: u64x8<S>, gradients: u64x8<S>, out: &mut [[Self; 2]]) {
        (gradients << 32 | hessians)
            .bitcast::<fearless_simd::i32x16<S>>()
            .store_slice(out.as_flattened_mut());
    }
}

impl Sum for i64 {
    type Float = f64;
    type Ints<S: Simd> = S::i64s;
    type Floats<S: Simd> = S::f64s;
    type Masks<S: Simd> = S::mask64s;
    /// Floats are turned into integers by adding 1.5 x 2^52, which works below 2^51.
    const SUM_BITS: i32 = 51;

    #[inline(always)]
    fn wrap(value: i64) -> Self {
        value
    }

    #[inline(always)]
    fn float(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn to_floats<S: Simd>(ints: S::i64s) -> S::f64s {
        ints.to_float()
    }

    #[inline(always)]
    fn store_words<S: Simd>(hessians: u64x8<S>, gradients: u64x8<S>, out: &mut [[Self; 2]]) {
        let (first, second) = hessians.interleave(gradients);
        let (low, high) = bytemuck::cast_slice_mut(out).split_at_mut(8);
        first.store_slice(low);
        second.store_slice(high);
    }
}

/// The sums of one bin.
pub(super) trait Cell: Pod + Send + Sync {
    type Sum: Sum;

    /// Whether the rows are counted in a lane of their own. If not, each row's Hessian is 1.
    const IS_COUNTED: bool;

    /// One row, from its Hessian and its gradient.
    fn of_row(word: [Self::Sum; 2]) -> Self;

    fn plus<S: Simd>(self, simd: S, other: Self) -> Self;
}

/// For rows whose Hessians are all 1. The two lanes are added as one integer: a count never carries into the next.
pub(super) type Plain = u64;

impl Cell for Plain {
    type Sum = i32;
    const IS_COUNTED: bool = false;

    #[inline(always)]
    fn of_row(word: [i32; 2]) -> Self {
        bytemuck::cast(word)
    }

    #[inline(always)]
    fn plus<S: Simd>(self, _: S, other: Self) -> Self {
        self.wrapping_add(other)
    }
}

/// For any other rows. The fourth lane is spare.
pub(super) type Counted = [i32; 4];

impl Cell for Counted {
    type Sum = i32;
    const IS_COUNTED: bool = true;

    #[inline(always)]
    fn of_row([hessian, gradient]: [i32; 2]) -> Self {
        [hessian, gradient, 1, 0]
    }

    #[inline(always)]
    fn plus<S: Simd>(self, simd: S, other: Self) -> Self {
        (i32x4::load_array(simd, self) + i32x4::load_array(simd, other)).to_array()
    }
}

/// For rows that 32 bits would not tell from zero.
pub(super) type Wide = [i64; 4];

impl Cell for Wide {
    type Sum = i64;
    const IS_COUNTED: bool = true;

    #[inline(always)]
    fn of_row([hessian, gradient]: [i64; 2]) -> Self {
        [hessian, gradient, 1, 0]
    }

    #[inline(always)]
    fn plus<S: Simd>(self, simd: S, other: Self) -> Self {
        (i64x4::load_array(simd, self) + i64x4::load_array(simd, other)).to_array()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A buffer that starts on a cache line, so that no vector in it straddles two.
pub(super) struct Aligned<T> {
    lines: Vec<CacheLine>,
    item: std::marker::PhantomData<T>,
}

impl<T: Pod> Aligned<T> {
    /// At least this many zeros.
    pub fn zeros(len: usize) -> Self {
        Self {
            lines: zeros((len * size_of::<T>()).div_ceil(size_of::<CacheLine>())),
            item: std::marker::PhantomData,
        }
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.lines)
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }
}
