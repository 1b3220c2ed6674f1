//! Sends rows down a fitted tree.

use super::tree::heaviest;
use super::{Gaps, Node, Tree};
use crate::data::{Float, Matrix};
use crate::support::error::{Result, ensure, table};
use crate::support::parallel::Control;

/// The rows that a thread takes at a time.
const BLOCK_ROWS: usize = 512;

impl Tree {
    /// The number of values predicted for a row: the share of each class, or one number.
    pub fn width(&self) -> usize {
        self.n_classes.max(1)
    }

    /// The predictions, row after row.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        self.for_rows(matrix, self.width(), control, |row, out: &mut [f64]| {
            let cell = |feature: usize| matrix.get(row, feature);
            let (mut next, mut waiting) = (Some((0, 1.0)), Vec::new());
            while let Some((start, share)) = next {
                let node = &self.nodes[self.descend(start, cell)];
                if spreads(node, cell) {
                    let part = |&child: &usize| (child, share * self.nodes[child].weight / node.weight);
                    waiting.extend(node.children.iter().map(part));
                } else if let Some(equation) = &node.equation {
                    let term = |&(input, coefficient): &(u32, f64)| {
                        let input = &self.inputs[input as usize];
                        coefficient * input.of(cell(input.feature()))
                    };
                    out[0] += share * (equation.intercept + equation.terms.iter().map(term).sum::<f64>());
                } else if self.n_classes == 0 {
                    out[0] += share * node.mean;
                } else {
                    for &(class, weight) in &node.classes {
                        out[class as usize] += share * weight / node.weight;
                    }
                }
                next = waiting.pop();
            }
        })
    }

    /// The node at which each row ends. A row that is spread over branches follows the heaviest.
    pub fn apply<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<usize>> {
        self.for_rows(matrix, 1, control, |row, out| {
            let cell = |feature: usize| matrix.get(row, feature);
            out[0] = self.descend(0, cell);
            while spreads(&self.nodes[out[0]], cell) {
                let children = &self.nodes[out[0]].children;
                let branch = heaviest(children.iter().map(|&child| self.nodes[child].weight));
                out[0] = self.descend(children[branch], cell);
            }
        })
    }

    /// The first node from `node` down at which a row has no one branch to take.
    fn descend(&self, mut node: usize, cell: impl Fn(usize) -> f64) -> usize {
        while let Some(split) = &self.nodes[node].split
            && let Some(branch) = split.branch(cell(split.feature))
        {
            node = self.nodes[node].children[branch];
        }
        node
    }

    fn for_rows<T: Float, Out: Clone + Default + Send>(
        &self,
        matrix: Matrix<T>,
        width: usize,
        control: Control,
        fill: impl Fn(usize, &mut [Out]) + Sync,
    ) -> Result<Vec<Out>> {
        let ([n_rows, found], expected) = (matrix.shape(), self.n_features());
        ensure!(found == expected, Data, "X has {found} columns, but the tree was fitted on {expected}");
        let mut out = table(n_rows, width, Out::default())?;
        control.map(out.chunks_mut(BLOCK_ROWS * width).enumerate(), |(block, out)| {
            (block * BLOCK_ROWS..).zip(out.chunks_mut(width)).for_each(|(row, out)| fill(row, out));
            Ok(())
        })?;
        Ok(out)
    }
}

fn spreads(node: &Node, cell: impl Fn(usize) -> f64) -> bool {
    node.split.as_ref().is_some_and(|split| split.gaps == Gaps::Spread && cell(split.feature).is_nan())
}
