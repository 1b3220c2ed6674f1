//! Gradient boosting: each *round* fits trees to the gradients of a loss, and adds them to the rows' raw scores.
//!
//! A *score* is one raw output. A regression or two classes have one, and otherwise there is one for each class,
//! output or quantile. A round grows one tree for each score.
//!
//! | File | Job |
//! |---|---|
//! | `booster.rs` | The one loop. `pace.rs` decides whether its threads share a round |
//! | `loss/`, `objective.rs` | The losses and their derivatives; the scores, bias and link of one fit |
//! | `rows.rs`, `derivatives.rs` | The rows' targets, weights and scores, and the pass that differentiates the loss |
//! | `histogram/`, `exact.rs` | The two ways to grow a tree: on binned columns, or with the CART kernels |
//! | `draft.rs`, `step.rs` | A grown tree, and how its leaves get their values |
//! | `sampling.rs`, `validation.rs`, `stopping.rs` | The rows of each round, the validation rows, and early stopping |
//!
//! ```
//! use quickwood::boost::{BoostParams, Booster, Limit, Loss, Rows};
//! use quickwood::{Matrix, Targets};
//!
//! let cells: Vec<f32> = (0..100).map(|row| row as f32).collect();
//! let y: Vec<f64> = (0..100).map(|row| if row >= 37 { 5.0 } else { 1.0 }).collect();
//! let matrix = Matrix::from_rows(&cells, 1)?;
//!
//! let predictions = quickwood::run(2, |control| {
//!     let targets = Targets::numbers(&y, 1)?;
//!     let params = BoostParams::new(Loss::SquaredError);
//!     let mut booster = Booster::new(matrix, &Default::default(), Rows::new(&targets), params, control)?;
//!     booster.grow(Limit::rounds(100), None::<Matrix<f32>>, control)?;
//!     booster.ensemble()?.predict(Matrix::from_rows(&[5.0, 80.0], 1)?, control)
//! })?;
//! assert!((predictions[0] - 1.0).abs() < 1e-3 && (predictions[1] - 5.0).abs() < 1e-3);
//! # Ok::<(), quickwood::Error>(())
//! ```

mod booster;
mod derivatives;
mod draft;
mod exact;
mod histogram;
mod loss;
mod objective;
mod pace;
mod params;
mod rows;
mod sampling;
mod step;
mod stopping;
mod validation;

pub use booster::{Booster, Limit, Losses};
pub use loss::Loss;
pub use params::{BoostParams, Columns, Growth, HistogramParams, Interactions, Start};
pub use rows::Rows;
pub use sampling::hold_out;
pub use stopping::Stopping;
