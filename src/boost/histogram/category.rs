//! Finds the best subset of a category's levels, by ordering them by their Newton steps and cutting that order.
//!
//! A category of many levels could sort the rows by their own residuals, so it is *guarded*, as in a forest:
//!
//! - Levels that have one row in the node move together in a *pool*, with the missing values. That is also where the
//!   levels go that the node has not seen.
//! - An analysis of variance says what share of the differences between the levels is more than chance. Only that share
//!   of a split's gain counts, and if there is none, the category is not split.

use super::cell::Sum;
use super::cumulative::Histogram;
use super::grid::Sums;
use super::node::{Cut, OpenNode, Split, beats};
use crate::support::memory::{CollectFallibly, GrowFallibly, scratch};
use crate::support::rng::{Rng, derive};
use crate::support::sort::{float_key, pair, position, sort_pairs};

/// In a guarded category, a level with fewer rows in the node is pooled.
pub(super) const MIN_LEVEL_ROWS: i64 = 2;
/// Chance is allowed this many standard deviations over its mean. Fewer let noise through, and more pass over signal.
const DEVIATIONS: f64 = 0.5;
/// The bound on a category's gain is raised by this share, so that rounding never passes over a split that would win.
const BOUND_MARGIN: f64 = 1e-9;

/// One thread's buffers for searching categories.
#[derive(Default)]
pub(super) struct CategorySearch {
    /// The code and the sums of each level in the node. Any pool comes last, with the code of missing values.
    levels: Vec<(u32, Sums)>,
    n_levels: usize,
    /// Indices of the levels, each after its key.
    order: Vec<u64>,
    spare: Vec<u64>,
}

/// The first levels of the order, as one side of a split.
#[derive(Clone, Copy)]
struct Prefix {
    len: usize,
    sums: Sums,
    gain: f64,
}

impl CategorySearch {
    /// Offers a category's best split, or a random one.
    #[inline(always)]
    pub fn search<T: Sum>(
        &mut self,
        node: &OpenNode,
        histogram: &Histogram<T>,
        feature: usize,
        is_guarded: bool,
        best: &mut Option<Split>,
    ) {
        self.collect(histogram, if is_guarded { MIN_LEVEL_ROWS } else { 1 });
        if self.n_levels < 2 {
            return;
        }
        let value = node.value_of(node.total);
        // What a leaf of their own would gain some rows, were there no penalty on its value.
        let gain_alone = |sums: Sums| centred(sums, value) * centred(sums, value) / curvature(sums);
        let of_all_levels: f64 = self.levels().iter().map(|&(_, sums)| gain_alone(sums)).sum();
        let between = of_all_levels - gain_alone(node.total);
        let by_chance = if is_guarded { gain_by_chance(node, self.n_levels) } else { 0.0 };
        let real_share = 1.0 - by_chance / between;
        let max_gain = (of_all_levels + node.limits.penalty * value * value) * (1.0 + BOUND_MARGIN);
        let could_win = |gain: f64| beats(gain * real_share, feature, best.as_ref().map(Split::rank));
        if between <= by_chance || !could_win(max_gain) {
            return;
        }

        let prefix = if node.limits.is_random {
            self.random_prefix(node, feature)
        } else {
            self.best_prefix(node, value)
        };
        if let Some(prefix) = prefix.filter(|prefix| could_win(prefix.gain)) {
            let (cut, left) = self.cut(prefix, histogram);
            *best = Some(Split { feature, cut, left, merit: prefix.gain * real_share });
        }
    }

    fn levels(&self) -> &[(u32, Sums)] {
        &self.levels[..self.n_levels]
    }

    /// Lists the levels that have this many rows, and then the pool of all other rows.
    #[inline(always)]
    fn collect<T: Sum>(&mut self, histogram: &Histogram<T>, min_rows: i64) {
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
        self.n_levels = n_levels + usize::from(pool.rows > 0);
    }

    /// Orders the levels by their steps from the node's value, and finds the best place to cut them.
    #[inline(always)]
    fn best_prefix(&mut self, node: &OpenNode, value: f64) -> Option<Prefix> {
        let key = |sums: Sums| float_key((centred(sums, value) / curvature(sums)) as f32);
        let levels = &self.levels[..self.n_levels];
        self.order.clear();
        self.order.extend_fallibly(levels.iter().enumerate().map(|(index, level)| pair(key(level.1), index)));
        sort_pairs(&mut self.order, &mut self.spare);

        let mut sums = Sums::default();
        let mut best = None::<Prefix>;
        for (len, &entry) in (1..self.n_levels).zip(&self.order) {
            sums = sums + levels[position(entry)].1;
            if let Some(gain) = node.gain(sums, 0).filter(|&gain| best.is_none_or(|best| gain > best.gain)) {
                best = Some(Prefix { len, sums, gain });
            }
        }
        best
    }

    /// Shuffles the levels, and cuts them anywhere.
    fn random_prefix(&mut self, node: &OpenNode, feature: usize) -> Option<Prefix> {
        let mut rng = Rng::new(derive(node.key, feature as u64));
        self.order.clear();
        self.order.extend_fallibly((0..self.n_levels).map(|index| pair(0, index)));
        rng.shuffle(&mut self.order);
        let len = 1 + rng.below(self.n_levels - 1);
        let sums = self.order[..len]
            .iter()
            .fold(Sums::default(), |sums, &entry| sums + self.levels[position(entry)].1);
        Some(Prefix { len, sums, gain: node.gain(sums, 0)? })
    }

    /// The cut between a prefix and the other levels, and the sums on its left. The pool goes right, with every level
    /// that is not listed. Without one, the larger side does.
    fn cut<T: Sum>(&self, prefix: Prefix, histogram: &Histogram<T>) -> (Cut, Sums) {
        let (before, after) = self.order.split_at(prefix.len);
        let last = self.n_levels - 1;
        let is_prefix_right = if self.levels[last].0 == histogram.cells.n_bins {
            before.iter().any(|&entry| position(entry) == last)
        } else {
            2 * prefix.sums.rows > histogram.total.rows
        };
        let (side, left) =
            if is_prefix_right { (after, histogram.total - prefix.sums) } else { (before, prefix.sums) };
        (Cut::Levels(side.iter().map(|&entry| self.levels[position(entry)].0).collect_fallibly()), left)
    }
}

/// The sum of the gradients that some rows would have after a step of `value`.
#[inline(always)]
fn centred(sums: Sums, value: f64) -> f64 {
    sums.gradient as f64 + value * sums.hessian as f64
}

/// The sum of some rows' Hessians, which can be divided by.
#[inline(always)]
fn curvature(sums: Sums) -> f64 {
    (sums.hessian as f64).max(f64::EPSILON)
}

/// What a leaf for each of this many levels seldom exceeds, if they are unrelated to the gradients.
fn gain_by_chance(node: &OpenNode, n_levels: usize) -> f64 {
    let [hessian, gradient, rows] =
        [node.total.hessian, node.total.gradient, node.total.rows].map(|sum| sum as f64);
    // Each level beyond the first gains this on average, and their sum is about chi-squared.
    let noise =
        (node.squared_gradients - gradient * gradient / rows).max(0.0) / hessian * rows / (rows - 1.0);
    let freedom = (n_levels - 1) as f64;
    noise * (freedom + DEVIATIONS * (2.0 * freedom * (1.0 - freedom / rows)).sqrt())
}
