//! Walks many rows down trees in step, without branches, so that their memory reads overlap.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::ops::Range;

use super::small;
use super::wide::WideRows;
use crate::memory::prefetch;
use crate::tree::{Node, Step};
use crate::{Control, Float, Matrix, Result, Tree};

/// Walks in progress at once.
const WALKS: usize = 256;
/// Walks in one turn of the stepping loop.
const GROUP: usize = 4;
/// Steps between the passes that drop finished walks: fewer wastes passes, more wastes steps.
const STRIDE: usize = 4;

/// A private copy of some rows. Each starts with the NaN that leaves test.
pub(crate) struct Block<T> {
    cells: Vec<T>,
    slots: usize,
    n_rows: usize,
    has_gaps: bool,
    /// Holds the rows instead, if they are nearly all zeros.
    wide: Option<WideRows>,
}

impl<T: Float> Block<T> {
    pub fn new(most_rows: usize, n_features: usize, is_wide: bool) -> Self {
        let mut cells = vec![T::default(); if is_wide { 0 } else { most_rows * (n_features + 1) }];
        cells.iter_mut().step_by(n_features + 1).for_each(|cell| *cell = T::NAN);
        Self {
            cells,
            slots: n_features + 1,
            n_rows: 0,
            has_gaps: false,
            wide: is_wide.then(WideRows::default),
        }
    }

    /// Holds these rows of the matrix while `work` runs.
    pub fn with_rows<R>(
        &mut self,
        matrix: Matrix<T>,
        rows: Range<usize>,
        work: impl FnOnce(&Self) -> R,
    ) -> R {
        let is_gap = |cell: &T| cell.partial_cmp(cell).is_none();
        self.n_rows = rows.len();
        match matrix {
            Matrix::Dense(dense) => {
                let cells = &mut self.cells[..self.n_rows * self.slots];
                dense.copy_rows(rows, &mut cells[1..], self.slots);
                let gaps =
                    |cells: &[T]| cells.iter().map(|cell| u32::from(is_gap(cell))).sum::<u32>() as usize;
                self.has_gaps = cells.chunks(1 << 30).map(gaps).sum::<usize>() > self.n_rows;
                work(self)
            }
            Matrix::Sparse(sparse) if self.wide.is_some() => {
                self.wide.iter_mut().for_each(|wide| wide.load(sparse, rows.clone()));
                work(self)
            }
            Matrix::Sparse(sparse) => {
                let write = |block: &mut Self, convert: fn(T) -> T| {
                    for (row, cells) in rows.clone().zip(block.cells.chunks_mut(block.slots)) {
                        let (indices, values) = sparse.line(row);
                        indices
                            .iter()
                            .zip(values)
                            .for_each(|(&index, &value)| cells[index as usize + 1] = convert(value));
                    }
                };
                write(self, |value| value);
                self.has_gaps = rows.clone().any(|row| sparse.line(row).1.iter().any(is_gap));
                let result = work(self);
                write(self, |_| T::default());
                result
            }
        }
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Like [`walk`](Self::walk), for all the block's rows.
    #[inline]
    pub fn walk_all<'t>(
        &self,
        (n_trees, tree): (usize, impl Fn(usize) -> &'t Tree),
        control: Control,
        visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        let trees = || (0..n_trees).map(&tree);
        if self.n_rows >= WALKS
            && self.wide.is_none()
            && small::is_cheaper::<T>(trees(), self.n_rows, self.slots)
        {
            return small::try_all(
                trees(),
                (&self.cells[..self.n_rows * self.slots], self.slots),
                control,
                visit,
            );
        }
        self.walk((n_trees, tree), (self.n_rows, |row| row), control, visit)
    }

    /// Finds the leaf in each tree of the rows `row(0)` to `row(n_rows - 1)` of the block.
    ///
    /// `visit` gets a tree's index, a start, and the leaves of the rows from that start on. Each row meets
    /// the trees in order.
    #[inline]
    pub fn walk<'t>(
        &self,
        (n_trees, tree): (usize, impl Fn(usize) -> &'t Tree),
        (n_rows, row): (usize, impl Fn(usize) -> usize),
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        if let Some(wide) = &self.wide {
            let mut leaves = Vec::new();
            for index in 0..n_trees {
                let mut leaf = wide.walker(tree(index), n_rows);
                for start in (0..n_rows).step_by(WALKS) {
                    control.check()?;
                    leaves.clear();
                    leaves.extend((start..n_rows.min(start + WALKS)).map(|index| leaf(row(index))));
                    visit(index, start, &leaves);
                }
            }
            return Ok(());
        }
        // Few rows are interleaved across trees instead.
        let rows_at_once = n_rows.div_ceil(n_rows.div_ceil(WALKS).max(1)).max(1);
        let trees_at_once = WALKS / rows_at_once;
        let mut walks = Walks::new();
        for first in (0..n_trees).step_by(trees_at_once) {
            let (trees, steps) = (first..n_trees.min(first + trees_at_once), &mut { STRIDE });
            for start in (0..n_rows).step_by(rows_at_once) {
                control.check()?;
                let (len, mut live, mut step) = (
                    rows_at_once.min(n_rows - start),
                    0,
                    if self.has_gaps { Step::GAPS } else { Step::PLAIN },
                );
                for tree in trees.clone().map(&tree) {
                    assert!(tree.shape().n_features < self.slots, "the block has the tree's features");
                    step |= if tree.sets.is_empty() {
                        Step::SETS * u8::from(tree.has_category_splits)
                    } else {
                        Step::ANY
                    };
                    for index in start..start + len {
                        walks.nodes[live] = tree.nodes.as_ptr();
                        walks.rows[live] = self.cells[row(index) * self.slots..][..self.slots].as_ptr();
                        walks.ids[live] = live as u8;
                        live += 1;
                    }
                }
                let sets = |id: u8| &*tree(first + usize::from(id) / len).sets;
                // SAFETY: each live walk starts at the root of a borrowed tree, on a whole row of `slots`
                // cells, and `slots` exceeds that tree's number of features.
                unsafe {
                    match step {
                        Step::PLAIN => walks.finish::<{ Step::PLAIN }, false>(live, steps, sets),
                        Step::GAPS => walks.finish::<{ Step::GAPS }, false>(live, steps, sets),
                        Step::SETS => walks.finish::<{ Step::SETS }, false>(live, steps, sets),
                        Step::ANY => walks.finish::<{ Step::GAPS | Step::SETS }, true>(live, steps, sets),
                        _ => walks.finish::<{ Step::GAPS | Step::SETS }, false>(live, steps, sets),
                    }
                }
                let mut leaves = [0; WALKS];
                for (index, ends) in trees.clone().zip(walks.ends.chunks(len)) {
                    let root = tree(index).nodes.as_ptr().addr();
                    leaves
                        .iter_mut()
                        .zip(ends)
                        .for_each(|(leaf, end)| *leaf = ((end - root) / size_of::<Node>()) as u32);
                    visit(index, start, &leaves[..len]);
                }
            }
        }
        Ok(())
    }
}

/// The node that a row goes to next.
///
/// # Safety
/// `node` must be in a tree, and `row` have a NaN and then a cell for each of that tree's features.
#[inline(always)]
unsafe fn step<'t, T: Float, const STEP: u8>(
    node: *const Node,
    row: *const T,
    sets: impl FnOnce() -> &'t [u32],
) -> *const Node {
    // SAFETY: `TreeBuilder` makes only trees in which both children of a split exist and its slot is at most
    // the number of features. A leaf tests the NaN, fails, and jumps by zero. Checked reads would add two
    // branches to a step of a dozen instructions.
    unsafe {
        let goes_left = (*node).goes_left::<STEP>((*row.add((*node).slot())).into(), sets);
        node.add(select_unpredictable(goes_left, 1, (*node).jump as usize))
    }
}

