//! Absolute error. Each side's median comes from a binary tree over the node's rows in order of target.

use std::hint::select_unpredictable;

use super::{Cursor, NodeSums, Score};
use crate::support::memory::{GrowFallibly, prefetch};
use crate::support::real::to_integer;
use crate::support::sort::{pair, position, sort_pairs};

/// A row's weight and weighted target, or the sums of those over some rows.
type Mass = [u64; 2];

#[inline(always)]
fn plus(a: Mass, b: Mass) -> Mass {
    [a[0] + b[0], a[1] + b[1]]
}

#[inline(always)]
fn minus(a: Mass, b: Mass) -> Mass {
    [a[0] - b[0], a[1] - b[1]]
}

/// One output's rows, in order of target.
#[derive(Debug, Clone, Default)]
struct Output {
    /// Each row's place in the order, and its mass.
    rows: Vec<(usize, Mass)>,
    /// The target at each place.
    targets: Vec<f64>,
    /// The mass under each branch, of the left side's rows and of all rows. Branch 1 is the root, branch
    /// `i` has `2i` and `2i + 1`, and the places are the second half. Every path is equally long, so no loop
    /// ends unpredictably.
    left: Vec<Mass>,
    all: Vec<Mass>,
}

impl Output {
    #[inline(always)]
    fn add(&mut self, row: usize) {
        let (place, mass) = self.rows[row];
        let (mask, leaf) = (self.left.len() - 1, self.left.len() / 2 + place);
        for level in 0..self.left.len().ilog2() {
            let branch = &mut self.left[leaf >> level & mask];
            *branch = plus(*branch, mass);
        }
    }

    /// The lower median of each side, and each side's absolute error about it.
    #[inline(always)]
    fn sides(&self) -> [(f64, f64); 2] {
        let (left, all) = (&self.left[..], &self.all[..self.left.len()]);
        let totals = [left[1], minus(all[1], left[1])];
        let (mut branches, mut below) = ([1, 1], [[0; 2]; 2]);
        for _ in 1..left.len().ilog2() {
            for side in 0..2 {
                let lower = 2 * branches[side];
                let more =
                    plus(below[side], if side == 0 { left[lower] } else { minus(all[lower], left[lower]) });
                let is_below = 2 * more[0] < totals[side][0];
                branches[side] = lower + usize::from(is_below);
                below[side] =
                    [0, 1].map(|part| select_unpredictable(is_below, more[part], below[side][part]));
            }
        }
        [0, 1].map(|side| {
            let median = self.targets[branches[side] - left.len() / 2];
            let [weight, sum] =
                [0, 1].map(|part| (totals[side][part] as i64 - 2 * below[side][part] as i64) as f64);
            (median, sum - median * weight)
        })
    }
}

/// The cursor for absolute error.
#[derive(Debug, Clone, Default)]
pub(crate) struct Medians {
    outputs: Vec<Output>,
    /// The unsplit node's absolute error.
    pub impurity: f64,
    origin: f64,
    step: f64,
    pairs: Vec<u64>,
    spare: Vec<u64>,
}

impl Medians {
    /// Takes up the ledger's node.
    pub fn open(&mut self, ledger: &NodeSums) {
        self.outputs.resize_with(ledger.n_outputs, Output::default);
        (self.impurity, self.origin, self.step) = (0.0, ledger.origin, ledger.step);
        for (index, output) in self.outputs.iter_mut().enumerate() {
            let (weights, amounts) = (ledger.plane(0), ledger.plane(1 + index));
            let target = |pair: u64| amounts[position(pair)] / weights[position(pair)];
            // Targets are not negative, so their leading bits sort as they do.
            self.pairs.clear();
            self.pairs.extend_fallibly(
                (0..ledger.n_rows).map(|row| pair((target(row as u64) as f32).to_bits(), row)),
            );
            sort_pairs(&mut self.pairs, &mut self.spare);
            for run in self.pairs.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 1) {
                run.sort_unstable_by(|&a, &b| target(a).total_cmp(&target(b)));
            }
            let places = ledger.n_rows.next_power_of_two();
            output.rows.resize_fallibly(ledger.n_rows, (0, [0; 2]));
            output.targets.clear();
            for tree in [&mut output.left, &mut output.all] {
                tree.clear();
                tree.resize_fallibly(2 * places, [0; 2]);
            }
            for (place, &pair) in self.pairs.iter().enumerate() {
                let row = position(pair);
                output.rows[row] = (place, [weights[row], amounts[row]].map(to_integer));
                output.all[places + place] = output.rows[row].1;
                output.targets.push_fallibly(target(pair));
            }
            (1..places).rev().for_each(|branch| {
                output.all[branch] = plus(output.all[2 * branch], output.all[2 * branch + 1])
            });
            self.impurity += output.sides()[1].1;
        }
    }

    /// The place of a row's first target among the node's. Outliers do not sway averages of these.
    pub fn place(&self, row: usize) -> f64 {
        let Output { rows, targets, .. } = &self.outputs[0];
        targets.partition_point(|&target| target < targets[rows[row].0]) as f64
    }
}

impl Cursor for &mut Medians {
    #[inline(always)]
    fn rewind(&mut self) {
        self.outputs.iter_mut().for_each(|output| output.left.fill([0; 2]));
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        self.outputs.iter_mut().for_each(|output| output.add(row));
    }

    #[inline(always)]
    fn prefetch(&self, [soon, later]: [usize; 2]) {
        for Output { rows, left, .. } in &self.outputs {
            prefetch(&rows[later]);
            // The higher branches are few enough to stay in cache.
            let leaf = left.len() / 2 + rows[soon].0;
            (0..left.len().ilog2().saturating_sub(11)).for_each(|level| prefetch(&left[leaf >> level]));
        }
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        let error: f64 = self.outputs.iter().map(Output::sides).map(|[left, right]| left.1 + right.1).sum();
        Score { weight: self.outputs[0].left[1][0] as i64 as f64, gain: self.impurity - error }
    }

    fn predictions(&self) -> [f64; 2] {
        self.outputs[0].sides().map(|(median, _)| self.origin + median * self.step)
    }
}
