//! What a category's split would gain by chance, were its levels unrelated to the targets.
//!
//! Among `n` rows, `k` such levels explain `(k - 1) / (n - 1)` of the squared error, whatever the targets'
//! distribution; Gini impurity is the squared error of one-hot targets. Entropy and Poisson deviance have no such
//! rule: with a rare class, chance explains far more of them. Their splits are therefore judged by a *proxy*: the
//! same node under Gini impurity or squared error.
//!
//! With many classes or outputs, one split takes only a small part of what the levels explain, and in a small node
//! chance could gain as much. The levels may then prove themselves together, by an analysis of variance.

use super::anova::{Anova, BetweenLevels};
use super::levels::NodeLevels;
use crate::data::Outputs;
use crate::support::cpu::vectorised;
use crate::support::memory::scratch;
use crate::support::real::Real;
use crate::train::criterion::{Formula, Gini, NodeSums, SquaredError};
use crate::train::rows::Samples;
use crate::train::split::candidate::Cut;
use crate::train::split::node::NodeSearch;
use crate::tree::Criterion;

/// Where chance explains a whole impurity, a perfect split must not beat it by rounding, so chance is overstated by
/// this share. The two differ by a few roundings of 2^-53, and for numbers by up to 2^-51 of the largest possible
/// impurity for each row. The test is statistical, so a margin this small rejects no real signal.
const ROUNDING: f64 = 1e-9;

/// The analysis of variance allows chance this many standard deviations over its mean, which about one column of
/// noise in 30 exceeds. More would pass over real signal in levels of two or three rows.
const DEVIATIONS: f64 = 2.0;

/// The variance within levels is estimated from at least this many repeats. With fewer, chance often halves it.
const MIN_REPEATS: usize = 16;

/// Works out the penalties of the categories of one node after another.
#[derive(Debug, Clone)]
pub(super) struct Chance {
    /// The node under squared error or Gini impurity, if the criterion needs that. It is opened with `model`.
    proxy: Option<NodeSums>,
    /// What chance can gain in the node, once a category has asked.
    model: Option<ChanceModel>,
    /// The share of any split's gain that [`analyse_variance`](Self::analyse_variance) put down to chance.
    share_by_chance: f64,
    anova: Anova,
    /// Scratch space for scoring a split by the proxy.
    is_level_left: Vec<bool>,
    left_sums: Vec<f64>,
}

/// What chance can gain in one node, in the units of the proxy if there is one.
#[derive(Debug, Clone, Copy)]
struct ChanceModel {
    n_rows: f64,
    impurity: f64,
    /// The most that one split can gain, which is the impurity along one direction of the targets.
    one_direction: f64,
    /// With many classes a split takes only one direction of `d`, but the best one. For that, `k - 1` becomes
    /// `(√(k - 1) + √(d - 1))²`. This is `√(d - 1)`.
    root_other_directions: f64,
    weight_unevenness: f64,
}

impl ChanceModel {
    /// About what the best subset of this many levels gains by chance.
    fn gain_of_best_subset(&self, n_levels: usize) -> f64 {
        let root_freedom = ((n_levels - 1) as f64).sqrt() + self.root_other_directions;
        let share = self.inflation(n_levels) * root_freedom * root_freedom / (self.n_rows - 1.0);
        self.one_direction * share.smaller(1.0) * (1.0 + ROUNDING)
    }

    /// What a leaf for each of this many levels seldom exceeds by chance.
    fn gain_of_all_levels(&self, n_levels: usize) -> f64 {
        let mean = (self.inflation(n_levels) * (n_levels - 1) as f64 / (self.n_rows - 1.0)).smaller(1.0);
        // The share follows a beta distribution in each direction.
        let n_directions = self.impurity / self.one_direction;
        let variance = 2.0 * mean * (1.0 - mean) / ((self.n_rows + 1.0) * n_directions);
        self.impurity * (mean + DEVIATIONS * variance.sqrt()) * (1.0 + ROUNDING)
    }

