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
//! not depend on the row is worked out beforehand (`plan.rs`).

mod pass;
mod plan;
mod quadrature;

use pass::{BLOCK_ROWS, ByRow};
use plan::{Plan, expected_leaf};

use crate::data::{Float, Matrix};
use crate::ensemble::{Ensemble, Member, walk, zero_table};
use crate::support::error::Result;
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;
use crate::tree::LeafKind;

/// Small trees share a plan until it has this many nodes. They then share the reading of rows and the writing of
/// values, but cannot be shared among threads.
const PLAN_NODES: usize = 4096;
/// The values that one thread first writes to: a huge page of them.
const ZEROED_AT_ONCE: usize = 1 << 18;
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
        let mut values = zero_table(n_rows, n_features * channels)?;
        control.map(values.chunks_mut(ZEROED_AT_ONCE), |values| {
            values.fill(0.0);
            Ok(())
        })?;
        for groups in groups(self.members()).chunks(PLANS_PER_THREAD * control.threads()) {
            let plans = control.map(groups, |members| Ok(Plan::new(members, self)))?;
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

    /// Adds some plans' SHAP values to those of every row. Each row adds its plans in order, however the threads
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
        let shares_rows = n_rows >= MIN_BLOCKS_PER_THREAD * control.threads() * BLOCK_ROWS;
        let over_blocks = if shares_rows { control } else { control.serial() };
        let over_plans = if shares_rows { control.serial() } else { control };
        // One thread adds each plan's values as soon as it has them, so that it never holds more.
        let plans_at_once = if over_plans.threads() == 1 { 1 } else { plans.len() };
        over_blocks.map(values.chunks_mut(BLOCK_ROWS * width).enumerate(), |(block, values)| {
            let rows = block * BLOCK_ROWS..n_rows.min((block + 1) * BLOCK_ROWS);
            for plans in plans.chunks(plans_at_once) {
                let by_plan = over_plans.map(plans, |plan| plan.explain(matrix, rows.clone(), over_plans))?;
                for (plan, own_values) in plans.iter().zip(by_plan) {
                    add_transposed(plan, &own_values, values, width);
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// The members that share each plan. They do not depend on the number of threads, so neither does any sum.
fn groups(members: &[Member]) -> Vec<&[Member]> {
    let mut n_nodes = 0;
    let ends_group = |member: &Member| {
        n_nodes += member.tree.n_nodes();
        let is_full = n_nodes >= PLAN_NODES;
        if is_full {
            n_nodes = 0;
        }
        is_full
    };
    members.split_inclusive(ends_group).collect_fallibly()
}

/// Adds the result of [`Plan::explain`] for some rows to their `values`, which have `width` for each row in turn.
fn add_transposed(plan: &Plan, own_values: &[ByRow], values: &mut [f64], width: usize) {
    for (lane, values) in values.chunks_mut(width).enumerate() {
        for (&cell, by_row) in plan.cells.iter().zip(own_values) {
            values[cell] += by_row.as_flattened()[lane];
        }
    }
}
