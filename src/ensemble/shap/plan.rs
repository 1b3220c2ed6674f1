//! The part of a tree's SHAP values that does not depend on the row.

use super::quadrature::{Point, points};
use crate::ensemble::{Ensemble, Member, Voting};
use crate::support::memory::{GrowFallibly, filled, with_capacity};
use crate::tree::{LeafKind, Tree};

/// A tree, ready to explain rows.
pub(super) struct Plan<'a> {
    pub tree: &'a Tree,
    /// The ensemble's channel for the tree's first.
    pub first_channel: usize,
    /// The features that the tree tests. A feature's position here is its *column*.
    pub features: Vec<usize>,
    /// The edge into each node. The root's is blank.
    pub edges: Vec<Edge>,
    pub points: Vec<Point>,
    /// Most subtrees hold few classes, so a tour for each channel is shorter than one that carries them all.
    pub tours: Vec<Tour>,
}

/// The edge from a split to one of its children.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Edge {
    pub split: u32,
    /// The child's depth.
    pub depth: u32,
    /// The depth of the last edge above this one on the same feature, or 0 if there is none.
    pub earlier_depth: u32,
    /// The feature's position in [`Plan::features`].
    pub column: u32,
    /// The child's share of the split's weight.
    pub share: f64,
}

/// The nodes at or below which one of the tree's channels is not zero, depth first and without the root.
pub(super) struct Tour {
    pub channel: usize,
    pub stops: Vec<Stop>,
}

/// A node on a tour.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stop {
    pub node: u32,
    /// A leaf's value in the tour's channel. It is not read at a split.
    pub value: f64,
}

/// The mean of the leaves' predictions, by their training weight.
pub(super) fn expected_leaf(tree: &Tree, node_weights: &[f64], voting: Voting) -> Vec<f64> {
    let mut means = vec![0.0; tree.shape().outputs.channels()];
    for leaf in tree.leaves() {
        voting.cast(tree, leaf, |channel, value| means[channel] += value * node_weights[leaf]);
    }
    means.iter_mut().for_each(|mean| *mean /= node_weights[0]);
    means
}

impl<'a> Plan<'a> {
    pub fn new(member: &'a Member, ensemble: &Ensemble) -> Self {
        let tree = &*member.tree;
        let node_weights = tree.node_weights();
        let mut edges = filled(tree.n_nodes(), Edge::default());
        let mut features = Vec::new();
        let mut column_of = filled(tree.shape().n_features, u32::MAX);
        let mut path = Path::default();
        for node in 0..tree.n_nodes() {
            let edge = edges[node];
            if node > 0 {
                path.move_to(edge);
            }
            let (Some(feature), Some(children)) = (tree.feature(node), tree.children(node)) else { continue };
            if column_of[feature] == u32::MAX {
                column_of[feature] = features.len() as u32;
                features.push(feature);
                path.last_depths.push(0);
            }
            let column = column_of[feature];
            for child in children {
                edges[child] = Edge {
                    split: node as u32,
                    depth: edge.depth + 1,
                    earlier_depth: path.last_depths[column as usize],
                    column,
                    share: node_weights[child] / node_weights[node],
                };
            }
        }
        let tours = (leaves_by_channel(tree, &node_weights, ensemble).into_iter().enumerate())
            .filter(|(_, leaves)| !leaves.is_empty())
            .map(|(channel, leaves)| Tour { channel, stops: with_ancestors(leaves, &edges) })
            .collect();
        let points = points(path.max_features);
        Self { tree, first_channel: member.first_channel, features, edges, points, tours }
    }
}

/// The edges from the root to the current node, as the nodes are visited depth first.
#[derive(Default)]
struct Path {
    edges: Vec<Edge>,
    /// For each column, the depth of the last edge on the path that tests it, or 0.
    last_depths: Vec<u32>,
    /// The number of distinct features on the path.
    n_features: usize,
    /// The most that any path has had so far.
    max_features: usize,
}

impl Path {
    /// Climbs back to the split that this edge leaves, and goes down the edge.
    #[inline]
    fn move_to(&mut self, edge: Edge) {
        for undone in self.edges.drain(edge.depth as usize - 1..).rev() {
            self.last_depths[undone.column as usize] = undone.earlier_depth;
            self.n_features -= usize::from(undone.earlier_depth == 0);
        }
        self.edges.push(edge);
        self.last_depths[edge.column as usize] = edge.depth;
        self.n_features += usize::from(edge.earlier_depth == 0);
        self.max_features = self.max_features.max(self.n_features);
    }
}

/// For each of the tree's channels, the leaves that must be visited.
fn leaves_by_channel(tree: &Tree, node_weights: &[f64], ensemble: &Ensemble) -> Vec<Vec<Stop>> {
    let voting = ensemble.head.voting;
    let outputs = &tree.shape().outputs;
    let mut lists = vec![Vec::new(); outputs.channels()];
    // A root that is a leaf owes nothing to any feature.
    let leaves = tree.leaves().filter(|&leaf| leaf > 0);
    if !tree.shape().has_classes() {
        // A constant changes no SHAP value, and taking the mean off keeps an offset in y from costing digits.
        let means = expected_leaf(tree, node_weights, voting);
        let mut values = vec![0.0; lists.len()];
        for leaf in leaves {
            voting.add(tree, leaf, &mut values);
            for ((list, value), mean) in lists.iter_mut().zip(&mut values).zip(&means) {
                list.push_fallibly(Stop { node: leaf as u32, value: std::mem::take(value) - mean });
            }
        }
        return lists;
    }
    for leaf in leaves {
        voting.cast(tree, leaf, |channel, value| {
            lists[channel].push_fallibly(Stop { node: leaf as u32, value })
        });
    }
    if ensemble.shape.leaf_kind == LeafKind::Shares {
        // A lone class is certain, and `shap_values` finds the first of two classes from the second.
        outputs.spans().filter(|classes| classes.len() <= 2).for_each(|classes| lists[classes.start].clear());
    }
    lists
}

/// These leaves and all their ancestors but the root, depth first.
fn with_ancestors(leaves: Vec<Stop>, edges: &[Edge]) -> Vec<Stop> {
    let mut stops = with_capacity(edges.len().min(2 * leaves.len()));
    let mut last_leaf = 0;
    for leaf in leaves {
        // Nodes are numbered depth first, so the ancestors not yet listed are those after the last leaf.
        let start = stops.len();
        let mut node = leaf.node;
        while node > last_leaf {
            stops.push_fallibly(Stop { node, ..leaf });
            node = edges[node as usize].split;
        }
        stops[start..].reverse();
        last_leaf = leaf.node;
    }
    stops
}
