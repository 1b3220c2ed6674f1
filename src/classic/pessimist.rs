//! C4.5's pruning: by the upper confidence limit of each leaf's error rate, with subtree raising.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::data::{Case, Column};
use super::grow::{SLACK, partition, summarise};
use super::significance::normal_score;
use super::tally::sum;
use super::{Branches, Data, Node, Split};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, filled};
use crate::support::parallel::Control;

/// A simpler tree is preferred unless it is expected to make this many more errors.
const SIMPLICITY: f64 = 0.1 + SLACK;

/// A case on its way down a subtree that is being tried in its parent's place.
#[derive(Debug, Clone, Copy)]
struct Moved {
    /// With the weight that it would have.
    case: Case,
    /// The weight that it has in this node as the tree stands.
    before: f64,
}

pub(super) struct Pessimist<'a> {
    data: &'a Data,
    /// The columns that the tree splits.
    columns: Vec<&'a Column>,
    /// By row: whether it lacks a value in any of those.
    has_gaps: Vec<bool>,
    confidence: f64,
    z: f64,
    control: Control<'a>,
}

impl<'a> Pessimist<'a> {
    pub fn new(data: &'a Data, nodes: &[Node], confidence: f64, control: Control<'a>) -> Self {
        let features: BTreeSet<_> =
            nodes.iter().filter_map(|node| Some(node.split.as_ref()?.feature)).collect();
        let columns: Vec<_> = features.into_iter().map(|feature| &data.columns[feature]).collect();
        let mut has_gaps = filled(data.targets.len(), false);
        for column in &columns {
            has_gaps.iter_mut().zip(&column.ranks).for_each(|(has_gap, &rank)| *has_gap |= rank == 0);
        }
        Self { data, columns, has_gaps, confidence, z: normal_score(confidence), control }
    }

    /// The training cases. Those with gaps go down many branches, so any that the tree cannot tell apart are one.
    fn merged_cases(&self) -> Vec<Case> {
        let with_gaps = |wanted: bool| {
            self.data.cases.iter().copied().filter(move |case| self.has_gaps[case.row as usize] == wanted)
        };
        let key = |case: Case| {
            self.columns
                .iter()
                .map(move |column| column.rank(&case))
                .chain([self.data.target(&case) as usize])
        };
        let mut cases = with_gaps(true).collect_fallibly();
        cases.sort_unstable_by(|&a, &b| key(a).cmp(key(b)).then(a.row.cmp(&b.row)));
        cases.dedup_by(|next, kept| {
            let is_alike = key(*next).eq(key(*kept));
            if is_alike {
                kept.weight += next.weight;
            }
            is_alike
        });
        cases.extend_fallibly(with_gaps(false));
        cases
    }

