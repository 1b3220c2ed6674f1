//! A training row on its way down a tree. Quinlan calls it a case.

/// A sum of weights that is within this of a limit counts as reaching it.
///
/// Fractional weights that should add up to exactly 2 rows can round to just below it, and must still pass a
/// limit of 2. Weights count rows, so the most that this lets through is a millionth of a row.
pub const WEIGHT_TOLERANCE: f64 = 1e-6;

/// A training row, or the fraction of one that reached a node.
#[derive(Debug, Clone, Copy)]
pub struct Case {
    pub row: u32,
    /// The index of the row's class in the `classes` of its current node. Tables then need a column only for
    /// the classes that are present. It is valid once [`summarise`](super::summarise) has made that node.
    pub class_in_node: u32,
    /// The row's weight, or the part of it that reached the node. It is above zero.
    pub weight: f64,
}

pub fn total_weight(cases: &[Case]) -> f64 {
    cases.iter().map(|case| case.weight).sum()
}
