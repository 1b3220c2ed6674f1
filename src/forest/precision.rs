//! Finds the splits that tools which round their input to `f32` cannot follow.

use std::collections::BTreeMap;

use crate::data::{Column, Features, with_ranks};
use crate::forest::Forest;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;
use crate::tree::Rule;

/// Training values from `low` to `high` that all round to one `f32`, and how many rows hold them.
struct Run {
    low: f64,
    high: f64,
    rows: u32,
}

fn merged_runs(column: &Column) -> Vec<Run> {
    let (mut runs, mut counts) = (Vec::<Run>::new(), Vec::new());
    for rank in 1..column.n_ranks() as u32 {
        let (low, high) = (column.top(rank - 1), column.value(rank));
        if low as f32 == high as f32 {
            if counts.is_empty() {
                counts.resize_fallibly(column.n_ranks(), 0);
                with_ranks!(&column.ranks, ranks => ranks.iter().for_each(|&rank| counts[rank as usize] += 1));
            }
            let [before, rows] = [rank - 1, rank].map(|rank| counts[rank as usize]);
            match runs.last_mut() {
                Some(run) if run.high as f32 == low as f32 => (run.high, run.rows) = (high, run.rows + rows),
                _ => runs.push_fallibly(Run { low, high, rows: before + rows }),
            }
        }
    }
    runs
}

impl Forest {
    /// Each feature that is split between training values that `f32` merges, with the share of the rows that
    /// hold such values in the average tree.
    pub fn merged_splits(&self, features: &Features, control: Control) -> Result<Vec<(usize, f64)>> {
        let runs =
            control.map(&features.candidates, |column| Ok((column.feature as usize, merged_runs(column))))?;
        let runs: BTreeMap<_, _> = runs.into_iter().filter(|(_, runs)| !runs.is_empty()).collect();
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let cuts = control.map(self.ensemble.members(), |member| {
            let cut = |node: usize| {
                let runs = runs.get(&member.tree.feature(node)?)?;
                let Rule::Threshold { feature, threshold, .. } = member.tree.rule(node)? else { return None };
                let run = runs.get(runs.partition_point(|run| run.high <= threshold))?;
                (run.low <= threshold).then_some((feature, run.rows))
            };
            Ok((0..member.tree.n_nodes()).filter_map(cut).collect_fallibly())
        })?;
        let mut rows = BTreeMap::<_, f64>::new();
        cuts.iter()
            .flatten()
            .for_each(|&(feature, held)| *rows.entry(feature).or_default() += f64::from(held));
        let all = (self.ensemble.n_trees() * features.n_rows()) as f64;
        Ok(rows.into_iter().map(|(feature, rows)| (feature, (rows / all).min(1.0))).collect())
    }
}
