//! Replaces a column's numbers by their ranks among its distinct values, losing nothing.
//!
//! There are three methods, and the first that applies is used. Small integers index a table directly. A column of
//! few distinct values is hashed, and only those are sorted. Any other column is sorted whole.

use super::matrix::Float;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, ensure};
use crate::support::memory::{GrowFallibly, set_len, zeros};
use crate::support::real::TWO_52;
use crate::support::sort::{float_key, key, pair, position, sort_pairs};

/// The most distinct values that are hashed. Hashing beats sorting only while its table stays in cache.
const MAX_HASHED: usize = 1 << 13;
/// Hashing also gives up unless a value has this many cells on average, or it would spare too little of the sort.
const MIN_CELLS_PER_HASHED_VALUE: usize = 8;
/// A table of integers may have this many entries for each cell. Clearing a larger one costs more than it saves.
const MAX_TABLE_ENTRIES_PER_CELL: usize = 4;
/// Cells that are tested for being integers at a time. Fewer give up sooner on a column of fractions; more keep
/// the vector loop running longer.
const INTEGER_CHUNK: usize = 1024;

/// Ranks one column after another, reusing its buffers.
#[derive(Default)]
pub(crate) struct Ranker {
    /// Each cell's index in `values`.
    pub ranks: Vec<u32>,
    /// The distinct values in rising order, after one NaN if the column has missing values.
    pub values: Vec<f64>,
    /// The cells, if they are all small integers.
    integers: Vec<i16>,
    /// The hash table: a value's bits, and its index in `distinct`.
    slots: Vec<(u64, u32)>,
    /// The distinct values in order of appearance.
    distinct: Vec<f64>,
    /// The rank of each of `distinct`, or of each integer from the lowest on.
    distinct_ranks: Vec<u32>,
    sorter: Sorter,
}

impl Ranker {
    /// Sets `ranks` and `values` for a column.
    pub fn rank<T: Float>(&mut self, cells: &[T]) {
        set_len(&mut self.ranks, cells.len());
        if vectorised!(Cpu::default(), self.rank_small_integers(cells)) {
            return;
        }
        if self.number_distinct(cells) {
            self.distinct_ranks.resize(self.distinct.len(), 0);
            self.sorter.rank(&self.distinct, &mut self.distinct_ranks, &mut self.values);
            self.ranks.iter_mut().for_each(|rank| *rank = self.distinct_ranks[*rank as usize]);
        } else {
            self.sorter.rank(cells, &mut self.ranks, &mut self.values);
        }
    }

    /// Whether the column that was last ranked has missing values.
    pub fn has_missing(&self) -> bool {
        self.values[0].is_nan()
    }

    /// The number of cells that have each rank.
    pub fn counts(&self) -> Vec<u32> {
        let mut counts = zeros(self.values.len());
        self.ranks.iter().for_each(|&rank| counts[rank as usize] += 1);
        counts
    }

    /// Refuses the column that was last ranked unless its values are the codes of a category.
    pub fn check_codes(&self) -> Result<()> {
        for &code in &self.values[usize::from(self.has_missing())..] {
            ensure!(
                f64::from(code as u32) == code,
                Data,
                "a category's codes must be integers from 0, not {code}"
            );
        }
        Ok(())
    }

    /// Ranks the cells if they are all 16-bit integers, as counts, codes and pixels are. Returns whether it did.
    #[inline(always)]
    fn rank_small_integers<T: Float>(&mut self, cells: &[T]) -> bool {
        let Some((low, high)) = self.convert_to_integers(cells) else { return false };
        let span = usize::from(high.abs_diff(low)) + 1;
        if span > MAX_TABLE_ENTRIES_PER_CELL * cells.len() {
            return false;
        }
        let offset = |cell: i16| cell.wrapping_sub(low) as u16;

        // Mark with 1 the integers that occur. The lowest and the highest are known to.
        self.distinct_ranks.clear();
        self.distinct_ranks.resize(span, u32::from(span <= 2));
        if span > 2 {
            // Many columns have shown all their values early on, so look for that at doubling intervals.
            for (index, cells) in self.integers.chunks(8 * span).enumerate() {
                cells.iter().for_each(|&cell| self.distinct_ranks[usize::from(offset(cell))] = 1);
                if index.is_power_of_two() && !self.distinct_ranks.contains(&0) {
                    break;
                }
            }
        }

        // Replace each mark by its rank.
        self.values.clear();
        for (value, rank) in (i32::from(low)..).zip(&mut self.distinct_ranks).filter(|(_, mark)| **mark == 1)
        {
            *rank = self.values.len() as u32;
            self.values.push(value.into());
        }
        let rows = self.ranks.iter_mut().zip(&self.integers);
        if self.values.len() == span {
            rows.for_each(|(rank, &cell)| *rank = offset(cell).into());
        } else {
            rows.for_each(|(rank, &cell)| *rank = self.distinct_ranks[usize::from(offset(cell))]);
        }
        true
    }

