//! C4.5 (Quinlan, 1993), with the later penalty on numeric thresholds: the variant that Weka calls J48.

use std::borrow::Cow;

use super::data::{Case, Column};
use super::grow::{SLACK, Site, class_weights, grow, partition, split_ranks, summarise};
use super::significance::normal_score;
use super::tally::{Tally, information, sum, x_log_x};
use super::{Branches, Data, Gaps, Limits, Node, Split, Tree};
use crate::{Control, Result};

/// A simpler tree is preferred unless it is expected to make this many more errors.
const SIMPLICITY: f64 = 0.1 + SLACK;

/// The options of C4.5.
#[derive(Debug, Clone, Copy)]
pub struct C45 {
    /// The weight that at least two branches of a split must have.
    pub min_leaf: f64,
    /// The confidence factor of pruning, up to a half; lower prunes more. `None` does not prune.
    pub confidence: Option<f64>,
    /// Whether pruning may put a node's heaviest subtree in its place.
    pub raises_subtrees: bool,
}

/// A feature's best split.
struct Candidate {
    split: Split,
    gain: f64,
    ratio: f64,
}

impl C45 {
    /// Grows a tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.expect(true)?;
        let limits = Limits { min_split: limits.min_split.max(2.0 * self.min_leaf), ..limits };
        let mut nodes =
            grow(data, data.cases.clone(), limits, control, |site, tally| self.choose(site, tally))?;
        collapse(&mut nodes);
        if let Some(confidence) = self.confidence {
            let pessimist = Pessimist { data, confidence, z: normal_score(confidence), control };
            pessimist.prune(&mut nodes, self.raises_subtrees)?;
        }
        Ok(Tree::new(nodes, data.shape(), |_| false))
    }

    /// The highest gain ratio, among the splits whose gain is at least the average.
    fn choose(self, site: &Site, tally: &mut Tally) -> Option<Split> {
        let candidate = |column: (usize, &Column)| {
            let table = tally.by_rank(site, column.1);
            if column.1.is_unordered {
                self.by_level(site, column, table)
            } else {
                self.by_threshold(site, column, table)
            }
        };
        let candidates: Vec<_> = site.columns().filter_map(candidate).collect();
        // The gains of features with very many levels would set the average out of the others' reach.
        let many = 0.3 * sum(&site.data.columns[0].weights);
        let has_many =
            |column: &Column| column.is_unordered && (column.values.len() - 1) as f64 >= many - SLACK;
        let all_have_many = site.data.columns.iter().all(has_many);
        let counted =
            candidates.iter().filter(|one| all_have_many || !has_many(&site.data.columns[one.split.feature]));
        let gains: Vec<_> = counted.map(|one| one.gain).collect();
        let average = sum(&gains) / gains.len() as f64;
        let (mut best, mut highest) = (None, 0.0);
        for Candidate { split, gain, ratio } in candidates {
            if gain >= average - 1e-3 && ratio > highest + SLACK {
                (best, highest) = (Some(split), ratio);
            }
        }
        best
    }

    fn by_level(self, site: &Site, column: (usize, &Column), table: &Tally) -> Option<Candidate> {
        table.rows().filter(|row| sum(row) >= self.min_leaf - SLACK).nth(1)?;
        let left: f64 = table.rows().map(|row| information(row.iter().copied())).sum();
        let split = split_ranks(column, table.keys.iter().copied().zip(0..), Gaps::Spread);
        Some(Candidate::new(split, information(table.totals()) - left, table.rows().map(sum), table, site))
    }

    fn by_threshold(
        self,
        site: &Site,
        (feature, column): (usize, &Column),
        table: &Tally,
    ) -> Option<Candidate> {
        let totals = table.totals();
        let (known, before) = (sum(&totals), information(totals.iter().copied()));
        let share = 0.1 * known / site.data.n_classes as f64;
        let least =
            if share <= self.min_leaf + SLACK { self.min_leaf } else { share.min(25.0).max(self.min_leaf) }
                - SLACK;
        // For each class: its weight on the left, and the x log x of that plus that of the right.
        let mut classes: Vec<_> = totals.iter().map(|&total| (0.0, x_log_x(total))).collect();
        let (mut left, mut tried, mut best, mut most) = (0.0, 0.0_f64, None, 0.0);
        for (index, row) in table.rows().enumerate() {
            for ((class, &cell), total) in
                classes.iter_mut().zip(row).zip(&totals).filter(|entry| *entry.0.1 > 0.0)
            {
                *class = (class.0 + cell, x_log_x(class.0 + cell) + x_log_x(total - class.0 - cell));
                left += cell;
            }
            if known - left < least || index + 1 == table.keys.len() {
                break;
            } else if left >= least {
                let after =
                    x_log_x(left) + x_log_x(known - left) - classes.iter().map(|class| class.1).sum::<f64>();
                tried += 1.0;
                if before - after > most + SLACK * site.node.weight {
                    (best, most) = (Some((index, left)), before - after);
                }
            }
        }
        // The threshold must pay for the bits that name it among those tried.
        let ((index, left), saved) = (best?, most - tried.log2());
        // It is lowered from the midpoint to a value that occurs in the data.
        let middle = column.midpoint(table.keys[index], table.keys[index + 1]);
        let cut = column.values[column.values[1..].partition_point(|&value| value <= middle)];
        let split = Split { feature, branches: Branches::Cuts(vec![cut]), gaps: Gaps::Spread, test: None };
        Some(Candidate::new(split, saved, [left, known - left], table, site)).filter(|one| one.gain > SLACK)
    }
}

