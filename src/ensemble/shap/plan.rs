//! The part of some trees' SHAP values that does not depend on the row.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::quadrature::{Points, points};
use crate::ensemble::{Ensemble, Member, Voting};
use crate::support::memory::{GrowFallibly, filled, with_capacity, zeros};
use crate::tree::{LeafKind, Tree};

/// One large tree or several small ones, ready to explain rows.
pub(super) struct Plan<'a> {
    /// The features that the trees test. A feature's position here is its *column*.
    pub features: Vec<usize>,
    /// The positions, among a row's SHAP values, that the trees add to.
    pub cells: Vec<usize>,
    pub trees: Vec<TreePlan<'a>>,
}

/// One tree of a [`Plan`].
pub(super) struct TreePlan<'a> {
    pub tree: &'a Tree,
    /// The edge into each node. The root's is blank.
    pub edges: Vec<Edge>,
    pub points: Arc<[Points]>,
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

/// The splits below which one of the tree's channels is not zero, depth first.
pub(super) type Tour = Vec<Stop>;

/// A split on a tour.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stop {
    pub node: u32,
    /// The position in [`Plan::cells`] of the split's feature and the tour's channel.
    pub cell: u32,
    /// For the left child and the right, whether it is on the tour.
    pub visits: [bool; 2],
    /// For a child that is not, the value of its leaves.
    pub values: [f64; 2],
}

/// A leaf, with its value in one channel.
#[derive(Debug, Clone, Copy)]
struct Leaf {
    node: u32,
    value: f64,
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
    pub fn new(members: &'a [Member], ensemble: &Ensemble) -> Self {
        let channels = ensemble.shape.outputs.channels();
        let mut columns = Numbering::new(ensemble.shape.n_features);
        let mut cells = Numbering::new(ensemble.shape.n_features.saturating_mul(channels));
        let mut known_points = BTreeMap::new();
        let mut trees = with_capacity(members.len());
        for Member { tree, first_channel } in members {
            let node_weights = tree.node_weights();
            let (edges, max_features) = list_edges(tree, &node_weights, &mut columns);
            let mut tours = Vec::new();
            for (channel, leaves) in (*first_channel..).zip(leaves_by_channel(tree, &node_weights, ensemble))
            {
                let cell_of =
                    |edge: &Edge| cells.number(columns.keys[edge.column as usize] * channels + channel);
                tours.extend_fallibly((!leaves.is_empty()).then(|| tour(&leaves, &edges, cell_of)));
            }
            let points = known_points.entry(max_features).or_insert_with(|| points(max_features).into());
            trees.push(TreePlan { tree, edges, points: Arc::clone(points), tours });
        }
        Self { features: columns.keys, cells: cells.keys, trees }
    }
}

/// Numbers some keys from 0, in the order in which they first come.
struct Numbering {
    keys: Vec<usize>,
    /// For each possible key, one more than its number, or 0.
    slots: Vec<u32>,
}

impl Numbering {
    fn new(n_possible: usize) -> Self {
        Self { keys: Vec::new(), slots: zeros(n_possible) }
    }

    #[inline]
    fn number(&mut self, key: usize) -> u32 {
        if self.slots[key] == 0 {
            self.keys.push_fallibly(key);
            self.slots[key] = self.keys.len() as u32;
        }
        self.slots[key] - 1
    }
}

/// The edge into each node, and the most distinct features on any path.
fn list_edges(tree: &Tree, node_weights: &[f64], columns: &mut Numbering) -> (Vec<Edge>, usize) {
    let mut edges = filled(tree.n_nodes(), Edge::default());
    let mut path = Path { edges: with_capacity(tree.depth()), ..Path::default() };
    for node in 0..tree.n_nodes() {
        let edge = edges[node];
        if node > 0 {
            path.move_to(edge);
        }
        let (Some(feature), Some(children)) = (tree.feature(node), tree.children(node)) else { continue };
        let column = columns.number(feature);
        path.last_depths.resize_fallibly(columns.keys.len(), 0);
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
    (edges, path.max_features)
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
fn leaves_by_channel(tree: &Tree, node_weights: &[f64], ensemble: &Ensemble) -> Vec<Vec<Leaf>> {
    let voting = ensemble.head.voting;
    let outputs = &tree.shape().outputs;
    let mut lists = vec![Vec::new(); outputs.channels()];
    // A root that is a leaf owes nothing to any feature.
    let leaves = tree.leaves().filter(|&leaf| leaf > 0);
    if !tree.shape().has_classes() {
        // A constant changes no SHAP value, and taking the mean off keeps an offset in y from costing digits.
        let means = expected_leaf(tree, node_weights, voting);
        let mut values = vec![0.0; lists.len()];
        lists.iter_mut().for_each(|list| list.reserve_fallibly(tree.n_leaves()));
        for leaf in leaves {
            voting.add(tree, leaf, &mut values);
            for ((list, value), mean) in lists.iter_mut().zip(&mut values).zip(&means) {
                list.push_fallibly(Leaf { node: leaf as u32, value: std::mem::take(value) - mean });
            }
        }
        return lists;
    }
    for leaf in leaves {
        voting.cast(tree, leaf, |channel, value| {
            lists[channel].push_fallibly(Leaf { node: leaf as u32, value })
        });
    }
    if ensemble.shape.leaf_kind == LeafKind::Shares {
        // A lone class is certain, and `shap_values` finds the first of two classes from the second.
        outputs.spans().filter(|classes| classes.len() <= 2).for_each(|classes| lists[classes.start].clear());
    }
    lists
}

/// The tour of these leaves' ancestors. `cell_of` gives a split's cell from one of the edges that leave it.
fn tour(leaves: &[Leaf], edges: &[Edge], mut cell_of: impl FnMut(&Edge) -> u32) -> Tour {
    let mut stops: Tour = with_capacity((edges.len() / 2).min(2 * leaves.len()));
    // The position in `stops` of the last split at each depth.
    let mut positions = Vec::new();
    // Nodes are numbered depth first, so the ancestors not yet listed are those after the last leaf.
    let mut first_unlisted = 0;
    let mut unlisted = Vec::new();
    for leaf in leaves {
        // Climb until the edge's split is listed, or is the root. Then go down the same edges.
        let mut node = leaf.node;
        unlisted.push_fallibly(node);
        while edges[node as usize].split >= first_unlisted.max(1) {
            node = edges[node as usize].split;
            unlisted.push_fallibly(node);
        }
        while let Some(child) = unlisted.pop() {
            let edge = &edges[child as usize];
            let depth = edge.depth as usize - 1;
            if edge.split >= first_unlisted {
                positions.resize_fallibly(depth, 0);
                positions.push_fallibly(stops.len());
                stops.push_fallibly(Stop { node: edge.split, cell: cell_of(edge), ..Stop::default() });
            }
            let stop = &mut stops[positions[depth]];
            let side = usize::from(child != edge.split + 1);
            if child == leaf.node {
                stop.values[side] = leaf.value;
            } else {
                stop.visits[side] = true;
            }
        }
        first_unlisted = leaf.node + 1;
    }
    stops
}
