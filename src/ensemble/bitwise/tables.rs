//! Takes one row at a time through small trees, with a bit for each leaf.
//!
//! A row that goes right at a split cannot end in any leaf on the split's left, whether or not it reaches the split. Of
//! the leaves that no split rules out, the first is the row's own (as in QuickScorer, by Lucchese and others, 2015).
//!
//! What all the splits on one column rule out depends only on the value's *code*: its place among the column's
//! thresholds. So it is tabulated, for the eight trees of a group at once. A row then needs one search for each column,
//! and one lookup for each column and group. Its time does not depend on the trees' depth, or on their sets of levels.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::conditions::{Column, search};
use super::trees::{GROUP_TREES, SmallTree, SmallTrees};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, filled, with_capacity, zeros};
use crate::support::parallel::Control;

/// A tree's leaves are the bits of a word.
pub(super) const MAX_TABULATED_LEAVES: usize = u64::BITS as usize;
/// Tables may take this much memory, or four times that of the trees' nodes if that is more.
const SMALL_BYTES: usize = 8 << 20;
const BYTES_PER_SPLIT: usize = 128;

/// For each tree of a group, a bit for each leaf that is not ruled out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(align(64))]
struct Candidates([u64; GROUP_TREES]);

impl Candidates {
    const ALL: Self = Self([u64::MAX; _]);
}

/// What each code of each column rules out in each group of some [`SmallTrees`].
#[derive(Debug)]
pub(in crate::ensemble) struct Tables {
    pub(super) small: Arc<SmallTrees>,
    /// For each column, the number of codes of the columns before.
    first_codes: Vec<usize>,
    /// By column, code and group, an index into `candidates`.
    indices: Vec<u32>,
    /// They are distinct, and the first rules nothing out.
    candidates: Vec<Candidates>,
}

/// A split of one of a group's trees.
struct GroupSplit<'a> {
    /// The column's index. An empty set sends every row right, so any column will do for it.
    column: usize,
    /// The tree's position in the group.
    tree: usize,
    /// The bits of the leaves on its left.
    left_leaves: u64,
    /// See [`Conditions::changes`](super::conditions::Conditions::changes).
    changes: &'a [u32],
    missing_left: bool,
}

/// A value's code is the number of thresholds that it exceeds. Missing values have one more code, the last.
fn n_codes(column: &Column) -> usize {
    column.thresholds.len() + 2
}

impl Tables {
    /// The tables of trees of at most [`MAX_TABULATED_LEAVES`], unless they would take too much memory.
    pub(super) fn new(small: Arc<SmallTrees>) -> Option<Self> {
        let columns = &small.conditions.columns;
        let n_groups = small.groups().len();
        let n_splits: usize = small.groups().flatten().map(|tree| small.splits(tree).len()).sum();
        let mut first_codes = with_capacity(columns.len());
        let mut column_of = zeros(small.conditions.thresholds.len());
        let mut total_codes = 0;
        for (index, column) in columns.iter().enumerate() {
            first_codes.push(total_codes);
            total_codes += n_codes(column);
            column_of[column.thresholds.clone()].fill(index);
        }
        let index_bytes = total_codes.saturating_mul(n_groups * size_of::<u32>());
        let spare_bytes = SMALL_BYTES.max(BYTES_PER_SPLIT * n_splits).checked_sub(index_bytes)?;
        let mut indices = zeros(total_codes * n_groups);
        let mut candidates = vec![Candidates::ALL];
        let mut known = HashMap::from([(Candidates::ALL, 0)]);
        for (group, trees) in small.groups().enumerate() {
            for splits in group_splits(&small, trees, &column_of).chunk_by(|a, b| a.column == b.column) {
                let column = splits[0].column;
                tabulate(&columns[column], splits, |codes, remaining| {
                    let index = *known.entry(remaining).or_insert_with(|| {
                        candidates.push_fallibly(remaining);
                        candidates.len() as u32 - 1
                    });
                    codes.for_each(|code| indices[(first_codes[column] + code) * n_groups + group] = index);
                });
                if size_of_val(candidates.as_slice()) > spare_bytes {
                    return None;
                }
            }
        }
        candidates.shrink_to_fit();
        Some(Self { small, first_codes, indices, candidates })
    }
}

/// Looks up the rows of a matrix in some [`Tables`].
pub(super) struct Lookup<'a, T> {
    pub tables: &'a Tables,
    pub matrix: Matrix<'a, T>,
    pub cpu: Cpu,
}

