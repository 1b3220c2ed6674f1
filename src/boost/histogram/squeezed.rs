//! Adds up a few thousand rows at a time in cells of half the size, which takes a quarter less time.
//!
//! A [`Counted`] cell must hold the sums of all the rows. A batch of a large table has only a small part of those, so its
//! three sums often fit in one 64-bit word. Nothing is rounded: a batch that does not fit is added in the usual way.
//!
//! ```text
//! | gradient: 26 bits, signed | Hessian: 26 bits | rows: 12 bits |
//! ```

use fearless_simd::prelude::*;
use fearless_simd::{i32x16, i64x8, u64x8};

use super::cell::{Counted, Plain};

const ROW_BITS: u32 = 12;
const SUM_BITS: u32 = 26;
const LANES: usize = 8;
/// The most rows that one word can count, in whole vectors.
pub(super) const MAX_ROWS: usize = (1 << ROW_BITS) - LANES;
/// The sums are checked after each this many rows.
const STEP_ROWS: usize = 128;

/// How many of the first rows can be squeezed together, from their Hessians and gradients. It is a multiple of 8.
#[inline(always)]
pub(super) fn count_fitting<S: Simd>(simd: S, words: &[[i32; 2]]) -> usize {
    // The sums of the Hessians, of the positive gradients and of the negative ones. No cell's can be beyond them.
    let mut sums = [0i64; 3];
    let mut n_fitting = 0;
    for step in words[..words.len().min(MAX_ROWS) / LANES * LANES].chunks(STEP_ROWS) {
        let mut positive = i32x16::splat(simd, 0);
        let mut all = positive;
        for vector in step.as_flattened().as_chunks().0 {
            let vector = i32x16::load_array_ref(simd, vector);
            positive += vector.max(0);
            all += vector;
        }
        let (hessians, positive) = positive.split().0.deinterleave(positive.split().1);
        let negative = positive - all.split().0.unzip_high(all.split().1);
        sums[0] += i64::from(hessians.reduce_sum());
        sums[1] += i64::from(positive.reduce_sum());
        sums[2] += i64::from(negative.reduce_sum());
        if sums[0] >= 1 << SUM_BITS || sums[1].max(sums[2]) >= 1 << (SUM_BITS - 1) {
            break;
        }
        n_fitting += step.len();
    }
    n_fitting
}

/// Turns each row's Hessian and gradient into a squeezed cell of that one row.
#[inline(always)]
pub(super) fn squeeze<S: Simd>(simd: S, words: &mut [[i32; 2]]) {
    for vector in words.as_flattened_mut().as_chunks_mut().0 {
        let word = i32x16::load_array_ref(simd, vector).bitcast::<u64x8<S>>();
        let squeezed = word >> 32 << (ROW_BITS + SUM_BITS) | (word & u64::from(u32::MAX)) << ROW_BITS | 1;
        squeezed.bitcast::<i32x16<S>>().store_array(vector);
    }
}

/// Adds squeezed cells to the usual ones, and clears them.
#[inline(always)]
pub(super) fn release<S: Simd>(simd: S, squeezed: &mut [Plain], cells: &mut [Counted]) {
    let cells = cells.as_flattened_mut().as_chunks_mut().0.as_chunks_mut::<2>().0;
    for (squeezed, cells) in squeezed.as_chunks_mut::<LANES>().0.iter_mut().zip(cells) {
        let word = u64x8::load_array(simd, std::mem::take(squeezed));
        let gradients = (word.bitcast::<i64x8<S>>() >> (ROW_BITS + SUM_BITS)).bitcast::<u64x8<S>>();
        let hessians = word >> ROW_BITS & ((1 << SUM_BITS) - 1);
        let (first, second) = (gradients << 32 | hessians).interleave(word & ((1 << ROW_BITS) - 1));
        for (cells, more) in cells.iter_mut().zip([first, second]) {
            (i32x16::load_array_ref(simd, cells) + more.bitcast::<i32x16<S>>()).store_array(cells);
        }
    }
}
