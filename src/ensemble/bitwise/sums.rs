//! Adds leaves' values to the sums of a tile's rows, in one channel.

use super::leaves::{Leaves, MAX_LEAVES};
use super::row_set::{WORD_ROWS, WORDS};
use crate::support::cpu::Cpu;
use crate::support::lanes::each;

/// A tree's values in one channel, by leaf.
pub(super) type Values = [f64; MAX_LEAVES];

/// The sum of row `64 w + 8 b + k` is at `[k][b][w]`. So a vector of sums takes one byte from each word of a vector of
/// [`Leaves`].
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Sums([[[f64; WORDS]; 8]; 8]);

impl Sums {
    #[inline(always)]
    fn at(&mut self, row: usize) -> &mut f64 {
        &mut self.0[row % 8][row / 8 % 8][row / WORD_ROWS % WORDS]
    }

    /// Exchanges the first rows' sums with every `stride`th of `others`.
    pub fn swap(&mut self, others: &mut [f64], stride: usize) {
        let mut row = 0;
        while let Some(other) = others.get_mut(row * stride) {
            std::mem::swap(self.at(row), other);
            row += 1;
        }
    }

    /// Adds some trees in order, to at least the first `n_rows`. No tree has more than `max_leaves`.
    pub fn add(&mut self, cpu: Cpu, leaves: &[Leaves], values: &[&Values], max_leaves: usize, n_rows: usize) {
        match cpu.0 {
            #[cfg(target_arch = "x86_64")]
            crate::support::cpu::Token::Avx512(simd) if max_leaves <= 32 => {
                add_by_permutes(simd, self, leaves, values)
            }
            _ => self.add_one_by_one(leaves, values, n_rows.div_ceil(WORD_ROWS).min(WORDS)),
        }
    }

    #[inline(never)]
    fn add_one_by_one(&mut self, leaves: &[Leaves], values: &[&Values], n_words: usize) {
        for (bit, sums) in self.0.iter_mut().enumerate() {
            #[expect(clippy::needless_range_loop, reason = "the index is the inner one")]
            for word in 0..n_words.min(WORDS) {
                let mut totals: [f64; 8] = each(|byte| sums[byte][word]);
                for tree in 0..leaves.len().min(values.len()) {
                    let leaves = &leaves[tree].0[bit][word];
                    totals = each(|byte| totals[byte] + values[tree][usize::from(leaves[byte])]);
                }
                for byte in 0..8 {
                    sums[byte][word] = totals[byte];
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// Holds a tree's 32 values in four registers, and looks up eight rows at once. The SIMD library permutes only
    /// bytes.
    fn add_by_permutes(simd: Avx512, sums: &mut Sums, leaves: &[Leaves], values: &[&Values]) {
        use std::arch::x86_64::*;

        use fearless_simd::prelude::*;
        use fearless_simd::{f64x8, u8x64};

        use crate::support::lanes::each_of;

        let load = |numbers: &[f64]| __m512d::from(f64x8::from_slice(simd, numbers));
        for (bit, sums) in sums.0.iter_mut().enumerate() {
            let mut totals: [__m512d; 8] = each_of(_mm512_setzero_pd(), |byte| load(&sums[byte]));
            for tree in 0..leaves.len().min(values.len()) {
                let quarter = |index: usize| load(&values[tree][8 * index..][..8]);
                let mut words = __m512i::from(u8x64::from_slice(simd, leaves[tree].0[bit].as_flattened()));
                for total in &mut totals {
                    // A permute reads the lowest four bits of each word, and the fifth chooses between two permutes.
                    let low = _mm512_permutex2var_pd(quarter(0), words, quarter(1));
                    let high = _mm512_permutex2var_pd(quarter(2), words, quarter(3));
                    let is_high = _mm512_test_epi64_mask(words, _mm512_set1_epi64(16));
                    *total = _mm512_add_pd(*total, _mm512_mask_blend_pd(is_high, low, high));
                    words = _mm512_srli_epi64::<8>(words);
                }
            }
            for (byte, sums) in sums.iter_mut().enumerate() {
                *sums = f64x8::simd_from(simd, totals[byte]).to_array();
            }
        }
    }
);
