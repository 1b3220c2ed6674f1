//! The distinct conditions that some trees test, numbered so that each is answered once for all the trees.
//!
//! The thresholds come first, by column and in increasing order. The sets of levels follow. A set is written in terms
//! of thresholds halfway between levels: `{1, 2, 5}` holds the values that are below an odd number of 0.5, 2.5, 4.5 and
//! 5.5.

use std::collections::{BTreeMap, HashMap};
use std::hint::select_unpredictable;
use std::ops::Range;

use crate::data::Float;
use crate::support::lanes::each;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::sort::order_key;
use crate::tree::{Levels, Rule};

/// The distinct conditions of some splits.
#[derive(Debug, Default)]
pub(super) struct Conditions {
    /// In order of feature. A feature that has both thresholds and sets has a column for each.
    pub columns: Vec<Column>,
    pub thresholds: Vec<f64>,
    /// For each threshold, whether missing values go left.
    pub missing_left: Vec<bool>,
    /// For each set, the thresholds at which its runs of consecutive levels start and end.
    pub sets: Vec<Box<[u32]>>,
}

/// A feature, and its range of [`Conditions::thresholds`].
#[derive(Debug)]
pub(super) struct Column {
    pub feature: usize,
    pub thresholds: Range<usize>,
}

/// A threshold of one split. The order of the fields is the order of the conditions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ThresholdKey {
    feature: u32,
    ordered_bits: i64,
    missing_left: bool,
}

impl Conditions {
    /// The conditions of these rules, and the number of each rule's condition.
    pub fn of(rules: impl Iterator<Item = Rule>) -> (Self, Vec<u32>) {
        let mut thresholds = Vec::new();
        let mut sets = Vec::new();
        for (split, rule) in (0..).zip(rules) {
            match rule {
                Rule::Threshold { feature, threshold, missing_left } => {
                    let ordered_bits = order_key(threshold.to_bits() as i64);
                    let key = ThresholdKey { feature: feature as u32, ordered_bits, missing_left };
                    thresholds.push_fallibly((key, split));
                }
                Rule::Levels { feature, left } => sets.push_fallibly((feature, left, split)),
            }
        }
        let mut conditions = Self::default();
        let mut numbers = zeros(thresholds.len() + sets.len());
        conditions.add_thresholds(thresholds, &mut numbers);
        conditions.add_sets(&sets, &mut numbers);
        conditions.columns.sort_unstable_by_key(|column| column.feature);
        (conditions, numbers)
    }

    /// The number of conditions.
    pub fn len(&self) -> usize {
        self.thresholds.len() + self.sets.len()
    }

    /// The thresholds at which a condition's answer changes, in order. Values above the last go right.
    pub fn changes<'a>(&'a self, condition: &'a u32) -> &'a [u32] {
        match (*condition as usize).checked_sub(self.thresholds.len()) {
            Some(set) => &self.sets[set],
            None => std::slice::from_ref(condition),
        }
    }

    fn add_thresholds(&mut self, mut splits: Vec<(ThresholdKey, u32)>, numbers: &mut [u32]) {
        splits.sort_unstable_by_key(|&(key, _)| key);
        for on_feature in splits.chunk_by(|(a, _), (b, _)| a.feature == b.feature) {
            let start = self.thresholds.len();
            for equals in on_feature.chunk_by(|(a, _), (b, _)| a == b) {
                equals.iter().for_each(|&(_, split)| numbers[split as usize] = self.len() as u32);
                let (key, _) = equals[0];
                self.thresholds.push_fallibly(f64::from_bits(order_key(key.ordered_bits) as u64));
                self.missing_left.push_fallibly(key.missing_left);
            }
            let feature = on_feature[0].0.feature as usize;
            self.columns.push_fallibly(Column { feature, thresholds: start..self.thresholds.len() });
        }
    }

    fn add_sets(&mut self, splits: &[(usize, Levels, u32)], numbers: &mut [u32]) {
        let mut level_ends = BTreeMap::new();
        for (feature, left, _) in splits {
            let end = level_ends.entry(*feature).or_insert(0);
            *end = left.last().map_or(0, |last| last + 1).max(*end);
        }
        // Each feature's threshold just below level 0. That below level `l` comes `l` later.
        let mut first_thresholds = BTreeMap::new();
        for (feature, end) in level_ends {
            let start = self.thresholds.len();
            self.thresholds.extend_fallibly((0..=end).map(|level| f64::from(level) - 0.5));
            self.missing_left.resize_fallibly(self.thresholds.len(), false);
            self.columns.push_fallibly(Column { feature, thresholds: start..self.thresholds.len() });
            first_thresholds.insert(feature, start as u32);
        }
        let mut known = HashMap::new();
        for (feature, left, split) in splits {
            numbers[*split as usize] = *known.entry((feature, left)).or_insert_with(|| {
                let runs = left.chunk_by(|level, next| level + 1 == *next);
                let ends = runs.flat_map(|run| [run[0], run[run.len() - 1] + 1]);
                let first = first_thresholds[feature];
                self.sets.push_fallibly(ends.map(|level| first + level).collect_fallibly().into());
                self.len() as u32 - 1
            });
        }
    }
}

/// For each value, the number of limits that it exceeds. There is at least one limit, and they are in order.
#[inline(always)]
pub(super) fn search<T: Float, const N: usize>(limits: &[T], values: [T; N]) -> [usize; N] {
    let mut starts = [0; N];
    let mut len = limits.len();
    while len > 1 {
        let half = len / 2;
        for (start, value) in starts.iter_mut().zip(values) {
            *start = select_unpredictable(value > limits[*start + half], *start + half, *start);
        }
        len -= half;
    }
    each(|index| starts[index] + usize::from(values[index] > limits[starts[index]]))
}
