//! The rows that a booster learns from or is judged on: their targets, weights and scores so far.

use std::ops::Range;

use crate::data::{Outputs, Targets};
use crate::forest::common_unit;
use crate::support::error::{Result, ensure, table};
use crate::support::memory::{CollectFallibly, large_zeros};
use crate::support::real::{Real, TWO_52};

/// The rows that one word of a bitmap stands for. Every array with a cell for each row is padded to a multiple of
/// this, so that vectors need no special case at its end.
pub(super) const WORD_ROWS: usize = 64;

/// Sums of floats are taken over chunks of this many rows, and then added in order. A thread's share is whole chunks,
/// so the sums do not depend on the threads. A chunk's derivatives also fit the first-level cache.
pub(super) const CHUNK_ROWS: usize = 256;

/// Weights that are multiples of one unit, up to this total, are counted exactly as repeated rows would be.
const MAX_WHOLE_WEIGHT: f64 = (1 << 24) as f64;

/// What is known of some rows besides their features.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    /// What should be predicted.
    pub targets: &'a Targets,
    /// Each row's weight. A row of weight zero is left out.
    pub weights: Option<&'a [f64]>,
    /// For each row in turn, what each of its raw scores has besides the bias before the first round.
    pub offsets: Option<&'a [f64]>,
}

impl<'a> Rows<'a> {
    /// Rows of equal weight, without offsets.
    pub fn new(targets: &'a Targets) -> Self {
        Self { targets, weights: None, offsets: None }
    }
}

/// The numbers of the rows that have any weight.
pub(super) fn kept_rows(n_rows: usize, weights: Option<&[f64]>) -> Result<Vec<u32>> {
    ensure!(n_rows > 0 && u32::try_from(n_rows).is_ok(), Data, "y has {n_rows} rows");
    let Some(weights) = weights else { return Ok((0..n_rows as u32).collect_fallibly()) };
    ensure!(weights.len() == n_rows, Data, "y and the weights differ in length");
    let total: f64 = weights.iter().sum();
    ensure!(
        weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite(),
        Data,
        "the weights must not be negative or all zero, and their sum must be finite"
    );
    Ok((0..n_rows as u32).filter(|&row| weights[row as usize] > 0.0).collect_fallibly())
}

/// Divides rows among at most `n_parts` threads, in whole chunks. All parts but the last have this many rows.
pub(super) fn part_rows(n_rows: usize, n_parts: usize) -> usize {
    n_rows.div_ceil(n_parts).next_multiple_of(CHUNK_ROWS)
}

/// The ranges of those parts.
pub(super) fn parts(n_rows: usize, n_parts: usize) -> impl Iterator<Item = Range<usize>> {
    let len = part_rows(n_rows, n_parts);
    (0..n_rows).step_by(len).map(move |start| start..n_rows.min(start + len))
}

/// An array of zeros with a cell for each row, and the padding.
pub(super) fn padded<T: bytemuck::Zeroable>(n_rows: usize) -> Vec<T> {
    large_zeros(n_rows.next_multiple_of(WORD_ROWS))
}

/// The weights of the rows that have any.
#[derive(Debug, Clone)]
pub(super) struct Weights {
    /// Each row's weight as a multiple of `unit`. It is `None` if they are all 1.
    pub multiples: Option<Vec<f64>>,
    /// What whole weights have in common, and otherwise the heaviest row's, so that no product with a multiple overflows.
    pub unit: f64,
    /// The sum of the multiples.
    pub total: f64,
    /// Whether the multiples are small integers, which count exactly as repeated rows do.
    pub are_whole: bool,
}

impl Weights {
    fn new(weights: Option<&[f64]>, kept: &[u32]) -> Self {
        let ones = |unit| Self { multiples: None, unit, total: kept.len() as f64, are_whole: true };
        let Some(weights) = weights else { return ones(1.0) };
        let values = || kept.iter().map(|&row| weights[row as usize]);
        let heaviest = values().fold(0.0, f64::max);
        if values().all(|weight| weight == heaviest) {
            return ones(heaviest);
        }
        let whole_unit = common_unit(weights, MAX_WHOLE_WEIGHT);
        let (unit, are_whole) = (whole_unit.unwrap_or(heaviest), whole_unit.is_some());
        let multiple =
            |weight: f64| if are_whole { (weight / unit).round_to_integer() } else { weight / unit };
        let mut multiples = padded(kept.len());
        multiples.iter_mut().zip(values()).for_each(|(cell, weight)| *cell = multiple(weight));
        Self { total: multiples.iter().sum(), multiples: Some(multiples), unit, are_whole }
    }

