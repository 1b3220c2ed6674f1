//! A node in 16 bytes, and the step that takes a row, or eight at once, from a split to a child.
//!
//! Prediction spends its time on that step, so a node is laid out to need no branch. It has two words:
//!
//! ```text
//! link     | jump: 32 bits | slot: 29 bits | POOLED | CATEGORY | VARIANT |
//! payload  | 64 bits, as in the table below                             |
//! ```
//!
//! The *jump* is the distance to the right child; the left child is always the next node. The *slot* is one more
//! than the feature tested. A leaf has slot 0 and jump 0, so a walk that has reached a leaf can go on stepping, and
//! stays there.
//!
//! | Node | Flags | Payload |
//! |---|---|---|
//! | Threshold | `VARIANT` if missing values go left | The threshold's bits |
//! | Set of low levels | `CATEGORY` | A bit for each level that goes left |
//! | Other set | `CATEGORY`, `POOLED`, and `VARIANT` for a bitmap | A range of the tree's pool of sets |
//! | Leaf of one number or class | none | The number's bits, or the class's channel |
//! | Other leaf | `POOLED` | A range of the tree's pool of leaf values |

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u32x16, u64x2, u64x8};

use super::{Levels, MAX_FEATURES, Rule};
use crate::support::memory::GrowFallibly;
use crate::support::real::{Real, TWO_52};

/// At a threshold, missing values go left. At a pooled set, the pool holds a bitmap rather than a list.
const VARIANT: u32 = 1;
/// The split tests whether a level is in a set.
const CATEGORY: u32 = 2;
/// The payload is a range of one of the tree's pools.
const POOLED: u32 = 4;
const FLAG_BITS: u32 = 3;
const _: () = assert!(MAX_FEATURES < 1 << (u32::BITS - FLAG_BITS), "the highest slot must fit in a node");

/// A set of levels below this fits in a payload. Bit 61 is always clear, and answers for missing values and for all
/// higher levels.
const INLINE_LEVELS: u32 = 61;
/// The top two bits of such a payload. Read as a float it is then at most -2, or NaN, so `level <= payload` is false
/// for every level. That lets one expression test thresholds and sets alike.
const NO_THRESHOLD: u64 = 0b11 << 62;

/// A split or a leaf, laid out as the [module](self) describes.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C, align(16))]
pub(crate) struct Node {
    pub payload: u64,
    pub link: u64,
}

/// A range of a pool as a payload: its start in the high half, and its length in the low half.
fn pack(range: Range<usize>) -> u64 {
    (range.start as u64) << 32 | range.len() as u64
}

/// The payload and flags of a split that sends these levels left. A set that does not fit goes to the pool.
#[inline]
fn encode_set(left: &[u32], pool: &mut Vec<u32>) -> (u64, u32) {
    let Some(&highest) = left.last().filter(|&&highest| highest >= INLINE_LEVELS) else {
        return (left.iter().fold(NO_THRESHOLD, |bits, level| bits | 1 << level), CATEGORY);
    };
    let start = pool.len();
    let bitmap_words = highest as usize / 32 + 1;
    // A bitmap answers in one read and a list needs a search, so the bitmap may take about twice the memory.
    if bitmap_words <= 2 * left.len() + 4 {
        pool.resize_fallibly(start + bitmap_words, 0);
        left.iter().for_each(|&level| pool[start + level as usize / 32] |= 1 << (level % 32));
        (pack(start..pool.len()), CATEGORY | POOLED | VARIANT)
    } else {
        pool.extend_fallibly(left.iter().copied());
        (pack(start..pool.len()), CATEGORY | POOLED)
    }
}

/// The levels whose bits are set.
fn decode_bitmap(words: &[u32]) -> Levels {
    (0..32 * words.len() as u32)
        .filter(|level| words[*level as usize / 32] >> (level % 32) & 1 == 1)
        .collect()
}

impl Node {
    /// A leaf that holds its number's bits or its class's channel.
    pub fn leaf(payload: u64) -> Self {
        Self { payload, link: 0 }
    }

    /// A leaf whose values are this range of the tree's pool.
    pub fn pooled_leaf(entries: Range<usize>) -> Self {
        Self { payload: pack(entries), link: POOLED.into() }
    }

