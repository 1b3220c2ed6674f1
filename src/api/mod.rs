//! The way in for Rust programs: describe a [`Dataset`], set options on a [`Trainer`], and use the fitted model.
//!
//! It only puts together the parts below it, which a program may also use by themselves.

mod dataset;
mod models;
mod trainer;

pub use dataset::Dataset;
pub use models::{Classifier, Model, Regressor};
pub use trainer::{Classification, DecisionTree, ExtraTrees, MaxFeatures, RandomForest, Regression, Trainer};
