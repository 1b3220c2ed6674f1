//! The linear model of one M5 node: weighted least squares, with the weak terms dropped as M5P drops them.
//!
//! The inputs and the target are standardised, so the normal equations are a correlation matrix and the
//! coefficients can be compared with each other. The model is then simplified in two stages:
//!
//! 1. While some coefficient is so large that it points to collinear inputs, the largest is dropped.
//! 2. While dropping the smallest coefficient lowers Akaike's information criterion, it is dropped.
//!
//! The rows are read only at the start. Dropping a term just updates the Cholesky factor of the matrix.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use crate::classic::model::Equation;
use crate::classic::stats::argmax;
use crate::classic::training::{Case, NodeSample};
use crate::support::error::{Result, table};

/// This is added to the diagonal of the correlation matrix, so that collinear inputs still give a solution.
/// It is well above the matrix's rounding errors, and barely moves the coefficients of inputs that are not
/// collinear.
const RIDGE: f64 = 1e-10;
/// M5P's limit on a standardised coefficient. Among uncorrelated inputs none can exceed 1, so a much larger
/// one means that inputs are cancelling each other.
const MAX_COEFFICIENT: f64 = 1.5;
/// What each term adds to Akaike's information criterion.
const AIC_PER_TERM: f64 = 2.0;
/// Standardised coefficients whose sizes are within this tie, and the first is dropped. Duplicate inputs
/// should get equal coefficients, but solving for them magnifies rounding errors of 1e-16 by up to
/// `1 / RIDGE`, to about 1e-6.
const COEFFICIENT_TOLERANCE: f64 = 1e-5;
/// The norm of a constant variable is taken as this, so that its correlations are zero and not NaN. The
/// square of this is still a normal float.
const MIN_NORM: f64 = 1e-150;

/// A node's equation, and the weighted sum of its squared errors on the node's training rows.
#[derive(Debug, Clone, Default)]
pub struct LinearModel {
    pub equation: Equation,
    pub squared_errors: f64,
}

/// Fits the node's targets on some of these ascending `inputs`. `read_input` gives an input's value for a
/// case.
pub fn fit_linear_model(
    sample: &NodeSample,
    inputs: &[u32],
    read_input: impl Fn(u32, &Case) -> f64,
) -> Result<LinearModel> {
    let node = sample.node;
    let total_squares = node.impurity * node.weight;
    let mut equation = Equation { intercept: node.mean, terms: Vec::new() };
    if inputs.is_empty() {
        return Ok(LinearModel { equation, squared_errors: total_squares });
    }
    let products = CrossProducts::new(sample, inputs, read_input)?;
    let target = inputs.len();
    let target_correlations: Vec<f64> =
        (0..inputs.len()).map(|input| products.correlation(input, target)).collect();
    let Some(cholesky) = products.ridge_correlation_matrix().cholesky() else {
        // Rounding has outweighed the ridge. The node keeps its mean, which is always a valid model.
        return Ok(LinearModel { equation, squared_errors: total_squares });
    };

    let full = StandardisedFit::solve((0..inputs.len()).collect(), cholesky, &target_correlations);
    let fit = drop_weak_terms(drop_collinear_terms(full, sample)?, sample)?;

    for (&variable, standardised) in fit.variables.iter().zip(&fit.coefficients) {
        let coefficient = standardised * products.norms[target] / products.norms[variable];
        equation.intercept -= coefficient * products.input_means[variable];
        equation.terms.push((inputs[variable], coefficient));
    }
    // The ridge penalty is part of what the fit minimised, but is not an error of its predictions.
    let error_share = (fit.residual_share - RIDGE * fit.coefficients.norm_squared()).max(0.0);
    Ok(LinearModel { equation, squared_errors: error_share * total_squares })
}

fn drop_collinear_terms<'a>(
    mut fit: StandardisedFit<'a>,
    sample: &NodeSample,
) -> Result<StandardisedFit<'a>> {
    while let Some(term) = fit.largest_term()
        && fit.coefficients[term].abs() > MAX_COEFFICIENT
    {
        sample.control.check()?;
        fit = fit.without(term);
    }
    Ok(fit)
}

fn drop_weak_terms<'a>(mut fit: StandardisedFit<'a>, sample: &NodeSample) -> Result<StandardisedFit<'a>> {
    // The criterion measures squared errors in units of the noise variance, as the starting model estimates
    // it.
    let residual_freedom = sample.node.weight - fit.variables.len() as f64 - 1.0;
    let aic_per_share = residual_freedom / fit.residual_share;
    while let Some(simpler) = fit.smallest_term().map(|term| fit.without(term))
        && (simpler.residual_share - fit.residual_share) * aic_per_share < AIC_PER_TERM
    {
        sample.control.check()?;
        fit = simpler;
    }
    Ok(fit)
}

