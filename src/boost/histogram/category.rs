//! Finds the best subset of a category's levels, by ordering them by their Newton steps and cutting that order.

use super::cell::Sum;
use super::cumulative::Histogram;
use super::grid::Sums;
use super::guard::{MIN_LEVEL_ROWS, analyse};
use super::node::{Cut, OpenNode, Split, beats};
use crate::support::memory::{CollectFallibly, GrowFallibly, scratch};
use crate::support::rng::{Rng, derive};
use crate::support::sort::{float_key, pair, position, sort_pairs};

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
        self.collect(histogram, if is_guarded { MIN_LEVEL_ROWS[0] } else { 1 });
        let Some(analysis) = analyse(node, &self.levels[..self.n_levels], is_guarded) else { return };
        let real_share = analysis.excess() / analysis.between;
        let could_win = |gain: f64| beats(gain * real_share, feature, best.as_ref().map(Split::rank));
        // No subset gains more than a leaf for each level, with no penalty, would. That often spares the sort.
        let value = node.value_of(node.total);
        let gradient = node.total.gradient_after(value);
        let of_node = gradient * gradient / node.total.curvature() + node.limits.penalty * value * value;
        if !could_win((analysis.between + of_node) * (1.0 + BOUND_MARGIN)) {
            return;
        }

        self.pool(histogram, analysis.min_rows);
        if self.n_levels < 2 {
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

    /// Lists the levels that have this many rows.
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
        self.n_levels = n_levels;
    }

    /// Keeps the listed levels that have this many rows, and then lists the pool of all other rows if there are any.
    #[inline(always)]
    fn pool<T: Sum>(&mut self, histogram: &Histogram<T>, min_rows: i64) {
        let mut n_kept = 0;
        for index in 0..self.n_levels {
            self.levels[n_kept] = self.levels[index];
            n_kept += usize::from(self.levels[index].1.rows >= min_rows);
        }
        let pool = self.levels[..n_kept].iter().fold(histogram.total, |rest, level| rest - level.1);
        self.levels[n_kept] = (histogram.cells.n_bins, pool);
        self.n_levels = n_kept + usize::from(pool.rows > 0);
    }

    /// Orders the levels by their steps from the node's value, and finds the best place to cut them.
    #[inline(always)]
    fn best_prefix(&mut self, node: &OpenNode, value: f64) -> Option<Prefix> {
        let key = |sums: Sums| float_key((sums.gradient_after(value) / sums.curvature()) as f32);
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
        let has_pool = self.levels[last].0 == histogram.cells.n_bins;
        let is_prefix_right = if has_pool {
            before.iter().any(|&entry| position(entry) == last)
        } else {
            2 * prefix.sums.rows > histogram.total.rows
        };
        let [left, right] = if is_prefix_right { [after, before] } else { [before, after] };
        let codes =
            |side: &[u64]| side.iter().map(|&entry| self.levels[position(entry)].0).collect_fallibly();
        let cut = Cut::Levels { left: codes(left), right: if has_pool { Vec::new() } else { codes(right) } };
        (cut, if is_prefix_right { histogram.total - prefix.sums } else { prefix.sums })
    }
}
