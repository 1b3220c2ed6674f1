//! A node's rows as amounts that add up exactly.
//!
//! With classes, there is a channel for each class in the node, and a row adds its weight to one for each
//! output. With numbers, the channels are the weight, each output's weighted sum, and last the *spread*
//! (a weighted square, or a deviance), which only bounds need.

use super::classes::ClassTerm;
use super::{Entropy, Gini, Responses, Sample, numbers};
use crate::real::{Real, to_integer};
use crate::{Criterion, Outputs};

/// The most whole counts in a node, over all outputs: squares of sums then stay exact.
const MOST_WEIGHT: f64 = (1u64 << 26) as f64;
/// Other weights are scaled to about this sum, and rounded.
const SCALED_WEIGHT: f64 = (1u64 << 50) as f64;

#[derive(Debug, Clone)]
pub(crate) struct Ledger {
    pub criterion: Criterion,
    pub n_outputs: usize,
    pub n_rows: usize,
    /// The node's weight in the ledger's units.
    pub weight: f64,
    /// Ledger units for each unit of the tree's weight.
    pub weight_scale: f64,
    /// Whether the rows' weights are their counts, unscaled.
    pub is_whole: bool,
    /// The node's sum in each channel but the spread.
    pub totals: Vec<f64>,
    /// The rows' weights, and then with numbers their amounts in each further channel.
    planes: Vec<f64>,
    /// The rows' channels, for one output after another.
    classes: Vec<u32>,
    /// The model's channel for each of the node's class channels.
    present: Vec<u32>,
    class_counts: Vec<u64>,
    class_tallies: Vec<[u64; 4]>,
    class_channels: Vec<u32>,
    /// The lowest number of each output.
    lowest: Vec<f64>,
    /// An amount `z` of the first output stands for `origin + z * step`. With classes, `step` scales terms.
    pub(super) origin: f64,
    pub(super) step: f64,
    /// A formula's value for the unsplit node.
    pub(super) baseline: f64,
    /// A gain times this is the fall in impurity times the tree's weight.
    pub gain_unit: f64,
    /// More than rounding can move a gain or a bound.
    pub tolerance: f64,
    /// No sum of spreads exceeds this.
    pub most_spread: f64,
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
            class_tallies: vec![[0; 4]; classes],
            class_channels: vec![0; classes],
            lowest: vec![0.0; outputs.count()],
            origin: 0.0,
            step: 0.0,
            baseline: 0.0,
            gain_unit: 0.0,
            tolerance: 0.0,
            most_spread: 0.0,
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

    /// Takes the node's weight from its total count. Unless `is_whole` then, also sets the rows' weights.
    #[inline(always)]
    fn weigh(&mut self, samples: &[Sample], responses: Responses, count: u64) {
        (self.weight, self.weight_scale) = (count as i64 as f64, 1.0);
        self.is_whole = responses.factors.is_none() && self.weight * self.n_outputs as f64 <= MOST_WEIGHT;
        if !self.is_whole {
            self.scale_weights(samples, responses);
        }
    }

    fn scale_weights(&mut self, samples: &[Sample], responses: Responses) {
        let weights = &mut self.planes[..samples.len()];
        weights.iter_mut().zip(samples).for_each(|(weight, sample)| *weight = responses.weight(sample));
        self.weight_scale = SCALED_WEIGHT / self.n_outputs as f64 / weights.iter().sum::<f64>();
        weights.iter_mut().for_each(|weight| *weight = (*weight * self.weight_scale).whole().larger(1.0));
        self.weight = weights.iter().sum();
    }

