//! M5's smoothing, which softens the jumps between the models of neighbouring leaves.
//!
//! A leaf's prediction is passed up to the root. At each step, the prediction `p` from a child of `n` rows is
//! blended with the prediction `q` of the parent's own model, as `(n p + k q) / (n + k)`. A small leaf thus
//! leans on its ancestors, which were fitted to more rows.
//!
//! A blend of linear models is itself a linear model. So it is worked out once for each leaf, and prediction
//! has only one equation to evaluate. This is done from the root down, which lets leaves share the work on
//! their ancestors.

use std::collections::BTreeMap;

use super::least_squares::LinearModel;
use crate::classic::model::{Equation, Node};

/// A node, with the part of its leaves' equations that is already decided.
struct Visit {
    index: usize,
    /// The weighted sum of the models of the node's ancestors.
    from_ancestors: Equation,
    /// The weight that they leave for the models at and below the node.
    share: f64,
}

/// Gives each leaf its smoothed equation. `smoothing` is the `k` of the formula.
pub fn set_leaf_equations(nodes: &mut [Node], models: &[LinearModel], smoothing: f64) {
    let mut stack = vec![Visit { index: 0, from_ancestors: Equation::default(), share: 1.0 }];
    while let Some(Visit { index, from_ancestors, share }) = stack.pop() {
        let own = &models[index].equation;
        if nodes[index].is_leaf() {
            nodes[index].equation = Some(add_scaled(&from_ancestors, share, own));
            continue;
        }
        for &child in &nodes[index].children {
            let child_weight = nodes[child].weight;
            let child_share = share * child_weight / (child_weight + smoothing);
            let from_ancestors = add_scaled(&from_ancestors, share - child_share, own);
            stack.push(Visit { index: child, from_ancestors, share: child_share });
        }
    }
}

/// The equation `base + factor * other`, without the terms whose coefficient is zero.
fn add_scaled(base: &Equation, factor: f64, other: &Equation) -> Equation {
    let mut coefficients: BTreeMap<u32, f64> = base.terms.iter().copied().collect();
    for &(input, coefficient) in &other.terms {
        *coefficients.entry(input).or_default() += factor * coefficient;
    }
    Equation {
        intercept: base.intercept + factor * other.intercept,
        terms: coefficients.into_iter().filter(|&(_, coefficient)| coefficient != 0.0).collect(),
    }
}
