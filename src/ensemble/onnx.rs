//! Lays an ensemble's trees out as `TreeEnsemble` operators of ONNX (`ai.onnx.ml`, version 5).
//!
//! The operators give the sum of the trees. Whoever builds the graph applies the [`Head`](super::Head) to that.
//!
//! In `TreeEnsemble`, a leaf adds one number to one *target*. That is enough if each of our leaves has one channel
//! that is not zero, as in regression, hard voting and boosting: then one operator holds every tree, and its
//! targets are the channels. Otherwise each tree gets a target of its own, and its leaves give there their row in a
//! [table](TreeOperator::leaf_table) that holds all their channels. The graph gathers those rows and adds them up.

use std::collections::HashMap;

use super::{Ensemble, Member, Voting};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::{CollectFallibly, GrowFallibly, with_capacity, zeros};
use crate::support::parallel::Control;
use crate::tree::{Rule, Tree};

/// The mode of a split that tests `value <= threshold`.
const BRANCH_LEQ: u8 = 0;
/// The mode of a split that tests whether the value is in a set.
const BRANCH_MEMBER: u8 = 6;
/// How many numbers each row may gather from a table at once. More means fewer operators, but more memory.
const MAX_GATHERED: usize = 256;
/// However many channels there are, an operator takes this many trees, so that there are not too many operators.
const MIN_TREES_PER_OPERATOR: usize = 4;
/// ONNX Runtime recurses on depth as it loads a tree, and a depth of 20,000 overflows a stack of 8 MB.
const MAX_DEPTH: usize = 2000;
/// ONNX Runtime 1.21 to 1.23 take a root for a leaf if its children's numbers are equal, even where one numbers a
/// leaf and the other a split. That split comes next after the root, and no tree has more splits than leaves, so
/// with two unused leaves in front a leaf's number is always the higher.
const UNUSED_LEAVES: usize = 2;

/// One `TreeEnsemble` operator. All fields but the last are its attributes, under their names in ONNX.
///
/// Splits, which ONNX calls nodes, and leaves are numbered apart. The "true" child is our left child.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TreeOperator {
    /// The number of columns in the operator's result.
    pub n_targets: usize,
    /// Each tree's first split.
    pub tree_roots: Vec<i64>,
    /// The column that each split tests.
    pub nodes_featureids: Vec<i64>,
    /// Whether each split has a threshold or a set.
    pub nodes_modes: Vec<u8>,
    /// Each split's threshold, or zero if it has a set.
    pub nodes_splits: Vec<f64>,
    /// Whether each split sends missing values left.
    pub nodes_missing_value_tracks_true: Vec<bool>,
    /// Each split's left child.
    pub nodes_truenodeids: Vec<i64>,
    /// Whether that child is a leaf.
    pub nodes_trueleafs: Vec<bool>,
    /// Each split's right child.
    pub nodes_falsenodeids: Vec<i64>,
    /// Whether that child is a leaf.
    pub nodes_falseleafs: Vec<bool>,
    /// The codes that go left at each split with a set, in turn. NaN ends each set.
    pub membership_values: Vec<f64>,
    /// The target that each leaf adds to.
    pub leaf_targetids: Vec<i64>,
    /// What each leaf adds.
    pub leaf_weights: Vec<f64>,
    /// If present, the operator gives for each tree a row of this table, which has a column for each channel.
    pub leaf_table: Option<Vec<f64>>,
}

impl Ensemble {
    /// The operators that together give the sum of the trees: one without a table, or one or more with tables.
    ///
    /// `first_codes` gives, for each column that holds levels, the code that level 0 has in the graph.
    pub fn onnx_operators(
        &self,
        first_codes: &HashMap<usize, u32>,
        control: Control,
    ) -> Result<Vec<TreeOperator>> {
        for depth in self.members.iter().map(|member| member.tree.depth()) {
            ensure!(
                depth <= MAX_DEPTH,
                Model,
                "A tree has depth {depth}, and ONNX Runtime may crash as it loads one deeper than {MAX_DEPTH}. \
                 Use save(), or fit again with max_depth={MAX_DEPTH} or less."
            );
        }
        let channels = self.shape.outputs.channels();
        let leaves = control.map(self.members(), |member| Ok(LeafValues::new(member, self.head.voting)))?;
        if leaves.iter().all(|leaves| leaves.iter().all(|values| values.len() == 1)) {
            let mut operator = TreeOperator::new(channels);
            for (member, leaves) in self.members.iter().zip(&leaves) {
                control.check()?;
                operator.push_splits(&member.tree, first_codes);
                leaves.entries.iter().for_each(|&(channel, value)| operator.push_leaf(channel, value));
            }
            return Ok(vec![operator]);
        }
        let trees_per_operator = (MAX_GATHERED / channels).max(MIN_TREES_PER_OPERATOR);
        control.map(self.batches(trees_per_operator), |trees| {
            TreeOperator::with_table(&self.members[trees.clone()], &leaves[trees], channels, first_codes)
        })
    }
}

/// What each leaf of one tree adds to the sum, as `(channel, value)` pairs in the ensemble's channels.
///
/// Zeros are left out, except that each leaf keeps at least one pair. ONNX has no tree without a split, so a lone
/// leaf is listed twice, once for each side of a made-up split.
struct LeafValues {
    /// Leaf `i` has the pairs `entries[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    entries: Vec<(usize, f64)>,
}

