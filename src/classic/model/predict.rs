//! Sends rows down a fitted tree.
//!
//! A row usually ends at one leaf. It can also stop at a split that has no branch for its value, and then
//! gets that node's prediction. In a C4.5 tree, a row with a missing value goes down every branch, and gets
//! the weighted mean of their predictions.

use super::split::MissingRule;
use super::tree::{Node, Tree};
use crate::classic::stats::argmax;
use crate::data::{Float, Matrix};
use crate::support::error::{Result, ensure, table};
use crate::support::parallel::Control;

/// The number of rows that a thread takes at a time. Larger blocks take the lock of the work queue less
/// often. Smaller blocks share the work more evenly, and notice an interrupt sooner.
const BLOCK_ROWS: usize = 512;

/// A fraction of a row that has yet to go down from a node.
struct RowPart {
    node: usize,
    share: f64,
}

impl Tree {
    /// The number of values that are predicted for a row: a probability for each class, or one number.
    pub fn width(&self) -> usize {
        self.n_classes.max(1)
    }

    /// The predictions, with [`width`](Self::width) values for each row in turn.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        self.map_rows(matrix, self.width(), control, |row, prediction| {
            self.predict_row(|feature| matrix.get(row, feature), prediction);
        })
    }

    /// The node at which each row ends. A row that would go down every branch follows the heaviest one.
    pub fn apply<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<usize>> {
        self.map_rows(matrix, 1, control, |row, result| {
            let cell = |feature: usize| matrix.get(row, feature);
            let mut node = self.descend(0, cell);
            while takes_every_branch(&self.nodes[node], cell) {
                let children = &self.nodes[node].children;
                let heaviest = argmax(children.iter().map(|&child| self.nodes[child].weight));
                node = self.descend(children[heaviest], cell);
            }
            result[0] = node;
        })
    }

    /// Adds the prediction for one row to `prediction`, which starts as zeros. `cell` reads the row's
    /// features.
    fn predict_row(&self, cell: impl Fn(usize) -> f64 + Copy, prediction: &mut [f64]) {
        // The whole row starts outside the stack, so a row that is never divided allocates nothing.
        let mut next = Some(RowPart { node: 0, share: 1.0 });
        let mut stack = Vec::new();
        while let Some(RowPart { node, share }) = next {
            let node = &self.nodes[self.descend(node, cell)];
            if takes_every_branch(node, cell) {
                for &child in &node.children {
                    stack
                        .push(RowPart { node: child, share: share * self.nodes[child].weight / node.weight });
                }
            } else if let Some(equation) = &node.equation {
                prediction[0] += share * equation.evaluate(&self.inputs, cell);
            } else if self.n_classes == 0 {
                prediction[0] += share * node.mean;
            } else {
                for &(class, weight) in &node.classes {
                    prediction[class as usize] += share * weight / node.weight;
                }
            }
            next = stack.pop();
        }
    }

    /// Follows a row down from `node` until it reaches a leaf, or a split that has no single branch for it.
    fn descend(&self, mut node: usize, cell: impl Fn(usize) -> f64) -> usize {
        while let Some(split) = &self.nodes[node].split
            && let Some(branch) = split.branch(cell(split.feature))
        {
            node = self.nodes[node].children[branch];
        }
        node
    }

    /// Makes a table with `width` results for each row of `matrix`, and has `fill` write each row, in
    /// parallel.
    fn map_rows<T: Float, Out: Clone + Default + Send>(
        &self,
        matrix: Matrix<T>,
        width: usize,
        control: Control,
        fill: impl Fn(usize, &mut [Out]) + Sync,
    ) -> Result<Vec<Out>> {
        let [n_rows, n_columns] = matrix.shape();
        let n_features = self.n_features();
        ensure!(
            n_columns == n_features,
            Data,
            "X has {n_columns} columns, but the tree was fitted on {n_features}"
        );
        let mut results = table(n_rows, width, Out::default())?;
        control.map(results.chunks_mut(BLOCK_ROWS * width).enumerate(), |(block, block_results)| {
            for (offset, row_results) in block_results.chunks_mut(width).enumerate() {
                fill(block * BLOCK_ROWS + offset, row_results);
            }
            Ok(())
        })?;
        Ok(results)
    }
}

/// True if the row lacks the value that this node splits on, and the split divides such rows among its
/// branches.
fn takes_every_branch(node: &Node, cell: impl Fn(usize) -> f64) -> bool {
    node.split
        .as_ref()
        .is_some_and(|split| split.missing_rule == MissingRule::Spread && cell(split.feature).is_nan())
}