impl Candidate {
    /// A split that saves these bits on the rows where its feature is known. The gaps count as a branch.
    fn new(
        split: Split,
        saved: f64,
        branches: impl IntoIterator<Item = f64>,
        table: &Tally,
        site: &Site,
    ) -> Self {
        let spent = information(branches.into_iter().chain([sum(&table.gaps)]));
        Self { split, gain: saved / site.node.weight, ratio: if spent > SLACK { saved / spent } else { 0.0 } }
    }
}

/// Makes a leaf of each subtree that gets no fewer training rows wrong than a leaf would.
fn collapse(nodes: &mut [Node]) {
    let mut errors: Vec<_> = nodes.iter().map(|node| node.majority().1).collect();
    for (index, node) in nodes.iter_mut().enumerate().rev().filter(|entry| entry.1.split.is_some()) {
        let below = node.children.iter().map(|&child| errors[child]).sum();
        if below >= std::mem::replace(&mut errors[index], below) - 1e-3 {
            (node.split, node.children) = (None, Vec::new());
        }
    }
}

/// Prunes by the upper confidence limit of each leaf's error rate.
struct Pessimist<'a> {
    data: &'a Data,
    confidence: f64,
    z: f64,
    control: Control<'a>,
}

impl Pessimist<'_> {
    /// From the leaves up, each node stays, becomes a leaf, or gives way to its heaviest child.
    fn prune(&self, nodes: &mut Vec<Node>, raises_subtrees: bool) -> Result<()> {
        let mut errors = vec![0.0; nodes.len()];
        let mut stack = vec![(0, self.data.cases.clone(), false)];
        while let Some((index, mut cases, has_pruned_children)) = stack.pop() {
            self.control.check()?;
            if !has_pruned_children {
                // Below a raised subtree the rows are new, so they are counted again.
                let Node { split, mut children, .. } = std::mem::take(&mut nodes[index]);
                let mut node = summarise(self.data, &mut cases);
                errors[index] = self.leaf_errors(node.weight, node.majority().1);
                if let Some(split) = split {
                    let split = self.widened(&split, &cases).into_owned();
                    let parts = partition(self.data, &split, &cases);
                    children.extend((nodes.len()..).take(parts.len() - children.len()));
                    let size = children.iter().fold(nodes.len(), |size, child| size.max(child + 1));
                    nodes.resize(size, Node::default());
                    errors.resize(size, 0.0);
                    stack.push((index, cases, true));
                    stack.extend(children.iter().zip(parts).map(|(&child, part)| (child, part, false)));
                    (node.split, node.children) = (Some(split), children);
                }
                nodes[index] = node;
                continue;
            }
            let children = &nodes[index].children;
            let (as_leaf, as_tree) =
                (errors[index], children.iter().map(|&child| errors[child]).sum::<f64>());
            let heavier = |best: usize, &next: &usize| {
                if nodes[next].weight >= nodes[best].weight - SLACK { next } else { best }
            };
            let heaviest = children.iter().fold(children[0], heavier);
            let raised =
                if raises_subtrees { self.subtree_errors(nodes, heaviest, &cases)? } else { f64::INFINITY };
            if as_leaf <= as_tree.min(raised) + SIMPLICITY {
                (nodes[index].split, nodes[index].children) = (None, Vec::new());
            } else if raised <= as_tree + SIMPLICITY {
                nodes.swap(index, heaviest);
                stack.push((index, cases, false));
            } else {
                errors[index] = as_tree;
            }
        }
        Ok(())
    }

    /// The errors expected of the subtree at `root` if it held these cases.
    fn subtree_errors(&self, nodes: &[Node], root: usize, cases: &[Case]) -> Result<f64> {
        let (mut errors, mut stack) = (0.0, vec![(Some(&nodes[root]), Cow::Borrowed(cases))]);
        while let Some((node, cases)) = stack.pop() {
            self.control.check()?;
            if let Some(Node { split: Some(split), children, .. }) = node {
                let parts = partition(self.data, &self.widened(split, &cases), &cases);
                let child = |branch: usize| children.get(branch).map(|&child| &nodes[child]);
                stack
                    .extend(parts.into_iter().enumerate().map(|(branch, part)| (child(branch), part.into())));
            } else {
                let weights = class_weights(self.data, &cases);
                errors += self
                    .leaf_errors(sum(&weights), sum(&weights) - weights.iter().copied().fold(0.0, f64::max));
            }
        }
        Ok(errors)
    }

    /// A split, with a new last branch for each level of these cases that has none.
    fn widened<'a>(&self, split: &'a Split, cases: &[Case]) -> Cow<'a, Split> {
        let column = &self.data.columns[split.feature];
        match &split.branches {
            Branches::Levels(levels) if levels.len() + 1 < column.values.len() => {
                let values = cases.iter().map(|case| column.value(case));
                let new = values.filter(|&value| !value.is_nan() && split.branch(value).is_none());
                let new: std::collections::BTreeSet<_> = new.map(|value| value as u32).collect();
                let mut levels: Vec<_> =
                    levels.iter().copied().chain(new.into_iter().zip(levels.len() as u32..)).collect();
                levels.sort_unstable();
                Cow::Owned(Split { branches: Branches::Levels(levels), ..*split })
            }
            _ => Cow::Borrowed(split),
        }
    }

    /// The upper confidence limit of the errors of a leaf of weight `n` that gets `wrong` of it wrong.
    fn leaf_errors(&self, n: f64, wrong: f64) -> f64 {
        let z = self.z;
        let wilson = |wrong: f64| {
            if wrong + 0.5 >= n {
                return n.max(wrong);
            }
            let f = (wrong + 0.5) / n;
            n * (f + z * z / (2.0 * n) + z * (f * (1.0 - f) / n + z * z / (4.0 * n * n)).sqrt())
                / (1.0 + z * z / n)
        };
        if wrong >= 1.0 {
            return wilson(wrong);
        }
        // The normal approximation is poor below one error; the limit for none is exact.
        let none = n * (1.0 - self.confidence.powf(1.0 / n));
        none + wrong * (wilson(1.0) - none)
    }
}
