//! Seeded random problems with ties, gaps and weights.

use quickwood::data::FeatureOptions;
use quickwood::support::rng::Rng;
use quickwood::{Control, Criterion, Features, Matrix, Targets, Tree, TreeParams};

pub const CRITERIA: [Criterion; 5] = [
    Criterion::Gini,
    Criterion::Entropy,
    Criterion::SquaredError,
    Criterion::Poisson,
    Criterion::AbsoluteError,
];

pub struct Problem {
    pub width: usize,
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
        let (width, n_outputs) = (1 + rng.below(11), 1 + usize::from(rng.below(4) == 0));
        let categorical: Vec<_> = (0..width).step_by(2).filter(|_| has_categories).collect();
        let mut cells = vec![0.0; n_rows * width];
        for feature in 0..width {
            let is_category = categorical.contains(&feature);
            let distinct =
                if is_category { 2 + rng.below(6) } else { [1, 2, 5, 40, 300, 1 << 30][rng.below(6)] };
            let (gaps, zeros) = ([0.0, 0.0, 0.1, 0.6][rng.below(4)], [0.0, 0.7][rng.below(2)]);
            for cell in cells[feature..].iter_mut().step_by(width) {
                let level = if rng.uniform() < zeros { distinct / 3 } else { rng.below(distinct) } as f64;
                let value =
                    if is_category { level } else { (level - (distinct / 3) as f64) / distinct as f64 };
                *cell = if rng.uniform() < gaps { f64::NAN } else { value };
            }
        }
        let n_classes = if criterion.is_for_classes() { [2, 2, 3, 7, 40][rng.below(5)] } else { 0 };
        let (noise, is_whole) = ([0.1, 1.0, 10.0][rng.below(3)], rng.below(2) == 0);
        let mut y = Vec::new();
        for row in cells.chunks(width) {
            for output in 0..n_outputs {
                let signal =
                    row.iter().skip(output).take(3).map(|x| if x.is_nan() { 0.7 } else { (3.0 * x).sin() });
                let value = (signal.sum::<f64>() + 1.0 + noise * (rng.exponential() - 1.0)).max(0.0);
                y.push(match (n_classes, is_whole) {
                    (0, true) => value.round(),
                    (0, false) => value,
                    _ => (value * n_classes as f64 / 3.0).floor() % n_classes as f64,
                });
            }
        }
        y[..n_outputs].fill(1.0);
        let kind = rng.below(3);
        let mut weights: Vec<_> =
            (0..n_rows).map(|_| [1.0, rng.below(4) as f64, rng.exponential()][kind]).collect();
        weights[0] = 1.0;
        Self { width, cells, categorical, n_outputs, n_classes, y, weights }
    }

    pub fn matrix(&self) -> Matrix<'_, f64> {
        Matrix::from_rows(&self.cells, self.width).unwrap()
    }

    pub fn fit(&self, matrix: Matrix<f64>, params: &TreeParams, control: Control) -> Tree {
        let options = FeatureOptions { categorical: &self.categorical, ..Default::default() };
        let features = Features::new(matrix, &options, control).unwrap();
        let labels: Vec<_> = self.y.iter().map(|&y| y as u32).collect();
        let targets = match self.n_classes {
            0 => Targets::numbers(&self.y, self.n_outputs),
            classes => Targets::classes(&labels, &vec![classes as u32; self.n_outputs]),
        };
        Tree::fit((&features, &targets.unwrap()), Some(&self.weights), params, 3, control).unwrap()
    }
}

/// Options with limits on the leaves, some of the time.
pub fn limits(rng: &mut Rng, criterion: Criterion) -> TreeParams {
    TreeParams {
        min_samples_leaf: [1, 1, 3, 9][rng.below(4)],
        min_weight_fraction_leaf: [0.0, 0.0, 0.0371][rng.below(3)],
        ..TreeParams::new(criterion)
    }
}
