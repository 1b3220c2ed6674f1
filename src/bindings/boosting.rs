//! `Booster`: a boosted model in the making. Python grows it in slices, and calls its users' functions between them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::input::{Array1, Array2, Input, TargetArrays, array2, owned, with_matrix};
use super::model::Model;
use super::threads::at_most_one_per_core;
use super::training::{GrowthOptions, unknown};
use super::work::{run, run_alone, run_attached, run_bounded};
use crate::boost::{
    self, BoostParams, Columns, Growth, HistogramParams, Interactions, Limit, Loss, Rows, Start, Stopping,
};
use crate::data::{Matrix, Targets};
use crate::support::error::{Error, Result};
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;

/// Some rows, as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RowArrays<'py> {
    x: Bound<'py, PyAny>,
    y: TargetArrays<'py>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    start: Option<PyReadonlyArray2<'py, f64>>,
}

/// Copies of all but their features.
struct OwnedRows {
    targets: Targets,
    weights: Option<Vec<f64>>,
    offsets: Option<Vec<f64>>,
}

impl OwnedRows {
    fn new(arrays: &RowArrays) -> PyResult<Self> {
        Ok(Self {
            targets: arrays.y.targets()?,
            weights: arrays.weights.as_ref().map(owned).transpose()?,
            offsets: arrays.start.as_ref().map(row_by_row).transpose()?,
        })
    }

    fn rows(&self) -> Rows<'_> {
        Rows { targets: &self.targets, weights: self.weights.as_deref(), offsets: self.offsets.as_deref() }
    }
}

/// A copy of a table's cells, row after row.
fn row_by_row(array: &PyReadonlyArray2<f64>) -> PyResult<Vec<f64>> {
    run_attached(|| Ok(array.as_array().iter().copied().collect_fallibly()))
}

/// The other keys of the training rows' dict. `categorical` pairs each column with its number of levels.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ColumnOptions {
    categorical: Vec<(usize, usize)>,
    ignored: Vec<usize>,
}

#[derive(FromPyObject)]
enum InteractionOptions {
    Name(String),
    Groups(Vec<Vec<usize>>),
}

/// The options of [`HistogramParams`], as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct HistogramOptions {
    max_leaf_nodes: Option<usize>,
    max_depth: Option<usize>,
    min_samples_leaf: usize,
    l2_regularization: f64,
    max_features: f64,
    max_bins: usize,
    random_splits: bool,
    monotonic: Vec<i8>,
    interactions: Option<InteractionOptions>,
}

impl HistogramOptions {
    fn params(self) -> PyResult<HistogramParams> {
        Ok(HistogramParams {
            max_leaf_nodes: self.max_leaf_nodes.unwrap_or(usize::MAX),
            max_depth: self.max_depth.unwrap_or(usize::MAX),
            min_samples_leaf: self.min_samples_leaf,
            l2_regularization: self.l2_regularization,
            max_features: self.max_features,
            max_bins: self.max_bins,
            random_splits: self.random_splits,
            monotonic: self.monotonic,
            interactions: match self.interactions {
                None => Interactions::Any,
                Some(InteractionOptions::Groups(groups)) => Interactions::Groups(groups),
                Some(InteractionOptions::Name(name)) => match name.as_str() {
                    "no_interactions" => Interactions::AtMost(1),
                    "pairwise" => Interactions::AtMost(2),
                    other => return Err(unknown("interaction_cst", other)),
                },
            },
        })
    }
}

/// The options of [`BoostParams`], as a dict. It has either `histogram` or `exact`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct BoostOptions {
    loss: String,
    quantiles: Vec<f64>,
    power: f64,
    learning_rate: f64,
    subsample: f64,
    seed: u64,
    bias: Option<Vec<f64>>,
    earlier: Option<Py<Model>>,
    patience: Option<usize>,
    tol: f64,
    earlier_losses: Vec<f64>,
    histogram: Option<HistogramOptions>,
    exact: Option<GrowthOptions>,
}

