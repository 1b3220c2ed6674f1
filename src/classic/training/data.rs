//! The training data of one tree: its columns, its targets, and the rows that have any weight.

use super::case::{Case, total_weight};
use super::column::{Column, Reranking};
use crate::data::{Binning, Features, Outputs, Targets};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, copied};
use crate::support::parallel::Control;

/// The most classes that a tree of these families takes. At every node, QUEST and CRUISE may solve an
/// eigenproblem with a row and a column for each class.
pub const MAX_CLASSES: usize = 1_000;
/// The most cells in a table of one feature's values against the classes. At eight bytes each, they take 2
/// GB.
const MAX_TABLE_CELLS: usize = 250_000_000;
/// The largest sum of the weights. Up to here a float still counts single rows exactly (2^53 is about 9e15),
/// and products of weights stay far from overflow.
const MAX_TOTAL_WEIGHT: f64 = 1e15;

/// What a tree predicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetKind {
    Classes,
    Numbers,
}

/// The data that a tree of any of these families is grown on.
#[derive(Debug, Clone)]
pub struct Data {
    pub(in crate::classic) columns: Vec<Column>,
    /// The rows whose weight is above zero.
    pub(in crate::classic) cases: Vec<Case>,
    /// The target of every row, whatever its weight: a number, or the index of a class.
    pub(in crate::classic) targets: Vec<f64>,
    /// The number of classes, or zero if the targets are numbers.
    pub(in crate::classic) n_classes: usize,
}

impl Data {
    /// Reads the training data. The features must not be binned, and the targets must have one output. Each
    /// weight is the number of rows that its row stands for.
    pub fn new(
        features: &Features,
        targets: &Targets,
        weights: Option<&[f64]>,
        control: Control,
    ) -> Result<Self> {
        let n_rows = features.n_rows();
        let outputs = targets.outputs();
        ensure!(outputs.count() == 1, Data, "y has {} columns, but this tree predicts one", outputs.count());
        ensure!(
            targets.n_rows() == n_rows && weights.is_none_or(|weights| weights.len() == n_rows),
            Data,
            "X, y and the weights differ in length"
        );
        let n_classes = if let Outputs::Classes(_) = outputs { outputs.channels() } else { 0 };
        ensure!(
            n_classes <= MAX_CLASSES,
            Data,
            "y has {n_classes} classes, and this tree takes at most {MAX_CLASSES}; a CART tree takes any \
             number"
        );

        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let cases: Vec<Case> = (0..n_rows)
            .map(|row| Case { row: row as u32, class_in_node: 0, weight: weight(row) })
            .filter(|case| case.weight > 0.0)
            .collect_fallibly();
        let total = total_weight(&cases);
        ensure!(
            total > 0.0 && total <= MAX_TOTAL_WEIGHT,
            Data,
            "the weights count rows, so their sum must be above 0 and at most {MAX_TOTAL_WEIGHT:e}, \
             not {total:e}"
        );

        let read_column = |feature: usize| Ok(Column::read(features.column(feature), n_rows, &cases));
        let columns = control.map(0..features.n_features(), read_column)?;
        let targets = (0..n_rows).map(|row| targets.row(row)[0]).collect_fallibly();
        Ok(Self { columns, cases, targets, n_classes })
    }

    /// Groups the values of each ordered column into at most `max_bins[feature]` bins.
    pub fn binned(mut self, max_bins: &[usize], binning: Binning) -> Self {
        for (column, &max_bins) in self.columns.iter_mut().zip(max_bins) {
            if !column.is_unordered && !column.known_values().is_empty() {
                let bins =
                    Reranking::binned(column.known_values(), column.known_weights(), max_bins, binning);
                *column = column.reranked(&bins.new_ranks, bins.values, &self.cases);
            }
        }
        self
    }

    /// A copy whose rows are sorted by their contents. Floating-point sums over the rows then have the same
    /// bits in whatever order the rows were given.
    pub(in crate::classic) fn sorted_by_contents(&self) -> Self {
        let ranks_of = |case: Case| self.columns.iter().map(move |column| column.rank(&case));
        let mut sorted = copied(&self.cases);
        sorted.sort_unstable_by(|a, b| {
            let by_target = self.target(a).total_cmp(&self.target(b));
            by_target.then(a.weight.total_cmp(&b.weight)).then_with(|| ranks_of(*a).cmp(ranks_of(*b)))
        });
        let cases = (0..).zip(&sorted).map(|(row, &case)| Case { row, ..case }).collect_fallibly();
        let sort_column = |column: &Column| {
            let ranks = sorted.iter().map(|case| column.rank(case)).collect_fallibly();
            Column::new(ranks, copied(&column.values), &cases, column.is_unordered)
        };
        Self {
            columns: self.columns.iter().map(sort_column).collect(),
            targets: sorted.iter().map(|case| self.target(case)).collect_fallibly(),
            n_classes: self.n_classes,
            cases,
        }
    }

    /// Fails unless the targets are of this kind, and the tables of a split search are of a size that can be
    /// held.
    pub(in crate::classic) fn check(&self, kind: TargetKind) -> Result<()> {
        ensure!(self.target_kind() == kind, Data, "this tree does not predict that kind of target");
        let max_values = self.columns.iter().map(|column| column.known_values().len()).max().unwrap_or(0);
        ensure!(
            max_values.saturating_mul(self.n_classes) <= MAX_TABLE_CELLS,
            Data,
            "a column has {max_values} distinct values and y has {} classes, whose product is over \
             {MAX_TABLE_CELLS}; round the column, or use DecisionTreeClassifier",
            self.n_classes
        );
        Ok(())
    }

    pub(in crate::classic) fn target_kind(&self) -> TargetKind {
        if self.n_classes > 0 { TargetKind::Classes } else { TargetKind::Numbers }
    }

    pub(in crate::classic) fn n_features(&self) -> usize {
        self.columns.len()
    }

    /// The number of rows, including those of zero weight.
    pub(in crate::classic) fn n_rows(&self) -> usize {
        self.targets.len()
    }

    #[inline]
    pub(in crate::classic) fn target(&self, case: &Case) -> f64 {
        self.targets[case.row as usize]
    }

    /// The class of a case, numbered among all the classes of the data.
    #[inline]
    pub(in crate::classic) fn class(&self, case: &Case) -> usize {
        debug_assert_eq!(self.target_kind(), TargetKind::Classes);
        self.target(case) as usize
    }
}
