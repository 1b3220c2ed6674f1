//! Fits one tree after another to changing targets, as a booster does.

use std::sync::Arc;

use super::weights::RowWeights;
use crate::data::{Features, Targets};
use crate::support::error::{Result, ensure};
use crate::support::parallel::Control;
use crate::support::rng::derive;
use crate::train::grow::{FitContext, Grower, LeafRows, TreeContext, grow};
use crate::train::params::TreeParams;
use crate::train::rows::RowPartition;
use crate::train::split::RankReader;
use crate::tree::{Shape, Tree};

/// What stays the same from tree to tree: the rows' weights, and the buffers.
pub struct TreeSeries {
    weights: RowWeights,
    n_weights: Option<usize>,
    partition: RowPartition,
}

impl TreeSeries {
    /// A series on rows with these weights, which must be finite and not negative.
    pub fn new(weights: Option<&[f64]>) -> Self {
        Self {
            weights: RowWeights::new(weights),
            n_weights: weights.map(<[f64]>::len),
            partition: RowPartition::default(),
        }
    }

    /// Grows the tree that [`Tree::fit`] would on some of the rows, but without a time limit, and also returns the rows of
    /// each leaf. `in_bag` has 1 for each row to use, which must have some weight, and 0 for each other.
    pub fn fit(
        &mut self,
        features: &Features,
        targets: &Targets,
        in_bag: &[u32],
        params: &TreeParams,
        seed: u32,
        control: Control,
    ) -> Result<(Tree, LeafRows)> {
        let n_rows = features.n_rows();
        let lengths = [targets.n_rows(), in_bag.len(), self.n_weights.unwrap_or(n_rows)];
        ensure!(
            lengths == [n_rows; 3] && in_bag.contains(&1),
            Data,
            "the rows differ in number, or none is in the bag"
        );
        params.check(features, targets)?;
        self.weights.fill(&mut self.partition, in_bag, targets, false);

        let reader = RankReader::new(features);
        let shape = Arc::new(Shape::of_targets(features.n_features(), targets.outputs().clone()));
        let mut grower = Grower::new(FitContext {
            reader: &reader,
            shape: &shape,
            params,
            is_randomised: params.random_splits,
        });
        let context =
            TreeContext { weight: self.partition.all().weight(), weight_unit: self.weights.unit, control };
        let mut rows_by_leaf = Vec::new();
        let key = derive(seed.into(), 0);
        let tree = grow(&mut grower, &mut self.partition, key, context, None, Some(&mut rows_by_leaf))?;
        let tree = if params.ccp_alpha > 0.0 { tree.pruned(params.ccp_alpha)? } else { tree };
        let leaf_rows = LeafRows::new(&tree, rows_by_leaf);
        Ok((tree, leaf_rows))
    }
}
