//! CHAID's Bonferroni adjustment.
//!
//! Merging picks the groups that differ most, so their p-value is too small, and more so for a feature with
//! many categories. Kass corrects this by multiplying the p-value by the number of groupings that were
//! possible. Five categories can form three groups in 6 ways if they are ordinal, in 12 if one of them
//! floats, and in 25 if they are nominal. The counts soon overflow, so they are computed as logarithms.

use statrs::function::factorial::{ln_binomial, ln_factorial};

use super::group::PredictorKind;

/// With more than this many categories for each of `r` groups, the Stirling number `S(c, r)` is taken as
/// `r^c / r!`. That also counts the assignments that leave a group empty, but their share is under
/// `r * e^-50`, which is less than rounding. It saves a recurrence of `c * r` steps.
const MANY_CATEGORIES_PER_GROUP: u64 = 50;

/// The logarithm of the number of ways to merge `n_categories` categories into `n_groups` groups. A floating
/// category is counted among the categories.
pub fn ln_multiplier(kind: PredictorKind, n_categories: u64, n_groups: u64) -> f64 {
    debug_assert!(2 <= n_groups && n_groups <= n_categories);
    let ln_n_groups = (n_groups as f64).ln();
    match kind {
        // The boundaries between groups are chosen among the boundaries between categories.
        PredictorKind::Ordinal => ln_binomial(n_categories - 1, n_groups - 1),
        PredictorKind::Floating => {
            let floats_alone = ln_binomial(n_categories - 2, n_groups - 2);
            let joins_a_group = ln_n_groups + ln_binomial(n_categories - 2, n_groups - 1);
            ln_add_exp(floats_alone, joins_a_group)
        }
        PredictorKind::Nominal if n_categories > MANY_CATEGORIES_PER_GROUP * n_groups => {
            n_categories as f64 * ln_n_groups - ln_factorial(n_groups)
        }
        PredictorKind::Nominal => ln_stirling(n_categories as usize, n_groups as usize),
    }
}

/// The logarithm of a Stirling number of the second kind, which counts the partitions of items into groups.
fn ln_stirling(n_items: usize, n_groups: usize) -> f64 {
    // `row[k]` holds ln S(n, k), starting from S(1, 1) = 1. Then S(n, k) = k S(n - 1, k) + S(n - 1, k - 1).
    let mut row = vec![f64::NEG_INFINITY; n_groups + 1];
    row[1] = 0.0;
    for n in 2..=n_items {
        for k in (2..=n.min(n_groups)).rev() {
            row[k] = ln_add_exp((k as f64).ln() + row[k], row[k - 1]);
        }
    }
    row[n_groups]
}

/// `ln(e^a + e^b)`, without overflow.
fn ln_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

#[cfg(test)]
mod tests {
    use super::PredictorKind::{self, Floating, Nominal, Ordinal};

    fn assert_count(kind: PredictorKind, n_categories: u64, n_groups: u64, expected: f64) {
        let found = super::ln_multiplier(kind, n_categories, n_groups);
        assert!((found - expected.ln()).abs() < 1e-10, "{kind:?} {n_categories} {n_groups}");
    }

    #[test]
    fn five_categories_in_three_groups() {
        assert_count(Ordinal, 5, 3, 6.0);
        assert_count(Nominal, 5, 3, 25.0);
        assert_count(Floating, 5, 3, 12.0);
    }

    #[test]
    fn unmerged_categories_need_no_adjustment() {
        assert_count(Ordinal, 4, 4, 1.0);
        assert_count(Nominal, 4, 4, 1.0);
        assert_count(Floating, 2, 2, 1.0);
    }

    #[test]
    fn the_recurrence_and_its_shortcut_both_count_the_halvings() {
        assert_count(Nominal, 100, 2, 2.0_f64.powi(99));
        assert_count(Nominal, 101, 2, 2.0_f64.powi(100));
    }
}
