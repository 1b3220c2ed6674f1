//! A node in 16 bytes, and the one step that takes a row from a split to a child.

use std::ops::Range;

use crate::real::{Real, TWO_52};

/// A node packs its feature with three flags into 32 bits.
pub const MOST_FEATURES: usize = 1 << 28;

/// The codes of a category's levels, rising.
pub type Levels = Vec<u32>;

/// How a split divides rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Rule {
    /// Values at or below the threshold go left. An infinite threshold parts gaps from the rest.
    Threshold {
        /// The column tested.
        feature: usize,
        /// The highest value that goes left.
        threshold: f64,
        /// Whether gaps go left.
        missing_left: bool,
    },
    /// The listed levels go left. Gaps and all other levels, seen or not, go right.
    Levels {
        /// The column tested.
        feature: usize,
        /// The levels that go left.
        left: Levels,
    },
}

impl Rule {
    /// The column tested.
    pub fn feature(&self) -> usize {
        let (Self::Threshold { feature, .. } | Self::Levels { feature, .. }) = *self;
        feature
    }
}

/// How much a step must be ready for. A walk picks the least that its trees and rows need.
pub(crate) struct Step;

impl Step {
    /// Thresholds, and no gaps.
    pub const PLAIN: u8 = 0;
    pub const GAPS: u8 = 1;
    /// Category sets that fit in their nodes, and those that do not.
    pub const SETS: u8 = 2;
    pub const POOLS: u8 = 4;
    pub const ANY: u8 = Self::GAPS | Self::SETS | Self::POOLS;
}

/// At a threshold, gaps go left. At a pooled set, the pool holds bits rather than a list.
const VARIANT: u32 = 1;
const CATEGORY: u32 = 2;
/// The payload is a range of one of the tree's pools.
const POOLED: u32 = 4;
const FLAG_BITS: u32 = 3;
/// A set of levels below this fits in a node. The next bit, always clear, answers for gaps and higher levels.
const INLINE_LEVELS: u32 = 61;
/// The bits above those. They make the set a negative number or NaN, so no code passes it as a threshold.
const NO_THRESHOLD: u64 = 0b11 << 62;

/// A leaf is a split that tests slot 0, which holds NaN, and so "goes right" by a jump of zero: a walk
/// needs no branch to stay on it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C, align(16))]
pub(crate) struct Node {
    /// A threshold, the bits of a set of levels, a leaf's number or class, or a range of a pool.
    pub payload: u64,
    /// The slot, above the flags.
    code: u32,
    /// The distance to the right child.
    pub jump: u32,
}

fn pack(range: Range<usize>) -> u64 {
    (range.start as u64) << 32 | range.len() as u64
}

impl Node {
    pub fn leaf(payload: u64) -> Self {
        Self { payload, code: 0, jump: 0 }
    }

    pub fn pooled_leaf(entries: Range<usize>) -> Self {
        Self { payload: pack(entries), code: POOLED, jump: 0 }
    }

    /// A split whose jump is not yet known.
    #[inline]
    pub fn split(rule: &Rule, sets: &mut Vec<u32>) -> Self {
        let (payload, flags) = match rule {
            Rule::Threshold { threshold, missing_left, .. } => {
                (threshold.to_bits(), u32::from(*missing_left))
            }
            Rule::Levels { left, .. } => {
                let (start, words) = (sets.len(), left.last().map_or(0, |&last| last as usize / 32 + 1));
                if left.last().is_none_or(|&last| last < INLINE_LEVELS) {
                    (left.iter().fold(NO_THRESHOLD, |bits, level| bits | 1 << level), CATEGORY)
                } else if words <= 2 * left.len() + 4 {
                    sets.resize(start + words, 0);
                    left.iter().for_each(|&level| sets[start + level as usize / 32] |= 1 << (level % 32));
                    (pack(start..sets.len()), CATEGORY | POOLED | VARIANT)
                } else {
                    sets.extend(left);
                    (pack(start..sets.len()), CATEGORY | POOLED)
                }
            }
        };
        Self { payload, code: (rule.feature() as u32 + 1) << FLAG_BITS | flags, jump: 0 }
    }

