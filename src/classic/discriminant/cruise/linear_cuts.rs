//! CRUISE's cuts: linear discriminant analysis after a Box-Cox transform.
//!
//! Linear discriminant analysis models the classes as normal distributions with one common variance, and cuts
//! the line wherever the most probable class changes. Skewed values fit that model badly. So they are first
//! made positive and transformed by `(x^power - 1) / power`, with the power that leaves the least variance
//! within the classes. The cuts are found on the transformed values, and are then transformed back.

use crate::classic::discriminant::projection::Projection;
use crate::classic::stats::CentredMoments;

/// The power is sought between minus this and this. That range holds the usual transforms: the reciprocal,
/// the logarithm, the square root and the square.
const MAX_POWER: f64 = 2.0;
/// The number of steps in the search for the power. Each costs a pass over the values, and shrinks the range
/// by the golden ratio. These narrow it from 4 to about 0.012.
const SEARCH_STEPS: usize = 12;
/// A power must lower the variance by more than this share to replace the best so far. Where the variance
/// does not depend on the power, rounding then does not steer the search.
const VARIANCE_TOLERANCE: f64 = 1e-9;
/// Positions within this share of the lowest count as equal to it. Two values that are equally far from the
/// mean, on opposite sides, can get distances that differ only by rounding, and that is no step between
/// values.
const POSITION_TOLERANCE: f64 = 1e-12;

/// The ascending positions at which the most probable class changes. There may be none.
///
/// `zero` is the position of the feature's own zero, if it has one.
pub fn linear_cuts(projection: &Projection, zero: Option<f64>) -> Vec<f64> {
    let box_cox = BoxCox::new(projection, zero);
    // Every power maps two values to two values, so there is nothing to choose.
    let power = if projection.positions.len() > 2 { box_cox.best_power() } else { 1.0 };
    let transformed = box_cox.transform(power);

    let classes = transformed.class_moments();
    let weight: f64 = classes.iter().map(|class| class.weight).sum();
    let pooled_variance = within_class_squares(&classes) / (weight - classes.len() as f64).max(1.0);
    let mut cuts = transformed.separating_cuts(class_boundaries(classes.clone(), pooled_variance));
    if cuts.is_empty() {
        // One class is so common that it wins everywhere, so try again with equal priors. The priors only
        // enter multiplied by the variance, so a variance of zero has that effect.
        cuts = transformed.separating_cuts(class_boundaries(classes, 0.0));
    }
    cuts.into_iter().map(|cut| box_cox.invert(cut, power)).collect()
}

/// The Box-Cox transforms of one projection.
struct BoxCox<'a> {
    /// The lowest position.
    lowest: f64,
    /// The distance from the origin of the transform up to the lowest position. It is positive.
    offset: f64,
    /// The logarithm of each position's distance from the origin, in units of `offset`.
    logs: Projection<'a>,
    /// The weighted mean of those, which is the logarithm of the geometric mean.
    mean_log: f64,
}

impl<'a> BoxCox<'a> {
    /// The origin is `zero` if all the positions are above it. Otherwise it is as far below the lowest
    /// position as the second lowest is above it.
    fn new(projection: &Projection<'a>, zero: Option<f64>) -> Self {
        let lowest_above = |floor: f64| {
            projection
                .positions
                .iter()
                .copied()
                .filter(|&position| position > floor)
                .fold(f64::INFINITY, f64::min)
        };
        let lowest = lowest_above(f64::NEG_INFINITY);
        let offset = match zero {
            Some(zero) if lowest > zero => lowest - zero,
            _ => lowest_above(lowest + POSITION_TOLERANCE * lowest.abs()) - lowest,
        };
        let logs = projection.map(|position| ((position - lowest) / offset).ln_1p());
        Self { lowest, offset, mean_log: logs.mean(), logs }
    }

    /// The positions under a power, which must not be zero. They are first divided by their geometric mean,
    /// which makes the variances under different powers comparable.
    fn transform(&self, power: f64) -> Projection<'a> {
        debug_assert!(power != 0.0);
        self.logs.map(|log| (power * (log - self.mean_log)).exp_m1() / power)
    }

    /// The position that [`transform`](Self::transform) would map to this value.
    fn invert(&self, transformed: f64, power: f64) -> f64 {
        let log = (power * transformed).ln_1p() / power + self.mean_log;
        self.lowest + self.offset * log.exp_m1()
    }

    /// The power that leaves the least variance within the classes, by golden-section search. The search
    /// never tries exactly zero.
    fn best_power(&self) -> f64 {
        /// One over the golden ratio.
        const GOLDEN: f64 = 0.618_033_988_749_895;
        let cost = |power: f64| within_class_squares(&self.transform(power).class_moments());
        // The minimum is between the two ends. `near_end` is the one closer to `best`, on whichever side that
        // is.
        let mut near_end = -MAX_POWER;
        let mut far_end = MAX_POWER;
        let mut best = far_end + GOLDEN * (near_end - far_end);
        let mut best_cost = cost(best);
        for _ in 0..SEARCH_STEPS {
            let probe = near_end + GOLDEN * (far_end - near_end);
            let probe_cost = cost(probe);
            if probe_cost < best_cost * (1.0 - VARIANCE_TOLERANCE) {
                near_end = best;
                best = probe;
                best_cost = probe_cost;
            } else {
                far_end = near_end;
                near_end = probe;
            }
        }
        best
    }
}

fn within_class_squares(classes: &[CentredMoments]) -> f64 {
    classes.iter().map(|class| class.squared_deviations).sum()
}

/// The ascending positions at which the most probable class changes, if the classes are normal with this
/// common variance and their weights are their priors.
fn class_boundaries(mut classes: Vec<CentredMoments>, variance: f64) -> Vec<f64> {
    // Of classes with the same mean, only the heaviest can ever be the most probable.
    classes.sort_by(|a, b| a.mean.total_cmp(&b.mean).then(b.weight.total_cmp(&a.weight)));
    classes.dedup_by_key(|class| class.mean);
    // The position above which the class with the higher mean is the more probable of two.
    let crossing = |low: CentredMoments, high: CentredMoments| {
        low.mean.midpoint(high.mean) + variance * (low.weight / high.weight).ln() / (high.mean - low.mean)
    };
    // `winners[i]` is the most probable class between `cuts[i - 1]` and `cuts[i]`.
    let mut winners = vec![classes[0]];
    let mut cuts: Vec<f64> = Vec::new();
    for &class in &classes[1..] {
        // If this class overtakes the last winner before that one takes the lead, that one never wins.
        while cuts.last().is_some_and(|&last_cut| crossing(winners[cuts.len()], class) <= last_cut) {
            cuts.pop();
            winners.pop();
        }
        cuts.push(crossing(winners[cuts.len()], class));
        winners.push(class);
    }
    cuts
}
