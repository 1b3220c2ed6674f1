//! C4.5's pessimistic estimate of the errors that a leaf will make on new rows.
//!
//! A leaf's training errors are too few, because the leaf was fitted to those rows. C4.5 treats them as a
//! binomial sample, and takes the upper confidence limit of the error rate instead. That raises the estimate
//! most for small leaves. At the default confidence of 0.25, a leaf of 6 rows without an error is charged
//! 1.24 errors, but six such leaves of one row each are charged 4.5.

use crate::classic::stats::normal_score;

/// Half an error is added where the normal distribution stands in for the binomial.
const CONTINUITY_CORRECTION: f64 = 0.5;

#[derive(Debug, Clone, Copy)]
pub struct ErrorEstimator {
    /// The probability of seeing so few errors, if the true error rate were at the upper limit.
    confidence: f64,
    /// The standard normal value that is exceeded with that probability.
    z: f64,
}

impl ErrorEstimator {
    pub fn new(confidence: f64) -> Self {
        Self { confidence, z: normal_score(confidence) }
    }

    /// The estimated errors of a leaf that holds `n` training rows and misclassifies `errors` of them. Both
    /// are weights, so they can be fractions.
    pub fn leaf_errors(self, n: f64, errors: f64) -> f64 {
        if errors >= 1.0 {
            return self.wilson_limit(n, errors);
        }
        // The normal approximation is poor below one error. For no errors the exact limit is the rate that
        // solves `(1 - rate)^n = confidence`. Between none and one, the two limits are interpolated.
        let without_errors = n * (1.0 - self.confidence.powf(1.0 / n));
        without_errors + errors * (self.wilson_limit(n, 1.0) - without_errors)
    }

    /// The upper end of Wilson's score interval for the error rate, times `n`.
    fn wilson_limit(self, n: f64, errors: f64) -> f64 {
        if errors + CONTINUITY_CORRECTION >= n {
            return n.max(errors);
        }
        let z = self.z;
        let rate = (errors + CONTINUITY_CORRECTION) / n;
        let margin = z * (rate * (1.0 - rate) / n + z * z / (4.0 * n * n)).sqrt();
        n * (rate + z * z / (2.0 * n) + margin) / (1.0 + z * z / n)
    }
}
