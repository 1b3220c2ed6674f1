//! Chi-square and F tests. P-values are kept as logarithms: on large tables they are far below 1e-308.

use statrs::function::beta::{beta_reg, ln_beta};
use statrs::function::erf::erfc_inv;
use statrs::function::gamma::{gamma_ur, ln_gamma};

use super::tally::{add, squares, sum};

/// Below this a tail is taken from its continued fraction, in logarithms, before it can underflow.
const FAR: f64 = 1e-250;
/// That far out, this many levels of either fraction give full precision.
const LEVELS: u32 = 24;

/// The outcome of a significance test.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Test {
    /// Pearson's chi-square, or F.
    pub statistic: f64,
    /// The degrees of freedom. The second is zero for chi-square.
    pub freedom: [f64; 2],
    /// The natural logarithm of the p-value; in CHAID, after Bonferroni's adjustment.
    pub ln_p: f64,
}

/// Pearson's statistic and its degrees of freedom, for a table with no empty row. `None` if it has only
/// one row or, without the empty ones, one column.
pub(super) fn pearson<'a>(rows: impl Iterator<Item = &'a [f64]> + Clone) -> Option<(f64, f64)> {
    let mut totals = vec![0.0; rows.clone().nth(1)?.len()];
    rows.clone().for_each(|row| add(&mut totals, row));
    let (total, n_columns) = (sum(&totals), totals.iter().filter(|&&total| total > 0.0).count());
    let (mut statistic, mut n_rows) = (0.0, 0);
    for row in rows {
        let share = sum(row) / total;
        let cells = row.iter().zip(&totals).map(|(found, total)| (found, share * total));
        statistic +=
            cells.filter(|cell| cell.1 > 0.0).map(|(found, due)| (found - due).powi(2) / due).sum::<f64>();
        n_rows += 1;
    }
    (n_columns > 1).then(|| (statistic, ((n_rows - 1) * (n_columns - 1)) as f64))
}

impl Test {
    /// Pearson's test that a table's rows and columns are independent, without continuity correction.
    pub(super) fn chi_square<'a>(rows: impl Iterator<Item = &'a [f64]> + Clone) -> Option<Self> {
        let (statistic, freedom) = pearson(rows)?;
        Some(Self { statistic, freedom: [freedom, 0.0], ln_p: ln_gamma_tail(freedom / 2.0, statistic / 2.0) })
    }

    /// The one-way analysis of variance of groups, given by their moments. `None` if nothing varies.
    pub(super) fn anova<'a>(groups: impl Iterator<Item = &'a [f64]> + Clone) -> Option<Self> {
        let (groups, mut all) = (groups.filter(|group| group[0] > 0.0), [0.0; 3]);
        groups.clone().for_each(|group| add(&mut all, group));
        let count = groups.clone().count() as f64;
        let freedom = [count - 1.0, all[0] - count];
        if freedom[0] < 1.0 || freedom[1] <= 0.0 || all[2] <= 0.0 {
            return None;
        }
        let between: f64 =
            groups.clone().map(|group| group[0] * (group[1] / group[0] - all[1] / all[0]).powi(2)).sum();
        // Less than this is rounding, and the floor keeps F finite.
        let within = groups.map(squares).sum::<f64>().max(1e-14 * all[2]).max(f64::MIN_POSITIVE);
        let ln_p = ln_beta_head(freedom[1] / 2.0, freedom[0] / 2.0, within / (within + between));
        Some(Self { statistic: between / within * (freedom[1] / freedom[0]), freedom, ln_p })
    }
}

/// The standard normal value that is exceeded with probability `p`.
pub(super) fn normal_score(p: f64) -> f64 {
    std::f64::consts::SQRT_2 * erfc_inv(2.0 * p)
}

/// The logarithm of the regularised upper incomplete gamma function.
fn ln_gamma_tail(a: f64, x: f64) -> f64 {
    let p = if x > 0.0 && x.is_finite() { gamma_ur(a, x) } else { 1.0 };
    if p > FAR || x <= a {
        return p.clamp(FAR, 1.0).ln();
    }
    let level = |below: f64, k: f64| x + 2.0 * k - 1.0 - a - k * (k - a) / below;
    let fraction = (1..=LEVELS).rev().map(f64::from).fold(f64::INFINITY, level);
    a * x.ln() - x - ln_gamma(a) - fraction.ln()
}

/// The logarithm of the regularised incomplete beta function.
fn ln_beta_head(a: f64, b: f64, x: f64) -> f64 {
    let p = if x > 0.0 && x < 1.0 { beta_reg(a, b, x) } else { 1.0 };
    if p > FAR || x >= a / (a + b) {
        return p.clamp(FAR, 1.0).ln();
    }
    let level = |below: f64, m: f64| {
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        let even = (m + 1.0) * (b - m - 1.0) * x / ((a + 2.0 * m + 1.0) * (a + 2.0 * m + 2.0));
        1.0 + odd / (1.0 + even / below)
    };
    let fraction = (0..LEVELS).rev().map(f64::from).fold(1.0, level);
    a * x.ln() + b * (-x).ln_1p() - a.ln() - ln_beta(a, b) - fraction.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn far_tails_match_closed_forms() {
        let close = |found: f64, due: f64| assert!((found / due - 1.0).abs() < 1e-12, "{found} is not {due}");
        for x in [5.0, 570.0, 590.0, 1e4, 1e9] {
            close(ln_gamma_tail(1.0, x), -x);
            close(ln_gamma_tail(3.0, x), (1.0 + x + x * x / 2.0).ln() - x);
        }
        for a in [5.0, 800.0, 900.0, 1e5] {
            close(ln_beta_head(a, 1.0, 0.5), a * 0.5_f64.ln());
            close(ln_beta_head(a, 2.0, 0.5), a * 0.5_f64.ln() + (1.0 + a * 0.5).ln());
        }
    }
}
