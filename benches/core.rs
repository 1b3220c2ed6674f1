//! The core's stages, on generated data and one thread: `cargo bench`.

use std::sync::Arc;

use divan::Bencher;
use quickwood::boost::{BoostParams, Booster, Columns, Growth, Limit, Rows};
use quickwood::support::rng::Rng;
use quickwood::train::params::Kernel;
use quickwood::{
    Bagging, Control, Criterion, Ensemble, Features, Forest, Loss, Matrix, Sampling, Targets, Tree,
    TreeParams, Voting,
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

/// Noisy numbers that depend on four of the features, or up to this many classes that are cut from them.
fn targets(cells: &[f32], n_classes: Option<u32>) -> Targets {
    let mut rng = Rng::new(2);
    let signal = |row: &[f32]| f64::from(row[0] * row[1] + (row[2] - 0.5).abs() + row[3]);
    let y: Vec<_> = cells.chunks(WIDTH).map(|row| signal(row) + 0.3 * rng.exponential()).collect();
    let targets = match n_classes {
        Some(count) => {
            Targets::classes(&y.iter().map(|&y| (y as u32).min(count - 1)).collect::<Vec<_>>(), &[count])
        }
        None => Targets::numbers(&y, 1),
    };
    targets.unwrap()
}

/// The ranked cells, and targets that suit the criterion.
fn problem(cells: &[f32], criterion: Criterion) -> (Features, Targets) {
    let features = Features::new(matrix(cells), &Default::default(), Control::SERIAL).unwrap();
    (features, targets(cells, criterion.is_for_classes().then_some(3)))
}

/// A booster before its first round, with its columns binned or ranked.
fn booster(cells: &[f32], targets: &Targets, params: BoostParams) -> Booster {
    Booster::new(matrix(cells), &Columns::default(), Rows::new(targets), params, Control::SERIAL).unwrap()
}

fn grow(booster: &mut Booster, n_rounds: usize) {
    booster.grow(Limit::rounds(n_rounds), None::<Matrix<f32>>, Control::SERIAL).unwrap();
}

/// Times 20 rounds, without the preparation of the columns.
fn bench_rounds(bencher: Bencher, n_rows: usize, n_classes: Option<u32>, params: &BoostParams) {
    let cells = cells(n_rows, 1 << 24);
    let targets = targets(&cells, n_classes);
    bencher
        .with_inputs(|| booster(&cells, &targets, params.clone()))
        .bench_local_refs(|booster| grow(booster, 20));
}

/// 100 boosted trees of 31 leaves, for two classes.
fn boosted_trees(cells: &[f32]) -> Ensemble {
    let mut booster = booster(cells, &targets(cells, Some(2)), BoostParams::new(Loss::LogLoss));
    grow(&mut booster, 100);
    booster.ensemble().unwrap()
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

#[divan::bench(args = [2, 1000, 1 << 24], max_time = 1)]
fn boost_binning_by_distinct_values(bencher: Bencher, distinct: usize) {
    let cells = cells(100_000, distinct);
    let targets = targets(&cells, None);
    bencher.bench_local(|| booster(&cells, &targets, BoostParams::new(Loss::SquaredError)));
}

#[divan::bench(args = [2_000, 20_000, 200_000], max_time = 1)]
fn boost_rounds_by_rows(bencher: Bencher, n_rows: usize) {
    bench_rounds(bencher, n_rows, None, &BoostParams::new(Loss::SquaredError));
}

#[divan::bench(args = [Loss::AbsoluteError, Loss::Huber(0.9), Loss::Poisson, Loss::Tweedie(1.5)], max_time = 1)]
fn boost_rounds_by_loss(bencher: Bencher, loss: &Loss) {
    bench_rounds(bencher, 20_000, None, &BoostParams::new(loss.clone()));
}

#[divan::bench(args = [2, 3], max_time = 1)]
fn boost_rounds_by_classes(bencher: Bencher, n_classes: u32) {
    bench_rounds(bencher, 20_000, Some(n_classes), &BoostParams::new(Loss::LogLoss));
}

#[divan::bench(args = [3, 6], max_time = 1)]
fn boost_exact_rounds_by_depth(bencher: Bencher, max_depth: usize) {
    let growth = Growth::Exact(TreeParams { max_depth, ..TreeParams::new(Criterion::SquaredError) });
    bench_rounds(bencher, 20_000, None, &BoostParams { growth, ..BoostParams::new(Loss::SquaredError) });
}

#[divan::bench(args = [1, 100, 20_000], max_time = 1)]
fn boost_predict_rows(bencher: Bencher, n_rows: usize) {
    let cells = cells(20_000, 1 << 24);
    let ensemble = boosted_trees(&cells);
    bencher.bench(|| ensemble.predict(matrix(&cells[..n_rows * WIDTH]), Control::SERIAL));
}

#[divan::bench(args = [1, 1000], max_time = 1)]
fn boost_shap_rows(bencher: Bencher, n_rows: usize) {
    let cells = cells(20_000, 1 << 24);
    let ensemble = boosted_trees(&cells);
    bencher.bench(|| ensemble.shap_values(matrix(&cells[..n_rows * WIDTH]), Control::SERIAL));
}
