//! Finds, for each condition, the rows of a tile that go left.
//!
//! A column with few thresholds is compared with each of them, a vector of rows at a time. In any other, a binary
//! search finds the first threshold at which each row goes left. The row then goes left at all the later ones too, so a
//! running union completes the sets.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::conditions::{Conditions, search};
use super::row_set::{RowSet, WORD_ROWS};
use super::window::{Spread, Window};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::memory::{CollectFallibly, zeros};

/// Searching for a value costs as much as comparing this many vectors.
pub(super) const VECTORS_PER_SEARCH: usize = 16;
/// This many searches go in step, so that they wait for their reads together. More would not fit in the registers.
const SEARCHES: usize = 8;

/// The answers of one tile of rows to some [`Conditions`].
pub(super) struct Answers<'a, T> {
    conditions: &'a Conditions,
    /// For each threshold, the highest value of the rows' type that goes left.
    limits: Vec<T>,
    /// Made when sparse rows are first met.
    spread: Option<Spread<T>>,
    /// For each column, the rows in which it is not missing.
    present: Vec<RowSet>,
    /// For each condition, the rows that go left. The bits beyond the tile's last row mean nothing.
    pub left: Vec<RowSet>,
}

impl<'a, T: Float> Answers<'a, T> {
    pub fn new(conditions: &'a Conditions) -> Self {
        Self {
            conditions,
            limits: conditions.thresholds.iter().map(|&threshold| T::at_most(threshold)).collect_fallibly(),
            spread: None,
            present: zeros(conditions.columns.len()),
            left: zeros(conditions.len()),
        }
    }

    /// Answers every condition for these rows, of which there are at most a tile's.
    pub fn load(&mut self, cpu: Cpu, matrix: Matrix<T>, rows: Range<usize>) {
        let columns = &self.conditions.columns;
        vectorised!(cpu, self.left[..self.limits.len()].fill(RowSet::NONE));
        // A word's rows stay in the cache while all their columns are read.
        let words =
            rows.clone().step_by(WORD_ROWS).map(|start| start..rows.end.min(start + WORD_ROWS)).enumerate();
        match matrix {
            Matrix::Dense(dense) => {
                let mut window = Window::new(dense);
                for (word, rows) in words {
                    window.move_to(rows);
                    vectorised!(cpu, simd => for (index, column) in columns.iter().enumerate() {
                        self.mark(simd, index, word, window.column(simd, column.feature));
                    });
                }
            }
            Matrix::Sparse(sparse) => {
                let features = columns.iter().map(|column| column.feature);
                let mut spread =
                    self.spread.take().unwrap_or_else(|| Spread::new(features, matrix.shape()[1]));
                for (word, rows) in words {
                    spread.load(sparse, rows);
                    vectorised!(cpu, simd => for (index, column) in columns.iter().enumerate() {
                        self.mark(simd, index, word, spread.column(column.feature));
                    });
                }
                self.spread = Some(spread);
            }
        }
        vectorised!(cpu, self.complete());
    }

    /// For one column and one word of rows: notes the missing values, and puts each other value in the set of at least
    /// the first threshold at which it goes left.
    #[inline(always)]
    fn mark<S: Simd>(&mut self, simd: S, column: usize, word: usize, values: &[T; WORD_ROWS]) {
        let thresholds = &self.conditions.columns[column].thresholds;
        let limits = &self.limits[thresholds.clone()];
        let left = &mut self.left[thresholds.clone()];
        compare(simd, values, T::at_most(f64::INFINITY), &mut self.present[column].0[word]);
        if limits.len() <= VECTORS_PER_SEARCH * T::Native::<S>::LEN {
            for (left, &limit) in left.iter_mut().zip(limits) {
                compare(simd, values, limit, &mut left.0[word]);
            }
        } else {
            mark_by_search(values, limits, word, left);
        }
    }

    /// Carries the marks on to the later thresholds, sends the missing values their way, and answers the sets.
    #[inline(always)]
    fn complete(&mut self) {
        let (by_threshold, by_set) = self.left.split_at_mut(self.limits.len());
        for (column, &present) in self.conditions.columns.iter().zip(&self.present) {
            let missing_left = &self.conditions.missing_left[column.thresholds.clone()];
            let mut passed = RowSet::NONE;
            for (left, &missing_left) in by_threshold[column.thresholds.clone()].iter_mut().zip(missing_left)
            {
                passed = passed | *left;
                let every_row = RowSet([u64::from(missing_left).wrapping_neg(); _]);
                *left = passed & present | every_row & !present;
            }
        }
        for (left, ends) in by_set.iter_mut().zip(&self.conditions.sets) {
            let mut inside = RowSet::NONE;
            for &end in ends {
                inside = inside ^ by_threshold[end as usize];
            }
            *left = inside;
        }
    }
}

/// Writes to `word` a bit for each value that is at most `limit`.
#[inline(always)]
fn compare<S: Simd, T: Float>(simd: S, values: &[T; WORD_ROWS], limit: T, word: &mut u64) {
    let lanes = T::Native::<S>::LEN;
    let limit = T::Native::<S>::splat(simd, limit);
    // Writing a word in quarters saves the shifts that would join them.
    let quarters: &mut [u16; 4] = bytemuck::cast_mut(word);
    for (index, quarter) in quarters.iter_mut().enumerate() {
        let mut bits = 0;
        for vector in 0..16 / lanes {
            let values = T::Native::<S>::from_slice(simd, &values[16 * index + vector * lanes..][..lanes]);
            bits |= values.simd_le(limit).to_bitmask() << (vector * lanes);
        }
        *quarter = bits as u16;
    }
}

/// Sets each value's bit in one word of the set of the first limit that it does not exceed.
// Outside the caller's instruction set, the compiler cannot turn the reads into gathers, which are slower.
#[inline(never)]
fn mark_by_search<T: Float>(values: &[T; WORD_ROWS], limits: &[T], word: usize, left: &mut [RowSet]) {
    // The searches all come first, so that their reads do not wait for the writes below.
    let mut places = [[0; SEARCHES]; WORD_ROWS / SEARCHES];
    for (index, places) in places.iter_mut().enumerate() {
        *places = search(limits, values.as_chunks().0[index]);
    }
    let mut bit = 1u64;
    for &places in &places {
        for &place in &places {
            if let Some(left) = left.get_mut(place) {
                left.0[word] |= bit;
            }
            bit <<= 1;
        }
    }
}
