//! Picks the winner among the features' best cuts.

use super::limits::Cut;
use crate::support::real::Real;

/// A feature's best cut.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Split {
    pub feature: u32,
    pub(super) priority: u32,
    pub(super) cut: Cut,
    /// What is taken off the gain when it competes.
    pub(super) charge: f64,
    /// For a category, the range of the node's level orders that the cut's rank counts along.
    pub(super) order: [u32; 2],
    /// For a category, whether levels with one row are placed by their own targets.
    pub(super) trusts_single_rows: bool,
    /// A threshold chosen in advance.
    pub(super) threshold: Option<f64>,
}

impl Split {
    #[inline(always)]
    pub(super) fn merit(&self) -> f64 {
        self.cut.gain - self.charge
    }
}

#[derive(Debug, Clone)]
pub(super) struct BestSplit {
    pub best: Split,
    /// Every entrant, if they compete by gain ratio.
    all: Option<Vec<Split>>,
}

impl BestSplit {
    pub fn new(is_by_ratio: bool) -> Self {
        Self { best: Split::default(), all: is_by_ratio.then(Vec::new) }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.best = Split::default();
        self.all.iter_mut().for_each(Vec::clear);
    }

    /// The merit below which a cut cannot matter, if there is one.
    #[inline]
    pub fn floor(&self) -> Option<f64> {
        self.all.is_none().then(|| self.best.merit())
    }

    /// Whether a split of this merit could still win.
    #[inline]
    pub fn is_within_reach(&self, merit: f64) -> bool {
        self.floor().is_none_or(|floor| merit >= floor)
    }

    /// Whether no feature has had a split to enter.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.best.cut.gain == f64::NEG_INFINITY && self.all.as_ref().is_none_or(Vec::is_empty)
    }

    #[inline(always)]
    pub fn enter(&mut self, split: Split) {
        if let Some(all) = &mut self.all {
            all.extend((split.cut.gain > f64::NEG_INFINITY).then_some(split));
        } else if (split.merit(), self.best.priority) > (self.best.merit(), split.priority) {
            self.best = split;
        }
    }

    /// Takes the first entrant, where they compete by gain.
    #[inline(always)]
    pub fn open_with(&mut self, split: Split) {
        self.best = split;
    }

    /// Makes `best` the winner in a node of this weight, and returns whether there is one.
    #[inline(always)]
    pub fn decide(&mut self, weight: f64) -> bool {
        if let Some(all) = &mut self.all {
            self.best = Self::by_ratio(all, weight).unwrap_or_default();
        }
        self.best.cut.gain > f64::NEG_INFINITY
    }

    fn by_ratio(all: &mut [Split], weight: f64) -> Option<Split> {
        // Tiny sides have tiny split information, so as in C4.5 only gains of at least the average compete.
        all.sort_unstable_by_key(|split| split.priority);
        let highest = all.iter().map(Split::merit).fold(f64::NEG_INFINITY, f64::max);
        let least =
            (all.iter().map(|split| split.merit().max(0.0)).sum::<f64>() / all.len() as f64).min(highest);
        let ratio = |split: &Split| {
            let (left, right) = (split.cut.weight / weight, (weight - split.cut.weight) / weight);
            split.merit() / -(left * left.portable_ln() + right * right.portable_ln())
        };
        let ratios = all.iter().filter(|split| split.merit() >= least).map(|split| (ratio(split), split));
        ratios.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|best| *best.1)
    }
}
