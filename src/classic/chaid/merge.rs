//! CHAID's merging of a feature's categories into groups.
//!
//! Each category starts as its own group. Every pair of groups that may be merged is tested on its own rows,
//! and the pair with the largest p-value, which is the most similar, is merged. This repeats until all the
//! pairs differ significantly. Afterwards, each group that is too small joins the group that is most similar
//! to it.

use super::group::{Group, PredictorKind, test_groups};
use crate::classic::stats::{LN_P_TOLERANCE, Moments, argmax, sum};
use crate::classic::training::{TargetKind, WEIGHT_TOLERANCE};

/// A nominal feature with more categories than this has them pooled first. Each merge looks at every pair, so
/// the time grows with the cube of their number. Up to 256 levels and the missing values are merged exactly.
const MAX_CATEGORIES: usize = 257;

/// Two groups, by their indices, and the logarithm of the p-value of their difference.
#[derive(Clone, Copy)]
struct Pair {
    low: usize,
    high: usize,
    ln_p: f64,
}

/// The groups of one feature while they are being merged.
pub struct Merger {
    /// For an ordered feature these are in order, and a group that holds only the missing values is last.
    groups: Vec<Group>,
    /// The result of each test that has been made and is still valid, at `[high][low]` for groups
    /// `low < high`.
    ln_p_cache: Vec<Vec<Option<f64>>>,
    predictor_kind: PredictorKind,
    target_kind: TargetKind,
}

impl Merger {
    pub fn new(mut groups: Vec<Group>, predictor_kind: PredictorKind, target_kind: TargetKind) -> Self {
        if predictor_kind == PredictorKind::Nominal && groups.len() > MAX_CATEGORIES {
            groups = pool_categories(groups, target_kind);
        }
        let ln_p_cache = (0..groups.len()).map(|high| vec![None; high]).collect();
        Self { groups, ln_p_cache, predictor_kind, target_kind }
    }

    /// Merges the most similar pair while its p-value is above `alpha_merge`. It leaves at least two groups,
    /// since whether those differ is for the test of the split to say.
    pub fn merge_similar_groups(&mut self, alpha_merge: f64) {
        while self.groups.len() > 2 {
            let pair = self.most_similar_pair(None);
            if pair.ln_p <= alpha_merge.ln() {
                break;
            }
            self.merge(pair);
        }
    }

    /// Merges the lightest group with the one most similar to it, until none is lighter than `min_weight`.
    pub fn merge_small_groups(&mut self, min_weight: f64) {
        while self.groups.len() > 1 {
            let lightest = argmax(self.groups.iter().map(|group| -group.weight(self.target_kind)));
            if self.groups[lightest].weight(self.target_kind) >= min_weight - WEIGHT_TOLERANCE {
                break;
            }
            let pair = self.most_similar_pair(Some(lightest));
            self.merge(pair);
        }
    }

    pub fn into_groups(self) -> Vec<Group> {
        self.groups
    }

    /// The pair with the largest p-value, among those that may be merged and that include `member`, if it is
    /// given.
    fn most_similar_pair(&mut self, member: Option<usize>) -> Pair {
        let mut best = Pair { low: 0, high: 1, ln_p: f64::NEG_INFINITY };
        for high in 1..self.groups.len() {
            let merges_with_any =
                self.predictor_kind == PredictorKind::Nominal || self.groups[high].has_only_missing_values();
            let first_partner = if merges_with_any { 0 } else { high - 1 };
            for low in first_partner..high {
                if member.is_none_or(|member| member == low || member == high) {
                    let ln_p = self.ln_p(low, high);
                    if ln_p > best.ln_p + LN_P_TOLERANCE {
                        best = Pair { low, high, ln_p };
                    }
                }
            }
        }
        best
    }

    #[inline]
    fn ln_p(&mut self, low: usize, high: usize) -> f64 {
        *self.ln_p_cache[high][low].get_or_insert_with(|| {
            let pair = [&self.groups[low], &self.groups[high]];
            // Groups that cannot be tested, as when both hold only the same class, have a p-value of 1.
            test_groups(pair.into_iter(), self.target_kind).map_or(0.0, |test| test.ln_p)
        })
    }

    fn merge(&mut self, pair: Pair) {
        let Pair { low, high, .. } = pair;
        let absorbed = self.groups.remove(high);
        self.groups[low].absorb(absorbed);

        // Group `high` is gone, so its row and its column of the cache go too.
        self.ln_p_cache.remove(high);
        for row in &mut self.ln_p_cache[high..] {
            row.remove(high);
        }
        // Group `low` has changed, so its tests must be made again.
        self.ln_p_cache[low].fill(None);
        for row in &mut self.ln_p_cache[low + 1..] {
            row[low] = None;
        }
    }
}

/// Reduces the categories to at most [`MAX_CATEGORIES`] groups, without tests. It sorts them so that similar
/// ones are neighbours, and joins runs of equal length.
fn pool_categories(mut categories: Vec<Group>, target_kind: TargetKind) -> Vec<Group> {
    let sort_key = |category: &Group| match target_kind {
        TargetKind::Numbers => Moments::from_row(&category.row).mean(),
        TargetKind::Classes => {
            // This sorts by the majority class, and then by that class's share.
            let majority = argmax(category.row.iter().copied());
            majority as f64 + category.row[majority] / sum(&category.row)
        }
    };
    categories.sort_by(|a, b| sort_key(a).total_cmp(&sort_key(b)));
    let run_length = categories.len().div_ceil(MAX_CATEGORIES);
    let mut pooled: Vec<Group> = Vec::new();
    for (index, category) in categories.into_iter().enumerate() {
        if index % run_length == 0 {
            pooled.push(category);
        } else {
            pooled[index / run_length].absorb(category);
        }
    }
    pooled
}
