//! Draws the features of a node of sparse data, and reads their entries, in time that follows the non-zeros.
//!
//! A small node lists its rows' entries, and sorts them into the order of the draw. A large node takes the columns
//! in that order, and picks out its own rows' entries from each.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::shuffle::{STEP, Shuffle};
use crate::data::{Column, SparseRows, with_ranks};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::lanes::{compress_store, each};
use crate::support::memory::{GrowFallibly, prefetch, scratch, zeros};
use crate::support::sort::{key, pair, position, sort_pairs};

/// The costs that choose between rows and columns, in units of one entry read by row. An entry costs more by
/// column, where its row is looked up at random. Starting on a row or a column costs a cache miss.
const COLUMN_ENTRY_COST: usize = 3;
const START_COST: usize = 64;

/// Reading by row keeps only the entries of the first part of the order. That part is made this much longer than
/// is expected to be needed, and long enough for a few features more. A longer part has more entries to sort; a
/// shorter one more often falls short, and then the rows are read again.
const ORDER_MARGIN: f64 = 1.25;
const SPARE_FEATURES: usize = 4;

/// One thread's buffers for drawing features from sparse data.
#[derive(Debug, Clone, Default)]
pub struct SparseDraw {
    max_features: usize,
    cpu: Cpu,
    /// The `(rank, position)` pairs of the feature that is being visited.
    pairs: Vec<u64>,

    // These are for reading by column.
    /// By row: its position in the node, plus `first_mark`. A row with a lower mark is not in the node, so the
    /// marks of earlier nodes need not be cleared.
    marks: Vec<u32>,
    first_mark: u32,
    /// The entries of one column that belong to the node.
    found: Vec<u32>,

    // These are for reading by row.
    /// For each entry that was kept: its feature's place in the order, its rank, and its row's position.
    entry_places: Vec<u32>,
    entry_ranks: Vec<u32>,
    entry_positions: Vec<u32>,
    /// The `(place, entry)` pairs by which those are sorted.
    by_place: Vec<u64>,
    spare: Vec<u64>,
}

/// Passes on the features that vary, until enough have.
struct Quota<V> {
    n_wanted: usize,
    n_node_rows: usize,
    visit: V,
}

impl<V: FnMut(u32, &mut Vec<u64>) -> Result<()>> Quota<V> {
    /// Visits a feature unless it is constant. Returns whether the quota is now met.
    #[inline]
    fn offer(&mut self, feature: u32, pairs: &mut Vec<u64>) -> Result<bool> {
        let has_zeros = pairs.len() < self.n_node_rows;
        if !pairs.is_empty() && (has_zeros || pairs.iter().any(|&pair| key(pair) != key(pairs[0]))) {
            (self.visit)(feature, pairs)?;
            self.n_wanted -= 1;
        }
        Ok(self.n_wanted == 0)
    }
}

impl SparseDraw {
    pub fn new(max_features: usize, cpu: Cpu) -> Self {
        Self { max_features, cpu, ..Self::default() }
    }

