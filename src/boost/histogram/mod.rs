//! Grows a booster's trees from histograms of binned columns. `docs/histogram-search.md` explains the method.
//!
//! | File | Job |
//! |---|---|
//! | `edges.rs`, `feature.rs`, `coder.rs`, `binning.rs` | Cut each column into bins, and store each row's bin by column |
//! | `bundles.rs`, `layout.rs` | Store the bins again by row, in as few bytes as will hold them |
//! | `grid.rs` | Turns the derivatives into integers, whose sums are exact |
//! | `partition.rs`, `shard.rs` | One thread's share of the rows, and the nodes that they are in |
//! | `cell.rs`, `fill.rs`, `squeezed.rs`, `cumulative.rs` | Add up a node's rows by bin, and then along the bins |
//! | `node.rs`, `threshold.rs`, `category.rs`, `guard.rs`, `searcher.rs` | Find a node's best split |
//! | `allowed.rs`, `grower.rs` | Choose each node's features, and the order of growth |

mod allowed;
mod binning;
mod bundles;
mod category;
mod cell;
mod coder;
mod cumulative;
mod edges;
mod feature;
mod fill;
mod grid;
mod grower;
mod guard;
mod layout;
mod node;
mod partition;
mod searcher;
mod shard;
mod squeezed;
mod threshold;

use std::sync::Arc;

use cell::{Cell, Counted, Plain, Wide};
use grower::HistogramGrower;
use layout::BinnedTable;

use super::derivatives::Derivatives;
use super::params::{Columns, HistogramParams};
use super::step::{Learn, Learner, Setup};
use crate::data::{Float, Matrix};
use crate::support::cpu::Cpu;
use crate::support::error::{Result, ensure};
use crate::support::memory::CollectFallibly;

/// A thread must have this many cells of the table to add up in a round. With fewer, it mostly waits for the others.
const MIN_CELLS_PER_THREAD: usize = 16_000;

/// Bins the kept rows of a matrix, and returns their learner with the size of its team.
pub(super) fn learner<T: Float>(
    matrix: Matrix<T>,
    columns: &Columns,
    growth: &HistogramParams,
    setup: Setup,
) -> Result<(Box<dyn Learn>, usize)> {
    let Setup { kept, rows, objective, params, control } = setup;
    let n_features = matrix.shape()[1];
    let n_scores = objective.scores.len();
    growth.check(n_features, columns)?;
    ensure!(
        !(objective.outputs.channels() > 2 && objective.link == crate::ensemble::Link::Softmax)
            || growth.monotonic.is_empty(),
        Parameter("monotonic"),
        "cannot be used here: monotonic constraints are not supported for multiclass classification."
    );
    let binning = binning::Binning::new(columns, kept, &rows.weights, growth, params);
    let features = binning.features(matrix, control)?;
    let table = Arc::new(BinnedTable::new(features, rows.len, binning.n_sampled(), params.cpu, control)?);

    let work = (table.cells_per_row() * rows.len as f64) as usize * n_scores;
    let team_size = control.threads().min(work / MIN_CELLS_PER_THREAD).max(1);
    let derivatives =
        |score| Derivatives::new(rows.len, objective.has_unit_hessians, objective.units(score, rows));
    let derivatives = objective.scores.iter().map(derivatives).collect_fallibly();
    let learner = if grid::needs_wide_sums(objective, rows) {
        learner_of::<Wide>
    } else if objective.has_unit_hessians && rows.weights.multiples.is_none() {
        learner_of::<Plain>
    } else {
        learner_of::<Counted>
    };
    Ok((learner(&table, derivatives, growth, params.cpu, n_features, team_size), team_size))
}

fn learner_of<C: Cell>(
    table: &Arc<BinnedTable>,
    derivatives: Vec<Derivatives<f32>>,
    growth: &HistogramParams,
    cpu: Cpu,
    n_features: usize,
    team_size: usize,
) -> Box<dyn Learn> {
    let grower = |team_size| HistogramGrower::<C>::new(Arc::clone(table), growth, cpu, team_size);
    Box::new(Learner::new(derivatives, n_features, team_size, grower))
}
