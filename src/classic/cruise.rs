//! CRUISE (Kim and Loh, 2001): tests choose the feature, alone or in pairs, and linear discriminant analysis
//! of its Box-Cox transform gives up to one branch for each class.

use statrs::function::erf::erfc;

use super::data::Case;
use super::discriminant::{Choice, Cloud, Line, select};
use super::grow::{Site, summarise};
use super::significance::{normal_score, pearson};
use super::tally::{Tally, sum};
use super::{Data, Limits, Pruned, Sizing, Split};
use crate::support::error::Result;
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;
use crate::support::rng::Rng;

/// The shuffles of the classes, and the most rows, from which the 2D method's bias is measured.
const SHUFFLES: usize = 100;
const SHUFFLED_ROWS: usize = 1_000;
/// The power of Box and Cox is sought within this of zero, in this many steps of golden section.
const MAX_POWER: f64 = 2.0;
const POWER_STEPS: usize = 12;

/// How CRUISE chooses a feature.
#[derive(Debug, Clone, Copy)]
pub enum Cruise {
    /// As QUEST does.
    OneD {
        /// The level of the tests, before Bonferroni's adjustment.
        alpha: f64,
    },
    /// By chi-square tests of each feature and of each pair, which find interactions.
    TwoD {
        /// Seeds the shuffles that measure its bias.
        seed: u64,
    },
}

impl Cruise {
    /// Grows a tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, sizing: &Sizing, control: Control) -> Result<Pruned> {
        data.expect(true)?;
        let boost = if let Self::TwoD { seed } = self { fair_boost(data, seed, control) } else { 1.0 };
        sizing.fit(data, limits, control, |site, tally| {
            let choice = match self {
                Self::OneD { alpha } => select(site, tally, alpha)?,
                Self::TwoD { .. } => {
                    let [ordered, unordered] = contest(site, &coarsen(site, tally), tally);
                    let feature = if boost * ordered.0 >= unordered.0 { ordered.1 } else { unordered.1 }?;
                    Choice { feature, test: None, is_by_spread: false }
                }
            };
            Some(split(site, choice, tally))
        })
    }
}

/// A feature that varies in a node, as a few groups numbered from 1: its levels, or its quarters.
struct Coarse {
    feature: usize,
    is_unordered: bool,
    n_groups: usize,
    /// Each case's group, or 0 for a gap.
    groups: Vec<u32>,
}

impl Coarse {
    /// In a pair, quarters give way to halves: this many bits of a group are dropped.
    fn shift(&self) -> usize {
        usize::from(!self.is_unordered)
    }
}

fn coarsen(site: &Site, tally: &mut Tally) -> Vec<Coarse> {
    let mut features = Vec::new();
    for (feature, column) in site.columns() {
        let (table, is_unordered) = (tally.by_rank(site, column), column.is_unordered);
        if table.keys.len() < 2 {
            continue;
        }
        let (mut firsts, mut below, total) = (Vec::new(), 0.0, sum(&table.cells));
        for (&rank, weight) in table.keys.iter().zip(table.rows().map(sum)) {
            // Tied values lie in the quarter of their middle, so that even two values fall in both halves.
            let quarter = ((4.0 * below + 2.0 * weight) / total).min(3.0) as usize;
            firsts.resize(if is_unordered { firsts.len() } else { quarter } + 1, rank);
            below += weight;
        }
        let group = |case: &Case| firsts.partition_point(|&first| first as usize <= column.rank(case)) as u32;
        let n_groups = if is_unordered { firsts.len() } else { 4 };
        features.push(Coarse {
            feature,
            is_unordered,
            n_groups,
            groups: site.cases.iter().map(group).collect_fallibly(),
        });
    }
    features
}

