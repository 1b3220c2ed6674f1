//! The rows that a booster does not learn from, but is judged on.
//!
//! They go through each round's trees by the ordinary prediction code, so their scores are those of the final model.

use std::sync::Arc;

use super::derivatives::Pass;
use super::objective::{Objective, Score, mean_loss};
use super::rows::{KeptRows, Rows, TreeSums, first_sums, kept_rows, part_rows, parts, raw_scores};
use crate::data::{Float, Matrix, Outputs};
use crate::ensemble::{Ensemble, Head, Link, Member};
use crate::support::cpu::Cpu;
use crate::support::error::{Result, ensure};
use crate::support::parallel::Control;
use crate::support::team::Team;
use crate::tree::Shape;

pub(super) struct Validation {
    rows: KeptRows,
    /// The number in the matrix of each row that has any weight.
    kept: Vec<u32>,
    n_all_rows: usize,
    sums: TreeSums,
    constant_loss: f64,
}

impl Validation {
    /// `n_outputs` is the number of columns in the training rows' y.
    pub fn new(validation: Rows, objective: &Objective, n_outputs: usize) -> Result<Self> {
        let suits = match validation.targets.outputs() {
            Outputs::Numbers(count) => {
                *count == n_outputs && matches!(objective.outputs, Outputs::Numbers(_))
            }
            classes => *classes == objective.outputs,
        };
        ensure!(
            suits,
            Data,
            "the validation targets differ from the training targets in their columns or classes"
        );
        let n_all_rows = validation.targets.n_rows();
        let kept = kept_rows(n_all_rows, validation.weights)?;
        let rows = KeptRows::new(validation, &kept);
        objective.check_targets(&rows, false)?;
        let sums = first_sums(validation, &kept, objective.scores.len())?;
        Ok(Self { constant_loss: objective.constant(&rows), rows, kept, n_all_rows, sums })
    }

    /// The number of rows in the matrix, whatever their weight.
    pub fn n_all_rows(&self) -> usize {
        self.n_all_rows
    }

    /// Adds one round's trees to the sums.
    pub fn add_trees<T: Float>(
        &mut self,
        shape: &Arc<Shape>,
        members: &[Member],
        matrix: Matrix<T>,
        control: Control,
        team: &mut Team,
    ) -> Result<()> {
        crate::ensemble::walk::check(&matrix, shape)?;
        let trees =
            Ensemble::new(Arc::clone(shape), members.to_vec(), Head::sum(Vec::new(), Link::Identity))?;
        let channels = shape.outputs.channels();
        let part = |rows| (&self.kept[rows], Vec::new(), Ok(()));
        let mut parts: Vec<_> = parts(self.rows.len, team.size()).map(part).collect();
        for sums in &mut self.sums {
            let pieces = sums.chunks_mut(part_rows(self.rows.len, team.size()));
            parts.iter_mut().zip(pieces).for_each(|((_, all_sums, _), sums)| all_sums.push(sums));
        }
        team.for_each(&mut parts, |(kept, all_sums, outcome)| {
            let first = kept[0] as usize;
            let rows = matrix.row_range(first..kept[kept.len() - 1] as usize + 1);
            *outcome = trees.raw_scores(rows, control.serial()).map(|values| {
                for (sums, member) in all_sums.iter_mut().zip(members) {
                    for (sum, &row) in sums.iter_mut().zip(*kept) {
                        *sum += values[(row as usize - first) * channels + member.first_channel];
                    }
                }
            });
        });
        parts.into_iter().try_for_each(|(_, _, outcome)| outcome)
    }

    /// The weighted mean loss.
    pub fn loss(&self, scores: &[Score], cpu: Cpu, team: &mut Team) -> f64 {
        let total = Pass { scores, rows: &self.rows, sums: &self.sums, subset: None, cpu }.loss(team);
        mean_loss(scores, total / self.rows.weights.total + self.constant_loss)
    }

    pub fn raw_scores(&self, bias: &[f64]) -> Result<Vec<f64>> {
        raw_scores(&self.sums, bias, self.rows.len)
    }
}
