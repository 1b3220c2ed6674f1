//! The core's stages, on generated data and one thread: `cargo bench`.

use std::sync::Arc;

use divan::Bencher;
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::{
    Bagging, Control, Criterion, Features, Forest, Matrix, Sampling, Targets, Tree, TreeParams, Voting,
};

const WIDTH: usize = 16;
const CRITERIA: [Criterion; 5] = [
    Criterion::Gini,
    Criterion::Entropy,
    Criterion::SquaredError,
    Criterion::Poisson,
    Criterion::AbsoluteError,
];

fn main() {
    divan::main();
}

/// Rows whose cells take this many values.
fn cells(n_rows: usize, distinct: usize) -> Vec<f32> {
    let mut rng = Rng::new(1);
    (0..n_rows * WIDTH).map(|_| rng.below(distinct) as f32 / distinct as f32).collect()
}

fn matrix(cells: &[f32]) -> Matrix<'_, f32> {
    Matrix::from_rows(cells, WIDTH).unwrap()
}

/// The ranked cells, and noisy targets that depend on four of the features.
fn problem(cells: &[f32], criterion: Criterion) -> (Features, Targets) {
    let mut rng = Rng::new(2);
    let signal = |row: &[f32]| f64::from(row[0] * row[1] + (row[2] - 0.5).abs() + row[3]);
    let y: Vec<_> = cells.chunks(WIDTH).map(|row| signal(row) + 0.3 * rng.exponential()).collect();
    let targets = match criterion.is_for_classes() {
        true => Targets::classes(&y.iter().map(|&y| (y as u32).min(2)).collect::<Vec<_>>(), &[3]),
        false => Targets::numbers(&y, 1),
    };
    (Features::new(matrix(cells), &Default::default(), Control::SERIAL).unwrap(), targets.unwrap())
}

fn forest((features, targets): &(Features, Targets), criterion: Criterion) -> Forest {
    let bagging = Arc::new(Bagging::new(targets, None, Some(Sampling::default())).unwrap());
    let params = TreeParams { max_features: 4, ..TreeParams::new(criterion) };
    Forest::fit((features, targets), &bagging, &params, 0, 0..20, Control::SERIAL).unwrap()
}

#[divan::bench(args = [2, 1000, 1 << 24], max_time = 1)]
fn ranking_by_distinct_values(bencher: Bencher, distinct: usize) {
    let cells = cells(100_000, distinct);
    bencher.bench(|| Features::new(matrix(&cells), &Default::default(), Control::SERIAL));
}

/// One split of a node of this many rows.
#[divan::bench(args = [Kernel::Count, Kernel::Compare, Kernel::Network, Kernel::Bound, Kernel::Sweep], consts = [12, 200, 1000], max_time = 1)]
fn kernel<const ROWS: usize>(bencher: Bencher, kernel: Kernel) {
    let (features, targets) = problem(&cells(ROWS, 256), Criterion::SquaredError);
    let params =
        TreeParams { kernel: Some(kernel), max_depth: 1, ..TreeParams::new(Criterion::SquaredError) };
    bencher.bench(|| Tree::fit((&features, &targets), None, &params, 0, Control::SERIAL));
}

#[divan::bench(args = CRITERIA, max_time = 2)]
fn tree(bencher: Bencher, criterion: Criterion) {
    let (features, targets) = problem(&cells(20_000, 1 << 24), criterion);
    bencher.bench(|| Tree::fit((&features, &targets), None, &TreeParams::new(criterion), 0, Control::SERIAL));
}

#[divan::bench(args = [Criterion::Gini, Criterion::SquaredError], max_time = 2)]
fn fit_forest(bencher: Bencher, criterion: Criterion) {
    let problem = problem(&cells(20_000, 1 << 24), criterion);
    bencher.bench(|| forest(&problem, criterion));
}

#[divan::bench(args = [1, 100, 20_000], max_time = 1)]
fn predict_rows(bencher: Bencher, n_rows: usize) {
    let cells = cells(20_000, 1 << 24);
    let forest = forest(&problem(&cells, Criterion::Gini), Criterion::Gini);
    bencher.bench(|| forest.predict(matrix(&cells[..n_rows * WIDTH]), Voting::Soft, Control::SERIAL));
}
