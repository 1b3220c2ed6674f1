//! A tree's training rows, with their weights and targets, kept so that each node's rows lie together.
//!
//! Each kind of value has a *plane* of its own, so that vectors can read it, and a node is the same range of every
//! plane. Splitting a node reorders its range in place:
//!
//! ```text
//! row     0 2 3 5 7                                   2 5 | 0 3 7
//! count   1 2 1 1 3    rows 2 and 5 go left   =>      2 1 | 1 1 3
//! class   1 0 1 0 1                                   0 0 | 1 1 1
//! ```
//!
//! A row's weight is its count, times its factor if the weights are not integers.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::data::{Outputs, Targets};
use crate::support::cpu::can_shuffle;
use crate::support::lanes::compress_store;
use crate::support::memory::{GrowFallibly, scratch, with_capacity};

/// The rows in the widest vector, and so the bits in each mask that [`RowPartition::divide`] takes. Each plane
/// ends with this many spare cells, so that any node can be read in whole vectors.
pub(crate) const ROWS_PER_MASK: usize = 16;

/// The planes of integers, in order. Further outputs' classes follow the first's.
const ROW_PLANE: usize = 0;
const COUNT_PLANE: usize = 1;
const FIRST_CLASS_PLANE: usize = 2;

/// The rows of a tree, or of a branch. Within a node that is not yet split, they are in rising order.
#[derive(Debug, Clone, Default)]
pub(crate) struct RowPartition {
    n_rows: usize,
    /// The planes of rows, of how often each was drawn, and of each output's class channel.
    integers: Vec<u32>,
    /// The planes of each output's number, and then of any factors.
    numbers: Vec<f64>,
    /// Where the weights are not integers, the index of the plane of factors in `numbers`.
    factor_plane: Option<usize>,
    /// The second part of a plane waits here while the plane is divided.
    spare_integers: Vec<u32>,
    spare_numbers: Vec<f64>,
}

impl RowPartition {
    /// Takes the rows that were drawn at least once. `count_of` gives such a row's count in the tree.
    pub fn fill(&mut self, times_drawn: &[u32], count_of: impl Fn(usize) -> u32, targets: &Targets) {
        let n_rows = times_drawn.iter().filter(|&&times| times > 0).count();
        let n_outputs = targets.outputs().count();
        let n_class_planes = if matches!(targets.outputs(), Outputs::Classes(_)) { n_outputs } else { 0 };
        self.n_rows = n_rows;
        self.factor_plane = None;
        let stride = self.stride();
        self.integers.resize_fallibly((FIRST_CLASS_PLANE + n_class_planes) * stride, 0);
        self.numbers.resize_fallibly((n_outputs - n_class_planes) * stride, 0.0);

        let (row_plane, later_planes) = self.integers.split_at_mut(stride);
        let (count_plane, class_planes) = later_planes.split_at_mut(stride);
        // Every row is written, and only a drawn one is kept. A branch here could not be predicted.
        let mut n_kept = 0;
        for (row, &times) in times_drawn.iter().enumerate() {
            row_plane[n_kept] = row as u32;
            n_kept += usize::from(times > 0);
        }
        let rows = || row_plane[..n_rows].iter().map(|&row| row as usize);
        count_plane.iter_mut().zip(rows()).for_each(|(count, row)| *count = count_of(row));
        for (output, plane) in class_planes.chunks_mut(stride).enumerate() {
            plane.iter_mut().zip(rows()).for_each(|(class, row)| *class = targets.row(row)[output] as u32);
        }
        for (output, plane) in self.numbers.chunks_mut(stride).enumerate() {
            plane.iter_mut().zip(rows()).for_each(|(number, row)| *number = targets.row(row)[output]);
        }
    }

    /// Multiplies each row's count by its factor, which `factors` lists for all the training rows.
    pub fn set_factors(&mut self, factors: &[f64]) {
        debug_assert!(self.factor_plane.is_none(), "factors are set once after each fill");
        self.factor_plane = Some(self.numbers.len() / self.stride());
        self.numbers.reserve_fallibly(self.stride());
        self.numbers.extend(self.integers[..self.n_rows].iter().map(|&row| factors[row as usize]));
        self.numbers.extend([0.0; ROWS_PER_MASK]);
    }

    /// The cells from one plane to the next.
    #[inline(always)]
    fn stride(&self) -> usize {
        self.n_rows + ROWS_PER_MASK
    }

    pub fn all(&self) -> Samples<'_> {
        self.node(0..self.n_rows)
    }

    #[inline(always)]
    pub fn node(&self, range: Range<usize>) -> Samples<'_> {
        debug_assert!(range.end <= self.n_rows);
        Samples { partition: self, start: range.start, len: range.end - range.start }
    }

    /// A copy of one node, for another thread to grow.
    pub fn copy_node(&self, range: Range<usize>) -> Self {
        fn copy<T: Copy>(planes: &[T], stride: usize, range: &Range<usize>) -> Vec<T> {
            let mut copy = with_capacity(planes.len() / stride * (range.len() + ROWS_PER_MASK));
            for plane in planes.chunks(stride) {
                copy.extend_from_slice(&plane[range.start..range.end + ROWS_PER_MASK]);
            }
            copy
        }
        Self {
            n_rows: range.len(),
            integers: copy(&self.integers, self.stride(), &range),
            numbers: copy(&self.numbers, self.stride(), &range),
            factor_plane: self.factor_plane,
            ..Self::default()
        }
    }

    /// Moves the node's rows whose bit is set to its front, and keeps both parts in order. `masks` has one bit
    /// for each row, from the lowest bit on. Bits after the last row must be clear.
    #[inline(always)]
    pub fn divide<S: Simd>(&mut self, simd: S, range: Range<usize>, masks: &[u16]) {
        debug_assert_eq!(masks.len(), range.len().div_ceil(ROWS_PER_MASK));
        debug_assert!(masks[masks.len() - 1] >> ((range.len() - 1) % ROWS_PER_MASK) <= 1);
        let stride = self.stride();
        divide_planes::<S, S::u32s>(
            simd,
            &mut self.integers,
            stride,
            &range,
            masks,
            &mut self.spare_integers,
        );
        divide_planes::<S, S::f64s>(simd, &mut self.numbers, stride, &range, masks, &mut self.spare_numbers);
    }
}

