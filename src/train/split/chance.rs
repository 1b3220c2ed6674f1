//! What a category's split would gain by chance, were its levels unrelated to the targets.
//!
//! Among `n` rows, `k` such levels explain `(k - 1) / (n - 1)` of the squared error, whatever the targets'
//! distribution; Gini impurity is the squared error of one-hot targets. Entropy and Poisson deviance have no such
//! rule: with a rare class, chance explains far more of them. Their splits are therefore judged by squared error.
//!
//! With many classes or outputs, one split takes only a small part of what the levels explain, and in a small node
//! chance could gain as much. The levels may then prove themselves together, by an analysis of variance.

use super::anova::{Anova, Between};
use super::{Split, Splitter};
use crate::data::Outputs;
use crate::support::cpu::vectorised;
use crate::support::memory::scratch;
use crate::support::real::Real;
use crate::train::criterion::{Formula, Gini, NodeSums, Squared};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// An impurity and a gain that are equal in exact arithmetic differ by less than this share once rounded.
const ROUNDING: f64 = 1e-9;

/// The analysis of variance charges this many standard deviations over the mean of chance, which about one column
/// of noise in 30 exceeds. More would pass over real signal in levels of two or three rows.
const DEVIATIONS: f64 = 2.0;

/// The variance within levels is estimated from at least this many repeats. With fewer, chance often halves it.
const MIN_REPEATS: usize = 16;

#[derive(Debug, Clone)]
pub(super) struct Chance {
    /// The node under squared error or Gini impurity, if the criterion needs that.
    proxy: Option<NodeSums>,
    /// What is known of the node, once a category has asked.
    node: Option<NodeSpread>,
    /// The share of any split's gain that [`Splitter::analyse_variance`] put down to chance.
    share_by_chance: f64,
    anova: Anova,
    is_left: Vec<bool>,
    left_sums: Vec<f64>,
}

/// What chance can gain in one node, in the units of the proxy if there is one.
#[derive(Debug, Clone, Copy)]
struct NodeSpread {
    n_rows: f64,
    impurity: f64,
    /// The most that one split can gain.
    one_direction: f64,
    /// With many classes a split takes only one direction of `d`, but the best one. For that, `k - 1` becomes
    /// `(√(k - 1) + √(d - 1))²`. This is `√(d - 1)`.
    root_other_directions: f64,
    unevenness: f64,
}

impl NodeSpread {
    /// About what the best subset of this many levels gains by chance.
    fn gain(&self, n_levels: usize) -> f64 {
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
        1.0 + self.unevenness * (1.0 - n_levels as f64 / self.n_rows)
    }
}

impl Chance {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        let proxy = match criterion {
            Criterion::Entropy | Criterion::GainRatio => Some(Criterion::Gini),
            Criterion::Poisson => Some(Criterion::SquaredError),
            // Chance explains a little less of the absolute error, and squares would let outliers decide.
            Criterion::Gini | Criterion::SquaredError | Criterion::AbsoluteError => None,
        };
        let proxy = proxy.map(|criterion| NodeSums::new(criterion, outputs));
        Self {
            proxy,
            node: None,
            share_by_chance: 1.0,
            anova: Anova::default(),
            is_left: Vec::new(),
            left_sums: Vec::new(),
        }
    }

    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.node = None;
    }
}

