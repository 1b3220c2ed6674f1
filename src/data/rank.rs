//! Replaces a column's numbers by their ranks among its distinct values, losing nothing.

use super::Float;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::memory::{GrowFallibly, set_len};
use crate::support::real::TWO_52;
use crate::support::sort::{key, pair, position, sort_pairs};

/// Hashing beats sorting while the table stays in cache.
const MAX_HASHED: usize = 1 << 13;

/// Ranks one column after another, reusing its buffers.
#[derive(Default)]
pub(super) struct Ranker {
    /// Each cell's index in `values`.
    pub ranks: Vec<u32>,
    /// The distinct values, rising, after one NaN if the column has gaps.
    pub values: Vec<f64>,
    integers: Vec<i16>,
    slots: Vec<(u64, u32)>,
    distinct: Vec<f64>,
    distinct_ranks: Vec<u32>,
    pairs: Vec<u64>,
    spare: Vec<u64>,
}

impl Ranker {
    pub fn rank<T: Float>(&mut self, cells: &[T]) {
        set_len(&mut self.ranks, cells.len());
        if vectorised!(Cpu::default(), self.rank_small_integers(cells)) {
            return;
        }
        if self.number_distinct(cells) {
            self.distinct_ranks.resize(self.distinct.len(), 0);
            let buffers = (&mut self.pairs, &mut self.spare);
            rank_by_sorting(&self.distinct, &mut self.distinct_ranks, &mut self.values, buffers);
            self.ranks.iter_mut().for_each(|rank| *rank = self.distinct_ranks[*rank as usize]);
        } else {
            rank_by_sorting(cells, &mut self.ranks, &mut self.values, (&mut self.pairs, &mut self.spare));
        }
    }

    /// Ranks the cells if they are all whole numbers of 16 bits, as counts, codes and pixels are.
    #[inline(always)]
    fn rank_small_integers<T: Float>(&mut self, cells: &[T]) -> bool {
        // Adding this leaves a whole number, plus 2^15, in the low bits.
        const SHIFT: f64 = TWO_52 + 32768.0;
        let (mut low, mut high) = (i16::MAX, i16::MIN);
        self.integers.resize_fallibly(cells.len(), 0);
        for (cells, integers) in cells.chunks(1024).zip(self.integers.chunks_mut(1024)) {
            let mut misfits = 0;
            for (&cell, integers) in cells.iter().zip(&mut *integers) {
                let (cell, sum): (f64, f64) = (cell.into(), cell.into() + SHIFT);
                misfits |= (sum.to_bits() ^ TWO_52.to_bits()) >> 16 | (sum - SHIFT - cell).to_bits() << 1;
                *integers = (sum.to_bits() as u16 ^ 0x8000) as i16;
            }
            if misfits != 0 {
                return false;
            }
            (low, high) =
                integers.iter().fold((low, high), |(low, high), &cell| (low.min(cell), high.max(cell)));
        }
        let (span, place) = (usize::from(high.abs_diff(low)) + 1, |cell: i16| cell.wrapping_sub(low) as u16);
        if span > 4 * cells.len() {
            return false;
        }
        self.distinct_ranks.clear();
        self.distinct_ranks.resize(span, u32::from(span <= 2));
        if span > 2 {
            // Many columns have shown all their values early on.
            for (index, cells) in self.integers.chunks(8 * span).enumerate() {
                cells.iter().for_each(|&cell| self.distinct_ranks[usize::from(place(cell))] = 1);
                if index.is_power_of_two() && !self.distinct_ranks.contains(&0) {
                    break;
                }
            }
        }
        self.values.clear();
        for (value, rank) in (i32::from(low)..).zip(&mut self.distinct_ranks).filter(|entry| *entry.1 == 1) {
            *rank = self.values.len() as u32;
            self.values.push(value.into());
        }
        let pairs = self.ranks.iter_mut().zip(&self.integers);
        if self.values.len() == span {
            pairs.for_each(|(rank, &cell)| *rank = place(cell).into());
        } else {
            pairs.for_each(|(rank, &cell)| *rank = self.distinct_ranks[usize::from(place(cell))]);
        }
        true
    }

    /// Numbers the cells' bit patterns in order of appearance, giving up if there are many.
    fn number_distinct<T: Float>(&mut self, cells: &[T]) -> bool {
        const EMPTY: u32 = u32::MAX;
        let most = MAX_HASHED.min(cells.len() / 8);
        let size = (4 * most).max(2).next_power_of_two();
        self.slots.clear();
        self.slots.resize(size, (0, EMPTY));
        self.distinct.clear();
        let slots = &mut self.slots[..size];
        for (&cell, rank) in cells.iter().zip(&mut self.ranks) {
            let bits = cell.into().to_bits();
            let mut slot =
                ((bits ^ bits >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 49) as usize & (size - 1);
            while slots[slot].0 != bits || slots[slot].1 == EMPTY {
                if slots[slot].1 != EMPTY {
                    slot = (slot + 1) & (size - 1);
                } else if self.distinct.len() < most {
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

/// A key that never falls as `x` rises, is 0 for a gap alone, and tells all `f32` values apart.
#[inline(always)]
fn coarse_key(x: f64) -> u32 {
    // Adding zero makes the two zeros one.
    let bits = (x as f32 + 0.0).to_bits();
    if x.is_nan() { 0 } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) }
}

fn rank_by_sorting<T: Float>(
    cells: &[T],
    ranks: &mut [u32],
    values: &mut Vec<f64>,
    (pairs, spare): (&mut Vec<u64>, &mut Vec<u64>),
) {
    set_len(pairs, cells.len());
    pairs
        .iter_mut()
        .zip(cells)
        .enumerate()
        .for_each(|(row, (entry, &cell))| *entry = pair(coarse_key(cell.into()), row));
    sort_pairs(pairs, spare);
    let is_coarse = size_of::<T>() > size_of::<f32>();
    // Where the key is the whole value, it spares a read at random.
    let value = |pair: u64| match key(pair) {
        _ if is_coarse => cells[position(pair)].into() + 0.0,
        key => f32::from_bits(key ^ ((!key as i32 >> 31) as u32 | 1 << 31)).into(),
    };
    if is_coarse {
        for run in
            pairs.chunk_by_mut(|&a, &b| key(a) == key(b)).filter(|run| run.len() > 1 && key(run[0]) > 0)
        {
            run.sort_unstable_by(|&a, &b| value(a).total_cmp(&value(b)));
        }
    }
    set_len(values, cells.len());
    let gaps = pairs.partition_point(|&pair| key(pair) == 0);
    pairs[..gaps].iter().for_each(|&pair| (ranks[position(pair)], values[0]) = (0, f64::NAN));
    let (mut count, mut previous) = (gaps.min(1), f64::NAN);
    for &pair in &pairs[gaps..] {
        count += usize::from(value(pair) != previous);
        previous = value(pair);
        values[count - 1] = previous;
        ranks[position(pair)] = count as u32 - 1;
    }
    values.truncate(count);
}
