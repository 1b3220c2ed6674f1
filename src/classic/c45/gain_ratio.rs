//! C4.5's choice of a split.
//!
//! Each feature offers one candidate: a branch for each level, or the threshold with the highest information
//! gain. The gain ratio of a candidate is its gain divided by its split information, which is the entropy of
//! the sizes of its branches. A very lopsided split has almost no split information, and so can have a high
//! ratio with little gain. Therefore only the candidates with at least the average gain compete on their
//! ratios.

use crate::classic::model::{Branches, MissingRule, Split};
use crate::classic::stats::{sum, total_entropy, x_log_x};
use crate::classic::training::{Column, NodeSample, TargetTable, WEIGHT_TOLERANCE};

/// Gains and gain ratios within this of each other tie, and the first candidate wins. Both are of the order
/// of one, so this is far above their rounding errors and far below a difference that matters.
const GAIN_TOLERANCE: f64 = 1e-6;
/// A gain that is up to this many bits below the average still counts as average.
const AVERAGE_GAIN_MARGIN: f64 = 1e-3;
/// A feature is left out of the average gain if its number of levels is at least this share of the training
/// rows. Its gain is high by chance, and would put the average out of the other features' reach.
const MANY_LEVELS_SHARE: f64 = 0.3;
/// Each side of a threshold must have this share of the node's mean weight for each class. That keeps a large
/// node from splitting off a few rows at a time.
const MIN_SIDE_SHARE: f64 = 0.1;
/// The rule of [`MIN_SIDE_SHARE`] never asks for more rows than this.
const MIN_SIDE_CAP: f64 = 25.0;

/// The best split of one feature.
struct Candidate {
    split: Split,
    /// The information gain, in bits for each row of the node.
    gain: f64,
    gain_ratio: f64,
}

impl Candidate {
    /// A split that lowers the total entropy of the rows with a known value by `bits_saved`, and divides them
    /// into branches of these weights.
    fn new(
        sample: &NodeSample,
        table: &TargetTable,
        feature: usize,
        branches: Branches,
        branch_weights: impl IntoIterator<Item = f64>,
        bits_saved: f64,
    ) -> Self {
        // Missing values count against a feature twice. They are an extra branch in the split information,
        // and the gain is averaged over all the rows, although they save nothing.
        let split_bits = total_entropy(branch_weights.into_iter().chain([sum(&table.missing_row)]));
        Self {
            split: Split { feature, branches, missing_rule: MissingRule::Spread, test: None },
            gain: bits_saved / sample.node.weight,
            gain_ratio: if split_bits > GAIN_TOLERANCE { bits_saved / split_bits } else { 0.0 },
        }
    }
}

/// The split with the highest gain ratio, among those whose gain is at least the average.
pub fn choose_split(sample: &NodeSample, table: &mut TargetTable, min_leaf: f64) -> Option<Split> {
    let mut candidates = Vec::new();
    for (feature, column) in sample.columns() {
        table.fill_by_rank(sample, column);
        candidates.extend(if column.is_unordered {
            split_by_level(sample, table, feature, min_leaf)
        } else {
            split_by_threshold(sample, table, feature, min_leaf)
        });
    }
    let min_gain = average_gain(&candidates, &sample.data.columns)? - AVERAGE_GAIN_MARGIN;
    let mut best_split = None;
    let mut best_ratio = 0.0;
    for Candidate { split, gain, gain_ratio } in candidates {
        if gain >= min_gain && gain_ratio > best_ratio + GAIN_TOLERANCE {
            best_split = Some(split);
            best_ratio = gain_ratio;
        }
    }
    best_split
}

/// The mean gain of the candidates, without those of features that have very many levels, unless every
/// feature has. It is `None` if no candidate is left.
fn average_gain(candidates: &[Candidate], columns: &[Column]) -> Option<f64> {
    // The weights of any one column add up to the weight of all the training rows.
    let many_levels = MANY_LEVELS_SHARE * sum(&columns[0].weights) - WEIGHT_TOLERANCE;
    let has_many_levels =
        |column: &Column| column.is_unordered && column.known_values().len() as f64 >= many_levels;
    let all_have_many_levels = columns.iter().all(has_many_levels);
    let gains: Vec<f64> = candidates
        .iter()
        .filter(|candidate| all_have_many_levels || !has_many_levels(&columns[candidate.split.feature]))
        .map(|candidate| candidate.gain)
        .collect();
    (!gains.is_empty()).then(|| sum(&gains) / gains.len() as f64)
}

