//! Turns a bag and the caller's weights into a tree's samples, so that the weights' scale never matters.

use crate::data::Targets;
use crate::forest::Bag;
use crate::support::memory::{CollectFallibly, copied, filled};
use crate::train::rows::{RowPartition, Samples};

/// Weights are taken for whole numbers if the lightest is at most this many units.
const MAX_UNITS: u32 = 64;
/// Above this total, whole numbers lose their advantage of exact squares.
const MAX_TOTAL: f64 = (1 << 26) as f64;

/// The rows' weights in a tree, as multiples of `unit`.
#[derive(Debug, Clone)]
pub(super) struct Weights {
    multiples: Multiples,
    pub unit: f64,
}

#[derive(Debug, Clone)]
enum Multiples {
    Ones,
    /// Such a row counts exactly as that many copies would.
    Whole(Vec<u32>),
    Fractions(Vec<f64>),
}

impl Weights {
    pub fn new(weights: Option<&[f64]>) -> Self {
        let Some(weights) = weights else { return Self { multiples: Multiples::Ones, unit: 1.0 } };
        let positive = || weights.iter().copied().filter(|&weight| weight > 0.0);
        let (lightest, heaviest) =
            positive().fold((f64::INFINITY, 0.0), |(low, high), w| (w.min(low), w.max(high)));
        let is_unit = |&unit: &f64| {
            positive().all(|weight| (weight / unit - (weight / unit).round()).abs() <= 1e-14 * weight / unit)
                && positive().map(|weight| weight / unit).sum::<f64>() <= MAX_TOTAL
        };
        match (1..=MAX_UNITS).map(|units| lightest / f64::from(units)).chain([1.0]).find(is_unit) {
            Some(unit) => Self {
                multiples: Multiples::Whole(
                    weights.iter().map(|w| (w / unit).round() as u32).collect_fallibly(),
                ),
                unit,
            },
            None => {
                let fractions =
                    weights.iter().map(|weight| (weight / heaviest).max(1e-100)).collect_fallibly();
                Self { multiples: Multiples::Fractions(fractions), unit: heaviest }
            }
        }
    }

    /// Takes the rows in the bag. With `is_balanced`, each class among them weighs the same.
    pub fn stock(&self, bag: &Bag, targets: &Targets, is_balanced: bool, stock: &mut RowPartition) {
        let counts = &bag.counts[..];
        match &self.multiples {
            Multiples::Whole(multiples) => {
                stock.fill(counts, |row| counts[row].saturating_mul(multiples[row]), targets)
            }
            _ => stock.fill(counts, |row| counts[row], targets),
        }
        if is_balanced {
            stock.weigh(&self.balanced(stock.all(), targets));
        } else if let Some(factors) = self.factors() {
            stock.weigh(factors);
        }
    }

    fn factors(&self) -> Option<&[f64]> {
        if let Multiples::Fractions(factors) = &self.multiples { Some(factors) } else { None }
    }

    /// Factors under which each class among the samples weighs the same.
    fn balanced(&self, samples: Samples, targets: &Targets) -> Vec<f64> {
        let mut factors = self.factors().map_or_else(|| filled(targets.n_rows(), 1.0), copied);
        let mut sums = vec![0.0; targets.outputs().channels()];
        for (&row, &count) in samples.rows().iter().zip(samples.counts()) {
            let weight = f64::from(count) * factors[row as usize];
            targets.row(row as usize).iter().for_each(|&class| sums[class as usize] += weight);
        }
        for span in targets.outputs().spans() {
            let fair = sums[span.clone()].iter().sum::<f64>()
                / sums[span.clone()].iter().filter(|&&sum| sum > 0.0).count() as f64;
            sums[span].iter_mut().for_each(|sum| *sum = fair / *sum);
        }
        for row in samples.rows().iter().map(|&row| row as usize) {
            let factor =
                targets.row(row).iter().fold(factors[row], |factor, &class| factor * sums[class as usize]);
            factors[row] = factor.clamp(1e-100, 1e100);
        }
        factors
    }
}
