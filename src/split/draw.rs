//! Picks the features that a node searches: the first that vary in it, in an order given by its key alone.

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::Place;
use super::gather::{self, with_reader};
use crate::criterion::Sample;
use crate::data::{Layout, PackedRows};
use crate::lanes::each;
use crate::rng::derive;
use crate::{Column, Features};

/// Whole rows are compared, in vectors, for this many of a node's rows; single features after that.
const ROWS_COMPARED: usize = 32;
const STEP: usize = 16;

/// A random permutation of the numbers below a power of two, which can be read from either side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shuffle {
    /// An odd factor and a term for each round.
    rounds: [(u32, u32); 3],
    mask: u32,
    shift: u32,
}

impl Shuffle {
    #[inline(always)]
    pub fn new(key: u64, n_features: usize) -> Self {
        let bits = n_features.max(STEP).next_power_of_two().ilog2();
        let rounds = each(|round| {
            let bits = derive(!key, round as u64);
            (bits as u32 | 1, (bits >> 32) as u32)
        });
        Self { rounds, mask: (1 << bits) - 1, shift: bits.div_ceil(2) }
    }

    /// The number of places. Those that hold a number past the last feature are skipped.
    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.mask + 1
    }

    #[inline(always)]
    pub fn feature_at(&self, place: u32) -> u32 {
        self.rounds.iter().fold(place, |x, &(factor, term)| {
            let x = x.wrapping_mul(factor).wrapping_add(term) & self.mask;
            x ^ x >> self.shift
        })
    }

    /// The inverse of [`feature_at`](Self::feature_at).
    #[inline(always)]
    pub fn place_of(self) -> impl Fn(u32) -> u32 {
        // Each of Newton's steps doubles the correct low bits of the inverse.
        let invert = |factor: u32| {
            (0..4).fold(factor, |x, _| x.wrapping_mul(2u32.wrapping_sub(factor.wrapping_mul(x))))
        };
        let rounds = self.rounds.map(|(factor, term)| (invert(factor), term));
        move |feature| {
            let undo = |x: u32, &(inverse, term): &(u32, u32)| {
                (x ^ x >> self.shift).wrapping_sub(term).wrapping_mul(inverse)
            };
            rounds.iter().rev().fold(feature, |x, round| undo(x, round) & self.mask)
        }
    }
}

/// Of two features with equal gains, the one with the lower priority wins. No two have the same.
#[inline(always)]
pub(super) fn priority(key: u64, feature: u32) -> u32 {
    let x = (feature ^ key as u32).wrapping_mul(0x7FEB_352D);
    let x = (x ^ x >> 15).wrapping_add((key >> 32) as u32).wrapping_mul(0x846C_A68B);
    x ^ x >> 16
}

/// The draw for dense data. What it remembers affects speed alone.
#[derive(Debug, Clone)]
pub(super) struct Draw {
    /// A packed row, whose bits are set where the rows compared differ.
    differences: Vec<u8>,
    /// For each place of a shuffle's range: the byte, and the bits from it on, that hold that feature.
    fields: Vec<(u32, u32)>,
    /// The features found constant on the way down to the current node, and the same as flags.
    constants: Vec<u32>,
    is_constant: Vec<bool>,
    pub chosen: Vec<u32>,
}

impl Draw {
    pub fn new(features: &Features) -> Self {
        let Layout::Dense(rows) = &features.by_row else {
            return Self {
                differences: vec![],
                fields: vec![],
                constants: vec![],
                is_constant: vec![],
                chosen: vec![],
            };
        };
        let places = Shuffle::new(0, rows.fields.len()).len() as usize;
        let mut fields: Vec<_> =
            rows.fields.iter().map(|field| (field.byte, field.mask << field.shift)).collect();
        fields.resize(places, (0, 0));
        Self {
            differences: vec![0; rows.stride + PackedRows::PADDING],
            is_constant: fields.iter().map(|field| field.1 == 0).collect(),
            fields,
            constants: Vec::new(),
            chosen: vec![0; places + STEP],
        }
    }