impl<T: Float> Lookup<'_, T> {
    /// See [`Reader::add_values`](super::Reader::add_values).
    pub fn add_values(
        &self,
        rows: Range<usize>,
        sums: &mut [f64],
        channels: usize,
        control: Control,
    ) -> Result<()> {
        let small = &*self.tables.small;
        self.for_each_group(
            rows,
            control,
            #[inline(always)]
            |row, group, leaves| {
                let sums = &mut sums[row * channels + group[0].first_channel..][..small.width];
                for (channel, sum) in sums.iter_mut().enumerate() {
                    let mut total = *sum;
                    for (tree, bits) in group.iter().zip(leaves) {
                        total += small.values(tree, channel)[bits.trailing_zeros() as usize];
                    }
                    *sum = total;
                }
            },
        )
    }

    /// See [`Reader::visit_leaves`](super::Reader::visit_leaves).
    pub fn visit_leaves(
        &self,
        rows: Range<usize>,
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        self.for_each_group(rows, control, |row, group, leaves| {
            for (tree, bits) in group.iter().zip(leaves) {
                visit(tree.member, row, &[self.tables.small.node(tree, bits.trailing_zeros() as usize)]);
            }
        })
    }

    /// Gives `visit` each row, counted from the first of `rows`, with each group and its candidates.
    #[inline(always)]
    fn for_each_group(
        &self,
        rows: Range<usize>,
        control: Control,
        mut visit: impl FnMut(usize, &[SmallTree], &[u64; GROUP_TREES]),
    ) -> Result<()> {
        let Tables { small, first_codes, indices, candidates } = self.tables;
        let conditions = &small.conditions;
        let n_groups = small.groups().len();
        let mut starts = filled(conditions.columns.len(), 0);
        for (position, row) in rows.enumerate() {
            control.check()?;
            for ((start, column), first_code) in starts.iter_mut().zip(&conditions.columns).zip(first_codes) {
                let value = self.matrix.get(row, column.feature);
                let [place] = search(&conditions.thresholds[column.thresholds.clone()], [value]);
                let code = if value.is_nan() { n_codes(column) - 1 } else { place };
                *start = (first_code + code) * n_groups;
            }
            vectorised!(self.cpu, simd => for (group, trees) in small.groups().enumerate() {
                let mut remaining = u64x8::splat(simd, u64::MAX);
                for start in &starts {
                    remaining &= u64x8::load_array(simd, candidates[indices[start + group] as usize].0);
                }
                visit(position, trees, remaining.as_array());
            });
        }
        Ok(())
    }
}

/// The splits of a group's trees, in order of column. `column_of` has the column of each threshold.
fn group_splits<'a>(small: &'a SmallTrees, trees: &[SmallTree], column_of: &[usize]) -> Vec<GroupSplit<'a>> {
    let conditions = &small.conditions;
    let mut splits = Vec::new();
    for (position, tree) in trees.iter().enumerate() {
        splits.extend_fallibly(small.splits(tree).iter().map(|split| {
            let changes = conditions.changes(&split.condition);
            GroupSplit {
                column: changes.first().map_or(0, |&threshold| column_of[threshold as usize]),
                tree: position,
                left_leaves: (1 << split.middle) - (1 << split.first),
                changes,
                missing_left: conditions.missing_left.get(split.condition as usize) == Some(&true),
            }
        }));
    }
    splits.sort_unstable_by_key(|split| split.column);
    splits
}

/// Gives `record` ranges that cover a column's codes, each with the leaves that these splits do not rule out there.
fn tabulate(column: &Column, splits: &[GroupSplit], mut record: impl FnMut(Range<usize>, Candidates)) {
    let remaining = |go_left: &[bool]| {
        let mut remaining = Candidates::ALL;
        for (split, &goes_left) in splits.iter().zip(go_left) {
            remaining.0[split.tree] &= if goes_left { u64::MAX } else { !split.left_leaves };
        }
        remaining
    };
    let missing = n_codes(column) - 1;
    record(
        missing..missing + 1,
        remaining(&splits.iter().map(|split| split.missing_left).collect_fallibly()),
    );
    let mut changes = Vec::new();
    for (index, split) in splits.iter().enumerate() {
        let last_code_below = |&threshold: &u32| threshold as usize - column.thresholds.start;
        changes.extend_fallibly(split.changes.iter().map(|threshold| (last_code_below(threshold), index)));
    }
    changes.sort_unstable();
    // The highest values go right at every split. From there, go down through the changes.
    let mut go_left = filled(splits.len(), false);
    let mut end = missing;
    for together in changes.chunk_by(|a, b| a.0 == b.0).rev() {
        let start = together[0].0 + 1;
        record(start..end, remaining(&go_left));
        together.iter().for_each(|&(_, index)| go_left[index] ^= true);
        end = start;
    }
    record(0..end, remaining(&go_left));
}
