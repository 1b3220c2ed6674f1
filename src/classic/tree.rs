//! The fitted tree of every family: nodes with any number of children, and M5's equations.

use super::Test;

/// How a split sorts the values of its feature into branches.
#[derive(Debug, Clone, PartialEq)]
pub enum Branches {
    /// Rising cuts. A value takes the branch of the first cut that it does not exceed, or the one after.
    Cuts(Vec<f64>),
    /// The codes of the levels that reached the node, rising, each with its branch.
    Levels(Vec<(u32, u32)>),
}

/// What a split does with a gap, and with a level that it has no branch for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gaps {
    /// Both take this branch, which may hold nothing else.
    Follow(u32),
    /// A gap is shared among the branches by their weights. Such a level gets the node's own prediction.
    Spread,
    /// Both get the node's own prediction.
    Stay,
}

/// The question that a node asks.
#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// The column that it reads.
    pub feature: usize,
    /// Where each value goes.
    pub branches: Branches,
    /// Where the rest go.
    pub gaps: Gaps,
    /// The significance test that chose the feature, if one did.
    pub test: Option<Test>,
}

impl Split {
    /// The number of branches.
    pub fn n_branches(&self) -> usize {
        let for_values = match &self.branches {
            Branches::Cuts(cuts) => cuts.len() + 1,
            Branches::Levels(levels) => levels.iter().map(|level| level.1 as usize + 1).max().unwrap_or(0),
        };
        if let Gaps::Follow(branch) = self.gaps { for_values.max(branch as usize + 1) } else { for_values }
    }

    /// The one branch that a value takes, if there is one.
    #[inline]
    pub fn branch(&self, value: f64) -> Option<usize> {
        let found = match &self.branches {
            _ if value.is_nan() => None,
            Branches::Cuts(cuts) => Some(cuts.partition_point(|&cut| cut < value)),
            Branches::Levels(levels) => {
                let place = levels.binary_search_by_key(&(value as u32), |level| level.0);
                place.ok().map(|place| levels[place].1 as usize)
            }
        };
        found.or(if let Gaps::Follow(branch) = self.gaps { Some(branch as usize) } else { None })
    }
}

/// A quantity that equations are linear in.
#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    /// A numeric feature.
    Number {
        /// Its column.
        feature: usize,
        /// The numbers that stand in for minus infinity, a gap and infinity.
        stand_ins: [f64; 3],
    },
    /// One if an unordered feature has one of some levels, and otherwise, or for a gap, zero.
    Among {
        /// Its column.
        feature: usize,
        /// The codes of those levels, rising.
        levels: Vec<u32>,
    },
}

impl Input {
    /// The column that it reads.
    pub fn feature(&self) -> usize {
        let (Self::Number { feature, .. } | Self::Among { feature, .. }) = self;
        *feature
    }

    /// Its value for a cell of that column.
    pub fn of(&self, cell: f64) -> f64 {
        match self {
            Self::Number { .. } if cell.is_finite() => cell,
            Self::Number { stand_ins, .. } if cell.is_nan() => stand_ins[1],
            Self::Number { stand_ins, .. } => stand_ins[if cell < 0.0 { 0 } else { 2 }],
            Self::Among { levels, .. } => {
                f64::from(!cell.is_nan() && levels.binary_search(&(cell as u32)).is_ok())
            }
        }
    }
}

/// A linear model.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Equation {
    /// Its value where every input is zero.
    pub intercept: f64,
    /// Places among the tree's inputs, rising, each with its coefficient.
    pub terms: Vec<(u32, f64)>,
}

/// The training rows that reached one place in a tree, and what is done with new ones.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// The rows' weight.
    pub weight: f64,
    /// The entropy of their classes in bits, or the variance of their numbers.
    pub impurity: f64,
    /// The mean of their numbers.
    pub mean: f64,
    /// The classes among them, rising, each with its weight.
    pub classes: Vec<(u32, f64)>,
    /// The question, unless this is a leaf.
    pub split: Option<Split>,
    /// The node at the end of each branch.
    pub children: Vec<usize>,
    /// What a leaf of M5 predicts, in place of the mean.
    pub equation: Option<Equation>,
}

