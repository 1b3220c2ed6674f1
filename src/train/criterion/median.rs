//! Absolute error. A side's error is measured from its median, which does not follow from sums.
//!
//! The node's rows are sorted by target once, and become the leaves of a complete binary tree. Each branch holds
//! the weight and the weighted targets of the left side's rows below it. Moving a row updates one path, and one
//! descent finds a side's median together with the sums below it. Both take `O(log n)` steps.

use std::hint::select_unpredictable;

use super::cursor::Cursor;
use super::formula::Score;
use super::node_sums::NodeSums;
use crate::support::memory::{GrowFallibly, prefetch};
use crate::support::real::to_integer;
use crate::support::sort::{key, pair, position, sort_pairs};

/// The top levels of the tree take 32 KiB and stay in cache, so only those below them are prefetched.
const CACHED_LEVELS: u32 = 11;

/// A row's weight and its weighted target, or the sums of those over some rows.
type Mass = [u64; 2];
const WEIGHT: usize = 0;
const SUM: usize = 1;

#[inline(always)]
fn plus(a: Mass, b: Mass) -> Mass {
    [a[WEIGHT] + b[WEIGHT], a[SUM] + b[SUM]]
}

#[inline(always)]
fn minus(a: Mass, b: Mass) -> Mass {
    [a[WEIGHT] - b[WEIGHT], a[SUM] - b[SUM]]
}

/// One side of a split.
#[derive(Clone, Copy)]
struct Side {
    /// The lower median, on the grid.
    median: f64,
    /// The weighted absolute error about it.
    error: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct SortedRow {
    /// The row's index in order of target.
    place: usize,
    mass: Mass,
}

/// One output's rows, in order of target.
///
/// Branch 1 is the root, branch `i` has the children `2i` and `2i + 1`, and the leaves are the second half. Every
/// path is equally long, so no loop ends unpredictably.
#[derive(Debug, Clone, Default)]
struct MedianTree {
    /// By position in the node.
    rows: Vec<SortedRow>,
    /// The target at each place.
    targets: Vec<f64>,
    /// The mass of the left side's rows under each branch.
    left: Vec<Mass>,
    /// The mass of all the rows under each branch.
    all: Vec<Mass>,
}

impl MedianTree {
    /// Takes up one output of a node, with all the rows on the right. The last two arguments are scratch space.
    fn open(&mut self, weights: &[f64], amounts: &[f64], pairs: &mut Vec<u64>, spare: &mut Vec<u64>) {
        let n_rows = weights.len();
        let target = |row: usize| amounts[row] / weights[row];
        // Targets are not negative, so their bits sort as they do. Sort them as `f32` by radix, then settle the ties.
        pairs.clear();
        pairs.extend_fallibly((0..n_rows).map(|row| pair((target(row) as f32).to_bits(), row)));
        sort_pairs(pairs, spare);
        for run in pairs.chunk_by_mut(|&a, &b| key(a) == key(b)).filter(|run| run.len() > 1) {
            run.sort_unstable_by(|&a, &b| target(position(a)).total_cmp(&target(position(b))));
        }

        let n_leaves = n_rows.next_power_of_two();
        self.rows.resize_fallibly(n_rows, SortedRow::default());
        self.targets.clear();
        for masses in [&mut self.left, &mut self.all] {
            masses.clear();
            masses.resize_fallibly(2 * n_leaves, [0; 2]);
        }
        for (place, &pair) in pairs.iter().enumerate() {
            let row = position(pair);
            let mass = [weights[row], amounts[row]].map(to_integer);
            self.rows[row] = SortedRow { place, mass };
            self.all[n_leaves + place] = mass;
            self.targets.push_fallibly(target(row));
        }
        for branch in (1..n_leaves).rev() {
            self.all[branch] = plus(self.all[2 * branch], self.all[2 * branch + 1]);
        }
    }

