//! A node in 16 bytes, and the step that takes a row, or eight at once, from a split to a child.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u32x16, u64x2, u64x8};

use crate::support::memory::GrowFallibly;
use crate::support::real::{Real, TWO_52};

/// A node packs its feature with three flags into 32 bits.
pub const MAX_FEATURES: usize = 1 << 28;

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
    /// The distance to the right child in the high half, and in the low half the slot above the flags.
    pub link: u64,
}

fn pack(range: Range<usize>) -> u64 {
    (range.start as u64) << 32 | range.len() as u64
}

impl Node {
    pub fn leaf(payload: u64) -> Self {
        Self { payload, link: 0 }
    }

    pub fn pooled_leaf(entries: Range<usize>) -> Self {
        Self { payload: pack(entries), link: POOLED.into() }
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
                    sets.resize_fallibly(start + words, 0);
                    left.iter().for_each(|&level| sets[start + level as usize / 32] |= 1 << (level % 32));
                    (pack(start..sets.len()), CATEGORY | POOLED | VARIANT)
                } else {
                    sets.extend_fallibly(left.iter().copied());
                    (pack(start..sets.len()), CATEGORY | POOLED)
                }
            }
        };
        Self { payload, link: ((rule.feature() as u32 + 1) << FLAG_BITS | flags).into() }
    }

    #[inline(always)]
    fn code(&self) -> u32 {
        self.link as u32
    }

    /// The distance to the right child; 0 at a leaf.
    #[inline(always)]
    pub fn jump(&self) -> usize {
        (self.link >> 32) as usize
    }

    /// Completes a split.
    #[inline(always)]
    pub fn set_jump(&mut self, jump: usize) {
        self.link |= (jump as u64) << 32;
    }

    /// One more than the feature tested; 0 at a leaf.
    #[inline(always)]
    pub fn slot(&self) -> usize {
        (self.code() >> FLAG_BITS) as usize
    }

    #[inline(always)]
    pub fn pooled(&self) -> Option<Range<usize>> {
        let start = (self.payload >> 32) as usize;
        (self.code() & POOLED != 0).then_some(start..start + self.payload as u32 as usize)
    }

    pub fn rule(&self, sets: &[u32]) -> Option<Rule> {
        let (feature, variant) = (self.slot().checked_sub(1)?, self.code() & VARIANT != 0);
        if self.code() & CATEGORY == 0 {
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
        (self.code() & CATEGORY != 0).then(|| match self.pooled().map(|range| &sets[range]) {
            Some(words @ [.., last]) if self.code() & VARIANT != 0 => {
                32 * words.len() - last.leading_zeros() as usize
            }
            Some(levels) => levels.last().map_or(0, |&last| last as usize + 1),
            None => 64 - (self.payload ^ NO_THRESHOLD).leading_zeros() as usize,
        })
    }

    /// Whether this value goes left. `SETS` may be false if the tree has no category splits.
    #[inline(always)]
    pub fn goes_left<const SETS: bool>(&self, value: f64, sets: &[u32]) -> bool {
        if SETS && self.code() & (CATEGORY | POOLED) == CATEGORY | POOLED {
            return self.pool_holds(value, sets);
        }
        let is_listed = self.payload.wrapping_shr(inline_level(value).to_bits() as u32) as u32
            & (self.code() / CATEGORY)
            & 1
            == 1;
        (value <= f64::from_bits(self.payload))
            | (value.is_nan() & (self.code() & VARIANT != 0))
            | (SETS & is_listed)
    }

    /// For a split whose set is in the pool: one with all levels or none, which sends this value the same way.
    #[inline(always)]
    pub fn answered(self, value: f64, sets: &[u32]) -> Self {
        let payload = NO_THRESHOLD | 0u64.wrapping_sub(self.pool_holds(value, sets).into());
        Self { payload, link: self.link & !u64::from(VARIANT) }
    }

    #[inline]
    fn pool_holds(&self, value: f64, sets: &[u32]) -> bool {
        let level = (value + TWO_52).to_bits().wrapping_sub(TWO_52.to_bits());
        let (set, Ok(level)) = (&sets[self.pooled().unwrap_or_default()], u32::try_from(level)) else {
            return false;
        };
        if self.code() & VARIANT != 0 {
            set.get(level as usize / 32).is_some_and(|word| word >> (level % 32) & 1 == 1)
        } else {
            set.binary_search(&level).is_ok()
        }
    }
}

/// A number whose low bits are the value's level in a set that fits in its node.
#[inline(always)]
fn inline_level<R: Real>(value: R) -> R {
    value.smaller(value.like(INLINE_LEVELS.into())) + TWO_52
}

/// A node in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Nodes<S: Simd> {
    pub payloads: u64x8<S>,
    pub links: u64x8<S>,
}

impl<S: Simd> Nodes<S> {
    /// From each node's two words.
    #[inline(always)]
    pub fn load([a, b, c, d, e, f, g, h]: [u64x2<S>; 8]) -> Self {
        let (payloads, links) =
            a.combine(b).combine(c.combine(d)).deinterleave(e.combine(f).combine(g.combine(h)));
        Self { payloads, links }
    }

    #[inline(always)]
    pub fn slots(self) -> u64x8<S> {
        (self.links & u64::from(u32::MAX)) >> FLAG_BITS
    }

    #[inline(always)]
    pub fn are_leaves(self) -> mask64x8<S> {
        (self.links >> 32).simd_eq(0)
    }

    #[inline(always)]
    pub fn have_pooled_sets(self) -> mask64x8<S> {
        (self.links & u64::from(CATEGORY | POOLED)).simd_eq(u64::from(CATEGORY | POOLED))
    }

    /// How far these values go by [`Node::goes_left`]. No set may be in a pool, and none at all unless `has_sets`.
    #[inline(always)]
    pub fn steps(self, values: f64x8<S>, has_sets: bool) -> u64x8<S> {
        let are_gaps_left = (self.links & u64::from(VARIANT)).simd_eq(u64::from(VARIANT));
        let mut left =
            values.simd_le(self.payloads.bitcast::<f64x8<S>>()) | (values.is_nan() & are_gaps_left);
        if has_sets {
            let is_listed = self.payloads >> (inline_level(values).bitcast::<u64x8<S>>() & 63);
            left |= (is_listed & self.links >> CATEGORY.ilog2() & 1).simd_eq(1);
        }
        // Whatever the value, a leaf stays where it is.
        let jumps = self.links >> 32;
        left.select(jumps.bitcast::<u32x16<S>>().min(1).bitcast(), jumps)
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
