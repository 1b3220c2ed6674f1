//! Draws from one set of *units*, which are rows or groups, with equal or unequal chances.
//!
//! Saved forests draw their bags again, so the result of this file must never change: see `sampler.rs`.
//!
//! A row with a large weight, or of a rare class, is drawn by almost every tree, so it would never be scored out of
//! bag. Each such *heavy* unit is therefore withheld from a random fifth of the trees.

use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::rng::Rng;

/// Keeps a row's count in 32 bits, and a draw to seconds.
pub(super) const MAX_DRAWS: usize = i32::MAX as usize;
/// A unit that would be out of bag for less than this share of the trees is withheld from this share of them. A larger
/// share would score such units by more trees, but train fewer on them.
const MIN_OUT_OF_BAG: f64 = 0.2;
/// The least chance, relative to the highest. A smaller one would hardly ever be drawn either, and dividing by it
/// could overflow.
const MIN_CHANCE: f64 = 1e-200;

/// Which units a stratum holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Units {
    /// All the rows, or all the groups.
    All,
    /// The rows of one class. They may all be heavy together, as those of a rare class are.
    OneClass,
}

/// Units that are drawn from together.
#[derive(Debug, Clone)]
pub(super) struct Stratum {
    units: Vec<u32>,
    /// Their relative chances, the highest of which is 1. Empty if all are equal.
    chances: Vec<f64>,
    n_draws: usize,
    replace: bool,
    /// Units with a chance above this are heavy.
    heavy_above: f64,
}

impl Stratum {
    /// `weights` is indexed by unit.
    pub fn new(
        kind: Units,
        units: Vec<u32>,
        weights: Option<&[f64]>,
        n_draws: usize,
        replace: bool,
    ) -> Result<Self> {
        let n_units = units.len();
        ensure!(
            n_draws <= MAX_DRAWS,
            Parameter("max_samples"),
            "or class_sampling asks for {n_draws} draws; the most is {MAX_DRAWS}"
        );
        ensure!(
            replace || n_draws <= n_units,
            Parameter("max_samples"),
            "or class_sampling cannot draw {n_draws} from {n_units} without replacement"
        );
        let chances = weights.map_or(Vec::new(), |weights| relative_chances(&units, weights));
        let mut stratum = Self { units, chances, n_draws, replace, heavy_above: f64::INFINITY };
        // Where no row outweighs another, the size that was asked for stands, however large it is.
        if !stratum.chances.is_empty() || kind == Units::OneClass {
            // The limit comes from library functions whose last bits may differ from one platform to the next.
            // Rounding it keeps those bits from deciding which units are heavy.
            stratum.heavy_above = (stratum.heavy_limit() as f32).into();
        }
        Ok(stratum)
    }

    /// The chance at which a unit is left out of just [`MIN_OUT_OF_BAG`] of the bags.
    fn heavy_limit(&self) -> f64 {
        let n_draws = self.n_draws as f64;
        let total = if self.chances.is_empty() { self.units.len() as f64 } else { self.chances.iter().sum() };
        if self.replace {
            // A unit is left out with the probability `(1 - chance / total) ^ n_draws`.
            return total * (1.0 - MIN_OUT_OF_BAG.powf(1.0 / n_draws));
        }
        if self.chances.is_empty() {
            // Every unit is left out with the probability `1 - n_draws / total`, so all are heavy or none.
            return if n_draws > (1.0 - MIN_OUT_OF_BAG) * total { 0.0 } else { f64::INFINITY };
        }
        // A unit is left out with about the probability `exp(-t * chance)`, for the `t` at which enough are drawn in
        // all. Bisection finds `ln t`. Its range covers every chance down to `MIN_CHANCE`, and its steps leave an
        // error of 0.05% in `t`, which only moves the line between heavy units and the rest by as much.
        let n_drawn = |t: f64| self.chances.iter().map(|chance| -(-t * chance).exp_m1()).sum::<f64>();
        let mut low: f64 = -30.0;
        let mut high: f64 = 482.0;
        for _ in 0..20 {
            let middle = low.midpoint(high);
            if n_drawn(middle.exp()) < n_draws {
                low = middle;
            } else {
                high = middle;
            }
        }
        -MIN_OUT_OF_BAG.ln() / high.exp()
    }

    /// Adds the draws to `counts`, which is indexed by unit and starts at zero for these units.
    ///
    /// With `group_count`, a row's chance is multiplied by how often its group was drawn. Nothing is then withheld,
    /// since whole groups are left out anyway.
    pub fn draw(&self, rng: &mut Rng, group_count: Option<&dyn Fn(usize) -> u32>, counts: &mut [u32]) {
        let mut kept_units = Vec::new();
        let mut kept_chances = Vec::new();
        if group_count.is_some() || self.heavy_above < 1.0 {
            for (index, &unit) in self.units.iter().enumerate() {
                let chance = self.chances.get(index).copied().unwrap_or(1.0);
                let factor = match group_count {
                    Some(group_count) => group_count(unit as usize),
                    None => u32::from(chance <= self.heavy_above || rng.uniform() >= MIN_OUT_OF_BAG),
                };
                if factor > 0 {
                    kept_units.push_fallibly(unit);
                    kept_chances.push_fallibly(chance * f64::from(factor));
                }
            }
            if group_count.is_none() && self.chances.is_empty() {
                kept_chances.clear();
            }
        }
        if !kept_units.is_empty() {
            self.draw_from(&kept_units, &kept_chances, rng, counts);
        } else if group_count.is_none() {
            // No unit is heavy, or all were withheld, which would leave nothing to learn from.
            self.draw_from(&self.units, &self.chances, rng, counts);
        }
    }

