//! Estimates the errors that a child's subtree would make in its parent's place, without changing the tree.
//!
//! The direct way is to send all the parent's cases down the subtree. On a tree that is one long chain, doing
//! so at every node takes cubic time. But most of the cases are the child's own, and are already counted in
//! its nodes. So only the cases whose weight in the subtree would change are sent down:
//!
//! - those of the child's siblings, which are new to it;
//! - those with missing values, because they are divided in proportion to branch weights, and these change.
//!
//! A part of the subtree that none of them reaches keeps the estimate that it already has.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::error_estimate::ErrorEstimator;
use crate::classic::model::{Branches, Node, Split};
use crate::classic::stats::sum;
use crate::classic::training::{Case, Data};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;

/// A case whose weight in some node would change.
#[derive(Debug, Clone, Copy)]
struct ChangedCase {
    /// The case, with the weight that it would have in the node after raising.
    case: Case,
    /// The weight that it has in the node now. This is zero for a case that is new to the node.
    old_weight: f64,
}

impl ChangedCase {
    fn added_weight(&self) -> f64 {
        self.case.weight - self.old_weight
    }
}

/// A node of the raised subtree, and the changed cases that reach it.
struct Visit {
    /// The node's index, or `None` for a leaf that would be added for a new level.
    index: Option<usize>,
    changed: Vec<ChangedCase>,
}

/// The state of pruning that a trial reads.
pub struct RaisingTrial<'a> {
    pub data: &'a Data,
    pub nodes: &'a [Node],
    /// The estimated errors of each subtree that has been pruned.
    pub errors: &'a [f64],
    /// For each row, whether it lacks a value that some split of the tree reads.
    pub has_missing: &'a [bool],
    pub estimator: ErrorEstimator,
    pub control: Control<'a>,
}

impl RaisingTrial<'_> {
    /// The estimated errors of the pruned subtree at `child`, if it held all of its parent's `cases`.
    pub fn errors_if_raised(&self, parent: usize, child: usize, cases: &[Case]) -> Result<f64> {
        let mut errors = 0.0;
        let mut stack = vec![Visit { index: Some(child), changed: self.changed_cases(parent, child, cases) }];
        while let Some(Visit { index, changed }) = stack.pop() {
            self.control.check()?;
            let Some(index) = index else {
                errors += self.leaf_errors(&[], &changed);
                continue;
            };
            let node = &self.nodes[index];
            if changed.is_empty() {
                errors += self.errors[index];
            } else if let Some(split) = &node.split {
                for (branch, changed) in self.partition(node, split, &changed).into_iter().enumerate() {
                    stack.push(Visit { index: node.children.get(branch).copied(), changed });
                }
            } else {
                errors += self.leaf_errors(&node.classes, &changed);
            }
        }
        Ok(errors)
    }

    /// Those of the parent's cases that have to be sent down the child's subtree.
    fn changed_cases(&self, parent: usize, child: usize, cases: &[Case]) -> Vec<ChangedCase> {
        let parent = &self.nodes[parent];
        let split = parent.split.as_ref().expect("a node that has a child has a split");
        let column = &self.data.columns[split.feature];
        let changed = cases.iter().filter_map(|&case| {
            let old_weight = match split.branch(column.value(&case)) {
                Some(branch) if parent.children[branch] == child => case.weight,
                Some(_) => 0.0,
                None => case.weight * self.nodes[child].weight / parent.weight,
            };
            let changes = old_weight == 0.0 || self.has_missing[case.row as usize];
            changes.then_some(ChangedCase { case, old_weight })
        });
        changed.collect_fallibly()
    }

    /// The estimated errors of a leaf that now has these class weights, after the changes.
    fn leaf_errors(&self, old_classes: &[(u32, f64)], changed: &[ChangedCase]) -> f64 {
        let mut class_weights = vec![0.0; self.data.n_classes];
        for &(class, weight) in old_classes {
            class_weights[class as usize] = weight;
        }
        for change in changed {
            class_weights[self.data.class(&change.case)] += change.added_weight();
        }
        let weight = sum(&class_weights);
        let majority_weight = class_weights.iter().copied().fold(0.0, f64::max);
        self.estimator.leaf_errors(weight, weight - majority_weight)
    }

    /// The changed cases of each branch of a node, followed by those of any branches that new levels need.
    fn partition(&self, node: &Node, split: &Split, changed: &[ChangedCase]) -> Vec<Vec<ChangedCase>> {
        let split = with_branches_for_new_levels(self.data, split, changed.iter().map(|change| &change.case));
        let column = &self.data.columns[split.feature];
        let mut parts = vec![Vec::new(); split.n_branches()];
        let mut missing = Vec::new();
        for &change in changed {
            match split.branch(column.value(&change.case)) {
                Some(branch) => parts[branch].push_fallibly(change),
                None => missing.push_fallibly(change),
            }
        }
        if !missing.is_empty() {
            self.add_fractions(node, &missing, &mut parts);
        }
        parts
    }

    /// Adds a fraction of each case in `missing` to every part. The fractions of its old weight follow the
    /// branches' old weights, and the fractions of its new weight follow their new weights.
    fn add_fractions(&self, node: &Node, missing: &[ChangedCase], parts: &mut [Vec<ChangedCase>]) {
        let old_share = |branch: usize| match node.children.get(branch) {
            Some(&child) => self.nodes[child].weight / node.weight,
            None => 0.0,
        };
        // Every case of the node that lacks this value is in `missing`, so the rest of its weight is known.
        let old_known_weight = node.weight - missing.iter().map(|change| change.old_weight).sum::<f64>();
        let mut new_known_weights = Vec::with_capacity(parts.len());
        for (branch, part) in parts.iter().enumerate() {
            let added_weight: f64 = part.iter().map(ChangedCase::added_weight).sum();
            new_known_weights.push(old_share(branch) * old_known_weight + added_weight);
        }
        let new_known_weight = sum(&new_known_weights);
        for (branch, part) in parts.iter_mut().enumerate() {
            let new_share = new_known_weights[branch] / new_known_weight;
            part.extend_fallibly(missing.iter().map(|&ChangedCase { case, old_weight }| ChangedCase {
                case: Case { weight: case.weight * new_share, ..case },
                old_weight: old_weight * old_share(branch),
            }));
        }
    }
}

/// A split, with one more branch at the end for each level among `cases` that it does not list.
///
/// A split lists only the levels that reached it during growth, and raising can bring others to it.
pub fn with_branches_for_new_levels<'s, 'c>(
    data: &Data,
    split: &'s Split,
    cases: impl Iterator<Item = &'c Case>,
) -> Cow<'s, Split> {
    let column = &data.columns[split.feature];
    let levels = match &split.branches {
        Branches::Levels(levels) if levels.len() < column.known_values().len() => levels,
        _ => return Cow::Borrowed(split),
    };
    debug_assert_eq!(split.n_branches(), levels.len(), "C4.5 gives each level its own branch");
    let new_codes: BTreeSet<u32> = cases
        .map(|case| column.value(case))
        .filter(|&value| !value.is_nan() && split.branch(value).is_none())
        .map(|value| value as u32)
        .collect();
    let new_branches = levels.len() as u32..;
    let mut levels: Vec<_> = levels.iter().copied().chain(new_codes.into_iter().zip(new_branches)).collect();
    levels.sort_unstable();
    Cow::Owned(Split { branches: Branches::Levels(levels), ..*split })
}