    #[inline(always)]
    fn open_classes(&mut self, samples: &[Sample], responses: Responses) -> bool {
        let (counts, present, mut found) = (&mut self.class_counts[..], &mut self.present[..], 0);
        for output in 0..self.n_outputs {
            if samples.len() > 16 * counts.len() && self.n_outputs == 1 {
                // Four tallies in turn, or each row would wait for the last one of its class.
                let (fours, rest) = samples.as_chunks::<4>();
                let tallies = &mut self.class_tallies[..];
                for four in fours {
                    (0..4).for_each(|turn| {
                        tallies[responses.class(&four[turn], 0)][turn] += u64::from(four[turn].count)
                    });
                }
                rest.iter()
                    .for_each(|sample| tallies[responses.class(sample, 0)][0] += u64::from(sample.count));
                for (class, (count, tallies)) in (0..).zip(counts.iter_mut().zip(tallies)) {
                    (*count, present[found]) = (std::mem::take(tallies).iter().sum(), class);
                    found += usize::from(*count > 0);
                }
                break;
            }
            for sample in samples {
                let class = responses.class(sample, output);
                present[found] = class as u32;
                found += usize::from(counts[class] == 0);
                counts[class] += u64::from(sample.count);
            }
        }
        let mut total = 0;
        self.totals.clear();
        for (channel, &class) in (0..).zip(&present[..found]) {
            let count = std::mem::take(&mut counts[class as usize]);
            self.class_channels[class as usize] = channel;
            self.totals.push(count as i64 as f64);
            total += count;
        }
        if found == self.n_outputs {
            return false;
        }
        if self.classes.len() < self.n_outputs * samples.len() {
            self.classes.resize(self.n_outputs * samples.len(), 0);
        }
        let channels = &self.class_channels[..];
        for ((class, weight), sample) in self.classes.iter_mut().zip(&mut self.planes).zip(samples) {
            (*class, *weight) = (channels[responses.class(sample, 0)], sample.count.into());
        }
        for output in 1..self.n_outputs {
            let classes = self.classes[output * samples.len()..].iter_mut().zip(samples);
            classes.for_each(|(class, sample)| *class = channels[responses.class(sample, output)]);
        }
        self.weigh(
            samples,
            responses,
            if self.n_outputs == 1 { total } else { total / self.n_outputs as u64 },
        );
        if !self.is_whole {
            self.totals.fill(0.0);
            for classes in self.classes.chunks(self.n_rows).take(self.n_outputs) {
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
        let (mut widest, mut highest, mut count) = (0.0, 0.0, 0);
        for (output, lowest) in self.lowest.iter_mut().enumerate() {
            let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
            count = 0;
            for sample in samples {
                let y = responses.number(sample, output);
                (low, high, count) = (low.smaller(y), high.larger(y), count + u64::from(sample.count));
            }
            (*lowest, widest, highest) = (low, widest.larger(high - low), highest.larger(high));
        }
        if widest < 1e-280 {
            return false;
        }
        self.weigh(samples, responses, count);
        // Measuring from the lowest target makes splits blind to the targets' offset.
        let is_poisson = self.criterion == Criterion::Poisson;
        let extent = if is_poisson { highest } else { widest };
        let reach = if self.is_whole { numbers::reach(self.weight) } else { 1.0 };
        let (scale, is_whole) = (reach / extent, self.is_whole);
        self.totals.clear();
        self.totals.push(self.weight);
        let (weights, rest) = self.planes.split_at_mut(samples.len());
        for output in 0..self.n_outputs {
            let (origin, mut total) = (if is_poisson { 0.0 } else { self.lowest[output] }, 0);
            for ((amount, weight), sample) in
                rest[output * samples.len()..].iter_mut().zip(&mut *weights).zip(samples)
            {
                let z = (responses.number(sample, output) - origin) * scale;
                // A whole weight must count exactly as that many copies of the row would.
                if is_whole {
                    *weight = sample.count.into();
                    *amount = *weight * z.whole();
                } else {
                    *amount = (*weight * z).whole();
                }
                if is_poisson && z > 0.0 {
                    *amount = amount.larger(1.0);
                }
                total += to_integer(*amount);
            }
            self.totals.push(total as i64 as f64);
        }
        (self.origin, self.step) = (if is_poisson { 0.0 } else { self.lowest[0] }, extent / reach);
        let is_squared = self.criterion == Criterion::SquaredError;
        self.gain_unit = if is_squared { self.step * self.step } else { self.step };
        self.baseline = 1.0 / self.weight;
        self.most_spread =
            self.weight * self.n_outputs as f64 * reach * if is_squared { reach } else { 64.0 };
        self.tolerance = 1e-13 * self.most_spread;
        true
    }

    /// Fills in the spread channel, if there is one. Returns the node's impurity, in the units of a gain.
    #[inline(always)]
    pub fn add_spread(&mut self) -> f64 {
        match self.criterion {
            Criterion::Gini => return self.weight * self.n_outputs as f64 * self.step - self.baseline,
            Criterion::Entropy | Criterion::GainRatio => return -self.baseline,
            _ => {}
        }
        let (planes, spreads) = self.planes.split_at_mut(self.totals.len() * self.n_rows);
        let (spreads, weights) = (&mut spreads[..self.n_rows], &planes[..self.n_rows]);
        let mut of_means = 0.0;
        spreads.fill(0.0);
        for (channel, &total) in (1..).zip(&self.totals[1..]) {
            let rows = spreads.iter_mut().zip(&planes[channel * self.n_rows..]).zip(weights);
            let mean = total / self.weight;
            if self.criterion != Criterion::Poisson {
                for ((spread, amount), weight) in rows {
                    *spread += amount * amount / weight;
                }
                of_means += total * mean;
            } else if total > 0.0 {
                for ((spread, &amount), &weight) in rows {
                    *spread += numbers::likelihood(amount, weight, mean) - amount + weight * mean;
                }
            }
        }
        // Whole numbers add in any order, so the compiler may vectorise this sum.
        let scale = self.spread_scale();
        let total: u64 =
            self.plane(self.totals.len()).iter().map(|spread| to_integer((spread * scale).larger(0.0))).sum();
        total as f64 / scale - of_means
    }

    /// The gain of giving each of some groups of rows its own leaf, if that follows from `squares`: the sum of
    /// each group's first number or first class, squared and divided by the group's weight.
    #[inline]
    pub fn gain_of_groups(&self, squares: f64) -> Option<f64> {
        match (self.criterion, self.totals.as_slice()) {
            (Criterion::Gini, [first, _]) => {
                Some(2.0 * self.step * (squares * (1.0 + 1e-9) - first * first / self.weight))
            }
            (Criterion::SquaredError, [weight, sum]) => Some(squares * (1.0 + 1e-9) - sum * sum / weight),
            _ => None,
        }
    }

    /// About what the best subset of this many levels gains if they have nothing to do with the targets.
    ///
    /// Among `n` rows, `k` such levels explain `(k - 1) / (n - 1)` of the impurity. With many classes a split
    /// takes only one direction of `d`, but the best one, for which `k - 1` becomes `(√(k - 1) + √(d - 1))²`.
    pub fn chance_gain(&self, levels: usize, impurity: f64) -> f64 {
        let outputs = self.n_outputs as f64;
        let (one_direction, directions) = match self.criterion {
            Criterion::Gini => {
                let commonest = self.totals.iter().fold(0.0, |most, &total| total.larger(most));
                let most = impurity.smaller(commonest * outputs * self.step);
                (most, impurity / most)
            }
            Criterion::Entropy | Criterion::GainRatio => {
                (self.weight * outputs / self.gain_unit, self.totals.len() as f64 / outputs - 1.0)
            }
            _ => (impurity, 1.0),
        };
        let freedom = ((levels - 1) as f64).sqrt() + (directions - 1.0).larger(0.0).sqrt();
        (one_direction * (freedom * freedom / (self.n_rows - 1) as f64).smaller(1.0)).smaller(impurity)
    }

    /// Makes spreads as large as lets their sum stay exact.
    #[inline(always)]
    pub fn spread_scale(&self) -> f64 {
        SCALED_WEIGHT / self.most_spread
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
    pub(super) fn means(&self, weight: f64, left: &[f64]) -> [f64; 2] {
        let channel = if self.has_classes() { self.class_channels[1] as usize } else { 1 };
        let means = [left[channel] / weight, (self.totals[channel] - left[channel]) / (self.weight - weight)];
        if self.has_classes() { means } else { means.map(|z| self.origin + z * self.step) }
    }
}