/// The highest normal score that speaks for an ordered feature, with that feature; then the same for an
/// unordered one. A pair speaks for its unordered member or, of two alike, for the stronger alone.
fn contest(site: &Site, features: &[Coarse], tally: &mut Tally) -> [(f64, Option<usize>); 2] {
    let mut best = [(f64::NEG_INFINITY, None); 2];
    let mut enter = |score: f64, one: &Coarse| {
        let best = &mut best[usize::from(one.is_unordered)];
        if score > best.0 + 1e-9 {
            *best = (score, Some(one.feature));
        }
    };
    let alone =
        |one: &Coarse| score(tally.by_key(site, one.n_groups + 1, |place, _| one.groups[place] as usize));
    let scores: Vec<_> = features.iter().map(alone).collect();
    features.iter().zip(&scores).for_each(|(one, &score)| enter(score, one));
    for (i, a) in features.iter().enumerate().take_while(|_| site.control.check().is_ok()) {
        for (j, b) in features[..i].iter().enumerate() {
            let (height, width) = (a.n_groups >> a.shift(), b.n_groups >> b.shift());
            if height.saturating_mul(width) < u32::MAX as usize {
                let cell = |place: usize, _: &Case| match (a.groups[place] as usize, b.groups[place] as usize)
                {
                    (0, _) | (_, 0) => 0,
                    (row, column) => 1 + ((row - 1) >> a.shift()) * width + ((column - 1) >> b.shift()),
                };
                let speaker =
                    if (a.is_unordered, scores[i]) > (b.is_unordered, scores[j] + 1e-9) { a } else { b };
                enter(score(tally.by_key(site, height * width + 1, cell)), speaker);
            }
        }
    }
    best
}

/// A table's chi-square as a standard normal score: exact for one degree of freedom, and otherwise by the
/// approximation of Peizer and Pratt.
fn score(table: &Tally) -> f64 {
    let Some((statistic, freedom)) = pearson(table.rows()) else { return f64::NEG_INFINITY };
    let (statistic, rest) = (statistic.max(1e-12), freedom - 1.0);
    let w = statistic - rest;
    if rest == 0.0 {
        normal_score(erfc((statistic / 2.0).sqrt())).min(statistic.sqrt())
    } else if w.abs() < 1e-4 * rest {
        (w - 1.0 / 3.0) / (2.0 * rest).sqrt()
    } else {
        (w - 1.0 / 3.0) / w.abs() * (rest * (rest / statistic).ln() + w).sqrt()
    }
}

/// Mixed pairs speak for their unordered member, which favours it. This is the factor on the ordered features'
/// scores at which they win their share of the contests when the classes are shuffled.
fn fair_boost(data: &Data, seed: u64, control: Control) -> f64 {
    let (mut rng, mut tally) = (Rng::new(seed), Tally::default());
    let mut cases: Vec<_> = data.cases.iter().map(|&case| Case { weight: 1.0, ..case }).collect_fallibly();
    rng.shuffle(&mut cases);
    cases.truncate(SHUFFLED_ROWS);
    let node = summarise(data, &mut cases);
    let features = coarsen(&Site { data, node: &node, cases: &cases, control }, &mut tally);
    let n_ordered = features.iter().filter(|one| !one.is_unordered).count();
    if n_ordered == 0 || n_ordered == features.len() {
        return 1.0;
    }
    let mut classes: Vec<_> = cases.iter().map(|case| case.class).collect_fallibly();
    let mut needed = [0.0; SHUFFLES].map(|_| {
        rng.shuffle(&mut classes);
        cases.iter_mut().zip(&classes).for_each(|(case, &class)| case.class = class);
        let [ordered, unordered] =
            contest(&Site { data, node: &node, cases: &cases, control }, &features, &mut tally);
        if ordered.0 >= unordered.0 { 1.0 } else { unordered.0.max(0.0) / ordered.0.max(0.1) }
    });
    needed.sort_by(f64::total_cmp);
    needed[SHUFFLES * n_ordered / features.len()].max(1.0)
}

