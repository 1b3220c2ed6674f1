//! Takes rows through small trees by trying every split on a vector of rows, which beats walking each row.

use fearless_simd::prelude::*;

use crate::data::Float;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::tree::{Rule, Tree};

/// Rows whose columns are laid side by side.
const TILE: usize = 128;
/// Vectors of rows in registers at once.
const VECTORS: usize = 8;

/// A split, with node numbers in the rows' own type so that one mask serves both.
#[derive(Debug, Clone, Copy)]
struct Test<T> {
    node: T,
    /// The highest value that goes left.
    threshold: T,
    children: [T; 2],
    slot: u32,
    /// The splits in the node's subtree.
    splits: u16,
    missing_left: bool,
}

/// Whether trying every split of these trees costs less than walking, for rows of this many cells.
pub(super) fn is_cheaper<'t, T: Float>(
    trees: impl Iterator<Item = &'t Tree>,
    n_rows: usize,
    slots: usize,
) -> bool {
    let lanes = vectorised!(Cpu::default(), simd => lanes_of(simd)) / size_of::<T>();
    // In tenths of a nanosecond for each row, as measured. Listing the tests is shared by all the rows.
    let (mut trying, mut walking) = (5 * slots, 0);
    for tree in trees {
        if tree.has_category_splits || tree.n_nodes() > 1 << 12 {
            return false;
        }
        trying += tree.n_nodes() * 7 / (2 * lanes) + tree.n_nodes() * 100 / n_rows + 8;
        walking += 8 * tree.usual_depth + 25;
    }
    trying < walking
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// Gives `visit` each tree's index, a start, and the leaves of the rows from that start on. Each row of
/// `slots` cells meets the trees in order.
pub(super) fn try_all<'t, T: Float>(
    trees: impl Iterator<Item = &'t Tree>,
    (cells, slots): (&[T], usize),
    control: Control,
    mut visit: impl FnMut(usize, usize, &[u32]),
) -> Result<()> {
    let number = |node: usize| T::at_most(node as f64);
    let tests = |tree: &Tree| -> Vec<_> {
        let mut splits = vec![0; tree.n_nodes()];
        for node in (0..tree.n_nodes()).rev() {
            splits[node] = tree.children(node).map_or(0, |[left, right]| 1 + splits[left] + splits[right]);
        }
        let test = |node: usize| {
            let Rule::Threshold { feature, threshold, missing_left } = tree.rule(node)? else { return None };
            let (threshold, children) = (T::at_most(threshold), tree.children(node)?.map(number));
            Some(Test {
                node: number(node),
                threshold,
                children,
                slot: feature as u32 + 1,
                splits: splits[node],
                missing_left,
            })
        };
        (0..tree.n_nodes()).filter_map(test).collect()
    };
    let (trees, cpu): (Vec<_>, _) = (trees.map(tests).collect(), Cpu::default());
    let (mut columns, mut leaves) = (vec![[T::default(); TILE]; slots], [0; TILE]);
    for (start, rows) in (0..).step_by(TILE).zip(cells.chunks(TILE * slots)) {
        control.check()?;
        for (index, row) in rows.chunks_exact(slots).enumerate() {
            columns.iter_mut().zip(row).for_each(|(column, &cell)| column[index % TILE] = cell);
        }
        for (index, tests) in trees.iter().enumerate() {
            vectorised!(cpu, simd => descend(simd, tests, &columns, &mut leaves));
            visit(index, start, &leaves[..rows.len() / slots]);
        }
    }
    Ok(())
}

/// Splits come before their children, so one pass over them moves every row to its leaf.
#[inline(always)]
fn descend<S: Simd, T: Float>(simd: S, tests: &[Test<T>], columns: &[[T; TILE]], leaves: &mut [u32; TILE]) {
    let (lanes, mut ends) = (T::Native::<S>::LEN, [T::default(); TILE]);
    for first in (0..TILE).step_by(VECTORS * lanes) {
        let mut nodes = [T::Native::<S>::splat(simd, T::default()); VECTORS];
        let mut index = 0;
        while let Some(test) = tests.get(index) {
            let column = &columns[test.slot as usize][first..][..VECTORS * lanes];
            let (left, right) = (
                T::Native::<S>::splat(simd, test.children[0]),
                T::Native::<S>::splat(simd, test.children[1]),
            );
            let (here, threshold) =
                (T::Native::<S>::splat(simd, test.node), T::Native::<S>::splat(simd, test.threshold));
            // No row may have come this way.
            let mut is_reached = nodes[0].simd_eq(here);
            for nodes in &nodes[1..] {
                is_reached |= nodes.simd_eq(here);
            }
            if !is_reached.any_true() {
                index += usize::from(test.splits);
                continue;
            }
            index += 1;
            if test.missing_left {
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
        *leaf = crate::support::real::to_integer(end.into()) as u32;
    }
}