    /// Draws from these units, whose `chances` are empty if all are equal.
    fn draw_from(&self, units: &[u32], chances: &[f64], rng: &mut Rng, counts: &mut [u32]) {
        debug_assert!(chances.is_empty() || chances.len() == units.len());
        let draws = 0..self.n_draws;
        match (self.replace, chances.is_empty()) {
            // Every row is a unit, so its index is its row: that saves a read at a random place.
            (true, true) if units.len() == counts.len() => {
                draws.for_each(|_| counts[rng.below(units.len())] += 1)
            }
            (true, true) => draws.for_each(|_| counts[units[rng.below(units.len())] as usize] += 1),
            (true, false) => {
                let table = AliasTable::new(chances);
                draws.for_each(|_| counts[units[table.pick(rng)] as usize] += 1);
            }
            (false, true) => {
                // Floyd's algorithm: pick among the units up to `last`, and take `last` if the pick is taken.
                for last in units.len().saturating_sub(self.n_draws)..units.len() {
                    let unit = units[rng.below(last + 1)] as usize;
                    counts[if counts[unit] == 0 { unit } else { units[last] as usize }] = 1;
                }
            }
            (false, false) => {
                // Each unit arrives after an exponential time, at a rate equal to its chance, and the first to arrive
                // are drawn. Times are not negative, so their bits sort as they do.
                let arrival = |(chance, &unit): (&f64, &u32)| ((rng.exponential() / chance).to_bits(), unit);
                let mut arrivals: Vec<_> = chances.iter().zip(units).map(arrival).collect_fallibly();
                let last = self.n_draws.min(arrivals.len()) - 1;
                arrivals.select_nth_unstable(last);
                arrivals[..=last].iter().for_each(|&(_, unit)| counts[unit as usize] = 1);
            }
        }
    }
}

/// The units' weights over the highest of them, or nothing if all are equal.
fn relative_chances(units: &[u32], weights: &[f64]) -> Vec<f64> {
    let mut chances: Vec<_> = units.iter().map(|&unit| weights[unit as usize]).collect_fallibly();
    let highest = chances.iter().copied().fold(0.0, f64::max);
    chances.iter_mut().for_each(|chance| *chance = (*chance / highest).max(MIN_CHANCE));
    if chances.iter().all(|&chance| chance == 1.0) {
        chances.clear();
    }
    chances
}

/// Walker's alias table, which makes a weighted pick in constant time. It picks a bucket evenly, and then either that
/// bucket's own index or its alias.
struct AliasTable {
    buckets: Vec<AliasBucket>,
}

struct AliasBucket {
    /// The probability of giving the bucket's own index.
    own_share: f64,
    alias: u32,
}

impl AliasTable {
    fn new(chances: &[f64]) -> Self {
        let scale = chances.len() as f64 / chances.iter().sum::<f64>();
        let bucket = |(alias, chance): (u32, &f64)| AliasBucket { own_share: chance * scale, alias };
        let mut buckets: Vec<_> = (0..).zip(chances).map(bucket).collect_fallibly();
        // List the buckets that are underfull from the front, and the rest from the back. Each index is written at
        // both ends, and only the right end moves, so this needs no branch.
        let mut order = zeros::<u32>(buckets.len());
        let mut n_underfull = 0;
        let mut first_full = buckets.len();
        for (index, bucket) in (0..).zip(&buckets) {
            order[n_underfull] = index;
            order[first_full - 1] = index;
            n_underfull += usize::from(bucket.own_share < 1.0);
            first_full -= usize::from(bucket.own_share >= 1.0);
        }
        // Top up each underfull bucket from the first full one. If that is then underfull itself, it joins the queue.
        let mut next = 0;
        while next < first_full && first_full < order.len() {
            let receiver = order[next] as usize;
            let donor = order[first_full] as usize;
            buckets[receiver].alias = donor as u32;
            buckets[donor].own_share -= 1.0 - buckets[receiver].own_share;
            next += 1;
            first_full += usize::from(buckets[donor].own_share < 1.0);
        }
        Self { buckets }
    }

    #[inline]
    fn pick(&self, rng: &mut Rng) -> usize {
        let index = rng.below(self.buckets.len());
        let bucket = &self.buckets[index];
        std::hint::select_unpredictable(rng.uniform() < bucket.own_share, index, bucket.alias as usize)
    }
}
