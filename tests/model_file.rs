//! Rust and Python read each other's model files, any ensemble survives its encoding, and no bytes cause a panic.
//!
//! `tests/models/current` holds files in the current format. `tests/file/test_rust_files.py` is the other half of the
//! tests that use them. After a change to the format or the version, run both with `QUICKWOOD_UPDATE_SAMPLES=1`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use quickwood::data::{FeatureOptions, Outputs};
use quickwood::ensemble::{Head, Link, Member};
use quickwood::format::SavedColumn;
use quickwood::support::rng::Rng;
use quickwood::tree::{LeafKind, Rule, Shape, Summary, TreeBuilder};
use quickwood::{
    Bagging, Classifier, Control, Criterion, Dataset, Ensemble, Error, Features, Forest, GradientBoosting,
    HistGradientBoosting, Loss, Matrix, Regressor, Sampling, SavedEnsemble, SavedModel, Targets, Tree,
    TreeParams, Voting,
};
use serde_json::{Value, json};

const SERIAL: Control = Control::SERIAL;

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models").join(name)
}

/// A file of format 1.
fn read(name: &str) -> Vec<u8> {
    std::fs::read(sample_path("v1").join(name)).unwrap()
}

/// The name, the answers and the bytes of each CART model.
fn samples() -> impl Iterator<Item = (String, Value, Vec<u8>)> {
    let answers: serde_json::Map<_, _> = serde_json::from_slice(&read("answers.json")).unwrap();
    let carts =
        answers.into_iter().filter(|(name, _)| name.starts_with("tree") || name.starts_with("forest"));
    carts.map(|(name, answers)| (name.clone(), answers, read(&format!("{name}.qw"))))
}

/// The `ROWS` of `model_samples.py`.
fn rows(model: &SavedModel) -> Vec<f64> {
    let sizes = [9.5, 0.25, f64::NAN, 4.0, 6.1, 2.7];
    let colours =
        ["red", "blue", "green", "", "unseen", "white"].map(|colour| model.columns[&1].code(colour));
    let days = [f64::NAN, 4.0, 50.0, 29.0, 366.0, 16.0].map(|day| (19_723.0 + day) * 86_400.0);
    (0..6).flat_map(|row| [sizes[row], colours[row], days[row] - model.columns[&2].origin]).collect()
}

fn cells(rows: &Value) -> Vec<Value> {
    let row = |row: &Value| row.as_array().cloned().unwrap_or_else(|| vec![row.clone()]);
    rows.as_array().unwrap().iter().flat_map(row).collect()
}

#[test]
fn predicts_what_python_predicted() {
    assert_eq!(samples().count(), 11);
    for (name, answers, bytes) in samples() {
        let model = SavedModel::from_bytes(&bytes, SERIAL).unwrap();
        let again = SavedModel::from_bytes(&model.to_bytes(SERIAL).unwrap(), SERIAL).unwrap();
        assert_eq!((&again.forest, again.voting), (&model.forest, model.voting), "{name}");
        assert_eq!(
            (&again.names, &again.columns, &again.labels),
            (&model.names, &model.columns, &model.labels)
        );

        let rows = rows(&model);
        let matrix = || Matrix::from_rows(&rows, 3).unwrap();
        let means = model.forest.predict(matrix(), model.voting, SERIAL).unwrap();
        assert_eq!(cells(answers.get("predict_proba").unwrap_or(&answers["predict"])), means, "{name}");
        // In Python, a tree of a forest predicts places among the labels.
        if !model.labels.is_empty() && name != "tree_of_a_forest" {
            let classes = model.forest.predict_classes(matrix(), model.voting, SERIAL).unwrap();
            let labels =
                classes.iter().zip(model.labels.iter().cycle()).map(|(&class, all)| &all[class as usize]);
            assert!(labels.eq(&cells(&answers["predict"])), "{name}");
        }
    }
}

#[test]
fn encoding_loses_nothing_on_any_number_of_threads() {
    for (name, _, bytes) in samples() {
        let forest = SavedModel::from_bytes(&bytes, SERIAL).unwrap().forest;
        let encoded = forest.to_bytes(SERIAL).unwrap();
        assert_eq!(quickwood::run(2, |control| forest.to_bytes(control)).unwrap(), encoded, "{name}");
        assert_eq!(quickwood::run(2, |control| Forest::from_bytes(&encoded, control)).unwrap(), forest);
    }
}

