//! CRUISE's 2D method, which chooses a feature by testing each feature and each pair of features.
//!
//! Every test is Pearson's chi-square of the classes against a few groups of rows. Alone, a feature groups
//! the rows by its levels, or by its quartiles if it is ordered. A pair groups them by the combinations of
//! its two features, with halves in place of quartiles. The tables have different degrees of freedom, so each
//! statistic is converted to a standard normal score, and the highest score wins.
//!
//! A split needs one feature, so a pair's score is credited to one of its members. That is the unordered
//! member of a mixed pair, and otherwise the one with the higher score alone. This rule favours unordered
//! features. To offset that, the scores of ordered features are multiplied by a factor that is measured once
//! for each fit.

use statrs::function::erf::erfc;

use crate::classic::discriminant::selection::Selection;
use crate::classic::stats::{ChiSquare, normal_score, sum};
use crate::classic::training::{Case, Data, NodeSample, TargetTable, summarise};
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;
use crate::support::rng::Rng;

/// The number of shuffles of the classes from which the bias factor is measured. More would give a steadier
/// factor, but each costs as much as choosing the feature of one node.
const N_SHUFFLES: usize = 100;
/// The most rows that take part in those shuffles. It bounds their cost on large data. The scores of
/// unrelated features are close to standard normal for any large number of rows, so more rows would add
/// little.
const MAX_SHUFFLED_ROWS: usize = 1_000;
/// In measuring the bias factor, a lower score is taken as this. No factor can make a score of zero or less
/// win, and the floor keeps the factor finite.
const MIN_SHUFFLED_SCORE: f64 = 0.1;
/// Scores within this of each other tie, and the earlier feature wins, so that rounding does not choose
/// between features that group the rows alike. Scores are in standard deviations, of which a billionth means
/// nothing.
const SCORE_TOLERANCE: f64 = 1e-9;
/// A smaller chi-square is taken as this. Zero would have a score of minus infinity, which means "not
/// tested".
const MIN_CHI_SQUARE: f64 = 1e-12;
/// Within this relative distance of its singular point, the Peizer-Pratt formula is replaced by its limit.
/// Closer in, the formula subtracts nearly equal numbers, whereas the limit's relative error is less than
/// this distance.
const PEIZER_PRATT_SINGULARITY: f64 = 1e-4;
/// The number of groups of an ordered feature that is tested alone.
const N_QUARTILES: usize = 4;
/// The group of a case whose value is missing. It is the key that a [`TargetTable`] keeps out of its rows.
const MISSING_GROUP: usize = 0;

/// The 2D method, calibrated for one data set.
pub struct PairSelector {
    /// The factor on the scores of ordered features. It is at least 1.
    bias_factor: f64,
}

impl PairSelector {
    /// Measures the bias factor.
    ///
    /// Once the classes are shuffled, no feature is better than another. The ordered features should then win
    /// as often as their share of the features. Each shuffle gives the factor that they would have needed to
    /// win it, and the quantile of those factors at that share is the fair one.
    pub fn calibrated(data: &Data, seed: u64, control: Control) -> Self {
        let mut rng = Rng::new(seed);
        let mut table = TargetTable::default();
        // A shuffled row is one independent observation, whatever its weight.
        let mut cases: Vec<Case> =
            data.cases.iter().map(|&case| Case { weight: 1.0, ..case }).collect_fallibly();
        rng.shuffle(&mut cases);
        cases.truncate(MAX_SHUFFLED_ROWS);
        let node = summarise(data, &mut cases);
        let features = group_features(&NodeSample { data, node: &node, cases: &cases, control }, &mut table);
        let n_ordered = features.iter().filter(|feature| !feature.is_unordered).count();
        if n_ordered == 0 || n_ordered == features.len() {
            return Self { bias_factor: 1.0 };
        }

        let mut classes: Vec<u32> = cases.iter().map(|case| case.class_in_node).collect_fallibly();
        let mut needed_factors = [1.0; N_SHUFFLES];
        for needed_factor in &mut needed_factors {
            rng.shuffle(&mut classes);
            for (case, &class) in cases.iter_mut().zip(&classes) {
                case.class_in_node = class;
            }
            let sample = NodeSample { data, node: &node, cases: &cases, control };
            let Leaders { ordered, unordered } = find_leaders(&sample, &features, &mut table);
            if ordered.score < unordered.score {
                *needed_factor = unordered.score.max(0.0) / ordered.score.max(MIN_SHUFFLED_SCORE);
            }
        }
        needed_factors.sort_by(f64::total_cmp);
        Self { bias_factor: needed_factors[N_SHUFFLES * n_ordered / features.len()].max(1.0) }
    }

