//! Draws a tree's rows: its *bag*.
//!
//! Bags are never stored. A saved forest draws its bags again from each tree's seed, so the result of this file and of
//! `stratum.rs` is part of the model file's format, and must never change. That includes the order in which random
//! numbers are used.
//!
//! | Sampling | What is drawn |
//! |---|---|
//! | None | Nothing. Each row with a positive weight is in the bag once. |
//! | Plain | Rows, from one [stratum](Stratum) of them all |
//! | By class | Rows, from a stratum for each class |
//! | By group | Groups. Each row is in the bag as often as its group was drawn. |
//! | By group and class | Groups, and then rows of those groups from a stratum for each class |

use super::stratum::{MAX_DRAWS, Stratum, Units};
use crate::forest::{Bagging, ClassSampling, SampleSize, Sampling};
use crate::support::error::{Error, Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, with_capacity};
use crate::support::rng::Rng;

/// `1 - 1/e`: the share of distinct rows in a bootstrap, and so the usual size of a draw without replacement.
const BOOTSTRAP_SHARE: f64 = 0.632;
/// A count times a share may come out just below the integer that was meant, as `100 * 0.29` does. This much is added,
/// relative to the product. It is thousands of times the rounding error, but under 0.003 of a draw at [`MAX_DRAWS`].
const ROUNDING_ALLOWANCE: f64 = 1e-12;

/// The rows drawn for one tree.
#[derive(Debug, Clone, Default)]
pub struct Bag {
    /// How often each row was drawn.
    pub counts: Vec<u32>,
    /// How often each group was drawn, if there are groups.
    group_counts: Vec<u32>,
}

/// A checked [`Bagging`], ready to draw.
#[derive(Debug, Clone)]
pub struct Sampler<'a> {
    bagging: &'a Bagging,
    groups: Option<Groups<'a>>,
    /// The strata of rows. There are none if rows are not drawn one by one.
    strata: Vec<Stratum>,
}

#[derive(Debug, Clone)]
struct Groups<'a> {
    /// Each row's group.
    of_row: &'a [u32],
    stratum: Stratum,
}

impl<'a> Sampler<'a> {
    /// Checks the plan and prepares it.
    pub fn new(bagging: &'a Bagging) -> Result<Self> {
        let rows = rows_with_weight(bagging)?;
        let mut sampler = Self { bagging, groups: None, strata: Vec::new() };
        let Some(sampling) = &bagging.sampling else { return Ok(sampler) };
        if let Some(groups) = &sampling.groups {
            ensure!(groups.len() == bagging.n_rows, Data, "y and the groups differ in length");
            sampler.groups = Some(Groups::new(groups, &rows, sampling)?);
        }
        if let Some(classes) = &sampling.classes {
            sampler.strata = class_strata(rows, bagging, sampling, classes)?;
        } else if sampling.groups.is_none() {
            let n_draws = scaled(rows.len(), draws_per_row(sampling, rows.len())?);
            let weights = bagging.weights.as_deref();
            sampler.strata.push_fallibly(Stratum::new(Units::All, rows, weights, n_draws, sampling.replace)?);
        }
        Ok(sampler)
    }

    /// Draws the rows of the tree with this seed.
    pub fn draw(&self, seed: u32, bag: &mut Bag) {
        let n_rows = self.bagging.n_rows;
        let mut rng = Rng::new(!u64::from(seed));
        let Bag { counts, group_counts } = bag;
        counts.clear();
        counts.resize_fallibly(n_rows, 0);
        if let Some(groups) = &self.groups {
            group_counts.clear();
            group_counts.resize_fallibly(n_rows, 0);
            groups.stratum.draw(&mut rng, None, group_counts);
        }
        let group_count =
            |row: usize| self.groups.as_ref().map_or(1, |groups| group_counts[groups.of_row[row] as usize]);
        for stratum in &self.strata {
            stratum.draw(&mut rng, self.groups.as_ref().map(|_| &group_count as _), counts);
        }
        // If the groups that were drawn hold none of the wanted classes, the tree gets those groups whole.
        let drew_nothing = || self.groups.is_some() && counts.iter().all(|&count| count == 0);
        if self.strata.is_empty() || drew_nothing() {
            let weights = self.bagging.weights.as_deref();
            for (row, count) in counts.iter_mut().enumerate() {
                *count = group_count(row) * u32::from(weights.is_none_or(|weights| weights[row] > 0.0));
            }
        }
    }

    /// Whether the tree saw neither this row nor any of its group.
    #[inline]
    pub fn is_out(&self, bag: &Bag, row: usize) -> bool {
        match &self.groups {
            None => bag.counts[row] == 0,
            Some(groups) => bag.group_counts[groups.of_row[row] as usize] == 0,
        }
    }
}

