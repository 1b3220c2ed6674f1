//! The ranked training data as these families read it: rank 0 is always a gap, and weightless rows are gone.

use crate::data::{Binning, Features, Outputs, Targets};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, zeros};
use crate::support::parallel::Control;

/// The most classes that a tree takes: some methods solve problems that are square in them at every node.
pub const MAX_CLASSES: usize = 1_000;
/// The largest table of a feature's values against the classes: two gigabytes.
const MAX_CELLS: usize = 250_000_000;
/// Sums of weights, and their products with squared targets, stay far from overflow below this.
const MAX_WEIGHT: f64 = 1e15;
/// An unordered column with more levels than this, and under two rows a level, names rows.
const MAX_SPARSE_LEVELS: usize = 32;

/// A training row, or the part of one that reached a node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Case {
    pub row: u32,
    /// The place of its class among those of the node.
    pub class: u32,
    pub weight: f64,
}

/// One feature.
#[derive(Debug, Clone)]
pub(super) struct Column {
    /// Each row's rank.
    pub ranks: Vec<u32>,
    /// For each rank, its value or the highest in its bin: NaN, and then rising.
    pub values: Vec<f64>,
    /// For each rank, the weight of its rows.
    pub weights: Vec<f64>,
    /// For each rank, `(value - centre) / unit`: within 1 of zero, or 2 from it for an infinity.
    /// Means and variances of these neither overflow nor lose a small spread on a large offset.
    pub scaled: Vec<f64>,
    pub centre: f64,
    pub unit: f64,
    pub is_unordered: bool,
}

impl Column {
    pub fn new(ranks: Vec<u32>, values: Vec<f64>, cases: &[Case], is_unordered: bool) -> Self {
        let mut weights = zeros(values.len());
        cases.iter().for_each(|case| weights[ranks[case.row as usize] as usize] += case.weight);
        let middle = values[values.len() / 2];
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let centre = if middle.is_finite() { middle } else { finite().next().unwrap_or(0.0) };
        let reach = finite().map(|value| (value - centre).abs()).fold(0.0, f64::max);
        // Dividing by a power of two is exact.
        let unit = if reach > 0.0 { reach.log2().ceil().clamp(-1022.0, 1023.0).exp2() } else { 1.0 };
        let scale = |value: &f64| {
            if value.is_infinite() { 2.0 * value.signum() } else { value / unit - centre / unit }
        };
        Self {
            scaled: values.iter().map(scale).collect_fallibly(),
            ranks,
            values,
            weights,
            centre,
            unit,
            is_unordered,
        }
    }

    /// The same rows under new ranks, given the new rank for each old one and the new ranks' values.
    pub fn reranked(&self, new: &[u32], values: Vec<f64>, cases: &[Case], is_unordered: bool) -> Self {
        Self::new(
            self.ranks.iter().map(|&rank| new[rank as usize]).collect_fallibly(),
            values,
            cases,
            is_unordered,
        )
    }

    #[inline]
    pub fn rank(&self, case: &Case) -> usize {
        self.ranks[case.row as usize] as usize
    }

    #[inline]
    pub fn value(&self, case: &Case) -> f64 {
        self.values[self.rank(case)]
    }

    /// The finite value that a scaled one stands for.
    pub fn unscale(&self, scaled: f64) -> f64 {
        ((scaled + self.centre / self.unit) * self.unit).clamp(f64::MIN, f64::MAX)
    }

    /// The midpoint between two ranks, kept at or above the lower value and below the higher.
    pub fn midpoint(&self, low: u32, high: u32) -> f64 {
        let (low, high) = (self.values[low as usize], self.values[high as usize]);
        Some(low.midpoint(high)).filter(|&middle| low <= middle && middle < high).unwrap_or(low)
    }
}

/// What a tree of any of these families is grown on.
#[derive(Debug, Clone)]
pub struct Data {
    pub(super) columns: Vec<Column>,
    /// The rows that have weight.
    pub(super) cases: Vec<Case>,
    /// Each row's number or class.
    pub(super) targets: Vec<f64>,
    /// Zero for numbers.
    pub(super) n_classes: usize,
}

