//! Turns a bag and the caller's weights into a tree's rows, so that the weights' scale never matters.
//!
//! Weights that are all multiples of one unit, such as `0.5, 1.5, 1.0`, become the counts `1, 3, 2`. Such a row then
//! counts exactly as that many copies would, and the search takes its fastest paths. Other weights become factors.

use crate::data::Targets;
use crate::support::memory::{CollectFallibly, copied, filled};
use crate::train::criterion::MAX_EXACT_COUNT;
use crate::train::rows::{RowPartition, Samples};

/// The units that are tried are the lightest weight divided by 1, 2 and so on up to this, and then 1. More would
/// recognise more ratios, and each costs a look at the weights.
const MAX_UNITS_IN_LIGHTEST: u32 = 64;

/// A weight is a multiple of the unit if it is within this share of one. The weight, the unit and their quotient
/// have each been rounded once or twice, by 2^-53; this is 90 times that. Multiples are at most 2^26, so it moves none
/// by more than a millionth of a unit.
const MULTIPLE_TOLERANCE: f64 = 1e-14;

/// Factors are kept within this range, so that no product of them underflows to zero or overflows.
const MIN_FACTOR: f64 = 1e-100;
const MAX_FACTOR: f64 = 1e100;

/// The training rows' weights, as multiples of `unit`.
#[derive(Debug, Clone)]
pub(super) struct RowWeights {
    multiples: Multiples,
    /// The caller's weight for a multiple of 1.
    pub unit: f64,
}

#[derive(Debug, Clone)]
enum Multiples {
    Ones,
    Integers(Vec<u32>),
    /// At most 1, which is the heaviest row's.
    Fractions(Vec<f64>),
}

/// A unit of which all the weights are multiples, if one is found with which they add up to at most `max_total`.
pub(crate) fn common_unit(weights: &[f64], max_total: f64) -> Option<f64> {
    let positive = || weights.iter().copied().filter(|&weight| weight > 0.0);
    let is_unit = |&unit: &f64| {
        let is_multiple = |weight: f64| {
            let multiple = weight / unit;
            (multiple - multiple.round()).abs() <= MULTIPLE_TOLERANCE * weight / unit
        };
        positive().all(is_multiple) && positive().map(|weight| weight / unit).sum::<f64>() <= max_total
    };
    let lightest = positive().fold(f64::INFINITY, f64::min);
    (1..=MAX_UNITS_IN_LIGHTEST).map(|n_units| lightest / f64::from(n_units)).chain([1.0]).find(is_unit)
}

impl RowWeights {
    pub fn new(weights: Option<&[f64]>) -> Self {
        let Some(weights) = weights else { return Self { multiples: Multiples::Ones, unit: 1.0 } };
        if let Some(unit) = common_unit(weights, MAX_EXACT_COUNT) {
            let integers = weights.iter().map(|weight| (weight / unit).round() as u32).collect_fallibly();
            return Self { multiples: Multiples::Integers(integers), unit };
        }
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let fractions = weights.iter().map(|weight| (weight / heaviest).max(MIN_FACTOR)).collect_fallibly();
        Self { multiples: Multiples::Fractions(fractions), unit: heaviest }
    }

    /// Fills a partition with the rows in the bag. With `is_balanced`, each class among them weighs the same.
    pub fn fill(
        &self,
        partition: &mut RowPartition,
        times_drawn: &[u32],
        targets: &Targets,
        is_balanced: bool,
    ) {
        if let Multiples::Integers(multiples) = &self.multiples {
            partition.fill(times_drawn, |row| times_drawn[row].saturating_mul(multiples[row]), targets);
        } else {
            partition.fill(times_drawn, |row| times_drawn[row], targets);
        }
        if is_balanced {
            partition.set_factors(&self.balanced_factors(partition.all(), targets));
        } else if let Some(factors) = self.factors() {
            partition.set_factors(factors);
        }
    }

    fn factors(&self) -> Option<&[f64]> {
        if let Multiples::Fractions(factors) = &self.multiples { Some(factors) } else { None }
    }

    /// Factors under which each class among the samples weighs the same. With several outputs, a row's factor is
    /// the product of its classes'.
    fn balanced_factors(&self, samples: Samples, targets: &Targets) -> Vec<f64> {
        let mut factors = self.factors().map_or_else(|| filled(targets.n_rows(), 1.0), copied);
        let mut class_weights = vec![0.0; targets.outputs().channels()];
        for (&row, &count) in samples.rows().iter().zip(samples.counts()) {
            let weight = f64::from(count) * factors[row as usize];
            targets.row(row as usize).iter().for_each(|&class| class_weights[class as usize] += weight);
        }
        let mut class_factors = Vec::new();
        for classes in targets.outputs().spans() {
            let weights = &class_weights[classes];
            let n_present = weights.iter().filter(|&&weight| weight > 0.0).count();
            let fair_share = weights.iter().sum::<f64>() / n_present as f64;
            class_factors.extend(weights.iter().map(|weight| fair_share / weight));
        }
        for row in samples.rows().iter().map(|&row| row as usize) {
            let classes = targets.row(row).iter();
            let factor = classes.fold(factors[row], |factor, &class| factor * class_factors[class as usize]);
            factors[row] = factor.clamp(MIN_FACTOR, MAX_FACTOR);
        }
        factors
    }
}
