//! One binned column.
//!
//! A row's *code* is the number of its bin. Missing values have the code after the last bin. A histogram has a *cell*
//! for each code but the *default* one, whose sums are what the others leave of the node's. So the rows of a column's
//! commonest value need not be visited at all.
//!
//! Cells are numbered from 1: first the bins below the default, upwards; then those above it, downwards; then missing
//! values. Each side of a threshold that lacks the default is then a run of cells. With six bins and the default 2:
//!
//! ```text
//! code  0  1  2  3  4  5  missing
//! cell  1  2  -  5  4  3  6
//! ```

use crate::forest::MergedRun;

/// What a feature's bins stand for.
#[derive(Debug, Clone)]
pub(super) enum Bins {
    /// The edges between the bins of a number.
    Edges(Vec<f64>),
    /// The level in each bin of a category.
    Levels {
        levels: Vec<u32>,
        /// Whether it has so many that it must be guarded against fitting by chance.
        is_guarded: bool,
    },
}

/// Each row's code.
#[derive(Debug, Clone)]
pub(super) enum Codes {
    Bytes(Vec<u8>),
    /// For a category with more codes than a byte holds.
    Words(Vec<u32>),
    /// The rising numbers of the rows that do not have the default code, and their codes.
    Sparse {
        rows: Vec<u32>,
        codes: Vec<u8>,
    },
}

/// A column that trees may split.
#[derive(Debug, Clone)]
pub(super) struct Feature {
    /// Its index in the matrix.
    pub column: usize,
    pub bins: Bins,
    pub codes: Codes,
    pub cells: CellMap,
    /// The number of rows that do not have the default code.
    pub n_others: usize,
    pub merged_runs: Vec<MergedRun>,
}

/// How a feature's codes are laid out in a histogram.
#[derive(Debug, Clone, Copy)]
pub(super) struct CellMap {
    /// The number of bins, which is also the code of missing values.
    pub n_bins: u32,
    pub default: u32,
    pub has_missing: bool,
}

impl CellMap {
    pub fn len(self) -> usize {
        self.n_bins as usize + usize::from(self.has_missing) - 1
    }

    /// A code's cell, or 0 for the default.
    #[inline(always)]
    pub fn of_code(self, code: u32) -> u32 {
        if code == self.default {
            0
        } else if code < self.default {
            code + 1
        } else if code < self.n_bins {
            self.default + self.n_bins - code
        } else {
            self.n_bins
        }
    }

    /// A bitmap of the rows that do not have the default code. The padding has that code.
    #[inline(always)]
    pub fn others(self, codes: &[u8]) -> impl Iterator<Item = u64> {
        use fearless_simd::prelude::*;
        let simd = crate::support::cpu::baseline();
        let default = self.default as u8;
        let words = codes.as_chunks().0.iter();
        words
            .map(move |codes| fearless_simd::u8x64::load_array_ref(simd, codes).simd_ne(default).to_bitmask())
    }
}

impl Feature {
    /// Gives `visit` the number and the cell of each row that does not have the default code, in rising order.
    #[inline(always)]
    pub fn for_each_other(&self, n_rows: usize, mut visit: impl FnMut(usize, u32)) {
        let cells = self.cells;
        match &self.codes {
            Codes::Bytes(codes) => {
                let cell_of_code: [u32; 256] = std::array::from_fn(|code| cells.of_code(code as u32));
                for (first_row, mut word) in (0..).step_by(64).zip(cells.others(codes)) {
                    while word != 0 {
                        let row = first_row + word.trailing_zeros() as usize;
                        visit(row, cell_of_code[usize::from(codes[row])]);
                        word &= word - 1;
                    }
                }
            }
            Codes::Words(codes) => {
                let others = codes[..n_rows].iter().enumerate().filter(|&(_, &code)| code != cells.default);
                others.for_each(|(row, &code)| visit(row, cells.of_code(code)));
            }
            Codes::Sparse { rows, codes } => {
                rows.iter()
                    .zip(codes)
                    .for_each(|(&row, &code)| visit(row as usize, cells.of_code(code.into())));
            }
        }
    }
}