/// The split with a branch for each level, if at least two of the levels have `min_leaf` rows.
fn split_by_level(
    sample: &NodeSample,
    table: &TargetTable,
    feature: usize,
    min_leaf: f64,
) -> Option<Candidate> {
    let level_weights = || table.rows().map(sum);
    let large_levels = level_weights().filter(|&weight| weight >= min_leaf - WEIGHT_TOLERANCE);
    if large_levels.take(2).count() < 2 {
        return None;
    }
    let entropy_after: f64 = table.rows().map(|row| total_entropy(row.iter().copied())).sum();
    let bits_saved = total_entropy(table.totals()) - entropy_after;
    let branches = sample.data.columns[feature].branch_per_rank(&table.keys);
    Some(Candidate::new(sample, table, feature, branches, level_weights(), bits_saved))
}

/// The split at the threshold with the highest gain, if that gain outweighs the penalty for searching for it.
fn split_by_threshold(
    sample: &NodeSample,
    table: &TargetTable,
    feature: usize,
    min_leaf: f64,
) -> Option<Candidate> {
    let class_totals = table.totals();
    let known_weight = sum(&class_totals);
    let entropy_before = total_entropy(class_totals.iter().copied());
    let min_side = min_side_weight(known_weight, sample.data.n_classes, min_leaf) - WEIGHT_TOLERANCE;

    let mut scan = ThresholdScan::new(&class_totals, known_weight);
    let mut n_tried: usize = 0;
    let mut best: Option<Threshold> = None;
    // The last row of the table must stay on the right.
    for (row_index, row) in table.rows().enumerate().take(table.keys.len().saturating_sub(1)) {
        scan.move_left(row);
        if scan.right_weight() < min_side {
            break;
        }
        if scan.left_weight >= min_side {
            n_tried += 1;
            let bits_saved = entropy_before - scan.total_entropy();
            let bits_to_beat = best.map_or(0.0, |best| best.bits_saved);
            if bits_saved > bits_to_beat + GAIN_TOLERANCE * sample.node.weight {
                best =
                    Some(Threshold { last_left_row: row_index, left_weight: scan.left_weight, bits_saved });
            }
        }
    }
    let best = best?;

    // The minimum description length penalty (Quinlan, 1996): it takes this many bits to say which threshold
    // won.
    let bits_saved = best.bits_saved - (n_tried as f64).log2();
    // The threshold is lowered from the midpoint to a value that occurs somewhere in the training data.
    let column = &sample.data.columns[feature];
    let midpoint = column.midpoint(table.keys[best.last_left_row], table.keys[best.last_left_row + 1]);
    let values = column.known_values();
    let threshold = values[values.partition_point(|&value| value <= midpoint) - 1];

    let side_weights = [best.left_weight, known_weight - best.left_weight];
    let branches = Branches::Thresholds(vec![threshold]);
    let candidate = Candidate::new(sample, table, feature, branches, side_weights, bits_saved);
    (candidate.gain > GAIN_TOLERANCE).then_some(candidate)
}

/// The weight that each side of a threshold must have.
fn min_side_weight(known_weight: f64, n_classes: usize, min_leaf: f64) -> f64 {
    let by_share = MIN_SIDE_SHARE * known_weight / n_classes as f64;
    if by_share <= min_leaf + WEIGHT_TOLERANCE { min_leaf } else { by_share.min(MIN_SIDE_CAP).max(min_leaf) }
}

/// A place between two rows of the table.
#[derive(Clone, Copy)]
struct Threshold {
    last_left_row: usize,
    left_weight: f64,
    bits_saved: f64,
}

/// The class weights on both sides of a threshold that moves from the lowest value to the highest.
struct ThresholdScan {
    classes: Vec<ClassSides>,
    left_weight: f64,
    total_weight: f64,
}

struct ClassSides {
    total: f64,
    left: f64,
    /// `x_log_x(left) + x_log_x(right)`. It is kept so that a step takes logarithms only for the classes that
    /// move.
    entropy_terms: f64,
}

impl ThresholdScan {
    /// Starts with every row on the right.
    fn new(class_totals: &[f64], total_weight: f64) -> Self {
        let on_the_right = |&total: &f64| ClassSides { total, left: 0.0, entropy_terms: x_log_x(total) };
        Self { classes: class_totals.iter().map(on_the_right).collect(), left_weight: 0.0, total_weight }
    }

    /// Moves one row of the table from the right side to the left.
    #[inline]
    fn move_left(&mut self, row: &[f64]) {
        for (class, &weight) in self.classes.iter_mut().zip(row) {
            if weight > 0.0 {
                let right = class.total - class.left - weight;
                class.left += weight;
                class.entropy_terms = x_log_x(class.left) + x_log_x(right);
                self.left_weight += weight;
            }
        }
    }

    #[inline]
    fn right_weight(&self) -> f64 {
        self.total_weight - self.left_weight
    }

    /// The sum of the two sides' total entropies.
    #[inline]
    fn total_entropy(&self) -> f64 {
        let class_terms: f64 = self.classes.iter().map(|class| class.entropy_terms).sum();
        x_log_x(self.left_weight) + x_log_x(self.right_weight()) - class_terms
    }
}
