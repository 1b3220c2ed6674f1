//! Puts a category's levels in an order, and finds the best cut of that order.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::levels::{Level, NodeLevels};
use super::subsets::LevelKeys;
use crate::support::cpu::vectorised;
use crate::support::error::Result;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::parallel::Control;
use crate::support::rng::Rng;
use crate::support::sort::pair;
use crate::train::criterion::{Formula, with_formula};
use crate::train::rows::Samples;
use crate::train::split::candidate::{Candidate, Cut, LevelOrder};
use crate::train::split::kernel::{SweepKernel, SweptFeature};
use crate::train::split::node::NodeSearch;
use crate::tree::Criterion;

/// Every subset is tried for up to this many levels: eight, and the missing values. Each further level would
/// double the time.
const MAX_ENUMERATED: usize = 9;

/// Makes the candidate splits of one category in one node. It has at least two levels, which are counted.
pub(super) struct OrderCutter<'s, 'a> {
    pub node: &'s mut NodeSearch<'a>,
    pub levels: &'s mut NodeLevels,
    pub keys: &'s mut LevelKeys,
    pub sweep: &'s mut SweepKernel,
    pub samples: Samples<'s>,
    /// What all its candidates share: everything but the order, the cut and the penalty.
    pub blank: Candidate,
    pub control: Control<'s>,
}

impl OrderCutter<'_, '_> {
    /// The subset with the highest gain. With many levels and several target dimensions it is only a good one.
    pub fn best_subset(&mut self) -> Result<Candidate> {
        let criterion = self.node.criterion();
        let has_one_dimension = self.has_one_dimension();
        let n_levels = self.levels.len();
        // A random subset has overwritten the means. Under absolute error, a level's sum is not weighted.
        let is_absolute = criterion == Criterion::AbsoluteError;
        if self.node.options.params.random_splits || is_absolute {
            for level in &mut self.levels.present {
                level.key = level.sum / if is_absolute { level.n_rows } else { level.weight };
            }
        }
        // Limits on the sides' sizes, or Poisson's bar on a side of zeros, can rule out the best cut of the order by
        // mean. The best subset that is allowed then need not be a cut of that order.
        let has_level_of_zeros =
            || criterion == Criterion::Poisson && self.levels.present.iter().any(|level| level.sum == 0.0);
        let is_enumerated = n_levels <= MAX_ENUMERATED
            && (!has_one_dimension || self.node.limits.bars_lopsided_splits() || has_level_of_zeros());
        if n_levels > 2 && (is_enumerated || !has_one_dimension) {
            with_formula!(criterion, F => {
                self.levels.index_rows();
                if is_enumerated {
                    vectorised!(self.node.options.params.cpu, simd => {
                        self.keys.by_best_subset::<_, F>(simd, self.levels, self.node, self.samples)
                    });
                } else {
                    self.keys.by_principal_component(self.levels, &self.node.sums, self.samples);
                }
            }, _ => {});
        }
        let order = self.levels.order_by_key();
        self.best_of_cuts(order, 0..n_levels - 1)
    }

    /// A random cut of a random order.
    pub fn random_subset(&mut self) -> Result<Candidate> {
        let key = self.node.feature_key(self.blank.feature);
        for level in &mut self.levels.present {
            level.key = Rng::new(key ^ u64::from(level.rank)).uniform();
        }
        let order = self.levels.order_by_key();
        let cut = Rng::new(!key).below(self.levels.len() - 1);
        self.best_of_cuts(order, cut..cut + 1)
    }

    /// The split of the pool of rare levels from all the others.
    pub fn pool_apart(&mut self) -> Result<Candidate> {
        let order = self.levels.order_pool_first();
        self.best_of_cuts(order, 0..1)
    }

    /// Whether a level's weight and sum are all that ordering and scoring need.
    fn has_one_dimension(&self) -> bool {
        self.node.sums.totals.len() == 2 && self.node.criterion() != Criterion::AbsoluteError
    }

    /// The best of these cuts of the latest order. Cut `i` has the first `i + 1` levels on its left.
    fn best_of_cuts(&mut self, order: LevelOrder, cuts: Range<usize>) -> Result<Candidate> {
        let cut = if self.has_one_dimension() {
            with_formula!(self.node.criterion(), F => self.cut_by_sums::<F>(cuts), _ => {
                unreachable!("only a formula scores a split from its sums")
            })
        } else {
            self.cut_by_rows(cuts)?
        };
        Ok(Candidate { order, cut, ..self.blank })
    }

    /// Moves whole levels to the left, one by one.
    fn cut_by_sums<F: Formula>(&self, cuts: Range<usize>) -> Cut {
        let NodeSearch { sums, limits, .. } = &*self.node;
        let mut best = Cut::default();
        let mut left = Level::default();
        for (place, &index) in self.levels.order[..cuts.end].iter().enumerate() {
            left.add(&self.levels.present[index as usize]);
            let left_sums =
                if sums.has_classes() { [left.sum, left.weight - left.sum] } else { [left.weight, left.sum] };
            let gain = limits.allowed_gain(F::score(sums, left_sums), left.n_rows);
            let cut = Cut { gain, left_weight: left.weight, rank: place as u32, missing_left: false };
            best = select_unpredictable((gain > best.gain) & (place >= cuts.start), cut, best);
        }
        best
    }

    /// Sweeps the rows, each ranked by its level's place in the order. Clamping the places leaves only these cuts.
    fn cut_by_rows(&mut self, cuts: Range<usize>) -> Result<Cut> {
        self.levels.index_rows();
        let NodeLevels { order, level_of_row, .. } = &*self.levels;
        let place_of_level = scratch(&mut self.keys.place_of_level, order.len());
        for (place, &index) in order.iter().enumerate() {
            place_of_level[index as usize] = place.clamp(cuts.start, cuts.end) as u32;
        }
        let rows = level_of_row.iter().enumerate();
        self.sweep.pairs.clear();
        self.sweep
            .pairs
            .extend_fallibly(rows.map(|(position, &index)| pair(place_of_level[index as usize], position)));
        self.sweep.best_cut(self.node, self.samples, SweptFeature::default(), self.control)
    }
}