impl Node {
    /// The first of the heaviest classes, and the weight of the others.
    pub(super) fn majority(&self) -> (u32, f64) {
        let (class, weight) = self.classes[heaviest(self.classes.iter().map(|class| class.1))];
        (class, (self.weight - weight).max(0.0))
    }
}

/// The place of the first of the largest weights.
pub(super) fn heaviest(weights: impl IntoIterator<Item = f64>) -> usize {
    let larger = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    weights.into_iter().enumerate().fold((0, f64::NEG_INFINITY), larger).0
}

/// A fitted tree.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    /// Depth first, so that the root is node 0 and a parent comes before its children.
    pub(crate) nodes: Vec<Node>,
    pub(crate) n_classes: usize,
    pub(crate) importances: Vec<f64>,
    pub(crate) inputs: Vec<Input>,
}

impl Tree {
    /// The part of `nodes` that hangs from the first, down to those for which `is_leaf` holds.
    pub(super) fn new(
        mut nodes: Vec<Node>,
        (n_features, n_classes): (usize, usize),
        is_leaf: impl Fn(usize) -> bool,
    ) -> Self {
        let (mut kept, mut stack) = (Vec::<Node>::new(), vec![(0, None)]);
        while let Some((old, parent)) = stack.pop() {
            let (mut node, new) = (std::mem::take(&mut nodes[old]), kept.len());
            let children = std::mem::take(&mut node.children);
            if is_leaf(old) {
                node.split = None;
            } else {
                stack.extend(children.into_iter().rev().map(|child| (child, Some(new))));
            }
            parent.into_iter().for_each(|parent: usize| kept[parent].children.push(new));
            kept.push(node);
        }
        let importances = importances(&kept, n_features);
        Self { nodes: kept, n_classes, importances, inputs: Vec::new() }
    }

    /// The nodes, depth first.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number of classes; zero in a tree of numbers.
    pub fn n_classes(&self) -> usize {
        self.n_classes
    }

    /// The number of columns that it was fitted on.
    pub fn n_features(&self) -> usize {
        self.importances.len()
    }

    /// Each feature's share of the fall in impurity.
    pub fn importances(&self) -> &[f64] {
        &self.importances
    }

    /// What the equations' terms refer to.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The inputs that some equation has a term for, with repeats.
    pub(crate) fn used_inputs(&self) -> impl Iterator<Item = &Input> {
        let equations = self.nodes.iter().filter_map(|node| node.equation.as_ref());
        equations.flat_map(|equation| &equation.terms).map(|&(input, _)| &self.inputs[input as usize])
    }

    /// The features that some split or equation reads.
    pub fn used_features(&self) -> std::collections::HashSet<usize> {
        let split = self.nodes.iter().filter_map(|node| Some(node.split.as_ref()?.feature));
        let read =
            self.used_inputs().map(|&(Input::Number { feature, .. } | Input::Among { feature, .. })| feature);
        split.chain(read).collect()
    }

    /// The number of leaves at or below a node, and the most splits on a path from it to one.
    pub fn size(&self, node: usize) -> (usize, usize) {
        let (mut leaves, mut deepest, mut stack) = (0, 0, vec![(node, 0)]);
        while let Some((node, depth)) = stack.pop() {
            let children = &self.nodes[node].children;
            (leaves, deepest) = (leaves + usize::from(children.is_empty()), deepest.max(depth));
            stack.extend(children.iter().map(|&child| (child, depth + 1)));
        }
        (leaves, deepest)
    }
}

/// Each node's parent. The root is its own.
pub(super) fn parents(nodes: &[Node]) -> Vec<usize> {
    let mut parents = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.children.iter().for_each(|&child| parents[child] = index);
    }
    parents
}

/// Each feature's share of the fall in impurity over these nodes' splits.
pub(super) fn importances(nodes: &[Node], n_features: usize) -> Vec<f64> {
    let mut falls = vec![0.0; n_features];
    let cost = |node: &Node| node.weight / nodes[0].weight * node.impurity;
    for node in nodes {
        let Some(split) = &node.split else { continue };
        let after: f64 = node.children.iter().map(|&child| cost(&nodes[child])).sum();
        falls[split.feature] += (cost(node) - after).max(0.0);
    }
    let total = falls.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    falls.iter().map(|fall| fall / total).collect()
}