    /// Sets `integers` and returns the lowest and the highest, unless some cell is not a 16-bit integer.
    #[inline(always)]
    fn convert_to_integers<T: Float>(&mut self, cells: &[T]) -> Option<(i16, i16)> {
        // Adding this rounds a cell to an integer, and leaves that integer plus 2^15 in the low bits.
        const SHIFT: f64 = TWO_52 + 32768.0;
        let mut low = i16::MAX;
        let mut high = i16::MIN;
        self.integers.resize_fallibly(cells.len(), 0);
        for (cells, integers) in cells.chunks(INTEGER_CHUNK).zip(self.integers.chunks_mut(INTEGER_CHUNK)) {
            let mut misfits = 0;
            for (&cell, integer) in cells.iter().zip(&mut *integers) {
                let cell: f64 = cell.into();
                let shifted = cell + SHIFT;
                let out_of_range = (shifted.to_bits() ^ TWO_52.to_bits()) >> 16;
                // The sign bit is shifted out, so that a negative zero passes.
                let rounded_off = (shifted - SHIFT - cell).to_bits() << 1;
                misfits |= out_of_range | rounded_off;
                *integer = (shifted.to_bits() as u16 ^ 0x8000) as i16;
            }
            if misfits != 0 {
                return None;
            }
            (low, high) =
                integers.iter().fold((low, high), |(low, high), &cell| (low.min(cell), high.max(cell)));
        }
        Some((low, high))
    }

    /// Sets `distinct`, and gives each cell its index in that as its rank. Returns `false` if there are too many.
    fn number_distinct<T: Float>(&mut self, cells: &[T]) -> bool {
        const EMPTY: u32 = u32::MAX;
        let max_distinct = MAX_HASHED.min(cells.len() / MIN_CELLS_PER_HASHED_VALUE);
        // The table is at most a quarter full, which keeps linear probing short.
        let size = (4 * max_distinct).max(2).next_power_of_two();
        self.slots.clear();
        self.slots.resize(size, (0, EMPTY));
        self.distinct.clear();
        let slots = &mut self.slots[..size];
        for (&cell, rank) in cells.iter().zip(&mut self.ranks) {
            let bits = cell.into().to_bits();
            // Fibonacci hashing. The top 15 bits can address the largest table.
            let hash = (bits ^ bits >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 49;
            let mut slot = hash as usize & (size - 1);
            while slots[slot].0 != bits || slots[slot].1 == EMPTY {
                if slots[slot].1 != EMPTY {
                    slot = (slot + 1) & (size - 1);
                } else if self.distinct.len() < max_distinct {
                    slots[slot] = (bits, self.distinct.len() as u32);
                    self.distinct.push(cell.into());
                } else {
                    return false;
                }
            }
            *rank = slots[slot].1;
        }
        true
    }
}

/// A key that never falls as `x` rises, is 0 only for a missing value, and tells all `f32` values apart.
#[inline(always)]
fn sort_key(x: f64) -> u32 {
    if x.is_nan() { 0 } else { float_key(x as f32) }
}

/// The inverse of [`sort_key`].
#[inline(always)]
fn value_of_key(key: u32) -> f32 {
    f32::from_bits(key ^ ((!key as i32 >> 31) as u32 | 1 << 31))
}

/// The buffers for ranking by a radix sort.
#[derive(Default)]
struct Sorter {
    pairs: Vec<u64>,
    spare: Vec<u64>,
}

impl Sorter {
    /// Writes each cell's rank, and the value of each rank.
    fn rank<T: Float>(&mut self, cells: &[T], ranks: &mut [u32], values: &mut Vec<f64>) {
        let pairs = &mut self.pairs;
        set_len(pairs, cells.len());
        for (row, (entry, &cell)) in pairs.iter_mut().zip(cells).enumerate() {
            *entry = pair(sort_key(cell.into()), row);
        }
        sort_pairs(pairs, &mut self.spare);

        // Where the key holds the whole value, decoding it spares a read at random.
        let is_key_rounded = size_of::<T>() > size_of::<f32>();
        let value = |pair: u64| -> f64 {
            if is_key_rounded { cells[position(pair)].into() + 0.0 } else { value_of_key(key(pair)).into() }
        };
        if is_key_rounded {
            let runs = pairs.chunk_by_mut(|&a, &b| key(a) == key(b));
            for run in runs.filter(|run| run.len() > 1 && key(run[0]) > 0) {
                run.sort_unstable_by(|&a, &b| value(a).total_cmp(&value(b)));
            }
        }

        set_len(values, cells.len());
        let n_missing = pairs.partition_point(|&pair| key(pair) == 0);
        for &pair in &pairs[..n_missing] {
            ranks[position(pair)] = 0;
            values[0] = f64::NAN;
        }
        let mut n_ranks = n_missing.min(1);
        let mut previous = f64::NAN;
        for &pair in &pairs[n_missing..] {
            n_ranks += usize::from(value(pair) != previous);
            previous = value(pair);
            values[n_ranks - 1] = previous;
            ranks[position(pair)] = n_ranks as u32 - 1;
        }
        values.truncate(n_ranks);
    }
}
