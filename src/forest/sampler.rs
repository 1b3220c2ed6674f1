//! Draws a tree's rows. Saved forests draw theirs again from the seed, so the result must never change.

use crate::forest::{Bagging, ClassSampling, SampleSize, Sampling};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, with_capacity, zeros};
use crate::support::rng::Rng;

/// The share of distinct rows in a bootstrap, and so the usual size of a draw without replacement.
const USUAL_SHARE: f64 = 0.632;
/// A row that would be out of bag for less than this share of the trees is withheld from this share of them.
const MIN_OUT_OF_BAG: f64 = 0.2;
/// Keeps a row's count in 32 bits, and a draw to seconds.
const MAX_DRAWS: usize = i32::MAX as usize;

/// The rows drawn for one tree.
#[derive(Debug, Clone, Default)]
pub struct Bag {
    /// How often each row was drawn.
    pub counts: Vec<u32>,
    group_counts: Vec<u32>,
}

/// Rows or groups that are drawn from together.
#[derive(Debug, Clone)]
struct Stratum {
    units: Vec<u32>,
    /// Their relative chances, at most 1; empty if all are equal.
    chances: Vec<f64>,
    draws: usize,
    /// Units with a chance above this are sometimes withheld.
    heavy: f64,
}

/// A checked [`Bagging`], ready to draw.
#[derive(Debug, Clone)]
pub struct Sampler<'a> {
    bagging: &'a Bagging,
    groups: Option<(&'a [u32], Stratum)>,
    strata: Vec<Stratum>,
    replace: bool,
}

impl<'a> Sampler<'a> {
    /// Checks the plan and prepares it.
    pub fn new(bagging: &'a Bagging) -> Result<Self> {
        let (n_rows, weights) = (bagging.n_rows, bagging.weights.as_deref());
        ensure!(n_rows <= MAX_DRAWS, Data, "{n_rows} rows are too many");
        ensure!(
            weights.is_none_or(|weights| weights.len() == n_rows),
            Data,
            "y and the weights differ in length"
        );
        ensure!(
            weights.into_iter().flatten().all(|w| (0.0..f64::INFINITY).contains(w)),
            Data,
            "weights must be finite and not negative"
        );
        let mut rows = with_capacity(n_rows);
        rows.extend((0..n_rows as u32).filter(|&row| weights.is_none_or(|w| w[row as usize] > 0.0)));
        ensure!(!rows.is_empty(), Data, "the weights must not all be zero");
        let mut sampler = Self { bagging, groups: None, strata: Vec::new(), replace: true };
        let Some(sampling) = &bagging.sampling else { return Ok(sampler) };
        sampler.replace = sampling.replace;
        let usual = if sampling.replace { 1.0 } else { USUAL_SHARE };
        if let Some(groups) = &sampling.groups {
            ensure!(groups.len() == n_rows, Data, "y and the groups differ in length");
            ensure!(
                groups.iter().all(|&group| (group as usize) < n_rows),
                Data,
                "groups must be numbered from 0"
            );
            let mut units: Vec<_> = rows.iter().map(|&row| groups[row as usize]).collect_fallibly();
            units.sort_unstable();
            units.dedup();
            let share = if sampling.classes.is_some() { usual } else { share(sampling, rows.len())? };
            let draws = scaled(units.len(), share);
            sampler.groups = Some((groups, Stratum::new(units, None, draws, sampling.replace, false)?));
        }
        if let Some(classes) = &sampling.classes {
            let labels = bagging.labels.as_deref().filter(|labels| labels.len() == n_rows);
            ensure!(labels.is_some(), Data, "drawing classes apart needs each row's class");
            sampler.strata = by_class(rows, labels.unwrap_or_default(), weights, sampling, classes)?;
        } else if sampling.groups.is_none() {
            let draws = scaled(rows.len(), share(sampling, rows.len())?);
            sampler.strata.push_fallibly(Stratum::new(rows, weights, draws, sampling.replace, false)?);
        }
        Ok(sampler)
    }

    /// Draws the rows of the tree with this seed.
    pub fn draw(&self, seed: u32, bag: &mut Bag) {
        let (mut rng, n_rows) = (Rng::new(!u64::from(seed)), self.bagging.n_rows);
        let Bag { counts, group_counts } = bag;
        counts.clear();
        counts.resize_fallibly(n_rows, 0);
        if let Some((_, stratum)) = &self.groups {
            group_counts.clear();
            group_counts.resize_fallibly(n_rows, 0);
            stratum.draw(&mut rng, self.replace, None, group_counts);
        }
        let times =
            |row: usize| self.groups.as_ref().map_or(1, |(groups, _)| group_counts[groups[row] as usize]);
        for stratum in &self.strata {
            stratum.draw(&mut rng, self.replace, self.groups.as_ref().map(|_| &times as _), counts);
        }
        if self.strata.is_empty() || (self.groups.is_some() && counts.iter().all(|&count| count == 0)) {
            let has_weight =
                |row: usize| self.bagging.weights.as_ref().is_none_or(|weights| weights[row] > 0.0);
            counts
                .iter_mut()
                .enumerate()
                .for_each(|(row, count)| *count = times(row) * u32::from(has_weight(row)));
        }
    }