    /// One more than the feature tested; 0 at a leaf.
    #[inline(always)]
    pub fn slot(&self) -> usize {
        (self.code >> FLAG_BITS) as usize
    }

    #[inline(always)]
    pub fn pooled(&self) -> Option<Range<usize>> {
        let start = (self.payload >> 32) as usize;
        (self.code & POOLED != 0).then_some(start..start + self.payload as u32 as usize)
    }

    pub fn rule(&self, sets: &[u32]) -> Option<Rule> {
        let (feature, variant) = (self.slot().checked_sub(1)?, self.code & VARIANT != 0);
        if self.code & CATEGORY == 0 {
            return Some(Rule::Threshold {
                feature,
                threshold: f64::from_bits(self.payload),
                missing_left: variant,
            });
        }
        let set_bits = |words: &[u32]| {
            (0..32 * words.len() as u32)
                .filter(|level| words[*level as usize / 32] >> (level % 32) & 1 == 1)
                .collect()
        };
        let left = match self.pooled() {
            None => set_bits(&[self.payload as u32, ((self.payload ^ NO_THRESHOLD) >> 32) as u32]),
            Some(range) if variant => set_bits(&sets[range]),
            Some(range) => sets[range].to_vec(),
        };
        Some(Rule::Levels { feature, left })
    }

    /// At a category split, one more than the highest level that goes left.
    #[inline]
    pub fn level_end(&self, sets: &[u32]) -> Option<usize> {
        (self.code & CATEGORY != 0).then(|| match self.pooled().map(|range| &sets[range]) {
            Some(words @ [.., last]) if self.code & VARIANT != 0 => {
                32 * words.len() - last.leading_zeros() as usize
            }
            Some(levels) => levels.last().map_or(0, |&last| last as usize + 1),
            None => 64 - (self.payload ^ NO_THRESHOLD).leading_zeros() as usize,
        })
    }

    #[inline(always)]
    pub fn goes_left<'a, const STEP: u8>(&self, value: f64, sets: impl FnOnce() -> &'a [u32]) -> bool {
        let mut left = value <= f64::from_bits(self.payload);
        if STEP & Step::GAPS != 0 {
            left |= value.is_nan() & (self.code & VARIANT != 0);
        }
        if STEP & Step::SETS != 0 {
            // Adding 2^52 leaves a code in the low bits.
            let level = (value.smaller(INLINE_LEVELS.into()) + TWO_52).to_bits() as u32;
            left |= self.payload.wrapping_shr(level) as u32 & (self.code / CATEGORY) & 1 == 1;
        }
        if STEP & Step::POOLS != 0 && self.has_pooled_set() {
            left = self.pool_holds((value + TWO_52).to_bits().wrapping_sub(TWO_52.to_bits()), sets());
        }
        left
    }

    #[inline(always)]
    pub fn has_pooled_set(&self) -> bool {
        self.code & (CATEGORY | POOLED) == CATEGORY | POOLED
    }

    #[inline]
    fn pool_holds(&self, level: u64, sets: &[u32]) -> bool {
        let (set, Ok(level)) = (&sets[self.pooled().unwrap_or_default()], u32::try_from(level)) else {
            return false;
        };
        if self.code & VARIANT != 0 {
            set.get(level as usize / 32).is_some_and(|word| word >> (level % 32) & 1 == 1)
        } else {
            set.binary_search(&level).is_ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_set_knows_its_highest_level() {
        for last in (0..400).chain([100_000]) {
            for left in [vec![last], (0..=last).collect()] {
                let (rule, mut sets) = (Rule::Levels { feature: 0, left }, vec![7]);
                assert_eq!(Node::split(&rule, &mut sets).level_end(&sets), Some(last as usize + 1));
            }
        }
    }
}
