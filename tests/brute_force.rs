//! Every split of every tree is the best that exhaustive search can find, by the textbook formulas.

mod common;

use common::{CRITERIA, KERNELS, Problem, assert_ran, random_limits};
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::{Criterion, Tree, TreeParams};

/// The problems' categories have codes below this, so it can stand for a missing value.
const MISSING_LEVEL: u32 = 7;

impl Problem {
    fn cell(&self, row: usize, feature: usize) -> f64 {
        self.cells[row * self.width + feature]
    }

    fn target(&self, row: usize, output: usize) -> f64 {
        self.y[row * self.n_outputs + output]
    }

    fn weight(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.weights[row]).sum()
    }

    /// The rows' impurity times their weight, averaged over the outputs.
    fn cost(&self, rows: &[usize], criterion: Criterion) -> f64 {
        let costs = (0..self.n_outputs).map(|output| self.cost_of_output(rows, output, criterion));
        costs.sum::<f64>() / self.n_outputs as f64
    }

    fn cost_of_output(&self, rows: &[usize], output: usize, criterion: Criterion) -> f64 {
        let weighted_sum = |of_target: &dyn Fn(f64) -> f64| {
            rows.iter().map(|&row| self.weights[row] * of_target(self.target(row, output))).sum::<f64>()
        };
        let total = self.weight(rows);
        let mean = weighted_sum(&|y| y) / total;
        let mut shares = vec![0.0; self.n_classes];
        if self.n_classes > 0 {
            rows.iter()
                .for_each(|&row| shares[self.target(row, output) as usize] += self.weights[row] / total);
        }
        match criterion {
            Criterion::Gini => weighted_sum(&|y| 1.0 - shares[y as usize]),
            Criterion::Entropy | Criterion::GainRatio => weighted_sum(&|y| -shares[y as usize].log2()),
            Criterion::SquaredError => weighted_sum(&|y| (y - mean).powi(2)),
            Criterion::Poisson => weighted_sum(&|y| if y > 0.0 { y * (y / mean).ln() } else { 0.0 }),
            Criterion::AbsoluteError => {
                let medians = rows.iter().map(|&row| self.target(row, output));
                medians.map(|median| weighted_sum(&|y| (y - median).abs())).fold(f64::MAX, f64::min)
            }
        }
    }

    /// The cost of the two sides, if they are allowed.
    fn split_cost(
        &self,
        rows: &[usize],
        goes_left: impl Fn(usize) -> bool,
        params: &TreeParams,
    ) -> Option<f64> {
        let (left, right): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| goes_left(row));
        let min_weight = params.min_weight_fraction_leaf * self.weights.iter().sum::<f64>();
        let has_positive =
            |rows: &[usize], output: usize| rows.iter().any(|&row| self.target(row, output) > 0.0);
        let is_allowed = |side: &[usize]| {
            let keeps_positives =
                || (0..self.n_outputs).all(|output| has_positive(side, output) == has_positive(rows, output));
            side.len() >= params.min_samples_leaf
                && self.weight(side) >= min_weight
                && (params.criterion != Criterion::Poisson || keeps_positives())
        };
        (is_allowed(&left) && is_allowed(&right))
            .then(|| self.cost(&left, params.criterion) + self.cost(&right, params.criterion))
    }

    /// The lowest cost of any allowed split: of every subset of levels, and every threshold with the missing values
    /// on either side.
    fn lowest_split_cost(&self, rows: &[usize], params: &TreeParams) -> Option<f64> {
        let mut costs = Vec::new();
        for feature in 0..self.width {
            let value = |row: usize| self.cell(row, feature);
            if self.categorical.contains(&feature) {
                let level = |row: usize| if value(row).is_nan() { MISSING_LEVEL } else { value(row) as u32 };
                for subset in 1..1 << MISSING_LEVEL {
                    costs.push(self.split_cost(rows, |row| subset >> level(row) & 1 == 1, params));
                }
                continue;
            }
            let mut thresholds: Vec<_> =
                rows.iter().map(|&row| value(row)).filter(|value| !value.is_nan()).collect();
            thresholds.sort_by(f64::total_cmp);
            thresholds.dedup();
            for threshold in thresholds {
                costs.push(self.split_cost(rows, |row| value(row) <= threshold, params));
                costs.push(self.split_cost(
                    rows,
                    |row| value(row) <= threshold || value(row).is_nan(),
                    params,
                ));
            }
        }
        costs.into_iter().flatten().reduce(f64::min)
    }

    /// Checks every node's statistics, that no split could be better, and that no leaf could be split.
    fn audit(&self, tree: &Tree, params: &TreeParams) {
        let stats = tree.node_stats();
        let all_rows: Vec<_> = (0..self.weights.len()).filter(|&row| self.weights[row] > 0.0).collect();
        let mut stack = vec![(0, all_rows)];
        while let Some((node, rows)) = stack.pop() {
            let cost = self.cost(&rows, params.criterion);
            // The search rounds targets to a grid of at least 2^25 steps, which is 3e-8 of their range.
            let tolerance = 1e-7 * cost + 1e-11;
            let weight = stats.weights[node] * tree.weight_unit();
            assert_eq!(stats.rows[node] as usize, rows.len());
            assert!((weight - self.weight(&rows)).abs() < 1e-9);
            assert!((weight * stats.impurities[node] - cost).abs() < tolerance, "impurity of node {node}");

            let lowest = self.lowest_split_cost(&rows, params);
            let (Some(feature), Some([left, right])) = (tree.feature(node), tree.children(node)) else {
                assert!(lowest.is_none() || cost < 1e-11, "leaf {node} could be split");
                continue;
            };
            let goes_left = |row: usize| tree.goes_left(node, self.cell(row, feature));
            let found = self.split_cost(&rows, goes_left, params).expect("the split is allowed");
            assert!(
                found <= lowest.unwrap() + tolerance,
                "node {node} costs {found}, not {lowest:?}: {params:?}"
            );
            let (left_rows, right_rows) = rows.iter().partition(|&&row| goes_left(row));
            stack.extend([(left, left_rows), (right, right_rows)]);
        }
    }
}

#[test]
fn each_kernel_finds_the_best_threshold() {
    let mut rng = Rng::new(1);
    for kernel in KERNELS.map(Some).into_iter().chain([None]) {
        for criterion in CRITERIA {
            let is_absolute = criterion == Criterion::AbsoluteError;
            Kernel::take_counts();
            for _ in 0..8 {
                let n_rows = 2 + rng.below(if is_absolute { 50 } else { 150 });
                let problem = Problem::new(&mut rng, n_rows, criterion, false);
                let params = TreeParams { kernel, ..random_limits(&mut rng, criterion) };
                problem.audit(&problem.fit(&params), &params);
            }
            let counts = Kernel::take_counts();
            // Absolute error is always swept.
            if let Some(expected) = if is_absolute { Some(Kernel::Sweep) } else { kernel } {
                assert_ran(counts.of_kernel(expected), &format!("{expected:?} under {criterion:?}"));
                if expected == Kernel::Bound {
                    assert_ran(counts.refined_features, &format!("refining under {criterion:?}"));
                }
            }
        }
    }
}

#[test]
fn few_levels_get_the_best_subset() {
    let mut rng = Rng::new(2);
    for criterion in CRITERIA.into_iter().filter(|&criterion| criterion != Criterion::AbsoluteError) {
        for _ in 0..15 {
            let n_rows = 2 + rng.below(120);
            let problem = Problem::new(&mut rng, n_rows, criterion, true);
            let params = random_limits(&mut rng, criterion);
            problem.audit(&problem.fit(&params), &params);
        }
    }
}