    /// Whether the tree saw neither this row nor any of its group.
    #[inline]
    pub fn is_out(&self, bag: &Bag, row: usize) -> bool {
        self.groups.as_ref().map_or(bag.counts[row], |(groups, _)| bag.group_counts[groups[row] as usize])
            == 0
    }
}

/// The number of draws for each of `rows` rows.
fn share(sampling: &Sampling, rows: usize) -> Result<f64> {
    let share = match sampling.size {
        SampleSize::Usual if sampling.replace => 1.0,
        SampleSize::Usual => USUAL_SHARE,
        SampleSize::Rows(draws) => draws as f64 / rows as f64,
        SampleSize::Share(share) => share,
    };
    ensure!(share > 0.0, Parameter("max_samples"), "must be above zero");
    Ok(share)
}

/// A share of a count, rounded down, but not by a mere rounding error and not to zero.
fn scaled(count: usize, share: f64) -> usize {
    ((count as f64 * share * (1.0 + 1e-12)) as usize).max(1)
}

fn by_class(
    mut rows: Vec<u32>,
    labels: &[u32],
    weights: Option<&[f64]>,
    sampling: &Sampling,
    classes: &ClassSampling,
) -> Result<Vec<Stratum>> {
    let label = |&row: &u32| labels[row as usize] as usize;
    rows.sort_unstable_by_key(|row| (label(row), *row));
    let members = || rows.chunk_by(|a, b| label(a) == label(b));
    let (fewest, most) = members()
        .fold((usize::MAX, 0), |(fewest, most), rows| (fewest.min(rows.len()), most.max(rows.len())));
    let wanted = |rows: &[u32]| match classes {
        ClassSampling::Under => fewest,
        ClassSampling::Over => most,
        ClassSampling::Stratified => rows.len(),
        ClassSampling::Rows(counts) => counts.get(label(&rows[0])).copied().unwrap_or(0),
    };
    let is_given = matches!(classes, ClassSampling::Rows(_));
    ensure!(
        !is_given || sampling.size == SampleSize::Usual,
        Parameter("class_sampling"),
        "gives the numbers of rows, so max_samples cannot"
    );
    ensure!(
        sampling.replace || *classes != ClassSampling::Over,
        Parameter("class_sampling"),
        "repeats rows when it over-samples, so it needs replace=True"
    );
    let share = if is_given { 1.0 } else { share(sampling, members().map(wanted).sum())? };
    let stratum = |rows: &[u32]| {
        Stratum::new(copied(rows), weights, scaled(wanted(rows), share), sampling.replace, true)
    };
    let strata: Vec<_> = members().filter(|rows| wanted(rows) > 0).map(stratum).collect::<Result<_>>()?;
    ensure!(!strata.is_empty(), Parameter("class_sampling"), "draws no rows");
    Ok(strata)
}

impl Stratum {
    fn new(
        units: Vec<u32>,
        weights: Option<&[f64]>,
        draws: usize,
        replace: bool,
        is_class: bool,
    ) -> Result<Self> {
        let len = units.len();
        ensure!(
            draws <= MAX_DRAWS,
            Parameter("max_samples"),
            "or class_sampling asks for {draws} draws; the most is {MAX_DRAWS}"
        );
        ensure!(
            replace || draws <= len,
            Parameter("max_samples"),
            "or class_sampling cannot draw {draws} from {len} without replacement"
        );
        let mut chances: Vec<_> =
            weights.map_or(Vec::new(), |w| units.iter().map(|&unit| w[unit as usize]).collect_fallibly());
        let highest = chances.iter().copied().fold(0.0, f64::max);
        chances.iter_mut().for_each(|chance| *chance = (*chance / highest).max(1e-200));
        if chances.iter().all(|&chance| chance == 1.0) {
            chances.clear();
        }
        let total = if chances.is_empty() { len as f64 } else { chances.iter().sum() };
        let heavy = if chances.is_empty() && !is_class {
            // No row outweighs another here, so the size that was asked for stands.
            f64::INFINITY
        } else if replace {
            total * (1.0 - MIN_OUT_OF_BAG.powf(1.0 / draws as f64))
        } else if chances.is_empty() {
            if draws as f64 > (1.0 - MIN_OUT_OF_BAG) * total { 0.0 } else { f64::INFINITY }
        } else {
            // A unit is left out with probability about exp(-t chance), for the t that draws enough in all.
            let drawn = |t: f64| chances.iter().map(|chance| -(-t * chance).exp_m1()).sum::<f64>();
            let halve = |(low, high): (f64, f64), _| {
                let middle = low.midpoint(high);
                if drawn(middle.exp()) < draws as f64 { (middle, high) } else { (low, middle) }
            };
            -MIN_OUT_OF_BAG.ln() / (0..20).fold((-30.0, 482.0), halve).1.exp()
        };
        // The library functions above may differ in their last bits from one platform to the next.
        Ok(Self { units, chances, draws, heavy: (heavy as f32).into() })
    }

