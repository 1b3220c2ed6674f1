//! Fits a booster as Python does, and names its options as Python does.

use serde_json::{Value, json};

use super::boosting::{BoostTrainer, Options, TreeOptions};
use super::dataset::Dataset;
use super::held_out::HeldOut;
use super::models::{Classifier, Model, Regressor};
use super::trainer::{Classification, Regression, check_limits, growth_parameters};
use crate::boost::{
    BoostParams, Booster, Growth, HistogramParams, Interactions, Limit, Loss, Rows, Stopping,
};
use crate::data::{Float, Matrix, Targets};
use crate::format::{Boosting, SavedEnsemble};
use crate::support::error::{Error, Result, ensure};
use crate::support::parallel::{Control, run};
use crate::train::params::TreeParams;

/// With more rows than this, some can be spared for early stopping. It is scikit-learn's rule.
const MAX_ROWS_WITHOUT_STOPPING: usize = 10_000;

/// Options by their Python names.
type Parameters = Vec<(&'static str, Value)>;

impl<Family> BoostTrainer<Family, Classification> {
    /// Fits a model that predicts the labels of `data`.
    pub fn fit<T: Float, Label: Ord + Clone>(&self, data: &Dataset<T, Label>) -> Result<Classifier<Label>> {
        run(self.options.threads, |control| {
            let (classes, targets) = data.encode_labels()?;
            Ok(Classifier::new(self.options.fit(data, &targets, "Classifier", control)?, classes))
        })
    }
}

impl<Family> BoostTrainer<Family, Regression> {
    /// Fits a model that predicts the numbers of `data`.
    pub fn fit<T: Float>(&self, data: &Dataset<T, f64>) -> Result<Regressor> {
        run(self.options.threads, |control| {
            let targets = Targets::numbers(data.targets, 1)?;
            self.options.fit(data, &targets, "Regressor", control).map(Regressor::new)
        })
    }
}

impl Options {
    /// Fits the trees. `task` ends the name of the Python class.
    fn fit<T: Float, Y>(
        &self,
        data: &Dataset<T, Y>,
        targets: &Targets,
        task: &str,
        control: Control,
    ) -> Result<Model> {
        ensure!(self.n_rounds >= 1, Parameter("n_rounds"), "must be at least 1");
        let (loss_name, loss_parameters) = self.python_loss()?;
        let stops_early = self.early_stopping.unwrap_or(data.n_counted() > MAX_ROWS_WITHOUT_STOPPING);
        let booster = self.grow(data, targets, stops_early, control)?;

        let mut boosting = Boosting::new(loss_name, self.learning_rate, self.seed);
        if let Loss::Quantiles(levels) = &self.loss {
            boosting.quantiles.clone_from(levels);
        }
        let family = if self.is_exact() { "GradientBoosting" } else { "HistGradientBoosting" };
        let mut saved = SavedEnsemble::of_booster(format!("{family}{task}"), booster.ensemble()?, boosting);
        let parameters =
            [vec![("loss", json!(loss_name))], loss_parameters, self.python_parameters(stops_early)];
        data.describe(&mut saved, parameters.concat());
        Ok(Model::new(saved, self.threads).with_losses(booster.losses().clone()))
    }

    fn grow<T: Float, Y>(
        &self,
        data: &Dataset<T, Y>,
        targets: &Targets,
        stops_early: bool,
        control: Control,
    ) -> Result<Booster> {
        data.check()?;
        let params = BoostParams {
            learning_rate: self.learning_rate,
            subsample: self.subsample,
            growth: self.growth(data.rows.shape()[1])?,
            stopping: stops_early
                .then(|| Stopping { tolerance: self.tolerance, ..Stopping::after(self.patience) }),
            seed: self.seed.into(),
            ..BoostParams::new(self.loss.clone())
        };
        let held_out = match stops_early {
            true => HeldOut::draw(data, targets, self.validation_fraction, params.seed)?,
            false => None,
        };
        let weights = held_out.as_ref().map_or(data.weights, |held_out| Some(&held_out.training_weights));
        let training = Rows { weights, ..Rows::new(targets) };
        let mut booster =
            data.with_columns(|columns| Booster::new(data.rows, columns, training, params, control))?;
        let mut validation: Option<Matrix<T>> = None;
        if let Some(held_out) = &held_out {
            booster.validate_on(held_out.rows())?;
            validation = Some(held_out.matrix()?);
        }
        booster.grow(Limit::rounds(self.n_rounds), validation, control)?;
        Ok(booster)
    }

    fn is_exact(&self) -> bool {
        matches!(self.trees, TreeOptions::Exact(..))
    }

    fn growth(&self, n_features: usize) -> Result<Growth> {
        Ok(match &self.trees {
            TreeOptions::Histogram(params) => Growth::Histogram(params.clone()),
            TreeOptions::Exact(params, max_features) => {
                check_limits(params)?;
                Growth::Exact(TreeParams { max_features: max_features.among(n_features), ..params.clone() })
            }
        })
    }

    /// The name of the loss, and the parameters that go with it. It fails if the Python class has no such loss.
    fn python_loss(&self) -> Result<(&'static str, Parameters)> {
        let is_exact = self.is_exact();
        let level = |value: Value| vec![(if is_exact { "alpha" } else { "quantile" }, value)];
        Ok(match &self.loss {
            Loss::SquaredError => ("squared_error", vec![]),
            Loss::AbsoluteError => ("absolute_error", vec![]),
            Loss::LogLoss => ("log_loss", vec![]),
            Loss::Huber(quantile) => ("huber", level(json!(quantile))),
            Loss::Quantiles(levels) if levels.len() == 1 => ("quantile", level(json!(levels[0]))),
            Loss::Quantiles(levels) if !is_exact => {
                ensure!(
                    levels.is_sorted_by(|a, b| a < b),
                    Parameter("loss"),
                    "needs its quantiles in rising order"
                );
                ("quantile", level(json!(levels)))
            }
            Loss::Poisson if !is_exact => ("poisson", vec![]),
            Loss::Gamma if !is_exact => ("gamma", vec![]),
            Loss::Tweedie(power) if !is_exact => ("tweedie", vec![("power", json!(power))]),
            Loss::Exponential if is_exact => ("exponential", vec![]),
            other => {
                let problem = format!("{other:?} is not one of this booster's; `boost::Booster` takes any");
                return Err(Error::Parameter { name: "loss", problem });
            }
        })
    }

    /// The other options as a model file holds them, so that Python can show them and refit with them.
    fn python_parameters(&self, stops_early: bool) -> Parameters {
        let mut parameters = vec![
            ("learning_rate", json!(self.learning_rate)),
            ("subsample", json!(self.subsample)),
            ("validation_fraction", json!(self.validation_fraction)),
            ("tol", json!(self.tolerance)),
            ("random_state", json!(self.seed)),
        ];
        match &self.trees {
            TreeOptions::Histogram(params) => {
                parameters.extend(histogram_parameters(params));
                parameters.push(("max_iter", json!(self.n_rounds)));
                parameters.push(("early_stopping", self.early_stopping.map_or(json!("auto"), Value::from)));
                parameters.push(("n_iter_no_change", json!(self.patience)));
            }
            TreeOptions::Exact(params, max_features) => {
                parameters.extend(growth_parameters(params, *max_features));
                parameters.push(("n_estimators", json!(self.n_rounds)));
                parameters.push(("n_iter_no_change", json!(stops_early.then_some(self.patience))));
            }
        }
        parameters
    }
}

fn histogram_parameters(params: &HistogramParams) -> Parameters {
    let limit = |count: usize| json!((count < usize::MAX).then_some(count));
    let interactions = match &params.interactions {
        Interactions::Any => Value::Null,
        Interactions::AtMost(1) => json!("no_interactions"),
        Interactions::AtMost(2) => json!("pairwise"),
        // Python has no name for this, and asks for the parameter to be given again before a refit.
        Interactions::AtMost(count) => json!({"unsaved": format!("at most {count} features on a path")}),
        Interactions::Groups(groups) => json!(groups),
    };
    vec![
        ("max_leaf_nodes", limit(params.max_leaf_nodes)),
        ("max_depth", limit(params.max_depth)),
        ("min_samples_leaf", json!(params.min_samples_leaf)),
        ("l2_regularization", json!(params.l2_regularization)),
        ("max_features", json!(params.max_features)),
        ("max_bins", json!(params.max_bins)),
        ("splitter", json!(if params.random_splits { "random" } else { "best" })),
        ("monotonic_cst", json!((!params.monotonic.is_empty()).then_some(&params.monotonic))),
        ("interaction_cst", interactions),
    ]
}
