//! A tree's rows with their weights and targets. Each has a plane of its own, so that vectors can read them,
//! and a node is a range of all the planes.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::data::{Outputs, Targets};
use crate::support::cpu::can_shuffle;
use crate::support::lanes::keep;
use crate::support::memory::{GrowFallibly, scratch, with_capacity};

/// The rows in the widest vector. Each plane has this many spare cells, so any node can be read in whole ones.
pub(crate) const RUN: usize = 16;

/// The rows of a tree, or of a branch. Within a node they are in rising order.
#[derive(Debug, Clone, Default)]
pub(crate) struct RowPartition {
    len: usize,
    /// The planes of rows, of how often each was drawn, and of each output's class channel.
    words: Vec<u32>,
    /// The planes of each output's number, and then of any factors.
    numbers: Vec<f64>,
    /// Where weights are not whole numbers, the plane of what each count is multiplied by.
    factors: Option<usize>,
    spare_words: Vec<u32>,
    spare_numbers: Vec<f64>,
}

impl RowPartition {
    /// Takes the rows whose count is above zero. `count_of` gives such a row's count in the tree.
    pub fn fill(&mut self, counts: &[u32], count_of: impl Fn(usize) -> u32, targets: &Targets) {
        let (len, n_outputs) = (counts.iter().filter(|&&count| count > 0).count(), targets.outputs().count());
        let n_classes = if matches!(targets.outputs(), Outputs::Classes(_)) { n_outputs } else { 0 };
        (self.len, self.factors) = (len, None);
        let stride = self.stride();
        self.words.resize_fallibly((2 + n_classes) * stride, 0);
        self.numbers.resize_fallibly((n_outputs - n_classes) * stride, 0.0);
        let ((rows, later), mut found) = (self.words.split_at_mut(stride), 0);
        for (row, &count) in counts.iter().enumerate() {
            rows[found] = row as u32;
            found += usize::from(count > 0);
        }
        let rows = || rows[..len].iter().map(|&row| row as usize);
        later.iter_mut().zip(rows()).for_each(|(count, row)| *count = count_of(row));
        for (output, plane) in later.chunks_mut(stride).skip(1).enumerate() {
            plane.iter_mut().zip(rows()).for_each(|(class, row)| *class = targets.row(row)[output] as u32);
        }
        for (output, plane) in self.numbers.chunks_mut(stride).enumerate() {
            plane.iter_mut().zip(rows()).for_each(|(number, row)| *number = targets.row(row)[output]);
        }
    }

    /// Multiplies each row's count by its factor, which `factors` lists for all the training rows.
    pub fn weigh(&mut self, factors: &[f64]) {
        self.factors = Some(self.numbers.len() / self.stride());
        self.numbers.reserve_fallibly(self.len + RUN);
        self.numbers.extend(self.words[..self.len].iter().map(|&row| factors[row as usize]));
        self.numbers.extend([0.0; RUN]);
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        self.len + RUN
    }

    pub fn all(&self) -> Samples<'_> {
        self.node(0..self.len)
    }

    #[inline(always)]
    pub fn node(&self, range: Range<usize>) -> Samples<'_> {
        Samples { stock: self, start: range.start, len: range.end - range.start }
    }

    /// A copy of one node.
    pub fn part(&self, range: Range<usize>) -> Self {
        fn copy<T: Copy>(planes: &[T], stride: usize, range: &Range<usize>) -> Vec<T> {
            let mut part = with_capacity(planes.len() / stride * (range.len() + RUN));
            planes
                .chunks(stride)
                .for_each(|plane| part.extend_from_slice(&plane[range.start..range.end + RUN]));
            part
        }
        let (words, numbers) =
            (copy(&self.words, self.stride(), &range), copy(&self.numbers, self.stride(), &range));
        Self { len: range.len(), words, numbers, factors: self.factors, ..Self::default() }
    }

    /// Moves the node's rows whose bit is set to its front, and keeps both parts in order. Later bits are clear.
    #[inline(always)]
    pub fn divide<S: Simd>(&mut self, simd: S, range: Range<usize>, bits: &[u16]) {
        let stride = self.stride();
        divide::<S, S::u32s>(simd, (&mut self.words, stride), &range, bits, &mut self.spare_words);
        divide::<S, S::f64s>(simd, (&mut self.numbers, stride), &range, bits, &mut self.spare_numbers);
    }
}

