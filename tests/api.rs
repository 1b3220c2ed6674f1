//! The crate's front door: datasets, trainers and fitted models.

use quickwood::data::Compressed;
use quickwood::support::rng::Rng;
use quickwood::{
    Classifier, Criterion, Dataset, DecisionTree, Error, ExtraTrees, GradientBoosting, HistGradientBoosting,
    Loss, Matrix, MaxFeatures, RandomForest, Regressor,
};

const PLANS: [&str; 4] = ["basic", "family", "plus", "premium"];

/// Rows of a number, a plan and noise, and a target that depends on the first two.
fn table(n_rows: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = Rng::new(seed);
    let cells: Vec<_> =
        (0..n_rows).flat_map(|_| [rng.uniform(), rng.below(4) as f64, rng.uniform()]).collect();
    let targets = cells.chunks(3).map(|row| row[0] + row[1] % 2.0).collect();
    (cells, targets)
}

fn matrix(cells: &[f64]) -> Matrix<'_, f64> {
    Matrix::from_rows(cells, 3).unwrap()
}

fn temporary(name: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

#[test]
fn every_family_learns_numbers_and_labels() {
    let (cells, targets) = table(600, 1);
    let (new_cells, new_targets) = table(200, 2);
    let label = |&target: &f64| if target > 1.2 { 'b' } else { 'a' };
    let labels: Vec<_> = targets.iter().map(label).collect();

    for trainer in [RandomForest::regressor(), ExtraTrees::regressor(), DecisionTree::regressor()] {
        let model = trainer.fit(&Dataset::new(matrix(&cells), &targets).categorical(1, PLANS)).unwrap();
        let predicted = model.predict(&matrix(&new_cells)).unwrap();
        assert!(predicted.iter().zip(&new_targets).all(|(found, target)| (found - target).abs() < 0.1));
    }
    for trainer in [RandomForest::classifier(), ExtraTrees::classifier(), DecisionTree::classifier()] {
        let model = trainer.fit(&Dataset::new(matrix(&cells), &labels).categorical(1, PLANS)).unwrap();
        let predicted = model.predict(&matrix(&new_cells)).unwrap();
        let n_right =
            predicted.iter().zip(&new_targets).filter(|&(&found, target)| found == label(target)).count();
        assert_eq!(model.classes(), ['a', 'b']);
        assert!(n_right >= 194, "{n_right}");
    }
}

#[test]
fn a_stump_gives_the_weighted_means_of_the_best_subsets() {
    let cells = [0.0, 1.0, 2.0, 3.0];
    let data = Dataset::new(Matrix::from_rows(&cells, 1).unwrap(), &[1.0, 10.0, 5.0, 12.0]);
    let data = data.weights(&[3.0, 1.0, 1.0, 1.0]).categorical(0, PLANS);
    let stump = DecisionTree::regressor().max_depth(1).fit(&data).unwrap();
    assert_eq!(stump.predict(&Matrix::from_rows(&cells, 1).unwrap()).unwrap(), [2.0, 11.0, 2.0, 11.0]);
}

#[test]
fn the_seed_matters_and_the_threads_do_not() {
    let (cells, targets) = table(300, 3);
    let data = Dataset::new(matrix(&cells), &targets);
    let trainer = RandomForest::regressor().n_trees(8).max_features(MaxFeatures::Count(1));
    let fit = |seed, threads| trainer.clone().seed(seed).threads(threads).fit(&data).unwrap();
    assert_eq!(fit(1, 1).ensemble(), fit(1, 3).ensemble());
    assert_ne!(fit(1, 1).ensemble(), fit(2, 1).ensemble());
}

#[test]
fn shap_values_add_up_to_the_prediction() {
    let (cells, targets) = table(100, 4);
    let model = RandomForest::regressor().n_trees(5).fit(&Dataset::new(matrix(&cells), &targets)).unwrap();
    let expected = model.expected_values().unwrap()[0];
    let values = model.shap_values(&matrix(&cells)).unwrap();
    for (row, prediction) in values.chunks(3).zip(model.predict(&matrix(&cells)).unwrap()) {
        assert!((expected + row.iter().sum::<f64>() - prediction).abs() < 1e-12);
    }
}

#[test]
fn saved_models_load_as_their_own_kind_only() {
    let (cells, targets) = table(100, 5);
    let labels: Vec<_> = targets.iter().map(|&target| (10.0 * target.floor()) as i32).collect();
    let data =
        Dataset::new(matrix(&cells), &labels).feature_names(["x", "plan", "noise"]).categorical(1, PLANS);
    let classifier = ExtraTrees::classifier().n_trees(3).fit(&data).unwrap();
    let regressor = DecisionTree::regressor().fit(&Dataset::new(matrix(&cells), &targets)).unwrap();
    classifier.save(temporary("classifier.qw")).unwrap();
    regressor.save(temporary("regressor.qw")).unwrap();

    let loaded = Classifier::<i32>::load(temporary("classifier.qw")).unwrap();
    assert_eq!(loaded.predict(&matrix(&cells)).unwrap(), labels);
    assert_eq!(loaded.feature_names().unwrap(), ["x", "plan", "noise"]);
    assert_eq!(loaded.code(1, "plus"), 2.0);
    assert_eq!(
        Regressor::load(temporary("regressor.qw")).unwrap().predict(&matrix(&cells)).unwrap(),
        targets
    );

    assert!(matches!(Classifier::<String>::load(temporary("classifier.qw")), Err(Error::Model(_))));
    assert!(matches!(Classifier::<i32>::load(temporary("regressor.qw")), Err(Error::Model(_))));
    assert!(matches!(Regressor::load(temporary("classifier.qw")), Err(Error::Model(_))));
    assert!(matches!(Regressor::load(temporary("absent.qw")), Err(Error::File(_))));
}

#[test]
fn a_bad_option_is_named() {
    let (cells, targets) = table(20, 6);
    let data = Dataset::new(matrix(&cells), &targets);
    let forest = RandomForest::regressor;
    for (trainer, option) in [
        (forest().n_trees(0), "n_trees"),
        (DecisionTree::regressor().n_trees(2), "n_trees"),
        (forest().criterion(Criterion::Gini), "criterion"),
        (forest().max_depth(0), "max_depth"),
        (forest().max_leaf_nodes(1), "max_leaf_nodes"),
        (forest().max_features(MaxFeatures::Count(0)), "max_features"),
        (forest().monotonic([1]), "monotonic"),
        (forest().max_bins(1), "max_bins"),
        (forest().ccp_alpha(f64::NAN), "ccp_alpha"),
    ] {
        let error = trainer.fit(&data).unwrap_err();
        assert!(matches!(error, Error::Parameter { name, .. } if name == option), "{option}: {error}");
    }
}

#[test]
fn bad_data_is_an_error() {
    let (cells, targets) = table(20, 7);
    let data = || Dataset::new(matrix(&cells), &targets);
    for bad in [
        Dataset::new(matrix(&cells), &targets[1..]),
        Dataset::new(matrix(&cells), &[f64::NAN; 20]),
        Dataset::new(matrix(&[]), &[]),
        data().weights(&[1.0]),
        data().weights(&[-1.0; 20]),
        data().feature_names(["x"]),
        data().feature_names(["x", "x", "y"]),
        data().categorical(3, PLANS),
        data().categorical(1, ["too", "few"]),
        data().categorical(1, ["a", "b", "c", "a"]),
        data().categorical(0, PLANS),
    ] {
        assert!(matches!(RandomForest::regressor().fit(&bad), Err(Error::Data(_))), "{bad:?}");
    }
    let no_labels: [u8; 0] = [];
    assert!(matches!(
        RandomForest::classifier().fit(&Dataset::new(matrix(&[]), &no_labels)),
        Err(Error::Data(_))
    ));
    let model = DecisionTree::regressor().fit(&data()).unwrap();
    assert!(matches!(model.predict(&Matrix::from_rows(&[1.0], 1).unwrap()), Err(Error::Data(_))));
}

#[test]
fn both_boosters_learn_numbers_and_labels() {
    let (cells, targets) = table(1500, 8);
    let (new_cells, new_targets) = table(200, 9);
    let label = |&target: &f64| if target > 1.2 { 'b' } else { 'a' };
    let labels: Vec<_> = targets.iter().map(label).collect();

    let data = Dataset::new(matrix(&cells), &targets).categorical(1, PLANS);
    for model in [HistGradientBoosting::regressor().fit(&data), GradientBoosting::regressor().fit(&data)] {
        let predicted = model.unwrap().predict(&matrix(&new_cells)).unwrap();
        assert!(predicted.iter().zip(&new_targets).all(|(found, target)| (found - target).abs() < 0.05));
    }
    let data = Dataset::new(matrix(&cells), &labels).categorical(1, PLANS);
    for model in [HistGradientBoosting::classifier().fit(&data), GradientBoosting::classifier().fit(&data)] {
        let predicted = model.unwrap().predict(&matrix(&new_cells)).unwrap();
        let pairs = predicted.iter().zip(&new_targets);
        assert!(pairs.filter(|&(&found, target)| found == label(target)).count() >= 196);
    }
}

#[test]
fn a_boosters_shap_values_add_up_to_the_logarithm_under_poisson_loss() {
    let (cells, targets) = table(100, 10);
    let trainer = HistGradientBoosting::regressor().loss(Loss::Poisson).n_rounds(5);
    let model = trainer.fit(&Dataset::new(matrix(&cells), &targets)).unwrap();
    let expected = model.expected_values().unwrap()[0];
    let values = model.shap_values(&matrix(&cells)).unwrap();
    for (row, prediction) in values.chunks(3).zip(model.predict(&matrix(&cells)).unwrap()) {
        assert!((expected + row.iter().sum::<f64>() - prediction.ln()).abs() < 1e-12);
    }
}

#[test]
fn early_stopping_ends_a_fit_on_noise_in_the_same_way_for_dense_and_sparse_rows() {
    let (cells, _) = table(400, 11);
    let (_, noise) = table(400, 12);
    let weights: Vec<_> = (0..400).map(|row| f64::from(row % 4)).collect();
    let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
    for column in 0..3 {
        for row in (0..400).filter(|row| cells[3 * row + column] != 0.0) {
            rows.push(row as u32);
            values.push(cells[3 * row + column]);
        }
        starts.push(rows.len());
    }
    let sparse = Matrix::Sparse(Compressed::new([400, 3], false, &starts, &rows, &values).unwrap());
    let [dense, sparse] = [matrix(&cells), sparse].map(|rows| Dataset::new(rows, &noise).weights(&weights));

    let histogram = HistGradientBoosting::regressor().early_stopping(true).patience(3);
    let exact = GradientBoosting::regressor().early_stopping(true).patience(3);
    for models in
        [[&dense, &sparse].map(|data| histogram.fit(data)), [&dense, &sparse].map(|data| exact.fit(data))]
    {
        let [model, from_sparse] = models.map(Result::unwrap);
        let n_rounds = model.ensemble().n_trees();
        assert!((3..30).contains(&n_rounds), "{n_rounds}");
        assert_eq!(model.losses().unwrap().validation.len(), n_rounds + 1);
        assert_eq!(model.losses().unwrap().validation, from_sparse.losses().unwrap().validation);
    }
    assert_eq!(HistGradientBoosting::regressor().fit(&dense).unwrap().ensemble().n_trees(), 100);
}

#[test]
fn a_boosters_bad_option_is_named() {
    let (cells, targets) = table(20, 13);
    let data = Dataset::new(matrix(&cells), &targets);
    let histogram = HistGradientBoosting::regressor;
    let exact = GradientBoosting::regressor;
    for (result, option) in [
        (histogram().n_rounds(0).fit(&data), "n_rounds"),
        (histogram().learning_rate(f64::NAN).fit(&data), "learning_rate"),
        (histogram().max_bins(256).fit(&data), "max_bins"),
        (histogram().loss(Loss::LogLoss).fit(&data), "loss"),
        (histogram().loss(Loss::Custom).fit(&data), "loss"),
        (histogram().loss(Loss::Quantiles(vec![0.9, 0.1])).fit(&data), "loss"),
        (histogram().early_stopping(true).validation_fraction(1.0).fit(&data), "validation_fraction"),
        (histogram().early_stopping(true).patience(0).fit(&data), "patience"),
        (exact().loss(Loss::Poisson).fit(&data), "loss"),
        (exact().max_depth(0).fit(&data), "max_depth"),
        (exact().subsample(0.0).fit(&data), "subsample"),
    ] {
        let error = result.unwrap_err();
        assert!(matches!(error, Error::Parameter { name, .. } if name == option), "{option}: {error}");
    }
    let short_weights = data.weights(&[1.0]);
    assert!(matches!(histogram().early_stopping(true).fit(&short_weights), Err(Error::Data(_))));
}
