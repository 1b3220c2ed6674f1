//! A node's rows as amounts that add up exactly.
//!
//! With classes, there is a channel for each class in the node, and a row adds its weight to one for each
//! output. With numbers, the channels are the weight, each output's weighted sum, and last the *spread*,
//! which only bounds need.

use super::classes::ClassTerm;
use super::{Entropy, Gini, Responses, Sample, numbers};
use crate::lanes::{Lanes, larger, smaller, whole};
use crate::{Criterion, Outputs};

/// The most weight in a node, over all outputs: squares of sums then stay exact.
const MOST_WEIGHT: f64 = (1u64 << 26) as f64;
/// Fractional weights are multiples of one over this.
const WEIGHT_GRID: f64 = (1u64 << 24) as f64;

#[derive(Debug, Clone)]
pub(crate) struct Ledger {
    pub criterion: Criterion,
    pub n_outputs: usize,
    pub n_rows: usize,
    /// The node's weight in the ledger's units.
    pub weight: f64,
    /// Ledger units for each unit of the tree's weight.
    pub weight_scale: f64,
    /// Whether each row's weight is a whole number.
    pub(super) is_whole: bool,
    /// The node's sum in each channel but the spread.
    pub totals: Vec<f64>,
    /// The rows' weights, and then with numbers their amounts in each further channel.
    planes: Vec<f64>,
    /// The rows' channels, for one output after another.
    classes: Vec<u32>,
    /// The model's channel for each of the node's class channels.
    present: Vec<u32>,
    class_counts: Vec<u32>,
    class_channels: Vec<u32>,
    /// The lowest and highest number of each output.
    ranges: Vec<(f64, f64)>,
    /// An amount `z` of the first output stands for `origin + z * step`.
    pub(super) origin: f64,
    pub(super) step: f64,
    /// A formula's value for the unsplit node.
    pub(super) baseline: f64,
    /// A gain times this is the fall in impurity times the tree's weight.
    pub gain_unit: f64,
    /// More than rounding can move a gain or a bound.
    pub tolerance: f64,
}

