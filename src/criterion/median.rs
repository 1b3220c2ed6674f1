//! Absolute error. Each side's median comes from a Fenwick tree over the node's rows in order of target.

use super::{Cursor, Ledger, Score};
use crate::lanes::Lanes;
use crate::sort::{pair, position, sort_pairs};

/// A row's weight and weighted target, or the sums of those over some rows.
type Mass = Lanes<2>;

/// One output's rows, in order of target.
#[derive(Debug, Clone, Default)]
struct Output {
    /// Each row's place in the order, from 1, and its mass.
    rows: Vec<(usize, Mass)>,
    /// The target at each place, from 0.
    targets: Vec<f64>,
    /// Fenwick trees of the left side's rows and of all rows. Their length is a power of two.
    trees: Vec<[Mass; 2]>,
    left: Mass,
    total: Mass,
}

impl Output {
    #[inline(always)]
    fn add(&mut self, row: usize, tree: usize) -> Mass {
        let (mut place, mass) = self.rows[row];
        while place < self.trees.len() {
            self.trees[place][tree] += mass;
            place += place & place.wrapping_neg();
        }
        mass
    }

    /// The lower median of each side, and each side's absolute error about it.
    #[inline(always)]
    fn sides(&self) -> [(f64, f64); 2] {
        let totals = [self.left, self.total - self.left];
        let (mut places, mut below, mut step) = ([0, 0], [Mass::ZERO; 2], self.trees.len() / 2);
        while step > 0 {
            for side in 0..2 {
                let [left, all] = self.trees[places[side] + step];
                let more = below[side] + if side == 0 { left } else { all - left };
                let is_below = 2.0 * more.0[0] < totals[side].0[0];
                places[side] += usize::from(is_below) * step;
                below[side] = std::hint::select_unpredictable(is_below, more, below[side]);
            }
            step /= 2;
        }
        [0, 1].map(|side| {
            let (median, [weight, sum]) = (self.targets[places[side]], (totals[side] - below[side] * 2.0).0);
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
    pub fn open(&mut self, ledger: &Ledger) {
        self.outputs.resize_with(ledger.n_outputs, Output::default);
        (self.impurity, self.origin, self.step) = (0.0, ledger.origin, ledger.step);
        for (index, output) in self.outputs.iter_mut().enumerate() {
            let (weights, amounts) = (ledger.plane(0), ledger.plane(1 + index));
            let target = |pair: u64| amounts[position(pair)] / weights[position(pair)];
            // Targets are not negative, so their leading bits sort as they do.
            self.pairs.clear();
            self.pairs.extend((0..ledger.n_rows).map(|row| pair((target(row as u64) as f32).to_bits(), row)));
            sort_pairs(&mut self.pairs, &mut self.spare);
            for run in self.pairs.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 1) {
                run.sort_unstable_by(|&a, &b| target(a).total_cmp(&target(b)));
            }
            output.rows.resize(ledger.n_rows, (0, Mass::ZERO));
            output.targets.clear();
            output.trees.clear();
            output.trees.resize(ledger.n_rows.next_power_of_two(), [Mass::ZERO; 2]);
            (output.left, output.total) = (Mass::ZERO, Lanes([ledger.weight, ledger.totals[1 + index]]));
            for (place, &pair) in self.pairs.iter().enumerate() {
                let row = position(pair);
                output.rows[row] = (place + 1, Lanes([weights[row], amounts[row]]));
                output.targets.push(target(pair));
                output.add(row, 1);
            }
            self.impurity += output.sides()[1].1;
        }
    }

    /// The place of a row's first target among the node's. Outliers do not sway averages of these.
    pub fn place(&self, row: usize) -> f64 {
        let Output { rows, targets, .. } = &self.outputs[0];
        targets.partition_point(|&target| target < targets[rows[row].0 - 1]) as f64
    }
}

impl Cursor for &mut Medians {
    #[inline(always)]
    fn rewind(&mut self) {
        for output in &mut self.outputs {
            output.trees.iter_mut().for_each(|trees| trees[0] = Mass::ZERO);
            output.left = Mass::ZERO;
        }
    }

    #[inline(always)]
    fn push(&mut self, row: usize) {
        for output in &mut self.outputs {
            let mass = output.add(row, 0);
            output.left += mass;
        }
    }

    #[inline(always)]
    fn score(&self) -> Score<f64> {
        let error: f64 = self.outputs.iter().map(Output::sides).map(|[left, right]| left.1 + right.1).sum();
        Score { weight: self.outputs[0].left.0[0], gain: self.impurity - error }
    }

    fn predictions(&self) -> [f64; 2] {
        self.outputs[0].sides().map(|(median, _)| self.origin + median * self.step)
    }
}