    /// A split whose jump is not yet known. `sets` is the tree's pool of sets.
    #[inline]
    pub fn split(rule: &Rule, sets: &mut Vec<u32>) -> Self {
        let (payload, flags) = match rule {
            Rule::Threshold { threshold, missing_left, .. } => {
                (threshold.to_bits(), u32::from(*missing_left) * VARIANT)
            }
            Rule::Levels { left, .. } => encode_set(left, sets),
        };
        let slot = rule.feature() as u32 + 1;
        Self { payload, link: (slot << FLAG_BITS | flags).into() }
    }

    #[inline(always)]
    fn slot_and_flags(&self) -> u32 {
        self.link as u32
    }

    #[inline(always)]
    fn has_flags(&self, flags: u32) -> bool {
        self.slot_and_flags() & flags == flags
    }

    /// The distance to the right child, or 0 at a leaf.
    #[inline(always)]
    pub fn jump(&self) -> usize {
        (self.link >> 32) as usize
    }

    /// Completes a split, once its left subtree is known.
    #[inline(always)]
    pub fn set_jump(&mut self, jump: usize) {
        debug_assert!(self.slot() > 0 && self.jump() == 0, "only a split gets a jump, and only once");
        self.link |= (jump as u64) << 32;
    }

    /// One more than the feature tested, or 0 at a leaf.
    #[inline(always)]
    pub fn slot(&self) -> usize {
        (self.slot_and_flags() >> FLAG_BITS) as usize
    }

    /// The node's range of the pool of sets, or of leaf values, if it has one.
    #[inline(always)]
    pub fn pooled(&self) -> Option<Range<usize>> {
        let start = (self.payload >> 32) as usize;
        self.has_flags(POOLED).then_some(start..start + self.payload as u32 as usize)
    }

    /// The rule that the split was made from, or `None` at a leaf.
    pub fn rule(&self, sets: &[u32]) -> Option<Rule> {
        let feature = self.slot().checked_sub(1)?;
        if !self.has_flags(CATEGORY) {
            let threshold = f64::from_bits(self.payload);
            return Some(Rule::Threshold { feature, threshold, missing_left: self.has_flags(VARIANT) });
        }
        let left = match self.pooled() {
            None => decode_bitmap(&[self.payload as u32, ((self.payload ^ NO_THRESHOLD) >> 32) as u32]),
            Some(range) if self.has_flags(VARIANT) => decode_bitmap(&sets[range]),
            Some(range) => sets[range].to_vec(),
        };
        Some(Rule::Levels { feature, left })
    }

    /// At a category split, one more than the highest level that goes left.
    #[inline]
    pub fn level_end(&self, sets: &[u32]) -> Option<usize> {
        self.has_flags(CATEGORY).then(|| match self.pooled().map(|range| &sets[range]) {
            Some(bitmap @ [.., last]) if self.has_flags(VARIANT) => {
                32 * bitmap.len() - last.leading_zeros() as usize
            }
            Some(list) => list.last().map_or(0, |&last| last as usize + 1),
            None => 64 - (self.payload ^ NO_THRESHOLD).leading_zeros() as usize,
        })
    }

    /// The number of levels that go left at a split whose set is pooled, and 0 at any other node.
    pub fn n_pooled_levels(&self, sets: &[u32]) -> usize {
        match self.pooled().filter(|_| self.has_flags(CATEGORY)) {
            Some(bitmap) if self.has_flags(VARIANT) => {
                sets[bitmap].iter().map(|word| word.count_ones() as usize).sum()
            }
            list => list.map_or(0, |list| list.len()),
        }
    }

    /// Whether this value goes left. `HAS_SETS` may be false if the tree has no category splits.
    #[inline(always)]
    pub fn goes_left<const HAS_SETS: bool>(&self, value: f64, sets: &[u32]) -> bool {
        if HAS_SETS && self.has_flags(CATEGORY | POOLED) {
            return self.pool_holds(value, sets);
        }
        // All three tests are made, and those that do not apply to this kind of split come out false.
        let level_bit = self.payload.wrapping_shr(inline_level(value).to_bits() as u32) as u32;
        let category_bit = self.slot_and_flags() / CATEGORY;
        let is_in_set = level_bit & category_bit & 1 == 1;
        (value <= f64::from_bits(self.payload))
            | (value.is_nan() & self.has_flags(VARIANT))
            | (HAS_SETS & is_in_set)
    }