    /// Chooses up to `wanted` features, and returns how many. Updates `place.known`.
    #[inline(always)]
    pub fn choose<S: Simd>(
        &mut self,
        simd: S,
        (columns, rows): (&[Column], &PackedRows),
        samples: &[Sample],
        place: &mut Place,
        wanted: usize,
    ) -> usize {
        while self.constants.len() > place.known {
            self.constants.pop().into_iter().for_each(|feature| self.is_constant[feature as usize] = false);
        }
        let (first, rest) = samples.split_at(samples.len().min(ROWS_COMPARED));
        let mut node = Node { columns, rows, samples, rest };
        self.compare(simd, rows, &samples[0], first);
        let mut count = 0;
        if wanted >= columns.len() {
            for feature in 0..columns.len() as u32 {
                self.chosen[count] = feature;
                count += self.test(simd, feature, &mut node, true);
            }
        } else {
            let (shuffle, mut start) = (Shuffle::new(place.key, columns.len()), 0);
            while start < shuffle.len() && count < wanted {
                for feature in each::<_, STEP>(|step| shuffle.feature_at(start + step as u32)) {
                    self.chosen[count] = feature;
                    count += self.test(simd, feature, &mut node, count < wanted);
                }
                start += STEP as u32;
            }
        }
        place.known = self.constants.len();
        count.min(wanted)
    }

    /// Finds the bits in which these samples' rows differ from the first's.
    #[inline(always)]
    fn compare<S: Simd>(&mut self, simd: S, rows: &PackedRows, first: &Sample, samples: &[Sample]) {
        let (view, stride) = (rows.view(), rows.stride);
        for (chunk, out) in
            self.differences.as_chunks_mut::<32>().0[..stride.div_ceil(32)].iter_mut().enumerate()
        {
            let first = u8x32::from_slice(simd, view.read::<32>(first.row, 32 * chunk));
            let mut differences = u8x32::splat(simd, 0);
            for sample in samples {
                differences |= u8x32::from_slice(simd, view.read::<32>(sample.row, 32 * chunk)) ^ first;
            }
            *out = differences.to_array();
        }
    }

    #[inline(always)]
    fn differs(&self, feature: usize) -> bool {
        let (byte, bits) = self.fields[feature];
        let window =
            self.differences[byte as usize..byte as usize + 4].try_into().expect("four bytes were taken");
        u32::from_le_bytes(window) & bits != 0
    }

    /// 1 if the feature varies in the node, and otherwise 0. Unless `is_needed`, it may miss that it does.
    #[inline(always)]
    fn test<S: Simd>(&mut self, simd: S, feature: u32, node: &mut Node, is_needed: bool) -> usize {
        let (index, mut varies) = (feature as usize, self.differs(feature as usize));
        if !node.rest.is_empty() && !(varies | self.is_constant[index] | !is_needed) {
            let Node { columns, rows, samples, rest } = *node;
            if rows.stride <= gather::SHORT_ROW {
                // One pass settles every feature at once.
                self.compare(simd, rows, &samples[0], samples);
                (node.rest, varies) = (&[], self.differs(index));
            } else {
                varies = with_reader!(&columns[index], rows, index, samples.len(), rank => {
                    let first = rank(samples[0].row as usize);
                    rest.iter().any(|sample| rank(sample.row as usize) != first)
                });
            }
            if !varies {
                self.constants.push(feature);
                self.is_constant[index] = true;
            }
        }
        varies.into()
    }
}

#[derive(Clone, Copy)]
struct Node<'a> {
    columns: &'a [Column],
    rows: &'a PackedRows,
    samples: &'a [Sample],
    /// The samples that have not been compared.
    rest: &'a [Sample],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_is_read_back_and_draws_each_feature_equally_often() {
        for (width, wanted) in [(3, 1), (14, 3), (17, 4), (54, 7), (300, 17)] {
            let (mut counts, trials) = (vec![0.0; width], 20_000);
            for trial in 0..trials {
                let shuffle = Shuffle::new(derive(7, trial), width);
                let place = trial as u32 % shuffle.len();
                assert_eq!(shuffle.place_of()(shuffle.feature_at(place)), place);
                let order = (0..shuffle.len()).map(|place| shuffle.feature_at(place) as usize);
                order
                    .filter(|&feature| feature < width)
                    .take(wanted)
                    .for_each(|feature| counts[feature] += 1.0);
            }
            let expected = trials as f64 * wanted as f64 / width as f64;
            assert!(
                counts.iter().all(|count| (count - expected).abs() < 4.5 * expected.sqrt()),
                "{counts:?}"
            );
        }
    }
}
