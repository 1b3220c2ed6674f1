//! Reads a node's ranks from sparse data, in time that follows the non-zeros.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::shuffle::{STEP, Shuffle};
use crate::data::{Column, SparseRows, with_ranks};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::lanes::{each, keep};
use crate::support::memory::{GrowFallibly, prefetch, scratch, zeros};
use crate::support::sort::{key, pair, position, sort_pairs};

#[derive(Debug, Clone, Default)]
pub(super) struct SparseReader {
    /// By row: its position in the node, counted on from `first`. Less than that, and it is not in the node.
    positions: Vec<u32>,
    first: u32,
    found: Vec<u32>,
    /// For some of the node's entries: the place of the feature in the draw, the rank, and the row's position.
    entries: [Vec<u32>; 3],
    /// Their places, paired with their indices.
    places: Vec<u64>,
    spare: Vec<u64>,
    pairs: Vec<u64>,
}

impl SparseReader {
    /// Gives `visit` each of the first `wanted` features that vary, as its index in `columns`, with its non-zero
    /// `(rank, position)` pairs. Features are drawn by their index in the matrix, as they would be were it dense.
    pub fn draw(
        &mut self,
        (columns, rows, cpu): (&[Column], &SparseRows, Cpu),
        samples: &[u32],
        (node_key, wanted): (u64, usize),
        mut visit: impl FnMut(u32, &mut Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        let shuffle = Shuffle::new(node_key, rows.n_features());
        let mut left = wanted.min(columns.len());
        // An entry costs a third as much by row as by column, and reaching a row or a column as much as 64.
        let by_column = 3 * left * (64 + rows.features.len() / columns.len()) + rows.n_features() / 4;
        let n_entries = samples.iter().enumerate().try_fold(0, |sum, (index, &row)| {
            Some(sum + rows.starts[row as usize + 1] - rows.starts[row as usize])
                .filter(|sum| sum + 64 * index <= by_column)
        });
        // So many entries fall in at least about `n p / (n + p)` of `p` columns. A quarter more is kept in hand.
        let share =
            n_entries.map(|n| 1.25 * (left + 4) as f64 * (1.0 / n as f64 + 1.0 / columns.len() as f64));
        let mut offer = |feature: u32, pairs: &mut Vec<u64>| {
            if !pairs.is_empty()
                && (pairs.len() < samples.len() || pairs.iter().any(|&pair| key(pair) != key(pairs[0])))
            {
                visit(feature, pairs)?;
                left -= 1;
            }
            Ok(left == 0)
        };
        if let Some(share) = share {
            let mut places = 0..(share.min(1.0) * f64::from(shuffle.len())).ceil() as u32;
            while !places.is_empty() {
                vectorised!(cpu, simd => self.list(simd, (rows, samples), shuffle, &places));
                sort_pairs(&mut self.places, &mut self.spare);
                for run in self.places.chunk_by(|&a, &b| key(a) == key(b)) {
                    let [_, ranks, positions] = &self.entries;
                    self.pairs.clear();
                    self.pairs.extend_fallibly(
                        run.iter()
                            .map(|&entry| pair(ranks[position(entry)], positions[position(entry)] as usize)),
                    );
                    if let Some(candidate) = rows.candidate(shuffle.feature_at(key(run[0])))
                        && offer(candidate, &mut self.pairs)?
                    {
                        return Ok(());
                    }
                }
                places = places.end..shuffle.len().min(3 * places.end);
            }
            return Ok(());
        }
        if self.first > i32::MAX as u32 || self.positions.is_empty() {
            (self.positions, self.first) = (zeros(rows.starts.len()), 1);
        }
        let (positions, first) = (&mut self.positions[..], self.first);
        samples.iter().zip(first..).for_each(|(&row, position)| positions[row as usize] = position);
        self.first += samples.len() as u32;
        let candidate_at = |place: u32| rows.candidate(shuffle.feature_at(place));
        let column_at = |place: u32| columns.get(candidate_at(place)? as usize);
        for place in 0..shuffle.len() {
            // A column is two reads from memory away, so start on those of the columns to come.
            column_at(place + 8).inspect(|column| prefetch(&column.rows));
            if let Some(column) = column_at(place + 4) {
                column.rows.chunks(16).take(8).for_each(|rows| prefetch(rows.as_ptr()));
                with_ranks!(&column.ranks, ranks => prefetch(ranks.as_ptr()));
            }
            let Some(candidate) = candidate_at(place) else { continue };
            let column = &columns[candidate as usize];
            let (found, mut len) = (scratch(&mut self.found, column.rows.len()), 0);
            for (entry, &row) in (0..).zip(&column.rows) {
                found[len] = entry;
                len += usize::from(positions[row as usize] >= first);
            }
            self.pairs.clear();
            with_ranks!(&column.ranks, ranks => self.pairs.extend_fallibly(found[..len].iter().map(|&entry| {
                pair(ranks[entry as usize] as _, (positions[column.rows[entry as usize] as usize] - first) as usize)
            })));
            if offer(candidate, &mut self.pairs)? {
                break;
            }
        }
        Ok(())
    }

    /// Lists the entries of these rows whose features have a place in this range.
    #[inline(always)]
    fn list<S: Simd>(
        &mut self,
        simd: S,
        (rows, samples): (&SparseRows, &[u32]),
        shuffle: Shuffle,
        range: &Range<u32>,
    ) {
        let (place_of, mut len) = (shuffle.place_of(), 0);
        let [places, ranks, positions] = &mut self.entries;
        for (position, &row) in (0..).zip(samples) {
            let (first, end) = (rows.starts[row as usize], rows.starts[row as usize + 1]);
            let most = len + end - first + STEP;
            let (places, ranks, positions) =
                (scratch(places, most), scratch(ranks, most), scratch(positions, most));
            for start in (first..end).step_by(STEP) {
                let features = &rows.features[start..][..STEP];
                let found = u32x16::load_array(
                    simd,
                    each(
                        #[inline(always)]
                        |lane| place_of(features[lane]),
                    ),
                );
                let is_entry =
                    u32x16::load_array(simd, each(|lane| lane as u32)).simd_lt((end - start) as u32);
                let is_kept = is_entry & (found - range.start).simd_lt(range.end - range.start);
                positions[len..][..STEP].fill(position);
                keep(u32x16::from_slice(simd, &rows.ranks[start..][..STEP]), is_kept, &mut ranks[len..]);
                len += keep(found, is_kept, &mut places[len..]);
            }
        }
        self.places.clear();
        self.places
            .extend_fallibly(places[..len].iter().enumerate().map(|(index, &place)| pair(place, index)));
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