fn split(site: &Site, choice: Choice, tally: &mut Tally) -> Split {
    let column = &site.data.columns[choice.feature];
    let line = Line::new(column, tally.by_rank(site, column));
    let cuts = if choice.is_by_spread {
        // The cuts are found on the distance from the mean, and made on both sides of it.
        let mean = line.mean();
        let radii = cuts(&line.map(|x| (x - mean).abs()), f64::INFINITY);
        radii
            .iter()
            .rev()
            .map(|radius| mean - radius)
            .chain(radii.iter().map(|radius| mean + radius))
            .collect()
    } else {
        cuts(&line, if column.is_unordered { f64::INFINITY } else { -column.centre / column.unit })
    };
    line.split(column, choice, cuts)
}

/// The boundaries between the classes after the transform of Box and Cox. It measures from `zero` if all the
/// values are above that, and otherwise from one step below the lowest.
fn cuts(line: &Line, zero: f64) -> Vec<f64> {
    let lowest_above =
        |floor: f64| line.xs.iter().copied().filter(|&x| x > floor).fold(f64::INFINITY, f64::min);
    let low = lowest_above(f64::NEG_INFINITY);
    let base = if low > zero { low - zero } else { lowest_above(low + 1e-12 * low.abs()) - low };
    let logs = line.map(|x| ((x - low) / base).ln_1p());
    // Dividing by the geometric mean makes the sums of squares of different powers comparable.
    let centre = logs.mean();
    let transform = |power: f64| logs.map(|log| (power * (log - centre)).exp_m1() / power);
    let spread = |power: f64| transform(power).clouds().iter().map(|class| class.squares).sum::<f64>();
    // Every power treats two values alike.
    let power = if line.xs.len() > 2 { minimise(spread) } else { 1.0 };
    let transformed = transform(power);
    let classes = transformed.clouds();
    let variance = classes.iter().map(|class| class.squares).sum::<f64>()
        / (classes.iter().map(|class| class.weight).sum::<f64>() - classes.len() as f64).max(1.0);
    // If the priors send every row one way, they are dropped, which is to take the variance as zero.
    let found =
        [variance, 0.0].into_iter().map(|variance| transformed.useful(boundaries(classes.clone(), variance)));
    let restore = |cut: f64| low + base * ((power * cut).ln_1p() / power + centre).exp_m1();
    found.into_iter().find(|cuts| !cuts.is_empty()).unwrap_or_default().into_iter().map(restore).collect()
}

/// Golden-section search. Its points are never exactly zero, where the transform would need its limit.
fn minimise(cost: impl Fn(f64) -> f64) -> f64 {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let (mut near, mut far) = (-MAX_POWER, MAX_POWER);
    let mut best = far + GOLDEN * (near - far);
    let mut least = cost(best);
    for _ in 0..POWER_STEPS {
        let next = near + GOLDEN * (far - near);
        let found = cost(next);
        if found < least * (1.0 - 1e-9) {
            (near, best, least) = (best, next, found);
        } else {
            (near, far) = (next, near);
        }
    }
    best
}

/// Where the likeliest class changes, for normal classes of one variance, with their weights as priors.
fn boundaries(mut classes: Vec<Cloud>, variance: f64) -> Vec<f64> {
    classes.sort_by(|a, b| a.mean.total_cmp(&b.mean).then(b.weight.total_cmp(&a.weight)));
    classes.dedup_by_key(|class| class.mean);
    let meet = |a: Cloud, b: Cloud| {
        a.mean.midpoint(b.mean) + variance * (a.weight / b.weight).ln() / (b.mean - a.mean)
    };
    let (mut winners, mut cuts) = (vec![classes[0]], Vec::new());
    for &class in &classes[1..] {
        // A class that is overtaken before it takes the lead never wins.
        while cuts.last().is_some_and(|&cut| meet(winners[cuts.len()], class) <= cut) {
            cuts.pop();
            winners.pop();
        }
        cuts.push(meet(winners[cuts.len()], class));
        winners.push(class);
    }
    cuts
}
