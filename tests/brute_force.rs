//! Every split of every tree is the best that exhaustive search can find, by the textbook formulas.

mod common;

use common::{CRITERIA, Problem, limits};
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::{Control, Criterion, Tree, TreeParams};

impl Problem {
    fn weight(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.weights[row]).sum()
    }

    /// The rows' impurity times their weight, averaged over the outputs.
    fn cost(&self, rows: &[usize], criterion: Criterion) -> f64 {
        let total = self.weight(rows);
        let of_output = |output: usize| {
            let pairs = || rows.iter().map(|&row| (self.y[row * self.n_outputs + output], self.weights[row]));
            let loss = |loss: &dyn Fn(f64) -> f64| pairs().map(|(y, weight)| weight * loss(y)).sum::<f64>();
            let (mean, mut shares) = (loss(&|y| y) / total, vec![0.0; self.n_classes]);
            pairs()
                .filter(|_| self.n_classes > 0)
                .for_each(|(y, weight)| shares[y as usize] += weight / total);
            match criterion {
                Criterion::Gini => loss(&|y| 1.0 - shares[y as usize]),
                Criterion::Entropy | Criterion::GainRatio => loss(&|y| -shares[y as usize].log2()),
                Criterion::SquaredError => loss(&|y| (y - mean).powi(2)),
                Criterion::Poisson => loss(&|y| if y > 0.0 { y * (y / mean).ln() } else { 0.0 }),
                Criterion::AbsoluteError => {
                    pairs().map(|(m, _)| loss(&|y| (y - m).abs())).fold(f64::MAX, f64::min)
                }
            }
        };
        (0..self.n_outputs).map(of_output).sum::<f64>() / self.n_outputs as f64
    }

    /// The cost of the two sides, if they are allowed.
    fn split_cost(
        &self,
        rows: &[usize],
        goes_left: impl Fn(usize) -> bool,
        params: &TreeParams,
    ) -> Option<f64> {
        let (left, right): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| goes_left(row));
        let least = params.min_weight_fraction_leaf * self.weights.iter().sum::<f64>();
        let counts = |rows: &[usize], output: usize| {
            rows.iter().any(|row| self.y[row * self.n_outputs + output] > 0.0)
        };
        let is_allowed = |side: &[usize]| {
            let keeps_counts =
                || (0..self.n_outputs).all(|output| counts(side, output) == counts(rows, output));
            side.len() >= params.min_samples_leaf
                && self.weight(side) >= least
                && (params.criterion != Criterion::Poisson || keeps_counts())
        };
        (is_allowed(&left) && is_allowed(&right))
            .then(|| self.cost(&left, params.criterion) + self.cost(&right, params.criterion))
    }

    fn least_cost(&self, rows: &[usize], params: &TreeParams) -> Option<f64> {
        let mut costs = Vec::new();
        for feature in 0..self.width {
            let value = |row: usize| self.cells[row * self.width + feature];
            if self.categorical.contains(&feature) {
                let level = |row: usize| if value(row).is_nan() { 7 } else { value(row) as u32 };
                costs.extend(
                    (1..128).map(|set| self.split_cost(rows, |row| set >> level(row) & 1 == 1, params)),
                );
                continue;
            }
            let mut values: Vec<_> =
                rows.iter().map(|&row| value(row)).filter(|value| !value.is_nan()).collect();
            values.sort_by(f64::total_cmp);
            values.dedup();
            for threshold in values {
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

    fn audit(&self, tree: &Tree, params: &TreeParams) {
        let stats = tree.node_stats();
        let all: Vec<_> = (0..self.weights.len()).filter(|&row| self.weights[row] > 0.0).collect();
        let mut stack = vec![(0, all)];
        while let Some((node, rows)) = stack.pop() {
            let (cost, least) = (self.cost(&rows, params.criterion), self.least_cost(&rows, params));
            let (weight, tolerance) = (stats.weights[node] * tree.weight_unit(), 1e-7 * cost + 1e-11);
            assert_eq!(stats.rows[node] as usize, rows.len());
            assert!((weight - self.weight(&rows)).abs() < 1e-9);
            assert!((weight * stats.impurities[node] - cost).abs() < tolerance, "impurity of node {node}");
            let (Some(feature), Some([left, right])) = (tree.feature(node), tree.children(node)) else {
                assert!(least.is_none() || cost < 1e-11, "leaf {node} could be split");
                continue;
            };
            let goes_left = |row: usize| tree.goes_left(node, self.cells[row * self.width + feature]);
            let found = self.split_cost(&rows, goes_left, params).expect("the split is allowed");
            assert!(
                found <= least.unwrap() + tolerance,
                "node {node} costs {found}, not {least:?}: {params:?}"
            );
            let (lefts, rights) = rows.iter().partition(|&&row| goes_left(row));
            stack.extend([(left, lefts), (right, rights)]);
        }
    }
}

#[test]
fn each_kernel_finds_the_best_threshold() {
    let mut rng = Rng::new(1);
    for kernel in [None, Some(Kernel::Count), Some(Kernel::Compare), Some(Kernel::Bound), Some(Kernel::Sweep)]
    {
        for criterion in CRITERIA {
            for _ in 0..8 {
                let n_rows = 2 + rng.below(if criterion == Criterion::AbsoluteError { 50 } else { 150 });
                let problem = Problem::new(&mut rng, n_rows, criterion, false);
                let params = TreeParams { kernel, ..limits(&mut rng, criterion) };
                problem.audit(&problem.fit(problem.matrix(), &params, Control::SERIAL), &params);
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
            let (problem, params) =
                (Problem::new(&mut rng, n_rows, criterion, true), limits(&mut rng, criterion));
            problem.audit(&problem.fit(problem.matrix(), &params, Control::SERIAL), &params);
        }
    }
}
