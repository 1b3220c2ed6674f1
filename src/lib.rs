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

mod affinity;
#[cfg(feature = "python")]
mod bindings;
pub mod classic;
mod cpu;
mod criterion;
mod data;
mod error;
pub mod explain;
mod forest;
mod format;
mod grow;
mod lanes;
mod memory;
mod parallel;
mod params;
mod predict;
pub mod prune;
mod real;
mod rng;
mod sort;
mod split;
mod tree;

pub use cpu::Cpu;
pub use data::{
    Binning, Column, Compressed, Dense, FeatureOptions, Features, Float, MOST_FREE_LEVELS, Matrix, Outputs,
    Targets,
};
pub use error::{Error, Result};
pub use forest::{
    Alignment, Bag, Bagging, ClassSampling, Forest, Member, Origin, OutOfBag, SampleSize, Sampler, Sampling,
    Voting,
};
pub use format::{FORMAT_VERSION, SavedColumn, SavedModel};
pub use parallel::{Control, run, run_supervised};
pub use params::{Criterion, Kernel, TreeParams};
pub use rng::Rng;
pub use tree::{Levels, MOST_FEATURES, NodeStats, Rule, Shape, Summary, Tree, TreeBuilder};