/// [`RowPartition::divide`] for the planes of one type, in vectors of type `V`.
#[inline(always)]
fn divide_planes<S: Simd, V: SimdBase<S, Element: Default>>(
    simd: S,
    planes: &mut [V::Element],
    stride: usize,
    range: &Range<usize>,
    masks: &[u16],
    spare: &mut Vec<V::Element>,
) {
    let len = range.end - range.start;
    let mut node_start = range.start;
    while node_start < planes.len() {
        let cells = &mut planes[node_start..][..len + ROWS_PER_MASK];
        node_start += stride;
        if can_shuffle::<S>() && len <= V::LEN {
            // The node fits one vector. The cells beyond it count as its second part, and so stay where they are.
            let values = V::from_slice(simd, &cells[..V::LEN]);
            let is_first = V::Mask::from_bitmask(simd, masks[0].into());
            let second_lanes = V::Mask::from_bitmask(simd, u64::MAX << masks[0].count_ones());
            let divided = values.compress(!is_first).expand_merge(second_lanes, values.compress(is_first));
            divided.store_slice(&mut cells[..V::LEN]);
            continue;
        }
        let spare = scratch(spare, len + ROWS_PER_MASK);
        // Whole vectors are stored, which overwrites the start of the next node. It is put back at the end.
        let next_node = V::from_slice(simd, &cells[len..][..V::LEN]);
        let mut n_first = 0;
        for step in 0..len.div_ceil(V::LEN) {
            let start = step * V::LEN;
            let bits = (masks[start / ROWS_PER_MASK] >> (start % ROWS_PER_MASK)).into();
            let values = V::from_slice(simd, &cells[start..][..V::LEN]);
            let is_first = V::Mask::from_bitmask(simd, bits);
            compress_store(values, !is_first, &mut spare[start - n_first..]);
            n_first += compress_store(values, is_first, &mut cells[n_first..]);
        }
        // Copying one vector first spares a short second part the call to `memcpy`.
        V::from_slice(simd, &spare[..V::LEN]).store_slice(&mut cells[n_first..][..V::LEN]);
        if len - n_first > V::LEN {
            cells[n_first..len].copy_from_slice(&spare[..len - n_first]);
        }
        next_node.store_slice(&mut cells[len..][..V::LEN]);
    }
}

/// A view of one node's rows. Elsewhere in `train`, a row's *position* is its index among these.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Samples<'a> {
    partition: &'a RowPartition,
    start: usize,
    len: usize,
}

impl<'a> Samples<'a> {
    /// The number of distinct rows.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// The rows at these positions.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        debug_assert!(range.end <= self.len);
        Self { partition: self.partition, start: self.start + range.start, len: range.end - range.start }
    }

    /// The same rows, and whatever follows them up to a multiple of eight. The caller must mask those off.
    #[inline(always)]
    pub fn padded(self) -> Self {
        Self { len: self.len.div_ceil(8) * 8, ..self }
    }

    #[inline(always)]
    fn plane<T>(self, planes: &'a [T], index: usize) -> &'a [T] {
        &planes[index * self.partition.stride() + self.start..][..self.len]
    }

    /// Each row's index among the training rows.
    #[inline(always)]
    pub fn rows(self) -> &'a [u32] {
        self.plane(&self.partition.integers, ROW_PLANE)
    }

    /// How many times each row counts. It is at least 1.
    #[inline(always)]
    pub fn counts(self) -> &'a [u32] {
        self.plane(&self.partition.integers, COUNT_PLANE)
    }

    /// The model's channel for each row's class in one output.
    #[inline(always)]
    pub fn classes(self, output: usize) -> &'a [u32] {
        self.plane(&self.partition.integers, FIRST_CLASS_PLANE + output)
    }

    /// Each row's numeric target in one output.
    #[inline(always)]
    pub fn numbers(self, output: usize) -> &'a [f64] {
        self.plane(&self.partition.numbers, output)
    }

    #[inline(always)]
    pub fn has_factors(self) -> bool {
        self.partition.factor_plane.is_some()
    }

    /// What each count is multiplied by. It is empty unless [`has_factors`](Self::has_factors).
    #[inline(always)]
    pub fn factors(self) -> &'a [f64] {
        self.partition.factor_plane.map_or(&[], |plane| self.numbers(plane))
    }

    /// Each row's weight.
    #[inline(always)]
    pub fn weights(self) -> impl Iterator<Item = f64> + 'a {
        let factors = self.factors();
        let counts = self.counts().iter().enumerate();
        counts.map(move |(position, &count)| f64::from(count) * factors.get(position).copied().unwrap_or(1.0))
    }

    /// The sum of the rows' weights.
    pub fn weight(self) -> f64 {
        if self.has_factors() {
            self.weights().sum()
        } else {
            self.counts().iter().map(|&count| u64::from(count)).sum::<u64>() as f64
        }
    }
}
