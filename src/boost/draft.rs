//! A tree that has been grown, but whose values are not yet final.

use crate::support::error::Result;
use crate::support::memory::{GrowFallibly, filled};
use crate::tree::{Rule, Summary, Tree, TreeBuilder};

/// A node of a [`Draft`].
#[derive(Debug, Clone, Default)]
pub(super) struct DraftNode {
    /// A split's rule, with its left and right child.
    pub split: Option<(Rule, [usize; 2])>,
    pub rows: u32,
    pub weight: f64,
    pub impurity: f64,
    pub value: f64,
}

/// A tree's nodes. The root is the first, and children come after their parent.
#[derive(Debug, Clone, Default)]
pub(super) struct Draft {
    pub nodes: Vec<DraftNode>,
}

impl Draft {
    pub fn children(&self, node: usize) -> Option<[usize; 2]> {
        self.nodes[node].split.as_ref().map(|split| split.1)
    }

    /// Gives each split the weighted mean of its children's values.
    pub fn average_upwards(&mut self) {
        for node in (0..self.nodes.len()).rev() {
            if let Some([left, right]) = self.children(node).map(|pair| pair.map(|child| &self.nodes[child]))
            {
                let right_share = right.weight / (left.weight + right.weight);
                self.nodes[node].value = left.value + (right.value - left.value) * right_share;
            }
        }
    }

    /// Moves the values as little as needed to keep each feature's direction.
    ///
    /// The search has already kept them in order, but by coarser sums, and before any leaf was refitted.
    pub fn make_monotonic(&mut self, directions: &[i8]) {
        let mut bounds = filled(self.nodes.len(), Bounds::NONE);
        for node in 0..self.nodes.len() {
            self.nodes[node].value = bounds[node].clamp(self.nodes[node].value);
            if let Some((rule, children)) = &self.nodes[node].split {
                let values = children.map(|child| self.nodes[child].value);
                [bounds[children[0]], bounds[children[1]]] =
                    bounds[node].divide(directions[rule.feature()], values);
            }
        }
    }

    /// The finished tree.
    pub fn build(&self, builder: &mut TreeBuilder) -> Result<Tree> {
        let mut summary = Summary { values: vec![(0, 0.0)], ..Summary::default() };
        let mut waiting = vec![0];
        while let Some(node) = waiting.pop() {
            let DraftNode { split, rows, weight, impurity, value } = &self.nodes[node];
            summary = Summary { rows: *rows, weight: *weight, impurity: *impurity, ..summary };
            summary.values[0].1 = *value;
            match split {
                Some((rule, [left, right])) => {
                    builder.split(rule, Some(&summary));
                    waiting.extend_fallibly([*right, *left]);
                }
                None => builder.leaf(&summary),
            }
        }
        builder.finish(1.0)
    }
}

/// The values that monotonic constraints leave to a node and all below it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub const NONE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn clamp(self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }

    /// The bounds of two children that would have these values. A constrained split keeps each on its own side of
    /// their midpoint.
    pub fn divide(self, direction: i8, values: [f64; 2]) -> [Self; 2] {
        let middle = self.clamp(values[0]).midpoint(self.clamp(values[1]));
        let below = Self { high: middle, ..self };
        let above = Self { low: middle, ..self };
        match direction {
            1 => [below, above],
            -1 => [above, below],
            _ => [self; 2],
        }
    }
}