    /// A row's weight as a positive integer, for sums that must not depend on their order. They stay below 2^53.
    #[inline(always)]
    pub fn as_integer(&self, row: usize) -> i64 {
        let scale = if self.are_whole { 1.0 } else { TWO_52 / self.total };
        ((self.of(row) * scale) as i64).max(1)
    }

    /// A row's multiple.
    #[inline(always)]
    pub fn of(&self, row: usize) -> f64 {
        self.multiples.as_ref().map_or(1.0, |multiples| multiples[row])
    }
}

/// The rows that have any weight, numbered afresh from 0.
#[derive(Debug, Clone)]
pub(super) struct KeptRows {
    pub len: usize,
    /// For each output, each row's number. There are none if the targets are classes.
    pub targets: Vec<Vec<f64>>,
    /// Each row's class, if the targets are classes.
    pub classes: Vec<u16>,
    pub weights: Weights,
}

/// For each score, what the offsets and the trees add up to in each row. The raw score is the bias plus this, just as
/// in a prediction, so a warm start goes on from the same bits.
pub(super) type TreeSums = Vec<Vec<f64>>;

impl KeptRows {
    /// Copies the targets and the weights of the rows whose numbers are `kept`.
    pub fn new(rows: Rows, kept: &[u32]) -> Self {
        let output = |output: usize| {
            let mut values = padded(kept.len());
            let cells = values.iter_mut().zip(kept);
            cells.for_each(|(value, &row)| *value = rows.targets.row(row as usize)[output]);
            values
        };
        let (targets, classes) = match rows.targets.outputs() {
            Outputs::Numbers(n_outputs) => ((0..*n_outputs).map(output).collect(), Vec::new()),
            Outputs::Classes(_) => (
                Vec::new(),
                kept.iter().map(|&row| rows.targets.row(row as usize)[0] as u16).collect_fallibly(),
            ),
        };
        Self { len: kept.len(), targets, classes, weights: Weights::new(rows.weights, kept) }
    }

    /// The weighted mean of a function of one output's target.
    pub fn mean(&self, output: usize, value: impl Fn(f64) -> f64) -> f64 {
        // Measured from the first row, the mean of equal values is exact, and a large offset costs no precision.
        let targets = &self.targets[output][..self.len];
        let origin = value(targets[0]);
        let terms = targets.iter().enumerate().map(|(row, &y)| self.weights.of(row) * (value(y) - origin));
        origin + terms.sum::<f64>() / self.weights.total
    }
}

/// The sums before the first round.
pub(super) fn first_sums(rows: Rows, kept: &[u32], n_scores: usize) -> Result<TreeSums> {
    let mut sums: TreeSums = (0..n_scores).map(|_| padded(kept.len())).collect_fallibly();
    let Some(offsets) = rows.offsets else { return Ok(sums) };
    ensure!(
        offsets.len() == rows.targets.n_rows() * n_scores && offsets.iter().all(|offset| offset.is_finite()),
        Data,
        "the initial scores must be {n_scores} finite numbers for each row"
    );
    for (score, sums) in sums.iter_mut().enumerate() {
        sums.iter_mut().zip(kept).for_each(|(sum, &row)| *sum = offsets[row as usize * n_scores + score]);
    }
    Ok(sums)
}

/// For each of `n_rows` rows in turn, each raw score.
pub(super) fn raw_scores(sums: &TreeSums, bias: &[f64], n_rows: usize) -> Result<Vec<f64>> {
    let mut scores = table(n_rows, bias.len(), 0.0)?;
    for (row, scores) in scores.chunks_mut(bias.len()).enumerate() {
        for ((score, sums), bias) in scores.iter_mut().zip(sums).zip(bias) {
            *score = sums[row] + bias;
        }
    }
    Ok(scores)
}

/// The number of classes, if the targets are one output's classes.
pub(super) fn n_classes(outputs: &Outputs) -> Result<Option<usize>> {
    let Outputs::Classes(counts) = outputs else { return Ok(None) };
    ensure!(
        counts.len() == 1,
        Data,
        "a booster predicts one class for each row, but y has {} columns",
        counts.len()
    );
    ensure!(
        counts[0] <= u16::MAX.into(),
        Data,
        "a booster takes at most {} classes, but y has {}",
        u16::MAX,
        counts[0]
    );
    Ok(Some(counts[0] as usize))
}