#[test]
fn other_families_are_refused_by_name() {
    let error = SavedModel::from_bytes(&read("c45.qw"), SERIAL).unwrap_err();
    assert!(error.to_string().contains("C45Classifier"));
}

/// Fails unless the sample of this name holds these bytes.
fn assert_current(name: &str, bytes: &[u8]) {
    let path = sample_path("current").join(name);
    if std::env::var_os("QUICKWOOD_UPDATE_SAMPLES").is_some() {
        std::fs::write(&path, bytes).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == bytes, "{name} is out of date: set QUICKWOOD_UPDATE_SAMPLES=1");
}

/// Sixty rows of a number, which is sometimes missing, and the code of one of three levels.
fn training_cells() -> Vec<f64> {
    let number = |row: u32| if row.is_multiple_of(11) { f64::NAN } else { f64::from(row * 7 % 20) };
    (0..60).flat_map(|row| [number(row), f64::from(row % 3)]).collect()
}

fn fit(targets: &Targets, criterion: Criterion, n_trees: usize) -> Forest {
    let cells = training_cells();
    let options = FeatureOptions { categorical: &[1], ..Default::default() };
    let features = Features::new(Matrix::from_rows(&cells, 2).unwrap(), &options, SERIAL).unwrap();
    let bagging = Bagging::new(targets, None, Some(Sampling::default())).unwrap().into();
    let params = TreeParams { max_features: 1, min_samples_leaf: 5, ..TreeParams::new(criterion) };
    Forest::fit((&features, targets), &bagging, &params, 7, 0..n_trees, SERIAL).unwrap()
}

/// A forest that says all that it can about itself. Its labels are not sorted.
fn classifier() -> SavedModel {
    let class = |row: &[f64]| u32::from(row[0] > 9.0) + u32::from(row[1] == 1.0);
    let classes: Vec<_> = training_cells().chunks(2).map(class).collect();
    let forest = fit(&Targets::classes(&classes, &[3]).unwrap(), Criterion::Entropy, 3);
    let mut model = SavedModel::new("RandomForestClassifier", forest);
    model.voting = Voting::Hard;
    model.names = Some(vec!["age".into(), "plan".into()]);
    model.columns.insert(1, SavedColumn::category(["plus", "basic", "premium"]));
    model.labels = vec![vec![json!("low"), json!("middle"), json!("high")]];
    let parameters =
        json!({"n_estimators": 3, "criterion": "entropy", "min_samples_leaf": 5, "random_state": 7});
    model.parameters = parameters.as_object().unwrap().clone();
    model
}

/// A tree that says as little as it can.
fn regressor() -> SavedModel {
    let numbers: Vec<_> = training_cells().chunks(2).map(|row| row[0].max(0.0) + 10.0 * row[1]).collect();
    let forest = fit(&Targets::numbers(&numbers, 1).unwrap(), Criterion::SquaredError, 1);
    let mut model = SavedModel::new("DecisionTreeRegressor", forest);
    model.columns.insert(1, SavedColumn::category(0..3));
    model
}

#[test]
fn the_files_that_python_loads_are_those_that_rust_writes() {
    let rows = [3.0, 0.0, 15.0, 1.0, f64::NAN, 2.0, 12.0, f64::NAN];
    let mut answers = serde_json::Map::new();
    for (name, model) in [("classifier", classifier()), ("regressor", regressor())] {
        assert_current(&format!("rust_{name}.qw"), &model.to_bytes(SERIAL).unwrap());
        let predicted = model.forest.predict(Matrix::from_rows(&rows, 2).unwrap(), model.voting, SERIAL);
        answers.insert(name.into(), json!(predicted.unwrap()));
    }
    assert_current("rust_answers.json", Value::from(answers).to_string().as_bytes());
}

