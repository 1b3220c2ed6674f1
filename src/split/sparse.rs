//! Reads a node's ranks from sparse data, in time that follows the non-zeros.

use super::shuffle::Shuffle;

use crate::data::with_ranks;
use crate::memory::{prefetch, room};
use crate::sort::{key, pair, position, sort_pairs};
use crate::{Column, Result};

/// The sparse layout's row starts and `(feature, rank)` entries.
pub(super) type Rows<'a> = (&'a [usize], &'a [(u32, u32)]);

#[derive(Debug, Clone, Default)]
pub(super) struct SparseReader {
    /// By row: its position in the node, counted on from `first`. Less than that, and it is not in the node.
    positions: Vec<u32>,
    first: u32,
    found: Vec<u32>,
    /// The node's entries: `(place of the feature in the draw, index in `entries`)`, and `(rank, position)`.
    places: Vec<u64>,
    entries: Vec<u64>,
    spare: Vec<u64>,
    pairs: Vec<u64>,
}

impl SparseReader {
    /// Gives `visit` each of the first `wanted` features that vary, with its non-zero `(rank, position)` pairs.
    pub fn draw(
        &mut self,
        (columns, (starts, entries)): (&[Column], Rows),
        samples: &[u32],
        (node_key, wanted): (u64, usize),
        mut visit: impl FnMut(u32, &mut Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        let (shuffle, mut left) = (Shuffle::new(node_key, columns.len()), wanted.min(columns.len()));
        // Sorting an entry costs about ten times as much as looking one up, and reaching a column 64 lookups.
        let by_column = (left * (64 + entries.len() / columns.len()) / 10).max(columns.len() / 4);
        let row = |&row: &u32| &entries[starts[row as usize]..starts[row as usize + 1]];
        let is_by_row = samples
            .iter()
            .try_fold(by_column, |budget, sample| budget.checked_sub(row(sample).len()))
            .is_some();
        let mut offer = |feature: u32, pairs: &mut Vec<u64>| {
            if !pairs.is_empty()
                && (pairs.len() < samples.len() || pairs.iter().any(|&pair| key(pair) != key(pairs[0])))
            {
                visit(feature, pairs)?;
                left -= 1;
            }
            Ok(left == 0)
        };
        if is_by_row {
            let place_of = shuffle.place_of();
            self.places.clear();
            self.entries.clear();
            for (position, row) in samples.iter().map(row).enumerate() {
                self.places.extend(
                    row.iter().zip(self.entries.len()..).map(|(entry, index)| pair(place_of(entry.0), index)),
                );
                self.entries.extend(row.iter().map(|entry| pair(entry.1, position)));
            }
            sort_pairs(&mut self.places, &mut self.spare);
            for run in self.places.chunk_by(|&a, &b| key(a) == key(b)) {
                self.pairs.clear();
                self.pairs.extend(run.iter().map(|&place| self.entries[position(place)]));
                if offer(shuffle.feature_at(key(run[0])), &mut self.pairs)? {
                    break;
                }
            }
            return Ok(());
        }
        if self.first > i32::MAX as u32 || self.positions.is_empty() {
            (self.positions, self.first) = (vec![0; starts.len()], 1);
        }
        let (positions, first) = (&mut self.positions[..], self.first);
        samples.iter().zip(first..).for_each(|(&row, position)| positions[row as usize] = position);
        self.first += samples.len() as u32;
        let column_at = |place: u32| columns.get(shuffle.feature_at(place) as usize);
        for place in 0..shuffle.len() {
            // A column is two reads from memory away, so start on those of the columns to come.
            column_at(place + 8).inspect(|column| prefetch(&column.rows));
            if let Some(column) = column_at(place + 4) {
                column.rows.chunks(16).take(8).for_each(|rows| prefetch(rows.as_ptr()));
                with_ranks!(&column.ranks, ranks => prefetch(ranks.as_ptr()));
            }
            let Some(column) = column_at(place) else { continue };
            let (found, mut len) = (room(&mut self.found, column.rows.len()), 0);
            for (entry, &row) in (0..).zip(&column.rows) {
                found[len] = entry;
                len += usize::from(positions[row as usize] >= first);
            }
            self.pairs.clear();
            with_ranks!(&column.ranks, ranks => self.pairs.extend(found[..len].iter().map(|&entry| {
                pair(ranks[entry as usize] as _, (positions[column.rows[entry as usize] as usize] - first) as usize)
            })));
            if offer(shuffle.feature_at(place), &mut self.pairs)? {
                break;
            }
        }
        Ok(())
    }
}

/// Writes the ranks of some rising rows in a sparse column.
pub(super) fn expand(column: &Column, rows: &[u32], ranks: &mut [u32]) {
    if rows.len() < column.rows.len() / 8 {
        return ranks.iter_mut().zip(rows).for_each(|(rank, &row)| *rank = column.rank(row as usize));
    }
    ranks.fill(column.zero_rank);
    let first = column.rows.partition_point(|&row| row < rows[0]);
    with_ranks!(&column.ranks, stored => {
        for (row, &rank) in column.rows[first..].iter().zip(&stored[first..]).take_while(|entry| *entry.0 <= rows[rows.len() - 1]) {
            if let Ok(position) = rows.binary_search(row) {
                ranks[position] = rank as _;
            }
        }
    });
}
