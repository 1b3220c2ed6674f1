//! Chooses the rows of each round, and the validation rows.
//!
//! Each choice follows from the seed and the row's number among the rows that have any weight. So it does not depend
//! on threads, and a row of weight zero is the same as no row.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::rows::{WORD_ROWS, kept_rows};
use crate::data::{Outputs, Targets};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, zeros};
use crate::support::rng::derive;

/// The independent uses of a booster's seed.
#[derive(Clone, Copy)]
pub(super) enum Stream {
    Validation,
    Bins,
    Bags,
    Trees,
    Delta,
}

impl Stream {
    pub fn key(self, seed: u64) -> u64 {
        derive(seed, self as u64)
    }
}

/// Up to this many rows, bins and quantiles are learnt from all of them, so whole weights act exactly as repeated rows.
/// More would move a bin's edge by a small part of a bin, and cost a sort.
pub(super) const MAX_UNSAMPLED_ROWS: usize = 100_000;

/// Up to this many rows, a sample has exactly its share of them. Beyond, each row is drawn by itself, which is
/// several times quicker and within 2% of that size.
const MAX_COUNTED_ROWS: usize = 4096;

/// A random subset of the rows, as one bit for each.
#[derive(Debug, Clone)]
pub(super) struct Bag {
    pub words: Vec<u64>,
}

impl Bag {
    /// Draws about `share` of the rows, or with `is_counted` exactly that many, and always at least one.
    pub fn draw(n_rows: usize, share: f64, is_counted: bool, key: u64, cpu: Cpu) -> Self {
        vectorised!(cpu, simd => {
            let n_wanted = ((share * n_rows as f64) as usize).max(1);
            let max_ticket = if is_counted || n_wanted <= MAX_COUNTED_ROWS {
                let mut all = zeros(n_rows.next_multiple_of(16));
                for (first_row, out) in (0..).step_by(16).zip(all.chunks_exact_mut(16)) {
                    tickets(simd, first_row, key).store_slice(out);
                }
                *all[..n_rows].select_nth_unstable(n_wanted - 1).1
            } else {
                (share * f64::from(u32::MAX)) as u32
            };
            let mut words: Vec<u64> = zeros(n_rows.div_ceil(WORD_ROWS));
            for (first_row, word) in (0..).step_by(WORD_ROWS).zip(&mut words) {
                for offset in (0..WORD_ROWS).step_by(16) {
                    *word |= tickets(simd, first_row + offset, key).simd_le(max_ticket).to_bitmask() << offset;
                }
            }
            let n_spare_bits = words.len() * WORD_ROWS - n_rows;
            words[(n_rows - 1) / WORD_ROWS] &= u64::MAX >> n_spare_bits;
            Self { words }
        })
    }

    #[inline(always)]
    pub fn holds(&self, row: usize) -> bool {
        self.words[row / WORD_ROWS] >> (row % WORD_ROWS) & 1 == 1
    }

    /// Keeps, in order, those of some rows that are in the bag.
    pub fn filter(&self, rows: &mut Vec<u32>) {
        let mut n_kept = 0;
        for index in 0..rows.len() {
            let row = rows[index];
            rows[n_kept] = row;
            n_kept += usize::from(self.holds(row as usize));
        }
        rows.truncate(n_kept);
    }
}

/// A random number for each of 16 rows. Every step can be undone, so no two rows have the same.
#[inline(always)]
fn tickets<S: Simd>(simd: S, first_row: usize, key: u64) -> u32x16<S> {
    // Three rounds of multiplying and folding, with the odd multipliers of MurmurHash3 and of the golden ratio.
    let rows = u32x16::from_fn(simd, |lane| lane as u32) + first_row as u32;
    let bits = (rows + key as u32) * 0x9E37_79B9;
    let bits = (bits ^ bits >> 16 ^ (key >> 32) as u32) * 0x85EB_CA6B;
    let bits = (bits ^ bits >> 13) * 0xC2B2_AE35;
    bits ^ bits >> 16
}

