//! ID3 (Quinlan, 1986).
//!
//! Each node splits on the feature with the highest information gain, which is the node's entropy minus the
//! weighted mean entropy of its branches. Every value of that feature gets its own branch, and so do missing
//! values. Growth stops when no feature gains anything. The tree is not pruned.

use super::model::{MissingRule, Split, Tree};
use super::stats::total_entropy;
use super::training::{Data, Limits, NodeSample, TargetKind, TargetTable, grow};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;

/// A gain must beat the best so far by this share of the node's entropy. So the first of two equally good
/// features wins, and a gain that is only rounding error makes no split. What this can give up is a millionth
/// of the entropy.
const GAIN_TOLERANCE: f64 = 1e-6;

/// ID3, which has no options. Its data should be [binned](Data::binned), or each distinct number gets a
/// branch.
#[derive(Debug, Clone, Copy)]
pub struct Id3;

impl Id3 {
    /// Grows a classification tree until no feature gains information.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.check(TargetKind::Classes)?;
        let nodes = grow(data, copied(&data.cases), limits, control, choose_split)?;
        Ok(Tree::new(nodes, data.n_features(), data.n_classes))
    }
}

fn choose_split(sample: &NodeSample, table: &mut TargetTable) -> Option<Split> {
    let node = sample.node;
    let mut best_split = None;
    let mut best_gain = 0.0;
    for (feature, column) in sample.columns() {
        table.fill_by_rank(sample, column);
        let branch_rows = table.rows().chain([&table.missing_row[..]]);
        let entropy_after: f64 = branch_rows.map(|row| total_entropy(row.iter().copied())).sum();
        let gain = node.impurity - entropy_after / node.weight;
        if gain > best_gain + GAIN_TOLERANCE * node.impurity {
            let extra_branch = table.keys.len() as u32;
            let missing_rule =
                if table.has_missing() { MissingRule::Follow(extra_branch) } else { MissingRule::Stay };
            best_split = Some(Split {
                feature,
                branches: column.branch_per_rank(&table.keys),
                missing_rule,
                test: None,
            });
            best_gain = gain;
        }
    }
    best_split
}
