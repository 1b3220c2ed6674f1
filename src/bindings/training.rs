//! `Training`: ranked training data, and the fits that can be made from it.

use std::sync::Arc;
use std::time::Duration;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::input::{Input, TargetArrays, owned, with_matrix};
use super::model::Model;
use super::work::{run, run_attached, run_bounded, run_reporting};
use crate::data::{Binning, FeatureOptions, Features, Targets};
use crate::forest::{self, Bagging, ClassSampling, Forest, SampleSize, Sampling};
use crate::support::parallel::Control;
use crate::train::params::TreeParams;
use crate::train::prune::{Fold, PruningTable};
use crate::tree::{Criterion, Tree};

/// The options of [`TreeParams`], as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct GrowthOptions {
    criterion: String,
    random_splits: bool,
    max_depth: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    max_features: usize,
    max_leaf_nodes: Option<usize>,
    min_impurity_decrease: f64,
    ccp_alpha: f64,
    monotonic: Vec<i8>,
    max_time: Option<f64>,
}

/// The error for an option whose value is none of the known names.
pub(super) fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("unknown {what} {name:?}"))
}

impl GrowthOptions {
    pub fn params(self) -> PyResult<TreeParams> {
        let criterion = match self.criterion.as_str() {
            "gini" => Criterion::Gini,
            "entropy" | "log_loss" => Criterion::Entropy,
            "gain_ratio" => Criterion::GainRatio,
            "squared_error" | "friedman_mse" => Criterion::SquaredError,
            "absolute_error" => Criterion::AbsoluteError,
            "poisson" => Criterion::Poisson,
            other => return Err(unknown("criterion", other)),
        };
        Ok(TreeParams {
            random_splits: self.random_splits,
            max_depth: self.max_depth.unwrap_or(usize::MAX),
            min_samples_split: self.min_samples_split,
            min_samples_leaf: self.min_samples_leaf,
            min_weight_fraction_leaf: self.min_weight_fraction_leaf,
            max_features: self.max_features,
            max_leaf_nodes: self.max_leaf_nodes,
            min_impurity_decrease: self.min_impurity_decrease,
            ccp_alpha: self.ccp_alpha,
            monotonic: self.monotonic,
            max_time: self
                .max_time
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            ..TreeParams::new(criterion)
        })
    }
}

/// The options of [`Sampling`], as a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SamplingOptions<'py> {
    replace: bool,
    rows: Option<usize>,
    share: Option<f64>,
    class_rule: Option<String>,
    class_rows: Option<Vec<usize>>,
    groups: Option<PyReadonlyArray1<'py, u32>>,
    balance_bags: bool,
}

impl SamplingOptions<'_> {
    fn sampling(self) -> PyResult<Sampling> {
        let classes = match self.class_rule.as_deref() {
            None => self.class_rows.map(ClassSampling::Rows),
            Some("under") => Some(ClassSampling::Under),
            Some("over") => Some(ClassSampling::Over),
            Some("stratified") => Some(ClassSampling::Stratified),
            Some(other) => return Err(unknown("class_sampling", other)),
        };
        Ok(Sampling {
            replace: self.replace,
            size: self.rows.map(SampleSize::Rows).or(self.share.map(SampleSize::Share)).unwrap_or_default(),
            classes,
            groups: self.groups.as_ref().map(owned).transpose()?,
            balance_bags: self.balance_bags,
        })
    }
}

/// Ranked features with their targets and weights.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Training {
    pub features: Features,
    pub targets: Targets,
    pub weights: Option<Vec<f64>>,
}

impl Training {
    fn data(&self) -> (&Features, &Targets) {
        (&self.features, &self.targets)
    }

    /// About how many steps one tree takes: some ten levels, each a few steps for a row and feature.
    fn steps(&self, params: &TreeParams) -> usize {
        30 * self.features.n_rows() * (2 + params.max_features.min(self.features.candidates.len()))
    }

    fn bagging(&self, draws: Option<SamplingOptions>) -> PyResult<Arc<Bagging>> {
        let sampling = draws.map(SamplingOptions::sampling).transpose()?;
        run_attached(|| Bagging::new(&self.targets, self.weights.as_deref(), sampling)).map(Arc::new)
    }
}

/// A row of a pruning table: alpha, leaves, training error, cross-validated error, standard error.
pub(super) type TableRow = (f64, usize, f64, f64, f64);

pub(super) fn table_rows(table: &PruningTable) -> Vec<TableRow> {
    table.0.iter().map(|row| (row.alpha, row.leaves, row.train_error, row.cv_error, row.std_error)).collect()
}

/// Copies the training rows and the test rows of each fold.
pub(super) fn read_folds(folds: &[[PyReadonlyArray1<usize>; 2]]) -> PyResult<Vec<Fold>> {
    folds.iter().map(|[train, test]| Ok(Fold { train: owned(train)?, test: owned(test)? })).collect()
}

