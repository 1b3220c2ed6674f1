//! Packs a node's channels into as few 64-bit words as hold their totals, so that one addition sums several.
//!
//! A node with 5 rows of class A and 20 of class B needs 3 bits for A and 5 for B. A row of A then adds `0b1` and a
//! row of B adds `0b1000`. No sum over the node's rows can carry from one field into the next.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u32x8, u64x8};

use crate::support::memory::scratch;
use crate::support::real::{to_integer, to_integers, to_real, widen};
use crate::train::criterion::{GridWeights, NodeSums, Sums};
use crate::train::rows::Samples;
use crate::train::split::ranks::LANES;

/// This is added to each scaled spread. One unit outweighs the rounding to an integer, and the other the rounding
/// of the arithmetic, so a sum of packed spreads is never too low for a bound.
const SPREAD_MARGIN: u64 = 2;

/// One word for each lane.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct LaneWords(pub [u64; LANES]);

impl LaneWords {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> u64x8<S> {
        u64x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, words: u64x8<S>) {
        self.0 = words.to_array();
    }
}

/// Adds `amount` to the lanes of `sum` that `is_skipped` does not pick.
#[inline(always)]
pub fn add_unless<S: Simd>(is_skipped: mask64x8<S>, sum: u64x8<S>, amount: u64) -> u64x8<S> {
    sum + is_skipped.select(u64x8::splat(sum.simd, 0), u64x8::splat(sum.simd, amount))
}

/// The bits that hold one channel's sum.
#[derive(Debug, Clone, Copy, Default)]
pub struct Slot {
    word: u32,
    shift: u32,
    mask: u64,
}

impl Slot {
    #[inline(always)]
    fn pack<S: Simd>(self, simd: S, amounts: &[f64; 8]) -> u64x8<S> {
        to_integers(f64x8::load_array_ref(simd, amounts)) << self.shift
    }

    /// The channel's sum, from the word that holds it.
    #[inline(always)]
    pub fn unpack(self, word: u64) -> f64 {
        (word >> self.shift & self.mask) as i64 as f64
    }

    /// The channel's sum in one lane of a table's row.
    #[inline(always)]
    pub fn unpack_lane(self, words: &[LaneWords], lane: usize) -> f64 {
        self.unpack(words[self.word as usize].0[lane])
    }
}

/// The layout of one node's packed sums, and what each of its rows adds to them.
///
/// What the rows add is kept in *planes*, each with one entry for every row. Usually plane `i` is added to word `i`.
/// But with classes in several words, a row touches only its own class's word. The planes are then *scattered*:
/// there is one for each output, and each entry comes with the word that it is added to.
#[derive(Debug, Clone, Default)]
pub struct Packing {
    /// The words that the channels and the row count take. It is zero until the node is laid out.
    n_words: usize,
    pub channels: Vec<Slot>,
    /// The slot for the number of rows, at the bottom of the first word. It has no bits if they are not counted.
    pub row_count: Slot,
    /// By the model's channel: the word and the shift of a class that the node has.
    slot_of_class: Vec<[u32; 2]>,

    /// The positions of the rows that are packed: all the node's, or in a streamed node one tile.
    packed_rows: Range<usize>,
    pub(super) n_planes: usize,
    is_scattered: bool,
    amounts: Vec<u64>,
    /// If the planes are scattered, the word that each amount is added to.
    destinations: Vec<u32>,
    /// The rows' spreads, rounded up. The Bound kernel sums them in a further word.
    spreads: Vec<u64>,
    has_spreads: bool,
}

