//! Reads the columns of 64 rows of a matrix.
//!
//! In a dense matrix that is stored by row, that means transposing. One vector from each of several rows makes a
//! square, which a few shuffles turn into one vector for each of several columns.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::row_set::WORD_ROWS;
use crate::data::{Compressed, Dense, Float};
use crate::support::lanes::{MAX_FLOAT_LANES, transpose};
use crate::support::memory::{prefetch, zeros};

/// With rows up to this long, the cache has room for the next rows while these are read.
const SHORT_ROW_BYTES: usize = 4096;
/// In longer rows, what lies this far on in the same rows is fetched instead.
const AHEAD_BYTES: usize = 256;

/// Some neighbouring columns of some dense rows. It is fastest if columns are asked for in increasing order.
#[repr(C, align(64))]
pub(super) struct Window<'a, T> {
    /// By column and row. The cells beyond the last row mean nothing.
    cells: [[T; WORD_ROWS]; MAX_FLOAT_LANES],
    columns: Range<usize>,
    rows: Range<usize>,
    matrix: Dense<'a, T>,
}

impl<'a, T: Float> Window<'a, T> {
    #[inline(always)]
    pub fn new(matrix: Dense<'a, T>) -> Self {
        Self { cells: [[T::default(); _]; _], columns: 0..0, rows: 0..0, matrix }
    }

    /// Moves to at most [`WORD_ROWS`] other rows.
    #[inline(always)]
    pub fn move_to(&mut self, rows: Range<usize>) {
        self.rows = rows;
        self.columns = 0..0;
    }

    /// The rows' values in one column.
    #[inline(always)]
    pub fn column<S: Simd>(&mut self, simd: S, column: usize) -> &[T; WORD_ROWS] {
        if !self.columns.contains(&column) {
            let lanes = T::Native::<S>::LEN;
            match self.matrix.strip(self.rows.start..self.rows.start + WORD_ROWS, column..column + lanes) {
                Some((cells, stride)) => {
                    self.transpose(simd, cells, stride);
                    // The CPU does not foresee reads in so many rows, so later cells are asked for now.
                    let is_short = stride * size_of::<T>() <= SHORT_ROW_BYTES;
                    let ahead = if is_short { WORD_ROWS * stride } else { AHEAD_BYTES / size_of::<T>() };
                    let next = cells.as_ptr().wrapping_add(ahead);
                    (0..WORD_ROWS).for_each(|row| prefetch(next.wrapping_add(row * stride)));
                    self.columns = column..column + lanes;
                }
                None => {
                    self.matrix.copy_column(column, self.rows.clone(), &mut self.cells[0]);
                    self.columns = column..column + 1;
                }
            }
        }
        &self.cells[column - self.columns.start]
    }

    /// Loads a vector's worth of columns from rows that start `stride` apart in `cells`.
    #[inline(always)]
    fn transpose<S: Simd>(&mut self, simd: S, cells: &[T], stride: usize) {
        let lanes = T::Native::<S>::LEN;
        for square_index in 0..WORD_ROWS / lanes {
            let first_row = square_index * lanes;
            let mut square = [T::Native::<S>::splat(simd, T::default()); MAX_FLOAT_LANES];
            for row in 0..lanes {
                square[row] = T::Native::<S>::from_slice(simd, &cells[(first_row + row) * stride..][..lanes]);
            }
            transpose(&mut square);
            for (column, cells) in self.cells[..lanes].iter_mut().enumerate() {
                square[column].store_slice(&mut cells[first_row..][..lanes]);
            }
        }
    }
}

/// Some columns of some sparse rows, with their zeros filled in.
pub(super) struct Spread<T> {
    /// For each feature, its index in `cells`. Those that are not wanted all have 0.
    slots: Vec<u32>,
    cells: Vec<[T; WORD_ROWS]>,
}

impl<T: Float> Spread<T> {
    pub fn new(wanted: impl ExactSizeIterator<Item = usize>, n_features: usize) -> Self {
        let mut spread = Self { slots: zeros(n_features), cells: zeros(1 + wanted.len()) };
        wanted.zip(1..).for_each(|(feature, slot)| spread.slots[feature] = slot);
        spread
    }

    /// Holds at most [`WORD_ROWS`] other rows.
    pub fn load(&mut self, matrix: Compressed<T>, rows: Range<usize>) {
        self.cells.as_flattened_mut().fill(T::default());
        for (position, row) in (0..WORD_ROWS).zip(rows) {
            let (features, values) = matrix.line(row);
            for (&feature, &value) in features.iter().zip(values) {
                self.cells[self.slots[feature as usize] as usize][position] = value;
            }
        }
    }

    /// The rows' values of a wanted feature.
    #[inline(always)]
    pub fn column(&self, feature: usize) -> &[T; WORD_ROWS] {
        &self.cells[self.slots[feature] as usize]
    }
}
