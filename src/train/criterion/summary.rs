//! What a node predicts, and its impurity, from its rows' true weights and targets rather than from the grid.

use crate::data::Outputs;
use crate::support::memory::GrowFallibly;
use crate::train::rows::Samples;
use crate::tree::{Criterion, Summary};

/// The weight below a median counts as exactly half if it is within this share of it.
///
/// Integer weights sum exactly, and miss half by more than this unless their total exceeds 10^13. Other weights are
/// off by at most 2^-53 for each row, which this covers even in the worst case for 900 rows. Deciding wrongly is
/// harmless: the error is then flat between the two values, to within the same share.
const HALF_WEIGHT_MARGIN: f64 = 1e-13;

/// Makes the [`Summary`] of one node after another, reusing its buffers.
#[derive(Debug, Clone)]
pub(crate) struct Summariser {
    criterion: Criterion,
    n_outputs: usize,
    summary: Summary,
    /// By the model's channel. It is all zeros between nodes.
    class_weights: Vec<f64>,
    /// The `(target, weight)` pairs whose median is being found.
    sorted: Vec<(f64, f64)>,
}

impl Summariser {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        Self {
            criterion,
            n_outputs: outputs.count(),
            summary: Summary::default(),
            class_weights: vec![0.0; outputs.channels()],
            sorted: Vec::new(),
        }
    }

    /// The summary of some rows. Most leaves are pure, and many have one row, so those cases are inlined.
    #[inline(always)]
    pub fn summarise(&mut self, samples: Samples) -> &mut Summary {
        self.summary.rows = samples.len() as u32;
        self.summary.impurity = 0.0;
        self.summary.weight = if samples.len() == 1 { samples.weights().sum() } else { samples.weight() };
        self.summary.values.clear();
        if self.criterion.is_for_classes() {
            let classes = samples.classes(0);
            if self.n_outputs == 1 && classes[1..].iter().all(|&class| class == classes[0]) {
                self.summary.values.push((classes[0], 1.0));
            } else {
                self.add_class_shares(samples);
            }
        } else {
            let numbers = samples.numbers(0);
            if self.n_outputs == 1 && numbers[1..].iter().all(|&number| number == numbers[0]) {
                self.summary.values.push((0, numbers[0]));
            } else {
                (0..self.n_outputs).for_each(|output| self.add_number(samples, output));
            }
        }
        &mut self.summary
    }

    fn add_class_shares(&mut self, samples: Samples) {
        let summary = &mut self.summary;
        if self.class_weights.len() == 2 && self.n_outputs == 1 && !samples.has_factors() {
            // Integers add in any order, so the compiler can vectorise this. `count_two_classes` makes the same sum
            // with a CPU's own vectors, but entering that code would cost more than a leaf's few rows do.
            let rows = samples.counts().iter().zip(samples.classes(0));
            let second = rows.map(|(&count, &class)| u64::from(count) * u64::from(class)).sum::<u64>() as f64;
            let first = summary.weight - second;
            debug_assert!(first > 0.0 && second > 0.0, "a pure node takes the shorter path");
            summary.values.extend([(0, first / summary.weight), (1, second / summary.weight)]);
        } else {
            for output in 0..self.n_outputs {
                for (&class, weight) in samples.classes(output).iter().zip(samples.weights()) {
                    if self.class_weights[class as usize] == 0.0 {
                        summary.values.push((class, 0.0));
                    }
                    self.class_weights[class as usize] += weight;
                }
            }
            summary.values.sort_unstable_by_key(|&(class, _)| class);
            for (class, share) in &mut summary.values {
                *share = std::mem::take(&mut self.class_weights[*class as usize]) / summary.weight;
            }
        }
        summary.impurity = summary.class_impurity(self.criterion, self.n_outputs);
    }

    /// Adds one output's mean or median, and its share of the impurity.
    fn add_number(&mut self, samples: Samples, output: usize) {
        let total_weight = self.summary.weight;
        let rows = || samples.numbers(output).iter().copied().zip(samples.weights());
        let value = if self.criterion == Criterion::AbsoluteError {
            self.sorted.clear();
            self.sorted.extend_fallibly(rows());
            weighted_median(&mut self.sorted, total_weight)
        } else {
            // Summing differences keeps the digits that a large offset would cost.
            let lowest = rows().fold(f64::INFINITY, |lowest, (y, _)| lowest.min(y));
            lowest + rows().map(|(y, weight)| weight * (y - lowest)).sum::<f64>() / total_weight
        };
        let loss = rows().map(|(y, weight)| weight * self.criterion.loss(y, value)).sum::<f64>();
        self.summary.impurity += loss / total_weight / self.n_outputs as f64;
        self.summary.values.push((output as u32, value));
    }
}

/// The median of `(value, weight)` pairs. Where the weight divides evenly between two values, it is their midpoint.
fn weighted_median(rows: &mut [(f64, f64)], total_weight: f64) -> f64 {
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut weight_so_far = 0.0;
    for neighbours in rows.windows(2) {
        let (value, weight) = neighbours[0];
        let (next_value, _) = neighbours[1];
        weight_so_far += weight;
        if 2.0 * weight_so_far >= total_weight * (1.0 - HALF_WEIGHT_MARGIN) {
            let is_past_half = 2.0 * weight_so_far > total_weight * (1.0 + HALF_WEIGHT_MARGIN);
            return if is_past_half { value } else { value.midpoint(next_value) };
        }
    }
    rows[rows.len() - 1].0
}
