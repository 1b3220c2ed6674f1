//! The way in for Rust programs: describe a [`Dataset`], set options on a [`Trainer`] or a [`BoostTrainer`], and use
//! the fitted model.
//!
//! It only puts together the parts below it, which a program may also use by themselves.

mod boosting;
mod boosting_fit;
mod dataset;
mod held_out;
mod models;
mod trainer;

pub use boosting::{BoostTrainer, GradientBoosting, HistGradientBoosting};
pub use dataset::Dataset;
pub use models::{Classifier, Model, Regressor};
pub use trainer::{Classification, DecisionTree, ExtraTrees, MaxFeatures, RandomForest, Regression, Trainer};