impl<'a> Groups<'a> {
    /// The groups that hold any of `rows`.
    fn new(of_row: &'a [u32], rows: &[u32], sampling: &Sampling) -> Result<Self> {
        ensure!(
            of_row.iter().all(|&group| (group as usize) < of_row.len()),
            Data,
            "groups must be numbered from 0"
        );
        let mut groups: Vec<_> = rows.iter().map(|&row| of_row[row as usize]).collect_fallibly();
        groups.sort_unstable();
        groups.dedup();
        // If rows are then drawn by class, the size that was asked for applies to them instead.
        let share = match sampling.classes {
            Some(_) => usual_draws_per_row(sampling),
            None => draws_per_row(sampling, rows.len())?,
        };
        let n_draws = scaled(groups.len(), share);
        Ok(Self { of_row, stratum: Stratum::new(Units::All, groups, None, n_draws, sampling.replace)? })
    }
}

/// Checks the weights, and gives the rows whose weight is positive.
fn rows_with_weight(bagging: &Bagging) -> Result<Vec<u32>> {
    let n_rows = bagging.n_rows;
    let weights = bagging.weights.as_deref();
    ensure!(n_rows <= MAX_DRAWS, Data, "{n_rows} rows are too many");
    ensure!(
        weights.is_none_or(|weights| weights.len() == n_rows),
        Data,
        "y and the weights differ in length"
    );
    ensure!(
        weights.into_iter().flatten().all(|weight| (0.0..f64::INFINITY).contains(weight)),
        Data,
        "weights must be finite and not negative"
    );
    let mut rows = with_capacity(n_rows);
    rows.extend((0..n_rows as u32).filter(|&row| weights.is_none_or(|weights| weights[row as usize] > 0.0)));
    ensure!(!rows.is_empty(), Data, "the weights must not all be zero");
    Ok(rows)
}

fn usual_draws_per_row(sampling: &Sampling) -> f64 {
    if sampling.replace { 1.0 } else { BOOTSTRAP_SHARE }
}

/// The size that was asked for, as a share of `n_rows`.
fn draws_per_row(sampling: &Sampling, n_rows: usize) -> Result<f64> {
    let share = match sampling.size {
        SampleSize::Usual => usual_draws_per_row(sampling),
        SampleSize::Rows(n_draws) => n_draws as f64 / n_rows as f64,
        SampleSize::Share(share) => share,
    };
    ensure!(share > 0.0, Parameter("max_samples"), "must be above zero");
    Ok(share)
}

/// A share of a count, rounded down, but not by a mere rounding error and not to zero.
fn scaled(count: usize, share: f64) -> usize {
    ((count as f64 * share * (1.0 + ROUNDING_ALLOWANCE)) as usize).max(1)
}

/// A stratum for each class from which any rows are wanted.
fn class_strata(
    mut rows: Vec<u32>,
    bagging: &Bagging,
    sampling: &Sampling,
    classes: &ClassSampling,
) -> Result<Vec<Stratum>> {
    let labels = bagging.labels.as_deref().filter(|labels| labels.len() == bagging.n_rows);
    let labels = labels.ok_or_else(|| Error::Data("drawing classes apart needs each row's class".into()))?;
    let has_given_counts = matches!(classes, ClassSampling::Rows(_));
    ensure!(
        !has_given_counts || sampling.size == SampleSize::Usual,
        Parameter("class_sampling"),
        "gives the numbers of rows, so max_samples cannot"
    );
    ensure!(
        sampling.replace || *classes != ClassSampling::Over,
        Parameter("class_sampling"),
        "repeats rows when it over-samples, so it needs replace=True"
    );

    let label = |&row: &u32| labels[row as usize] as usize;
    rows.sort_unstable_by_key(|row| (label(row), *row));
    let rows_by_class = rows.chunk_by(|a, b| label(a) == label(b)).collect_fallibly();
    let rarest = rows_by_class.iter().map(|rows| rows.len()).fold(usize::MAX, usize::min);
    let commonest = rows_by_class.iter().map(|rows| rows.len()).fold(0, usize::max);
    let wanted = |rows: &[u32]| match classes {
        ClassSampling::Under => rarest,
        ClassSampling::Over => commonest,
        ClassSampling::Stratified => rows.len(),
        ClassSampling::Rows(counts) => counts.get(label(&rows[0])).copied().unwrap_or(0),
    };
    let share = if has_given_counts {
        1.0
    } else {
        draws_per_row(sampling, rows_by_class.iter().map(|rows| wanted(rows)).sum())?
    };
    let mut strata = Vec::new();
    for rows in rows_by_class.into_iter().filter(|rows| wanted(rows) > 0) {
        let n_draws = scaled(wanted(rows), share);
        let weights = bagging.weights.as_deref();
        strata.push_fallibly(Stratum::new(
            Units::OneClass,
            copied(rows),
            weights,
            n_draws,
            sampling.replace,
        )?);
    }
    ensure!(!strata.is_empty(), Parameter("class_sampling"), "draws no rows");
    Ok(strata)
}
