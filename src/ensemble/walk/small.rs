//! Takes rows through small trees by applying every split to a vector of rows, which beats walking each row.
//!
//! Each lane holds the number of the node that its row has reached, starting at the root. The splits are applied in
//! their depth-first order, and each moves only the lanes that are at it. A split comes before its children, so after
//! one pass every lane is at a leaf. That costs a few instructions for each split rather than for each level, but
//! they read whole columns in order, and so need no scattered loads.

use fearless_simd::prelude::*;

use crate::data::Float;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::support::real::to_integer;
use crate::tree::{Rule, Tree};

/// Rows that are turned into columns at a time. It is the fewest that fill [`VECTORS`] of the widest vectors.
const TILE_ROWS: usize = 128;
/// Vectors of rows that share the reading of each split. More would not fit in the registers.
const VECTORS: usize = 8;
/// Larger trees are never worth it. The limit also keeps a node's number exact in an `f32`, and a count in a `u16`.
const MAX_NODES: usize = 1 << 12;

/// A split. Node numbers have the rows' own float type, so that one mask can select among values and nodes alike.
#[derive(Debug, Clone, Copy)]
struct ListedSplit<T> {
    node: T,
    /// The highest value of this type that goes left.
    threshold: T,
    children: [T; 2],
    slot: u32,
    /// The number of splits in the node's subtree, itself included.
    subtree_splits: u16,
    missing_left: bool,
}

/// Whether applying every split of these trees costs less than walking, for rows of `slots` cells.
pub(super) fn is_cheaper<'t, T: Float>(
    trees: impl Iterator<Item = &'t Tree>,
    n_rows: usize,
    slots: usize,
) -> bool {
    let lanes = vectorised!(Cpu::default(), simd => vector_bytes(simd)) / size_of::<T>();
    // Both costs are in tenths of a nanosecond for each row, as measured. A wrong choice costs only time.
    let transposing = 5 * slots;
    let mut applying = transposing;
    let mut walking = 0;
    for tree in trees {
        if tree.has_category_splits || tree.n_nodes() > MAX_NODES {
            return false;
        }
        let comparing = tree.n_nodes() * 7 / (2 * lanes);
        let listing_splits = tree.n_nodes() * 100 / n_rows;
        applying += comparing + listing_splits + 8;
        walking += 8 * tree.mean_depth + 25;
    }
    applying < walking
}

#[inline(always)]
fn vector_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// Finds the leaves of the rows in `cells`, and gives them to `visit` as [`Block::walk`](super::Block::walk) does.
/// The trees must be ones that [`is_cheaper`] accepts.
pub(super) fn find_leaves<'t, T: Float>(
    trees: impl Iterator<Item = &'t Tree>,
    cells: &[T],
    slots: usize,
    control: Control,
    mut visit: impl FnMut(usize, usize, &[u32]),
) -> Result<()> {
    let trees: Vec<_> = trees.map(list_splits).collect();
    let cpu = Cpu::default();
    let mut columns = vec![[T::default(); TILE_ROWS]; slots];
    let mut leaves = [0; TILE_ROWS];
    for (start, rows) in (0..).step_by(TILE_ROWS).zip(cells.chunks(TILE_ROWS * slots)) {
        control.check()?;
        for (index, row) in rows.chunks_exact(slots).enumerate() {
            // The remainder changes nothing, but lets the compiler drop the bounds check.
            columns.iter_mut().zip(row).for_each(|(column, &cell)| column[index % TILE_ROWS] = cell);
        }
        for (index, splits) in trees.iter().enumerate() {
            vectorised!(cpu, simd => descend(simd, splits, &columns, &mut leaves));
            visit(index, start, &leaves[..rows.len() / slots]);
        }
    }
    Ok(())
}

/// A tree's splits, in order.
fn list_splits<T: Float>(tree: &Tree) -> Vec<ListedSplit<T>> {
    debug_assert!(!tree.has_category_splits && tree.n_nodes() <= MAX_NODES);
    let mut subtree_splits = vec![0; tree.n_nodes()];
    for node in (0..tree.n_nodes()).rev() {
        if let Some([left, right]) = tree.children(node) {
            subtree_splits[node] = 1 + subtree_splits[left] + subtree_splits[right];
        }
    }
    let as_float = |node: usize| T::at_most(node as f64);
    let split = |node: usize| {
        let Rule::Threshold { feature, threshold, missing_left } = tree.rule(node)? else { return None };
        Some(ListedSplit {
            node: as_float(node),
            threshold: T::at_most(threshold),
            children: tree.children(node)?.map(as_float),
            slot: feature as u32 + 1,
            subtree_splits: subtree_splits[node],
            missing_left,
        })
    };
    (0..tree.n_nodes()).filter_map(split).collect()
}

/// Takes one tile of rows through one tree.
#[inline(always)]
fn descend<S: Simd, T: Float>(
    simd: S,
    splits: &[ListedSplit<T>],
    columns: &[[T; TILE_ROWS]],
    leaves: &mut [u32; TILE_ROWS],
) {
    let lanes = T::Native::<S>::LEN;
    let mut ends = [T::default(); TILE_ROWS];
    for first in (0..TILE_ROWS).step_by(VECTORS * lanes) {
        let mut nodes = [T::Native::<S>::splat(simd, T::default()); VECTORS];
        let mut index = 0;
        while let Some(split) = splits.get(index) {
            let column = &columns[split.slot as usize][first..][..VECTORS * lanes];
            let left = T::Native::<S>::splat(simd, split.children[0]);
            let right = T::Native::<S>::splat(simd, split.children[1]);
            let here = T::Native::<S>::splat(simd, split.node);
            let threshold = T::Native::<S>::splat(simd, split.threshold);
            // If no row has come this way, the whole subtree is skipped.
            let mut is_reached = nodes[0].simd_eq(here);
            for nodes in &nodes[1..] {
                is_reached |= nodes.simd_eq(here);
            }
            if !is_reached.any_true() {
                index += usize::from(split.subtree_splits);
                continue;
            }
            index += 1;
            // Every comparison with NaN is false, so the choice of comparison decides where missing values go.
            if split.missing_left {
                for (nodes, values) in nodes.iter_mut().zip(column.chunks_exact(lanes)) {
                    let next =
                        T::Native::<S>::from_slice(simd, values).simd_gt(threshold).select(right, left);
                    *nodes = nodes.simd_eq(here).select(next, *nodes);
                }
            } else {
                for (nodes, values) in nodes.iter_mut().zip(column.chunks_exact(lanes)) {
                    let next =
                        T::Native::<S>::from_slice(simd, values).simd_le(threshold).select(left, right);
                    *nodes = nodes.simd_eq(here).select(next, *nodes);
                }
            }
        }
        for (nodes, ends) in nodes.iter().zip(ends[first..].chunks_exact_mut(lanes)) {
            nodes.store_slice(ends);
        }
    }
    for (leaf, end) in leaves.iter_mut().zip(ends) {
        *leaf = to_integer(end.into()) as u32;
    }
}
