//! Finds the best subset of a category's levels, by ordering them by their Newton steps and cutting that order.
//!
//! A category of many levels could sort the rows by their own residuals, so the two rules that hold back a forest apply:
//!
//! - Levels that have too few rows in the node move together in a *pool*, with the missing values. That is also where
//!   the levels go that the node has not seen.
//! - The gain is reduced by what so many levels would gain by chance.

use super::cell::Sum;
use super::cumulative::Histogram;
use super::grid::Sums;
use super::node::{Cut, OpenNode, Split, beats};
use crate::support::memory::{CollectFallibly, GrowFallibly, scratch};
use crate::support::rng::derive;
use crate::support::sort::{pair, position, sort_pairs};

/// In a guarded category, a level with fewer rows in the node is pooled.
pub(super) const MIN_LEVEL_ROWS: i64 = 2;
/// The gain by chance of each level beyond the first, in units of the noise in one.
const CHANCE_PER_LEVEL: f64 = 1.0;
/// The bound on a category's gain is raised by this share, so that rounding never passes over a split that would win.
const BOUND_MARGIN: f64 = 1e-9;

/// One thread's buffers for searching categories.
#[derive(Default)]
pub(super) struct CategorySearch {
    /// The code and the sums of each level in the node. Any pool comes last, with the code of missing values.
    levels: Vec<(u32, Sums)>,
    order: Vec<u64>,
    spare: Vec<u64>,
}

impl CategorySearch {
    /// Offers a category's best split, or a random one.
    pub fn search<T: Sum>(
        &mut self,
        node: &OpenNode,
        histogram: &Histogram<T>,
        feature: usize,
        is_guarded: bool,
        best: &mut Option<Split>,
    ) {
        let n_levels = self.collect(histogram, if is_guarded { MIN_LEVEL_ROWS } else { 1 });
        if n_levels < 2 {
            return;
        }
        let levels = &self.levels[..n_levels];
        let total = node.total;
        let value = node.value_of(total);
        let penalty = if is_guarded { gain_by_chance(node, n_levels) } else { 0.0 };

        // No subset gains more than a leaf for each level would, without the penalty on their values.
        let centred = |sums: Sums| sums.gradient as f64 + value * sums.hessian as f64;
        let hessian = |sums: Sums| (sums.hessian as f64).max(f64::EPSILON);
        let between: f64 =
            levels.iter().map(|&(_, sums)| centred(sums) * centred(sums) / hessian(sums)).sum();
        let max_merit = (between + node.limits.penalty * value * value) * (1.0 + BOUND_MARGIN) - penalty;
        if max_merit <= 0.0 || !beats(max_merit, feature, best.as_ref().map(Split::rank)) {
            return;
        }

        let key = derive(node.key, feature as u64);
        let sort_key = |&(code, sums): &(u32, Sums)| {
            if node.limits.is_random {
                derive(key, code.into()) as u32
            } else {
                order_of((centred(sums) / hessian(sums)) as f32)
            }
        };
        self.order.clear();
        self.order
            .extend_fallibly(levels.iter().enumerate().map(|(index, level)| pair(sort_key(level), index)));
        sort_pairs(&mut self.order, &mut self.spare);

        let mut first = Sums::default();
        let mut found = None::<(f64, usize, Sums)>;
        for (n_first, &entry) in (1..n_levels).zip(&self.order) {
            first = first + levels[position(entry)].1;
            let Some(gain) = node.gain(first, 0) else { continue };
            // A random split is the last to be chosen when each in turn is, with a chance of one in its number.
            let is_chosen = match found {
                Some(_) if node.limits.is_random => {
                    derive(!key, n_first as u64).is_multiple_of(n_first as u64)
                }
                Some((best_gain, ..)) => gain > best_gain,
                None => true,
            };
            if is_chosen {
                found = Some((gain, n_first, first));
            }
        }
        let Some((gain, n_first, first)) = found else { return };
        // A random subset was not picked for its gain. The bound has already shown that the levels beat chance.
        let merit = if node.limits.is_random { gain.min(max_merit) } else { gain - penalty };
        if merit <= 0.0 || !beats(merit, feature, best.as_ref().map(Split::rank)) {
            return;
        }

        // The pool goes right, with every level that is not listed. Without one, the larger side does.
        let (before, after) = self.order.split_at(n_first);
        let has_pool = levels[n_levels - 1].0 == histogram.cells.n_bins;
        let is_first_right = if has_pool {
            before.iter().any(|&entry| position(entry) == n_levels - 1)
        } else {
            2 * first.rows > total.rows
        };
        let (side, left) = if is_first_right { (after, total - first) } else { (before, first) };
        let mut codes = side.iter().map(|&entry| levels[position(entry)].0).collect_fallibly();
        codes.sort_unstable();
        *best = Some(Split { feature, cut: Cut::Levels(codes), left, merit });
    }

    /// Lists the levels that have this many rows, and then the pool of all other rows. Returns how many that makes.
    fn collect<T: Sum>(&mut self, histogram: &Histogram<T>, min_rows: i64) -> usize {
        let n_bins = histogram.cells.n_bins;
        let levels = scratch(&mut self.levels, n_bins as usize + 1);
        let mut n_levels = 0;
        // Every level is written, and stays only if it counts, since no branch on that could be predicted.
        for code in 0..n_bins {
            let sums = histogram.of_code(code);
            levels[n_levels] = (code, sums);
            n_levels += usize::from(sums.rows >= min_rows);
        }
        let pool = levels[..n_levels].iter().fold(histogram.total, |rest, level| rest - level.1);
        levels[n_levels] = (n_bins, pool);
        n_levels + usize::from(pool.rows > 0)
    }
}

/// What this many levels would gain were they unrelated to the gradients.
fn gain_by_chance(node: &OpenNode, n_levels: usize) -> f64 {
    let Sums { hessian, gradient, rows } = node.total;
    let spread = (node.squared_gradients - gradient as f64 * gradient as f64 / rows as f64).max(0.0);
    CHANCE_PER_LEVEL * (n_levels - 1) as f64 * spread / hessian as f64 * rows as f64 / (rows - 1) as f64
}

/// An integer that rises as a float does.
fn order_of(value: f32) -> u32 {
    value.to_bits() ^ ((value.to_bits() as i32 >> 31) as u32 | 1 << 31)
}