    /// Chooses the feature to split on. It is `None` if no feature can be tested.
    pub fn select_feature(&self, sample: &NodeSample, table: &mut TargetTable) -> Option<Selection> {
        let features = group_features(sample, table);
        let Leaders { ordered, unordered } = find_leaders(sample, &features, table);
        let winner = if self.bias_factor * ordered.score >= unordered.score { ordered } else { unordered };
        Some(Selection { feature: winner.feature?, test: None, differs_in_variance: false })
    }
}

/// A feature that varies in a node, reduced to groups: its levels, or its quartiles.
struct GroupedFeature {
    feature: usize,
    is_unordered: bool,
    n_groups: usize,
    /// The group of each of the node's cases, from 1 to `n_groups`, or [`MISSING_GROUP`].
    groups: Vec<u32>,
}

impl GroupedFeature {
    /// In a pair, quartiles are joined into halves and levels stay apart. So this many low bits are dropped
    /// from a group's index.
    fn pair_shift(&self) -> usize {
        usize::from(!self.is_unordered)
    }

    fn n_groups_in_pair(&self) -> usize {
        self.n_groups >> self.pair_shift()
    }

    /// The group within a pair, counted from 0, of the case at this position. It is `None` for a missing
    /// value.
    #[inline]
    fn group_in_pair(&self, position: usize) -> Option<usize> {
        let group = self.groups[position] as usize;
        (group != MISSING_GROUP).then(|| (group - 1) >> self.pair_shift())
    }
}

/// Groups every feature that has at least two known values in the node.
fn group_features(sample: &NodeSample, table: &mut TargetTable) -> Vec<GroupedFeature> {
    let mut features = Vec::new();
    for (feature, column) in sample.columns() {
        table.fill_by_rank(sample, column);
        if table.keys.len() < 2 {
            continue;
        }
        let is_unordered = column.is_unordered;
        let first_ranks = if is_unordered { table.keys.clone() } else { first_ranks_of_quartiles(table) };
        let n_groups = if is_unordered { first_ranks.len() } else { N_QUARTILES };
        // The missing rank is below the first rank of every group, so it lands in group 0.
        let group_of = |case: &Case| first_ranks.partition_point(|&first| first <= column.rank(case)) as u32;
        let groups = sample.cases.iter().map(group_of).collect_fallibly();
        features.push(GroupedFeature { feature, is_unordered, n_groups, groups });
    }
    features
}

/// The lowest rank of each quartile. An empty quartile repeats the next one's, or is left out if none
/// follows.
fn first_ranks_of_quartiles(table: &TargetTable) -> Vec<u32> {
    let total_weight = sum(&table.cells);
    let mut first_ranks = Vec::new();
    let mut weight_below = 0.0;
    for (&rank, weight) in table.keys.iter().zip(table.rows().map(sum)) {
        // Equal values stay together, in the quartile of their middle: `4 * (below + weight / 2) / total`. So
        // even a feature with only two values has one in each half.
        let quartile = ((4.0 * weight_below + 2.0 * weight) / total_weight) as usize;
        first_ranks.resize(quartile.min(N_QUARTILES - 1) + 1, rank);
        weight_below += weight;
    }
    first_ranks
}

