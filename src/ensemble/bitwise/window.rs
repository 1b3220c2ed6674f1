//! Reads the columns of 64 rows of a dense matrix, in increasing order.
//!
//! In a matrix that is stored by row, that means transposing. One vector from each of several rows makes a square, which
//! a few shuffles turn into one vector for each of several columns.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::row_set::WORD_ROWS;
use crate::data::{Dense, Float};
use crate::support::lanes::{MAX_FLOAT_LANES, transpose};
use crate::support::memory::prefetch;

/// Some neighbouring columns of some rows.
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
                    // The CPU does not foresee reads in so many rows, so the next rows are asked for now.
                    let next = cells.as_ptr().wrapping_add(WORD_ROWS * stride);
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
