//! Pearson's chi-square test, and the F test of a one-way analysis of variance.
//!
//! CHAID, QUEST and CRUISE choose the feature with the smallest p-value. On a large table many p-values are
//! far below the smallest float, and would all round to zero and tie. So p-values are kept as natural
//! logarithms, and the far tails of both distributions are computed in logarithms throughout.

use statrs::function::beta::{beta_reg, ln_beta};
use statrs::function::erf::erfc_inv;
use statrs::function::gamma::{gamma_ur, ln_gamma};

use super::moments::Moments;
use super::slices::{add_to, sum};

/// Logarithms of p-values that are this close tie, and the earlier candidate wins. Two tables that differ
/// only in the order of their rows then do not compete on rounding. The p-values agree to nine digits, so the
/// choice between them has no statistical meaning.
pub const LN_P_TOLERANCE: f64 = 1e-9;
/// A smaller p-value is computed again, in logarithms. This is well above 1e-308, where floats start to lose
/// digits, and so far out in the tail that the continued fractions converge quickly.
const MIN_DIRECT_P: f64 = 1e-250;
/// The depth at which the continued fractions are cut off. The test below checks them against closed forms,
/// on both sides of [`MIN_DIRECT_P`].
const FRACTION_DEPTH: u32 = 24;
/// The within-group sum of squares is at least this share of the raw sum of squares. It is computed by
/// subtraction from that sum, so anything less is rounding error. The floor also keeps F finite.
const MIN_WITHIN_SHARE: f64 = 1e-14;

/// The outcome of a significance test.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SignificanceTest {
    /// Pearson's chi-square, or F.
    pub statistic: f64,
    /// The degrees of degrees_of_freedom: between and within the groups for F. Chi-square has one, and the second is
    /// zero.
    pub degrees_of_freedom: [f64; 2],
    /// The natural logarithm of the p-value. In CHAID it includes the Bonferroni adjustment.
    pub ln_p: f64,
}

/// Pearson's statistic, without its p-value.
#[derive(Debug, Clone, Copy)]
pub struct ChiSquare {
    pub statistic: f64,
    pub degrees_of_freedom: f64,
}

impl ChiSquare {
    /// The statistic of a contingency table, without continuity correction. No row may be empty, and empty
    /// columns are ignored. It is `None` unless there are at least two rows and two columns.
    pub fn of<'a>(rows: impl Iterator<Item = &'a [f64]> + Clone) -> Option<Self> {
        let second_row = rows.clone().nth(1)?;
        let mut column_totals = vec![0.0; second_row.len()];
        for row in rows.clone() {
            add_to(&mut column_totals, row);
        }
        let n_columns = column_totals.iter().filter(|&&total| total > 0.0).count();
        if n_columns < 2 {
            return None;
        }
        let total = sum(&column_totals);
        let mut statistic = 0.0;
        let mut n_rows = 0;
        for row in rows {
            let row_share = sum(row) / total;
            let mut row_statistic = 0.0;
            for (observed, column_total) in row.iter().zip(&column_totals) {
                let expected = row_share * column_total;
                if expected > 0.0 {
                    row_statistic += (observed - expected).powi(2) / expected;
                }
            }
            statistic += row_statistic;
            n_rows += 1;
        }
        Some(Self { statistic, degrees_of_freedom: ((n_rows - 1) * (n_columns - 1)) as f64 })
    }
}

