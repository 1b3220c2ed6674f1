//! Borrowed tables of numbers. NaN is a missing value, and a category's level is its code, an integer from 0.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, ensure};
use crate::support::lanes::{MAX_FLOAT_LANES, native_lanes, transpose};
use crate::support::memory::prefetch;

/// A strided copy takes this many columns of all its rows before moving on, so that neighbouring rows find their
/// cache lines still loaded. More columns would evict those lines; fewer would make the writes short.
const TILE_COLUMNS: usize = 64;
/// The rows of a tile that is transposed: one cache line of `f32`.
const TILE_ROWS: usize = 16;

/// `f32` or `f64`.
pub trait Float:
    Copy + Default + PartialOrd + Into<f64> + Send + Sync + bytemuck::Pod + sealed::Sealed
{
    /// A missing value.
    const NAN: Self;
}

mod sealed {
    use fearless_simd::prelude::*;
    use fearless_simd::{f32x8, f64x8};

    pub trait Sealed: fearless_simd::SimdFloatElement {
        /// The highest number of this type that is at most `limit`.
        fn at_most(limit: f64) -> Self;

        fn widen<S: Simd>(simd: S, values: [Self; 8]) -> f64x8<S>;
    }

    impl Sealed for f32 {
        #[inline(always)]
        fn widen<S: Simd>(simd: S, values: [Self; 8]) -> f64x8<S> {
            let (low, high) = f32x8::load_array(simd, values).widen();
            low.combine(high)
        }

        fn at_most(limit: f64) -> Self {
            if f64::from(limit as Self) > limit { (limit as Self).next_down() } else { limit as Self }
        }
    }

    impl Sealed for f64 {
        #[inline(always)]
        fn widen<S: Simd>(simd: S, values: [Self; 8]) -> f64x8<S> {
            f64x8::load_array(simd, values)
        }

        fn at_most(limit: f64) -> Self {
            limit
        }
    }
}

impl Float for f32 {
    const NAN: Self = f32::NAN;
}

impl Float for f64 {
    const NAN: Self = f64::NAN;
}

/// Rows of features, in any of the forms that fitting and prediction read in place.
#[derive(Debug, Clone, Copy)]
pub enum Matrix<'a, T> {
    /// Every cell is stored.
    Dense(Dense<'a, T>),
    /// Cells that are not stored are zero. Fitting takes it by column, and prediction by row.
    Sparse(Compressed<'a, T>),
}

impl<'a, T: Float> Matrix<'a, T> {
    /// A dense matrix whose rows follow one another in `cells`.
    pub fn from_rows(cells: &'a [T], n_columns: usize) -> Result<Self> {
        ensure!(
            n_columns > 0 && cells.len().is_multiple_of(n_columns),
            Data,
            "{} cells do not make whole rows of {n_columns}",
            cells.len()
        );
        Dense::new(cells, 0, [cells.len() / n_columns, n_columns], [n_columns as isize, 1]).map(Self::Dense)
    }

    /// One cell.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Dense(dense) => dense.get(row, column).into(),
            Self::Sparse(sparse) => {
                let (line, index) = if sparse.by_row { (row, column) } else { (column, row) };
                let (indices, values) = sparse.line(line);
                indices.binary_search(&(index as u32)).map_or(0.0, |entry| values[entry].into())
            }
        }
    }

    /// A view of some of the rows. A sparse matrix must be compressed by row.
    pub(crate) fn row_range(&self, rows: Range<usize>) -> Self {
        let shape = [rows.len(), self.shape()[1]];
        match *self {
            Self::Dense(dense) => Self::Dense(Dense { origin: dense.offset(rows.start, 0), shape, ..dense }),
            Self::Sparse(sparse) => {
                Self::Sparse(Compressed { shape, starts: &sparse.starts[rows.start..=rows.end], ..sparse })
            }
        }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Dense(dense) => dense.shape,
            Self::Sparse(sparse) => sparse.shape,
        }
    }
}

