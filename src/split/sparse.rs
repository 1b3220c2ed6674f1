//! Reads a node's ranks from sparse data, in time that follows the non-zeros.

use super::draw::Shuffle;
use crate::criterion::Sample;
use crate::data::with_ranks;
use crate::sort::{key, pair, position, sort_pairs};
use crate::{Column, Result};

/// The sparse layout's row starts and `(feature, rank)` entries.
pub(super) type Rows<'a> = (&'a [usize], &'a [(u32, u32)]);

#[derive(Debug, Clone, Default)]
pub(super) struct SparseReader {
    /// One bit for each row of the data, set if it is in the node.
    members: Vec<u64>,
    /// Where each member is in the node.
    positions: Vec<u32>,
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
        samples: &[Sample],
        (node_key, wanted): (u64, usize),
        mut visit: impl FnMut(u32, &mut Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        let (shuffle, mut left) = (Shuffle::new(node_key, columns.len()), wanted.min(columns.len()));
        // Sorting an entry costs about six times as much as looking one up, and reaching a column 64 lookups.
        let by_column = (left * (64 + entries.len() / columns.len()) / 6).max(columns.len() / 4);
        let row = |sample: &Sample| &entries[starts[sample.row as usize]..starts[sample.row as usize + 1]];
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
        self.members.clear();
        self.members.resize(starts.len().div_ceil(64), 0);
        self.positions.resize(starts.len(), 0);
        for (position, sample) in samples.iter().enumerate() {
            self.members[sample.row as usize / 64] |= 1 << (sample.row % 64);
            self.positions[sample.row as usize] = position as u32;
        }
        for feature in (0..shuffle.len()).map(|place| shuffle.feature_at(place)) {
            let Some(column) = columns.get(feature as usize) else { continue };
            let mut len = 0;
            self.pairs.resize(column.rows.len(), 0);
            with_ranks!(&column.ranks, ranks => for (&row, &rank) in column.rows.iter().zip(ranks) {
                self.pairs[len] = pair(rank as _, row as usize);
                len += (self.members[row as usize / 64] >> (row % 64) & 1) as usize;
            });
            self.pairs.truncate(len);
            self.pairs
                .iter_mut()
                .for_each(|entry| *entry = pair(key(*entry), self.positions[position(*entry)] as usize));
            if offer(feature, &mut self.pairs)? {
                break;
            }
        }
        Ok(())
    }
}

/// Writes each sample's rank in a sparse column. Samples are in order of row.
pub(super) fn expand(column: &Column, samples: &[Sample], ranks: &mut [u32]) {
    if samples.len() < column.rows.len() {
        return ranks
            .iter_mut()
            .zip(samples)
            .for_each(|(rank, sample)| *rank = column.rank(sample.row as usize));
    }
    ranks.fill(column.zero_rank);
    with_ranks!(&column.ranks, stored => for (row, &rank) in column.rows.iter().zip(stored) {
        if let Ok(position) = samples.binary_search_by_key(row, |sample| sample.row) {
            ranks[position] = rank as _;
        }
    });
}
