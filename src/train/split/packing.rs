//! Packs a ledger's channels into as few 64-bit words as hold their totals, so that one addition sums several.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::LANES;
use crate::support::memory::scratch;
use crate::support::real::{to_integer, to_integers, to_real, widen};
use crate::train::criterion::{NodeSums, Sums, Weights};
use crate::train::rows::Samples;

/// One word for each lane.
#[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Words(pub [u64; LANES]);

impl Words {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> u64x8<S> {
        u64x8::load_array_ref(simd, &self.0)
    }
}

/// Where a channel's sum lies.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Slot {
    word: u32,
    shift: u32,
    mask: u64,
}

impl Slot {
    #[inline(always)]
    fn shifted<S: Simd>(self, simd: S, amounts: &[f64; 8]) -> u64x8<S> {
        to_integers(f64x8::load_array_ref(simd, amounts)) << self.shift
    }

    #[inline(always)]
    fn unpack<S: Simd>(self, word: u64x8<S>) -> f64x8<S> {
        to_real(word >> self.shift & self.mask)
    }

    #[inline(always)]
    pub fn of(self, word: u64) -> f64 {
        (word >> self.shift & self.mask) as i64 as f64
    }

    #[inline(always)]
    pub fn in_lane(self, words: &[Words], lane: usize) -> f64 {
        self.of(words[self.word as usize].0[lane])
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Packing {
    /// How many words the channels and the count take; zero until the node is laid out.
    pub words: usize,
    pub channels: Vec<Slot>,
    /// The number of rows. Its mask is zero if they are not counted.
    pub count: Slot,
    /// By the model's channel: the word and the shift of a class that the node has.
    of_class: Vec<[u32; 2]>,
    /// The rows that are packed: all the node's, or in a large one a tile, which stays in cache.
    rows: Range<usize>,
    /// Planes of what each row adds to one word, and with classes in several words, to which.
    amounts: Vec<u64>,
    targets: Vec<u32>,
    is_scattered: bool,
    pub planes: usize,
    /// What each row adds to a further word, as its spread rounded up.
    spreads: Vec<u64>,
    has_spreads: bool,
}

impl Packing {
    /// Forgets the last node.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.words, self.rows) = (0, 0..0);
    }

    /// Lays out the ledger's node, and perhaps a count of its rows, unless that is done.
    #[inline(always)]
    pub fn lay_out(&mut self, ledger: &NodeSums, counts_rows: bool) {
        if self.words > 0 {
            return;
        }
        let (mut word, mut shift) = (0, 0);
        let mut slot = |total: u64| {
            let bits = 64 - total.leading_zeros();
            if shift + bits.max(1) > 64 {
                (word, shift) = (word + 1, 0);
            }
            shift += bits;
            Slot { word, shift: shift - bits, mask: (1 << bits) - 1 }
        };
        self.count = slot(if counts_rows { ledger.n_rows as u64 } else { 0 });
        self.channels.clear();
        if let &[first, second] = &ledger.totals[..] {
            self.channels.extend([slot(to_integer(first)), slot(to_integer(second))]);
        } else {
            self.channels.extend(ledger.totals.iter().map(|&total| slot(to_integer(total))));
        }
        self.words = word as usize + 1;
        self.is_scattered = ledger.has_classes() && self.words > 1;
        self.planes =
            if self.is_scattered { ledger.n_outputs + usize::from(counts_rows) } else { self.words };
    }

    /// Packs these rows of the node, which start at a multiple of eight, unless that is done.
    #[inline(always)]
    pub fn pack<S: Simd>(&mut self, simd: S, ledger: &NodeSums, samples: Samples, rows: Range<usize>) {
        if self.rows.start <= rows.start && rows.end <= self.rows.end {
            return;
        }
        let (vectors, samples) = (rows.start / 8..rows.end.div_ceil(8), samples.slice(rows.clone()));
        (self.rows, self.has_spreads) = (rows, false);
        let (stride, one) = (self.stride(), u64x8::splat(simd, self.count.mask & 1));
        let amounts = scratch(&mut self.amounts, self.planes * stride).as_chunks_mut::<8>().0;
        match (ledger.has_classes(), &self.channels[..]) {
            (true, [first, second]) if self.words == 1 && ledger.is_whole => {
                let (samples, shifts) =
                    (samples.padded(), (u32x8::splat(simd, first.shift), u32x8::splat(simd, second.shift)));
                let rows = samples.counts().as_chunks().0.iter().zip(samples.classes(0).as_chunks().0);
                for (amounts, (counts, classes)) in amounts.iter_mut().zip(rows) {
                    let shift = u32x8::load_array_ref(simd, classes)
                        .simd_eq(ledger.present[0])
                        .select(shifts.0, shifts.1);
                    *amounts =
                        (one + (widen(u32x8::load_array_ref(simd, counts)) << widen(shift))).to_array();
                }
            }
            (true, _) => match ledger.weights(samples) {
                Weights::Counts(counts) => self.pack_classes(ledger, samples, counts, u64::from),
                Weights::Scaled(weights) => {
                    self.pack_classes(ledger, samples, &weights[self.rows.start..], to_integer)
                }
            },
            (false, [weight, sum]) if self.words == 1 => {
                let rows = ledger.vectors(0)[vectors.start..].iter().zip(&ledger.vectors(1)[vectors.start..]);
                for (amounts, (weights, sums)) in amounts.iter_mut().zip(rows) {
                    *amounts = (one + weight.shifted(simd, weights) + sum.shifted(simd, sums)).to_array();
                }
            }
            (false, slots) => {
                amounts[..vectors.len()].fill(one.to_array());
                amounts[vectors.len()..].fill([0; 8]);
                for (channel, slot) in slots.iter().enumerate() {
                    let plane = &mut amounts[slot.word as usize * vectors.len()..];
                    for (amounts, values) in plane.iter_mut().zip(&ledger.vectors(channel)[vectors.clone()]) {
                        *amounts =
                            (u64x8::load_array_ref(simd, amounts) + slot.shifted(simd, values)).to_array();
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn pack_classes<W: Copy>(
        &mut self,
        ledger: &NodeSums,
        samples: Samples,
        weights: &[W],
        whole: impl Fn(W) -> u64,
    ) {
        let (stride, of_class) = (self.stride(), scratch(&mut self.of_class, ledger.class_channels.len()));
        for (slot, &class) in self.channels.iter().zip(&ledger.present) {
            of_class[class as usize] = [slot.word, slot.shift];
        }
        let targets = scratch(&mut self.targets, self.planes * stride);
        for output in 0..ledger.n_outputs {
            let rows = samples.classes(output).iter().zip(weights).map(|(&class, &weight)| {
                let [word, shift] = of_class[class as usize];
                (whole(weight) << shift, word)
            });
            if self.is_scattered {
                let plane = self.amounts[output * stride..].iter_mut().zip(&mut targets[output * stride..]);
                plane.zip(rows).for_each(|((amount, target), row)| (*amount, *target) = row);
            } else if output == 0 {
                let one = self.count.mask & 1;
                self.amounts.iter_mut().zip(rows).for_each(|(amount, row)| *amount = one + row.0);
            } else {
                self.amounts.iter_mut().zip(rows).for_each(|(amount, row)| *amount += row.0);
            }
        }
        if self.planes > ledger.n_outputs {
            self.amounts[ledger.n_outputs * stride..][..stride].fill(1);
            targets[ledger.n_outputs * stride..].fill(0);
        }
    }

    /// Packs the spreads of the packed rows, unless that is done.
    #[inline(always)]
    pub fn pack_spreads<S: Simd>(&mut self, simd: S, ledger: &NodeSums) {
        if !std::mem::replace(&mut self.has_spreads, true) {
            let (first, stride) = (self.rows.start / 8, self.stride());
            let packed = scratch(&mut self.spreads, stride).as_chunks_mut::<8>().0;
            ledger.spreads(
                simd,
                first..first + packed.len(),
                #[inline(always)]
                |index, spreads| packed[index - first] = (spreads + 2).to_array(),
            );
        }
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        (self.rows.end - self.rows.start).div_ceil(8) * 8
    }

    #[inline(always)]
    pub fn spreads(&self, rows: Range<usize>) -> &[u64] {
        &self.spreads[rows.start - self.rows.start..rows.end - self.rows.start]
    }

    /// What each of these rows adds in one plane, and to which word if not to the plane's own.
    #[inline(always)]
    pub fn plane(&self, plane: usize, rows: Range<usize>) -> (&[u64], Option<&[u32]>) {
        let (start, len) = (plane * self.stride() + rows.start - self.rows.start, rows.end - rows.start);
        (&self.amounts[start..][..len], self.is_scattered.then(|| &self.targets[start..][..len]))
    }

    /// All that each packed row adds to one word.
    #[inline(always)]
    pub fn word<'a, S: Simd>(&'a self, simd: S, word: usize, buffer: &'a mut Vec<u64>) -> &'a [u64] {
        if !self.is_scattered {
            return self.plane(word, self.rows.clone()).0;
        }
        let (stride, zero) = (self.stride(), u64x8::splat(simd, 0));
        let sums = scratch(buffer, stride);
        for (index, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let mut sum = zero;
            for plane in 0..self.planes {
                let start = plane * stride + 8 * index;
                let is_here =
                    widen(u32x8::from_slice(simd, &self.targets[start..][..8])).simd_eq(word as u64);
                sum += is_here.select(u64x8::from_slice(simd, &self.amounts[start..][..8]), zero);
            }
            *sums = sum.to_array();
        }
        &sums[..self.rows.end - self.rows.start]
    }

    /// Whether there are two channels in one word, which is most nodes, and has its own faster code.
    #[inline(always)]
    pub fn is_pair(&self) -> bool {
        self.words == 1 && self.channels.len() == 2
    }

    /// The sums in one row of a table, less those in another.
    #[inline(always)]
    pub fn sums<'a, S: Simd, const PAIR: bool>(
        &'a self,
        simd: S,
        words: &'a [Words],
        less: Option<&'a [Words]>,
    ) -> Unpacked<'a, S, PAIR> {
        let slots = if PAIR { &self.channels[..2] } else { &self.channels[..] };
        Unpacked { simd, slots, words, less }
    }
}

/// Packed sums, as a formula reads them.
#[derive(Clone, Copy)]
pub(super) struct Unpacked<'a, S, const PAIR: bool> {
    simd: S,
    slots: &'a [Slot],
    words: &'a [Words],
    less: Option<&'a [Words]>,
}

impl<S: Simd, const PAIR: bool> Unpacked<'_, S, PAIR> {
    #[inline(always)]
    pub fn read(&self, slot: Slot) -> f64x8<S> {
        let index = if PAIR { 0 } else { slot.word as usize };
        let word = self.words[index].load(self.simd);
        slot.unpack(if let Some(less) = self.less { word - less[index].load(self.simd) } else { word })
    }
}

impl<S: Simd, const PAIR: bool> Sums<f64x8<S>> for Unpacked<'_, S, PAIR> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64x8<S> {
        self.read(self.slots[channel])
    }
}
