//! The training cases at one node: how they are summarised, and how a split divides them.

use super::case::{Case, total_weight};
use super::column::Column;
use super::data::{Data, TargetKind};
use crate::classic::model::{Node, Split};
use crate::classic::stats::{Moments, total_entropy};
use crate::support::memory::{CollectFallibly, with_capacity};
use crate::support::parallel::Control;

/// The cases that reached a node, with all that a family needs in order to choose the node's split.
#[derive(Clone, Copy)]
pub struct NodeSample<'a> {
    pub data: &'a Data,
    /// What [`summarise`] made of `cases`.
    pub node: &'a Node,
    pub cases: &'a [Case],
    pub control: Control<'a>,
}

impl NodeSample<'_> {
    /// Each feature's index and column.
    ///
    /// The iterator ends early if the fit is cancelled. A split search need not check for that: the growth
    /// loop returns the error, and whatever split was chosen is discarded.
    pub fn columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.data.columns.iter().enumerate().take_while(|_| self.control.check().is_ok())
    }
}

/// Makes the leaf that holds these cases, and sets each case's `class_in_node` to match it.
pub fn summarise(data: &Data, cases: &mut [Case]) -> Node {
    debug_assert!(!cases.is_empty());
    match data.target_kind() {
        TargetKind::Classes => summarise_classes(data, cases),
        TargetKind::Numbers => summarise_numbers(data, cases),
    }
}

fn summarise_classes(data: &Data, cases: &mut [Case]) -> Node {
    let mut class_weights = vec![0.0; data.n_classes];
    for case in cases.iter() {
        class_weights[data.class(case)] += case.weight;
    }
    let mut classes = Vec::new();
    let mut index_in_node = vec![0; data.n_classes];
    for (class, &weight) in class_weights.iter().enumerate() {
        if weight > 0.0 {
            index_in_node[class] = classes.len() as u32;
            classes.push((class as u32, weight));
        }
    }
    for case in cases {
        case.class_in_node = index_in_node[data.class(case)];
    }
    let weights = || classes.iter().map(|&(_, weight)| weight);
    let weight: f64 = weights().sum();
    let impurity = total_entropy(weights()) / weight;
    Node { weight, impurity, classes, ..Node::default() }
}

fn summarise_numbers(data: &Data, cases: &[Case]) -> Node {
    let moments_around = |origin: f64| {
        let mut moments = Moments::default();
        for case in cases {
            moments += Moments::of(data.target(case) - origin, case.weight);
        }
        moments
    };
    // Measuring from one of the targets makes the mean of equal targets exact, and so their variance zero.
    let first_target = data.target(&cases[0]);
    let offsets = moments_around(first_target);
    let mean = first_target + offsets.mean();
    let impurity = moments_around(mean).squared_deviations() / offsets.weight;
    Node { weight: offsets.weight, mean, impurity, ..Node::default() }
}

/// The cases of each branch of a split.
///
/// A case for which the split has no branch, such as one with a missing value in C4.5, goes down all of them.
/// Its weight is divided in proportion to the weights of the other cases.
pub fn partition(data: &Data, split: &Split, cases: &[Case]) -> Vec<Vec<Case>> {
    let column = &data.columns[split.feature];
    // The cases without a branch are collected in an extra, last part.
    let no_branch = split.n_branches();
    let branch_of = |value: f64| split.branch(value).unwrap_or(no_branch) as u32;
    // Finding a branch takes a binary search, so do it for each rank or for each case, whichever are fewer.
    let case_branches: Vec<u32> = if column.n_ranks() < cases.len() {
        let rank_branches: Vec<u32> = column.values.iter().copied().map(branch_of).collect_fallibly();
        cases.iter().map(|case| rank_branches[column.rank(case) as usize]).collect_fallibly()
    } else {
        cases.iter().map(|case| branch_of(column.value(case))).collect_fallibly()
    };

    let mut sizes = vec![0; no_branch + 1];
    for &branch in &case_branches {
        sizes[branch as usize] += 1;
    }
    let mut parts: Vec<Vec<Case>> =
        sizes.iter().map(|size| with_capacity(size + sizes[no_branch])).collect_fallibly();
    for (&case, branch) in cases.iter().zip(case_branches) {
        parts[branch as usize].push(case);
    }
    let without_branch = parts.pop().unwrap_or_default();
    if !without_branch.is_empty() {
        add_fractions(&without_branch, &mut parts);
    }
    parts
}

/// Adds a fraction of each of `cases` to every part, in proportion to the parts' weights.
fn add_fractions(cases: &[Case], parts: &mut [Vec<Case>]) {
    let part_weights: Vec<f64> = parts.iter().map(|part| total_weight(part)).collect();
    let known_weight: f64 = part_weights.iter().sum();
    for (part, part_weight) in parts.iter_mut().zip(part_weights) {
        let share = part_weight / known_weight;
        let fractions = cases.iter().map(|&case| Case { weight: case.weight * share, ..case });
        part.extend(fractions.filter(|case| case.weight > 0.0));
    }
}