pub(super) fn binning(name: &str) -> PyResult<Binning> {
    match name {
        "quantile" => Ok(Binning::Quantile),
        "uniform" => Ok(Binning::Uniform),
        "kmeans" => Ok(Binning::KMeans),
        other => Err(unknown("binning", other)),
    }
}

#[pymethods]
impl Training {
    /// `categorical` pairs each unordered column with its number of levels. No tree splits those in `ignored`.
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        x: Input,
        y: TargetArrays,
        weights: Option<PyReadonlyArray1<f64>>,
        categorical: Vec<(usize, usize)>,
        ignored: Vec<usize>,
        bins: Option<(usize, String)>,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let targets = y.targets()?;
        let bins = bins.map(|(count, name)| binning(&name).map(|binning| (count, binning))).transpose()?;
        let weights = weights.as_ref().map(owned).transpose()?;
        let (categorical, n_levels): (Vec<_>, Vec<_>) = categorical.into_iter().unzip();
        let options = FeatureOptions {
            categorical: &categorical,
            n_levels: &n_levels,
            ignored: &ignored,
            bins,
            weights: weights.as_deref(),
        };
        let features = with_matrix!(x, matrix => {
            let steps = matrix.shape().into_iter().fold(10, usize::saturating_mul);
            run_bounded(py, n_jobs, steps, |control| Features::new(matrix, &options, control))?
        });
        Ok(Self { features, targets, weights })
    }

    /// A checksum of the features and targets, to tell whether other data is the same.
    fn fingerprint(&self, py: Python) -> u32 {
        py.detach(|| self.features.checksum() ^ self.targets.checksum().rotate_left(16))
    }

    /// The columns that a model splits between values that float32 merges, with the share of rows affected.
    fn merged_splits(&self, py: Python, model: &Model, n_jobs: Option<isize>) -> PyResult<Vec<(usize, f64)>> {
        let steps = self.features.n_rows() * self.features.candidates.len() + model.node_steps(5);
        run(py, n_jobs, steps, |control| forest::merged_splits(model.ensemble(), &self.features, control))
    }

    /// Grows one tree on all the rows.
    fn fit_tree(
        &self,
        py: Python,
        growth: GrowthOptions,
        seed: u32,
        n_jobs: Option<isize>,
    ) -> PyResult<Model> {
        let params = growth.params()?;
        let weights = self.weights.as_deref();
        let tree = run(py, n_jobs, self.steps(&params), |control| {
            Tree::fit(self.data(), weights, &params, seed, control)
        })?;
        Ok(tree.into())
    }

    /// The tree pruned to within `std_errors` of the lowest cross-validated error, its alpha, and the table.
    fn fit_validated_tree(
        &self,
        py: Python,
        growth: GrowthOptions,
        seed: u32,
        folds: Vec<[PyReadonlyArray1<usize>; 2]>,
        std_errors: f64,
        n_jobs: Option<isize>,
    ) -> PyResult<(Model, f64, Vec<TableRow>)> {
        let params = growth.params()?;
        let weights = self.weights.as_deref();
        let folds = read_folds(&folds)?;
        run(py, n_jobs, self.steps(&params) * (1 + folds.len()), |control| {
            let (tree, table) = forest::fit_with_pruning_table(
                &self.features,
                &self.targets,
                weights,
                &params,
                seed,
                &folds,
                control,
            )?;
            let alpha = table.choose(std_errors).alpha;
            Ok((tree.pruned(alpha)?.into(), alpha, table_rows(&table)))
        })
    }

    /// Grows the trees whose indices run from `trees[0]` up to `trees[1]`. `progress` is told how many are done.
    fn fit_forest(
        &self,
        growth: GrowthOptions,
        draws: Option<SamplingOptions>,
        seed: u64,
        trees: [usize; 2],
        n_jobs: Option<isize>,
        progress: Bound<PyAny>,
    ) -> PyResult<Model> {
        let params = growth.params()?;
        let bagging = self.bagging(draws)?;
        let trees = trees[0]..trees[1];
        let steps = self.steps(&params).saturating_mul(trees.len());
        let fit = |control: Control| Forest::fit(self.data(), &bagging, &params, seed, trees, control);
        run_reporting(progress.py(), n_jobs, steps, Some(progress.unbind()), fit).map(Model::from)
    }

    /// Grows trees until the out-of-bag loss on `x`, the training rows, is steady.
    fn fit_steady_forest(
        &self,
        growth: GrowthOptions,
        draws: Option<SamplingOptions>,
        seed: u64,
        x: Input,
        n_jobs: Option<isize>,
        progress: Bound<PyAny>,
    ) -> PyResult<Model> {
        let params = growth.params()?;
        let bagging = self.bagging(draws)?;
        // The number of trees is not known beforehand, so the work counts as long.
        let steps = usize::MAX;
        let forest = with_matrix!(x, matrix => {
            run_reporting(progress.py(), n_jobs, steps, Some(progress.unbind()), |control| {
                Forest::fit_until_steady(self.data(), &bagging, &params, seed, matrix, control)
            })?
        });
        Ok(forest.into())
    }
}
