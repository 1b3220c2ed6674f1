//! Finds the splits that tools which round their input to `f32` cannot follow.
//!
//! If two training values round to the same `f32` and a tree splits between them, such a tool sends both the same
//! way. The exports to those tools use this to refuse a model that they would misread.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use crate::data::{Column, Features, with_ranks};
use crate::ensemble::Ensemble;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::parallel::Control;
use crate::tree::{Rule, Tree};

/// Distinct training values, from `low` to `high`, that all round to one `f32`.
#[derive(Debug, Clone)]
pub(crate) struct MergedRun {
    low: f64,
    high: f64,
    /// The number of training rows that hold these values.
    rows: u32,
}

/// Each feature that is split between training values that `f32` merges, with the share of the rows that hold such
/// values in the average tree. `features` are those that the ensemble was trained on.
pub fn merged_splits(
    ensemble: &Ensemble,
    features: &Features,
    control: Control,
) -> Result<Vec<(usize, f64)>> {
    let runs =
        control.map(&features.candidates, |column| Ok((column.feature as usize, column_runs(column))))?;
    splits_in_runs(ensemble, runs, features.n_rows(), control)
}

/// The same, from each feature's runs among this many rows.
pub(crate) fn splits_in_runs(
    ensemble: &Ensemble,
    runs: impl IntoIterator<Item = (usize, Vec<MergedRun>)>,
    n_rows: usize,
    control: Control,
) -> Result<Vec<(usize, f64)>> {
    let runs: BTreeMap<_, _> = runs.into_iter().filter(|(_, runs)| !runs.is_empty()).collect();
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    let by_tree = control.map(ensemble.members(), |member| Ok(split_runs(&member.tree, &runs)))?;
    let mut rows_by_feature = BTreeMap::<usize, f64>::new();
    for &(feature, rows) in by_tree.iter().flatten() {
        *rows_by_feature.entry(feature).or_default() += f64::from(rows);
    }
    let all_rows = (ensemble.n_trees() * n_rows) as f64;
    Ok(rows_by_feature.into_iter().map(|(feature, rows)| (feature, (rows / all_rows).min(1.0))).collect())
}

fn column_runs(column: &Column) -> Vec<MergedRun> {
    let count_rows = || {
        let mut counts = zeros(column.n_ranks());
        with_ranks!(&column.ranks, ranks => ranks.iter().for_each(|&rank| counts[rank as usize] += 1));
        counts
    };
    merged_runs(
        (1..column.n_ranks() as u32).map(|rank| [column.top(rank - 1), column.value(rank)]),
        count_rows,
    )
}

/// A column's runs, in increasing order, from the values on the two sides of each step from one rank to the next.
/// `count_rows` gives the number of rows of each rank. Most columns have no run, and never need it.
pub(crate) fn merged_runs(
    steps: impl Iterator<Item = [f64; 2]>,
    count_rows: impl FnOnce() -> Vec<u32>,
) -> Vec<MergedRun> {
    let mut runs = Vec::<MergedRun>::new();
    let counts = LazyCell::new(count_rows);
    for (rank, [low, high]) in (1..).zip(steps).filter(|&(_, [low, high])| low as f32 == high as f32) {
        let rows = counts[rank];
        match runs.last_mut() {
            Some(run) if run.high as f32 == low as f32 => {
                run.high = high;
                run.rows += rows;
            }
            _ => runs.push_fallibly(MergedRun { low, high, rows: counts[rank - 1] + rows }),
        }
    }
    runs
}

/// For each split whose threshold lies inside a run: its feature, and the run's number of rows.
fn split_runs(tree: &Tree, runs_by_feature: &BTreeMap<usize, Vec<MergedRun>>) -> Vec<(usize, u32)> {
    let split_run = |node: usize| {
        let runs = runs_by_feature.get(&tree.feature(node)?)?;
        let Rule::Threshold { feature, threshold, .. } = tree.rule(node)? else { return None };
        let run = runs.get(runs.partition_point(|run| run.high <= threshold))?;
        (run.low <= threshold).then_some((feature, run.rows))
    };
    (0..tree.n_nodes()).filter_map(split_run).collect_fallibly()
}
