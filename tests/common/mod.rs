//! Seeded random problems with ties, missing values and weights.

use quickwood::data::FeatureOptions;
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::{Control, Criterion, Features, Matrix, Targets, Tree, TreeParams};

/// The criteria that have a textbook impurity, which is all but gain ratio.
pub const CRITERIA: [Criterion; 5] = [
    Criterion::Gini,
    Criterion::Entropy,
    Criterion::SquaredError,
    Criterion::Poisson,
    Criterion::AbsoluteError,
];

pub const KERNELS: [Kernel; 5] =
    [Kernel::Compare, Kernel::Network, Kernel::Count, Kernel::Bound, Kernel::Sweep];

/// The seed of every tree.
pub const SEED: u32 = 3;

/// Asserts that a path of the search ran at least once. Paths are counted only with debug assertions.
#[track_caller]
pub fn assert_ran(n_runs: u64, path: &str) {
    assert!(n_runs > 0 || !cfg!(debug_assertions), "{path} never ran");
}

pub struct Problem {
    pub width: usize,
    /// Row after row.
    pub cells: Vec<f64>,
    pub categorical: Vec<usize>,
    pub n_outputs: usize,
    /// Zero for numbers.
    pub n_classes: usize,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Problem {
    /// With `has_categories`, every other column is a category of a few levels.
    pub fn new(rng: &mut Rng, n_rows: usize, criterion: Criterion, has_categories: bool) -> Self {
        let width = 1 + rng.below(11);
        let n_outputs = 1 + usize::from(rng.below(4) == 0);
        let categorical: Vec<_> = (0..width).step_by(2).filter(|_| has_categories).collect();
        let mut cells = vec![0.0; n_rows * width];
        for feature in 0..width {
            let is_category = categorical.contains(&feature);
            let n_distinct =
                if is_category { 2 + rng.below(6) } else { [1, 2, 5, 40, 300, 1 << 30][rng.below(6)] };
            let missing_share = [0.0, 0.0, 0.1, 0.6][rng.below(4)];
            let zero_share = [0.0, 0.7][rng.below(2)];
            let zero_level = n_distinct / 3;
            for cell in cells[feature..].iter_mut().step_by(width) {
                let level =
                    if rng.uniform() < zero_share { zero_level } else { rng.below(n_distinct) } as f64;
                let value = if is_category { level } else { (level - zero_level as f64) / n_distinct as f64 };
                *cell = if rng.uniform() < missing_share { f64::NAN } else { value };
            }
        }

        let n_classes = if criterion.is_for_classes() { [2, 2, 3, 7, 40][rng.below(5)] } else { 0 };
        let noise = [0.1, 1.0, 10.0][rng.below(3)];
        let are_integers = rng.below(2) == 0;
        let mut y = Vec::new();
        for row in cells.chunks(width) {
            for output in 0..n_outputs {
                let signal =
                    row.iter().skip(output).take(3).map(|x| if x.is_nan() { 0.7 } else { (3.0 * x).sin() });
                let value = (signal.sum::<f64>() + 1.0 + noise * (rng.exponential() - 1.0)).max(0.0);
                y.push(match (n_classes, are_integers) {
                    (0, true) => value.round(),
                    (0, false) => value,
                    _ => (value * n_classes as f64 / 3.0).floor() % n_classes as f64,
                });
            }
        }

        // Weights are all ones, small integers with zeros among them, or fractions.
        let kind = rng.below(3);
        let mut weights: Vec<_> =
            (0..n_rows).map(|_| [1.0, rng.below(4) as f64, rng.exponential()][kind]).collect();
        // Some weight must be positive, and under Poisson deviance some target too.
        y[..n_outputs].fill(1.0);
        weights[0] = 1.0;
        Self { width, cells, categorical, n_outputs, n_classes, y, weights }
    }

    pub fn matrix(&self) -> Matrix<'_, f64> {
        Matrix::from_rows(&self.cells, self.width).unwrap()
    }

    /// Ranks `matrix`, which holds this problem's cells in some form.
    pub fn features(&self, matrix: Matrix<f64>, control: Control) -> Features {
        let options = FeatureOptions { categorical: &self.categorical, ..Default::default() };
        Features::new(matrix, &options, control).unwrap()
    }

    pub fn targets(&self) -> Targets {
        let labels: Vec<_> = self.y.iter().map(|&y| y as u32).collect();
        match self.n_classes {
            0 => Targets::numbers(&self.y, self.n_outputs).unwrap(),
            n_classes => Targets::classes(&labels, &vec![n_classes as u32; self.n_outputs]).unwrap(),
        }
    }

    /// Grows a tree from the dense cells, on the calling thread.
    pub fn fit(&self, params: &TreeParams) -> Tree {
        self.fit_from(self.matrix(), params, Control::SERIAL)
    }

    pub fn fit_from(&self, matrix: Matrix<f64>, params: &TreeParams, control: Control) -> Tree {
        let features = self.features(matrix, control);
        Tree::fit((&features, &self.targets()), Some(&self.weights), params, SEED, control).unwrap()
    }
}

/// Options that limit the size of the leaves, some of the time.
pub fn random_limits(rng: &mut Rng, criterion: Criterion) -> TreeParams {
    TreeParams {
        min_samples_leaf: [1, 1, 3, 9][rng.below(4)],
        min_weight_fraction_leaf: [0.0, 0.0, 0.0371][rng.below(3)],
        ..TreeParams::new(criterion)
    }
}
