//! Opens a node whose targets are classes: gives a channel to each class that occurs, and sums its weight.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x8};

use super::classes::{ClassTerm, Entropy, Gini};
use super::node_sums::NodeSums;
use crate::support::cpu::kernel;
use crate::support::lanes::each;
use crate::support::real::{to_integer, widen};
use crate::train::rows::Samples;
use crate::tree::Criterion;

/// Rows add to this many tallies of their class in turn, or each addition would wait for the one before. More
/// tallies would take longer to add up at the end, which is also why a node with few rows to a class uses just one.
const TURNS: usize = 4;

impl NodeSums {
    #[inline(always)]
    pub(super) fn open_classes<S: Simd>(&mut self, simd: S, samples: Samples) -> bool {
        self.totals.clear();
        let total_count = if self.class_counts.len() == 2 && self.n_outputs == 1 {
            let (both, second) = count_two_classes(simd, samples);
            if second == 0.0 || second == both {
                return false;
            }
            self.totals.extend([both - second, second]);
            self.class_of_channel[..2].copy_from_slice(&[0, 1]);
            self.channel_of_class[..2].copy_from_slice(&[0, 1]);
            both
        } else {
            self.count_classes(samples)
        };
        let has_one_class_in_each_output = self.totals.len() == self.n_outputs;
        if has_one_class_in_each_output {
            return false;
        }
        self.open_weights(simd, samples, total_count);
        if !self.weights_are_counts {
            kernel!(simd, self.total_scaled_weights(simd, samples));
        }
        if self.criterion == Criterion::Gini {
            Gini::prepare(self)
        } else {
            Entropy::prepare(self)
        }
        true
    }

    /// Gives a channel to each class that occurs, with its count as the total. Returns the node's count.
    #[inline(never)]
    fn count_classes(&mut self, samples: Samples) -> f64 {
        let class_counts = &mut self.class_counts[..];
        let class_of_channel = &mut self.class_of_channel[..];
        // In both loops every class is written as the next channel's, and kept only if it qualifies. A branch on
        // that could not be predicted.
        let mut n_channels = 0;
        if samples.len() > TURNS * class_counts.len() {
            let tallies = &mut self.class_tallies[..];
            for output in 0..self.n_outputs {
                let (class_rounds, last_classes) = samples.classes(output).as_chunks::<TURNS>();
                let (count_rounds, last_counts) = samples.counts().as_chunks::<TURNS>();
                for (classes, counts) in class_rounds.iter().zip(count_rounds) {
                    (0..TURNS)
                        .for_each(|turn| tallies[classes[turn] as usize][turn] += u64::from(counts[turn]));
                }
                for (&class, &count) in last_classes.iter().zip(last_counts) {
                    tallies[class as usize][0] += u64::from(count);
                }
            }
            for (class, (class_count, tallies)) in (0..).zip(class_counts.iter_mut().zip(tallies)) {
                *class_count = std::mem::take(tallies).iter().sum();
                class_of_channel[n_channels] = class;
                n_channels += usize::from(*class_count > 0);
            }
        } else {
            for output in 0..self.n_outputs {
                for (&class, &count) in samples.classes(output).iter().zip(samples.counts()) {
                    class_of_channel[n_channels] = class;
                    n_channels += usize::from(class_counts[class as usize] == 0);
                    class_counts[class as usize] += u64::from(count);
                }
            }
        }

        let channel_of_class = &mut self.channel_of_class[..];
        let mut total = 0;
        self.totals.extend(class_of_channel[..n_channels].iter().enumerate().map(|(channel, &class)| {
            let count = std::mem::take(&mut class_counts[class as usize]);
            channel_of_class[class as usize] = channel as u32;
            total += count;
            // Before AVX-512, only a signed integer converts in one instruction.
            count as i64 as f64
        }));
        // The test spares the usual case a slow division.
        let total_count = if self.n_outputs == 1 { total } else { total / self.n_outputs as u64 };
        total_count as i64 as f64
    }

    /// Replaces each channel's total by the sum of its rows' scaled weights.
    #[inline(always)]
    fn total_scaled_weights<S: Simd>(&mut self, simd: S, samples: Samples) {
        if let [first, second] = &mut self.totals[..] {
            let zero = f64x8::splat(simd, 0.0);
            let mut sum = zero;
            for (classes, weights) in samples.padded().classes(0).as_chunks().0.iter().zip(&self.planes) {
                let classes = widen(u32x8::load_array_ref(simd, classes));
                let is_first = classes.simd_eq(u64::from(self.class_of_channel[0]));
                sum += is_first.select(f64x8::load_array_ref(simd, weights), zero);
            }
            *first = sum.reduce_sum();
            *second = self.weight - *first;
            return;
        }
        for output in 0..self.n_outputs {
            let rows = samples.classes(output).iter().zip(self.planes.as_flattened());
            for (position, (&class, &weight)) in rows.enumerate() {
                self.class_tallies[class as usize][position % TURNS] += to_integer(weight);
            }
        }
        for (total, &class) in self.totals.iter_mut().zip(&self.class_of_channel) {
            let tallies = std::mem::take(&mut self.class_tallies[class as usize]);
            *total = tallies.iter().sum::<u64>() as i64 as f64;
        }
    }
}

/// For one output of two classes: the count of all the rows, and that of class 1.
///
/// `Summariser::add_class_shares` makes the second sum too. It runs outside the code that is compiled for each CPU,
/// and mostly on leaves of a few rows, where entering that code would cost more than the sum.
#[inline(always)]
fn count_two_classes<S: Simd>(simd: S, samples: Samples) -> (f64, f64) {
    let padded = samples.padded();
    let mut both = u64x8::splat(simd, 0);
    let mut second = u64x8::splat(simd, 0);
    let mut positions = u32x8::load_array(simd, each(|lane| lane as u32));
    for (counts, classes) in padded.counts().as_chunks().0.iter().zip(padded.classes(0).as_chunks().0) {
        let is_row = positions.simd_lt(samples.len() as u32);
        let counts = is_row.select(u32x8::load_array_ref(simd, counts), u32x8::splat(simd, 0));
        both += widen(counts);
        second += widen(counts * u32x8::load_array_ref(simd, classes));
        positions += 8;
    }
    (both.reduce_sum() as i64 as f64, second.reduce_sum() as i64 as f64)
}