    /// Calls `visit(feature, pairs)` for each feature that is drawn, with the `(rank, position)` pairs of its
    /// non-zeros in the node. `visit` may take the buffer, and leave another.
    ///
    /// The order is over all the columns of the matrix, empty or not, as it would be if the matrix were dense.
    pub fn draw(
        &mut self,
        columns: &[Column],
        matrix: &SparseRows,
        rows: &[u32],
        node_key: u64,
        visit: impl FnMut(u32, &mut Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        let shuffle = Shuffle::new(node_key, matrix.n_features());
        let n_wanted = self.max_features.min(columns.len());
        let quota = Quota { n_wanted, n_node_rows: rows.len(), visit };

        // The last term is for passing over the places of empty columns.
        let entries_per_column = matrix.features.len() / columns.len();
        let cost_by_column =
            COLUMN_ENTRY_COST * n_wanted * (START_COST + entries_per_column) + matrix.n_features() / 4;
        // The node's entries are counted only until it is clear that reading them would cost more.
        let n_entries = rows.iter().enumerate().try_fold(0, |sum, (n_earlier_rows, &row)| {
            let sum = sum + matrix.starts[row as usize + 1] - matrix.starts[row as usize];
            (sum + START_COST * n_earlier_rows <= cost_by_column).then_some(sum)
        });
        let Some(n_entries) = n_entries else {
            return self.draw_by_column(columns, matrix, rows, shuffle, quota);
        };

        // `n` entries fall in at least about `n p / (n + p)` of `p` columns.
        let inverse_n_varying = 1.0 / n_entries as f64 + 1.0 / columns.len() as f64;
        let share = ORDER_MARGIN * (n_wanted + SPARE_FEATURES) as f64 * inverse_n_varying;
        let n_places = (share.min(1.0) * f64::from(shuffle.len())).ceil() as u32;
        self.draw_by_row(matrix, rows, shuffle, n_places, quota)
    }

    /// Starts with the first `n_places` of the order, and triples that until the quota is met.
    fn draw_by_row(
        &mut self,
        matrix: &SparseRows,
        rows: &[u32],
        shuffle: Shuffle,
        n_places: u32,
        mut quota: Quota<impl FnMut(u32, &mut Vec<u64>) -> Result<()>>,
    ) -> Result<()> {
        let mut places = 0..n_places;
        while !places.is_empty() {
            vectorised!(self.cpu, simd => self.list_entries(simd, matrix, rows, shuffle, &places));
            sort_pairs(&mut self.by_place, &mut self.spare);
            for run in self.by_place.chunk_by(|&a, &b| key(a) == key(b)) {
                let entries = run.iter().map(|&pair| position(pair));
                self.pairs.clear();
                self.pairs.extend_fallibly(
                    entries.map(|entry| pair(self.entry_ranks[entry], self.entry_positions[entry] as usize)),
                );
                if let Some(feature) = matrix.candidate(shuffle.feature_at(key(run[0])))
                    && quota.offer(feature, &mut self.pairs)?
                {
                    return Ok(());
                }
            }
            places = places.end..shuffle.len().min(3 * places.end);
        }
        Ok(())
    }

    /// Lists the entries of these rows whose features have a place in this range.
    #[inline(always)]
    fn list_entries<S: Simd>(
        &mut self,
        simd: S,
        matrix: &SparseRows,
        rows: &[u32],
        shuffle: Shuffle,
        range: &Range<u32>,
    ) {
        const { assert!(STEP <= SparseRows::PADDING) };
        let place_of = shuffle.place_of();
        let mut n_kept = 0;
        for (position, &row) in (0..).zip(rows) {
            let first = matrix.starts[row as usize];
            let end = matrix.starts[row as usize + 1];
            let capacity = n_kept + end - first + STEP;
            let kept_places = scratch(&mut self.entry_places, capacity);
            let kept_ranks = scratch(&mut self.entry_ranks, capacity);
            let kept_positions = scratch(&mut self.entry_positions, capacity);
            for start in (first..end).step_by(STEP) {
                let features = &matrix.features[start..][..STEP];
                let places = each(
                    #[inline(always)]
                    |lane| place_of(features[lane]),
                );
                let places = u32x16::load_array(simd, places);
                let is_in_row =
                    u32x16::load_array(simd, each(|lane| lane as u32)).simd_lt((end - start) as u32);
                let is_kept = is_in_row & (places - range.start).simd_lt(range.end - range.start);
                kept_positions[n_kept..][..STEP].fill(position);
                compress_store(
                    u32x16::from_slice(simd, &matrix.ranks[start..][..STEP]),
                    is_kept,
                    &mut kept_ranks[n_kept..],
                );
                n_kept += compress_store(places, is_kept, &mut kept_places[n_kept..]);
            }
        }
        let entries = self.entry_places[..n_kept].iter().enumerate();
        self.by_place.clear();
        self.by_place.extend_fallibly(entries.map(|(entry, &place)| pair(place, entry)));
    }

    fn draw_by_column(
        &mut self,
        columns: &[Column],
        matrix: &SparseRows,
        rows: &[u32],
        shuffle: Shuffle,
        mut quota: Quota<impl FnMut(u32, &mut Vec<u64>) -> Result<()>>,
    ) -> Result<()> {
        // A node has fewer than 2^31 rows, so marks cannot overflow if they start below that.
        if self.first_mark > i32::MAX as u32 || self.marks.is_empty() {
            self.marks = zeros(matrix.starts.len());
            self.first_mark = 1;
        }
        let marks = &mut self.marks[..];
        let first_mark = self.first_mark;
        rows.iter().zip(first_mark..).for_each(|(&row, mark)| marks[row as usize] = mark);
        self.first_mark += rows.len() as u32;

        let feature_at = |place: u32| matrix.candidate(shuffle.feature_at(place));
        let column_at = |place: u32| columns.get(feature_at(place)? as usize);
        for place in 0..shuffle.len() {
            // A column's entries are two reads from memory away, so both are started for the columns to come.
            column_at(place + 8).inspect(|column| prefetch(&column.rows));
            if let Some(column) = column_at(place + 4) {
                column.rows.chunks(16).take(8).for_each(|line| prefetch(line.as_ptr()));
                with_ranks!(&column.ranks, ranks => prefetch(ranks.as_ptr()));
            }
            let Some(feature) = feature_at(place) else { continue };
            let column = &columns[feature as usize];
            let found = scratch(&mut self.found, column.rows.len());
            let mut n_found = 0;
            for (entry, &row) in (0..).zip(&column.rows) {
                found[n_found] = entry;
                n_found += usize::from(marks[row as usize] >= first_mark);
            }
            let entries = found[..n_found].iter().map(|&entry| entry as usize);
            let position_of = |entry: usize| (marks[column.rows[entry] as usize] - first_mark) as usize;
            self.pairs.clear();
            with_ranks!(&column.ranks, ranks => {
                self.pairs.extend_fallibly(entries.map(|entry| pair(ranks[entry] as _, position_of(entry))))
            });
            if quota.offer(feature, &mut self.pairs)? {
                break;
            }
        }
        Ok(())
    }
}