    #[inline(always)]
    fn move_left(&mut self, row: usize) {
        let SortedRow { place, mass } = self.rows[row];
        let leaf = self.left.len() / 2 + place;
        // The mask changes no index, but spares the loop its bounds checks.
        let mask = self.left.len() - 1;
        for level in 0..self.left.len().ilog2() {
            let branch = &mut self.left[leaf >> level & mask];
            *branch = plus(*branch, mass);
        }
    }

    /// The left side and the right. Both descend in one loop, so that their reads overlap.
    #[inline(always)]
    fn sides(&self) -> [Side; 2] {
        let left = &self.left[..];
        let all = &self.all[..left.len()];
        let totals = [left[1], minus(all[1], left[1])];
        let mut branches = [1, 1];
        let mut below: [Mass; 2] = [[0; 2]; 2];
        for _ in 1..left.len().ilog2() {
            for side in 0..2 {
                let lower_child = 2 * branches[side];
                let mass =
                    if side == 0 { left[lower_child] } else { minus(all[lower_child], left[lower_child]) };
                let with_child = plus(below[side], mass);
                let is_below_median = 2 * with_child[WEIGHT] < totals[side][WEIGHT];
                branches[side] = lower_child + usize::from(is_below_median);
                below[side] = [WEIGHT, SUM]
                    .map(|part| select_unpredictable(is_below_median, with_child[part], below[side][part]));
            }
        }
        [0, 1].map(|side| {
            let median = self.targets[branches[side] - left.len() / 2];
            // The error is the sum of `y - median` from the median up, less the same sum below it.
            let [weight, sum] =
                [WEIGHT, SUM].map(|part| (totals[side][part] as i64 - 2 * below[side][part] as i64) as f64);
            Side { median, error: sum - median * weight }
        })
    }
}

/// The cursor for absolute error.
#[derive(Debug, Clone, Default)]
pub(crate) struct Medians {
    outputs: Vec<MedianTree>,
    /// The unsplit node's absolute error, in the units of a gain.
    pub impurity: f64,
    grid_origin: f64,
    grid_step: f64,
    /// Scratch space for sorting.
    pairs: Vec<u64>,
    spare: Vec<u64>,
}

impl Medians {
    /// Takes up an open node.
    pub fn open(&mut self, node: &NodeSums) {
        self.outputs.resize_with(node.n_outputs, MedianTree::default);
        self.impurity = 0.0;
        self.grid_origin = node.grid_origin;
        self.grid_step = node.grid_step;
        for (output, tree) in self.outputs.iter_mut().enumerate() {
            tree.open(node.amounts(0), node.amounts(1 + output), &mut self.pairs, &mut self.spare);
            let [_, right] = tree.sides();
            self.impurity += right.error;
        }
    }

    /// How many of the node's rows have a lower first target than this one. Outliers do not sway a mean of these.
    pub fn target_rank(&self, row: usize) -> f64 {
        let MedianTree { rows, targets, .. } = &self.outputs[0];
        targets.partition_point(|&target| target < targets[rows[row].place]) as f64
    }
}

impl Cursor for &mut Medians {
    #[inline(always)]
    fn rewind(&mut self) {
        self.outputs.iter_mut().for_each(|tree| tree.left.fill([0; 2]));
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        self.outputs.iter_mut().for_each(|tree| tree.move_left(row));
    }

    #[inline(always)]
    fn prefetch(&self, soon: usize, later: usize) {
        for MedianTree { rows, left, .. } in &self.outputs {
            prefetch(&rows[later]);
            let leaf = left.len() / 2 + rows[soon].place;
            let n_uncached_levels = left.len().ilog2().saturating_sub(CACHED_LEVELS);
            (0..n_uncached_levels).for_each(|level| prefetch(&left[leaf >> level]));
        }
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        let sides = self.outputs.iter().map(MedianTree::sides);
        let error: f64 = sides.map(|[left, right]| left.error + right.error).sum();
        Score { left_weight: self.outputs[0].left[1][WEIGHT] as i64 as f64, gain: self.impurity - error }
    }

    fn predictions(&self) -> [f64; 2] {
        self.outputs[0].sides().map(|side| self.grid_origin + side.median * self.grid_step)
    }
}