#[test]
fn a_file_that_python_wrote_is_read_and_written_again() {
    // Python made this file by loading the other one and saving it.
    let model = SavedModel::load(sample_path("current/python.qw"), SERIAL).unwrap();
    let original = SavedModel::from_bytes(&read("forest_of_votes.qw"), SERIAL).unwrap();
    assert_eq!(model.voting, Voting::Hard);
    assert_eq!(model.parameters["class_sampling"], "under");
    assert_eq!(
        (&model.forest, &model.columns, &model.labels),
        (&original.forest, &original.columns, &original.labels)
    );
    assert_current("python_by_way_of_rust.qw", &model.to_bytes(SERIAL).unwrap());
}

fn update_booster_samples() {
    let cells = training_cells();
    let matrix = Matrix::from_rows(&cells, 2).unwrap();
    fn dataset<'a, Y>(matrix: Matrix<'a, f64>, targets: &'a [Y]) -> Dataset<'a, f64, Y> {
        Dataset::new(matrix, targets)
            .feature_names(["age", "plan"])
            .categorical(1, ["plus", "basic", "premium"])
    }
    let label =
        |row: &[f64]| ["low", "middle", "high"][usize::from(row[0] > 9.0) + usize::from(row[1] == 1.0)];
    let labels: Vec<_> = cells.chunks(2).map(label).collect();
    let trainer = HistGradientBoosting::classifier().n_rounds(3).min_samples_leaf(4).l2_regularization(0.5);
    let model = trainer.early_stopping(true).subsample(0.8).seed(7).fit(&dataset(matrix, &labels)).unwrap();
    model.save(sample_path("current/rust_histogram_booster.qw")).unwrap();

    let number = |(index, row): (u32, &[f64])| row[0].max(0.0) + 10.0 * row[1] + f64::from(index % 7);
    let numbers: Vec<_> = (0..).zip(cells.chunks(2)).map(number).collect();
    let trainer =
        GradientBoosting::regressor().n_rounds(3).loss(Loss::Huber(0.8)).max_depth(2).subsample(0.8);
    trainer
        .fit(&dataset(matrix, &numbers))
        .unwrap()
        .save(sample_path("current/rust_exact_booster.qw"))
        .unwrap();
}

#[test]
fn the_boosters_that_python_loads_are_in_the_format_that_rust_writes() {
    if std::env::var_os("QUICKWOOD_UPDATE_SAMPLES").is_some() {
        update_booster_samples();
    }
    for name in ["rust_histogram_booster.qw", "rust_exact_booster.qw"] {
        let model = SavedEnsemble::load(sample_path("current").join(name), SERIAL).unwrap();
        assert_current(name, &model.to_bytes(SERIAL).unwrap());
    }
    let rows = Matrix::from_rows(&[3.0, 0.0, 15.0, 1.0, f64::NAN, 2.0, 12.0, f64::NAN], 2).unwrap();
    let classifier = Classifier::<String>::load(sample_path("current/rust_histogram_booster.qw")).unwrap();
    let regressor = Regressor::load(sample_path("current/rust_exact_booster.qw")).unwrap();
    let answers = json!({"histogram": classifier.predict_proba(&rows).unwrap(), "exact": regressor.predict(&rows).unwrap()});
    assert_current("rust_booster_answers.json", answers.to_string().as_bytes());
}

#[test]
fn a_booster_that_python_wrote_predicts_sorted_quantiles_and_is_written_again() {
    let path = sample_path("current/python_booster.qw");
    let model = Regressor::load(&path).unwrap();
    let mut cells = training_cells();
    for row in cells.chunks_mut(2) {
        row[1] = model.code(1, ["plus", "basic", "premium"][row[1] as usize]);
    }
    let rows = Matrix::from_rows(&cells, 2).unwrap();
    let answers = std::fs::read(sample_path("current/python_booster_answers.json")).unwrap();
    let answers: Vec<f64> = serde_json::from_slice(&answers).unwrap();
    assert_eq!(model.predict(&rows).unwrap(), answers);
    assert_ne!(model.raw_scores(&rows).unwrap(), answers, "the sample should have scores that cross");

    let saved = SavedEnsemble::load(&path, SERIAL).unwrap();
    assert_current("python_booster_by_way_of_rust.qw", &saved.to_bytes(SERIAL).unwrap());
    assert!(SavedModel::load(&path, SERIAL).unwrap_err().to_string().contains("load it as a SavedEnsemble"));
}