#[inline(always)]
fn divide<S: Simd, V: SimdBase<S, Element: Default>>(
    simd: S,
    (planes, stride): (&mut [V::Element], usize),
    range: &Range<usize>,
    bits: &[u16],
    spare: &mut Vec<V::Element>,
) {
    let (len, mut first) = (range.end - range.start, range.start);
    while first < planes.len() {
        let cells = &mut planes[first..][..len + RUN];
        first += stride;
        if can_shuffle::<S>() && len <= V::LEN {
            // The cells beyond the node count as its second part, and so stay where they are.
            let (all, mask) =
                (V::from_slice(simd, &cells[..V::LEN]), V::Mask::from_bitmask(simd, bits[0].into()));
            let later = V::Mask::from_bitmask(simd, u64::MAX << bits[0].count_ones());
            all.compress(!mask).expand_merge(later, all.compress(mask)).store_slice(&mut cells[..V::LEN]);
            continue;
        }
        let (spare, mut n_first) = (scratch(spare, len + RUN), 0);
        let beyond = V::from_slice(simd, &cells[len..][..V::LEN]);
        for step in 0..len.div_ceil(V::LEN) {
            let start = step * V::LEN;
            let bits = (bits[start / RUN] >> (start % RUN)).into();
            let (all, mask) =
                (V::from_slice(simd, &cells[start..][..V::LEN]), V::Mask::from_bitmask(simd, bits));
            keep(all, !mask, &mut spare[start - n_first..]);
            n_first += keep(all, mask, &mut cells[n_first..]);
        }
        // A first step outside the loop keeps short copies from becoming calls.
        V::from_slice(simd, &spare[..V::LEN]).store_slice(&mut cells[n_first..][..V::LEN]);
        if len - n_first > V::LEN {
            cells[n_first..len].copy_from_slice(&spare[..len - n_first]);
        }
        beyond.store_slice(&mut cells[len..][..V::LEN]);
    }
}

/// One node's rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Samples<'a> {
    stock: &'a RowPartition,
    start: usize,
    len: usize,
}

impl<'a> Samples<'a> {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Some of the rows.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { stock: self.stock, start: self.start + range.start, len: range.end - range.start }
    }

    /// The same rows, and whatever follows them up to a multiple of eight.
    #[inline(always)]
    pub fn padded(self) -> Self {
        Self { len: self.len.div_ceil(8) * 8, ..self }
    }

    #[inline(always)]
    fn plane<T>(self, planes: &'a [T], index: usize) -> &'a [T] {
        &planes[index * self.stock.stride() + self.start..][..self.len]
    }

    /// Their numbers among the training rows.
    #[inline(always)]
    pub fn rows(self) -> &'a [u32] {
        self.plane(&self.stock.words, 0)
    }

    #[inline(always)]
    pub fn counts(self) -> &'a [u32] {
        self.plane(&self.stock.words, 1)
    }

    /// The channel of each row's class.
    #[inline(always)]
    pub fn classes(self, output: usize) -> &'a [u32] {
        self.plane(&self.stock.words, 2 + output)
    }

    #[inline(always)]
    pub fn numbers(self, output: usize) -> &'a [f64] {
        self.plane(&self.stock.numbers, output)
    }

    #[inline(always)]
    pub fn has_factors(self) -> bool {
        self.stock.factors.is_some()
    }

    /// What each count is multiplied by; empty if weights are whole numbers.
    #[inline(always)]
    pub fn factors(self) -> &'a [f64] {
        self.stock.factors.map_or(&[], |plane| self.numbers(plane))
    }

    #[inline(always)]
    pub fn weights(self) -> impl Iterator<Item = f64> + 'a {
        let factors = self.factors();
        let counts = self.counts().iter().enumerate();
        counts.map(move |(row, &count)| f64::from(count) * factors.get(row).copied().unwrap_or(1.0))
    }

    pub fn weight(self) -> f64 {
        match self.has_factors() {
            true => self.weights().sum(),
            false => self.counts().iter().map(|&count| u64::from(count)).sum::<u64>() as f64,
        }
    }
}
