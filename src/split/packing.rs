//! Packs a ledger's channels into as few 64-bit words as hold their totals, so that one addition sums several.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::{LANES, room};
use crate::criterion::{Ledger, Sums};
use crate::real::{Real, to_integer, to_real};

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
    /// How many words the channels and the count take; zero until the node is packed.
    pub words: usize,
    pub channels: Vec<Slot>,
    /// The number of rows. Its mask is zero if they are not counted.
    pub count: Slot,
    n_rows: usize,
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
        (self.words, self.has_spreads) = (0, false);
    }

    /// Lays out the ledger's node, and perhaps a count of its rows.
    #[inline(always)]
    pub fn pack(&mut self, ledger: &Ledger, counts_rows: bool) {
        let (n_rows, mut word, mut shift) = (ledger.n_rows, 0, 0);
        let mut slot = |total: u64| {
            let bits = 64 - total.leading_zeros();
            if shift + bits.max(1) > 64 {
                (word, shift) = (word + 1, 0);
            }
            shift += bits;
            Slot { word, shift: shift - bits, mask: (1 << bits) - 1 }
        };
        self.count = slot(if counts_rows { n_rows as u64 } else { 0 });
        self.channels.clear();
        for &total in &ledger.totals {
            self.channels.push(slot(to_integer(total)));
        }
        (self.words, self.planes, self.n_rows) = (word as usize + 1, word as usize + 1, n_rows);
        self.is_scattered = ledger.has_classes() && self.words > 1;
        let (slots, weights, one) = (&self.channels[..], ledger.plane(0), u64::from(counts_rows));
        if self.is_scattered {
            let planes = ledger.n_outputs + usize::from(counts_rows);
            let (amounts, targets) =
                (room(&mut self.amounts, planes * n_rows), room(&mut self.targets, planes * n_rows));
            for output in 0..ledger.n_outputs {
                let rows = amounts[output * n_rows..].iter_mut().zip(&mut targets[output * n_rows..]);
                for (((amount, target), &class), &weight) in rows.zip(ledger.classes(output)).zip(weights) {
                    (*amount, *target) =
                        (to_integer(weight) << slots[class as usize].shift, slots[class as usize].word);
                }
            }
            amounts[ledger.n_outputs * n_rows..].fill(1);
            targets[ledger.n_outputs * n_rows..].fill(0);
            self.planes = planes;
        } else if ledger.has_classes() {
            let amounts = room(&mut self.amounts, n_rows);
            // With two classes a choice stands in for the look-up, and the loop runs in vectors.
            if let [first, second] = slots {
                for ((amount, &class), &weight) in amounts.iter_mut().zip(ledger.classes(0)).zip(weights) {
                    *amount =
                        one + (to_integer(weight) << if class == 0 { first.shift } else { second.shift });
                }
                return;
            }
            amounts.fill(one);
            for output in 0..ledger.n_outputs {
                for ((amount, &class), &weight) in amounts.iter_mut().zip(ledger.classes(output)).zip(weights)
                {
                    *amount += to_integer(weight) << slots[class as usize].shift;
                }
            }
        } else if let ([weight, sum], 1) = (slots, self.words) {
            for ((amount, &w), &s) in
                room(&mut self.amounts, n_rows).iter_mut().zip(weights).zip(ledger.plane(1))
            {
                *amount = one + (to_integer(w) << weight.shift) + (to_integer(s) << sum.shift);
            }
        } else {
            let amounts = room(&mut self.amounts, self.words * n_rows);
            amounts[..n_rows].fill(one);
            amounts[n_rows..].fill(0);
            for (channel, slot) in slots.iter().enumerate() {
                for (amount, &value) in
                    amounts[slot.word as usize * n_rows..].iter_mut().zip(ledger.plane(channel))
                {
                    *amount += to_integer(value) << slot.shift;
                }
            }
        }
    }

    /// Packs the ledger's spreads, unless that is done.
    #[inline(always)]
    pub fn pack_spreads(&mut self, ledger: &Ledger) {
        if !std::mem::replace(&mut self.has_spreads, true) {
            let scale = ledger.spread_scale();
            for (packed, spread) in
                room(&mut self.spreads, self.n_rows).iter_mut().zip(ledger.plane(ledger.totals.len()))
            {
                *packed = to_integer((spread * scale).larger(0.0)) + 2;
            }
        }
    }

    pub fn spreads(&self) -> &[u64] {
        &self.spreads[..self.n_rows]
    }

    /// What each row adds in one plane, and to which word if not to the plane's own.
    #[inline(always)]
    pub fn plane(&self, plane: usize) -> (&[u64], Option<&[u32]>) {
        let rows = plane * self.n_rows..(plane + 1) * self.n_rows;
        (&self.amounts[rows.clone()], self.is_scattered.then(|| &self.targets[rows]))
    }

    /// All that each row adds to one word.
    #[inline(always)]
    pub fn word<'a>(&'a self, word: usize, buffer: &'a mut Vec<u64>) -> &'a [u64] {
        if !self.is_scattered {
            return self.plane(word).0;
        }
        let sums = room(buffer, self.n_rows);
        for plane in 0..self.planes {
            let (amounts, targets) = self.plane(plane);
            for ((sum, &amount), &target) in sums.iter_mut().zip(amounts).zip(targets.unwrap_or_default()) {
                *sum = if plane == 0 { 0 } else { *sum } + if target as usize == word { amount } else { 0 };
            }
        }
        sums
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
