//! The Sweep kernel, which is the textbook method: sort one feature, move its rows left one by one, and score the
//! split wherever the rank changes.
//!
//! ```text
//! sorted rows    (2, B)    (7, A)    (7, B)    (9, A)      as (rank, class)
//! left side      0A 1B     1A 1B     1A 2B     2A 2B
//!                scored              scored
//! ```
//!
//! It is the slowest kernel, and the only one that serves every case: absolute error, monotonic constraints, sparse
//! columns and very many classes. The tests hold the other kernels to its results.

use super::counters::count_kernel;
use super::random::RandomCut;
use crate::support::error::Result;
use crate::support::memory::{GrowFallibly, scratch};
use crate::support::parallel::Control;
use crate::support::sort::{key, pair, position, sort_pairs};
use crate::train::criterion::{Cursor, Formula, NodeSums, SeekableCursor, with_formula};
use crate::train::params::Kernel;
use crate::train::rows::Samples;
use crate::train::split::candidate::{Candidate, Cut, SplitLimits};
use crate::train::split::features::priority;
use crate::train::split::node::NodeSearch;

/// The rows moved between checks for Ctrl-C and the deadline, which is a few milliseconds under absolute error.
/// Fewer rows than this also stay in cache, and need no prefetching.
const ROWS_PER_CHECK: usize = 1 << 14;

/// What a sweep must know about a feature, besides its pairs. The default suits a plain list of all the rows.
#[derive(Debug, Clone, Copy, Default)]
pub struct SweptFeature {
    /// Whether rank 0 is a missing value.
    has_missing: bool,
    /// The rank of the node's rows that have no pair, if there are any: the zeros of a sparse column.
    implicit_rank: Option<u32>,
    /// The feature's monotonic constraint.
    direction: i8,
}

/// The buffers of the Sweep kernel.
#[derive(Default)]
pub struct SweepKernel {
    /// The `(rank, position)` pairs of the feature that is to be swept.
    pub pairs: Vec<u64>,
    spare: Vec<u64>,
    ranks: Vec<u32>,
    cursor_sums: Vec<f64>,
}

impl SweepKernel {
    /// Offers the best cut of one feature of dense data.
    pub fn search_dense(
        &mut self,
        node: &mut NodeSearch,
        samples: Samples,
        feature: u32,
        control: Control,
    ) -> Result<()> {
        let ranks = scratch(&mut self.ranks, samples.len());
        node.options.reader.read(feature, samples.rows(), samples.len(), ranks);
        self.pairs.clear();
        self.pairs.extend_fallibly(ranks.iter().enumerate().map(|(position, &rank)| pair(rank, position)));
        self.search_pairs(node, samples, feature, control)
    }

    /// Offers the best cut, or a random cut, of the feature that is in `pairs`. A row without a pair is zero.
    pub fn search_pairs(
        &mut self,
        node: &mut NodeSearch,
        samples: Samples,
        feature: u32,
        control: Control,
    ) -> Result<()> {
        control.check()?;
        let column = node.options.reader.column(feature);
        let mut swept = SweptFeature {
            has_missing: column.has_missing(),
            implicit_rank: (self.pairs.len() < samples.len()).then_some(column.zero_rank),
            direction: node.options.direction(feature),
        };
        let mut random_cut = None;
        if node.options.params.random_splits {
            let ranks = self.pairs.iter().map(|&pair| key(pair)).chain(swept.implicit_rank);
            let random = random_cut.insert(RandomCut::draw_among(column, ranks, node.feature_key(feature)));
            // With each rank replaced by its side, the random cut is the only one that the values allow.
            let side = |rank: u32| random.side_of(rank, swept.has_missing);
            self.pairs.iter_mut().for_each(|entry| *entry = pair(side(key(*entry)), position(*entry)));
            swept.implicit_rank = swept.implicit_rank.map(side);
            self.pairs.retain(|&entry| Some(key(entry)) != swept.implicit_rank);
        }
        let mut candidate = Candidate {
            feature,
            cut: self.best_cut(node, samples, swept, control)?,
            priority: priority(node.key, node.options.draw_number(feature)),
            ..Candidate::default()
        };
        if let Some(random) = random_cut {
            random.restore(column, &mut candidate);
        }
        node.best.offer(candidate);
        Ok(())
    }

