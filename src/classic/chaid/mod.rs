//! CHAID, the chi-square automatic interaction detector (Kass, 1980).
//!
//! Every feature is treated as a set of categories, and its missing values are one more. In each node, the
//! categories of each feature are merged into groups for as long as two of them do not differ significantly
//! in their targets. The groups are then tested together. The feature with the smallest p-value splits the
//! node, with a branch for each group, if that p-value is small enough. There is no pruning.
//!
//! The test is Pearson's chi-square for classes, and the F test for numbers.

mod bonferroni;
mod group;
mod merge;

use super::model::{MissingRule, Split, Tree};
use super::stats::{SignificanceTest, argmax};
use super::training::{Data, Limits, MISSING_RANK, NodeSample, TargetTable, grow};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;
use bonferroni::ln_multiplier;
use group::{Group, PredictorKind, test_groups};
use merge::Merger;

/// The options of CHAID. Its data should be [binned](Data::binned), or each distinct number is a category.
#[derive(Debug, Clone, Copy)]
pub struct Chaid {
    /// Two groups of categories are merged if the p-value of their difference is above this.
    pub alpha_merge: f64,
    /// A node is split if the p-value of its best feature is at most this.
    pub alpha_split: f64,
    /// Whether a feature's p-value is multiplied by the number of ways to group its categories.
    pub bonferroni: bool,
    /// The smallest weight that a group may have.
    pub min_leaf: f64,
}

/// The categories of one feature after merging, and the test of the difference between the groups.
struct Grouping {
    feature: usize,
    groups: Vec<Group>,
    test: SignificanceTest,
}

impl Chaid {
    /// Grows a classification or a regression tree, according to the targets.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.check(data.target_kind())?;
        let nodes = grow(data, copied(&data.cases), limits, control, |sample, table| {
            self.choose_split(sample, table)
        })?;
        Ok(Tree::new(nodes, data.n_features(), data.n_classes))
    }

    fn choose_split(self, sample: &NodeSample, table: &mut TargetTable) -> Option<Split> {
        let best = sample
            .columns()
            .filter_map(|(feature, _)| self.group_categories(sample, table, feature))
            .reduce(|best, next| if next.test.is_more_significant_than(best.test) { next } else { best })?;
        let is_significant = best.test.ln_p <= self.alpha_split.ln();
        is_significant.then(|| best.to_split(sample))
    }

    /// Merges the categories of a feature and tests the groups. It is `None` if there is nothing left to
    /// test.
    fn group_categories(
        self,
        sample: &NodeSample,
        table: &mut TargetTable,
        feature: usize,
    ) -> Option<Grouping> {
        let column = &sample.data.columns[feature];
        let target_kind = sample.data.target_kind();
        table.fill_by_rank(sample, column);
        let predictor_kind = if column.is_unordered {
            PredictorKind::Nominal
        } else if table.has_missing() {
            PredictorKind::Floating
        } else {
            PredictorKind::Ordinal
        };

        let categories = Group::one_per_category(table);
        let n_categories = categories.len();
        let mut merger = Merger::new(categories, predictor_kind, target_kind);
        merger.merge_similar_groups(self.alpha_merge);
        merger.merge_small_groups(self.min_leaf);
        let groups = merger.into_groups();

        let mut test = test_groups(groups.iter(), target_kind)?;
        if self.bonferroni {
            let ln_multiplier = ln_multiplier(predictor_kind, n_categories as u64, groups.len() as u64);
            // A p-value cannot be above 1.
            test.ln_p = (test.ln_p + ln_multiplier).min(0.0);
        }
        Some(Grouping { feature, groups, test })
    }
}

impl Grouping {
    /// The split with a branch for each group.
    fn to_split(&self, sample: &NodeSample) -> Split {
        let mut assignments = Vec::new();
        let mut missing_branch = None;
        for (branch, group) in (0..).zip(&self.groups) {
            for &rank in &group.ranks {
                if rank == MISSING_RANK {
                    missing_branch = Some(branch);
                } else {
                    assignments.push((rank, branch));
                }
            }
        }
        assignments.sort_unstable();
        // If the node had no missing values in training, later ones follow the heaviest branch.
        let weights = self.groups.iter().map(|group| group.weight(sample.data.target_kind()));
        let missing_branch = missing_branch.unwrap_or_else(|| argmax(weights) as u32);
        Split {
            feature: self.feature,
            branches: sample.data.columns[self.feature].branches(assignments),
            missing_rule: MissingRule::Follow(missing_branch),
            test: Some(self.test),
        }
    }
}
