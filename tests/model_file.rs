//! Rust loads the files that Python saved, predicts the same, and survives changed ones.

use quickwood::support::rng::Rng;
use quickwood::{Control, Forest, Matrix, SavedModel};
use serde_json::Value;

const SERIAL: Control = Control::SERIAL;

fn read(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/models/v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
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
    assert_eq!(samples().count(), 8);
    for (name, answers, bytes) in samples() {
        let model = SavedModel::from_bytes(&bytes, SERIAL).unwrap();
        let rows = rows(&model);
        let matrix = || Matrix::from_rows(&rows, 3).unwrap();
        let means = model.forest.predict(matrix(), model.voting, SERIAL).unwrap();
        assert_eq!(cells(answers.get("predict_proba").unwrap_or(&answers["predict"])), means, "{name}");
        if !model.labels.is_empty() {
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

fn change(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut bytes, end) = (bytes.to_vec(), bytes.len() - 4);
    for _ in 0..1 + rng.below(2) {
        bytes[rng.below(end)] = [rng.below(256), rng.below(8), 48 + rng.below(10)][rng.below(3)] as u8;
    }
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

#[test]
fn changed_bytes_behind_a_repaired_checksum_never_panic() {
    let (mut rng, mut loaded) = (Rng::new(0), 0);
    for (_, _, file) in samples() {
        let model = SavedModel::from_bytes(&file, SERIAL).unwrap();
        let (trees, rows) = (model.forest.to_bytes(SERIAL).unwrap(), rows(&model));
        for _ in 0..2000 {
            let whole = SavedModel::from_bytes(&change(&file, &mut rng), SERIAL).map(|model| model.forest);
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