/// A view of a dense matrix, with any strides.
#[derive(Debug, Clone, Copy)]
pub struct Dense<'a, T> {
    cells: &'a [T],
    origin: usize,
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a, T: Float> Dense<'a, T> {
    /// The matrix whose cell `(i, j)` is `cells[origin + i * strides[0] + j * strides[1]]`.
    pub fn new(cells: &'a [T], origin: usize, shape: [usize; 2], strides: [isize; 2]) -> Result<Self> {
        // The offset of the last cell along each axis, which is negative if the axis runs backwards.
        let extent = [0, 1].map(|axis| (shape[axis] as i128 - 1) * strides[axis] as i128);
        let first = origin as i128 + extent[0].min(0) + extent[1].min(0);
        let last = origin as i128 + extent[0].max(0) + extent[1].max(0);
        ensure!(
            shape.contains(&0) || (first >= 0 && last < cells.len() as i128),
            Data,
            "the matrix's strides reach outside its cells"
        );
        Ok(Self { cells, origin, shape, strides })
    }

    #[inline(always)]
    fn offset(&self, row: usize, column: usize) -> usize {
        self.origin.wrapping_add_signed(row as isize * self.strides[0] + column as isize * self.strides[1])
    }

    #[inline(always)]
    fn get(&self, row: usize, column: usize) -> T {
        self.cells[self.offset(row, column)]
    }

    pub(crate) fn transposed(&self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..*self }
    }

    /// The memory from the first of these cells to the last, and the distance between rows in it, if each row's cells
    /// are neighbours. Columns beyond the matrix's last stand for whatever follows it.
    #[inline(always)]
    pub(crate) fn strip(&self, rows: Range<usize>, columns: Range<usize>) -> Option<(&'a [T], usize)> {
        let stride = usize::try_from(self.strides[0]).ok().filter(|_| self.strides[1] == 1)?;
        let cells = self.offset(rows.start, columns.start)..self.offset(rows.end - 1, columns.end);
        Some((self.cells.get(cells)?, stride))
    }

    /// Copies these rows of one column to the start of `out`.
    #[inline(never)]
    pub(crate) fn copy_column(&self, column: usize, rows: Range<usize>, out: &mut [T]) {
        let out = &mut out[..rows.len()];
        if self.strides[0] == 1 {
            out.copy_from_slice(&self.cells[self.offset(rows.start, column)..][..rows.len()]);
        } else {
            out.iter_mut().zip(rows).for_each(|(cell, row)| *cell = self.get(row, column));
        }
    }

    /// Copies the cells of some rows in some columns into `out`, one column after another.
    pub(crate) fn copy_columns(&self, rows: &[u32], columns: Range<usize>, out: &mut [T]) {
        vectorised!(Cpu::default(), simd => {
            let lanes = native_lanes::<_, T>(simd);
            for (first, out) in columns.clone().step_by(lanes).zip(out.chunks_mut(lanes * rows.len())) {
                self.copy_strip(simd, rows, first..columns.end.min(first + lanes), out);
            }
        });
    }

    /// The same for at most a vector's worth of columns.
    #[inline(always)]
    fn copy_strip<S: Simd>(&self, simd: S, rows: &[u32], columns: Range<usize>, out: &mut [T]) {
        let lanes = T::Native::<S>::LEN;
        let mut n_copied = 0;
        if self.strides[1] == 1 && columns.len() > 1 {
            // A vector from each of several rows makes a square, unless the last would reach past the cells.
            let start = |row: u32| self.offset(row as usize, columns.start);
            let is_whole = |tile: &&[u32]| tile.iter().all(|&row| start(row) + lanes <= self.cells.len());
            for tile in rows.chunks_exact(lanes).take_while(is_whole) {
                let mut square = [T::Native::<S>::splat(simd, T::default()); MAX_FLOAT_LANES];
                for index in 0..lanes {
                    square[index] =
                        T::Native::<S>::from_slice(simd, &self.cells[start(tile[index])..][..lanes]);
                    if let Some(&later) = rows.get(n_copied + index + 2 * lanes) {
                        prefetch(self.cells.as_ptr().wrapping_add(start(later) + lanes - 1));
                        prefetch(self.cells.as_ptr().wrapping_add(start(later)));
                    }
                }
                transpose(&mut square);
                for (index, column) in square[..columns.len()].iter().enumerate() {
                    column.store_slice(&mut out[index * rows.len() + n_copied..][..lanes]);
                }
                n_copied += lanes;
            }
        }
        for (column, out) in columns.zip(out.chunks_exact_mut(rows.len())) {
            out.iter_mut()
                .zip(rows)
                .skip(n_copied)
                .for_each(|(cell, &row)| *cell = self.get(row as usize, column));
        }
    }

    /// Copies whole rows into `out`, where they start `stride` cells apart.
    #[inline(always)]
    pub(crate) fn copy_rows(&self, rows: Range<usize>, out: &mut [T], stride: usize) {
        let [row_stride, column_stride] = self.strides;
        if column_stride == 1 {
            let width = self.shape[1];
            for (row, out) in rows.zip(out.chunks_mut(stride)) {
                out[..width].copy_from_slice(&self.cells[self.offset(row, 0)..][..width]);
            }
        } else if row_stride == 1 {
            self.copy_rows_by_transposing(rows, out, stride);
        } else {
            self.copy_rows_cell_by_cell(rows, out, stride);
        }
    }

    /// For a column-major matrix: reads a tile column by column, and writes it row by row.
    #[inline(always)]
    fn copy_rows_by_transposing(&self, rows: Range<usize>, out: &mut [T], stride: usize) {
        let width = self.shape[1];
        for first_column in (0..width).step_by(TILE_COLUMNS) {
            for (first_row, out) in rows.clone().step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * stride)) {
                let n_rows = (rows.end - first_row).min(TILE_ROWS);
                let mut tile = [[T::default(); TILE_ROWS]; TILE_COLUMNS];
                let tile = &mut tile[..TILE_COLUMNS.min(width - first_column)];
                for (column, line) in (first_column..).zip(&mut *tile) {
                    let cells = &self.cells[self.offset(first_row, column)..];
                    // A copy of fixed length is quicker, so it is used even where it takes too many cells.
                    match cells.first_chunk() {
                        Some(cells) => *line = *cells,
                        None => line[..n_rows].copy_from_slice(&cells[..n_rows]),
                    }
                }
                for (row, out) in out.chunks_mut(stride).take(n_rows).enumerate() {
                    let cells = out[first_column..].iter_mut().zip(&*tile);
                    cells.for_each(|(cell, line)| *cell = line[row % TILE_ROWS]);
                }
            }
        }
    }

    #[inline(always)]
    fn copy_rows_cell_by_cell(&self, rows: Range<usize>, out: &mut [T], stride: usize) {
        let width = self.shape[1];
        for start in (0..width).step_by(TILE_COLUMNS) {
            for (row, out) in rows.clone().zip(out.chunks_mut(stride)) {
                for (column, cell) in (start..).zip(&mut out[start..width.min(start + TILE_COLUMNS)]) {
                    *cell = self.get(row, column);
                }
            }
        }
    }
}