impl Packing {
    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.n_words = 0;
        self.packed_rows = 0..0;
    }

    /// The number of words that one set of sums takes.
    #[inline(always)]
    pub fn n_words(&self) -> usize {
        debug_assert!(self.n_words > 0, "the node must be laid out first");
        self.n_words
    }

    /// Whether there are two channels in one word. Most nodes are like that, and have their own faster code.
    #[inline(always)]
    pub fn is_pair(&self) -> bool {
        self.n_words() == 1 && self.channels.len() == 2
    }

    /// Gives a slot to each of an open node's channels, and perhaps to a count of rows, unless that is done.
    #[inline(always)]
    pub fn lay_out(&mut self, node: &NodeSums, counts_rows: bool) {
        if self.n_words > 0 {
            return;
        }
        let mut word = 0;
        let mut n_used_bits = 0;
        let mut next_slot = |total: u64| {
            let n_bits = 64 - total.leading_zeros();
            if n_used_bits + n_bits.max(1) > 64 {
                word += 1;
                n_used_bits = 0;
            }
            n_used_bits += n_bits;
            Slot { word, shift: n_used_bits - n_bits, mask: (1 << n_bits) - 1 }
        };
        self.row_count = next_slot(if counts_rows { node.n_rows as u64 } else { 0 });
        self.channels.clear();
        // The usual two channels are spared a loop.
        if let &[first, second] = &node.totals[..] {
            self.channels.extend([next_slot(to_integer(first)), next_slot(to_integer(second))]);
        } else {
            self.channels.extend(node.totals.iter().map(|&total| next_slot(to_integer(total))));
        }
        self.n_words = word as usize + 1;
        self.is_scattered = node.has_classes() && self.n_words > 1;
        self.n_planes =
            if self.is_scattered { node.n_outputs + usize::from(counts_rows) } else { self.n_words };
    }

    /// Packs the rows at these positions of the node, unless that is done.
    #[inline(always)]
    pub fn pack<S: Simd>(&mut self, simd: S, node: &NodeSums, samples: Samples, rows: Range<usize>) {
        debug_assert!(self.n_words() > 0 && rows.start.is_multiple_of(8));
        if self.packed_rows.start <= rows.start && rows.end <= self.packed_rows.end {
            return;
        }
        let vectors = rows.start / 8..rows.end.div_ceil(8);
        let samples = samples.slice(rows.clone());
        self.packed_rows = rows;
        self.has_spreads = false;
        let stride = self.stride();
        let one_row = u64x8::splat(simd, self.row_count.mask & 1);
        let amounts = scratch(&mut self.amounts, self.n_planes * stride).as_chunks_mut::<8>().0;
        match (node.has_classes(), &self.channels[..]) {
            (true, [first, second]) if self.n_words == 1 && node.weights_are_counts => {
                let padded = samples.padded();
                let first_shift = u32x8::splat(simd, first.shift);
                let second_shift = u32x8::splat(simd, second.shift);
                let rows = padded.counts().as_chunks().0.iter().zip(padded.classes(0).as_chunks().0);
                for (amounts, (counts, classes)) in amounts.iter_mut().zip(rows) {
                    let is_first = u32x8::load_array_ref(simd, classes).simd_eq(node.class_of_channel[0]);
                    let shift = is_first.select(first_shift, second_shift);
                    *amounts =
                        (one_row + (widen(u32x8::load_array_ref(simd, counts)) << widen(shift))).to_array();
                }
            }
            (true, _) => match node.weights(samples) {
                GridWeights::Counts(counts) => self.pack_classes(node, samples, counts, u64::from),
                // Counts come from `samples`, which is cut to the packed rows. Scaled weights are the whole node's.
                GridWeights::Scaled(weights) => {
                    self.pack_classes(node, samples, &weights[self.packed_rows.start..], to_integer)
                }
            },
            (false, [weight, sum]) if self.n_words == 1 => {
                let weights = &node.amount_vectors(0)[vectors.start..];
                let sums = &node.amount_vectors(1)[vectors.start..];
                for (amounts, (weights, sums)) in amounts.iter_mut().zip(weights.iter().zip(sums)) {
                    *amounts = (one_row + weight.pack(simd, weights) + sum.pack(simd, sums)).to_array();
                }
            }
            (false, slots) => {
                amounts[..vectors.len()].fill(one_row.to_array());
                amounts[vectors.len()..].fill([0; 8]);
                for (channel, slot) in slots.iter().enumerate() {
                    let plane = &mut amounts[slot.word as usize * vectors.len()..];
                    for (amounts, values) in
                        plane.iter_mut().zip(&node.amount_vectors(channel)[vectors.clone()])
                    {
                        *amounts =
                            (u64x8::load_array_ref(simd, amounts) + slot.pack(simd, values)).to_array();
                    }
                }
            }
        }
    }

    /// Packs any number of classes, one row at a time.
    #[inline(always)]
    fn pack_classes<W: Copy>(
        &mut self,
        node: &NodeSums,
        samples: Samples,
        weights: &[W],
        as_integer: impl Fn(W) -> u64,
    ) {
        let stride = self.stride();
        let slot_of_class = scratch(&mut self.slot_of_class, node.channel_of_class.len());
        for (slot, &class) in self.channels.iter().zip(&node.class_of_channel) {
            slot_of_class[class as usize] = [slot.word, slot.shift];
        }
        let destinations = scratch(&mut self.destinations, self.n_planes * stride);
        for output in 0..node.n_outputs {
            let rows = samples.classes(output).iter().zip(weights).map(|(&class, &weight)| {
                let [word, shift] = slot_of_class[class as usize];
                (as_integer(weight) << shift, word)
            });
            if self.is_scattered {
                let plane =
                    self.amounts[output * stride..].iter_mut().zip(&mut destinations[output * stride..]);
                plane.zip(rows).for_each(|((amount, destination), row)| (*amount, *destination) = row);
            } else if output == 0 {
                let one_row = self.row_count.mask & 1;
                self.amounts.iter_mut().zip(rows).for_each(|(amount, (own, _))| *amount = one_row + own);
            } else {
                self.amounts.iter_mut().zip(rows).for_each(|(amount, (own, _))| *amount += own);
            }
        }
        let has_plane_of_row_counts = self.n_planes > node.n_outputs;
        if has_plane_of_row_counts {
            self.amounts[node.n_outputs * stride..][..stride].fill(1);
            destinations[node.n_outputs * stride..].fill(0);
        }
    }

    /// Packs the spreads of the rows that are packed, unless that is done.
    #[inline(always)]
    pub fn pack_spreads<S: Simd>(&mut self, simd: S, node: &NodeSums) {
        if !std::mem::replace(&mut self.has_spreads, true) {
            let first_vector = self.packed_rows.start / 8;
            let stride = self.stride();
            let packed = scratch(&mut self.spreads, stride).as_chunks_mut::<8>().0;
            node.for_each_spread(
                simd,
                first_vector..first_vector + packed.len(),
                #[inline(always)]
                |index, spreads| packed[index - first_vector] = (spreads + SPREAD_MARGIN).to_array(),
            );
        }
    }

    /// The entries from one plane to the next.
    #[inline(always)]
    fn stride(&self) -> usize {
        (self.packed_rows.end - self.packed_rows.start).div_ceil(8) * 8
    }

    /// The spreads of the rows at these positions.
    #[inline(always)]
    pub(super) fn spreads(&self, rows: Range<usize>) -> &[u64] {
        debug_assert!(self.has_spreads);
        &self.spreads[rows.start - self.packed_rows.start..rows.end - self.packed_rows.start]
    }

    /// What the rows at these positions add in one plane and, if the planes are scattered, to which words.
    #[inline(always)]
    pub fn plane(&self, plane: usize, rows: Range<usize>) -> (&[u64], Option<&[u32]>) {
        debug_assert!(
            self.packed_rows.start <= rows.start && rows.end <= self.packed_rows.end,
            "rows must be packed"
        );
        let start = plane * self.stride() + rows.start - self.packed_rows.start;
        let len = rows.end - rows.start;
        (&self.amounts[start..][..len], self.is_scattered.then(|| &self.destinations[start..][..len]))
    }

    /// All that each packed row adds to one word. Scattered planes are first collected into `buffer`.
    #[inline(always)]
    pub fn amounts_of_word<'a, S: Simd>(
        &'a self,
        simd: S,
        word: usize,
        buffer: &'a mut Vec<u64>,
    ) -> &'a [u64] {
        if !self.is_scattered {
            return self.plane(word, self.packed_rows.clone()).0;
        }
        let stride = self.stride();
        let zero = u64x8::splat(simd, 0);
        let collected = scratch(buffer, stride);
        for (index, collected) in collected.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let mut sum = zero;
            for plane in 0..self.n_planes {
                let start = plane * stride + 8 * index;
                let is_here =
                    widen(u32x8::from_slice(simd, &self.destinations[start..][..8])).simd_eq(word as u64);
                sum += is_here.select(u64x8::from_slice(simd, &self.amounts[start..][..8]), zero);
            }
            *collected = sum.to_array();
        }
        &collected[..self.packed_rows.end - self.packed_rows.start]
    }

    /// The sums in one row of a table. `PAIR` must equal [`is_pair`](Self::is_pair).
    #[inline(always)]
    pub fn sums<'a, S: Simd, const PAIR: bool>(
        &'a self,
        simd: S,
        row: &'a [LaneWords],
    ) -> PackedSums<'a, S, PAIR> {
        debug_assert_eq!(PAIR, self.is_pair());
        let slots = if PAIR { &self.channels[..2] } else { &self.channels[..] };
        PackedSums { simd, slots, row, subtracted: None }
    }
}

/// Packed sums, in the form that a formula reads.
#[derive(Clone, Copy)]
pub struct PackedSums<'a, S, const PAIR: bool> {
    simd: S,
    slots: &'a [Slot],
    row: &'a [LaneWords],
    subtracted: Option<&'a [LaneWords]>,
}

impl<'a, S: Simd, const PAIR: bool> PackedSums<'a, S, PAIR> {
    /// These sums, less those of an earlier row of the table.
    #[inline(always)]
    pub fn minus(self, earlier_row: &'a [LaneWords]) -> Self {
        Self { subtracted: Some(earlier_row), ..self }
    }

    #[inline(always)]
    pub fn unpack(&self, slot: Slot) -> f64x8<S> {
        let index = if PAIR { 0 } else { slot.word as usize };
        let mut word = self.row[index].load(self.simd);
        if let Some(subtracted) = self.subtracted {
            word -= subtracted[index].load(self.simd);
        }
        to_real(word >> slot.shift & slot.mask)
    }
}

impl<S: Simd, const PAIR: bool> Sums<f64x8<S>> for PackedSums<'_, S, PAIR> {
    #[inline(always)]
    fn n_channels(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64x8<S> {
        self.unpack(self.slots[channel])
    }
}
