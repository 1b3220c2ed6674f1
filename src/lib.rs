//! Exact CART decision trees, random forests, extra trees and gradient boosting.
//!
//! One seed gives the same model, bit for bit, on any number of threads and any CPU. A saved model opens in the
//! Python package, and the other way round.
//!
//! ```
//! use quickwood::{Dataset, Matrix, RandomForest};
//!
//! // 100 rows of two features. The label says whether the first is at least 37.
//! let cells: Vec<f32> = (0..100).flat_map(|row| [row as f32, (row % 7) as f32]).collect();
//! let labels: Vec<_> = (0..100).map(|row| if row >= 37 { "high" } else { "low" }).collect();
//! let data = Dataset::new(Matrix::from_rows(&cells, 2)?, &labels);
//!
//! let model = RandomForest::classifier().n_trees(100).fit(&data)?;
//!
//! let rows = Matrix::from_rows(&[5.0, 3.0, 80.0, 3.0], 2)?;
//! assert_eq!(model.predict(&rows)?, ["low", "high"]);
//! # Ok::<(), quickwood::Error>(())
//! ```
//!
//! # The layers underneath
//!
//! Each module uses only those before it: [`support`], [`data`], [`tree`], [`ensemble`], [`train`], [`forest`],
//! [`boost`], [`classic`] and [`format`](mod@format). Use them to rank a matrix once for many fits, to choose how rows are
//! sampled, to predict several outputs, or to cancel a fit:
//!
//! ```
//! use quickwood::{Bagging, Criterion, Features, Forest, Matrix, Sampling, Targets, TreeParams};
//!
//! // 100 rows of two features. The class is whether the first is at least 37.
//! let cells: Vec<f32> = (0..100).flat_map(|row| [row as f32, (row % 7) as f32]).collect();
//! let labels: Vec<u32> = (0..100).map(|row| u32::from(row >= 37)).collect();
//!
//! let classes = quickwood::run(2, |control| {
//!     let features = Features::new(Matrix::from_rows(&cells, 2)?, &Default::default(), control)?;
//!     let targets = Targets::classes(&labels, &[2])?;
//!     let bagging = Bagging::new(&targets, None, Some(Sampling::default()))?.into();
//!     let params = TreeParams { max_features: 1, ..TreeParams::new(Criterion::Gini) };
//!     let forest = Forest::fit((&features, &targets), &bagging, &params, 42, 0..50, control)?;
//!     forest.predict_classes(Matrix::from_rows(&[5.0, 3.0, 80.0, 3.0], 2)?, Default::default(), control)
//! })?;
//! assert_eq!(classes, [0, 1]);
//! # Ok::<(), quickwood::Error>(())
//! ```

// The unit tests leave out the bindings, whose entry point would make them compile every kernel again. What only the
// bindings use is then unused.
#![cfg_attr(all(feature = "python", test), allow(dead_code, unused_imports))]

mod api;
#[cfg(all(feature = "python", not(test)))]
mod bindings;
pub mod boost;
pub mod classic;
pub mod data;
pub mod ensemble;
pub mod forest;
pub mod format;
pub mod support;
pub mod train;
pub mod tree;

pub use api::{
    BoostTrainer, Classification, Classifier, Dataset, DecisionTree, ExtraTrees, GradientBoosting,
    HistGradientBoosting, MaxFeatures, Model, RandomForest, Regression, Regressor, Trainer,
};
pub use boost::Loss;
pub use data::{Features, Matrix, Targets};
pub use ensemble::{Ensemble, Voting};
pub use forest::{Bagging, Forest, Sampling};
pub use format::{SavedEnsemble, SavedModel};
pub use support::error::{Error, Result};
pub use support::parallel::{Control, run};
pub use train::params::TreeParams;
pub use tree::{Criterion, Tree};

/// Runs the examples of the manual's page on the crate.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct ManualExamples;