    /// Uneven weights leave a level fewer rows in effect, unless it has only one.
    fn inflation(&self, n_levels: usize) -> f64 {
        1.0 + self.weight_unevenness * (1.0 - n_levels as f64 / self.n_rows)
    }
}

/// Whether the node's targets vary in several directions: among more than two classes, or several outputs.
fn has_many_directions(node: &NodeSearch) -> bool {
    node.sums.totals.len() > 2 && node.criterion() != Criterion::AbsoluteError
}

impl Chance {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        let proxy = match criterion {
            Criterion::Entropy | Criterion::GainRatio => Some(Criterion::Gini),
            Criterion::Poisson => Some(Criterion::SquaredError),
            // Chance explains a little less of the absolute error, and squares would let outliers decide.
            Criterion::Gini | Criterion::SquaredError | Criterion::AbsoluteError => None,
        };
        Self {
            proxy: proxy.map(|criterion| NodeSums::new(criterion, outputs)),
            model: None,
            share_by_chance: 1.0,
            anova: Anova::default(),
            is_level_left: Vec::new(),
            left_sums: Vec::new(),
        }
    }

    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.model = None;
    }

    /// Whether one row of a level predicts the level's other rows better than the node's mean does. Its squared
    /// error is twice the variance within levels, which the levels that repeat show. They must not be pooled yet.
    pub fn are_single_rows_reliable(
        &mut self,
        node: &mut NodeSearch,
        levels: &mut NodeLevels,
        samples: Samples,
    ) -> bool {
        let n_repeats = samples.len() - levels.len();
        if n_repeats < MIN_REPEATS || node.criterion() == Criterion::AbsoluteError {
            return false;
        }
        let impurity = self.model(node, samples).impurity;
        let beats_mean = |within: f64, total: f64, n_rows: usize| {
            2.0 * within / (n_repeats as f64) < total / (n_rows - 1) as f64
        };
        // A bound that costs no pass over the rows often settles it.
        if self.proxy.is_none() && !beats_mean(impurity - levels.max_gain(node), impurity, samples.len()) {
            return false;
        }
        let between = self.between_levels(node, levels, samples);
        let within = (impurity - between.all_levels).larger(impurity * ROUNDING);
        // With a rare class, the rows that repeat may agree only because they all lack it.
        let n_repeated_rows = samples.len() - levels.n_rare;
        beats_mean(within, impurity, samples.len())
            && beats_mean(within, within + between.repeated_levels, n_repeated_rows)
    }

    /// Tests the levels against chance all together, if that could clear a split that its own test does not. It
    /// must be called for a category before [`max_merit`](Self::max_merit) or [`penalty`](Self::penalty).
    pub fn analyse_variance(
        &mut self,
        node: &mut NodeSearch,
        levels: &mut NodeLevels,
        samples: Samples,
        are_single_rows_reliable: bool,
    ) {
        self.share_by_chance = 1.0;
        if !(are_single_rows_reliable || has_many_directions(node)) {
            return;
        }
        let model = self.model(node, samples);
        let by_chance = model.gain_of_all_levels(levels.len());
        if by_chance >= model.impurity {
            return;
        }
        let gain = self.between_levels(node, levels, samples).all_levels;
        if gain > by_chance {
            self.share_by_chance = by_chance / gain;
        }
    }

    /// The least penalty that any split in the node can have. It leaves out the unevenness of the weights, which
    /// only adds to a penalty, and is slow to measure.
    pub fn min_penalty(&self, node: &mut NodeSearch) -> f64 {
        if self.proxy.is_some() || has_many_directions(node) {
            0.0
        } else {
            node.impurity() / (node.sums.n_rows - 1) as f64
        }
    }

    /// The highest merit that a split of this many levels can have, if it gains no more than `max_gain`.
    pub fn max_merit(
        &mut self,
        node: &mut NodeSearch,
        samples: Samples,
        n_levels: usize,
        max_gain: f64,
    ) -> f64 {
        if self.proxy.is_some() {
            return max_gain;
        }
        let by_chance = self.model(node, samples).gain_of_best_subset(n_levels);
        // The model has computed the impurity, which also bounds the gain.
        let max_gain = node
            .known_impurity()
            .map_or(max_gain, |impurity| max_gain.smaller(impurity + node.sums.tolerance));
        let share = self.share_by_chance;
        max_gain - if share < 1.0 { by_chance.smaller(share * max_gain) } else { by_chance }
    }

    /// The part of a cut's gain that chance accounts for, had it been the best split of this many levels. It must be
    /// a cut of the latest order.
    pub fn penalty(
        &mut self,
        node: &mut NodeSearch,
        levels: &mut NodeLevels,
        samples: Samples,
        cut: &Cut,
        n_levels: usize,
    ) -> f64 {
        let by_chance = self.model(node, samples).gain_of_best_subset(n_levels);
        let penalty = self.in_criterion_units(by_chance, levels, samples, cut);
        let share = self.share_by_chance;
        if share < 1.0 && cut.gain > 0.0 { penalty.smaller(share * cut.gain) } else { penalty }
    }

    /// Converts a gain by chance from the proxy's units, as the same share of the cut's gain.
    fn in_criterion_units(
        &mut self,
        by_chance: f64,
        levels: &mut NodeLevels,
        samples: Samples,
        cut: &Cut,
    ) -> f64 {
        let Some(proxy) = &self.proxy else { return by_chance };
        if cut.gain <= 0.0 {
            return 0.0;
        }
        levels.index_rows();
        let is_level_left = scratch(&mut self.is_level_left, levels.order.len());
        for (place, &index) in levels.order.iter().enumerate() {
            is_level_left[index as usize] = place <= cut.rank as usize;
        }
        let left_sums = scratch(&mut self.left_sums, proxy.totals.len());
        left_sums.fill(0.0);
        proxy.for_each_amount(samples, |row, channel, amount| {
            left_sums[channel] += amount * f64::from(is_level_left[levels.level_of_row[row] as usize]);
        });
        let score = if proxy.has_classes() {
            Gini::score(proxy, &*left_sums)
        } else {
            SquaredError::score(proxy, &*left_sums)
        };
        if score.gain > by_chance { cut.gain * (by_chance / score.gain) } else { cut.gain }
    }

    fn between_levels(
        &mut self,
        node: &NodeSearch,
        levels: &mut NodeLevels,
        samples: Samples,
    ) -> BetweenLevels {
        debug_assert!(self.model.is_some(), "the proxy must be open");
        levels.index_rows();
        self.anova.between(levels, self.proxy.as_ref().unwrap_or(&node.sums), samples)
    }

    #[inline(always)]
    fn model(&mut self, node: &mut NodeSearch, samples: Samples) -> ChanceModel {
        self.model.unwrap_or_else(|| self.measure(node, samples))
    }

    fn measure(&mut self, node: &mut NodeSearch, samples: Samples) -> ChanceModel {
        let cpu = node.options.params.cpu;
        let impurity = match &mut self.proxy {
            Some(proxy) => vectorised!(cpu, simd => {
                let is_open = proxy.open(simd, samples);
                debug_assert!(is_open, "the node is open under its criterion, so its targets differ");
                proxy.impurity(simd)
            }),
            None => node.impurity(),
        };
        let one_direction =
            impurity.smaller(self.proxy.as_ref().unwrap_or(&node.sums).max_gain_of_one_split());
        let model = ChanceModel {
            n_rows: samples.len() as f64,
            impurity,
            one_direction,
            root_other_directions: (impurity / one_direction - 1.0).larger(0.0).sqrt(),
            weight_unevenness: vectorised!(cpu, node.sums.weight_unevenness(samples)),
        };
        *self.model.insert(model)
    }
}