/// The highest score that has been credited to a feature of one kind, and that feature.
#[derive(Clone, Copy)]
struct Leader {
    score: f64,
    feature: Option<usize>,
}

/// The best ordered feature and the best unordered feature. They are kept apart until the bias factor is
/// applied.
struct Leaders {
    ordered: Leader,
    unordered: Leader,
}

impl Leaders {
    fn credit(&mut self, feature: &GroupedFeature, score: f64) {
        let leader = if feature.is_unordered { &mut self.unordered } else { &mut self.ordered };
        if score > leader.score + SCORE_TOLERANCE {
            *leader = Leader { score, feature: Some(feature.feature) };
        }
    }
}

/// Tests every feature and every pair.
fn find_leaders(sample: &NodeSample, features: &[GroupedFeature], table: &mut TargetTable) -> Leaders {
    let nobody = Leader { score: f64::NEG_INFINITY, feature: None };
    let mut leaders = Leaders { ordered: nobody, unordered: nobody };

    let mut scores_alone = Vec::with_capacity(features.len());
    for feature in features {
        table.fill_by_key(sample, feature.n_groups + 1, |position, _| feature.groups[position] as usize);
        let score = table_score(table);
        leaders.credit(feature, score);
        scores_alone.push(score);
    }

    // If the fit is cancelled this ends early, and the growth loop returns the error.
    for (i, later) in features.iter().enumerate().take_while(|_| sample.control.check().is_ok()) {
        for (j, earlier) in features[..i].iter().enumerate() {
            let Some(score) = pair_score(sample, later, earlier, table) else { continue };
            let credits_later = if later.is_unordered == earlier.is_unordered {
                scores_alone[i] > scores_alone[j] + SCORE_TOLERANCE
            } else {
                later.is_unordered
            };
            leaders.credit(if credits_later { later } else { earlier }, score);
        }
    }
    leaders
}

/// The score of the combinations of two features' groups. It is `None` if they are too many for a table's
/// keys.
fn pair_score(
    sample: &NodeSample,
    a: &GroupedFeature,
    b: &GroupedFeature,
    table: &mut TargetTable,
) -> Option<f64> {
    let n_b_groups = b.n_groups_in_pair();
    let n_combinations = a.n_groups_in_pair().saturating_mul(n_b_groups);
    if n_combinations >= u32::MAX as usize {
        return None;
    }
    table.fill_by_key(sample, n_combinations + 1, |position, _| {
        match (a.group_in_pair(position), b.group_in_pair(position)) {
            (Some(a_group), Some(b_group)) => 1 + a_group * n_b_groups + b_group,
            _ => MISSING_GROUP,
        }
    });
    Some(table_score(table))
}

/// A table's chi-square as the standard normal score that has the same p-value. It is minus infinity if the
/// table cannot be tested.
fn table_score(table: &TargetTable) -> f64 {
    let Some(chi_square) = ChiSquare::of(table.rows()) else { return f64::NEG_INFINITY };
    let statistic = chi_square.statistic.max(MIN_CHI_SQUARE);
    if chi_square.degrees_of_freedom == 1.0 {
        // This is exact. Where the p-value underflows, the score is the statistic's root, which is its upper
        // bound.
        let p_value = erfc((statistic / 2.0).sqrt());
        return normal_score(p_value).min(statistic.sqrt());
    }
    // The approximation of Peizer and Pratt (1968).
    let k = chi_square.degrees_of_freedom - 1.0;
    let w = statistic - k;
    if w.abs() < PEIZER_PRATT_SINGULARITY * k {
        (w - 1.0 / 3.0) / (2.0 * k).sqrt()
    } else {
        (w - 1.0 / 3.0) / w.abs() * (k * (k / statistic).ln() + w).sqrt()
    }
}