impl LeafValues {
    fn new(member: &Member, voting: Voting) -> Self {
        let tree = &*member.tree;
        let mut starts = with_capacity(tree.n_leaves() + 2);
        let mut entries = Vec::new();
        let lone_leaf = (tree.n_nodes() == 1).then_some(0);
        for leaf in tree.leaves().chain(lone_leaf) {
            let start = entries.len();
            starts.push(start);
            voting.cast(tree, leaf, |channel, value| {
                entries.extend_fallibly((value != 0.0).then_some((member.first_channel + channel, value)));
            });
            if entries.len() == start {
                entries.push_fallibly((member.first_channel, 0.0));
            }
        }
        starts.push(entries.len());
        Self { starts, entries }
    }

    fn iter(&self) -> impl Iterator<Item = &[(usize, f64)]> + Clone {
        self.starts.windows(2).map(|ends| &self.entries[ends[0]..ends[1]])
    }
}

impl TreeOperator {
    fn new(n_targets: usize) -> Self {
        let mut operator = Self { n_targets, ..Self::default() };
        (0..UNUSED_LEAVES).for_each(|_| operator.push_leaf(0, 0.0));
        operator
    }

    /// The operator whose trees give rows of a table. Leaves with one channel share a row if they are equal, which
    /// keeps the table small, since most leaves of a deep tree hold one class. Those rows come first.
    fn with_table(
        members: &[Member],
        leaves: &[LeafValues],
        channels: usize,
        first_codes: &HashMap<usize, u32>,
    ) -> Result<Self> {
        let key = |&(channel, value): &(usize, f64)| (channel, value.to_bits());
        let all_leaves = leaves.iter().flat_map(LeafValues::iter);
        let pure_leaves = all_leaves.clone().filter(|values| values.len() == 1);
        let mut shared_rows = pure_leaves.map(|values| key(&values[0])).collect_fallibly();
        shared_rows.sort_unstable();
        shared_rows.dedup();
        let n_own_rows = all_leaves.filter(|values| values.len() > 1).count();

        let mut operator = Self::new(members.len());
        let mut leaf_table = table(shared_rows.len() + n_own_rows, channels, 0.0)?;
        let mut next_own_row = shared_rows.len();
        for (target, (member, leaves)) in members.iter().zip(leaves).enumerate() {
            operator.push_splits(&member.tree, first_codes);
            for values in leaves.iter() {
                let row = if let [only] = values {
                    shared_rows.partition_point(|&shared| shared < key(only))
                } else {
                    next_own_row += 1;
                    next_own_row - 1
                };
                values.iter().for_each(|&(channel, value)| leaf_table[row * channels + channel] = value);
                operator.push_leaf(target, row as f64);
            }
        }
        Ok(Self { leaf_table: Some(leaf_table), ..operator })
    }

    /// Adds a tree's splits. Its leaves must be pushed next, in order.
    fn push_splits(&mut self, tree: &Tree, first_codes: &HashMap<usize, u32>) {
        let mut next_split = self.nodes_modes.len();
        let mut next_leaf = self.leaf_weights.len();
        self.tree_roots.push_fallibly(next_split as i64);
        if tree.n_nodes() == 1 {
            self.push_test(Rule::Threshold { feature: 0, threshold: 0.0, missing_left: false }, None);
            self.push_children([next_leaf, next_leaf + 1], [true, true]);
            return;
        }
        let is_leaf = |node: usize| tree.children(node).is_none();
        let mut numbers = zeros(tree.n_nodes());
        for (node, number) in numbers.iter_mut().enumerate() {
            let next = if is_leaf(node) { &mut next_leaf } else { &mut next_split };
            *number = *next;
            *next += 1;
        }
        for node in 0..tree.n_nodes() {
            let (Some(rule), Some(children)) = (tree.rule(node), tree.children(node)) else { continue };
            let first_code = first_codes.get(&rule.feature()).copied().map(f64::from);
            self.push_test(rule, first_code);
            self.push_children(children.map(|child| numbers[child]), children.map(is_leaf));
        }
    }

    fn push_test(&mut self, rule: Rule, first_code: Option<f64>) {
        self.nodes_featureids.push_fallibly(rule.feature() as i64);
        match rule {
            Rule::Threshold { threshold, missing_left, .. } => {
                // Codes are integers, so rounding down changes no answer, and makes the addition exact.
                let threshold = first_code.map_or(threshold, |first_code| threshold.floor() + first_code);
                self.nodes_modes.push_fallibly(BRANCH_LEQ);
                self.nodes_splits.push_fallibly(threshold);
                self.nodes_missing_value_tracks_true.push_fallibly(missing_left);
            }
            Rule::Levels { left, .. } => {
                self.nodes_modes.push_fallibly(BRANCH_MEMBER);
                self.nodes_splits.push_fallibly(0.0);
                self.nodes_missing_value_tracks_true.push_fallibly(false);
                let codes = left.into_iter().map(|level| f64::from(level) + first_code.unwrap_or(0.0));
                self.membership_values.extend_fallibly(codes);
                self.membership_values.push_fallibly(f64::NAN);
            }
        }
    }

    fn push_children(&mut self, numbers: [usize; 2], are_leaves: [bool; 2]) {
        self.nodes_truenodeids.push_fallibly(numbers[0] as i64);
        self.nodes_trueleafs.push_fallibly(are_leaves[0]);
        self.nodes_falsenodeids.push_fallibly(numbers[1] as i64);
        self.nodes_falseleafs.push_fallibly(are_leaves[1]);
    }

    fn push_leaf(&mut self, target: usize, weight: f64) {
        self.leaf_targetids.push_fallibly(target as i64);
        self.leaf_weights.push_fallibly(weight);
    }
}