/// Marks about `n_held` rows as validation rows, for early stopping.
///
/// Each class gives its share, and keeps at least one training row. With `groups`, which has each row's group as a
/// number from 0, whole groups are held out. Rows of weight zero never are.
pub fn hold_out(
    targets: &Targets,
    weights: Option<&[f64]>,
    groups: Option<&[u32]>,
    n_held: usize,
    seed: u64,
) -> Result<Vec<bool>> {
    let n_rows = targets.n_rows();
    ensure!(
        groups.is_none_or(
            |groups| groups.len() == n_rows && groups.iter().all(|&group| (group as usize) < n_rows)
        ),
        Data,
        "groups needs a number from 0 up to {n_rows} for each row"
    );
    let rows = kept_rows(n_rows, weights)?;
    let has_classes = matches!(targets.outputs(), Outputs::Classes(_));
    let class_of = |row: u32| if has_classes { targets.row(row as usize)[0] as usize } else { 0 };
    let mut by_class = filled(if has_classes { targets.outputs().channels() } else { 1 }, Vec::new());
    let key = Stream::Validation.key(seed);
    for (number, &row) in (0..).zip(&rows) {
        let unit = groups.map_or(number, |groups| groups[row as usize].into());
        by_class[class_of(row)].push_fallibly((derive(key, unit), row));
    }
    let mut is_held = filled(n_rows, false);
    let share = n_held as f64 / rows.len() as f64;
    match groups {
        None => hold_rows(&mut by_class, share, &mut is_held),
        Some(_) => hold_groups(&by_class, n_held, &mut is_held),
    }
    // The losses for counts need a positive target to start from.
    for output in 0..targets.outputs().count() {
        let positive = || rows.iter().map(|&row| row as usize).filter(|&row| targets.row(row)[output] > 0.0);
        if let Some(row) = positive().next().filter(|_| positive().all(|row| is_held[row])) {
            let is_with_it =
                |other: usize| groups.map_or(other == row, |groups| groups[other] == groups[row]);
            (0..n_rows).filter(|&other| is_with_it(other)).for_each(|other| is_held[other] = false);
        }
    }
    Ok(is_held)
}

/// A row, after a random number that the rows of a group share.
type Ticketed = (u64, u32);

/// Holds out each class's share of rows: those with the lowest tickets.
fn hold_rows(by_class: &mut [Vec<Ticketed>], share: f64, is_held: &mut [bool]) {
    let mut n_seen = 0;
    let mut n_taken = 0;
    for rows in by_class.iter_mut().filter(|rows| !rows.is_empty()) {
        // What one class's share loses by rounding, the next makes up.
        n_seen += rows.len();
        let n_due = ((share * n_seen as f64).round() as usize).saturating_sub(n_taken);
        let count = n_due.min(rows.len() - 1).min((share * rows.len() as f64).ceil() as usize);
        rows.select_nth_unstable(count).0.iter().for_each(|&(_, row)| is_held[row as usize] = true);
        n_taken += count;
    }
}

/// Holds out the groups with the lowest tickets, but not the last one that has each class.
fn hold_groups(by_class: &[Vec<Ticketed>], n_held: usize, is_held: &mut [bool]) {
    let mut reserved: Vec<u64> = by_class.iter().filter_map(|rows| Some(rows.iter().max()?.0)).collect();
    reserved.sort_unstable();
    let is_free = |(ticket, _): &&Ticketed| reserved.binary_search(ticket).is_err();
    let mut rows = by_class.iter().flatten().filter(is_free).copied().collect_fallibly();
    rows.sort_unstable();
    let mut n_taken = 0;
    for group in rows.chunk_by(|a, b| a.0 == b.0) {
        if n_taken >= n_held {
            break;
        }
        group.iter().for_each(|&(_, row)| is_held[row as usize] = true);
        n_taken += group.len();
    }
}
