//! A block's histogram in the form that is searched and kept: running sums over its cells.
//!
//! There is a *plane* of running sums for each lane of a cell. They run on from one feature to the next and wrap around,
//! so the sum of a run of cells is the difference of two entries. Running sums can be subtracted just as cells can, so
//! the larger child of a split costs one subtraction.

use fearless_simd::prelude::*;

use super::bundles::BYTE_VALUES;
use super::cell::{Cell, Sum};
use super::feature::CellMap;
use super::grid::Sums;
use super::layout::{BYTE_LEAD, CELL_ALIGNMENT, Group, Source};

/// Each plane has this many entries before its first cell, the last of which is zero, and as many spare after its last.
const MARGIN: usize = CELL_ALIGNMENT;

type Ints<C, S> = <<C as Cell>::Sum as Sum>::Ints<S>;

const fn n_planes<C: Cell>() -> usize {
    if C::IS_COUNTED { 3 } else { 2 }
}

/// The number of entries in all the planes of these groups.
pub(super) fn planes_len<C: Cell>(groups: &[Group]) -> usize {
    n_planes::<C>() * (2 * MARGIN + groups.iter().map(|group| group.n_cells).sum::<usize>())
}

/// Turns the filled cells of a block's groups into planes, and clears them for the next fill.
#[inline(always)]
pub(super) fn accumulate<S: Simd, C: Cell>(
    simd: S,
    groups: &[Group],
    mut cells: &mut [C],
    planes: &mut [C::Sum],
) {
    let plane_len = planes.len() / n_planes::<C>();
    let mut carries = [Ints::<C, S>::splat(simd, C::Sum::default()); 3];
    let mut at = MARGIN;
    (0..n_planes::<C>()).for_each(|plane| planes[plane * plane_len + MARGIN - 1] = C::Sum::default());
    for group in groups {
        let (own, later) = cells.split_at_mut(group.space());
        cells = later;
        let own = match &group.source {
            Source::Lists(_) => own,
            Source::Byte { radices, .. } => {
                if radices.len() > 1 {
                    take_margins(simd, radices, &mut own[BYTE_LEAD..]);
                }
                own[BYTE_LEAD] = C::zeroed();
                &mut own[BYTE_LEAD + 1..][..group.n_cells]
            }
        };
        let lanes = Ints::<C, S>::LEN;
        for cells in own.chunks_exact_mut(lanes) {
            let by_plane = transpose::<S, C>(simd, bytemuck::cast_slice(cells));
            cells.fill(C::zeroed());
            for plane in 0..n_planes::<C>() {
                let sums = running_sums(by_plane[plane]);
                (sums + carries[plane]).store_slice(&mut planes[plane * plane_len + at..][..lanes]);
                carries[plane] += Ints::<C, S>::splat(simd, sums[lanes - 1]);
            }
            at += lanes;
        }
    }
}

/// Replaces the cells of a byte of several digits by those of each digit in turn, from cell 1 on.
#[inline(always)]
fn take_margins<S: Simd, C: Cell>(simd: S, radices: &[usize], cells: &mut [C]) {
    // At least two digits share the byte, so none has more than half its values.
    let mut margins = [C::zeroed(); BYTE_VALUES / 2 + 2];
    let mut n_margins = 0;
    let n_all: usize = radices.iter().product();
    let mut n_values = n_all;
    for &radix in &radices[..radices.len() - 1] {
        // Each value of the leading digit has a run of cells. Its sum is the margin, and it is folded into the first.
        let (first, others) = cells[..n_values].split_at_mut(n_values / radix);
        for run in others.chunks_exact(first.len()) {
            let mut sum = C::zeroed();
            for (folded, &cell) in first.iter_mut().zip(run) {
                sum = sum.plus(simd, cell);
                *folded = folded.plus(simd, cell);
            }
            margins[n_margins] = sum;
            n_margins += 1;
        }
        n_values /= radix;
    }
    // What is left is the last digit's own cells.
    cells.copy_within(1..n_values, 1 + n_margins);
    cells[1..=n_margins].copy_from_slice(&margins[..n_margins]);
    cells[n_margins + n_values..n_all].fill(C::zeroed());
}