impl Ledger {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        let classes = if criterion.is_for_classes() { outputs.channels() } else { 0 };
        Self {
            criterion,
            n_outputs: outputs.count(),
            n_rows: 0,
            weight: 0.0,
            weight_scale: 1.0,
            is_whole: true,
            totals: Vec::new(),
            planes: Vec::new(),
            classes: Vec::new(),
            present: vec![0; classes + 1],
            class_counts: vec![0; classes],
            class_channels: vec![0; classes],
            ranges: vec![(0.0, 0.0); outputs.count()],
            origin: 0.0,
            step: 0.0,
            baseline: 0.0,
            gain_unit: 0.0,
            tolerance: 0.0,
        }
    }

    /// Takes up a node. Returns `false`, leaving the ledger unusable, if its targets are all alike.
    #[inline(always)]
    pub fn open(&mut self, samples: &[Sample], responses: Responses) -> bool {
        self.n_rows = samples.len();
        let planes = if self.criterion.is_for_classes() { 1 } else { self.n_outputs + 2 };
        if self.planes.len() < planes * self.n_rows {
            self.planes.resize(planes * self.n_rows, 0.0);
        }
        if self.criterion.is_for_classes() {
            self.open_classes(samples, responses)
        } else {
            self.open_numbers(samples, responses)
        }
    }

    #[inline(always)]
    fn weigh(&mut self, samples: &[Sample], responses: Responses) {
        let (weights, mut count) = (&mut self.planes[..samples.len()], 0);
        for (weight, sample) in weights.iter_mut().zip(samples) {
            *weight = sample.count.into();
            count += i64::from(sample.count);
        }
        (self.weight, self.weight_scale) = (count as f64, 1.0);
        self.is_whole = responses.factors.is_none() && self.weight * self.n_outputs as f64 <= MOST_WEIGHT;
        if !self.is_whole {
            weights.iter_mut().zip(samples).for_each(|(weight, sample)| *weight = responses.weight(sample));
            self.weight_scale = MOST_WEIGHT / self.n_outputs as f64 / weights.iter().sum::<f64>();
            let scale = self.weight_scale * WEIGHT_GRID;
            weights.iter_mut().for_each(|weight| *weight = larger(whole(*weight * scale), 1.0) / WEIGHT_GRID);
            self.weight = weights.iter().sum();
        }
    }

    #[inline(always)]
    fn open_classes(&mut self, samples: &[Sample], responses: Responses) -> bool {
        let (counts, present, mut found) = (&mut self.class_counts[..], &mut self.present[..], 0);
        for output in 0..self.n_outputs {
            for sample in samples {
                let class = responses.class(sample, output);
                present[found] = class as u32;
                found += usize::from(counts[class] == 0);
                counts[class] = counts[class].saturating_add(sample.count);
            }
        }
        self.totals.clear();
        for (channel, &class) in present[..found].iter().enumerate() {
            self.class_channels[class as usize] = channel as u32;
            self.totals.push(std::mem::take(&mut counts[class as usize]).into());
        }
        if found == self.n_outputs {
            return false;
        }
        self.weigh(samples, responses);
        self.classes.clear();
        for output in 0..self.n_outputs {
            self.classes
                .extend(samples.iter().map(|sample| self.class_channels[responses.class(sample, output)]));
        }
        if !self.is_whole {
            self.totals.fill(0.0);
            for classes in self.classes.chunks(self.n_rows) {
                classes
                    .iter()
                    .zip(&self.planes)
                    .for_each(|(&class, weight)| self.totals[class as usize] += weight);
            }
        }
        if self.criterion == Criterion::Gini {
            Gini::prepare(self)
        } else {
            Entropy::prepare(self)
        }
        true
    }

    #[inline(always)]
    fn open_numbers(&mut self, samples: &[Sample], responses: Responses) -> bool {
        let (mut widest, mut highest) = (0.0, 0.0);
        for (output, range) in self.ranges.iter_mut().enumerate() {
            *range = samples.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), sample| {
                let y = responses.number(sample, output);
                (smaller(low, y), larger(high, y))
            });
            (widest, highest) = (larger(widest, range.1 - range.0), larger(highest, range.1));
        }
        if widest < 1e-280 {
            return false;
        }
        self.weigh(samples, responses);
        let is_centred = self.criterion != Criterion::Poisson;
        let (reach, extent) = (numbers::reach(self.weight), if is_centred { widest } else { highest });
        let (scale, is_whole) = (reach / extent, self.is_whole);
        self.step = extent / reach;
        self.totals.clear();
        self.totals.push(self.weight);
        let (weights, rest) = self.planes.split_at_mut(samples.len());
        for (output, &(low, _)) in self.ranges.iter().enumerate() {
            // Measuring from the lowest target makes splits blind to the targets' offset.
            let (origin, mut total) = (if is_centred { low } else { 0.0 }, 0.0);
            let amounts = &mut rest[output * samples.len()..][..samples.len()];
            for ((amount, &weight), sample) in amounts.iter_mut().zip(&*weights).zip(samples) {
                let z = (responses.number(sample, output) - origin) * scale;
                // A whole weight must count exactly as that many copies of the row would.
                *amount = if is_whole { weight * whole(z) } else { whole(weight * z) };
                if !is_centred && z > 0.0 {
                    *amount = larger(*amount, 1.0);
                }
                total += *amount;
            }
            self.totals.push(total);
        }
        self.origin = if is_centred { self.ranges[0].0 } else { 0.0 };
        numbers::prepare(self, reach);
        true
    }

    /// Fills in the spread channel, if there is one. Returns the node's impurity, in the units of a gain.
    #[inline(always)]
    pub fn add_spread(&mut self) -> f64 {
        match self.criterion {
            Criterion::Gini => return self.weight * self.n_outputs as f64 - self.baseline,
            Criterion::Entropy | Criterion::GainRatio => return -self.baseline,
            _ => {}
        }
        let (planes, spreads) = self.planes.split_at_mut(self.totals.len() * self.n_rows);
        let (spreads, weights) = (&mut spreads[..self.n_rows], &planes[..self.n_rows]);
        let mut of_means = 0.0;
        spreads.fill(0.0);
        for (amounts, &total) in planes.chunks(self.n_rows).zip(&self.totals).skip(1) {
            let (rows, mean) = (spreads.iter_mut().zip(amounts).zip(weights), total / self.weight);
            if self.criterion != Criterion::Poisson {
                rows.for_each(|((spread, amount), weight)| *spread += amount * amount / weight);
                of_means += total * mean;
            } else if total > 0.0 {
                rows.for_each(|((spread, &z), &w)| {
                    *spread += numbers::likelihood(Lanes([z]), Lanes([w]), mean).0[0]
                });
            }
        }
        let (chunks, rest) = spreads.as_chunks::<8>();
        let sums = chunks.iter().fold(Lanes::ZERO, |sums, &chunk| sums + Lanes(chunk));
        sums.0.iter().chain(rest).sum::<f64>() - of_means
    }

    #[inline(always)]
    pub fn has_classes(&self) -> bool {
        self.criterion.is_for_classes()
    }

    /// The rows' amounts in one of the channels of numbers. Channel 0 is the weight, also with classes.
    #[inline(always)]
    pub fn plane(&self, channel: usize) -> &[f64] {
        &self.planes[channel * self.n_rows..][..self.n_rows]
    }

    /// The channel of each row's class.
    #[inline(always)]
    pub fn classes(&self, output: usize) -> &[u32] {
        &self.classes[output * self.n_rows..][..self.n_rows]
    }

    /// Gives `add` each channel but the spread that a row adds to, with the amount.
    #[inline(always)]
    pub fn deposit(&self, row: usize, mut add: impl FnMut(usize, f64)) {
        if self.has_classes() {
            (0..self.n_outputs)
                .for_each(|output| add(self.classes[output * self.n_rows + row] as usize, self.planes[row]));
        } else {
            (0..=self.n_outputs).for_each(|channel| add(channel, self.planes[channel * self.n_rows + row]));
        }
    }

    /// What the two sides would predict, given the left's weight and sums: the first output, or class 1's share.
    pub(super) fn means(&self, weight: f64, left: &[Lanes<1>]) -> [f64; 2] {
        let channel = if self.has_classes() { self.class_channels[1] as usize } else { 1 };
        let means = [
            left[channel].0[0] / weight,
            (self.totals[channel] - left[channel].0[0]) / (self.weight - weight),
        ];
        if self.has_classes() { means } else { means.map(|z| self.origin + z * self.step) }
    }
}
