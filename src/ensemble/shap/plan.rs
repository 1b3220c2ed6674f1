//! The part of a tree's SHAP values that does not depend on the row.

use super::quadrature::{Point, points};
use crate::data::Outputs;
use crate::ensemble::{Member, Voting};
use crate::support::memory::{GrowFallibly, filled, with_capacity};
use crate::tree::{LeafKind, Shape, Tree};

/// The edge from a split to one of its children.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Edge {
    pub split: u32,
    /// The child's depth.
    pub level: u32,
    /// The level of the last edge above it on the same feature, or 0.
    pub earlier: u32,
    /// The feature's place in [`Plan::features`].
    pub column: u32,
    /// The child's share of the split's weight.
    pub ratio: f64,
}

/// The nodes at or below which one channel is not zero, depth first and without the root. A leaf has its value.
pub(super) struct Tour {
    pub channel: usize,
    pub stops: Vec<(u32, f64)>,
}

/// A tree, ready to explain rows.
pub(super) struct Plan<'a> {
    pub tree: &'a Tree,
    /// The ensemble's channel for the tree's first.
    pub first_channel: usize,
    /// The features that it tests.
    pub features: Vec<usize>,
    /// By child. The root's is blank.
    pub edges: Vec<Edge>,
    pub points: Vec<Point>,
    /// Most subtrees hold few classes, so a tour for each is shorter than one that carries them all.
    pub tours: Vec<Tour>,
}

/// The training weight in each node.
pub(super) fn covers(tree: &Tree) -> Vec<f64> {
    let mut covers = with_capacity(tree.n_nodes());
    tree.replay(|_, summary| covers.push(summary.map_or(0.0, |summary| summary.weight)));
    for node in (0..tree.n_nodes()).rev() {
        if let Some([left, right]) = tree.children(node) {
            covers[node] = covers[left] + covers[right];
        }
    }
    covers
}

/// The mean of the leaves' predictions, by their weight.
pub(super) fn expectation(tree: &Tree, covers: &[f64], voting: Voting) -> Vec<f64> {
    let mut means = vec![0.0; tree.shape().outputs.channels()];
    for leaf in (0..tree.n_nodes()).filter(|&node| tree.children(node).is_none()) {
        voting.cast(tree, leaf, |channel, value| means[channel] += value * covers[leaf]);
    }
    means.iter_mut().for_each(|mean| *mean /= covers[0]);
    means
}

impl<'a> Plan<'a> {
    /// `shape` is that of the member's ensemble.
    pub fn new(member: &'a Member, shape: &Shape, voting: Voting) -> Self {
        let tree = &*member.tree;
        let (covers, mut edges) = (covers(tree), filled(tree.n_nodes(), Edge::default()));
        let (mut features, mut columns) = (Vec::new(), filled(tree.shape().n_features, u32::MAX));
        // The edges from the root to the node in hand; and by column, the level of the last of them to test it.
        let (mut path, mut levels) = (Vec::<Edge>::new(), Vec::new());
        let (mut distinct, mut most_distinct) = (0, 0);
        for node in 0..tree.n_nodes() {
            let edge = edges[node];
            if node > 0 {
                for left in path.drain(edge.level as usize - 1..).rev() {
                    levels[left.column as usize] = left.earlier;
                    distinct -= usize::from(left.earlier == 0);
                }
                path.push(edge);
                levels[edge.column as usize] = edge.level;
                distinct += usize::from(edge.earlier == 0);
                most_distinct = most_distinct.max(distinct);
            }
            let (Some(feature), Some(children)) = (tree.feature(node), tree.children(node)) else { continue };
            if columns[feature] == u32::MAX {
                columns[feature] = features.len() as u32;
                features.push(feature);
                levels.push(0);
            }
            let (split, level, column) = (node as u32, edge.level + 1, columns[feature]);
            for child in children {
                let ratio = covers[child] / covers[node];
                edges[child] = Edge { split, level, earlier: levels[column as usize], column, ratio };
            }
        }
        let tours = tours(tree, &edges, leaf_values(tree, &covers, voting, shape.leaf_kind));
        Self {
            tree,
            first_channel: member.first_channel,
            features,
            edges,
            points: points(most_distinct),
            tours,
        }
    }
}

/// For each channel, the leaves that must be visited, with their values.
fn leaf_values(tree: &Tree, covers: &[f64], voting: Voting, summed: LeafKind) -> Vec<Vec<(u32, f64)>> {
    let outputs = &tree.shape().outputs;
    let mut lists = vec![Vec::new(); outputs.channels()];
    let leaves = (1..tree.n_nodes()).filter(|&node| tree.children(node).is_none());
    if let Outputs::Numbers(_) = outputs {
        // A constant changes no SHAP value, and taking it off keeps an offset in y from costing digits.
        let (means, mut values) = (expectation(tree, covers, voting), vec![0.0; lists.len()]);
        for leaf in leaves {
            voting.add(tree, leaf, &mut values);
            for ((list, value), mean) in lists.iter_mut().zip(&mut values).zip(&means) {
                list.push_fallibly((leaf as u32, std::mem::take(value) - mean));
            }
        }
    } else {
        leaves.for_each(|leaf| {
            voting.cast(tree, leaf, |channel, share| lists[channel].push_fallibly((leaf as u32, share)))
        });
        // A lone class is certain, and the first of two mirrors the second.
        outputs
            .spans()
            .filter(|span| summed == LeafKind::Shares && span.len() <= 2)
            .for_each(|span| lists[span.start].clear());
    }
    lists
}

fn tours(tree: &Tree, edges: &[Edge], lists: Vec<Vec<(u32, f64)>>) -> Vec<Tour> {
    let tour = |(channel, leaves): (usize, Vec<(u32, f64)>)| {
        let (mut stops, mut last) = (with_capacity(tree.n_nodes().min(2 * leaves.len())), 0);
        for (leaf, value) in leaves {
            // Nodes are numbered depth first, so the ancestors not yet listed are those after the last leaf.
            let (start, mut node) = (stops.len(), leaf);
            while node > last {
                stops.push_fallibly((node, value));
                node = edges[node as usize].split;
            }
            stops[start..].reverse();
            last = leaf;
        }
        Tour { channel, stops }
    };
    lists.into_iter().enumerate().filter(|(_, leaves)| !leaves.is_empty()).map(tour).collect()
}
