//! What a node predicts, and its impurity, from its rows' true weights and targets.

use crate::data::Outputs;
use crate::support::memory::GrowFallibly;
use crate::train::rows::Samples;
use crate::tree::{Criterion, Summary};

#[derive(Debug, Clone)]
pub(crate) struct Summariser {
    criterion: Criterion,
    n_outputs: usize,
    summary: Summary,
    class_weights: Vec<f64>,
    sorted: Vec<(f64, f64)>,
}

impl Summariser {
    pub fn new(criterion: Criterion, outputs: &Outputs) -> Self {
        let class_weights = vec![0.0; outputs.channels()];
        Self {
            criterion,
            n_outputs: outputs.count(),
            summary: Summary::default(),
            class_weights,
            sorted: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn summarise(&mut self, samples: Samples) -> &mut Summary {
        (self.summary.rows, self.summary.impurity) = (samples.len() as u32, 0.0);
        self.summary.weight = if samples.len() == 1 { samples.weights().sum() } else { samples.weight() };
        self.summary.values.clear();
        if self.criterion.is_for_classes() {
            let classes = samples.classes(0);
            match self.n_outputs == 1 && classes[1..].iter().all(|&class| class == classes[0]) {
                true => self.summary.values.push((classes[0], 1.0)),
                false => self.add_shares(samples),
            }
        } else {
            let numbers = samples.numbers(0);
            match self.n_outputs == 1 && numbers[1..].iter().all(|&number| number == numbers[0]) {
                true => self.summary.values.push((0, numbers[0])),
                false => (0..self.n_outputs).for_each(|output| self.add_number(samples, output)),
            }
        }
        &mut self.summary
    }

    /// The rows must not all be of one class, unless there are several outputs.
    fn add_shares(&mut self, samples: Samples) {
        let summary = &mut self.summary;
        if self.class_weights.len() == 2 && self.n_outputs == 1 && !samples.has_factors() {
            // Whole numbers add in any order, so no row waits for the last.
            let rows = samples.counts().iter().zip(samples.classes(0));
            let second = rows.map(|(&count, &class)| u64::from(count) * u64::from(class)).sum::<u64>() as f64;
            summary
                .values
                .extend([(0, (summary.weight - second) / summary.weight), (1, second / summary.weight)]);
        } else {
            for output in 0..self.n_outputs {
                for (&class, weight) in samples.classes(output).iter().zip(samples.weights()) {
                    if self.class_weights[class as usize] == 0.0 {
                        summary.values.push((class, 0.0));
                    }
                    self.class_weights[class as usize] += weight;
                }
            }
            summary.values.sort_unstable_by_key(|entry| entry.0);
            for (class, share) in &mut summary.values {
                *share = std::mem::take(&mut self.class_weights[*class as usize]) / summary.weight;
            }
        }
        summary.impurity = summary.class_impurity(self.criterion, self.n_outputs);
    }

    fn add_number(&mut self, samples: Samples, output: usize) {
        let total = self.summary.weight;
        let rows = || samples.numbers(output).iter().copied().zip(samples.weights());
        let value = if self.criterion == Criterion::AbsoluteError {
            self.sorted.clear();
            self.sorted.extend_fallibly(rows());
            median(&mut self.sorted, total)
        } else {
            // Summing differences keeps the digits that a large offset would cost.
            let origin = rows().fold(f64::INFINITY, |low, (y, _)| low.min(y));
            origin + rows().map(|(y, weight)| weight * (y - origin)).sum::<f64>() / total
        };
        let loss = rows().map(|(y, weight)| weight * self.criterion.loss(y, value)).sum::<f64>();
        self.summary.impurity += loss / total / self.n_outputs as f64;
        self.summary.values.push((output as u32, value));
    }
}

/// The weighted median of `(value, weight)` pairs: a midpoint where the weight divides evenly.
fn median(rows: &mut [(f64, f64)], total: f64) -> f64 {
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut below = 0.0;
    for pair in rows.windows(2) {
        below += pair[0].1;
        if 2.0 * below >= total * (1.0 - 1e-13) {
            return if 2.0 * below > total * (1.0 + 1e-13) {
                pair[0].0
            } else {
                pair[0].0.midpoint(pair[1].0)
            };
        }
    }
    rows[rows.len() - 1].0
}
