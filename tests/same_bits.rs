//! A seeded forest has the same bits on every platform and with every instruction set.
//!
//! The checksums were recorded on x86-64 Linux, and `make test-arm` holds 64-bit Arm to them. They say nothing
//! about whether a model is right, which the other tests do. A change that is meant to alter seeded models
//! must record them again, from this test's failure message.

use quickwood::data::FeatureOptions;
use quickwood::support::cpu::Cpu;
use quickwood::support::rng::Rng;
use quickwood::{
    Bagging, Control, Criterion, Features, Forest, Matrix, Result, Sampling, Targets, TreeParams, Voting,
};

const N_ROWS: usize = 2000;
const N_FEATURES: usize = 6;
const N_CLASSES: u32 = 3;
const CATEGORICAL_FEATURE: usize = 0;

/// For each criterion, the checksums of a plain forest, one with row weights, and one with random splits.
const RECORDED: [(Criterion, [u32; 3]); 5] = [
    (Criterion::Gini, [2801497866, 2684073284, 2507685949]),
    (Criterion::Entropy, [2926740100, 471670648, 3570549675]),
    (Criterion::SquaredError, [2584945723, 809919202, 2464076408]),
    (Criterion::Poisson, [1894410559, 2812338208, 444387710]),
    (Criterion::AbsoluteError, [4054454743, 457070653, 3515244310]),
];

/// Generated rows. They use only arithmetic that IEEE 754 fixes to the bit, so no `sin` or `ln`.
struct Data {
    cells: Vec<f64>,
    numbers: Vec<f64>,
    classes: Vec<u32>,
    weights: Vec<f64>,
}

impl Data {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let mut cells = Vec::new();
        let mut numbers = Vec::new();
        for _ in 0..N_ROWS {
            // Columns with few and with many distinct values are searched by different kernels.
            let level = rng.below(12);
            let flag = rng.below(2) as f64;
            let count = rng.below(40) as f64;
            let share = rng.uniform();
            let signed = rng.uniform() - 0.5;
            let sometimes_missing = if rng.below(5) == 0 { f64::NAN } else { share + rng.uniform() };
            cells.extend([level as f64, flag, count, share, signed, sometimes_missing]);

            let signal = (level % 3) as f64 + flag * share + count / 40.0 + 4.0 * signed * signed;
            numbers.push(signal + rng.uniform());
        }
        let classes = numbers.iter().map(|&number| number as u32 % N_CLASSES).collect();
        let weights = (0..N_ROWS).map(|_| 0.5 + rng.uniform()).collect();
        Self { cells, numbers, classes, weights }
    }

    fn matrix(&self) -> Result<Matrix<'_, f64>> {
        Matrix::from_rows(&self.cells, N_FEATURES)
    }
}

/// Fits a forest, and returns the CRC-32 of its predictions for new rows, its SHAP values and its importances.
fn checksum(params: &TreeParams, is_weighted: bool, control: Control) -> Result<u32> {
    let training = Data::new(1);
    let options = FeatureOptions { categorical: &[CATEGORICAL_FEATURE], ..Default::default() };
    let features = Features::new(training.matrix()?, &options, control)?;
    let targets = if params.criterion.is_for_classes() {
        Targets::classes(&training.classes, &[N_CLASSES])?
    } else {
        Targets::numbers(&training.numbers, 1)?
    };
    let weights = is_weighted.then_some(training.weights.as_slice());
    let bagging = Bagging::new(&targets, weights, Some(Sampling::default()))?.into();
    let forest = Forest::fit((&features, &targets), &bagging, params, 42, 0..4, control)?;

    let new = Data::new(2);
    let first_rows = Matrix::from_rows(&new.cells[..20 * N_FEATURES], N_FEATURES)?;
    let results = [
        forest.predict(new.matrix()?, Voting::Soft, control)?,
        forest.ensemble().shap_values(first_rows, control)?,
        forest.ensemble().feature_importances(control)?,
    ];
    let bytes: Vec<u8> = results.iter().flatten().flat_map(|value| value.to_le_bytes()).collect();
    Ok(crc32fast::hash(&bytes))
}

fn checksums(criterion: Criterion, cpu: Cpu, control: Control) -> Result<[u32; 3]> {
    let best_splits = TreeParams { max_features: 3, cpu, ..TreeParams::new(criterion) };
    let random_splits = TreeParams { random_splits: true, ..best_splits.clone() };
    Ok([
        checksum(&best_splits, false, control)?,
        checksum(&best_splits, true, control)?,
        checksum(&random_splits, false, control)?,
    ])
}

#[test]
fn seeded_forests_have_the_recorded_bits() {
    for cpu in Cpu::available() {
        let found = RECORDED.map(|(criterion, _)| {
            (criterion, quickwood::run(2, |control| checksums(criterion, cpu, control)).unwrap())
        });
        assert_eq!(found, RECORDED, "with the {} instruction set", cpu.name());
    }
}