/// Sorts the lanes of a vector's worth of cells into a vector for each plane.
#[inline(always)]
fn transpose<S: Simd, C: Cell>(simd: S, sums: &[C::Sum]) -> [Ints<C, S>; 3] {
    let lanes = Ints::<C, S>::LEN;
    let (even, odd) = Ints::<C, S>::from_slice(simd, &sums[..lanes])
        .deinterleave(Ints::<C, S>::from_slice(simd, &sums[lanes..][..lanes]));
    if !C::IS_COUNTED {
        return [even, odd, even];
    }
    let third = Ints::<C, S>::from_slice(simd, &sums[2 * lanes..][..lanes]);
    let (later_even, later_odd) =
        third.deinterleave(Ints::<C, S>::from_slice(simd, &sums[3 * lanes..][..lanes]));
    let (hessians, rows) = even.deinterleave(later_even);
    [hessians, odd.unzip_low(later_odd), rows]
}

/// Gives each lane the sum of itself and all before it.
#[inline(always)]
fn running_sums<S: Simd, V: SimdInt<S>>(mut sums: V) -> V {
    let zero = V::Element::default();
    sums += sums.shift_elements_right::<1>(zero);
    if V::LEN > 2 {
        sums += sums.shift_elements_right::<2>(zero);
    }
    if V::LEN > 4 {
        sums += sums.shift_elements_right::<4>(zero);
    }
    if V::LEN > 8 {
        sums += sums.shift_elements_right::<8>(zero);
    }
    sums
}

/// Turns a parent's planes into those of the child that is not `sibling`.
#[inline(always)]
pub(super) fn subtract<S: Simd, T: Sum>(simd: S, parent: &mut [T], sibling: &[T]) {
    let lanes = T::Ints::<S>::LEN;
    for (parent, sibling) in parent.chunks_exact_mut(lanes).zip(sibling.chunks_exact(lanes)) {
        (T::Ints::<S>::from_slice(simd, parent) - T::Ints::<S>::from_slice(simd, sibling))
            .store_slice(parent);
    }
}

/// One feature's histogram in one node.
#[derive(Clone, Copy)]
pub(super) struct Histogram<'a, T> {
    /// The planes of the Hessians, the gradients and the rows. Entry `i` has the cells up to cell `i`.
    pub planes: [&'a [T]; 3],
    pub cells: CellMap,
    /// The sums of all the node's rows.
    pub total: Sums,
}

impl<'a, T: Sum> Histogram<'a, T> {
    /// The histogram of the feature that has this many of the block's cells before it.
    #[inline(always)]
    pub fn new<C: Cell<Sum = T>>(planes: &'a [T], cells_before: usize, cells: CellMap, total: Sums) -> Self {
        let plane_len = planes.len() / n_planes::<C>();
        let plane = |plane: usize| &planes[plane * plane_len + MARGIN - 1 + cells_before..];
        Self { planes: [plane(0), plane(1), plane(if C::IS_COUNTED { 2 } else { 0 })], cells, total }
    }

    /// The sums of the cells after `start`, up to `end`.
    #[inline(always)]
    pub fn between(&self, start: u32, end: u32) -> Sums {
        let sum = |plane: &[T]| {
            T::wrap(plane[end as usize].into().wrapping_sub(plane[start as usize].into())).into()
        };
        Sums { hessian: sum(self.planes[0]), gradient: sum(self.planes[1]), rows: sum(self.planes[2]) }
    }

    /// The sums of the rows that do not have the default code.
    #[inline(always)]
    pub fn others(&self) -> Sums {
        self.between(0, self.cells.len() as u32)
    }

    /// The sums of the rows that have this code.
    #[inline(always)]
    pub fn of_code(&self, code: u32) -> Sums {
        match self.cells.of_code(code) {
            0 => self.total - self.others(),
            cell => self.between(cell - 1, cell),
        }
    }

    #[inline(always)]
    pub fn missing(&self) -> Sums {
        if self.cells.has_missing { self.of_code(self.cells.n_bins) } else { Sums::default() }
    }

    /// The sums of the bins up to this one.
    #[inline(always)]
    pub fn up_to(&self, bin: u32) -> Sums {
        let CellMap { n_bins, default, .. } = self.cells;
        if bin < default {
            return self.between(0, bin + 1);
        }
        self.total - self.missing() - self.between(default, default + n_bins - 1 - bin)
    }
}
