//! Takes the training rows through a forest, and stores the distribution of the targets in each leaf.

use super::{HeldOut, LEAF_WEIGHT, LeafTargets, root_numbers};
use crate::data::{Float, Matrix, Outputs, Targets};
use crate::ensemble::ByLeaf;
use crate::forest::Forest;
use crate::forest::out_of_bag::RedrawnBag;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, filled, with_capacity, zeros};
use crate::support::parallel::Control;

/// The most rows kept for calibration. More would make the model larger, and this many fix a coverage to within about
/// 0.3 percentage points.
const MAX_HELD_OUT: usize = 20_000;

impl LeafTargets<'_> {
    /// Tabulates the targets of the rows that the forest was trained on. Also gives some of those rows, spread evenly
    /// over the targets, with their leaves in the trees that did not see them.
    pub fn new<T: Float>(
        forest: &Forest,
        matrix: Matrix<T>,
        targets: &Targets,
        control: Control,
    ) -> Result<(Self, HeldOut)> {
        forest.check_training_data(&matrix, targets)?;
        ensure!(*targets.outputs() == Outputs::Numbers(1), Data, "quantiles need one number for each row");
        let ensemble = forest.ensemble();
        let n_rows = targets.n_rows();
        let n_trees = ensemble.n_trees();
        ensure!(
            n_rows.saturating_mul(n_trees).max(ensemble.n_nodes()) < u32::MAX as usize,
            Data,
            "quantiles keep up to 2^32 pairs of a row and a tree, not {n_rows} x {n_trees}. Grow fewer trees."
        );
        let ranked = RankedTargets::new(targets);
        let weights = forest.origins()[0].as_ref().and_then(|origin| origin.bagging.weights.as_deref());
        let calibration_rows = ranked.spread_evenly(weights);

        let leaves = ensemble.apply(matrix, control)?;
        let tables = forest.map_bags(0..n_trees, n_rows, control, |bag| {
            let own_leaves = leaves[bag.tree_index..].iter().step_by(n_trees).copied().collect_fallibly();
            let n_nodes = forest.tree(bag.tree_index).n_nodes();
            Ok(TreeTable::new(n_nodes, &own_leaves, &ranked, &bag, &calibration_rows))
        })?;
        let held_out = held_out(forest, &calibration_rows, &leaves, &tables);
        // Joining the tables needs as much memory again, so this goes first.
        drop(leaves);

        let mut starts = with_capacity(ensemble.n_nodes() + 1);
        let mut entries = with_capacity(tables.iter().map(|table| table.entries.len()).sum());
        starts.push(0);
        for table in tables {
            starts.extend(table.ends.iter().map(|end| end + entries.len() as u32));
            entries.extend(table.entries);
        }
        Ok((Self { values: ranked.values.into(), starts: starts.into(), entries: entries.into() }, held_out))
    }
}

struct RankedTargets {
    /// The rows, in increasing order of target.
    sorted_rows: Vec<u32>,
    /// The distinct targets, in increasing order.
    values: Vec<f64>,
    /// Each row's position in `values`.
    ranks: Vec<u32>,
}

impl RankedTargets {
    fn new(targets: &Targets) -> Self {
        let target = |row: u32| targets.row(row as usize)[0];
        let mut sorted_rows: Vec<_> = (0..targets.n_rows() as u32).collect_fallibly();
        sorted_rows.sort_unstable_by(|&a, &b| target(a).total_cmp(&target(b)).then(a.cmp(&b)));
        let mut values = Vec::new();
        let mut ranks = zeros(targets.n_rows());
        for ties in sorted_rows.chunk_by(|&a, &b| target(a) == target(b)) {
            ties.iter().for_each(|&row| ranks[row as usize] = values.len() as u32);
            values.push_fallibly(target(ties[0]));
        }
        Self { sorted_rows, values, ranks }
    }

