//! Says how good a fitted forest is and why. It reads trees and their bags, and knows nothing of growing them.

mod curve;
mod importance;
mod proximity;
mod quantiles;
mod shap;

pub use curve::Assessment;
pub use importance::{Importance, Importances};
pub use proximity::Neighbours;
pub use quantiles::{HeldOut, LeafTargets};

use crate::error::ensure;
use crate::memory::zeros;
use crate::{Float, Forest, Matrix, Result, Targets, predict};

/// Refuses rows and targets that cannot be the ones that a forest was trained on.
fn check_training<T: Float>(forest: &Forest, matrix: &Matrix<T>, targets: &Targets) -> Result<()> {
    ensure!(
        targets.n_rows() == matrix.shape()[0] && *targets.outputs() == forest.shape().outputs,
        "these are not the targets of these rows and trees"
    );
    predict::check(matrix, forest.shape())
}

/// Rows, grouped by the leaf that they reach in one tree.
struct ByLeaf {
    starts: Vec<u32>,
    rows: Vec<u32>,
}

impl ByLeaf {
    /// Groups `(leaf, row)` pairs. A leaf's rows keep their order.
    fn new(n_nodes: usize, pairs: &[(u32, u32)]) -> Self {
        let (mut starts, mut rows) = (zeros(n_nodes + 1), zeros(pairs.len()));
        pairs.iter().for_each(|&(leaf, _)| starts[leaf as usize] += 1);
        (1..=n_nodes).for_each(|node| starts[node] += starts[node - 1]);
        for &(leaf, row) in pairs.iter().rev() {
            starts[leaf as usize] -= 1;
            rows[starts[leaf as usize] as usize] = row;
        }
        Self { starts, rows }
    }

    /// The rows that end at a node: none at a split.
    #[inline]
    fn rows(&self, node: usize) -> &[u32] {
        &self.rows[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}
