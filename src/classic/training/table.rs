//! A table of a node's targets by the values of one feature. Every family's split search starts from it.
//!
//! The table has a row for each value that occurs in the node. For classes it is a contingency table, with
//! the weight of each of the node's classes in a row:
//!
//! ```text
//! key (rank)    no   yes
//! 1 (overcast)   0     4
//! 2 (rain)       2     3
//! 3 (sunny)      3     2
//! ```
//!
//! For numeric targets, a row holds the [`Moments`] of the targets' differences from the node's mean.

use super::case::Case;
use super::column::{Column, MISSING_RANK};
use super::data::TargetKind;
use super::sample::NodeSample;
use crate::classic::stats::{Moments, add_to};
use crate::support::memory::GrowFallibly;
use crate::support::sort::{self, sort_pairs};

/// A table is filled by indexing while a row for every possible key takes at most this many cells for each
/// case, plus [`FREE_CELLS`]. Indexing has to clear and scan all those cells. Sorting touches only the keys
/// that occur, but costs more for each case.
const MAX_CELLS_PER_CASE: usize = 6;
/// So few cells are cheaper to clear and scan than even a tiny node is to sort.
const FREE_CELLS: usize = 32;

/// The table. Each thread keeps one and fills it again for every feature, so that its buffers are reused.
#[derive(Debug, Default)]
pub struct TargetTable {
    /// The key of each row, in ascending order. The key of missing values is not among them.
    pub keys: Vec<u32>,
    /// The rows, one after another.
    pub cells: Vec<f64>,
    /// The number of cells in a row.
    pub width: usize,
    /// The row of the cases whose value is missing. It is all zeros if there are none.
    pub missing_row: Vec<f64>,
    /// The cases' keys and positions, packed for sorting.
    sort_items: Vec<u64>,
    sort_scratch: Vec<u64>,
}

impl TargetTable {
    /// Fills the table with a row for each rank of a column.
    pub fn fill_by_rank(&mut self, sample: &NodeSample, column: &Column) {
        self.fill_by_key(sample, column.n_ranks(), |_, case| column.rank(case) as usize);
    }

    /// Fills the table with a row for each key. `key_of` is given a case and its position in the node, and
    /// returns a key below `n_keys`. As with ranks, key 0 means that the value is missing.
    pub fn fill_by_key(
        &mut self,
        sample: &NodeSample,
        n_keys: usize,
        key_of: impl Fn(usize, &Case) -> usize,
    ) {
        let NodeSample { data, node, cases, .. } = *sample;
        match data.target_kind() {
            TargetKind::Classes => self.fill(cases, n_keys, node.classes.len(), key_of, |row, case| {
                row[case.class_in_node as usize] += case.weight;
            }),
            TargetKind::Numbers => self.fill(cases, n_keys, Moments::ROW_WIDTH, key_of, |row, case| {
                add_to(row, &Moments::of(data.target(case) - node.mean, case.weight).to_row());
            }),
        }
    }

    fn fill(
        &mut self,
        cases: &[Case],
        n_keys: usize,
        width: usize,
        key_of: impl Fn(usize, &Case) -> usize,
        add_case: impl Fn(&mut [f64], &Case),
    ) {
        self.width = width;
        self.keys.clear();
        self.cells.clear();
        self.missing_row.clear();
        self.missing_row.resize(width, 0.0);
        if n_keys * width <= MAX_CELLS_PER_CASE * cases.len() + FREE_CELLS {
            self.fill_by_indexing(cases, n_keys, key_of, add_case);
        } else {
            self.fill_by_sorting(cases, key_of, add_case);
        }
    }

    /// Adds the cases to a table with a row for every possible key, and then removes the empty rows.
    fn fill_by_indexing(
        &mut self,
        cases: &[Case],
        n_keys: usize,
        key_of: impl Fn(usize, &Case) -> usize,
        add_case: impl Fn(&mut [f64], &Case),
    ) {
        let width = self.width;
        self.cells.resize_fallibly(n_keys * width, 0.0);
        let cells = &mut self.cells[..];
        for (position, case) in cases.iter().enumerate() {
            add_case(&mut cells[key_of(position, case) * width..][..width], case);
        }
        self.missing_row.copy_from_slice(&cells[..width]);
        for key in 1..n_keys {
            let row = key * width..(key + 1) * width;
            if has_weight(&cells[row.clone()]) {
                cells.copy_within(row, self.keys.len() * width);
                self.keys.push_fallibly(key as u32);
            }
        }
        self.cells.truncate(self.keys.len() * width);
    }

    /// Sorts the cases by key, and makes a row of each run of equal keys.
    fn fill_by_sorting(
        &mut self,
        cases: &[Case],
        key_of: impl Fn(usize, &Case) -> usize,
        add_case: impl Fn(&mut [f64], &Case),
    ) {
        let items = cases.iter().enumerate();
        let items = items.map(|(position, case)| sort::pair(key_of(position, case) as u32, position));
        self.sort_items.clear();
        self.sort_items.extend_fallibly(items);
        sort_pairs(&mut self.sort_items, &mut self.sort_scratch);
        for run in self.sort_items.chunk_by(|&a, &b| sort::key(a) == sort::key(b)) {
            let key = sort::key(run[0]);
            let row = if key == MISSING_RANK {
                &mut self.missing_row[..]
            } else {
                let start = self.cells.len();
                self.keys.push_fallibly(key);
                self.cells.resize_fallibly(start + self.width, 0.0);
                &mut self.cells[start..]
            };
            for &item in run {
                add_case(row, &cases[sort::position(item)]);
            }
        }
    }

    /// The row of each of the `keys`. The row of missing values is not included.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.cells.chunks_exact(self.width)
    }

    /// The sum of the [`rows`](Self::rows).
    pub fn totals(&self) -> Vec<f64> {
        let mut totals = vec![0.0; self.width];
        for row in self.rows() {
            add_to(&mut totals, row);
        }
        totals
    }

    pub fn has_missing(&self) -> bool {
        has_weight(&self.missing_row)
    }
}

/// True if any case was added to a row. Weights are positive, and both kinds of row have a cell that sums
/// them.
#[inline]
fn has_weight(row: &[f64]) -> bool {
    row.iter().any(|&cell| cell > 0.0)
}
