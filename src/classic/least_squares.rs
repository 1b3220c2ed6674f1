//! The linear model of one of M5's nodes: least squares, less the terms that do not pay their way.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use super::data::Case;
use super::tree::heaviest;
use super::{Data, Equation, Node};
use crate::support::error::Result;
use crate::support::parallel::Control;

/// Added to the diagonal of the correlations, so that collinear inputs still have a solution.
const RIDGE: f64 = 1e-10;
/// A standardised coefficient above this is a sign of collinearity.
const MAX_COEFFICIENT: f64 = 1.5;

/// Least squares on some inputs, with every variable scaled to a sum of squares of one.
#[derive(Clone)]
struct Fit {
    /// The places of those inputs.
    kept: Vec<usize>,
    factor: Cholesky<f64, Dyn>,
    coefficients: DVector<f64>,
    /// The share of the target's sum of squares that is left.
    left: f64,
}

impl Fit {
    /// `with_target` has the correlation of every input with the target.
    fn new(kept: Vec<usize>, factor: Cholesky<f64, Dyn>, with_target: &[f64]) -> Self {
        let wanted = DVector::from_iterator(kept.len(), kept.iter().map(|&input| with_target[input]));
        let coefficients = factor.solve(&wanted);
        Self { left: (1.0 - coefficients.dot(&wanted)).max(RIDGE), kept, factor, coefficients }
    }

    fn without(&self, term: usize, with_target: &[f64]) -> Self {
        let mut kept = self.kept.clone();
        kept.remove(term);
        Self::new(kept, self.factor.remove_column(term), with_target)
    }

    /// The first term whose coefficient is largest (`sign` 1) or smallest (-1), but for rounding.
    fn extreme(&self, sign: f64) -> Option<usize> {
        let size = |term: usize| sign * self.coefficients[term].abs();
        let extreme = heaviest((0..self.kept.len()).map(size));
        (0..self.kept.len()).find(|&term| size(term) >= size(extreme) - 1e-5)
    }
}

/// The equation of a node's targets in these `inputs`, whose values `read` gives, and its sum of squared errors.
pub(super) fn regress(
    (data, node, cases): (&Data, &Node, &[Case]),
    inputs: &[u32],
    read: impl Fn(u32, &Case) -> f64,
    control: Control,
) -> Result<(Equation, f64)> {
    let (size, total) = (inputs.len(), node.impurity * node.weight);
    let constant = (Equation { intercept: node.mean, terms: Vec::new() }, total);
    if size == 0 {
        return Ok(constant);
    }
    let mean = |&input: &u32| {
        let first = read(input, &cases[0]);
        first + cases.iter().map(|case| case.weight * (read(input, case) - first)).sum::<f64>() / node.weight
    };
    let means: Vec<_> = inputs.iter().map(mean).collect();
    // The lower triangle of the sums of products about the means. The target comes last.
    let (mut products, mut row) =
        (crate::support::error::table(size + 1, size + 1, 0.0)?, vec![0.0; size + 1]);
    for case in cases {
        control.check()?;
        row.iter_mut()
            .zip(inputs)
            .zip(&means)
            .for_each(|((cell, &input), mean)| *cell = read(input, case) - mean);
        row[size] = data.target(case) - node.mean;
        for (index, sums) in products.chunks_exact_mut(size + 1).enumerate() {
            let factor = case.weight * row[index];
            sums.iter_mut().zip(&row[..=index]).for_each(|(sum, cell)| *sum += factor * cell);
        }
    }
    let norms: Vec<_> = (0..=size).map(|index| products[index * (size + 2)].sqrt().max(1e-150)).collect();
    let correlation = |i: usize, j: usize| products[i.max(j) * (size + 1) + i.min(j)] / norms[i] / norms[j];
    let with_target: Vec<_> = (0..size).map(|input| correlation(input, size)).collect();
    let matrix = DMatrix::from_fn(size, size, |i, j| if i == j { 1.0 + RIDGE } else { correlation(i, j) });
    let Some(factor) = matrix.cholesky() else { return Ok(constant) };

    let mut fit = Fit::new((0..size).collect(), factor, &with_target);
    while let Some(term) = fit.extreme(1.0).filter(|&term| fit.coefficients[term].abs() > MAX_COEFFICIENT) {
        control.check()?;
        fit = fit.without(term, &with_target);
    }
    // The weakest term goes while that lowers Akaike's criterion, in which a term costs 2.
    let per_share = (node.weight - fit.kept.len() as f64 - 1.0) / fit.left;
    while let Some(simpler) = fit.extreme(-1.0).map(|term| fit.without(term, &with_target))
        && (simpler.left - fit.left) * per_share < 2.0
    {
        control.check()?;
        fit = simpler;
    }

    let mut equation = constant.0;
    for (&input, coefficient) in fit.kept.iter().zip(&fit.coefficients) {
        let slope = coefficient * norms[size] / norms[input];
        equation.intercept -= slope * means[input];
        equation.terms.push((inputs[input], slope));
    }
    Ok((equation, (fit.left - RIDGE * fit.coefficients.norm_squared()).max(0.0) * total))
}
