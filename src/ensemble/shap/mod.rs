//! Exact path-dependent SHAP values, by quadrature.
//!
//! # The game
//!
//! As in TreeSHAP, a row's value for a set of *known* features is found by walking the tree. At a split on a known
//! feature the row goes its own way. At any other split it goes both ways, in the shares that the training weight
//! took. A feature's SHAP value is its Shapley value in that game.
//!
//! # One leaf
//!
//! The game is a sum over leaves, so take one leaf, with the value `v`. For each feature on the path to it, let
//!
//! - `s` be 1 if the row follows all of that feature's edges, and otherwise 0, and
//! - `z` be the product of those edges' shares of the weight.
//!
//! The leaf contributes `v` times a factor for each feature: `s` if it is known, and `z` if not. A Shapley value is
//! the mean gain from learning a feature when each other feature is known with the probability `t`, averaged over `t`
//! from 0 to 1 (Owen's multilinear extension). Another feature's mean factor is then `u(t) = s t + z (1 - t)`. With
//! `g(t) = (s - z) / u(t)`, the leaf therefore gives a feature
//!
//! ```text
//! v * integral from 0 to 1 of  g(t) * (the product of every feature's u(t))  dt
//! ```
//!
//! For example, a leaf worth 10 lies behind two features with `z = 1/2`, and the row follows both. Each has
//! `u = (1 + t) / 2`, so each gets `10 * integral of (1/2) (1 + t) / 2 = 3.75`. Together they make up the 7.5 between
//! the leaf's value and its share of the mean, 2.5.
//!
//! # The whole tree
//!
//! The integrand is a polynomial, so its values at a few points give the integral (`quadrature.rs`). At each point,
//! the product is built on the way down the tree, and the sum over the leaves on the way up (`pass.rs`). All that does
//! not depend on the row is worked out once for each tree (`plan.rs`).

mod pass;
mod plan;
mod quadrature;
mod rows;

use std::ops::Range;

use plan::{Plan, expected_leaf};
use rows::{LANES, Rows};

use crate::data::{Float, Matrix};
use crate::ensemble::{Ensemble, walk};
use crate::support::error::{Result, table};
use crate::support::parallel::Control;
use crate::tree::LeafKind;

/// More vectors of rows share the work on each edge. Fewer keep the top of the path in the fastest cache.
const MAX_VECTORS: usize = 4;
/// Very deep trees take fewer vectors, to keep a thread's path within about this many bytes.
const MAX_PATH_BYTES: usize = 1 << 20;
/// Plans are several times the size of their trees. More at once share the work more evenly, and take more memory.
const PLANS_PER_THREAD: usize = 8;
/// With fewer blocks of rows than this, some threads would stand idle, so the threads share the trees instead.
const MIN_BLOCKS_PER_THREAD: usize = 8;

impl Ensemble {
    /// The mean of each raw score over the training weight: what SHAP values are measured from.
    pub fn expected_values(&self, control: Control) -> Result<Vec<f64>> {
        let by_tree = control.map(self.members(), |member| {
            Ok(expected_leaf(&member.tree, &member.tree.node_weights(), self.head.voting))
        })?;
        let mut sums = vec![0.0; self.shape.outputs.channels()];
        for (member, means) in self.members.iter().zip(by_tree) {
            sums[member.first_channel..].iter_mut().zip(means).for_each(|(sum, mean)| *sum += mean);
        }
        self.head.to_raw_scores(&mut sums);
        Ok(sums)
    }

    /// For each row in turn, and each feature in turn, its Shapley value for each raw score. A feature that is
    /// not known sends a row down both sides of a split, in the shares that the training weight took.
    ///
    /// A row's values and the [expected values](Self::expected_values) add up to its raw scores.
    pub fn shap_values<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        walk::check(&matrix, self.shape())?;
        let [n_rows, n_features] = matrix.shape();
        let channels = self.shape.outputs.channels();
        let mut values = table(n_rows, n_features * channels, 0.0)?;
        for trees in self.batches(PLANS_PER_THREAD * control.threads()) {
            let plans = control.map(&self.members[trees], |member| Ok(Plan::new(member, self)))?;
            self.add_shap_values(&plans, matrix, &mut values, control)?;
        }
        self.head.divide(&mut values);
        if self.shape.leaf_kind == LeafKind::Shares {
            // Two shares sum to one, so the plans left the first class out. Subtracting from zero avoids a -0.0.
            for pair in self.shape.outputs.spans().filter(|classes| classes.len() == 2) {
                values.chunks_mut(channels).for_each(|cell| cell[pair.start] = 0.0 - cell[pair.start + 1]);
            }
        }
        Ok(values)
    }

    /// Adds some trees' SHAP values to those of every row. Each row adds its trees in order, however the threads
    /// share the work.
    fn add_shap_values<T: Float>(
        &self,
        plans: &[Plan],
        matrix: Matrix<T>,
        values: &mut [f64],
        control: Control,
    ) -> Result<()> {
        let [n_rows, n_features] = matrix.shape();
        let width = n_features * self.shape.outputs.channels();
        let vector_bytes = plans.iter().map(Plan::bytes_per_vector).fold(1, usize::max);
        let block_rows = LANES * (MAX_PATH_BYTES / vector_bytes).clamp(1, MAX_VECTORS);
        let shares_rows = n_rows >= MIN_BLOCKS_PER_THREAD * control.threads() * block_rows;
        let over_blocks = if shares_rows { control } else { control.serial() };
        let over_trees = if shares_rows { control.serial() } else { control };
        // One thread adds each tree's values as soon as it has them, so that it never holds more.
        let trees_at_once = if over_trees.threads() == 1 { 1 } else { plans.len() };
        over_blocks.map(values.chunks_mut(block_rows * width).enumerate(), |(block, values)| {
            let rows = block * block_rows..n_rows.min((block + 1) * block_rows);
            for plans in plans.chunks(trees_at_once) {
                let by_tree = over_trees.map(plans, |plan| plan.explain(matrix, rows.clone(), over_trees))?;
                for (plan, own_values) in plans.iter().zip(by_tree) {
                    self.add_transposed(plan, &own_values, rows.clone(), values);
                }
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Adds the result of [`Plan::explain`] for these rows to their `values`, which are by row, feature and channel.
    fn add_transposed(&self, plan: &Plan, own_values: &[Rows], rows: Range<usize>, values: &mut [f64]) {
        let channels = self.shape.outputs.channels();
        let width = self.shape.n_features * channels;
        let cells = plan.tours.iter().flat_map(|tour| {
            plan.features.iter().map(move |feature| feature * channels + plan.first_channel + tour.channel)
        });
        for (cell, vectors) in cells.zip(own_values.chunks(rows.len().div_ceil(LANES))) {
            let sums = values[cell..].iter_mut().step_by(width);
            sums.zip(bytemuck::cast_slice::<_, f64>(vectors)).for_each(|(sum, value)| *sum += value);
        }
    }
}
