//! Keeps a category of many levels from sorting the rows by their own residuals, by the two rules that a forest has.
//!
//! - Levels with too few rows in the node move together in a *pool*, with the missing values. That is also where the
//!   levels go that the node has not seen.
//! - An analysis of variance says what share of the differences between the other levels is more than chance. Only that
//!   share of a split's gain counts, and if there is none, the category is not split.
//!
//! A level with one row is always pooled. Thousands of small levels with nothing left to learn would hide a few large
//! ones that have, so several limits are tried, and the one that leaves the most beyond chance is taken.

use super::grid::Sums;
use super::node::OpenNode;

/// The fewest rows that a level may need to stay out of the pool. More steps gain little, and let more noise through.
pub(super) const MIN_LEVEL_ROWS: [i64; 4] = [2, 8, 32, 128];
/// Chance is allowed this many standard deviations over its mean. Fewer let noise through, and more pass over signal.
const DEVIATIONS: f64 = 1.0;

/// How much the levels of a category differ in one node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Analysis {
    /// Levels with fewer rows are pooled.
    pub min_rows: i64,
    /// What a leaf for each other level, and one for the pool, would gain were there no penalty on their values.
    pub between: f64,
    /// How much of that chance accounts for.
    pub by_chance: f64,
}

impl Analysis {
    pub fn excess(&self) -> f64 {
        self.between - self.by_chance
    }
}

/// Some levels taken together.
#[derive(Clone, Copy, Default)]
struct Tally {
    n_levels: usize,
    sums: Sums,
    gains: f64,
}

impl Tally {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self {
            n_levels: self.n_levels + other.n_levels,
            sums: self.sums + other.sums,
            gains: self.gains + other.gains,
        }
    }
}

/// Analyses some levels, each of which has the rows that the lowest limit needs. The node's other rows are pooled. It is
/// `None` if the levels do not differ beyond chance.
#[inline(always)]
pub(super) fn analyse(node: &OpenNode, levels: &[(u32, Sums)], is_guarded: bool) -> Option<Analysis> {
    let value = node.value_of(node.total);
    let gain_alone = |sums: Sums| sums.gradient_after(value) * sums.gradient_after(value) / sums.curvature();
    let limits = if is_guarded { &MIN_LEVEL_ROWS[..] } else { &[1] };
    // Each level counts under the highest limit that it reaches.
    let mut tiers = [Tally::default(); MIN_LEVEL_ROWS.len()];
    for &(_, sums) in levels {
        let tier = limits[1..].iter().filter(|&&limit| sums.rows >= limit).count();
        tiers[tier] = tiers[tier].plus(Tally { n_levels: 1, sums, gains: gain_alone(sums) });
    }

    let mut kept = Tally::default();
    let mut best = None::<Analysis>;
    for (&min_rows, &tier) in limits.iter().zip(&tiers).rev().filter(|(_, tier)| tier.n_levels > 0) {
        kept = kept.plus(tier);
        let pool = node.total - kept.sums;
        let n_levels = kept.n_levels + usize::from(pool.rows > 0);
        let analysis = Analysis {
            min_rows,
            between: kept.gains + gain_alone(pool) - gain_alone(node.total),
            by_chance: if is_guarded { gain_by_chance(node, n_levels) } else { 0.0 },
        };
        if analysis.excess() > best.map_or(0.0, |best| best.excess()) {
            best = Some(analysis);
        }
    }
    best
}

/// What a leaf for each of this many levels seldom exceeds, if they are unrelated to the gradients.
fn gain_by_chance(node: &OpenNode, n_levels: usize) -> f64 {
    let [hessian, gradient, rows] =
        [node.total.hessian, node.total.gradient, node.total.rows].map(|sum| sum as f64);
    // Each level beyond the first gains this on average, and their sum is about chi-squared.
    let noise =
        (node.squared_gradients - gradient * gradient / rows).max(0.0) / hessian * rows / (rows - 1.0);
    let freedom = (n_levels - 1) as f64;
    noise * (freedom + DEVIATIONS * (2.0 * freedom * (1.0 - freedom / rows)).sqrt())
}