    /// Up to [`MAX_HELD_OUT`] rows with a positive weight: the middle one of each equal slice of the sorted rows.
    fn spread_evenly(&self, weights: Option<&[f64]>) -> Vec<u32> {
        let mut eligible = copied(&self.sorted_rows);
        eligible.retain(|&row| weights.is_none_or(|weights| weights[row as usize] > 0.0));
        let n_slices = eligible.len().min(MAX_HELD_OUT);
        let middle_of = |slice: usize| eligible[(2 * slice + 1) * eligible.len() / (2 * n_slices)];
        let mut rows: Vec<_> = (0..n_slices).map(middle_of).collect();
        rows.sort_unstable();
        rows
    }
}

/// One tree's part of a [`LeafTargets`].
struct TreeTable {
    /// Where each node's entries end.
    ends: Vec<u32>,
    entries: Vec<[u32; 2]>,
    /// For each calibration row, whether it is out of the tree's bag.
    is_out_of_bag: Vec<bool>,
}

impl TreeTable {
    /// `leaves` has the leaf of each training row.
    fn new(
        n_nodes: usize,
        leaves: &[u32],
        ranked: &RankedTargets,
        bag: &RedrawnBag,
        calibration_rows: &[u32],
    ) -> Self {
        // Every row is written, and only those in the bag are kept: a branch here could not be predicted.
        let mut leaves_and_rows = filled(leaves.len() + 1, (0, 0));
        let mut len = 0;
        for &row in &ranked.sorted_rows {
            leaves_and_rows[len] = (leaves[row as usize], row);
            len += usize::from(bag.count(row as usize) > 0);
        }
        let by_leaf = ByLeaf::new(n_nodes, &leaves_and_rows[..len]);
        let mut ends = with_capacity(n_nodes);
        let mut entries = with_capacity(n_nodes / 2 + 1);
        for node in 0..n_nodes {
            push_entries(by_leaf.rows(node), &ranked.ranks, bag, &mut entries);
            ends.push(entries.len() as u32);
        }
        let is_out_of_bag = calibration_rows.iter().map(|&row| bag.is_out(row as usize)).collect();
        Self { ends, entries, is_out_of_bag }
    }
}

/// Adds an entry for each distinct target of a leaf's rows, which are in increasing order of target.
#[inline]
fn push_entries(rows: &[u32], ranks: &[u32], bag: &RedrawnBag, entries: &mut Vec<[u32; 2]>) {
    if let [row] = rows {
        return entries.push_fallibly([ranks[*row as usize], LEAF_WEIGHT as u32]);
    }
    // Where weights were chances of being drawn, the counts already reflect them.
    let is_weighted = !bag.origin.bagging.draws_by_weight();
    let given_weight = |&row: &u32| if is_weighted { bag.weight(row as usize) } else { 1.0 };
    // Dividing by the heaviest keeps the total from overflowing.
    let heaviest = rows.iter().map(given_weight).fold(0.0, f64::max);
    let weight = |row: &u32| f64::from(bag.count(*row as usize)) * (given_weight(row) / heaviest);
    let total: f64 = rows.iter().map(weight).sum();
    let mut so_far = 0.0;
    for ties in rows.chunk_by(|&a, &b| ranks[a as usize] == ranks[b as usize]) {
        ties.iter().for_each(|row| so_far += weight(row));
        entries.push_fallibly([ranks[ties[0] as usize], (so_far / total * LEAF_WEIGHT + 0.5) as u32]);
    }
}

/// The calibration rows that any tree left out, with their leaves in those trees. `leaves` is by row and tree.
fn held_out(forest: &Forest, calibration_rows: &[u32], leaves: &[u32], tables: &[TreeTable]) -> HeldOut {
    let roots = root_numbers(forest);
    let n_trees = roots.len();
    let mut held_out = HeldOut { starts: vec![0], ..HeldOut::default() };
    for (index, &row) in calibration_rows.iter().enumerate() {
        let start = held_out.leaves.len();
        let trees = (0..n_trees).filter(|&tree| tables[tree].is_out_of_bag[index]);
        held_out
            .leaves
            .extend_fallibly(trees.map(|tree| roots[tree] + leaves[row as usize * n_trees + tree]));
        if held_out.leaves.len() > start {
            held_out.rows.push(row);
            held_out.starts.push(held_out.leaves.len() as u32);
        }
    }
    held_out
}
