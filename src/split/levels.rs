//! Puts a category's levels in an order along which the ordinary kernels find the best subset.
//!
//! With one number or two classes, ordering by mean target is exact. Otherwise every subset of a few
//! levels is tried, and more levels are ordered along their first principal component.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::gate::Gate;
use super::{LANES, room};
use crate::criterion::{Formula, Ledger, Medians, Sums, with_formula};
use crate::lanes::{Lanes, each};
use crate::{Criterion, Rng};

/// Every subset is tried for up to this many levels, and a gap.
const MOST_ENUMERATED: usize = 9;
/// Each step of the power iteration costs two passes over the rows, and a rough axis orders well enough.
const POWER_STEPS: usize = 3;

/// A level that occurs in the node.
#[derive(Debug, Clone, Copy, Default)]
struct Level {
    rank: u32,
    weight: f64,
    /// A weighted sum, and then the mean by which levels are ordered.
    key: f64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct LevelOrders {
    /// The orders made for the current node, as ranks, one after another.
    pub orders: Vec<u32>,
    /// By rank: the level's sums while they are gathered, and zero otherwise.
    tally: Vec<Lanes<2>>,
    /// By rank: the level's index in `levels`.
    index_of: Vec<u32>,
    levels: Vec<Level>,
    found: Vec<u32>,
    sums: Vec<f64>,
    subsets: Vec<Lanes<8>>,
    axis: Vec<f64>,
}

/// What the order must serve.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Best(&'a Gate, &'a Medians),
    /// A random order from this key.
    Random(u64),
}

impl LevelOrders {
    /// Replaces one lane's ranks by their places in a new order, and returns where that is in `orders`.
    /// A gap is a level like any other.
    #[inline(always)]
    pub fn relabel<S: Simd>(
        &mut self,
        simd: S,
        (ranks, lane): (&mut [[u32; LANES]], usize),
        n_ranks: usize,
        ledger: &Ledger,
        purpose: Purpose,
    ) -> Range<usize> {
        let (lane, weights) = (lane % LANES, ledger.plane(0));
        room(&mut self.tally, n_ranks);
        room(&mut self.index_of, n_ranks);
        let column = ranks.iter().map(|row| row[lane]);
        match purpose {
            Purpose::Best(_, medians) if ledger.criterion == Criterion::AbsoluteError => {
                self.count(
                    column.clone(),
                    weights,
                    (0..).zip(weights).map(|(row, weight)| weight * medians.place(row)),
                );
            }
            _ if ledger.has_classes() => {
                let firsts = ledger
                    .classes(0)
                    .iter()
                    .zip(weights)
                    .map(|(&class, weight)| weight * f64::from(class == 0));
                self.count(column.clone(), weights, firsts);
            }
            _ => self.count(column.clone(), weights, ledger.plane(1).iter().copied()),
        }
        match purpose {
            Purpose::Random(key) => {
                self.levels
                    .iter_mut()
                    .for_each(|level| level.key = Rng::new(key ^ u64::from(level.rank)).uniform());
            }
            Purpose::Best(gate, _) if self.levels.len() > 2 => {
                // Limits on the sides' sizes can rule out the best prefix of an order but not the best subset.
                let is_limited = gate.counts_rows() || gate.weight[1] < ledger.weight * (1.0 - 1e-9);
                let has_one_axis = ledger.totals.len() == 2;
                with_formula!(ledger.criterion, F => {
                    if self.levels.len() <= MOST_ENUMERATED && (is_limited || !has_one_axis) {
                        self.enumerate::<S, F>(simd, column, ledger, gate);
                    } else if !has_one_axis {
                        self.project(column, ledger);
                    }
                }, _ => {});
            }
            Purpose::Best(..) => {}
        }
        self.levels.sort_unstable_by_key(|level| (ordered_bits(level.key), level.rank));
        self.number();
        ranks.iter_mut().for_each(|row| row[lane] = self.index_of[row[lane] as usize]);
        self.orders.extend(self.levels.iter().map(|level| level.rank));
        self.orders.len() - self.levels.len()..self.orders.len()
    }

    /// Lists the levels that occur, keyed by their mean amount.
    #[inline(always)]
    fn count(
        &mut self,
        column: impl Iterator<Item = u32>,
        weights: &[f64],
        amounts: impl Iterator<Item = f64>,
    ) {
        let (found, mut len) = (room(&mut self.found, weights.len()), 0);
        for ((rank, &weight), amount) in column.zip(weights).zip(amounts) {
            let tally = &mut self.tally[rank as usize];
            found[len] = rank;
            len += usize::from(tally.0[0].to_bits() == 0);
            *tally += Lanes([weight, amount]);
        }
        self.levels.clear();
        self.levels.extend(found[..len].iter().map(|&rank| {
            let [weight, sum] = std::mem::take(&mut self.tally[rank as usize]).0;
            Level { rank, weight, key: sum / weight }
        }));
    }

