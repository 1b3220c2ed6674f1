//! Picks a node's split from among the best cuts of its features.

use std::ops::Range;

use super::cut::Cut;
use crate::support::real::Real;

/// Where one order of a category's levels lies, in the list of all the orders that were made for the node.
#[derive(Debug, Clone, Copy, Default)]
pub struct LevelOrder {
    pub start: u32,
    pub end: u32,
}

impl LevelOrder {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// One feature's best cut, with what is needed to compare it with other features' and to apply it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Candidate {
    /// An index into the columns that trees may split.
    pub feature: u32,
    /// Of two candidates with equal merit, the one with the lower priority wins.
    pub priority: u32,
    pub cut: Cut,
    /// For a category of many levels, the part of the gain that chance accounts for.
    pub penalty: f64,
    /// For a category, the order of its levels along which the cut's rank counts.
    pub order: LevelOrder,
    /// For a category, whether levels that have only one row were placed by their own targets.
    pub trusts_single_rows: bool,
    /// For a random cut, the threshold that was drawn.
    pub threshold: Option<f64>,
}

impl Candidate {
    /// What candidates are compared by: the gain, less any penalty.
    #[inline(always)]
    pub fn merit(&self) -> f64 {
        self.cut.gain - self.penalty
    }
}

/// The best of the candidates offered so far. The result does not depend on the order of the offers.
#[derive(Debug, Clone)]
pub struct BestSplit {
    best: Candidate,
    /// Under gain ratio, every candidate, since the winner depends on the average of their gains.
    all: Option<Vec<Candidate>>,
}

impl BestSplit {
    pub fn new(is_by_gain_ratio: bool) -> Self {
        Self { best: Candidate::default(), all: is_by_gain_ratio.then(Vec::new) }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.best = Candidate::default();
        self.all.iter_mut().for_each(Vec::clear);
    }

    /// The merit that a candidate must reach to matter. Under gain ratio there is none.
    #[inline]
    pub fn floor(&self) -> Option<f64> {
        self.all.is_none().then(|| self.best.merit())
    }

    /// The priority that a candidate must be under to win, if its merit only equals the floor.
    #[inline]
    pub fn leading_priority(&self) -> u32 {
        self.best.priority
    }

    /// Whether a candidate of this merit could still win.
    #[inline]
    pub fn could_win(&self, merit: f64) -> bool {
        self.floor().is_none_or(|floor| merit >= floor)
    }

    /// Whether no feature has had a split to offer.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.best.cut.gain == f64::NEG_INFINITY && self.all.as_ref().is_none_or(Vec::is_empty)
    }

    /// Takes a candidate into account. Its cut need not exist.
    #[inline(always)]
    pub fn offer(&mut self, candidate: Candidate) {
        if let Some(all) = &mut self.all {
            all.extend(candidate.cut.exists().then_some(candidate));
        } else if (candidate.merit(), self.best.priority) > (self.best.merit(), candidate.priority) {
            self.best = candidate;
        }
    }

    /// Does what [`offer`](Self::offer) would for the node's first candidate, without comparing.
    #[inline(always)]
    pub fn offer_first(&mut self, candidate: Candidate) {
        debug_assert!(self.is_empty() && self.all.is_none());
        self.best = candidate;
    }

    /// The split of a node of this weight, if any candidate had one.
    #[inline(always)]
    pub fn winner(&mut self, node_weight: f64) -> Option<Candidate> {
        if let Some(all) = &mut self.all {
            self.best = best_by_gain_ratio(all, node_weight).unwrap_or_default();
        }
        self.best.cut.exists().then_some(self.best)
    }
}

/// The candidate with the highest gain over its split information. A tiny side makes that information tiny, so as
/// in C4.5 only gains of at least the average compete.
fn best_by_gain_ratio(all: &mut [Candidate], node_weight: f64) -> Option<Candidate> {
    // This fixes the order of the sum, and gives a tie to the lowest priority.
    all.sort_unstable_by_key(|candidate| candidate.priority);
    let highest = all.iter().map(Candidate::merit).fold(f64::NEG_INFINITY, f64::max);
    let average = all.iter().map(|candidate| candidate.merit().max(0.0)).sum::<f64>() / all.len() as f64;
    // Rounding can lift the average of equal gains above them all.
    let min_merit = average.min(highest);
    let ratio = |candidate: &Candidate| {
        let left = candidate.cut.left_weight / node_weight;
        let right = (node_weight - candidate.cut.left_weight) / node_weight;
        candidate.merit() / -(left * left.portable_ln() + right * right.portable_ln())
    };
    all.iter()
        .filter(|candidate| candidate.merit() >= min_merit)
        .map(|candidate| (ratio(candidate), candidate))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, &candidate)| candidate)
}
