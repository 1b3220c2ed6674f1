//! Walks rows that are nearly all zeros, in time that follows their non-zeros rather than the tree's depth.
//!
//! Trees on such data are long chains. A *spine* is the path that zeros take from some node to a leaf. A row
//! leaves its spine at the first split on it that one of its non-zeros sends the other way.

use crate::data::{Compressed, Float};
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, zeros};
use crate::tree::Tree;

/// Some sparse rows.
#[derive(Debug, Clone, Default)]
pub(super) struct WideRows {
    starts: Vec<usize>,
    entries: Vec<(u32, f64)>,
}

/// A split, with the spine that it is on and the child that zeros do not go to.
#[derive(Debug, Clone, Copy, Default)]
struct Exit {
    node: u32,
    spine: u32,
    child: u32,
}

impl WideRows {
    pub fn load<T: Float>(&mut self, matrix: Compressed<T>, rows: std::ops::Range<usize>) {
        self.starts.clear();
        self.entries.clear();
        for (indices, values) in rows.map(|row| matrix.line(row)) {
            self.starts.push(self.entries.len());
            self.entries
                .extend_fallibly(indices.iter().zip(values).map(|(&index, &value)| (index, value.into())));
        }
        self.starts.push(self.entries.len());
    }

    /// The function from a row to its leaf in this tree, which will be called about `n_rows` times.
    pub fn walker<'a>(&'a self, tree: &'a Tree, n_rows: usize) -> impl FnMut(usize) -> u32 + 'a {
        let is_worth_indexing = 8 * n_rows * tree.depth() > tree.n_nodes() + tree.shape().n_features;
        let mut spines = is_worth_indexing.then(|| Spines::new(tree));
        move |row| {
            let row = &self.entries[self.starts[row]..self.starts[row + 1]];
            let value = |feature: usize| {
                row.binary_search_by_key(&(feature as u32), |entry| entry.0).map_or(0.0, |at| row[at].1)
            };
            spines
                .as_mut()
                .and_then(|spines| spines.leaf(tree, row))
                .unwrap_or_else(|| tree.path(value).last().unwrap_or(0) as u32)
        }
    }
}

struct Spines {
    /// Each node's spine, which is named by its leaf.
    spine_of: Vec<u32>,
    /// The splits on feature `f` are `exits[starts[f]..starts[f + 1]]`.
    starts: Vec<u32>,
    exits: Vec<Exit>,
    /// By spine: the first split at which the current row would leave it, and for which child.
    taken: Vec<(u32, u32)>,
}

const NONE: (u32, u32) = (u32::MAX, 0);

impl Spines {
    fn new(tree: &Tree) -> Self {
        let (n_nodes, mut starts) = (tree.n_nodes(), zeros(tree.shape().n_features + 1));
        (0..n_nodes).filter_map(|node| tree.feature(node)).for_each(|feature| starts[feature] += 1);
        (1..starts.len()).for_each(|feature| starts[feature] += starts[feature - 1]);
        let (mut spine_of, mut exits): (Vec<_>, _) =
            ((0..n_nodes as u32).collect_fallibly(), filled(n_nodes / 2, Exit::default()));
        for node in (0..n_nodes).rev() {
            if let (Some(feature), Some(children)) = (tree.feature(node), tree.children(node)) {
                let other = usize::from(tree.goes_left(node, 0.0));
                spine_of[node] = spine_of[children[1 - other]];
                starts[feature] -= 1;
                exits[starts[feature] as usize] =
                    Exit { node: node as u32, spine: spine_of[node], child: children[other] as u32 };
            }
        }
        Self { spine_of, starts, exits, taken: filled(n_nodes, NONE) }
    }

    /// The row's leaf, unless its features are tested so often that a plain walk is faster.
    fn leaf(&mut self, tree: &Tree, row: &[(u32, f64)]) -> Option<u32> {
        let exits = |feature: u32| {
            &self.exits[self.starts[feature as usize] as usize..self.starts[feature as usize + 1] as usize]
        };
        if row.iter().map(|entry| exits(entry.0).len()).sum::<usize>() > 4 * tree.depth() {
            return None;
        }
        for &(feature, value) in row {
            for exit in exits(feature) {
                if tree.goes_left(exit.node as usize, value) == (exit.child == exit.node + 1) {
                    let taken = &mut self.taken[exit.spine as usize];
                    *taken = (exit.node, exit.child).min(*taken);
                }
            }
        }
        let mut spine = self.spine_of[0];
        while self.taken[spine as usize] != NONE {
            spine = self.spine_of[self.taken[spine as usize].1 as usize];
        }
        row.iter().flat_map(|entry| exits(entry.0)).for_each(|exit| self.taken[exit.spine as usize] = NONE);
        Some(spine)
    }
}
