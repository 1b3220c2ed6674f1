//! The kernel that serves every criterion and constraint: moves sorted rows across, scoring each step.

use super::limits::{Cut, SplitLimits};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::support::sort::{key, position};
use crate::train::criterion::{Cursor, NodeSums};

/// Rows moved between checks for Ctrl-C and the deadline: a few milliseconds under absolute error. Fewer
/// also stay in cache.
const CHECKED: usize = 1 << 14;

/// One feature in one node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sorted<'a> {
    /// `(rank, row)` pairs, by rank.
    pub pairs: &'a [u64],
    /// Whether rank 0 is a gap.
    pub has_missing: bool,
    /// The rank of the node's rows that are not in `pairs`, if there are any.
    pub implicit: Option<u32>,
    /// The feature's monotonic constraint.
    pub direction: i8,
}

/// The best cut of a feature.
#[inline(always)]
pub(super) fn sweep(
    cursor: impl Cursor,
    ledger: &NodeSums,
    gate: &SplitLimits,
    feature: Sorted,
    control: Control,
) -> Result<Cut> {
    let gaps = if feature.has_missing { feature.pairs.partition_point(|&pair| key(pair) == 0) } else { 0 };
    let (missing, present) = feature.pairs.split_at(gaps);
    let implicit = feature.implicit.map(|rank| present.partition_point(|&pair| key(pair) < rank));
    let (below, above) = present.split_at(implicit.unwrap_or(present.len()));
    let mut sweep =
        Sweep { cursor, ledger, gate, direction: feature.direction, rows: 0, best: Cut::default() };
    for missing_left in [false, true].into_iter().take(1 + gaps.min(1)) {
        if !below.is_empty() {
            sweep.start(if missing_left { missing } else { &[] });
            for (index, &pair) in below.iter().enumerate() {
                if index % CHECKED == CHECKED - 1 {
                    control.check()?;
                }
                if below.len() >= CHECKED {
                    sweep.cursor.look_ahead(below, index);
                }
                sweep.push(pair);
                match below.get(index + 1) {
                    Some(&next) if key(next) == key(pair) => {}
                    None if implicit.is_none() => sweep.offer(u32::MAX, missing_left, false),
                    _ => sweep.offer(key(pair), missing_left, false),
                }
            }
        }
        // The rows that are not listed cannot be moved, so cuts above them are reached from the other end.
        if implicit.is_some() && gaps + above.len() > 0 {
            sweep.start(if missing_left { &[] } else { missing });
            if sweep.rows > 0 {
                sweep.offer(u32::MAX, false, true);
            }
            for (index, &pair) in above.iter().enumerate().rev() {
                sweep.push(pair);
                if index == 0 || key(above[index - 1]) != key(pair) {
                    sweep.offer(key(pair) - 1, missing_left, true);
                }
            }
        }
    }
    Ok(sweep.best)
}

struct Sweep<'a, C> {
    cursor: C,
    ledger: &'a NodeSums,
    gate: &'a SplitLimits,
    direction: i8,
    rows: u32,
    best: Cut,
}

impl<C: Cursor> Sweep<'_, C> {
    #[inline(always)]
    fn start(&mut self, pairs: &[u64]) {
        self.cursor.rewind();
        self.rows = 0;
        for &pair in pairs {
            self.push(pair);
        }
    }

    #[inline(always)]
    fn push(&mut self, pair: u64) {
        self.cursor.push(position(pair));
        self.rows += 1;
    }

    /// Scores the cursor's split. If `is_mirrored`, the rows moved so far are the right side.
    #[inline(always)]
    fn offer(&mut self, rank: u32, missing_left: bool, is_mirrored: bool) {
        let score = self.cursor.score();
        let gain = self.gate.admit(score, self.rows.into());
        if gain < self.best.gain {
            return;
        }
        let direction = if is_mirrored { -self.direction } else { self.direction };
        if self.direction == 0 || self.gate.is_monotonic(self.cursor.predictions(), direction) {
            let weight = if is_mirrored { self.ledger.weight - score.weight } else { score.weight };
            self.best.improve(Cut { gain, weight, rank, missing_left });
        }
    }
}
