//! What a category's split would gain by chance, were its levels unrelated to the targets.
//!
//! Among `n` rows, `k` such levels explain `(k - 1) / (n - 1)` of the squared error, whatever the targets'
//! distribution; Gini impurity is the squared error of one-hot targets. Entropy and Poisson deviance have no such
//! rule: with a rare class, chance explains far more of them. Their splits are therefore judged by squared error.

use super::{Split, Splitter};
use crate::cpu::vectorised;
use crate::criterion::{Formula, Gini, Ledger, Samples, Squared};
use crate::memory::room;
use crate::real::Real;
use crate::{Criterion, Outputs};

/// An impurity and a gain that are equal in exact arithmetic differ by less than this share once rounded.
const ROUNDING: f64 = 1e-9;

#[derive(Debug, Clone)]
pub(super) struct Chance {
    /// The node under squared error or Gini impurity, if the criterion needs that.
    proxy: Option<Ledger>,
    /// What is known of the node, once a category has asked.
    node: Option<NodeSpread>,
    is_left: Vec<bool>,
    left_sums: Vec<f64>,
}

/// What chance can gain in one node, in the units of the proxy if there is one.
#[derive(Debug, Clone, Copy)]
struct NodeSpread {
    n_rows: f64,
    /// The most that one split can gain.
    one_direction: f64,
    /// With many classes a split takes only one direction of `d`, but the best one. For that, `k - 1` becomes
    /// `(√(k - 1) + √(d - 1))²`. This is `√(d - 1)`.
    root_other_directions: f64,
    unevenness: f64,
    /// [`gain`](Self::gain) for two levels, which every category asks for.
    gain_of_two: f64,
}

impl NodeSpread {
    /// About what the best subset of this many levels gains by chance.
    fn gain(&self, n_levels: usize) -> f64 {
        let root_freedom = ((n_levels - 1) as f64).sqrt() + self.root_other_directions;
        // Uneven weights leave a level fewer rows in effect, unless it has only one.
        let inflation = 1.0 + self.unevenness * (1.0 - n_levels as f64 / self.n_rows);
        let share = inflation * root_freedom * root_freedom / (self.n_rows - 1.0);
        self.one_direction * share.smaller(1.0) * (1.0 + ROUNDING)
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
        let proxy = proxy.map(|criterion| Ledger::new(criterion, outputs));
        Self { proxy, node: None, is_left: Vec::new(), left_sums: Vec::new() }
    }

    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.node = None;
    }
}

impl Splitter<'_> {
    /// The least that [`charge`](Self::charge) can be for any split of this many levels.
    pub(super) fn least_charge(&mut self, samples: Samples, n_levels: usize) -> f64 {
        if self.chance.proxy.is_some() { 0.0 } else { self.chance_gain(samples, n_levels) }
    }

    /// The part of a split's gain that chance accounts for, had it been the best split of this many levels.
    /// The split must be a cut of the latest order.
    pub(super) fn charge(&mut self, split: &Split, samples: Samples, n_levels: usize) -> f64 {
        let by_chance = self.chance_gain(samples, n_levels);
        let Chance { proxy: Some(proxy), is_left, left_sums, .. } = &mut self.chance else {
            return by_chance;
        };
        if split.cut.gain <= 0.0 {
            return 0.0;
        }
        self.levels.index_rows(&self.ranks[..samples.len()]);
        let is_left = room(is_left, self.levels.order.len());
        for (place, &index) in self.levels.order.iter().enumerate() {
            is_left[index as usize] = place <= split.cut.rank as usize;
        }
        let sums = room(left_sums, proxy.totals.len());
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
        let node = self.chance.node.unwrap_or_else(|| self.measure_node(samples));
        if n_levels == 2 { node.gain_of_two } else { node.gain(n_levels) }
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
        let mut node = NodeSpread {
            n_rows: samples.len() as f64,
            one_direction,
            root_other_directions: (impurity / one_direction - 1.0).larger(0.0).sqrt(),
            unevenness: vectorised!(self.params.cpu, _simd => self.ledger.unevenness(samples)),
            gain_of_two: 0.0,
        };
        node.gain_of_two = node.gain(2);
        *self.chance.node.insert(node)
    }
}