/// The weighted sums of products of the variables' deviations from their means. The variables are the inputs,
/// in order, and then the target.
struct CrossProducts {
    input_means: Vec<f64>,
    /// A square matrix, row after row, of which only the lower triangle is filled.
    sums: Vec<f64>,
    /// The square root of each variable's sum of squares.
    norms: Vec<f64>,
}

impl CrossProducts {
    fn new(sample: &NodeSample, inputs: &[u32], read_input: impl Fn(u32, &Case) -> f64) -> Result<Self> {
        let NodeSample { data, node, cases, control } = *sample;
        let mean_of = |&input: &u32| {
            // Measuring from one of the values makes the mean of a constant input exact.
            let first = read_input(input, &cases[0]);
            let offsets = cases.iter().map(|case| case.weight * (read_input(input, case) - first));
            first + offsets.sum::<f64>() / node.weight
        };
        let input_means: Vec<f64> = inputs.iter().map(mean_of).collect();

        let n_variables = inputs.len() + 1;
        let mut sums = table(n_variables, n_variables, 0.0)?;
        let mut deviations = vec![0.0; n_variables];
        for case in cases {
            control.check()?;
            for ((deviation, &input), mean) in deviations.iter_mut().zip(inputs).zip(&input_means) {
                *deviation = read_input(input, case) - mean;
            }
            deviations[inputs.len()] = data.target(case) - node.mean;
            for (variable, row) in sums.chunks_exact_mut(n_variables).enumerate() {
                let weighted = case.weight * deviations[variable];
                for (sum, deviation) in row.iter_mut().zip(&deviations[..=variable]) {
                    *sum += weighted * deviation;
                }
            }
        }
        let diagonal = sums.iter().step_by(n_variables + 1);
        let norms = diagonal.map(|squares: &f64| squares.sqrt().max(MIN_NORM)).collect();
        Ok(Self { input_means, sums, norms })
    }

    fn correlation(&self, a: usize, b: usize) -> f64 {
        let n_variables = self.norms.len();
        self.sums[a.max(b) * n_variables + a.min(b)] / self.norms[a] / self.norms[b]
    }

    /// The correlations among the inputs, with [`RIDGE`] added to the diagonal.
    fn ridge_correlation_matrix(&self) -> DMatrix<f64> {
        let n_inputs = self.input_means.len();
        DMatrix::from_fn(n_inputs, n_inputs, |a, b| if a == b { 1.0 + RIDGE } else { self.correlation(a, b) })
    }
}

/// A least-squares fit in which every variable is centred, and scaled to a sum of squares of one.
struct StandardisedFit<'a> {
    /// The variable of each term, as an index into the node's inputs.
    variables: Vec<usize>,
    /// The Cholesky factor of the correlations among those variables.
    cholesky: Cholesky<f64, Dyn>,
    /// The correlation of each of the node's inputs with the target, whether it has a term or not.
    target_correlations: &'a [f64],
    coefficients: DVector<f64>,
    /// The share of the target's sum of squares that the fit leaves, or `1 - R^2`. It is above zero.
    residual_share: f64,
}

impl<'a> StandardisedFit<'a> {
    fn solve(variables: Vec<usize>, cholesky: Cholesky<f64, Dyn>, target_correlations: &'a [f64]) -> Self {
        let correlations = variables.iter().map(|&variable| target_correlations[variable]);
        let right_side = DVector::from_iterator(variables.len(), correlations);
        let coefficients = cholesky.solve(&right_side);
        let residual_share = (1.0 - coefficients.dot(&right_side)).max(RIDGE);
        Self { variables, cholesky, target_correlations, coefficients, residual_share }
    }

    /// The fit that is left when one term is dropped.
    fn without(&self, term: usize) -> Self {
        let mut variables = self.variables.clone();
        variables.remove(term);
        Self::solve(variables, self.cholesky.remove_column(term), self.target_correlations)
    }

    fn largest_term(&self) -> Option<usize> {
        self.first_maximum(|coefficient| coefficient.abs())
    }

    fn smallest_term(&self) -> Option<usize> {
        self.first_maximum(|coefficient| -coefficient.abs())
    }

    /// The first term whose coefficient has the highest `key`, to within [`COEFFICIENT_TOLERANCE`].
    fn first_maximum(&self, key: impl Fn(f64) -> f64) -> Option<usize> {
        let keys = || self.coefficients.iter().map(|&coefficient| key(coefficient));
        let highest = keys().nth(argmax(keys()))?;
        keys().position(|key| key >= highest - COEFFICIENT_TOLERANCE)
    }
}
