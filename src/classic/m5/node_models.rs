//! Fits a linear model in every node of a grown M5 tree.
//!
//! A node's model may use only the inputs that are tested by its own split or by a split below it. The model
//! and the subtree then have the same information, so pruning compares them fairly. A leaf's model is a
//! constant.

use super::encoding::Encoding;
use super::least_squares::{LinearModel, fit_linear_model};
use crate::classic::model::Node;
use crate::classic::training::{Case, NodeSample, partition};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;

/// A node that has no model yet.
struct PendingNode {
    index: usize,
    cases: Vec<Case>,
}

/// The model of one node, and its children, which come next.
struct FittedNode {
    index: usize,
    model: LinearModel,
    children: Vec<PendingNode>,
}

/// The model of each node. Parents must come before their children in `nodes`.
pub fn fit_all(encoding: &Encoding, nodes: &[Node], control: Control) -> Result<Vec<LinearModel>> {
    let data = &encoding.data;
    let tested_inputs = tested_inputs(encoding, nodes);
    let fit_node = |pending: PendingNode| {
        let PendingNode { index, cases } = pending;
        let node = &nodes[index];
        let sample = NodeSample { data, node, cases: &cases, control };
        let read_input = |input: u32, case: &Case| encoding.input_value(input, case);
        let model = fit_linear_model(&sample, &tested_inputs[index], read_input)?;
        let parts = node.split.as_ref().map_or(Vec::new(), |split| partition(data, split, &cases));
        let children = node.children.iter().zip(parts).map(|(&index, cases)| PendingNode { index, cases });
        Ok(FittedNode { index, model, children: children.collect() })
    };

    // Nodes do not keep their cases, so the cases go down the tree again. Each level is fitted in parallel.
    let mut models = vec![LinearModel::default(); nodes.len()];
    let mut level = vec![PendingNode { index: 0, cases: copied(&data.cases) }];
    while !level.is_empty() {
        for fitted in control.map(std::mem::take(&mut level), fit_node)? {
            models[fitted.index] = fitted.model;
            level.extend(fitted.children);
        }
    }
    Ok(models)
}

/// For each node, the inputs that are tested at or below it, in ascending order.
fn tested_inputs(encoding: &Encoding, nodes: &[Node]) -> Vec<Vec<u32>> {
    let mut tested: Vec<Vec<u32>> = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        let Some(split) = &node.split else { continue };
        let mut inputs = vec![encoding.input_tested_by(split)];
        for &child in &node.children {
            inputs.extend(&tested[child]);
        }
        inputs.sort_unstable();
        inputs.dedup();
        tested[index] = inputs;
    }
    tested
}