    /// Adds the draws to `counts`. With `times`, a unit's chance is multiplied by how often its group was drawn.
    fn draw(&self, rng: &mut Rng, replace: bool, times: Option<&dyn Fn(usize) -> u32>, counts: &mut [u32]) {
        let own = |index: usize| self.chances.get(index).copied().unwrap_or(1.0);
        let (mut kept_units, mut kept_chances) = (Vec::new(), Vec::new());
        if times.is_some() || self.heavy < 1.0 {
            for (index, &unit) in self.units.iter().enumerate() {
                let factor = match times {
                    Some(times) => times(unit as usize),
                    None => u32::from(own(index) <= self.heavy || rng.uniform() >= MIN_OUT_OF_BAG),
                };
                if factor > 0 {
                    kept_units.push_fallibly(unit);
                    kept_chances.push_fallibly(own(index) * f64::from(factor));
                }
            }
            if times.is_none() && self.chances.is_empty() {
                kept_chances.clear();
            }
        }
        // Withholding every unit would leave nothing to learn from.
        let (units, chances) = match (kept_units.is_empty(), times) {
            (true, Some(_)) => return,
            (true, None) => (&self.units, &self.chances),
            (false, _) => (&kept_units, &kept_chances),
        };
        match (replace, chances.is_empty()) {
            // Every row is a unit, so its index is its row: that spares a read at random.
            (true, true) if units.len() == counts.len() => {
                (0..self.draws).for_each(|_| counts[rng.below(units.len())] += 1)
            }
            (true, true) => (0..self.draws).for_each(|_| counts[units[rng.below(units.len())] as usize] += 1),
            (true, false) => {
                let alias = Alias::new(chances);
                (0..self.draws).for_each(|_| counts[units[alias.pick(rng)] as usize] += 1);
            }
            // Floyd's algorithm.
            (false, true) => (units.len().saturating_sub(self.draws)..units.len()).for_each(|last| {
                let unit = units[rng.below(last + 1)] as usize;
                counts[if counts[unit] == 0 { unit } else { units[last] as usize }] = 1;
            }),
            (false, false) => {
                // The first to arrive, of clocks that ring at rates in proportion to the chances.
                let mut clocks: Vec<_> = chances
                    .iter()
                    .zip(units)
                    .map(|(c, &unit)| ((rng.exponential() / c).to_bits(), unit))
                    .collect_fallibly();
                let last = self.draws.min(clocks.len()) - 1;
                clocks.select_nth_unstable(last);
                clocks[..=last].iter().for_each(|&(_, unit)| counts[unit as usize] = 1);
            }
        }
    }
}

/// Walker's alias table: a weighted pick in constant time.
struct Alias(Vec<(f64, u32)>);

impl Alias {
    fn new(chances: &[f64]) -> Self {
        let scale = chances.len() as f64 / chances.iter().sum::<f64>();
        let mut cells: Vec<_> =
            (0..).zip(chances).map(|(index, chance)| (chance * scale, index)).collect_fallibly();
        // Those under their share come first, and are topped up from those over it, which then join them.
        let (mut order, mut under, mut over) = (zeros(cells.len()), 0, cells.len());
        for &(share, index) in &cells {
            (order[under], order[over - 1]) = (index, index);
            (under, over) = (under + usize::from(share < 1.0), over - usize::from(share >= 1.0));
        }
        let mut next = 0;
        while next < over && over < order.len() {
            let (small, large) = (order[next] as usize, order[over] as usize);
            cells[small].1 = large as u32;
            cells[large].0 -= 1.0 - cells[small].0;
            (next, over) = (next + 1, over + usize::from(cells[large].0 < 1.0));
        }
        Self(cells)
    }

    #[inline]
    fn pick(&self, rng: &mut Rng) -> usize {
        let index = rng.below(self.0.len());
        std::hint::select_unpredictable(rng.uniform() < self.0[index].0, index, self.0[index].1 as usize)
    }
}
