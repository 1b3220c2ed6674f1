//! Exact CART decision trees and random forests.
//!
//! Rank a matrix into [`Features`] once, then grow a [`Tree`] or a [`Forest`] from those and [`Targets`].
//! One seed gives the same model, bit for bit, on any number of threads and any CPU.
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

#[cfg(feature = "python")]
mod bindings;
pub mod classic;
pub mod data;
pub mod ensemble;
pub mod forest;
pub mod format;
pub mod support;
pub mod train;
pub mod tree;

pub use data::{Features, Matrix, Targets};
pub use ensemble::{Ensemble, Voting};
pub use forest::{Bagging, Forest, Sampling};
pub use format::SavedModel;
pub use support::error::{Error, Result};
pub use support::parallel::{Control, run};
pub use train::params::TreeParams;
pub use tree::{Criterion, Tree};
