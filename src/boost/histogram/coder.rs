//! Finds the bins of a numeric column's values.

use fearless_simd::prelude::*;

use crate::data::{Float, Ranker};
use crate::support::cpu::baseline;
use crate::support::memory::CollectFallibly;

/// A value is compared with this many edges at once: first with every sixteenth, and then with those between two.
const FAN_OUT: usize = 16;
/// Up to this many edges, it is quicker to compare each edge with a vector of values.
const MAX_PLAIN_EDGES: usize = 6;

/// Codes the column that was last ranked, which needs no search for each cell.
pub(super) fn code_ranks(ranker: &Ranker, edges: &[f64], codes: &mut [u8]) {
    let mut bin = 0;
    let code = |&value: &f64| {
        bin += usize::from(edges.get(bin).is_some_and(|&edge| value > edge));
        (if value.is_nan() { edges.len() + 1 } else { bin }) as u8
    };
    let code_of_rank = ranker.values.iter().map(code).collect_fallibly();
    codes.iter_mut().zip(&ranker.ranks).for_each(|(code, &rank)| *code = code_of_rank[rank as usize]);
}

/// Finds the codes of any values, without branches.
pub(super) struct Coder<T> {
    /// The edges, and then infinity, which no value is above.
    edges: [[T; FAN_OUT]; FAN_OUT],
    /// The last of each run of those.
    landmarks: [T; FAN_OUT],
    n_edges: usize,
}

impl<T: Float> Coder<T> {
    pub fn new(edges: &[f64]) -> Self {
        let mut padded = [[T::at_most(f64::INFINITY); FAN_OUT]; FAN_OUT];
        padded
            .as_flattened_mut()
            .iter_mut()
            .zip(edges)
            .for_each(|(padded, &edge)| *padded = T::at_most(edge));
        Self { edges: padded, landmarks: padded.map(|run| run[FAN_OUT - 1]), n_edges: edges.len() }
    }

    pub fn code(&self, value: T) -> u8 {
        self.or_missing(value, self.bin(baseline(), value))
    }

    #[inline(always)]
    pub fn code_all<S: Simd>(&self, simd: S, values: &[T], codes: &mut [u8]) {
        let codes = &mut codes[..values.len()];
        if self.n_edges <= MAX_PLAIN_EDGES {
            codes.fill(0);
            for &edge in &self.edges[0][..self.n_edges] {
                codes.iter_mut().zip(values).for_each(|(code, &value)| *code += u8::from(value > edge));
            }
        } else {
            for (code, &value) in codes.iter_mut().zip(values) {
                *code = self.bin(simd, value);
            }
        }
        codes.iter_mut().zip(values).for_each(|(code, &value)| *code = self.or_missing(value, *code));
    }

    #[inline(always)]
    fn or_missing(&self, value: T, bin: u8) -> u8 {
        if value.partial_cmp(&value).is_none() { self.n_edges as u8 + 1 } else { bin }
    }

    #[inline(always)]
    fn bin<S: Simd>(&self, simd: S, value: T) -> u8 {
        let run = count_below(simd, &self.landmarks, value) % FAN_OUT;
        (run * FAN_OUT + count_below(simd, &self.edges[run], value)) as u8
    }
}

/// How many of some rising edges a value is above.
#[inline(always)]
fn count_below<S: Simd, T: Float>(simd: S, edges: &[T; FAN_OUT], value: T) -> usize {
    let lanes = T::Native::<S>::LEN;
    let mut are_below = 0;
    for start in (0..FAN_OUT).step_by(lanes) {
        are_below |=
            T::Native::<S>::from_slice(simd, &edges[start..][..lanes]).simd_lt(value).to_bitmask() << start;
    }
    are_below.trailing_ones() as usize
}