impl BoostOptions {
    fn params(self) -> PyResult<BoostParams> {
        let loss = match (self.loss.as_str(), &self.quantiles[..]) {
            ("squared_error", _) => Loss::SquaredError,
            ("absolute_error", _) => Loss::AbsoluteError,
            ("quantile", _) => Loss::Quantiles(self.quantiles),
            ("huber", &[level]) => Loss::Huber(level),
            ("poisson", _) => Loss::Poisson,
            ("gamma", _) => Loss::Gamma,
            ("tweedie", _) => Loss::Tweedie(self.power),
            ("log_loss", _) => Loss::LogLoss,
            ("exponential", _) => Loss::Exponential,
            ("custom", _) => Loss::Custom,
            (other, _) => return Err(unknown("loss", other)),
        };
        Ok(BoostParams {
            learning_rate: self.learning_rate,
            subsample: self.subsample,
            growth: match (self.histogram, self.exact) {
                (Some(histogram), None) => Growth::Histogram(histogram.params()?),
                (None, Some(exact)) => Growth::Exact(exact.params()?),
                _ => return Err(unknown("growth", "histogram and exact, or neither")),
            },
            start: match (self.earlier, self.bias) {
                (Some(earlier), _) => Start::Earlier(earlier.get().ensemble().clone()),
                (None, Some(bias)) => Start::Constant(bias),
                (None, None) => Start::BestConstant,
            },
            stopping: self.patience.map(|patience| Stopping {
                patience,
                tolerance: self.tol,
                earlier_losses: self.earlier_losses,
            }),
            seed: self.seed,
            ..BoostParams::new(loss)
        })
    }
}

/// Marks about `n_held` rows as validation rows.
#[pyfunction]
pub(super) fn hold_out<'py>(
    py: Python<'py>,
    y: TargetArrays,
    weights: Option<PyReadonlyArray1<f64>>,
    groups: Option<PyReadonlyArray1<u32>>,
    n_held: usize,
    seed: u64,
) -> PyResult<Array1<'py, bool>> {
    let targets = y.targets()?;
    let weights = weights.as_ref().map(owned).transpose()?;
    let groups = groups.as_ref().map(owned).transpose()?;
    let is_held =
        run_alone(py, || boost::hold_out(&targets, weights.as_deref(), groups.as_deref(), n_held, seed))?;
    Ok(is_held.into_pyarray(py))
}

/// Whether none of the last `patience` losses improves on the one before them.
#[pyfunction]
pub(super) fn has_stalled(losses: Vec<f64>, patience: usize, tol: f64) -> bool {
    Stopping { tolerance: tol, ..Stopping::after(patience) }.has_stalled(&losses)
}

/// Binned or ranked training rows, with the trees grown on them so far.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Booster {
    /// It is `None` once it is finished.
    booster: Mutex<Option<boost::Booster>>,
    /// The validation rows' features.
    validation: Option<Py<PyAny>>,
    n_jobs: Option<isize>,
    /// About how many [steps](super::work) a round takes for each score.
    round_steps: usize,
}

impl Booster {
    /// Does something with the booster, which another thread must not be using.
    fn with<T>(&self, work: impl FnOnce(&mut boost::Booster) -> Result<T>) -> Result<T> {
        work(self.booster.try_lock().map_err(|_| unavailable())?.as_mut().ok_or_else(unavailable)?)
    }
}

fn unavailable() -> Error {
    Error::Model("the booster is in use, or has finished or failed".into())
}

#[pymethods]
impl Booster {
    #[new]
    fn new(
        py: Python,
        training: Bound<PyAny>,
        validation: Option<RowArrays>,
        options: BoostOptions,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let n_jobs = at_most_one_per_core(n_jobs);
        let params = options.params()?;
        let arrays: RowArrays = training.extract()?;
        let rows = OwnedRows::new(&arrays)?;
        let ColumnOptions { categorical, ignored } = training.extract()?;
        let (categorical, n_levels): (Vec<_>, Vec<_>) = categorical.into_iter().unzip();
        let columns = Columns { categorical: &categorical, n_levels: &n_levels, ignored: &ignored };
        let x: Input = arrays.x.extract()?;
        let (mut booster, n_cells) = with_matrix!(x, matrix => {
            let n_cells = matrix.shape().into_iter().fold(1, usize::saturating_mul);
            let new = |control: Control| boost::Booster::new(matrix, &columns, rows.rows(), params, control);
            (run_bounded(py, n_jobs, n_cells.saturating_mul(10), new)?, n_cells)
        });
        if let Some(arrays) = &validation {
            let rows = OwnedRows::new(arrays)?;
            run_alone(py, || booster.validate_on(rows.rows()))?;
        }
        let validation = validation.map(|arrays| arrays.x.unbind());
        Ok(Self {
            booster: Mutex::new(Some(booster)),
            validation,
            n_jobs,
            round_steps: n_cells.saturating_add(10_000),
        })
    }

