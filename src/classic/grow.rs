//! The growth loop that the families share. Each supplies only the choice of a node's split.

use super::data::{Case, Column, weight_of};
use super::tally::{Tally, add_moments, information, squares};
use super::{Branches, Data, Gaps, Node, Split};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, with_capacity};
use crate::support::parallel::Control;

/// Nodes are split this many at a time: enough to share among threads, and few enough that the rows
/// waiting, which C4.5 copies into several branches, take little memory.
const BATCH: usize = 64;
/// Sums of fractional weights that differ by less than this are equal.
pub(super) const SLACK: f64 = 1e-6;

/// Where every family stops.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most splits on a path from the root.
    pub max_depth: usize,
    /// The least weight of a node that may be split.
    pub min_split: f64,
}

/// A node that is about to be split.
pub(super) struct Site<'a> {
    pub data: &'a Data,
    pub node: &'a Node,
    pub cases: &'a [Case],
    pub control: Control<'a>,
}

impl Site<'_> {
    /// The features, each with its index. They end early if the work is cancelled, and so then does growth.
    pub fn columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.data.columns.iter().enumerate().take_while(|_| self.control.check().is_ok())
    }
}

/// Grows a tree on `cases`. A parent comes before its children.
pub(super) fn grow(
    data: &Data,
    cases: Vec<Case>,
    limits: Limits,
    control: Control,
    choose: impl Fn(&Site, &mut Tally) -> Option<Split> + Sync,
) -> Result<Vec<Node>> {
    let (mut nodes, mut waiting) = (vec![Node::default()], vec![(0, 0, cases)]);
    while !waiting.is_empty() {
        let batch = waiting.split_off(waiting.len().saturating_sub(BATCH));
        let grown = control.map_with(batch, Tally::default, |tally, (index, depth, mut cases)| {
            let mut node = summarise(data, &mut cases);
            let is_mixed = if data.n_classes > 0 { node.classes.len() > 1 } else { node.impurity > 0.0 };
            if is_mixed && depth < limits.max_depth && node.weight >= limits.min_split - SLACK {
                node.split = choose(&Site { data, node: &node, cases: &cases, control }, tally);
            }
            let mut parts = node.split.as_ref().map_or(Vec::new(), |split| partition(data, split, &cases));
            // Rounding can move a computed cut past the last value.
            if parts.len() < 2 || parts.iter().any(Vec::is_empty) {
                (node.split, parts) = (None, Vec::new());
            }
            Ok((index, depth, node, parts))
        })?;
        for (index, depth, mut node, parts) in grown {
            for cases in parts {
                node.children.push(nodes.len());
                waiting.push((nodes.len(), depth + 1, cases));
                nodes.push_fallibly(Node::default());
            }
            nodes[index] = node;
        }
    }
    control.check().map(|()| nodes)
}

/// The leaf that holds these cases. Numbers their classes among those that occur.
pub(super) fn summarise(data: &Data, cases: &mut [Case]) -> Node {
    if data.n_classes == 0 {
        let around = |centre: f64| {
            let mut moments = [0.0; 3];
            cases.iter().for_each(|case| add_moments(&mut moments, data.target(case) - centre, case.weight));
            moments
        };
        // Measuring from one of the targets makes the mean of equal ones exact.
        let first = data.target(&cases[0]);
        let [weight, offset, _] = around(first);
        let mean = first + offset / weight;
        return Node { weight, mean, impurity: squares(&around(mean)) / weight, ..Node::default() };
    }
    let weights = class_weights(data, cases);
    let classes: Vec<_> = (0..).zip(weights).filter(|class| class.1 > 0.0).collect();
    let mut places = vec![0; data.n_classes];
    (0..).zip(&classes).for_each(|(place, class): (u32, &(u32, f64))| places[class.0 as usize] = place);
    cases.iter_mut().for_each(|case| case.class = places[data.target(case) as usize]);
    let weights = || classes.iter().map(|class| class.1);
    let weight = weights().sum();
    Node { weight, impurity: information(weights()) / weight, classes, ..Node::default() }
}

/// The weight of every class of the data among these cases.
fn class_weights(data: &Data, cases: &[Case]) -> Vec<f64> {
    let mut weights = vec![0.0; data.n_classes];
    cases.iter().for_each(|case| weights[data.target(case) as usize] += case.weight);
    weights
}

/// The cases of each branch. One with no branch of its own is shared out by the weights of the others.
pub(super) fn partition(data: &Data, split: &Split, cases: &[Case]) -> Vec<Vec<Case>> {
    let (column, n_branches) = (&data.columns[split.feature], split.n_branches());
    let find = |value: f64| split.branch(value).unwrap_or(n_branches) as u32;
    let branches: Vec<_> = if column.values.len() < cases.len() {
        let by_rank: Vec<_> = column.values.iter().copied().map(find).collect_fallibly();
        cases.iter().map(|case| by_rank[column.rank(case)]).collect_fallibly()
    } else {
        cases.iter().map(|case| find(column.value(case))).collect_fallibly()
    };
    let mut sizes = vec![0; n_branches + 1];
    branches.iter().for_each(|&branch| sizes[branch as usize] += 1);
    let mut parts: Vec<_> =
        sizes.iter().map(|size| with_capacity(size + sizes[n_branches])).collect_fallibly();
    cases.iter().zip(branches).for_each(|(&case, branch)| parts[branch as usize].push(case));
    let shared = parts.pop().unwrap_or_default();
    if !shared.is_empty() {
        let weights: Vec<_> = parts.iter().map(|part| weight_of(part)).collect();
        let known: f64 = weights.iter().sum();
        for (part, weight) in parts.iter_mut().zip(weights) {
            let fractions =
                shared.iter().map(|case| Case { weight: case.weight * (weight / known), ..*case });
            part.extend(fractions.filter(|case| case.weight > 0.0));
        }
    }
    parts
}

/// The split that sends each of these rising ranks, none of them a gap, down the branch given with it. In an
/// ordered column the branches rise too, and each is cut at its highest value.
pub(super) fn split_ranks(
    (feature, column): (usize, &Column),
    ranks: impl IntoIterator<Item = (u32, u32)>,
    gaps: Gaps,
) -> Split {
    let values: Vec<_> =
        ranks.into_iter().map(|(rank, branch)| (column.values[rank as usize], branch)).collect();
    let branches = if column.is_unordered {
        Branches::Levels(values.iter().map(|&(code, branch)| (code as u32, branch)).collect())
    } else {
        Branches::Cuts(
            values.windows(2).filter(|pair| pair[0].1 != pair[1].1).map(|pair| pair[0].0).collect(),
        )
    };
    Split { feature, branches, gaps, test: None }
}
