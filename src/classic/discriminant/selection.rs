//! The choice of a feature by significance tests, as QUEST and CRUISE's 1D method make it.
//!
//! 1. Each feature is tested against the classes: an ordered one by the F test of its class means, and an
//!    unordered one by Pearson's chi-square. The smallest p-value wins if it is significant.
//! 2. Otherwise the classes may still differ in the variance of an ordered feature. Levene's test looks for
//!    that, and its smallest p-value wins if it is significant.
//! 3. Otherwise the winner of the first step is taken after all. Pruning will remove the split if it is
//!    useless.
//!
//! "Significant" means below `alpha` divided by the number of tests so far, which is Bonferroni's adjustment.
//! Rows whose value is missing are left out of that feature's tests.

use crate::classic::stats::{Moments, SignificanceTest};
use crate::classic::training::{Column, MISSING_RANK, NodeSample, TargetTable};

/// The feature that was chosen to split a node.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    pub feature: usize,
    /// The test that chose it. CRUISE's 2D method has no single test to report.
    pub test: Option<SignificanceTest>,
    /// True if Levene's test chose it, so that the classes differ in its variance rather than in its mean.
    pub differs_in_variance: bool,
}

#[derive(Clone, Copy)]
struct FeatureTest {
    feature: usize,
    test: SignificanceTest,
}

impl FeatureTest {
    fn more_significant(self, later: Self) -> Self {
        if later.test.is_more_significant_than(self.test) { later } else { self }
    }
}

/// Chooses the feature to split on. It is `None` if no feature can be tested, as when all are constant.
pub fn select_feature(sample: &NodeSample, table: &mut TargetTable, alpha: f64) -> Option<Selection> {
    let mut tests = Vec::new();
    let mut ordered_features = Vec::new();
    for (feature, column) in sample.columns() {
        if column.is_unordered {
            table.fill_by_rank(sample, column);
            tests
                .extend(SignificanceTest::chi_square(table.rows()).map(|test| FeatureTest { feature, test }));
        } else if let Some(ordered) = OrderedFeature::new(sample, feature)
            && let Some(test) = ordered.test_means()
        {
            tests.push(FeatureTest { feature, test });
            ordered_features.push(ordered);
        }
    }
    let is_significant = |test: SignificanceTest, n_tests: usize| test.ln_p < (alpha / n_tests as f64).ln();

    let best = tests.iter().copied().reduce(FeatureTest::more_significant)?;
    if !is_significant(best.test, tests.len()) {
        let levene_tests = ordered_features.iter().filter_map(|ordered| {
            Some(FeatureTest { feature: ordered.feature, test: ordered.test_variances(sample)? })
        });
        if let Some(FeatureTest { feature, test }) = levene_tests.reduce(FeatureTest::more_significant)
            && is_significant(test, tests.len() + ordered_features.len())
        {
            return Some(Selection { feature, test: Some(test), differs_in_variance: true });
        }
    }
    Some(Selection { feature: best.feature, test: Some(best.test), differs_in_variance: false })
}

/// The scaled values of an ordered feature in a node, summed by class.
struct OrderedFeature {
    feature: usize,
    /// One of the values. The others are measured from it, so that a constant feature gives exact zeros.
    origin: f64,
    class_moments: Vec<Moments>,
}

impl OrderedFeature {
    /// It is `None` if the feature is missing in all the node's cases.
    fn new(sample: &NodeSample, feature: usize) -> Option<Self> {
        let column = &sample.data.columns[feature];
        let first_known =
            sample.cases.iter().map(|case| column.rank(case)).find(|&rank| rank != MISSING_RANK)?;
        let origin = column.scaled[first_known as usize];
        let class_moments = moments_by_class(sample, column, |value, _| value - origin);
        Some(Self { feature, origin, class_moments })
    }

    /// The F test that the classes have the same mean.
    fn test_means(&self) -> Option<SignificanceTest> {
        SignificanceTest::anova(self.class_moments.iter().copied())
    }

    /// Levene's test that the classes have the same variance. It is the F test of each value's distance from
    /// the mean of its class.
    fn test_variances(&self, sample: &NodeSample) -> Option<SignificanceTest> {
        let column = &sample.data.columns[self.feature];
        let means: Vec<f64> = self.class_moments.iter().map(|class| class.mean()).collect();
        let distances =
            moments_by_class(sample, column, |value, class| (value - self.origin - means[class]).abs());
        SignificanceTest::anova(distances.iter().copied())
    }
}

/// For each class of the node, the moments of `transform(scaled value, class)` over the cases with a known
/// value.
fn moments_by_class(
    sample: &NodeSample,
    column: &Column,
    transform: impl Fn(f64, usize) -> f64,
) -> Vec<Moments> {
    let mut moments = vec![Moments::default(); sample.node.classes.len()];
    for case in sample.cases {
        let rank = column.rank(case);
        if rank != MISSING_RANK {
            let class = case.class_in_node as usize;
            moments[class] += Moments::of(transform(column.scaled[rank as usize], class), case.weight);
        }
    }
    moments
}