impl SignificanceTest {
    /// Pearson's test that the rows and columns of a table are independent. See [`ChiSquare::of`].
    pub(in crate::classic) fn chi_square<'a>(rows: impl Iterator<Item = &'a [f64]> + Clone) -> Option<Self> {
        let ChiSquare { statistic, degrees_of_freedom } = ChiSquare::of(rows)?;
        let ln_p = ln_upper_gamma(degrees_of_freedom / 2.0, statistic / 2.0);
        Some(Self { statistic, degrees_of_freedom: [degrees_of_freedom, 0.0], ln_p })
    }

    /// The F test that some groups have the same mean. Empty groups are ignored. It is `None` if there are
    /// fewer than two groups, no more rows than groups, or only zeros.
    pub(in crate::classic) fn anova(groups: impl Iterator<Item = Moments> + Clone) -> Option<Self> {
        let groups = groups.filter(|group| group.weight > 0.0);
        let mut all = Moments::default();
        for group in groups.clone() {
            all += group;
        }
        let n_groups = groups.clone().count() as f64;
        let between_freedom = n_groups - 1.0;
        let within_freedom = all.weight - n_groups;
        if between_freedom < 1.0 || within_freedom <= 0.0 || all.sum_of_squares <= 0.0 {
            return None;
        }
        let between: f64 =
            groups.clone().map(|group| group.weight * (group.mean() - all.mean()).powi(2)).sum();
        let within: f64 = groups.map(Moments::squared_deviations).sum();
        let within = within.max(MIN_WITHIN_SHARE * all.sum_of_squares).max(f64::MIN_POSITIVE);
        Some(Self {
            statistic: between / within * (within_freedom / between_freedom),
            degrees_of_freedom: [between_freedom, within_freedom],
            ln_p: ln_incomplete_beta(
                within_freedom / 2.0,
                between_freedom / 2.0,
                within / (within + between),
            ),
        })
    }

    /// True if this p-value is smaller than the other by more than rounding.
    pub(in crate::classic) fn is_more_significant_than(self, other: Self) -> bool {
        self.ln_p < other.ln_p - LN_P_TOLERANCE
    }
}

/// The value that a standard normal variable exceeds with probability `p`.
pub fn normal_score(p: f64) -> f64 {
    std::f64::consts::SQRT_2 * erfc_inv(2.0 * p)
}

/// The logarithm of the regularised upper incomplete gamma function `Q(a, x)`.
fn ln_upper_gamma(a: f64, x: f64) -> f64 {
    let p = if x > 0.0 && x.is_finite() { gamma_ur(a, x) } else { 1.0 };
    // The continued fraction is only meant for the tail above the mean, which is `a`.
    if p > MIN_DIRECT_P || x <= a {
        return p.clamp(MIN_DIRECT_P, 1.0).ln();
    }
    // Q(a, x) = x^a e^-x / (Gamma(a) * fraction). Legendre's fraction is evaluated from the inside out.
    let mut fraction = f64::INFINITY;
    for k in (1..=FRACTION_DEPTH).rev().map(f64::from) {
        fraction = x + 2.0 * k - 1.0 - a - k * (k - a) / fraction;
    }
    a * x.ln() - x - ln_gamma(a) - fraction.ln()
}

/// The logarithm of the regularised incomplete beta function `I_x(a, b)`.
fn ln_incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    let p = if x > 0.0 && x < 1.0 { beta_reg(a, b, x) } else { 1.0 };
    // The continued fraction is only meant for the tail below the mean, which is `a / (a + b)`.
    if p > MIN_DIRECT_P || x >= a / (a + b) {
        return p.clamp(MIN_DIRECT_P, 1.0).ln();
    }
    // I_x(a, b) = x^a (1 - x)^b / (a * Beta(a, b) * fraction). Each step adds two terms of the fraction.
    let mut fraction: f64 = 1.0;
    for m in (0..FRACTION_DEPTH).rev().map(f64::from) {
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        let even = (m + 1.0) * (b - m - 1.0) * x / ((a + 2.0 * m + 1.0) * (a + 2.0 * m + 2.0));
        fraction = 1.0 + odd / (1.0 + even / fraction);
    }
    a * x.ln() + b * (-x).ln_1p() - a.ln() - ln_beta(a, b) - fraction.ln()
}

#[cfg(test)]
mod tests {
    use super::{ln_incomplete_beta, ln_upper_gamma};

    fn assert_close(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 1e-12, "{found} is not {expected}");
    }

    #[test]
    fn far_tails_match_closed_forms() {
        for x in [5.0, 570.0, 590.0, 1e4, 1e9] {
            assert_close(ln_upper_gamma(1.0, x), -x);
            assert_close(ln_upper_gamma(3.0, x), (1.0 + x + x * x / 2.0).ln() - x);
        }
        for a in [5.0, 800.0, 900.0, 1e5] {
            assert_close(ln_incomplete_beta(a, 1.0, 0.5), a * 0.5_f64.ln());
            assert_close(ln_incomplete_beta(a, 2.0, 0.5), a * 0.5_f64.ln() + (1.0 + a * 0.5).ln());
        }
    }
}