/// A view of a sparse matrix in compressed row (CSR) or compressed column (CSC) form.
#[derive(Debug, Clone, Copy)]
pub struct Compressed<'a, T> {
    shape: [usize; 2],
    by_row: bool,
    starts: &'a [usize],
    indices: &'a [u32],
    values: &'a [T],
}

impl<'a, T: Float> Compressed<'a, T> {
    /// Line `i`, a row if `by_row` and otherwise a column, has the entries `starts[i]..starts[i + 1]`, whose
    /// indices must rise.
    pub fn new(
        shape: [usize; 2],
        by_row: bool,
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [T],
    ) -> Result<Self> {
        let [n_lines, line_length] = if by_row { shape } else { [shape[1], shape[0]] };
        let is_valid_line = |ends: &[usize]| {
            indices.get(ends[0]..ends[1]).is_some_and(|line| {
                line.is_sorted_by(|a, b| a < b)
                    && line.last().is_none_or(|&last| (last as usize) < line_length)
            })
        };
        ensure!(
            starts.len() == n_lines + 1
                && indices.len() == values.len()
                && starts.windows(2).all(is_valid_line),
            Data,
            "the sparse matrix's indices are out of range, unsorted or repeated"
        );
        Ok(Self { shape, by_row, starts, indices, values })
    }

    pub(crate) fn n_stored(&self) -> usize {
        self.starts[self.starts.len() - 1] - self.starts[0]
    }

    pub(crate) fn is_by_row(&self) -> bool {
        self.by_row
    }

    /// The indices and values stored for one row or column.
    pub(crate) fn line(&self, line: usize) -> (&'a [u32], &'a [T]) {
        let entries = self.starts[line]..self.starts[line + 1];
        (&self.indices[entries.clone()], &self.values[entries])
    }
}
