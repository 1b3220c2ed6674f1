//! Walks rows that are nearly all zeros, in time that follows their non-zeros rather than the tree's depth.
//!
//! Trees on such data, as on word counts, are long chains, and a row has a zero at nearly every split. A *spine* is a
//! path that zeros take down to a leaf. Every node is on exactly one, and each split is an *exit* from its spine to
//! the top of another. A row stays on a spine until the first exit at which one of its non-zeros goes the other way.
//!
//! So the splits are indexed by feature. A row looks up those on its few non-zero features, notes the first exit that
//! it would take from each spine, and then hops from spine to spine until it is on one that it never leaves.

use std::ops::Range;

use crate::data::{Compressed, Float};
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, zeros};
use crate::tree::Tree;

/// A step of a plain walk, which searches the row, is taken to cost as much as indexing this many nodes or features.
/// It decides whether a tree is worth indexing for a given number of rows.
const INDEXED_PER_STEP: usize = 8;
/// Such a step is taken to cost as much as testing this many exits. It decides which way each row goes.
const EXITS_PER_STEP: usize = 4;

/// Some sparse rows.
#[derive(Debug, Clone, Default)]
pub(super) struct WideRows {
    /// Row `i` has the entries `starts[i]..starts[i + 1]`.
    starts: Vec<usize>,
    /// `(feature, value)` pairs, in increasing order of feature within a row.
    entries: Vec<(u32, f64)>,
}

impl WideRows {
    pub fn load<T: Float>(&mut self, matrix: Compressed<T>, rows: Range<usize>) {
        self.starts.clear();
        self.entries.clear();
        for (features, values) in rows.map(|row| matrix.line(row)) {
            self.starts.push(self.entries.len());
            let entries = features.iter().zip(values).map(|(&feature, &value)| (feature, value.into()));
            self.entries.extend_fallibly(entries);
        }
        self.starts.push(self.entries.len());
    }

    /// The function from a row to its leaf in this tree, which will be called about `n_rows` times.
    pub fn walker<'a>(&'a self, tree: &'a Tree, n_rows: usize) -> impl FnMut(usize) -> u32 + 'a {
        let is_worth_indexing =
            INDEXED_PER_STEP * n_rows * tree.depth() > tree.n_nodes() + tree.shape().n_features;
        let mut spines = is_worth_indexing.then(|| Spines::new(tree));
        move |row| {
            let row = &self.entries[self.starts[row]..self.starts[row + 1]];
            spines.as_mut().and_then(|spines| spines.leaf(tree, row)).unwrap_or_else(|| plain_walk(tree, row))
        }
    }
}

/// A row's leaf, found one split at a time.
fn plain_walk(tree: &Tree, row: &[(u32, f64)]) -> u32 {
    let value = |feature: usize| {
        row.binary_search_by_key(&(feature as u32), |entry| entry.0).map_or(0.0, |found| row[found].1)
    };
    tree.path(value).last().unwrap_or(0) as u32
}

/// A split, with the spine that it is on and the child that zeros do not go to.
#[derive(Debug, Clone, Copy, Default)]
struct Exit {
    node: u32,
    spine: u32,
    child: u32,
}

/// An exit that a row would take. Of two on one spine, the lesser comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Departure {
    node: u32,
    child: u32,
}

impl Departure {
    const NEVER: Self = Self { node: u32::MAX, child: 0 };
}

/// One tree's splits, indexed by feature.
struct Spines {
    /// Each node's spine, which is named by its leaf.
    spine_of: Vec<u32>,
    /// The splits on feature `f` are `exits[starts[f]..starts[f + 1]]`.
    starts: Vec<u32>,
    exits: Vec<Exit>,
    /// For each spine, where the current row would leave it. Between rows, all are [`Departure::NEVER`].
    departures: Vec<Departure>,
}

impl Spines {
    fn new(tree: &Tree) -> Self {
        let n_nodes = tree.n_nodes();
        // A counting sort: each feature's start begins at its end, and moves down as its exits are placed.
        let mut starts = zeros(tree.shape().n_features + 1);
        (0..n_nodes).filter_map(|node| tree.feature(node)).for_each(|feature| starts[feature] += 1);
        (1..starts.len()).for_each(|feature| starts[feature] += starts[feature - 1]);
        let mut spine_of: Vec<_> = (0..n_nodes as u32).collect_fallibly();
        let mut exits = filled(n_nodes / 2, Exit::default());
        for node in (0..n_nodes).rev() {
            if let (Some(feature), Some(children)) = (tree.feature(node), tree.children(node)) {
                let exit_side = usize::from(tree.goes_left(node, 0.0));
                spine_of[node] = spine_of[children[1 - exit_side]];
                starts[feature] -= 1;
                exits[starts[feature] as usize] =
                    Exit { node: node as u32, spine: spine_of[node], child: children[exit_side] as u32 };
            }
        }
        Self { spine_of, starts, exits, departures: filled(n_nodes, Departure::NEVER) }
    }

    /// The row's leaf, unless its features are tested so often that a plain walk is faster.
    fn leaf(&mut self, tree: &Tree, row: &[(u32, f64)]) -> Option<u32> {
        let exits_on = |feature: u32| {
            &self.exits[self.starts[feature as usize] as usize..self.starts[feature as usize + 1] as usize]
        };
        let n_exits: usize = row.iter().map(|&(feature, _)| exits_on(feature).len()).sum();
        if n_exits > EXITS_PER_STEP * tree.depth() {
            return None;
        }
        for &(feature, value) in row {
            for &Exit { node, spine, child } in exits_on(feature) {
                let exits_left = child == node + 1;
                if tree.goes_left(node as usize, value) == exits_left {
                    let first = &mut self.departures[spine as usize];
                    *first = Departure { node, child }.min(*first);
                }
            }
        }
        let mut spine = self.spine_of[0];
        while self.departures[spine as usize] != Departure::NEVER {
            spine = self.spine_of[self.departures[spine as usize].child as usize];
        }
        let exits = row.iter().flat_map(|&(feature, _)| exits_on(feature));
        exits.for_each(|exit| self.departures[exit.spine as usize] = Departure::NEVER);
        Some(spine)
    }
}
