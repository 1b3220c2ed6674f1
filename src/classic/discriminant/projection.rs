//! One feature's values in a node as points on a line, where discriminant analysis can cut them.
//!
//! An ordered feature is on a line already. The levels of an unordered feature are placed at the scores that
//! separate the classes best, which Loh and Shih call CRIMCOORDs. Cuts on the line are then translated back
//! into thresholds, or into sets of levels.

use nalgebra::{DMatrix, DVector};

use super::selection::Selection;
use crate::classic::model::{Branches, MissingRule, Split};
use crate::classic::stats::{CentredMoments, argmax, sum};
use crate::classic::training::{Column, TargetTable};
use crate::support::memory::CollectFallibly;

/// The scores of levels are scaled to at most 1, and rounded to this many steps for each unit. Levels with
/// the same class shares have the same score in exact arithmetic, and a cut must not separate them by their
/// rounding errors. Those errors are normally far smaller than a step, and a real difference that small is of
/// no use to a split.
const SCORE_STEPS: f64 = 1e9;

/// A position on a line for each row of a feature's table. Missing values have no position.
pub struct Projection<'a> {
    table: &'a TargetTable,
    pub positions: Vec<f64>,
}

impl<'a> Projection<'a> {
    /// Places the values of `column`. The table must have been filled by that column's ranks.
    pub fn new(column: &Column, table: &'a TargetTable) -> Self {
        let positions = if column.is_unordered {
            level_scores(table)
        } else {
            table.keys.iter().map(|&rank| column.scaled[rank as usize]).collect_fallibly()
        };
        Self { table, positions }
    }

    /// The same rows, with each position transformed.
    pub fn map(&self, transform: impl Fn(f64) -> f64) -> Self {
        let positions = self.positions.iter().map(|&position| transform(position)).collect_fallibly();
        Self { table: self.table, positions }
    }

    /// The moments of the positions of each class. A class whose values are all missing is left out.
    pub fn class_moments(&self) -> Vec<CentredMoments> {
        let mut classes = vec![CentredMoments::default(); self.table.width];
        for (&position, row) in self.positions.iter().zip(self.table.rows()) {
            for (class, &weight) in classes.iter_mut().zip(row) {
                if weight > 0.0 {
                    class.merge(CentredMoments::of(position, weight));
                }
            }
        }
        classes.retain(|class| class.weight > 0.0);
        classes
    }

    /// The weighted mean position.
    pub fn mean(&self) -> f64 {
        CentredMoments::pooled(&self.class_moments()).mean
    }

    /// Removes, from some ascending cuts, those that are not finite or that would make a branch without rows.
    pub fn separating_cuts(&self, mut cuts: Vec<f64>) -> Vec<f64> {
        cuts.retain(|cut| cut.is_finite());
        let mut has_rows = vec![false; cuts.len() + 1];
        for &position in &self.positions {
            has_rows[branch_of(position, &cuts)] = true;
        }
        // Cut `i` is the upper end of branch `i`. The last branch that has rows needs no upper end.
        let last_branch = has_rows.iter().rposition(|&has_rows| has_rows).unwrap_or(0);
        (0..last_branch).filter(|&branch| has_rows[branch]).map(|branch| cuts[branch]).collect()
    }

    /// The split of `column` at these ascending cuts or, if none of them separates any rows, at the mean.
    ///
    /// Missing values take the branch of the mean of an ordered feature, or of the commonest level of an
    /// unordered one. The projection must be the column's own, and not one that [`map`](Self::map) made.
    pub fn split_at(&self, cuts: Vec<f64>, column: &Column, selection: Selection) -> Split {
        let mean = self.mean();
        let mut cuts = self.separating_cuts(cuts);
        if cuts.is_empty() {
            cuts.push(mean);
        }
        let branch = |position: f64| branch_of(position, &cuts) as u32;
        let branches = if column.is_unordered {
            let levels = self.table.keys.iter().zip(&self.positions);
            column.branches(levels.map(|(&rank, &position)| (rank, branch(position))))
        } else {
            Branches::Thresholds(cuts.iter().map(|&cut| self.threshold(cut, column)).collect())
        };
        let missing_position = if column.is_unordered { self.mode() } else { mean };
        let missing_rule = MissingRule::Follow(branch(missing_position));
        Split { feature: selection.feature, branches, missing_rule, test: selection.test }
    }

    /// The position of the value that has the most weight.
    fn mode(&self) -> f64 {
        self.positions[argmax(self.table.rows().map(sum))]
    }

    /// A cut on the line of an ordered column, in the column's own units.
    fn threshold(&self, cut: f64, column: &Column) -> f64 {
        let ranks = &self.table.keys;
        let first_above =
            self.positions.partition_point(|&position| position <= cut).clamp(1, ranks.len() - 1);
        let value_below = column.values[ranks[first_above - 1] as usize];
        let value_above = column.values[ranks[first_above] as usize];
        // Undoing the scale rounds, and that must not carry the threshold past either neighbour.
        column.scale.invert(cut).min(value_above.next_down()).max(value_below)
    }
}

/// The branch that a position takes among ascending cuts. One that is exactly at a cut takes the lower
/// branch.
fn branch_of(position: f64, cuts: &[f64]) -> usize {
    cuts.partition_point(|&cut| cut < position)
}

/// Each level's first discriminant coordinate, up to a scale and a shift, which do not affect the cuts.
fn level_scores(table: &TargetTable) -> Vec<f64> {
    let scores: Vec<f64> = if table.width == 2 {
        // With two classes, the coordinate is the level's share of one of them.
        table.rows().map(|row| row[1] / sum(row)).collect()
    } else {
        first_correspondence_axis(table)
    };
    let largest = scores.iter().fold(f64::MIN_POSITIVE, |largest, score| largest.max(score.abs()));
    scores.iter().map(|score| (score / largest * SCORE_STEPS).round() / SCORE_STEPS).collect()
}

/// The levels' coordinates on the first axis of the table's correspondence analysis.
///
/// The paper runs a discriminant analysis on one-hot vectors of the levels. This gives the same scores, from
/// the first singular vector of the table's Pearson residuals. It needs an eigenproblem only as large as the
/// shorter side of the table.
fn first_correspondence_axis(table: &TargetTable) -> Vec<f64> {
    let class_weights = table.totals();
    let level_weights: Vec<f64> = table.rows().map(sum).collect();
    let total = sum(&class_weights);
    let residuals = DMatrix::from_fn(level_weights.len(), class_weights.len(), |level, class| {
        let observed = table.cells[level * table.width + class];
        let expected = level_weights[level] * (class_weights[class] / total);
        if expected > 0.0 { (observed - expected) / expected.sqrt() } else { 0.0 }
    });
    let axis = if level_weights.len() < class_weights.len() {
        first_right_singular_vector(&residuals.transpose())
    } else {
        &residuals * first_right_singular_vector(&residuals)
    };
    axis.iter().zip(&level_weights).map(|(coordinate, weight)| coordinate / weight.sqrt()).collect()
}

fn first_right_singular_vector(matrix: &DMatrix<f64>) -> DVector<f64> {
    let eigen = matrix.tr_mul(matrix).symmetric_eigen();
    eigen.eigenvectors.column(eigen.eigenvalues.imax()).into_owned()
}