    #[inline(always)]
    fn number(&mut self) {
        (0..).zip(&self.levels).for_each(|(index, level)| self.index_of[level.rank as usize] = index);
    }

    /// Keys the levels of the best subset before the rest.
    #[inline(always)]
    fn enumerate<S: Simd, F: Formula>(
        &mut self,
        simd: S,
        column: impl Iterator<Item = u32>,
        ledger: &Ledger,
        gate: &Gate,
    ) {
        self.number();
        // The last level stays on the right. Lanes hold the subsets of the first three, and the rest follow
        // a Gray code, so that one level changes side at each step.
        let (width, free) = (ledger.totals.len() + 1, self.levels.len() - 1);
        let sums = room(&mut self.sums, self.levels.len() * width);
        sums.fill(0.0);
        for (row, rank) in column.enumerate() {
            let sums = &mut sums[self.index_of[rank as usize] as usize * width..][..width];
            ledger.deposit(row, |channel, amount| sums[channel] += amount);
            sums[width - 1] += 1.0;
        }
        let left = room(&mut self.subsets, width);
        left.fill(Lanes::ZERO);
        for level in 0..free.min(3) {
            let is_left = Lanes(each(|lane| (lane >> level & 1) as f64));
            left.iter_mut().zip(&sums[level * width..]).for_each(|(left, &sum)| *left += is_left * sum);
        }
        let (mut best, mut best_subset, mut upper) = (f64::NEG_INFINITY, 0, 0);
        for step in 0..1usize << free.saturating_sub(3) {
            if step > 0 {
                let level = 3 + step.trailing_zeros() as usize;
                upper ^= 1 << level;
                let sign = if upper >> level & 1 == 1 { 1.0 } else { -1.0 };
                left.iter_mut()
                    .zip(&sums[level * width..])
                    .for_each(|(left, &sum)| *left = *left + sign * sum);
            }
            let sums = Subsets(simd, &left[..width - 1]);
            let gains = gate.admit(F::score(ledger, sums), f64x8::load_array(simd, left[width - 1].0));
            if gains.simd_gt(best).any_true() {
                best = gains.reduce_max();
                best_subset = upper | gains.simd_eq(best).to_bitmask().trailing_zeros() as usize;
            }
        }
        self.levels
            .iter_mut()
            .enumerate()
            .for_each(|(index, level)| level.key = (!best_subset >> index & 1) as f64);
    }

    /// Keys the levels by their mean targets' projection on the axis along which those differ most.
    fn project(&mut self, column: impl Iterator<Item = u32> + Clone, ledger: &Ledger) {
        self.number();
        self.axis.clear();
        self.axis.extend((0..ledger.totals.len()).map(|channel| Rng::new(channel as u64).uniform()));
        for step in 0..=POWER_STEPS {
            if !ledger.has_classes() {
                self.axis[0] = 0.0;
            }
            let mean =
                self.axis.iter().zip(&ledger.totals).map(|(a, total)| a * total).sum::<f64>() / ledger.weight;
            self.levels.iter_mut().for_each(|level| level.key = 0.0);
            for (row, rank) in column.clone().enumerate() {
                let level = &mut self.levels[self.index_of[rank as usize] as usize];
                ledger.deposit(row, |channel, amount| level.key += self.axis[channel] * amount);
            }
            self.levels.iter_mut().for_each(|level| level.key = level.key / level.weight - mean);
            let size = self.levels.iter().fold(0.0, |size, level| level.key.abs().max(size));
            if step == POWER_STEPS || size == 0.0 {
                return;
            }
            self.axis.fill(0.0);
            for (row, rank) in column.clone().enumerate() {
                let key = self.levels[self.index_of[rank as usize] as usize].key / size;
                ledger.deposit(row, |channel, amount| self.axis[channel] += key * amount);
            }
        }
    }
}

/// The sums of eight subsets of levels, by channel.
#[derive(Clone, Copy)]
struct Subsets<'a, S>(S, &'a [Lanes<LANES>]);

impl<S: Simd> Sums<f64x8<S>> for Subsets<'_, S> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.1.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64x8<S> {
        f64x8::load_array(self.0, self.1[channel].0)
    }
}

/// Bits that sort as the number does.
#[inline(always)]
fn ordered_bits(x: f64) -> u64 {
    x.to_bits() ^ ((x.to_bits() as i64 >> 63) as u64 | 1 << 63)
}