impl Splitter<'_> {
    /// Whether the node's targets vary in several directions: among more than two classes, or several outputs.
    fn has_many_directions(&self) -> bool {
        self.ledger.totals.len() > 2 && self.params.criterion != Criterion::AbsoluteError
    }

    /// Whether one row of a level predicts the level's other rows better than the node's mean does. Its squared
    /// error is twice the variance within levels, which the levels that repeat show. They must not be pooled yet.
    pub(super) fn are_single_rows_reliable(&mut self, samples: Samples) -> bool {
        let n_repeats = samples.len() - self.levels.present.len();
        if n_repeats < MIN_REPEATS || self.params.criterion == Criterion::AbsoluteError {
            return false;
        }
        let impurity = self.node_spread(samples).impurity;
        let beats_mean = |within: f64, total: f64, n_rows: usize| {
            2.0 * within / (n_repeats as f64) < total / (n_rows - 1) as f64
        };
        if self.chance.proxy.is_none() && !beats_mean(impurity - self.most_gain(), impurity, samples.len()) {
            return false;
        }
        let between = self.between_levels(samples);
        let within = (impurity - between.all_levels).larger(impurity * ROUNDING);
        // With a rare class, the rows that repeat may agree only because they all lack it.
        let n_repeated_rows = samples.len() - self.levels.n_rare;
        beats_mean(within, impurity, samples.len())
            && beats_mean(within, within + between.repeated_levels, n_repeated_rows)
    }

    /// Tests the levels against chance all together, if that could clear a split that its own test does not.
    /// The charges that follow depend on the result.
    pub(super) fn analyse_variance(&mut self, samples: Samples, is_reliable: bool) {
        self.chance.share_by_chance = 1.0;
        if !(is_reliable || self.has_many_directions()) {
            return;
        }
        let node = self.node_spread(samples);
        let by_chance = node.gain_of_all_levels(self.levels.present.len());
        if by_chance >= node.impurity {
            return;
        }
        let gain = self.between_levels(samples).all_levels;
        if gain > by_chance {
            self.chance.share_by_chance = by_chance / gain;
        }
    }

    fn between_levels(&mut self, samples: Samples) -> Between {
        self.levels.index_rows(&self.ranks[..samples.len()]);
        let ledger = self.chance.proxy.as_ref().unwrap_or(&self.ledger);
        self.chance.anova.between(&self.levels, ledger, samples)
    }

    /// The least that any split in the node can be charged. It leaves out the unevenness of the weights, which
    /// only adds to a charge, and is slow to measure.
    pub(super) fn least_charge(&mut self, samples: Samples) -> f64 {
        if self.chance.proxy.is_some() || self.has_many_directions() {
            0.0
        } else {
            self.impurity() / (samples.len() - 1) as f64
        }
    }

    /// The highest merit that a split of this many levels can have, if it gains no more than `most_gain`.
    pub(super) fn most_merit(&mut self, samples: Samples, n_levels: usize, most_gain: f64) -> f64 {
        if self.chance.proxy.is_some() {
            return most_gain;
        }
        let by_chance = self.chance_gain(samples, n_levels);
        // The test of the split has measured the node, and so bounded the gain.
        let most_gain =
            self.impurity.map_or(most_gain, |impurity| most_gain.smaller(impurity + self.ledger.tolerance));
        let share = self.chance.share_by_chance;
        most_gain - if share < 1.0 { by_chance.smaller(share * most_gain) } else { by_chance }
    }

    /// The part of a split's gain that chance accounts for, had it been the best split of this many levels.
    /// The split must be a cut of the latest order.
    pub(super) fn charge(&mut self, split: &Split, samples: Samples, n_levels: usize) -> f64 {
        let charge = self.charge_alone(split, samples, n_levels);
        let share = self.chance.share_by_chance;
        if share < 1.0 && split.cut.gain > 0.0 { charge.smaller(share * split.cut.gain) } else { charge }
    }

    /// The charge by the test of the split itself.
    fn charge_alone(&mut self, split: &Split, samples: Samples, n_levels: usize) -> f64 {
        let by_chance = self.chance_gain(samples, n_levels);
        let Chance { proxy: Some(proxy), is_left, left_sums, .. } = &mut self.chance else {
            return by_chance;
        };
        if split.cut.gain <= 0.0 {
            return 0.0;
        }
        self.levels.index_rows(&self.ranks[..samples.len()]);
        let is_left = scratch(is_left, self.levels.order.len());
        for (place, &index) in self.levels.order.iter().enumerate() {
            is_left[index as usize] = place <= split.cut.rank as usize;
        }
        let sums = scratch(left_sums, proxy.totals.len());
        sums.fill(0.0);
        proxy.deposits(samples, |row, channel, amount| {
            sums[channel] += amount * f64::from(is_left[self.levels.of_row[row] as usize]);
        });
        let score =
            if proxy.has_classes() { Gini::score(proxy, &*sums) } else { Squared::score(proxy, &*sums) };
        if score.gain > by_chance { split.cut.gain * (by_chance / score.gain) } else { split.cut.gain }
    }

    #[inline(always)]
    fn chance_gain(&mut self, samples: Samples, n_levels: usize) -> f64 {
        self.node_spread(samples).gain(n_levels)
    }

    #[inline(always)]
    fn node_spread(&mut self, samples: Samples) -> NodeSpread {
        self.chance.node.unwrap_or_else(|| self.measure_node(samples))
    }

    fn measure_node(&mut self, samples: Samples) -> NodeSpread {
        let impurity = match &mut self.chance.proxy {
            // The node is open under the criterion, so its targets differ.
            Some(proxy) => vectorised!(self.params.cpu, simd => {
                proxy.open(simd, samples);
                proxy.impurity(simd)
            }),
            None => self.impurity(),
        };
        let ledger = self.chance.proxy.as_ref().unwrap_or(&self.ledger);
        let one_direction = impurity.smaller(ledger.most_gain_of_one_split());
        let node = NodeSpread {
            n_rows: samples.len() as f64,
            impurity,
            one_direction,
            root_other_directions: (impurity / one_direction - 1.0).larger(0.0).sqrt(),
            unevenness: vectorised!(self.params.cpu, _simd => self.ledger.unevenness(samples)),
        };
        *self.chance.node.insert(node)
    }
}