    /// From the leaves up, each node stays, becomes a leaf, or gives way to its heaviest child.
    pub fn prune(&self, nodes: &mut Vec<Node>, raises_subtrees: bool) -> Result<()> {
        let mut errors = vec![0.0; nodes.len()];
        let mut stack = vec![(0, self.merged_cases(), false)];
        while let Some((index, mut cases, has_pruned_children)) = stack.pop() {
            self.control.check()?;
            if !has_pruned_children {
                // Below a raised subtree the rows are new, so they are counted again.
                let Node { split, mut children, .. } = std::mem::take(&mut nodes[index]);
                let mut node = summarise(self.data, &mut cases);
                errors[index] = self.leaf_errors(node.weight, node.majority().1);
                if let Some(split) = split {
                    let split = self.widened(&split, cases.iter()).into_owned();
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
            let raised = if raises_subtrees {
                self.raised_errors(nodes, &errors, index, heaviest, &cases)?
            } else {
                f64::INFINITY
            };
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

    /// The errors expected of the subtree at `child` if it held all its parent's `cases`.
    ///
    /// The child's own cases are already counted in its nodes, and stay where they are. Only the others are
    /// sent down, with those that have gaps, whose shares follow the branches' weights. Sending them all would
    /// take cubic time on a long chain.
    fn raised_errors(
        &self,
        nodes: &[Node],
        errors: &[f64],
        parent: usize,
        child: usize,
        cases: &[Case],
    ) -> Result<f64> {
        let Node { split: Some(split), children, weight, .. } = &nodes[parent] else {
            return Ok(errors[parent]);
        };
        let column = &self.data.columns[split.feature];
        let moved = cases.iter().filter_map(|&case| {
            let before = match split.branch(column.value(&case)) {
                Some(branch) if children[branch] == child => case.weight,
                Some(_) => 0.0,
                None => case.weight * nodes[child].weight / weight,
            };
            (before == 0.0 || self.has_gaps[case.row as usize]).then_some(Moved { case, before })
        });
        let mut total = 0.0;
        let mut stack = vec![(Some(child), moved.collect_fallibly())];
        while let Some((index, moved)) = stack.pop() {
            self.control.check()?;
            match index.map(|index| (index, &nodes[index])) {
                Some((index, _)) if moved.is_empty() => total += errors[index],
                Some((_, node @ Node { split: Some(split), .. })) => {
                    let parts = self.share_out(nodes, node, split, &moved).into_iter().enumerate();
                    stack.extend(parts.map(|(branch, part)| (node.children.get(branch).copied(), part)));
                }
                leaf => {
                    let mut weights = vec![0.0; self.data.n_classes];
                    for &(class, weight) in leaf.map_or(&[][..], |(_, node)| &node.classes) {
                        weights[class as usize] = weight;
                    }
                    for Moved { case, before } in moved {
                        weights[self.data.target(&case) as usize] += case.weight - before;
                    }
                    let right = weights.iter().copied().fold(0.0, f64::max);
                    total += self.leaf_errors(sum(&weights), sum(&weights) - right);
                }
            }
        }
        Ok(total)
    }

    /// The moved cases of each branch of a node, and of any new branches that their levels need.
    fn share_out(&self, nodes: &[Node], node: &Node, split: &Split, moved: &[Moved]) -> Vec<Vec<Moved>> {
        let split = self.widened(split, moved.iter().map(|moved| &moved.case));
        let column = &self.data.columns[split.feature];
        let mut parts = vec![Vec::new(); split.n_branches()];
        let mut gaps = Vec::new();
        for &moved in moved {
            split
                .branch(column.value(&moved.case))
                .map_or(&mut gaps, |branch| &mut parts[branch])
                .push_fallibly(moved);
        }
        if gaps.is_empty() {
            return parts;
        }
        let share_before =
            |branch: usize| node.children.get(branch).map_or(0.0, |&child| nodes[child].weight / node.weight);
        let known_before = node.weight - gaps.iter().map(|gap| gap.before).sum::<f64>();
        let known_weight = |(branch, part): (usize, &Vec<Moved>)| {
            share_before(branch) * known_before
                + part.iter().map(|one| one.case.weight - one.before).sum::<f64>()
        };
        let known: Vec<_> = parts.iter().enumerate().map(known_weight).collect();
        let all_known = sum(&known);
        for (branch, part) in parts.iter_mut().enumerate() {
            part.extend_fallibly(gaps.iter().map(|&Moved { case, before }| Moved {
                case: Case { weight: case.weight * (known[branch] / all_known), ..case },
                before: before * share_before(branch),
            }));
        }
        parts
    }

    /// A split, with a new last branch for each level of these cases that has none.
    fn widened<'s, 'c>(&self, split: &'s Split, cases: impl Iterator<Item = &'c Case>) -> Cow<'s, Split> {
        let column = &self.data.columns[split.feature];
        match &split.branches {
            Branches::Levels(levels) if levels.len() + 1 < column.values.len() => {
                let values = cases.map(|case| column.value(case));
                let new = values.filter(|&value| !value.is_nan() && split.branch(value).is_none());
                let new: BTreeSet<_> = new.map(|value| value as u32).collect();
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