#[test]
fn a_booster_that_python_could_not_load_is_refused() {
    type Change = fn(&mut SavedEnsemble);
    let cases: [(Change, &str); 5] = [
        (|model| model.estimator = "RandomForestRegressor".into(), "use HistGradientBoostingRegressor"),
        (|model| model.ensemble = regressor().forest.ensemble().clone(), "whole rounds"),
        (|model| model.boosting = None, "cannot be saved as"),
        (|model| model.boosting.as_mut().unwrap().loss = "log_loss".into(), "does not suit"),
        (|model| model.boosting.as_mut().unwrap().learning_rate = f64::NAN, "learning rate"),
    ];
    let sound = SavedEnsemble::load(sample_path("current/python_booster.qw"), SERIAL).unwrap();
    for (change, cause) in cases {
        let mut model = sound.clone();
        change(&mut model);
        let error = model.to_bytes(SERIAL).unwrap_err();
        assert!(matches!(&error, Error::Model(message) if message.contains(cause)), "{cause}: {error:?}");
    }
}

#[test]
fn parts_that_python_could_not_load_are_refused() {
    type Change = fn(&mut SavedModel);
    let cases: [(Change, &str); 11] = [
        (|model| model.estimator = "RandomForestRegressor".into(), "use RandomForestClassifier"),
        (|model| model.estimator = "DecisionTreeClassifier".into(), "holds one tree"),
        (|model| model.names = Some(vec!["age".into(); 2]), "a name of its own"),
        (|model| model.labels[0].truncate(2), "one label for each class"),
        (|model| model.labels[0] = vec![json!(0), json!(1), json!(1.0)], "two classes have the label"),
        (|model| model.labels[0][0] = Value::Null, "must be text, a number or a boolean"),
        (|model| model.columns.clear(), "a level that its column lacks"),
        (|model| drop(model.columns.insert(2, SavedColumn::category([1]))), "no column 2"),
        (|model| drop(model.columns.insert(0, SavedColumn::category([json!(1), json!("1")]))), "twice"),
        (|model| drop(model.columns.insert(0, SavedColumn::category(["a "]))), "no space at either end"),
        (|model| model.columns.get_mut(&1).unwrap().kind = "colour".into(), "the kind of column 1"),
    ];
    let sound = classifier();
    for (change, cause) in cases {
        let mut model = sound.clone();
        change(&mut model);
        let error = model.to_bytes(SERIAL).unwrap_err();
        assert!(matches!(&error, Error::Model(message) if message.contains(cause)), "{cause}: {error:?}");
    }
}

#[test]
fn a_save_that_fails_leaves_the_earlier_file_and_no_other() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("save-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    let path = folder.join("model.qw");
    regressor().save(&path, SERIAL).unwrap();
    let mut model = classifier();
    model.save(&path, SERIAL).unwrap();
    let written = model.to_bytes(SERIAL).unwrap();

    model.columns.clear();
    assert!(model.save(&path, SERIAL).is_err());
    assert_eq!(std::fs::read(&path).unwrap(), written);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    assert!(classifier().save(&folder, SERIAL).unwrap_err().to_string().contains("is a folder"));
    assert!(classifier().write(&mut [0; 100][..], SERIAL).is_err());
    std::fs::remove_dir_all(folder).unwrap();
}

/// A tree of scores that adds `-step` to each of its channels if the feature is at most 0.5, and `step` otherwise.
fn stump(n_channels: u32, step: f64) -> Arc<Tree> {
    let outputs = Outputs::Numbers(n_channels as usize);
    let shape = Shape { n_features: 1, outputs, leaf_kind: LeafKind::Scores };
    let summary = |value: f64| {
        let values = (0..n_channels).map(|channel| (channel, value)).collect();
        Summary { rows: 1, weight: 1.0, impurity: 0.0, values }
    };
    let mut builder = TreeBuilder::new(Arc::new(shape), Criterion::SquaredError);
    builder.split(&Rule::Threshold { feature: 0, threshold: 0.5, missing_left: true }, Some(&summary(0.0)));
    builder.leaf(&summary(-step));
    builder.leaf(&summary(step));
    Arc::new(builder.finish(1.0).unwrap())
}