    /// Grows up to `n_rounds` more, but starts none after `seconds` but the first. Returns how many.
    fn grow(&self, py: Python, n_rounds: usize, seconds: Option<f64>) -> PyResult<usize> {
        let time =
            seconds.map(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX));
        let limit = Limit { rounds: n_rounds, time };
        let steps = self
            .round_steps
            .saturating_mul(n_rounds)
            .saturating_mul(self.with(|booster| Ok(booster.n_scores()))?);
        let Some(validation) = &self.validation else {
            return run(py, self.n_jobs, steps, |control| {
                self.with(|booster| booster.grow(limit, None::<Matrix<f32>>, control))
            });
        };
        let x: Input = validation.extract(py)?;
        with_matrix!(x, matrix => run(py, self.n_jobs, steps, |control| self.with(|booster| booster.grow(limit, Some(matrix), control))))
    }

    /// Whether early stopping has ended the fit.
    fn is_stopped(&self) -> PyResult<bool> {
        Ok(self.with(|booster| Ok(booster.is_stopped()))?)
    }

    /// Has early stopping judge by this fit's losses alone.
    fn forget_earlier_losses(&self) -> PyResult<()> {
        Ok(self.with(|booster| {
            booster.forget_earlier_losses();
            Ok(())
        })?)
    }

    /// Sets the next round's derivatives of a custom loss.
    fn set_gradients(
        &self,
        py: Python,
        gradients: PyReadonlyArray2<f64>,
        hessians: PyReadonlyArray2<f64>,
    ) -> PyResult<()> {
        let [gradients, hessians] = [row_by_row(&gradients)?, row_by_row(&hessians)?];
        run_alone(py, || self.with(|booster| booster.set_derivatives(&gradients, &hessians)))
    }

    /// The raw scores of the training or the validation rows that have any weight.
    fn scores<'py>(&self, py: Python<'py>, validation: bool) -> PyResult<Array2<'py, f64>> {
        let read = if validation { boost::Booster::validation_scores } else { boost::Booster::raw_scores };
        let (scores, n_scores) =
            run_alone(py, || self.with(|booster| Ok((read(booster)?, booster.n_scores()))))?;
        Ok(array2(py, scores, n_scores))
    }

    /// Frees the booster, and returns the raw scores of its validation rows, or else of its training rows.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Array2<'py, f64>> {
        let booster =
            self.booster.try_lock().ok().and_then(|mut booster| booster.take()).ok_or_else(unavailable)?;
        let n_scores = booster.n_scores();
        Ok(array2(py, run_alone(py, || booster.into_scores())?, n_scores))
    }

    /// Each list of losses, by its name.
    fn losses(&self) -> PyResult<HashMap<&'static str, Vec<f64>>> {
        let boost::Losses { training, validation, in_bag, out_of_bag } =
            self.with(|booster| Ok(booster.losses().clone()))?;
        Ok([
            ("training", training),
            ("validation", validation),
            ("in_bag", in_bag),
            ("out_of_bag", out_of_bag),
        ]
        .into())
    }

    /// The model so far.
    fn model(&self) -> PyResult<Model> {
        run_attached(|| self.with(|booster| booster.ensemble())).map(Model::from)
    }

    /// The columns that a model splits between values that float32 merges, with the share of rows affected.
    fn merged_splits(&self, py: Python, model: &Model, n_jobs: Option<isize>) -> PyResult<Vec<(usize, f64)>> {
        let steps = self.round_steps + model.node_steps(5);
        run_bounded(py, n_jobs, steps, |control| {
            self.with(|booster| booster.merged_splits(model.ensemble(), control))
        })
    }
}