impl Data {
    /// Reads features that are not binned, and targets of one output.
    pub fn new(
        features: &Features,
        targets: &Targets,
        weights: Option<&[f64]>,
        control: Control,
    ) -> Result<Self> {
        let (n_rows, outputs) = (features.n_rows(), targets.outputs());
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
            "y has {n_classes} classes, and this tree takes at most {MAX_CLASSES}; a CART tree takes any number"
        );
        let case =
            |row: usize| Case { row: row as u32, class: 0, weight: weights.map_or(1.0, |all| all[row]) };
        let cases: Vec<_> = (0..n_rows).map(case).filter(|case| case.weight > 0.0).collect_fallibly();
        let total = weight_of(&cases);
        ensure!(
            total > 0.0 && total <= MAX_WEIGHT,
            Data,
            "the weights count rows, so their sum must be above 0 and at most {MAX_WEIGHT:e}, not {total:e}"
        );
        let columns = control
            .map(0..features.n_features(), |feature| Ok(read(features.column(feature), n_rows, &cases)))?;
        Ok(Self {
            columns,
            cases,
            targets: (0..n_rows).map(|row| targets.row(row)[0]).collect_fallibly(),
            n_classes,
        })
    }

    /// Cuts each ordered column into at most as many bins as `bins` gives for it.
    pub fn binned(mut self, bins: &[usize], binning: Binning) -> Self {
        for (column, &bins) in self.columns.iter_mut().zip(bins) {
            if !column.is_unordered && column.values.len() > 1 {
                let (new, tops) = bin(&column.values[1..], &column.weights[1..], bins, binning);
                *column = column.reranked(&new, tops, &self.cases, false);
            }
        }
        self
    }

    /// The same cases in an order that their contents fix. Rounded sums over them then have the same bits however
    /// the rows were shuffled.
    pub(super) fn in_fixed_order(&self) -> Self {
        let mut order = copied(&self.cases);
        let ranks = |case: Case| self.columns.iter().map(move |column| column.rank(&case));
        order.sort_unstable_by(|a, b| {
            let by_target = self.target(a).total_cmp(&self.target(b));
            by_target.then(a.weight.total_cmp(&b.weight)).then_with(|| ranks(*a).cmp(ranks(*b)))
        });
        let cases = (0..).zip(&order).map(|(row, &case)| Case { row, ..case }).collect_fallibly();
        let reorder = |column: &Column| {
            let ranks = order.iter().map(|case| column.rank(case) as u32).collect_fallibly();
            Column::new(ranks, copied(&column.values), &cases, column.is_unordered)
        };
        Self {
            columns: self.columns.iter().map(reorder).collect(),
            targets: order.iter().map(|case| self.target(case)).collect_fallibly(),
            n_classes: self.n_classes,
            cases,
        }
    }

    /// The numbers of features and of classes.
    pub(super) fn shape(&self) -> (usize, usize) {
        (self.columns.len(), self.n_classes)
    }

    /// Refuses data that a method for classes, or for numbers, cannot take.
    pub(super) fn expect(&self, has_classes: bool) -> Result<()> {
        ensure!((self.n_classes > 0) == has_classes, Data, "this tree does not predict that kind of target");
        let most = self.columns.iter().map(|column| column.values.len() - 1).max().unwrap_or(0);
        ensure!(
            most.saturating_mul(self.n_classes) <= MAX_CELLS,
            Data,
            "a column has {most} distinct values and y has {} classes, whose product is over {MAX_CELLS}; \
             round the column, or use DecisionTreeClassifier",
            self.n_classes
        );
        Ok(())
    }

    #[inline]
    pub(super) fn target(&self, case: &Case) -> f64 {
        self.targets[case.row as usize]
    }
}

pub(super) fn weight_of(cases: &[Case]) -> f64 {
    cases.iter().map(|case| case.weight).sum()
}

/// For a gap and then each of these rising values, the rank of its bin; and each rank's highest value.
pub(super) fn bin(values: &[f64], weights: &[f64], bins: usize, binning: Binning) -> (Vec<u32>, Vec<f64>) {
    let (mut ranks, mut tops) = (vec![0], vec![f64::NAN]);
    for &end in binning.starts(values, weights, bins)[1..].iter().chain([&values.len()]) {
        ranks.resize_fallibly(end + 1, tops.len() as u32);
        tops.push(values[end - 1]);
    }
    (ranks, tops)
}

fn read(source: &crate::data::Column, n_rows: usize, cases: &[Case]) -> Column {
    let mut ranks: Vec<_> = (0..n_rows).map(|row| source.rank(row)).collect_fallibly();
    let mut counts = zeros::<f64>(source.n_ranks());
    cases.iter().for_each(|case| counts[ranks[case.row as usize] as usize] += case.weight);
    let known = usize::from(source.has_missing())..source.n_ranks();
    let mut present: Vec<_> = known.filter(|&rank| counts[rank] > 0.0).collect_fallibly();
    let is_unordered = source.levels().is_some();
    // A split on an identifier fits the training rows perfectly and says nothing of new ones.
    let weight: f64 = present.iter().map(|&rank| counts[rank]).sum();
    if is_unordered && present.len() > MAX_SPARSE_LEVELS && weight < 2.0 * present.len() as f64 {
        present.clear();
    }
    let (mut new, mut values) = (zeros(source.n_ranks()), vec![f64::NAN]);
    for rank in present {
        new[rank] = values.len() as u32;
        values.push_fallibly(source.value(rank as u32));
    }
    ranks.iter_mut().for_each(|rank| *rank = new[*rank as usize]);
    Column::new(ranks, values, cases, is_unordered)
}