/// Three classes, with trees of two shapes in different channels.
fn booster() -> Ensemble {
    let shape = Shape { n_features: 1, outputs: Outputs::Classes(vec![3]), leaf_kind: LeafKind::Scores };
    let members = vec![
        Member { tree: stump(1, 1.0), first_channel: 0 },
        Member { tree: stump(1, 0.3), first_channel: 2 },
        Member { tree: stump(2, 0.5), first_channel: 1 },
    ];
    let head = Head { divisor: 2.0, ..Head::sum(vec![0.1, 0.2, -0.4], Link::Softmax) };
    Ensemble::new(Arc::new(shape), members, head).unwrap()
}

#[test]
fn any_ensemble_survives_its_encoding() {
    let votes = classifier().forest.ensemble().with_voting(Voting::Hard);
    for ensemble in [booster(), votes] {
        let bytes = ensemble.to_bytes(SERIAL).unwrap();
        assert_eq!(Ensemble::from_bytes(&bytes, SERIAL).unwrap(), ensemble);
        assert!(
            Forest::from_bytes(&bytes, SERIAL).unwrap_err().to_string().contains("not saved as a forest")
        );
    }

    let decoded = Ensemble::from_bytes(&booster().to_bytes(SERIAL).unwrap(), SERIAL).unwrap();
    let predicted = decoded.predict(Matrix::from_rows(&[1.0], 1).unwrap(), SERIAL).unwrap();
    let odds = [0.1 + 1.0 / 2.0, 0.2 + 0.5 / 2.0, -0.4 + (0.3 + 0.5) / 2.0].map(f64::exp);
    for (share, own) in predicted.iter().zip(odds) {
        assert!((share - own / odds.iter().sum::<f64>()).abs() < 1e-15);
    }
}

#[test]
fn a_changed_booster_never_panics() {
    let bytes = booster().to_bytes(SERIAL).unwrap();
    let mut rng = Rng::new(0);
    let decoded = (0..20_000).filter_map(|_| Ensemble::from_bytes(&change(&bytes, &mut rng), SERIAL).ok());
    let mut loaded = 0;
    for ensemble in decoded {
        let predicted = ensemble.predict(Matrix::from_rows(&[0.0, 1.0], 1).unwrap(), SERIAL);
        assert_eq!(predicted.is_ok(), ensemble.shape().n_features == 1);
        assert_eq!(Ensemble::from_bytes(&ensemble.to_bytes(SERIAL).unwrap(), SERIAL).unwrap(), ensemble);
        loaded += 1;
    }
    assert!(loaded > 1000);
}

/// Changes one or two bytes, and repairs the checksum.
fn change(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let end = bytes.len() - 4;
    for _ in 0..1 + rng.below(2) {
        bytes[rng.below(end)] = [rng.below(256), rng.below(8), 48 + rng.below(10)][rng.below(3)] as u8;
    }
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

#[test]
fn changed_bytes_behind_a_repaired_checksum_never_panic() {
    let mut rng = Rng::new(0);
    let mut loaded = 0;
    for (_, _, file) in samples() {
        let model = SavedModel::from_bytes(&file, SERIAL).unwrap();
        let trees = model.forest.to_bytes(SERIAL).unwrap();
        let rows = rows(&model);
        let current = model.to_bytes(SERIAL).unwrap();
        for file in [&file, &current].repeat(750) {
            let whole = SavedModel::from_bytes(&change(file, &mut rng), SERIAL).map(|model| model.forest);
            for forest in [whole, Forest::from_bytes(&change(&trees, &mut rng), SERIAL)].into_iter().flatten()
            {
                let predicted = forest.predict(Matrix::from_rows(&rows, 3).unwrap(), model.voting, SERIAL);
                assert_eq!(predicted.is_ok(), forest.shape().n_features == 3);
                assert_eq!(Forest::from_bytes(&forest.to_bytes(SERIAL).unwrap(), SERIAL).unwrap(), forest);
                loaded += 1;
            }
        }
    }
    assert!(loaded > 1000);
}
