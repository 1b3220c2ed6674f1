//! Two ways to accumulate the weighted mean and variance of some numbers.
//!
//! [`Moments`] are plain sums. They are fast, and one group can be subtracted from another, which a scan over
//! thresholds needs. [`CentredMoments`] cost a division for each update, but stay accurate wherever the
//! numbers lie, and give a variance of exactly zero for equal numbers.

use std::ops::{AddAssign, Sub};

/// The sums of `weight`, `weight * x` and `weight * x^2`.
///
/// The variance is a difference of these sums, which loses its digits if the numbers are far from zero
/// compared with their spread. So callers first subtract a nearby value, such as the node's mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    pub weight: f64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl Moments {
    /// The number of cells that moments take in a row of a table.
    pub const ROW_WIDTH: usize = 3;

    /// The moments of one number.
    #[inline]
    pub fn of(value: f64, weight: f64) -> Self {
        Self { weight, sum: weight * value, sum_of_squares: weight * value * value }
    }

    #[inline]
    pub fn from_row(row: &[f64]) -> Self {
        debug_assert_eq!(row.len(), Self::ROW_WIDTH);
        Self { weight: row[0], sum: row[1], sum_of_squares: row[2] }
    }

    #[inline]
    pub fn to_row(self) -> [f64; Self::ROW_WIDTH] {
        [self.weight, self.sum, self.sum_of_squares]
    }

    #[inline]
    pub fn mean(self) -> f64 {
        self.sum / self.weight
    }

    /// The weighted sum of the squared deviations from the mean, which is the variance times the weight.
    #[inline]
    pub fn squared_deviations(self) -> f64 {
        if self.weight > 0.0 { (self.sum_of_squares - self.sum * self.mean()).max(0.0) } else { 0.0 }
    }
}

impl AddAssign for Moments {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }
}

impl Sub for Moments {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self {
            weight: self.weight - other.weight,
            sum: self.sum - other.sum,
            sum_of_squares: self.sum_of_squares - other.sum_of_squares,
        }
    }
}

/// The weight and mean of some numbers, and the weighted sum of their squared deviations from that mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct CentredMoments {
    pub weight: f64,
    pub mean: f64,
    pub squared_deviations: f64,
}

impl CentredMoments {
    /// The moments of one number.
    pub fn of(value: f64, weight: f64) -> Self {
        Self { weight, mean: value, squared_deviations: 0.0 }
    }

    /// The moments of several groups taken together.
    pub fn pooled(groups: &[Self]) -> Self {
        let mut pooled = Self::default();
        for &group in groups {
            pooled.merge(group);
        }
        pooled
    }

    /// Adds another group, by Welford's update.
    pub fn merge(&mut self, other: Self) {
        let weight = self.weight + other.weight;
        let distance = other.mean - self.mean;
        let other_share = other.weight / weight;
        self.squared_deviations += other.squared_deviations + distance * distance * self.weight * other_share;
        self.mean += distance * other_share;
        self.weight = weight;
    }

    /// The unbiased estimate of the variance, or zero if there is no more than one row.
    pub fn sample_variance(self) -> f64 {
        if self.weight > 1.0 { self.squared_deviations / (self.weight - 1.0) } else { 0.0 }
    }
}