    /// Which of eight values go left.
    #[inline(always)]
    pub fn go_left<S: Simd>(&self, values: f64x8<S>, sets: &[u32]) -> mask64x8<S> {
        let simd = values.simd;
        if self.has_flags(CATEGORY | POOLED) {
            return mask64x8::from_bitmask(simd, self.pool_holds_each(values.as_array(), sets));
        }
        let copies =
            NodeLanes { payloads: u64x8::splat(simd, self.payload), links: u64x8::splat(simd, self.link) };
        copies.go_left(values, self.has_flags(CATEGORY))
    }

    /// A bit for each value that the pooled set holds.
    #[inline(never)]
    fn pool_holds_each(&self, values: &[f64; 8], sets: &[u32]) -> u64 {
        values.iter().rev().fold(0, |bits, &value| bits << 1 | u64::from(self.pool_holds(value, sets)))
    }

    /// Stands in for a split whose set is pooled, which [`NodeLanes::steps`] cannot test. The result has all levels or
    /// none in its payload, and so sends this value the same way.
    #[inline(always)]
    pub fn answered(self, value: f64, sets: &[u32]) -> Self {
        let all_or_none = 0u64.wrapping_sub(self.pool_holds(value, sets).into());
        Self { payload: NO_THRESHOLD | all_or_none, link: self.link & !u64::from(VARIANT) }
    }

    #[inline]
    fn pool_holds(&self, value: f64, sets: &[u32]) -> bool {
        // Adding 2^52 leaves a level in the low bits. A missing or negative value gives more than any `u32`.
        let level = (value + TWO_52).to_bits().wrapping_sub(TWO_52.to_bits());
        let set = &sets[self.pooled().unwrap_or_default()];
        let Ok(level) = u32::try_from(level) else { return false };
        if self.has_flags(VARIANT) {
            set.get(level as usize / 32).is_some_and(|word| word >> (level % 32) & 1 == 1)
        } else {
            set.binary_search(&level).is_ok()
        }
    }
}

/// A number whose low bits say which bit of a payload answers for this value.
#[inline(always)]
fn inline_level<R: Real>(value: R) -> R {
    value.smaller(value.splat_like(INLINE_LEVELS.into())) + TWO_52
}

/// Eight nodes, one in each lane of a vector.
#[derive(Clone, Copy)]
pub(crate) struct NodeLanes<S: Simd> {
    pub payloads: u64x8<S>,
    pub links: u64x8<S>,
}

impl<S: Simd> NodeLanes<S> {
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

    /// Which of the nodes with these links have their sets in the pool.
    #[inline(always)]
    pub fn have_pooled_sets(links: u64x8<S>) -> mask64x8<S> {
        (links & u64::from(CATEGORY | POOLED)).simd_eq(u64::from(CATEGORY | POOLED))
    }

    /// [`Node::goes_left`] for eight nodes at once.
    ///
    /// Pooled sets must have been [answered](Node::answered), and there may be no sets at all unless `has_sets`.
    #[inline(always)]
    fn go_left(self, values: f64x8<S>, has_sets: bool) -> mask64x8<S> {
        let missing_left = (self.links & u64::from(VARIANT)).simd_eq(u64::from(VARIANT));
        let mut goes_left =
            values.simd_le(self.payloads.bitcast::<f64x8<S>>()) | (values.is_nan() & missing_left);
        if has_sets {
            let level_bits = self.payloads >> (inline_level(values).bitcast::<u64x8<S>>() & 63);
            goes_left |= (level_bits & self.links >> CATEGORY.ilog2() & 1).simd_eq(1);
        }
        goes_left
    }

    /// The distance to the child that each value goes to, on the terms of [`go_left`](Self::go_left).
    #[inline(always)]
    pub fn steps(self, values: f64x8<S>, has_sets: bool) -> u64x8<S> {
        let goes_left = self.go_left(values, has_sets);
        // Going left is a step of `min(jump, 1)`, so a leaf stays where it is, whatever the value.
        let jumps = self.links >> 32;
        goes_left.select(jumps.bitcast::<u32x16<S>>().min(1).bitcast(), jumps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_set_knows_its_highest_level() {
        for last in (0..400).chain([100_000]) {
            for left in [vec![last], (0..=last).collect()] {
                let rule = Rule::Levels { feature: 0, left };
                let mut sets = vec![7];
                assert_eq!(Node::split(&rule, &mut sets).level_end(&sets), Some(last as usize + 1));
            }
        }
    }
}