/// Where each walk is, on which row; and by its id, the address at which it ended.
struct Walks<T> {
    nodes: [*const Node; WALKS],
    rows: [*const T; WALKS],
    ids: [u8; WALKS],
    ends: [usize; WALKS],
}

impl<T: Float> Walks<T> {
    fn new() -> Self {
        Self {
            nodes: [std::ptr::null(); WALKS],
            rows: [std::ptr::null(); WALKS],
            ids: [0; WALKS],
            ends: [0; WALKS],
        }
    }

    /// Takes the first `live` walks to their leaves. With `POOLS`, those at a pooled set wait for the pass
    /// that drops finished walks, which keeps branches out of the steps. The first such pass comes after
    /// `first_steps`, which grows to the depth that nearly all walks go beyond.
    ///
    /// # Safety
    /// Each must point to a node of a tree, and to a row with a NaN and then a cell for each of its features.
    #[inline(never)]
    unsafe fn finish<'t, const STEP: u8, const POOLS: bool>(
        &mut self,
        mut live: usize,
        first_steps: &mut usize,
        sets: impl Fn(u8) -> &'t [u32],
    ) {
        let (most, mut steps, mut taken) = (live - live / 8, *first_steps, 0);
        while live > 0 {
            for spare in live..live.next_multiple_of(GROUP) {
                (self.nodes[spare], self.rows[spare], self.ids[spare]) =
                    (self.nodes[0], self.rows[0], self.ids[0]);
            }
            for _ in 0..steps {
                let groups =
                    self.nodes.as_chunks_mut::<GROUP>().0.iter_mut().zip(self.rows.as_chunks::<GROUP>().0);
                for (nodes, rows) in groups.take(live.div_ceil(GROUP)) {
                    for (node, &row) in nodes.iter_mut().zip(rows) {
                        // SAFETY: the walk is as the caller gave it, or as `step` left it.
                        let (next, waits) =
                            unsafe { (step::<T, STEP>(*node, row, || &[]), (**node).has_pooled_set()) };
                        *node = select_unpredictable(POOLS && waits, *node, next);
                        prefetch(*node);
                    }
                }
            }
            let mut kept = 0;
            for index in 0..live.min(WALKS) {
                let (mut node, row, id) = (self.nodes[index], self.rows[index], self.ids[index]);
                // SAFETY: as above.
                let is_live = unsafe {
                    if POOLS && (*node).has_pooled_set() {
                        node = step::<T, { Step::ANY }>(node, row, || sets(id));
                    }
                    (*node).jump > 0
                };
                self.ends[usize::from(id)] = node.addr();
                (self.nodes[kept % WALKS], self.rows[kept % WALKS], self.ids[kept % WALKS]) = (node, row, id);
                kept += usize::from(is_live);
            }
            if kept >= most && !POOLS {
                *first_steps = taken + steps + STRIDE;
            }
            (live, taken, steps) = (kept, taken + steps, STRIDE);
        }
    }
}
