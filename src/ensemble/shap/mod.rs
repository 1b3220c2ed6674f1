//! Exact path-dependent SHAP values, by quadrature.

mod pass;
mod plan;
mod quadrature;
mod rows;

use plan::{Plan, covers, expectation};
use rows::LANES;

use crate::data::{Float, Matrix};
use crate::ensemble::{Ensemble, walk};
use crate::support::error::{Result, table};
use crate::support::parallel::Control;
use crate::tree::LeafKind;

/// More vectors of rows share the work on each edge; fewer keep the top of the path in the fastest cache.
const MAX_VECTORS: usize = 4;
/// Very deep trees take fewer vectors, to keep a thread's path within this.
const PATH_BYTES: usize = 1 << 20;

impl Ensemble {
    /// The mean of each raw score over the training weight: what SHAP values are measured from.
    pub fn expected_values(&self, control: Control) -> Result<Vec<f64>> {
        let by_tree = control.map(self.members(), |member| {
            Ok(expectation(&member.tree, &covers(&member.tree), self.head.voting))
        })?;
        let mut sums = vec![0.0; self.shape().outputs.channels()];
        for (member, means) in self.members().iter().zip(by_tree) {
            sums[member.first_channel..].iter_mut().zip(means).for_each(|(sum, mean)| *sum += mean);
        }
        self.head.to_raw_scores(&mut sums);
        Ok(sums)
    }

    /// For each row in turn, and each feature in turn, its Shapley value for each raw score. A feature that is
    /// not known sends a row down both sides of a split, in the shares that the training weight took.
    pub fn shap_values<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        walk::check(&matrix, self.shape())?;
        let ([n_rows, n_features], outputs) = (matrix.shape(), &self.shape().outputs);
        let (channels, width) = (outputs.channels(), n_features * outputs.channels());
        let mut values = table(n_rows, width, 0.0)?;
        for trees in self.batches(8 * control.threads()) {
            let plans = control
                .map(trees, |tree| Ok(Plan::new(&self.members[tree], self.shape(), self.head.voting)))?;
            let vector_bytes = plans.iter().map(Plan::vector_bytes).fold(1, usize::max);
            let block_rows = LANES * (PATH_BYTES / vector_bytes).clamp(1, MAX_VECTORS);
            // With few rows the threads share the trees instead. Each row adds its trees in order either way.
            let (outer, inner) = match n_rows >= 8 * control.threads() * block_rows {
                true => (control, control.serial()),
                false => (control.serial(), control),
            };
            outer.map(values.chunks_mut(block_rows * width).enumerate(), |(block, values)| {
                let rows = block * block_rows..n_rows.min((block + 1) * block_rows);
                for plans in plans.chunks(if inner.threads() == 1 { 1 } else { plans.len() }) {
                    let parts = inner.map(plans, |plan| plan.explain(matrix, rows.clone(), inner))?;
                    for (plan, part) in plans.iter().zip(parts) {
                        let cells = plan.tours.iter().flat_map(|tour| {
                            plan.features
                                .iter()
                                .map(move |feature| feature * channels + plan.first_channel + tour.channel)
                        });
                        for (cell, vectors) in cells.zip(part.chunks(rows.len().div_ceil(LANES))) {
                            let sums = values[cell..].iter_mut().step_by(width);
                            sums.zip(bytemuck::cast_slice::<_, f64>(vectors))
                                .for_each(|(sum, value)| *sum += value);
                        }
                    }
                }
                Ok(())
            })?;
        }
        self.head.divide(&mut values);
        let has_shares = self.shape.leaf_kind == LeafKind::Shares;
        for pair in outputs.spans().filter(|span| has_shares && span.len() == 2) {
            values.chunks_mut(channels).for_each(|cell| cell[pair.start] = 0.0 - cell[pair.start + 1]);
        }
        Ok(values)
    }
}
