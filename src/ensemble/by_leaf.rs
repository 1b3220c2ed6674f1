//! Groups rows by the leaf that they reach.

use crate::support::memory::zeros;

/// Rows, grouped by the leaf that they reach in one tree.
pub(crate) struct ByLeaf {
    /// Node `i` has the rows `rows[starts[i]..starts[i + 1]]`.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

impl ByLeaf {
    /// Groups `(leaf, row)` pairs. A leaf's rows keep their order.
    pub fn new(n_nodes: usize, pairs: &[(u32, u32)]) -> Self {
        // A counting sort: each node's start begins at its end, and moves down as its rows are placed.
        let mut starts = zeros(n_nodes + 1);
        let mut rows = zeros(pairs.len());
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
    pub fn rows(&self, node: usize) -> &[u32] {
        &self.rows[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}