    /// Sorts `pairs`, and returns their best cut.
    pub fn best_cut(
        &mut self,
        node: &mut NodeSearch,
        samples: Samples,
        feature: SweptFeature,
        control: Control,
    ) -> Result<Cut> {
        count_kernel(Kernel::Sweep);
        sort_pairs(&mut self.pairs, &mut self.spare);
        let NodeSearch { sums, limits, medians, .. } = node;
        with_formula!(sums.criterion, F => {
            let cursor = <F as Formula>::Cursor::new(sums, samples, &mut self.cursor_sums);
            Sweep::new(cursor, sums, limits, feature).run(&self.pairs, control)
        }, _ => Sweep::new(medians, sums, limits, feature).run(&self.pairs, control))
    }
}

/// The side of the split that the cursor's moved rows are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MovedSide {
    Left,
    Right,
}

/// One feature's sweep in progress.
struct Sweep<'a, C> {
    cursor: C,
    sums: &'a NodeSums,
    limits: &'a SplitLimits,
    feature: SweptFeature,
    n_moved: u32,
    best: Cut,
}

impl<'a, C: Cursor> Sweep<'a, C> {
    #[inline(always)]
    fn new(cursor: C, sums: &'a NodeSums, limits: &'a SplitLimits, feature: SweptFeature) -> Self {
        Self { cursor, sums, limits, feature, n_moved: 0, best: Cut::default() }
    }

    /// The best cut of some sorted pairs.
    #[inline(always)]
    fn run(mut self, pairs: &[u64], control: Control) -> Result<Cut> {
        let n_missing =
            if self.feature.has_missing { pairs.partition_point(|&pair| key(pair) == 0) } else { 0 };
        let (missing, values) = pairs.split_at(n_missing);
        // Implicit rows cannot be moved. So cuts below them are reached from the bottom, and the rest from the top.
        let n_below = self.feature.implicit_rank.map(|rank| values.partition_point(|&pair| key(pair) < rank));
        let (below, above) = values.split_at(n_below.unwrap_or(values.len()));
        for missing_left in [false, true].into_iter().take(1 + n_missing.min(1)) {
            if !below.is_empty() {
                self.restart(if missing_left { missing } else { &[] });
                self.sweep_up(below, missing_left, control)?;
            }
            if n_below.is_some() && n_missing + above.len() > 0 {
                self.restart(if missing_left { &[] } else { missing });
                self.sweep_down(above, missing_left);
            }
        }
        Ok(self.best)
    }

    #[inline(always)]
    fn sweep_up(&mut self, pairs: &[u64], missing_left: bool, control: Control) -> Result<()> {
        for (index, &pair) in pairs.iter().enumerate() {
            if index % ROWS_PER_CHECK == ROWS_PER_CHECK - 1 {
                control.check()?;
            }
            if pairs.len() >= ROWS_PER_CHECK {
                self.cursor.look_ahead(pairs, index);
            }
            self.move_row(pair);
            match pairs.get(index + 1) {
                Some(&next) if key(next) == key(pair) => {}
                None if self.feature.implicit_rank.is_none() => {
                    self.consider(Cut::ALL_VALUES, missing_left, MovedSide::Left)
                }
                _ => self.consider(key(pair), missing_left, MovedSide::Left),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn sweep_down(&mut self, pairs: &[u64], missing_left: bool) {
        // Any rows that are moved already are the missing values.
        if self.n_moved > 0 {
            self.consider(Cut::ALL_VALUES, false, MovedSide::Right);
        }
        for (index, &pair) in pairs.iter().enumerate().rev() {
            self.move_row(pair);
            if index == 0 || key(pairs[index - 1]) != key(pair) {
                self.consider(key(pair) - 1, missing_left, MovedSide::Right);
            }
        }
    }

    /// Starts again, with only these rows moved.
    #[inline(always)]
    fn restart(&mut self, pairs: &[u64]) {
        self.cursor.rewind();
        self.n_moved = 0;
        for &pair in pairs {
            self.move_row(pair);
        }
    }

    #[inline(always)]
    fn move_row(&mut self, pair: u64) {
        self.cursor.push(position(pair));
        self.n_moved += 1;
    }

    /// Scores the cursor's split, and keeps it if it is the best so far. Gains and limits are the same whichever
    /// side was moved.
    #[inline(always)]
    fn consider(&mut self, rank: u32, missing_left: bool, moved: MovedSide) {
        let score = self.cursor.score();
        let gain = self.limits.allowed_gain(score, self.n_moved.into());
        if gain < self.best.gain {
            return;
        }
        let is_mirrored = moved == MovedSide::Right;
        let direction = if is_mirrored { -self.feature.direction } else { self.feature.direction };
        if direction == 0 || self.limits.is_monotonic(self.cursor.predictions(), direction) {
            let left_weight =
                if is_mirrored { self.sums.weight - score.left_weight } else { score.left_weight };
            self.best.improve(Cut { gain, left_weight, rank, missing_left });
        }
    }
}
